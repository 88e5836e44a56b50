//! Group commit: writes that arrive while one transaction is under way share the next.

use std::{collections::HashSet, hash::Hash, iter, mem, sync::Arc};

use partywall_core::{async_trait, store::StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
};

use super::{Database, Link};

const MAX_BATCH: usize = 64;
const BACKLOG: usize = 4096;
const GATHERING_TURNS: usize = 3;

/// A write that can share its statements with others of its kind.
#[async_trait]
pub(crate) trait Batched: Send + Sync + Sized + 'static {
    type Key: Eq + Hash + Send;
    type Outcome: Send;

    /// What it changes. A batch has one write for each key, and those with one key keep their order.
    fn key(&self) -> Self::Key;

    /// Applies the batch inside a transaction, and gives an outcome for each write, in order.
    async fn apply(link: &mut Link, batch: &[Arc<Self>]) -> Result<Vec<Self::Outcome>, StoreError>;
}

pub(crate) struct Batcher<W: Batched> {
    queue: mpsc::Sender<Queued<W>>,
}

struct Queued<W: Batched> {
    write: Arc<W>,
    reply: oneshot::Sender<Result<W::Outcome, StoreError>>,
}

impl<W: Batched> Batcher<W> {
    pub(crate) fn start(database: Database) -> Self {
        let (queue, queued) = mpsc::channel(BACKLOG);
        tokio::spawn(keep_committing(database, queued));
        Self { queue }
    }

    /// Returns once the write is durable. Once queued it goes ahead, even if this is dropped.
    pub(crate) async fn submit(&self, write: W) -> Result<W::Outcome, StoreError> {
        let stopped = || StoreError::Unavailable("the writer has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.queue.send(Queued { write: Arc::new(write), reply }).await.map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }
}

async fn keep_committing<W: Batched>(database: Database, mut queued: mpsc::Receiver<Queued<W>>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || queued.recv_many(&mut waiting, BACKLOG).await > 0 {
        gather(&mut queued, &mut waiting).await;
        let mut keys = HashSet::new();
        let joins = |next: &mut Queued<W>| keys.len() < MAX_BATCH && keys.insert(next.write.key());
        let batch = waiting.extract_if(.., joins).collect();
        if let Err(cause) = commit(&database, batch).await {
            // Each further batch would wait out the same timeout, and keep its callers waiting.
            fail(mem::take(&mut waiting), &cause);
        }
    }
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
        let applied =
            database.transact(|link| Box::pin(async move { W::apply(link, &writes).await }));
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
