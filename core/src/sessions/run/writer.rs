//! Keeps a run's journal and its stored task in step.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{Halt, Launch};
use crate::{
    Incident, Weigh,
    access::{Action, Permit},
    agent::turn::Prompt,
    quota::{Held, Share},
    sessions::{Caller, Error, journal::Journal, metrics, runs::RunHandle},
    store::{Guard, StoreError, Timer, Watch, Write},
    task::{Decision, Event, Position, State, Task, TaskView},
};

const RETRY: Duration = Duration::from_millis(250);
const SLOW_ENDING: Duration = Duration::from_secs(2);

pub(super) struct TaskWriter {
    caller: Caller,
    permit: Permit,
    /// The task as it was last read or written.
    task: Task,
    run: Arc<RunHandle>,
    watch: Watch,
    share: Option<Share>,
    _prompt: Held,
    stage: metrics::StageTimer,
    /// An answer that someone else wrote, and that the agent has yet to be given.
    decision: Option<Decision>,
}

impl TaskWriter {
    pub(super) fn open(launch: Launch, permit: Permit, task: Task, prompt: &Prompt) -> Self {
        let Launch { caller, share, watch, sure_until, .. } = launch;
        let (mut held, so_far) =
            (caller.memory(), prompt.resumption.iter().map(|it| it.output.weight()).sum::<usize>());
        held.record(prompt.message.weight() + so_far);
        let room = caller.shared.settings.max_reply_bytes.saturating_sub(so_far);
        let run = caller.shared.runs.register(
            &task,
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
            Err(Error::TaskNotFound) => Err(Halt::Overtaken),
            Err(_) => Ok(()),
        }
    }

    /// Writes the ending, if it is this run's to write, and lets go of the task.
    pub(super) async fn close(mut self, halt: Halt) {
        if let Halt::Settle(state) = halt {
            let run = self.run.clone();
            let mut writing = pin!(self.write(Some(state)));
            // If this is overtaken or slow, readers turn to the store, and learn how it stands.
            if timeout(SLOW_ENDING, &mut writing).await.is_err() {
                run.journal.send_modify(Journal::close);
                let _ = writing.await;
            }
        }
    }

    /// Stores the output so far, then `state` if there is one. Readers hear of a state only once
    /// it is stored. While the store is away, it keeps trying for as long as the lease may last.
    pub(super) async fn write(&mut self, state: Option<State>) -> Result<(), Halt> {
        while let Some(write) = self.next_write(state.clone()) {
            if self.patiently(|| self.caller.shared.store.commit(&write)).await? {
                self.stored(write);
                break;
            }
            let (Caller { shared, scope, .. }, Task { agent, id, log_end, .. }) =
                (&self.caller, &self.task);
            let found = self.patiently(|| shared.store.task(scope, agent, *id, *log_end)).await?;
            let found = found.filter(|found| found.task.revision > self.task.revision);
            let found = found.ok_or(Halt::Overtaken)?;
            // A try that seemed to fail may have been applied after all.
            if events_after(&found, self.task.log_end).starts_with(&write.events) {
                self.stored(write);
                return self.adopt(found);
            }
            self.adopt(found)?;
        }
        Ok(())
    }

    fn next_write(&self, state: Option<State>) -> Option<Write> {
        let journal = self.run.journal.borrow();
        let (stored, unstored) =
            (self.task.log_end, journal.after(self.task.log_end).unwrap_or_default());
        let events =
            Vec::from_iter(unstored.iter().filter_map(|(end, event)| event.unseen(*end, stored)));
        let write = match state {
            Some(state) => {
                self.caller.shared.entering(&self.permit, self.task.clone(), events, state)
            }
            None if events.is_empty() => return None,
            None => Write::new(&self.permit, self.task.clone(), events, Timer::Keep),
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
                    Incident::report("a turn could not be stored; recovery will end it", &error);
                    return Err(Halt::Overtaken);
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
        self.run.journal.send_modify(|journal| {
            journal.forget(self.task.log_end);
            status.into_iter().for_each(|status| journal.push(status));
        });
        self.caller.shared.tell(&write, Some(&self.watch));
        self.advance(write.task);
    }

    /// Others write a running task's ending, its hooks, a wish to cancel it, or an answer to its
    /// approval. Output is held while an approval waits, so the answer follows on in the journal.
    fn adopt(&mut self, stored: TaskView) -> Result<(), Halt> {
        let still_ours = stored.task.turn == self.task.turn
            && stored.state().holds_session()
            && self.task.approval().is_none_or(|approval| !approval.parked);
        if !still_ours {
            return Err(Halt::Overtaken);
        }
        for event in events_after(&stored, self.task.log_end) {
            if let Event::Decision(decision) = &event {
                self.decision = Some(decision.clone());
            }
            self.run.journal.send_modify(|journal| journal.push(event));
        }
        if stored.task.cancel_wanted {
            self.run.stop(State::Canceled);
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
        self.run.journal.send_modify(Journal::close);
    }
}

fn events_after(view: &TaskView, seen: Position) -> Vec<Event> {
    view.after(seen).into_iter().map(|(_, event)| event).collect()
}
