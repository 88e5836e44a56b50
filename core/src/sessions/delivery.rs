//! Telling hooks of each change of state, in order and at least once.
//!
//! What is owed waits in the store, written with the change itself. Any process that has a
//! [`Notifier`] claims it for one try.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    task::{self, JoinSet},
    time::{Instant, sleep, timeout},
};

use super::{Shared, TICK};
use crate::{
    Incident, Signal, Weigh,
    access::Permit,
    ambient::Timestamp,
    principal::Principal,
    quota::Purpose,
    store::{Delivery, StoreError, Topic, Watch},
    task::{Hook, Position, TaskView},
};

/// Woken, in this process, by a write that calls for a delivery.
pub(super) const TOPIC: Topic = Topic::from_u128(2);

const TRY: Duration = Duration::from_secs(10);
const RETRY_AFTER: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16)];
/// A try begins within this long of its claim or not at all, so that it ends before the claim does.
const TIME_TO_BEGIN: Duration = Duration::from_secs(4);
const CLAIM: Duration = Duration::from_secs(15);

const CLAIMED_AT_ONCE: usize = 16;
const TRIES_PER_SUBJECT: usize = 64;
const MAX_TRIES: usize = 4096;

/// How long a process that stops goes on delivering.
const LAST_TRIES: Duration = Duration::from_secs(2);

/// The port that tells the outside world when a task with [`Hook`]s changes state.
#[async_trait]
pub trait Notifier: Send + Sync + 'static {
    /// Tries once to tell `hook` of the task as it stood on entering a state. The future is dropped
    /// after 10 seconds.
    async fn notify(&self, task: TaskView, hook: &Hook) -> Notified;
}

/// How one try ended. A reason is for the log, so it must hold no secret of the hook's.
#[derive(Debug)]
pub enum Notified {
    /// The receiver has it.
    Told,
    /// Another try may do better.
    Failed(String),
    /// No try will.
    Refused(String),
}

/// How a process that stops waits for its last deliveries.
#[derive(Clone, Default)]
pub(super) struct Closing {
    asked: Signal,
    done: Signal,
}

impl Closing {
    pub(super) async fn finish(&self) {
        self.asked.raise();
        let _ = timeout(LAST_TRIES, self.done.raised()).await;
    }
}

pub(super) fn start(shared: &Arc<Shared>) {
    let Some(notifier) = shared.notifier.clone() else { return shared.deliveries.done.raise() };
    let dispatcher = Dispatcher {
        shared: Arc::downgrade(shared),
        notifier,
        closing: shared.deliveries.clone(),
        hints: shared.store.wakeups().watch(TOPIC),
        tries: JoinSet::new(),
        owners: HashMap::new(),
    };
    tokio::spawn(dispatcher.run());
}

struct Dispatcher {
    shared: Weak<Shared>,
    notifier: Arc<dyn Notifier>,
    closing: Closing,
    hints: Watch,
    tries: JoinSet<()>,
    /// The person behind each try.
    owners: HashMap<task::Id, Principal>,
}

impl Dispatcher {
    /// A store that is away is logged by the rest of the upkeep.
    async fn run(mut self) {
        while let Some(shared) = self.shared.upgrade() {
            let is_closing = self.closing.asked.is_raised();
            let claimed = self.claim(shared).await.unwrap_or_default();
            if is_closing && self.tries.is_empty() {
                return self.closing.done.raise();
            }
            let mut ended = None;
            if claimed < CLAIMED_AT_ONCE {
                tokio::select! {
                    biased;
                    Some(one) = self.tries.join_next_with_id() => ended = Some(one),
                    () = self.hints.woken() => {}
                    () = self.closing.asked.raised(), if !is_closing => {}
                    () = sleep(TICK) => {}
                }
            }
            while let Some(one) = ended.take().or_else(|| self.tries.try_join_next_with_id()) {
                self.owners.remove(&one.map_or_else(|panic| panic.id(), |(id, ())| id));
            }
        }
    }

    async fn claim(&mut self, shared: Arc<Shared>) -> Result<usize, StoreError> {
        if self.tries.len() >= MAX_TRIES {
            return Ok(0);
        }
        let begin_by = Instant::now() + TIME_TO_BEGIN;
        let busy = self.busy(&shared);
        let claimed = shared.store.claim_deliveries(&busy, CLAIMED_AT_ONCE, CLAIM).await?;
        let count = claimed.len();
        for (delivery, claim) in claimed {
            let (shared, notifier) = (shared.clone(), self.notifier.clone());
            let person = delivery.owner.person();
            let attempt = Try { shared, notifier, delivery, claim, begin_by };
            self.owners.insert(self.tries.spawn(attempt.run()).id(), person);
        }
        Ok(count)
    }

    /// Those whose further deliveries stay in the store for now.
    fn busy(&self, shared: &Shared) -> Vec<Principal> {
        let mut counts = HashMap::<_, usize>::new();
        self.owners.values().for_each(|person| *counts.entry(person).or_default() += 1);
        counts.retain(|person, count| {
            *count >= TRIES_PER_SUBJECT || !shared.memory.has_room(person, Purpose::Delivery)
        });
        counts.into_keys().cloned().collect()
    }
}

struct Try {
    shared: Arc<Shared>,
    notifier: Arc<dyn Notifier>,
    delivery: Delivery,
    claim: Timestamp,
    begin_by: Instant,
}

impl Try {
    async fn run(mut self) {
        let outcome = async {
            let pause = self.tell().await?;
            self.shared.store.release_delivery(&self.delivery, self.claim, pause).await?;
            Ok::<_, StoreError>(pause)
        };
        match outcome.await {
            Ok(Duration::ZERO) => {}
            Ok(pause) => {
                let wakeups = self.shared.store.wakeups().clone();
                tokio::spawn(async move {
                    sleep(pause).await;
                    wakeups.wake(TOPIC);
                });
            }
            Err(error) => _ = Incident::report("a push will be tried again", &error),
        }
    }

    /// Tries the next state, moves the delivery on, and says how long the next try is to wait.
    async fn tell(&mut self) -> Result<Duration, StoreError> {
        let Self { shared, delivery, .. } = self;
        let permit = Permit::to_run(delivery);
        let view =
            shared.store.task(permit.scope(), &delivery.agent, delivery.task, Position::START);
        let view = view.await?.and_then(|view| view.at_status_after(delivery.told));
        let hook =
            view.iter().flat_map(|view| &view.task.hooks).find(|it| it.key() == delivery.hook);
        let Some((hook, view)) = hook.cloned().zip(view) else {
            delivery.told = Position::END;
            return Ok(Duration::ZERO);
        };
        let (mut held, state_at) = (shared.memory.of(&delivery.owner), view.task.log_end);
        if Instant::now() > self.begin_by || !held.try_resize(view.weight(), Purpose::Delivery) {
            return Ok(TICK);
        }
        let outcome = timeout(TRY, self.notifier.notify(view, &hook)).await;
        let outcome = outcome.unwrap_or_else(|_| Notified::Failed("no answer".into()));
        match (outcome, RETRY_AFTER.get(delivery.tries)) {
            (Notified::Told, _) => {}
            (Notified::Failed(_), Some(pause)) => {
                delivery.tries += 1;
                return Ok(*pause);
            }
            (Notified::Failed(reason) | Notified::Refused(reason), _) => {
                tracing::warn!(task = %delivery.task, reason, "a push was not delivered");
            }
        }
        (delivery.told, delivery.tries) = (state_at, 0);
        Ok(Duration::ZERO)
    }
}
