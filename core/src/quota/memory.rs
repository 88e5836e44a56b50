//! The bytes that one subject's requests, turns, answers and deliveries hold.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
};

use super::OverQuota;
use crate::{lock::lock, offload::on_behalf_of, principal::Principal};

const SETTING: &str = "limits.bytes_per_subject";

/// This much is not counted, so that a subject at her limit can still do small things. The
/// limits on connections and tasks bound how many such things she has.
const FREE_BYTES: usize = 64 << 10;

/// A cap on the bytes that each subject holds at once. Clones share the counts.
///
/// Anything is let in while the rest of what she holds is under the cap, so that nothing within a
/// door's own limit is too large by itself.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Counts>);

#[derive(Debug)]
struct Counts {
    limit: usize,
    hasher: RandomState,
    held: Mutex<HashMap<Principal, usize>>,
}

/// What bytes are wanted for. Each purpose leaves room for those after it.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// A push notification, which can wait in the store.
    Delivery,
    /// A request or its answer, which can be refused.
    Request,
    /// A turn that has been accepted.
    Turn,
}

/// Some of a subject's [`Memory`], given back when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Held {
    memory: Memory,
    caller: Principal,
    counted: usize,
}

/// 128 MiB for each subject.
impl Default for Memory {
    fn default() -> Self {
        Self::per_subject(128 << 20)
    }
}

impl Memory {
    /// A cap of this many bytes.
    pub fn per_subject(limit: usize) -> Self {
        Self(Arc::new(Counts { limit, hasher: RandomState::new(), held: Mutex::default() }))
    }

    /// Nothing yet, in the name of the caller's subject.
    pub fn of(&self, caller: &Principal) -> Held {
        Held { memory: self.clone(), caller: caller.clone(), counted: 0 }
    }

    pub(crate) fn has_room(&self, person: &Principal, purpose: Purpose) -> bool {
        lock(&self.0.held).get(person).is_none_or(|held| *held < self.0.ceiling(purpose))
    }
}

impl Counts {
    fn ceiling(&self, purpose: Purpose) -> usize {
        match purpose {
            Purpose::Delivery => self.limit.div_ceil(2),
            Purpose::Request => self.limit - self.limit / 4,
            Purpose::Turn => self.limit,
        }
    }
}

impl Held {
    /// Nothing yet, in the same name.
    pub fn another(&self) -> Self {
        self.memory.of(&self.caller)
    }

    /// Does `work` in the same name, so that her large values are dealt with one at a time.
    #[doc(hidden)]
    pub fn bear<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        on_behalf_of(
            self.memory.0.hasher.hash_one((self.caller.tenant(), self.caller.subject())),
            work,
        )
    }

    /// Whether it counts for nothing.
    pub fn is_empty(&self) -> bool {
        self.counted == 0
    }

    /// Holds this many bytes in place of what it held, or refuses and changes nothing.
    pub fn resize(&mut self, bytes: usize, purpose: Purpose) -> Result<(), OverQuota> {
        if self.try_resize(bytes, purpose) {
            return Ok(());
        }
        Err(OverQuota::recorded(&self.caller, SETTING, self.memory.0.limit))
    }

    /// The same for what will wait and try again, so that no refusal is recorded.
    pub fn try_resize(&mut self, bytes: usize, purpose: Purpose) -> bool {
        self.resize_under(self.memory.0.ceiling(purpose), bytes)
    }

    /// Counts bytes that cannot be refused, because they stand for some that were let in.
    pub fn record(&mut self, bytes: usize) {
        self.resize_under(usize::MAX, bytes);
    }

    fn resize_under(&mut self, ceiling: usize, bytes: usize) -> bool {
        let wanted = if bytes > FREE_BYTES { bytes } else { 0 };
        if wanted == self.counted {
            return true;
        }
        let (person, mut held) = (self.caller.person(), lock(&self.memory.0.held));
        let others = held.get(&person).map_or(0, |total| total - self.counted);
        if wanted > self.counted && others >= ceiling {
            return false;
        }
        match others + wanted {
            0 => held.remove(&person),
            total => held.insert(person, total),
        };
        self.counted = wanted;
        true
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.record(0);
    }
}

#[cfg(test)]
mod tests {
    use super::{Purpose::*, *};
    use crate::principal::Name;

    const MIB: usize = 1 << 20;

    #[test]
    fn each_purpose_leaves_room_for_the_next_and_small_things_always_pass() {
        let (memory, alice) = (Memory::per_subject(8 * MIB), Principal::local());
        let mut first = memory.of(&alice.clone().with_actor("bot".parse::<Name>().unwrap()));
        let let_in =
            |who, bytes| [Delivery, Request, Turn].map(|it| memory.of(who).try_resize(bytes, it));
        for (held, expected) in [
            (3, [true, true, true]),
            (4, [false, true, true]),
            (6, [false, false, true]),
            (99, [false, false, false]),
        ] {
            assert!(first.try_resize(held * MIB, Delivery), "alone, anything fits");
            assert_eq!(let_in(&alice, MIB), expected);
        }
        let bob = Principal::new("bob".parse().unwrap());
        assert_eq!([let_in(&alice, FREE_BYTES), let_in(&bob, MIB)], [[true; 3]; 2]);
        let refusal = memory.of(&alice).resize(MIB, Request).unwrap_err();
        assert!(refusal.to_string().contains(SETTING));

        drop(first);
        assert!(lock(&memory.0.held).is_empty());
    }
}
