//! Fair shares: how much one subject holds, and how often it asks, in this process. A subject's
//! actors count with her, so adding actors gains nothing.

mod memory;
mod rate;
mod slots;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

pub use memory::{Held, Memory, Purpose};
pub use rate::{Rate, TooFast};
#[doc(hidden)]
pub use slots::{Slot, Slots};

use crate::{audit, lock::lock, metrics, principal::Principal};

/// A cap on how many of something each subject holds at once. Clones share the counts.
#[derive(Clone, Debug)]
pub struct Quota {
    setting: &'static str,
    limit: usize,
    held: Arc<Mutex<HashMap<Principal, usize>>>,
}

/// One unit of a [`Quota`], given back when it is dropped.
#[derive(Debug)]
pub struct Share {
    person: Principal,
    held: Arc<Mutex<HashMap<Principal, usize>>>,
    _counted: metrics::Counted,
}

/// The subject already holds all that it may. The message is safe to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("You are at the limit of {limit} set by {setting}.")]
pub struct OverQuota {
    setting: &'static str,
    limit: usize,
}

impl OverQuota {
    pub(crate) fn recorded(caller: &Principal, setting: &'static str, limit: usize) -> Self {
        audit::record(Some(caller), "limit", setting, "refused");
        metrics::refused(setting);
        Self { setting, limit }
    }
}

impl Quota {
    /// A cap of `limit`, whose refusals name `setting`.
    pub fn new(setting: &'static str, limit: usize) -> Self {
        Self { setting, limit, held: Arc::default() }
    }

    /// The cap on connections and streams, for all doors to share.
    pub fn connections(limit: usize) -> Self {
        Self::new("limits.connections_per_subject", limit)
    }

    /// Takes one unit for the caller's subject.
    pub fn take(&self, caller: &Principal) -> Result<Share, OverQuota> {
        let person = caller.person();
        let held = lock(&self.held);
        if held.get(&person).copied().unwrap_or_default() >= self.limit {
            drop(held);
            return Err(OverQuota::recorded(caller, self.setting, self.limit));
        }
        Ok(self.add(held, person))
    }

    /// Counts one unit that cannot be refused, because it was let in elsewhere.
    pub(crate) fn record(&self, caller: &Principal) -> Share {
        self.add(lock(&self.held), caller.person())
    }

    fn add(&self, mut held: MutexGuard<HashMap<Principal, usize>>, person: Principal) -> Share {
        *held.entry(person.clone()).or_default() += 1;
        Share { person, held: self.held.clone(), _counted: metrics::share(self.setting) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = lock(&self.held);
        match held.get_mut(&self.person) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = held.remove(&self.person),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::principal::Name;

    #[test]
    fn a_subject_shares_one_quota_with_her_actors_and_nobody_else() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let alice = Principal::new(name("alice"));
        let quota = Quota::new("limits.things", 2);
        let first = quota.take(&alice).unwrap();
        let second = quota.take(&alice.clone().with_actor(name("concierge"))).unwrap();
        assert!(quota.take(&alice.clone().with_actor(name("billing"))).is_err());
        assert!(quota.take(&alice.clone().with_tenant(name("globex"))).is_ok());

        drop(first);
        assert!(quota.take(&alice).is_ok());
        drop(second);
        assert!(lock(&quota.held).is_empty());
    }
}
