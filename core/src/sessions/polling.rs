//! One look at the store for all who wait on it, in case a hint was lost. An idle waiter so costs a
//! row of a shared read, and no read of its own.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    lock::lock,
    store::{StoreError, Topic, Wakeups},
};

type Entries<K> = Arc<Mutex<BTreeMap<K, Entry>>>;

/// The things that are waited on, each under a key that the store can look up.
pub(super) struct Polled<K>(Entries<K>);

struct Entry {
    topic: Topic,
    waiters: usize,
    /// What the store last said, once it has been asked.
    seen: Option<Option<u64>>,
}

/// Keeps a thing polled until it is dropped.
pub(super) struct Interest<K: Ord> {
    entries: Entries<K>,
    key: K,
}

impl<K> Default for Polled<K> {
    fn default() -> Self {
        Self(Entries::default())
    }
}

impl<K: Clone + Ord> Polled<K> {
    /// Has `topic` woken whenever the store says something new of `key`.
    pub(super) fn add(&self, key: K, topic: Topic) -> Interest<K> {
        let new = Entry { topic, waiters: 0, seen: None };
        lock(&self.0).entry(key.clone()).or_insert(new).waiters += 1;
        Interest { entries: self.0.clone(), key }
    }

    pub(super) fn keys(&self) -> Vec<K> {
        lock(&self.0).keys().cloned().collect()
    }

    /// Takes what the store said of `keys`. If it failed, every waiter is woken to find that out.
    pub(super) fn compare(
        &self,
        keys: &[K],
        said: Result<Vec<Option<u64>>, StoreError>,
        wakeups: &Wakeups,
    ) -> Result<(), StoreError> {
        let mut entries = lock(&self.0);
        for (index, key) in keys.iter().enumerate() {
            let now = said.as_ref().ok().and_then(|said| said.get(index).copied());
            if let Some(entry) = entries.get_mut(key).filter(|it| now.is_none() || it.seen != now) {
                entry.seen = now;
                wakeups.wake(entry.topic);
            }
        }
        said.map(drop)
    }
}

impl<K: Ord> Drop for Interest<K> {
    fn drop(&mut self) {
        let mut entries = lock(&self.entries);
        match entries.get_mut(&self.key) {
            Some(entry) if entry.waiters > 1 => entry.waiters -= 1,
            _ => _ = entries.remove(&self.key),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_waiter_is_woken_at_first_then_only_by_a_change_or_a_failure() {
        let (polled, wakeups) = (Polled::default(), Wakeups::default());
        let (interest, watch) = (polled.add("a", Topic::nil()), wakeups.watch(Topic::nil()));
        drop(polled.add("a", Topic::nil()));
        let away = || Err(StoreError::Unavailable("away".into()));
        for (said, wakes) in [
            (Ok(vec![Some(1)]), true),
            (Ok(vec![Some(1)]), false),
            (Ok(vec![None]), true),
            (Ok(vec![None]), false),
            (away(), true),
            (away(), true),
        ] {
            let _ = polled.compare(&polled.keys(), said, &wakeups);
            assert_eq!(tokio::time::timeout(Duration::ZERO, watch.woken()).await.is_ok(), wakes);
        }
        drop(interest);
        assert!(polled.keys().is_empty());
    }
}
