//! What hooks are owed.

use std::{collections::BTreeMap, time::Duration};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    identity::Principal,
    store::{Deliveries, Delivery, StoreError, Write},
    task::{Position, TaskKey},
};
use uuid::Uuid;

use crate::MemoryStore;

#[derive(Default)]
pub(super) struct Queue(BTreeMap<(TaskKey, Uuid), Waiting>);

struct Waiting {
    delivery: Delivery,
    owed: Position,
    due_at: Timestamp,
}

impl Queue {
    pub(super) fn add(&mut self, write: &Write, due_at: Timestamp) {
        for delivery in write.deliveries() {
            let (key, owed) = ((delivery.key, delivery.hook), write.task.log_end);
            self.0.entry(key).or_insert(Waiting { delivery, owed, due_at }).owed = owed;
        }
    }

    pub(super) fn remove(&mut self, task: TaskKey) {
        self.0.extract_if((task, Uuid::nil())..=(task, Uuid::max()), |_, _| true).for_each(drop);
    }
}

#[async_trait]
impl Deliveries for MemoryStore {
    async fn claim_deliveries(
        &self,
        except: &[Principal],
        limit: usize,
        term: Duration,
    ) -> Result<Vec<(Delivery, Timestamp)>, StoreError> {
        let (mut tables, now) = self.session_tables();
        let is_excepted =
            |it: &Waiting| except.iter().any(|person| person.reaches(&it.delivery.owner));
        let mut due = Vec::from_iter(
            tables.deliveries.0.values_mut().filter(|it| it.due_at <= now && !is_excepted(it)),
        );
        due.sort_by_key(|waiting| waiting.due_at);
        let claim = |waiting: &mut Waiting| {
            waiting.due_at = now.plus(term);
            (waiting.delivery.clone(), waiting.due_at)
        };
        Ok(due.into_iter().take(limit).map(claim).collect())
    }

    async fn release_delivery(
        &self,
        delivery: &Delivery,
        claim: Timestamp,
        pause: Duration,
    ) -> Result<(), StoreError> {
        let ((mut tables, now), key) = (self.session_tables(), (delivery.key, delivery.hook));
        match tables.deliveries.0.get_mut(&key).filter(|waiting| waiting.due_at == claim) {
            Some(waiting) if waiting.owed <= delivery.told => _ = tables.deliveries.0.remove(&key),
            Some(waiting) => {
                (waiting.delivery, waiting.due_at) = (delivery.clone(), now.plus(pause))
            }
            None => {}
        }
        Ok(())
    }
}
