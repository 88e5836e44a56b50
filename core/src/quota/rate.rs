//! How often one subject asks.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use super::OverQuota;
use crate::{lock::lock, principal::Principal};

const MINUTE: Duration = Duration::from_secs(60);

/// A cap on how often each subject asks, with her actors. A minute's worth may come at once, and
/// is earned back evenly. Clones share the counts.
#[derive(Clone, Debug)]
pub struct Rate {
    per_minute: NonZeroU32,
    spent: Arc<Mutex<Spent>>,
}

#[derive(Debug, Default)]
struct Spent {
    /// When each subject will have earned back all that she has used.
    free_at: HashMap<Principal, Instant>,
    /// The size at which those who owe nothing are next forgotten.
    prune_at: usize,
}

/// The subject has asked too often. The message is safe to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{over}")]
pub struct TooFast {
    over: OverQuota,
    retry_after: Duration,
}

impl TooFast {
    /// How long until one more request would be let in.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}

impl Rate {
    /// This many requests a minute.
    pub fn per_minute(per_minute: NonZeroU32) -> Self {
        Self { per_minute, spent: Arc::default() }
    }

    /// Counts one request of the caller's subject. One that is refused is not counted.
    pub fn take(&self, caller: &Principal) -> Result<(), TooFast> {
        self.take_at(caller.person(), Instant::now()).map_err(|retry_after| {
            let limit = self.per_minute.get().try_into().unwrap_or(usize::MAX);
            let over = OverQuota::recorded(caller, "limits.requests_per_minute", limit);
            TooFast { over, retry_after }
        })
    }

    fn take_at(&self, person: Principal, now: Instant) -> Result<(), Duration> {
        let mut spent = lock(&self.spent);
        if spent.free_at.len() >= spent.prune_at {
            spent.free_at.retain(|_, free_at| *free_at > now);
            spent.prune_at = spent.free_at.len() * 2 + 64;
        }
        let free_at = spent.free_at.entry(person).or_insert(now);
        let ahead = free_at.saturating_duration_since(now) + MINUTE / self.per_minute.get();
        if ahead > MINUTE {
            return Err(ahead - MINUTE);
        }
        *free_at = now + ahead;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_a_minutes_worth_at_once_and_says_when_to_come_back() {
        let (rate, start) = (Rate::per_minute(3.try_into().unwrap()), Instant::now());
        let at = |seconds| rate.take_at(Principal::local(), start + Duration::from_secs(seconds));
        let wait = |seconds| Err(Duration::from_secs(seconds));
        assert_eq!([0, 0, 0, 0].map(at), [Ok(()), Ok(()), Ok(()), wait(20)]);
        assert_eq!([15, 20, 20].map(at), [wait(5), Ok(()), wait(20)]);
        assert_eq!([900, 900, 900, 900].map(at), [Ok(()), Ok(()), Ok(()), wait(20)]);
    }

    #[test]
    fn a_rate_forgets_those_who_owe_nothing() {
        let (rate, start) = (Rate::per_minute(NonZeroU32::MIN), Instant::now());
        for number in 0..1000 {
            let person = Principal::new(number.to_string().parse().unwrap());
            rate.take_at(person, start + MINUTE * number).unwrap();
        }
        assert!(lock(&rate.spent).free_at.len() < 100);
    }
}
