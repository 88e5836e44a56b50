//! Hints that something changed in the store.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;
use uuid::Uuid;

use crate::lock::lock;

/// The internal id of whatever changed. A hint carries nothing else, so it discloses nothing.
pub type Topic = Uuid;

/// Passes hints to the waiters of this process and, through a relay, to other processes.
#[derive(Clone, Default)]
pub struct Wakeups {
    waiters: Arc<Mutex<HashMap<Topic, Vec<Arc<Notify>>>>>,
    relay: Option<Arc<dyn Fn(Topic) + Send + Sync>>,
}

impl Wakeups {
    /// The same waiters, with each announcement also handed to `relay`, which must not block.
    #[must_use]
    pub fn relayed(&self, relay: impl Fn(Topic) + Send + Sync + 'static) -> Self {
        Self { waiters: self.waiters.clone(), relay: Some(Arc::new(relay)) }
    }

    /// Starts watching a topic. Watch first and read second, so that no change falls between.
    pub(crate) fn watch(&self, topic: Topic) -> Watch {
        let waiter = Arc::<Notify>::default();
        lock(&self.waiters).entry(topic).or_default().push(waiter.clone());
        Watch { wakeups: self.clone(), waiter, topic }
    }

    /// Tells every process about a committed change.
    pub fn announce(&self, topic: Topic) {
        self.wake(topic);
        self.relay(topic);
    }

    /// Tells this process only. A relay calls it with what it hears.
    pub fn wake(&self, topic: Topic) {
        self.wake_except(topic, None);
    }

    /// Tells every waiter of this process to look. A relay calls it when it may have missed hints.
    pub fn wake_all(&self) {
        lock(&self.waiters).values().flatten().for_each(|waiter| waiter.notify_one());
    }

    fn wake_except(&self, topic: Topic, author: Option<&Arc<Notify>>) {
        for waiter in lock(&self.waiters).get(&topic).into_iter().flatten() {
            if !author.is_some_and(|author| Arc::ptr_eq(author, waiter)) {
                waiter.notify_one();
            }
        }
    }

    fn relay(&self, topic: Topic) {
        if let Some(relay) = &self.relay {
            relay(topic);
        }
    }
}

/// An interest in a topic, which ends when it is dropped.
pub(crate) struct Watch {
    wakeups: Wakeups,
    waiter: Arc<Notify>,
    topic: Topic,
}

impl Watch {
    /// Like [`Wakeups::announce`], but does not wake this watch, whose holder made the change.
    pub(crate) fn announce(&self, topic: Topic) {
        self.wakeups.wake_except(topic, Some(&self.waiter));
        self.wakeups.relay(topic);
    }

    /// Waits until there has been a hint since the last call. Cancel-safe.
    pub(crate) async fn woken(&self) {
        self.waiter.notified().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut all = lock(&self.wakeups.waiters);
        let Some(waiters) = all.get_mut(&self.topic) else { return };
        waiters.retain(|waiter| !Arc::ptr_eq(waiter, &self.waiter));
        if waiters.is_empty() {
            all.remove(&self.topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Topic = Uuid::from_u128(1);
    const TWO: Topic = Uuid::from_u128(2);

    async fn is_woken(watch: &Watch) -> bool {
        tokio::time::timeout(std::time::Duration::ZERO, watch.woken()).await.is_ok()
    }

    #[tokio::test]
    async fn a_hint_reaches_the_other_watchers_of_its_topic_and_the_relay() {
        let relayed = Arc::new(Mutex::new(Vec::new()));
        let sink = relayed.clone();
        let wakeups = Wakeups::default().relayed(move |topic| lock(&sink).push(topic));
        let (author, peer, other) = (wakeups.watch(ONE), wakeups.watch(ONE), wakeups.watch(TWO));

        author.announce(ONE);
        assert!(is_woken(&peer).await);
        for quiet in [&author, &other, &peer] {
            assert!(!is_woken(quiet).await);
        }

        wakeups.wake_all();
        assert!(is_woken(&other).await);
        assert_eq!(*lock(&relayed), [ONE]);
    }

    #[test]
    fn a_dropped_watch_leaves_nothing_behind() {
        let wakeups = Wakeups::default();
        let watches = [ONE, ONE, TWO].map(|topic| wakeups.watch(topic));
        assert_eq!(lock(&wakeups.waiters).len(), 2);
        drop(watches);
        assert!(lock(&wakeups.waiters).is_empty());
    }
}
