//! The hub's rules, as plain functions on plain values: no I/O, clock or randomness.

pub(super) mod change;
pub(super) mod channel;
mod graph;
pub(super) mod member;
pub(super) mod opening;
mod posting;
pub(super) mod screening;
pub(super) mod step;
pub(super) mod task;
mod turns;
mod workflow;

use uuid::Uuid;

use super::{EnvelopeId, Time};

/// The time and the randomness that a rule is given.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub(super) now: Time,
    pub(super) random: u64,
}

impl Stamp {
    fn nanos(self) -> u64 {
        u64::try_from(self.now.0.as_micros()).unwrap_or(0).saturating_mul(1000)
    }

    pub(super) fn id<T: From<Uuid>>(self) -> T {
        Uuid::from_u64_pair(self.nanos(), self.random).into()
    }

    /// An id that sorts after `last`, whatever the clocks do.
    fn id_after(self, last: EnvelopeId) -> EnvelopeId {
        let (nanos, random) = Uuid::from(last).as_u64_pair();
        // Mixing in the last id gives each envelope of one step random digits of its own.
        let random = self.random.wrapping_add(random.rotate_left(17));
        Uuid::from_u64_pair(self.nanos().max(nanos.saturating_add(1)), random).into()
    }
}

#[cfg(test)]
mod tests;
