//! The runs that this process holds.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use tokio::{sync::watch, time::Instant};

use super::{
    Caller,
    journal::{Declined, Journal},
};
use crate::{
    BoxError, Signal,
    access::Action,
    agent::{Output, Stopped, turn::Sink},
    lock::lock,
    principal::Principal,
    task::{Failure, State, Task, TaskId, TaskKey},
};

#[derive(Default)]
pub(super) struct Runs {
    all: Mutex<HashMap<TaskId, Arc<RunHandle>>>,
    /// Set once draining has run out of patience, so that a late starter is stopped too.
    verdict: OnceLock<State>,
}

/// What a run shares with its agent, its readers and whoever stops it.
pub(super) struct RunHandle {
    pub(super) id: TaskId,
    pub(super) key: TaskKey,
    owner: Principal,
    agent: String,
    pub(super) journal: watch::Sender<Journal>,
    pub(super) stopped: Signal,
    verdict: OnceLock<State>,
    lease: Mutex<Lease>,
}

/// What this process last knew of a task in the store.
#[derive(Clone, Copy)]
pub(super) struct Lease {
    pub(super) revision: u64,
    /// The lease lasts at least this long.
    pub(super) sure_until: Instant,
}

impl Runs {
    pub(super) fn register(
        &self,
        task: &Task,
        journal: Journal,
        sure_until: Instant,
    ) -> Arc<RunHandle> {
        let run = Arc::new(RunHandle {
            id: task.id,
            key: task.key,
            owner: task.owner.clone(),
            agent: task.agent.clone(),
            journal: watch::Sender::new(journal),
            stopped: Signal::new(),
            verdict: OnceLock::new(),
            lease: Mutex::new(Lease { revision: task.revision, sure_until }),
        });
        lock(&self.all).insert(task.id, run.clone());
        self.verdict.get().inspect(|verdict| run.stop((*verdict).clone()));
        run
    }

    /// A task that parks may be resumed here before its old run has gone, so only that run's own
    /// entry is removed.
    pub(super) fn deregister(&self, run: &Arc<RunHandle>) {
        let mut all = lock(&self.all);
        if all.get(&run.id).is_some_and(|entry| Arc::ptr_eq(entry, run)) {
            all.remove(&run.id);
        }
    }

    /// The run of a task within the caller's reach.
    pub(super) fn find(&self, caller: &Caller, id: TaskId) -> Option<Arc<RunHandle>> {
        let run = lock(&self.all).get(&id).cloned()?;
        (caller.may(Action::Read, &run.owner) && run.agent == caller.agent()).then_some(run)
    }

    /// For upkeep, which acts for no caller.
    pub(super) fn all(&self) -> Vec<Arc<RunHandle>> {
        lock(&self.all).values().cloned().collect()
    }

    pub(super) fn stop_all(&self, verdict: &State) {
        self.verdict.get_or_init(|| verdict.clone());
        let mut runs = self.all();
        // Back to front, so that nothing starts because the turn ahead of it was stopped.
        runs.sort_unstable_by_key(|run| std::cmp::Reverse(run.key));
        runs.iter().for_each(|run| run.stop(verdict.clone()));
    }
}

impl RunHandle {
    /// Asks the run to end its task in `verdict`. The first to ask decides.
    pub(super) fn stop(&self, verdict: State) {
        self.verdict.get_or_init(|| verdict);
        self.stopped.raise();
    }

    pub(super) async fn ended(&self) {
        // The sender is ours, so waiting cannot fail.
        let _ = self.journal.subscribe().wait_for(Journal::is_closed).await;
    }

    /// Waits to be stopped, and says how the task is to end.
    pub(super) async fn verdict(&self) -> State {
        self.stopped.raised().await;
        self.verdict.get().cloned().unwrap_or(State::Canceled)
    }

    pub(super) fn lease(&self) -> Lease {
        *lock(&self.lease)
    }

    pub(super) fn update_lease(&self, update: impl FnOnce(&mut Lease)) {
        update(&mut lock(&self.lease));
    }
}

impl Sink for RunHandle {
    fn emit(&self, output: Output) -> Result<(), Stopped> {
        let mut taken = Ok(());
        self.journal.send_modify(|journal| taken = journal.emit(output));
        if taken == Err(Declined::TooLarge) && !self.stopped.is_raised() {
            self.stop(failed("the reply passed sessions.max_reply_bytes".into()));
        }
        taken.map_err(|_| Stopped)
    }

    fn stopped(&self) -> &Signal {
        &self.stopped
    }
}

/// Logs the cause, and gives the caller only a reference to it.
pub(super) fn failed(cause: BoxError) -> State {
    State::Failed(Failure::reported("The agent failed.", &*cause))
}
