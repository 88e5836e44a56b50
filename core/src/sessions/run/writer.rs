//! Keeps a run's journal and its stored task in step.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::Launch;
use crate::{
    Incident, Weigh,
    access::{Action, Permit},
    agent::turn::Prompt,
    principal::Principal,
    quota::{Held, Share},
    sessions::{
        Caller, Error,
        journal::Journal,
        metrics,
        runs::{Halt, RunHandle},
    },
    store::{Guard, StoreError, Timer, Watch, Write},
    task::{Decision, Event, Holding, Position, State, Task, TaskView},
};

const RETRY: Duration = Duration::from_millis(250);
const SLOW_ENDING: Duration = Duration::from_secs(2);

/// What to store, after the output so far.
#[derive(Clone)]
pub(super) enum Change {
    /// Nothing more.
    Output,
    State(State),
    /// That this principal has cancelled it.
    Cancel(Principal),
    /// That this process is still there, if that has been asked.
    SignOfLife,
    /// That the turn is free to be taken up, having run for this long here.
    HandOver(Duration),
}

pub(super) struct TaskWriter {
    caller: Caller,
    permit: Permit,
    /// The task as it was last read or written.
    task: Task,
    run: Arc<RunHandle>,
    watch: Watch,
    share: Option<Share>,
    _prompt: Held,
    pub(super) prompt_weight: usize,
    stage: metrics::StageTimer,
    /// An answer that someone else wrote, and that the agent has yet to be given.
    decision: Option<Decision>,
}

impl TaskWriter {
    pub(super) fn open(
        launch: Launch,
        permit: Permit,
        task: Task,
        holding: Holding,
        prompt: &Prompt,
    ) -> Self {
        let Launch { caller, share, watch, sure_until, .. } = launch;
        let (mut held, so_far) =
            (caller.memory(), prompt.resumption.iter().map(|it| it.output.weight()).sum::<usize>());
        let prompt_weight = prompt.message.weight() + so_far;
        held.record(prompt_weight);
        let room = caller.shared.settings.max_reply_bytes.saturating_sub(so_far);
        let run = caller.shared.runs.register(
            &task,
            holding,
            Journal::new(task.log_end, room, held.another()),
            sure_until,
        );
        let stage = metrics::StageTimer::of(&task);
        Self {
            caller,
            permit,
            task,
            run,
            watch,
            share: Some(share),
            _prompt: held,
            prompt_weight,
            stage,
            decision: None,
        }
    }

    pub(super) fn task(&self) -> &Task {
        &self.task
    }

    pub(super) fn handle(&self) -> &Arc<RunHandle> {
        &self.run
    }

    pub(super) fn take_decision(&mut self) -> Option<Decision> {
        self.decision.take()
    }

    /// Waits for a hint that someone else has written in the session.
    pub(super) async fn woken(&self) {
        self.watch.woken().await;
    }

    /// Takes in what others have written. If the store is away, a later hint tries again.
    pub(super) async fn refresh(&mut self) -> Result<(), Halt> {
        match self.caller.fetch(Action::Read, self.task.id, self.task.log_end).await {
            Ok((_, stored)) => self.adopt(stored),
            Err(Error::TaskNotFound) => Err(Halt::Ended),
            Err(_) => Ok(()),
        }
    }

    /// Makes the run's last write, if it has one, and lets go of the task.
    pub(super) async fn close(mut self, last: Option<Change>) {
        if let Some(last) = last {
            let run = self.run.clone();
            let mut writing = pin!(self.write(last));
            // If this is overtaken or slow, readers turn to the store, and learn how it stands.
            if timeout(SLOW_ENDING, &mut writing).await.is_err() {
                run.journal.change(Journal::close);
                let _ = writing.await;
            }
        }
    }

