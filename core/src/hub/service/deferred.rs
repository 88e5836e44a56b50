//! Writes that nobody waits for, made in batches: receipts, and closed connections' bindings.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{sleep, timeout},
};

use crate::{
    Incident,
    hub::{
        EndpointId,
        store::{HubStore, Receipt, Stored},
    },
};

const BACKLOG: usize = 16_384;
const BATCH: usize = 1000;

/// How long writes gather, unless somebody is waiting for them.
const LINGER: Duration = Duration::from_millis(20);

/// The pauses before a failed batch is tried again. Then it is dropped, which only repeats
/// deliveries.
const RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

pub(super) struct DeferredWrites {
    writes: mpsc::Sender<DeferredWrite>,
    hurry: Arc<Notify>,
}

pub(super) enum DeferredWrite {
    /// The flag is raised if the receipt is dropped.
    Settle(Receipt, Arc<AtomicBool>),
    Release(EndpointId),
    Report(oneshot::Sender<()>),
}

impl DeferredWrites {
    /// The queue, and the future that works through it.
    pub(super) fn new(store: Arc<dyn HubStore>) -> (Self, impl Future<Output = ()> + Send) {
        let (writes, mut queue) = mpsc::channel(BACKLOG);
        let hurry = Arc::new(Notify::new());
        let hurried = hurry.clone();
        let work = async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, BATCH).await > 0 {
                let is_awaited =
                    batch.iter().any(|write| matches!(write, DeferredWrite::Report(_)));
                let rests = batch.len() < BATCH && !is_awaited;
                finish(&*store, &mut batch).await;
                if rests {
                    _ = timeout(LINGER, hurried.notified()).await;
                }
            }
        };
        (Self { writes, hurry }, work)
    }

    pub(super) async fn add(&self, write: DeferredWrite) {
        // The work stops only with the last handle to the hub, and then nobody is left to call.
        _ = self.writes.send(write).await;
    }

    /// Waits until every write added so far has been done or dropped.
    pub(super) async fn catch_up(&self) {
        let (report, reported) = oneshot::channel();
        self.add(DeferredWrite::Report(report)).await;
        self.hurry.notify_one();
        _ = reported.await;
    }
}

async fn finish(store: &dyn HubStore, batch: &mut Vec<DeferredWrite>) {
    let mut outcome = write(store, batch).await;
    for pause in RETRIES {
        if outcome.is_err() {
            sleep(pause).await;
            outcome = write(store, batch).await;
        }
    }
    if let Err(error) = &outcome {
        Incident::report("receipts were not written; their envelopes stay owed", error);
    }
    for write in batch.drain(..) {
        match write {
            DeferredWrite::Settle(_, dropped) => {
                _ = dropped.fetch_or(outcome.is_err(), Ordering::Relaxed)
            }
            DeferredWrite::Report(report) => _ = report.send(()),
            DeferredWrite::Release(_) => {}
        }
    }
}

/// Receipts go first, since they count only while their connection holds its bindings.
async fn write(store: &dyn HubStore, batch: &[DeferredWrite]) -> Stored<()> {
    let (mut receipts, mut endpoints) = (Vec::new(), Vec::new());
    for write in batch {
        match write {
            DeferredWrite::Settle(receipt, _) => receipts.push(*receipt),
            DeferredWrite::Release(endpoint) => endpoints.push(*endpoint),
            DeferredWrite::Report(_) => {}
        }
    }
    if !receipts.is_empty() {
        store.settle(receipts).await?;
    }
    if !endpoints.is_empty() {
        store.release(endpoints).await?;
    }
    Ok(())
}
