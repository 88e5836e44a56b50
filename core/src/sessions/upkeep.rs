//! What the service does unprompted: renew its leases, take up what others lost, look for changes
//! whose hints were lost, and sweep.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{
    Shared, TICK,
    connections::look_at_waiting,
    governance::{enforce_suspensions, sweep_records},
    recovery::recover,
    runs::Halt,
};
use crate::{Incident, store::StoreError};

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn start(shared: &Arc<Shared>) {
    let settings = &shared.settings;
    let shortest_life = settings.task_ttl.into_iter().chain(settings.retain_sessions).min();
    let sweeps = shortest_life.map_or(Duration::MAX, |life| life / 2);
    let beats = (settings.lease_ttl / 4).clamp(Duration::from_millis(10), TICK);
    every(shared, beats, "leases cannot be renewed", renew);
    every(shared, beats / 2, "runs cannot be fenced", fence);
    every(shared, TICK, "lost tasks cannot be recovered", recover);
    every(shared, TICK, "followed tasks cannot be read", poll_followed);
    every(shared, TICK, "consoles cannot be kept current", poll_overseen);
    every(shared, TICK, "turns cannot be given their connections", look_at_waiting);
    every(shared, TICK, "suspensions cannot be read", enforce_suspensions);
    every(shared, beats * 4, "lost requests cannot be counted", settle_lapsed);
    let old_records = settings.retain_records.map_or(Duration::MAX, |life| life / 2);
    every(
        shared,
        old_records.clamp(TICK, LONGEST_SWEEP_INTERVAL),
        "old records cannot be swept",
        sweep_records,
    );
    every(shared, sweeps.clamp(TICK, LONGEST_SWEEP_INTERVAL), "the store cannot be swept", sweep);
}

/// Repeats a job for as long as the service lives, and logs once for each spell of failure.
fn every<F>(
    shared: &Arc<Shared>,
    period: Duration,
    failure: &'static str,
    job: fn(Arc<Shared>) -> F,
) where
    F: Future<Output = Result<(), StoreError>> + Send + 'static,
{
    let shared = Arc::downgrade(shared);
    tokio::spawn(async move {
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut failing = false;
        loop {
            ticks.tick().await;
            let Some(shared) = shared.upgrade() else { return };
            let outcome = job(shared).await;
            if let (Err(error), false) = (&outcome, failing) {
                Incident::report(failure, error);
            }
            failing = outcome.is_err();
        }
    });
}

/// Renews the leases of this process's runs. The answer is also their slow poll: a run whose
/// task has changed is woken, in case the hint was lost.
async fn renew(shared: Arc<Shared>) -> Result<(), StoreError> {
    let (runs, ttl) = (shared.runs.all(), shared.settings.lease_ttl);
    if runs.is_empty() {
        return Ok(());
    }
    let sure_until = shared.settings.lease_end(|term| term / 3 * 2);
    let held: Vec<_> = runs.iter().map(|run| run.holding).collect();
    let revisions = shared.store.renew(&held, ttl).await?;
    for (run, revision) in runs.iter().zip(&revisions) {
        if revision.is_some() {
            run.update_lease(|lease| lease.sure_until = lease.sure_until.max(sure_until));
        }
        // A run that has written since the store was read is ahead, and has nothing to learn.
        if revision.is_none_or(|stored| stored > run.lease().revision) {
            shared.store.wakeups().wake(run.holding.task.session.0);
        }
    }
    Ok(())
}

/// Stops the runs whose leases may have run out, since another replica may be taking their turns up.
/// It never waits for the store, which is when it matters.
async fn fence(shared: Arc<Shared>) -> Result<(), StoreError> {
    let now = Instant::now();
    for run in shared.runs.all().iter().filter(|run| run.lease().sure_until <= now) {
        run.stop(Halt::LetGo);
    }
    Ok(())
}

async fn poll_followed(shared: Arc<Shared>) -> Result<(), StoreError> {
    let keys = shared.followed.keys();
    shared.followed.compare(&keys, shared.store.revisions(&keys).await, shared.store.wakeups())
}

async fn poll_overseen(shared: Arc<Shared>) -> Result<(), StoreError> {
    let keys = shared.overseen.keys();
    let marks =
        shared.store.activity(&keys).await.map(|marks| marks.into_iter().map(Some).collect());
    shared.overseen.compare(&keys, marks, shared.store.wakeups())
}

async fn settle_lapsed(shared: Arc<Shared>) -> Result<(), StoreError> {
    shared.store.settle_lapsed_reservations().await
}

async fn sweep(shared: Arc<Shared>) -> Result<(), StoreError> {
    shared.store.sweep_tasks().await?;
    match shared.settings.retain_sessions {
        Some(idle) => shared.store.sweep_sessions(idle).await,
        None => Ok(()),
    }
}
