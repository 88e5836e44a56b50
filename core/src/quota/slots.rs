//! How many things one subject does at once, where the rest wait and are not refused.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{lock::lock, principal::Principal};

type Queues = Arc<Mutex<HashMap<Principal, Queue>>>;

/// A queue for each subject, in front of something that all share. Only the heads of the queues
/// meet there, so subjects take turns however long their queues are.
pub struct Slots {
    each: usize,
    queues: Queues,
}

struct Queue {
    free: Arc<Semaphore>,
    /// How many hold a slot or wait for one.
    length: usize,
}

/// One of a subject's [`Slots`], given back when it is dropped.
pub struct Slot {
    permit: Option<OwnedSemaphorePermit>,
    person: Principal,
    queues: Queues,
}

impl Slots {
    /// This many for each subject.
    pub fn new(each: usize) -> Self {
        Self { each, queues: Queues::default() }
    }

    /// Waits for one of the caller's subject's slots. Cancel-safe.
    pub async fn take(&self, caller: &Principal) -> Slot {
        let mut slot = Slot { permit: None, person: caller.person(), queues: self.queues.clone() };
        // It is never closed, so acquiring cannot fail.
        slot.permit = self.join(&slot.person).acquire_owned().await.ok();
        slot
    }

    fn join(&self, person: &Principal) -> Arc<Semaphore> {
        let mut queues = lock(&self.queues);
        let empty = || Queue { free: Arc::new(Semaphore::new(self.each)), length: 0 };
        let queue = queues.entry(person.clone()).or_insert_with(empty);
        queue.length += 1;
        queue.free.clone()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut queues = lock(&self.queues);
        match queues.get_mut(&self.person) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => _ = queues.remove(&self.person),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_subject_waits_behind_herself_and_nobody_else_does() {
        let (slots, alice) = (Slots::new(1), Principal::local());
        let at_once = async |who| tokio::time::timeout(Duration::ZERO, slots.take(&who)).await.ok();
        let first = at_once(alice.clone()).await.unwrap();
        assert!(at_once(alice.clone()).await.is_none());
        assert!(at_once(Principal::new("bob".parse().unwrap())).await.is_some());
        drop(first);
        assert!(at_once(alice).await.is_some());
        assert!(lock(&slots.queues).is_empty());
    }
}
