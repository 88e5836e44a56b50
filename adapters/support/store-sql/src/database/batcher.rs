//! Calls that arrive while one batch is under way share the next: writes a commit, and reads a
//! statement.
//!
//! Only small calls share. One that would keep the others waiting is made alone, in its subject's
//! turn.

use std::{
    collections::{HashMap, HashSet},
    iter, mem,
    sync::Arc,
};

use partywall_core::{async_trait, identity::Principal, store::StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
};
use uuid::Uuid;

use super::{By, Database};

const MAX_BATCH: usize = 64;
const BACKLOG: usize = 4096;
const GATHERING_TURNS: usize = 3;
const SMALL_BYTES: usize = 64 << 10;

/// A call that can share its statements with others of its kind.
#[async_trait]
pub(crate) trait Batched: Send + Sync + Sized + 'static {
    type Outcome: Send + 'static;

    /// What it changes. A batch has one call for each key, and a subject's keep their order.
    fn key(&self) -> Option<Uuid>;

    fn by(&self) -> By<'_>;

    /// About how much it writes.
    fn bytes(&self) -> usize;

    /// Makes the calls, all or none, and gives an outcome for each, in order. In a shared batch it
    /// may pass over one that turns out to be large, and give `None`.
    async fn run(
        database: &Database,
        by: By<'_>,
        batch: Vec<Arc<Self>>,
        is_shared: bool,
    ) -> Result<Vec<Option<Self::Outcome>>, StoreError>;
}

pub(crate) struct Batcher<C: Batched> {
    database: Database,
    queue: mpsc::Sender<Queued<C>>,
}

struct Queued<C: Batched> {
    call: Arc<C>,
    reply: oneshot::Sender<Result<Option<C::Outcome>, StoreError>>,
}

impl<C: Batched> Batcher<C> {
    pub(crate) fn start(database: Database) -> Self {
        let (queue, queued) = mpsc::channel(BACKLOG);
        tokio::spawn(keep_running(database.clone(), queued));
        Self { database, queue }
    }

    /// A write returns once it is durable. If this is dropped, it is made whole or not at all.
    pub(crate) async fn submit(&self, call: C) -> Result<C::Outcome, StoreError> {
        let call = Arc::new(call);
        if call.bytes() <= SMALL_BYTES
            && let Some(outcome) = self.share(call.clone()).await?
        {
            return Ok(outcome);
        }
        let outcome = C::run(&self.database, call.by(), vec![call.clone()], false).await?.pop();
        outcome.flatten().ok_or_else(|| StoreError::Failed("a call had no outcome".into()))
    }

    async fn share(&self, call: Arc<C>) -> Result<Option<C::Outcome>, StoreError> {
        if let By::Subject(caller) = call.by() {
            self.database.sharing.note(caller);
        }
        let stopped = || StoreError::Unavailable("the store has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.queue.send(Queued { call, reply }).await.map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }
}

async fn keep_running<C: Batched>(database: Database, mut queued: mpsc::Receiver<Queued<C>>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || queued.recv_many(&mut waiting, BACKLOG).await > 0 {
        gather(&mut queued, &mut waiting).await;
        if waiting.len() > MAX_BATCH {
            waiting = in_turns(waiting);
        }
        let mut keys = HashSet::new();
        let joins = |next: &mut Queued<C>| next.call.key().is_none_or(|key| keys.insert(key));
        let batch = waiting.extract_if(.., joins).take(MAX_BATCH).collect();
        if let Err(cause) = answer(&database, batch).await {
            // Each further batch would wait out the same timeout, and keep its callers waiting.
            fail(mem::take(&mut waiting), &cause);
        }
    }
}

/// Every subject's first call, then every subject's second, and so on.
fn in_turns<C: Batched>(waiting: Vec<Queued<C>>) -> Vec<Queued<C>> {
    let mut counts = HashMap::<Option<Principal>, usize>::new();
    let ranked = waiting.into_iter().map(|queued| {
        let person =
            if let By::Subject(caller) = queued.call.by() { Some(caller.person()) } else { None };
        (*counts.entry(person).and_modify(|count| *count += 1).or_default(), queued)
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, queued)| queued).collect()
}

/// Those who have just been answered often call again at once. Letting them run first puts their
/// calls in this batch and not the next, and costs no waiting when nobody has anything to do.
async fn gather<C: Batched>(queued: &mut mpsc::Receiver<Queued<C>>, waiting: &mut Vec<Queued<C>>) {
    for _ in 0..GATHERING_TURNS {
        yield_now().await;
        let room = BACKLOG.saturating_sub(waiting.len());
        waiting.extend(iter::from_fn(|| queued.try_recv().ok()).take(room));
        if waiting.len() >= MAX_BATCH {
            return;
        }
    }
}

/// Answers every call of the batch. An error says that the database is away.
async fn answer<C: Batched>(
    database: &Database,
    batch: Vec<Queued<C>>,
) -> Result<(), Arc<StoreError>> {
    let mut batches = vec![batch];
    while let Some(mut batch) = batches.pop() {
        let calls = batch.iter().map(|queued| queued.call.clone()).collect();
        match C::run(database, By::Upkeep, calls, true).await {
            Ok(outcomes) => {
                for (queued, outcome) in batch.into_iter().zip(outcomes) {
                    _ = queued.reply.send(Ok(outcome));
                }
            }
            Err(away @ StoreError::Unavailable(_)) => {
                let cause = Arc::new(away);
                fail(batches.into_iter().flatten().chain(batch), &cause);
                return Err(cause);
            }
            // One bad call must not fail those that happened to arrive with it.
            Err(_) if batch.len() > 1 => batches.extend([batch.split_off(batch.len() / 2), batch]),
            Err(error) => _ = batch.pop().map(|queued| queued.reply.send(Err(error))),
        }
    }
    Ok(())
}

fn fail<C: Batched>(calls: impl IntoIterator<Item = Queued<C>>, cause: &Arc<StoreError>) {
    for queued in calls {
        let _ = queued.reply.send(Err(StoreError::Unavailable(Box::new(cause.clone()))));
    }
}