    /// Readers hear of a state only once it is stored. While the store is away, it keeps trying for as
    /// long as the lease may last.
    pub(super) async fn write(&mut self, change: Change) -> Result<(), Halt> {
        while let Some(write) = self.next_write(change.clone()) {
            if self.patiently(|| self.caller.shared.store.commit(&write)).await? {
                self.stored(write);
                break;
            }
            let (Caller { shared, scope, .. }, Task { agent, id, log_end, .. }) =
                (&self.caller, &self.task);
            let found = self.patiently(|| shared.store.task(scope, agent, *id, *log_end)).await?;
            let found =
                Some(found.ok_or(Halt::Ended)?).filter(|it| it.task.revision > self.task.revision);
            let found = found.ok_or(Halt::Lost)?;
            // A try that seemed to fail may have been applied after all.
            if !write.events.is_empty()
                && events_after(&found, self.task.log_end).starts_with(&write.events)
            {
                self.stored(write);
                return self.adopt(found);
            }
            self.adopt(found)?;
        }
        Ok(())
    }

    fn next_write(&self, change: Change) -> Option<Write> {
        let journal = self.run.journal.read();
        let (stored, unstored) =
            (self.task.log_end, journal.after(self.task.log_end).unwrap_or_default());
        let events =
            Vec::from_iter(unstored.iter().filter_map(|(end, event)| event.unseen(*end, stored)));
        let (permit, mut task) = (&self.permit, self.task.clone());
        let write = match change {
            Change::Output if events.is_empty() => return None,
            Change::Output => Write::new(permit, task, events, Timer::Keep),
            Change::State(state) => self.caller.shared.entering(permit, task, events, state),
            Change::Cancel(by) => {
                task.canceled_by.get_or_insert(by);
                self.caller.shared.entering(permit, task, events, State::Canceled)
            }
            Change::SignOfLife => {
                task.hold.as_mut().filter(|hold| hold.is_doubted)?.is_doubted = false;
                Write::new(permit, task, events, Timer::Keep)
            }
            Change::HandOver(spent) => {
                let hold = task.hold.get_or_insert_default();
                (hold.holder, hold.spent) = (None, hold.spent + spent);
                Write::new(permit, task, events, Timer::Lease(Duration::ZERO))
            }
        };
        Some(write.guarded(Guard::Leased))
    }

    async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(StoreError::Unavailable(_)) if Instant::now() < self.run.lease().sure_until => {
                    sleep(RETRY).await;
                }
                Err(error) => {
                    Incident::report("a turn could not be stored; it is left to recovery", &error);
                    return Err(Halt::Lost);
                }
            }
        }
    }

    fn stored(&mut self, write: Write) {
        let status = write.events.last().filter(|event| event.state().is_some()).cloned();
        if status.is_some() {
            tracing::debug!(state = write.task.status.state.stage().as_str(), "status stored");
            // A caller who hears of the ending may send again at once, and must find room.
            self.share
                .take_if(|_| self.run.stopped.is_raised() && write.task.status.state.is_settled());
        }
        self.run.journal.change(|journal| {
            journal.forget(self.task.log_end);
            status.into_iter().for_each(|status| journal.push(status));
        });
        self.caller.shared.tell(&write, Some(&self.watch));
        self.advance(write.task);
    }

    /// Others write a running task's ending, its hooks, a wish to cancel it, or an answer to its
    /// approval. Output is held while an approval waits, so the answer follows on in the journal.
    fn adopt(&mut self, stored: TaskView) -> Result<(), Halt> {
        if stored.task.holding() != Some(self.run.holding) {
            return Err(if stored.state().has_ended() { Halt::Ended } else { Halt::Lost });
        }
        for event in events_after(&stored, self.task.log_end) {
            if let Event::Decision(decision) = &event {
                self.decision = Some(decision.clone());
            }
            self.run.journal.change(|journal| journal.push(event));
        }
        if stored.task.cancel_wanted {
            self.run.stop(Halt::Settle(State::Canceled));
        }
        self.advance(stored.task);
        Ok(())
    }

    fn advance(&mut self, task: Task) {
        self.run.update_lease(|lease| lease.revision = task.revision);
        self.stage.follow(&task);
        self.task = task;
    }
}

/// Even a run that panics or is dropped stops renewing its lease and frees its readers.
impl Drop for TaskWriter {
    fn drop(&mut self) {
        self.caller.shared.runs.deregister(&self.run);
        self.run.journal.change(Journal::close);
    }
}

fn events_after(view: &TaskView, seen: Position) -> Vec<Event> {
    view.after(seen).into_iter().map(|(_, event)| event).collect()
}
