//! The runs that this process holds.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
};

use tokio::time::Instant;

use super::{
    Caller,
    journal::{Declined, Journal, SharedJournal},
};
use crate::{
    BoxError, Signal,
    access::Action,
    agent::{Output, Stopped, turn::Sink},
    lock::lock,
    principal::Principal,
    task::{Failure, FailureKind, Holding, State, Task, TaskId},
};

#[derive(Default)]
pub(super) struct Runs {
    all: Mutex<BTreeMap<TaskId, Arc<RunHandle>>>,
    /// Raised once draining has run out of patience, so that a late starter is stopped too.
    all_let_go: Signal,
}

/// Why a run stops.
#[derive(Clone)]
pub(super) enum Halt {
    /// It is to leave its task in this state.
    Settle(State),
    /// This principal cancels it.
    Cancel(Principal),
    /// It is to hand its turn over, or fail it if it cannot move.
    LetGo,
    /// Someone else has ended or deleted the task.
    Ended,
    /// Its lease is lost, so the task is for recovery.
    Lost,
}

/// What a run shares with its agent, its readers and whoever stops it.
pub(super) struct RunHandle {
    pub(super) id: TaskId,
    pub(super) holding: Holding,
    pub(super) owner: Principal,
    agent: String,
    pub(super) journal: Arc<SharedJournal>,
    pub(super) stopped: Signal,
    halt: OnceLock<Halt>,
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
        holding: Holding,
        journal: Journal,
        sure_until: Instant,
    ) -> Arc<RunHandle> {
        let run = Arc::new(RunHandle {
            id: task.id,
            holding,
            owner: task.owner.clone(),
            agent: task.agent.clone(),
            journal: Arc::new(SharedJournal::new(journal)),
            stopped: Signal::new(),
            halt: OnceLock::new(),
            lease: Mutex::new(Lease { revision: task.revision, sure_until }),
        });
        // A turn may come back to the process that lost it, before that has noticed.
        lock(&self.all).insert(task.id, run.clone()).inspect(|earlier| earlier.stop(Halt::Lost));
        if self.all_let_go.is_raised() {
            run.stop(Halt::LetGo);
        }
        run
    }

    /// Only that run's own entry is removed, and not a later one's of the same task.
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

    pub(super) fn let_all_go(&self) {
        self.all_let_go.raise();
        self.back_to_front().iter().for_each(|run| run.stop(Halt::LetGo));
    }

    /// The order in which to stop them, so that none starts because the turn ahead of it was stopped.
    pub(super) fn back_to_front(&self) -> Vec<Arc<RunHandle>> {
        let mut runs = self.all();
        runs.sort_unstable_by_key(|run| Reverse(run.holding));
        runs
    }
}

impl RunHandle {
    /// The first to ask decides why.
    pub(super) fn stop(&self, halt: Halt) {
        self.halt.get_or_init(|| halt);
        self.stopped.raise();
    }

    pub(super) async fn ended(&self) {
        loop {
            let changed = self.journal.changed();
            if self.journal.read().is_closed() {
                return;
            }
            changed.await;
        }
    }

    /// Waits to be stopped.
    pub(super) async fn halt(&self) -> Halt {
        self.stopped.raised().await;
        self.halt.get().cloned().unwrap_or(Halt::Lost)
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
        let taken = self.journal.change(|journal| journal.emit(output));
        if taken == Err(Declined::TooLarge) && !self.stopped.is_raised() {
            self.stop(failed("the reply passed sessions.max_reply_bytes".into()));
        }
        taken.map_err(|_| Stopped)
    }

    fn stopped(&self) -> &Signal {
        &self.stopped
    }

    fn is_let_go(&self) -> bool {
        matches!(self.halt.get(), Some(Halt::LetGo | Halt::Lost))
    }
}

/// Logs the cause, and gives the caller only a reference to it.
pub(super) fn failed(cause: BoxError) -> Halt {
    Halt::Settle(State::Failed(Failure::of_kind(FailureKind::Other, &*cause)))
}
