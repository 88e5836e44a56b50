//! Group commit: writes that arrive while one transaction is under way share the next.
//!
//! Only small writes share. One that would keep the others waiting gets a transaction of its own,
//! in its subject's turn.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    iter, mem,
    sync::Arc,
};

use partywall_core::{async_trait, identity::Principal, store::StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
};

use super::{By, Database, Link};

const MAX_BATCH: usize = 64;
const BACKLOG: usize = 4096;
const GATHERING_TURNS: usize = 3;
const SMALL_BYTES: usize = 64 << 10;

/// A write that can share its statements with others of its kind.
#[async_trait]
pub(crate) trait Batched: Send + Sync + Sized + 'static {
    type Key: Eq + Hash + Send;
    type Outcome: Send + 'static;

    /// What it changes. A batch has one write for each key, and a subject's keep their order.
    fn key(&self) -> Self::Key;

    fn by(&self) -> By<'_>;

    /// About how much it writes.
    fn bytes(&self) -> usize;

    /// Applies the batch inside a transaction, and gives an outcome for each write, in order. In a
    /// shared one it may pass over a write that turns out to be large, and give `None`.
    async fn apply(
        link: &mut Link,
        batch: &[Arc<Self>],
        is_shared: bool,
    ) -> Result<Vec<Option<Self::Outcome>>, StoreError>;
}

pub(crate) struct Batcher<W: Batched> {
    database: Database,
    queue: mpsc::Sender<Queued<W>>,
}

struct Queued<W: Batched> {
    write: Arc<W>,
    reply: oneshot::Sender<Result<Option<W::Outcome>, StoreError>>,
}

impl<W: Batched> Batcher<W> {
    pub(crate) fn start(database: Database) -> Self {
        let (queue, queued) = mpsc::channel(BACKLOG);
        tokio::spawn(keep_committing(database.clone(), queued));
        Self { database, queue }
    }

    /// Returns once the write is durable. If this is dropped, it is made whole or not at all.
    pub(crate) async fn submit(&self, write: W) -> Result<W::Outcome, StoreError> {
        let write = Arc::new(write);
        if write.bytes() <= SMALL_BYTES
            && let Some(outcome) = self.share(write.clone()).await?
        {
            return Ok(outcome);
        }
        let alone = [write.clone()];
        let applied = self.database.transact(write.by(), |link| {
            Box::pin(async move { W::apply(link, &alone, false).await })
        });
        applied
            .await?
            .pop()
            .flatten()
            .ok_or_else(|| StoreError::Failed("a write had no outcome".into()))
    }

    async fn share(&self, write: Arc<W>) -> Result<Option<W::Outcome>, StoreError> {
        if let By::Subject(caller) = write.by() {
            self.database.sharing.note(caller);
        }
        let stopped = || StoreError::Unavailable("the writer has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.queue.send(Queued { write, reply }).await.map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }
}

async fn keep_committing<W: Batched>(database: Database, mut queued: mpsc::Receiver<Queued<W>>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || queued.recv_many(&mut waiting, BACKLOG).await > 0 {
        gather(&mut queued, &mut waiting).await;
        if waiting.len() > MAX_BATCH {
            waiting = in_turns(waiting);
        }
        let mut keys = HashSet::new();
        let joins = |next: &mut Queued<W>| keys.len() < MAX_BATCH && keys.insert(next.write.key());
        let batch = waiting.extract_if(.., joins).collect();
        if let Err(cause) = commit(&database, batch).await {
            // Each further batch would wait out the same timeout, and keep its callers waiting.
            fail(mem::take(&mut waiting), &cause);
        }
    }
}

/// Every subject's first write, then every subject's second, and so on.
fn in_turns<W: Batched>(waiting: Vec<Queued<W>>) -> Vec<Queued<W>> {
    let mut counts = HashMap::<Option<Principal>, usize>::new();
    let ranked = waiting.into_iter().map(|queued| {
        let person =
            if let By::Subject(caller) = queued.write.by() { Some(caller.person()) } else { None };
        (*counts.entry(person).and_modify(|count| *count += 1).or_default(), queued)
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, queued)| queued).collect()
}

/// Those who have just been answered often write again at once. Letting them run first puts their
/// writes in this commit and not the next, and costs no waiting when nobody has anything to do.
async fn gather<W: Batched>(queued: &mut mpsc::Receiver<Queued<W>>, waiting: &mut Vec<Queued<W>>) {
    for _ in 0..GATHERING_TURNS {
        yield_now().await;
        let room = BACKLOG.saturating_sub(waiting.len());
        waiting.extend(iter::from_fn(|| queued.try_recv().ok()).take(room));
        if waiting.len() >= MAX_BATCH {
            return;
        }
    }
}

/// Answers every write of the batch. An error says that the database is away.
async fn commit<W: Batched>(
    database: &Database,
    batch: Vec<Queued<W>>,
) -> Result<(), Arc<StoreError>> {
    let mut batches = vec![batch];
    while let Some(mut batch) = batches.pop() {
        let writes: Vec<_> = batch.iter().map(|queued| queued.write.clone()).collect();
        let applied = database.transact(By::Upkeep, |link| {
            Box::pin(async move { W::apply(link, &writes, true).await })
        });
        match applied.await {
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
            // One bad write must not fail those that happened to arrive with it.
            Err(_) if batch.len() > 1 => batches.extend([batch.split_off(batch.len() / 2), batch]),
            Err(error) => _ = batch.pop().map(|queued| queued.reply.send(Err(error))),
        }
    }
    Ok(())
}

fn fail<W: Batched>(writes: impl IntoIterator<Item = Queued<W>>, cause: &Arc<StoreError>) {
    for queued in writes {
        let _ = queued.reply.send(Err(StoreError::Unavailable(Box::new(cause.clone()))));
    }
}
