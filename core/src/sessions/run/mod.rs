//! One turn, from its place in the queue to its ending.

mod writer;

use std::{convert::Infallible, pin::pin, sync::Arc};

use tokio::{
    sync::mpsc,
    task::JoinError,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use writer::TaskWriter;

use super::{
    Accepted, Caller, Error, Feed, TICK, answer,
    journal::Journal,
    runs::{RunHandle, failed},
};
use crate::{
    BoxError,
    access::Permit,
    agent::{
        Ending,
        turn::{Prompt, Request, Turn},
    },
    conversation::SessionKey,
    principal::Principal,
    quota::Share,
    rules::approval,
    store::{StoreError, Watch, Write},
    task::{ApprovalRequest, Decision, Event, State, TaskView},
};

/// What a run must hold before its task is written: its share of the quota, and a watch, so that
/// no cancel can slip in unseen.
pub(super) struct Launch {
    caller: Caller,
    share: Share,
    watch: Watch,
    sure_until: Instant,
    /// Whether the feed that it returns goes on after the caller's credential has lapsed.
    pub(super) outlasts_credential: bool,
}

impl Launch {
    pub(super) fn prepare(caller: &Caller, session: SessionKey) -> Result<Self, Error> {
        let share = caller.shared.quota.take(caller.principal())?;
        let watch = caller.shared.store.wakeups().watch(session.0);
        let sure_until = caller.shared.settings.lease_end(|term| term);
        Ok(Self { caller: caller.clone(), share, watch, sure_until, outlasts_credential: false })
    }

    /// Commits a write that gives the task to this process and, if it holds, starts the run.
    pub(super) async fn commit(
        self,
        write: Write,
        mut log: Vec<Event>,
        prompt: Prompt,
    ) -> Result<Option<Accepted>, Error> {
        let caller = self.caller.clone();
        if !caller.shared.commit(&write, Some(&self.watch)).await? {
            return Ok(None);
        }
        let Write { task, events, .. } = write;
        let permit = Permit::to_run(&task);
        let runner = caller.under(&permit);
        let writer = TaskWriter::open(
            Self { caller: runner.clone(), ..self },
            permit.clone(),
            task.clone(),
            &prompt,
        );
        let feed = Feed::new(
            if self.outlasts_credential { runner.clone() } else { caller },
            &task,
            task.log_end,
        );
        let span = tracing::error_span!("turn", task = %task.id, agent = task.agent);
        let (session_owner, handle) = (prompt.session_owner.clone(), writer.handle().clone());
        let work = runner.shared.work.clone();
        work.spawn(
            Box::pin(Run { caller: runner, permit, session_owner, handle, writer }.drive(prompt))
                .instrument(span),
        );
        log.extend(events);
        Ok(Some(Accepted { view: TaskView::new(task, log), feed, rebuff: None }))
    }
}

/// Why a run stops.
enum Halt {
    /// It is to leave its task in this state.
    Settle(State),
    /// The task is no longer this run's: another ended it, or its lease is lost.
    Overtaken,
}

type Work = AbortOnDropHandle<Result<State, BoxError>>;

struct Run {
    /// The task's owner, under `permit`.
    caller: Caller,
    permit: Permit,
    session_owner: Principal,
    handle: Arc<RunHandle>,
    writer: TaskWriter,
}

impl Run {
    async fn drive(mut self, mut prompt: Prompt) {
        let mut work = None;
        let halt = match self.wait_for_session(&mut prompt).await {
            Ok(()) => {
                let (requests, asked) = mpsc::channel(1);
                let Err(halt) =
                    self.supervise(work.insert(self.spawn(prompt, requests)), asked).await;
                halt
            }
            Err(halt) => halt,
        };
        // The far end is told to stop before the ending is written, which may take a while.
        self.handle.journal.send_modify(Journal::shut);
        self.handle.stopped.raise();
        self.writer.close(halt).await;
        if let Some(work) = work.filter(|work| !work.is_finished()) {
            let _ = work.await;
        }
    }

    /// Waits until no earlier turn holds the session.
    async fn wait_for_session(&mut self, prompt: &mut Prompt) -> Result<(), Halt> {
        while self.writer.task().status.state == State::Submitted {
            let task = self.writer.task();
            match self.caller.standing_of(&task.context_id, task.key.session).await {
                Ok(standing) if standing.places.iter().all(|place| place.task != task.id) => {
                    return Err(Halt::Overtaken);
                }
                Ok(standing)
                    if standing.is_clear_for(task.turn) && !self.handle.stopped.is_raised() =>
                {
                    prompt.memo = standing.memo;
                    return self.writer.write(Some(State::Working)).await;
                }
                Ok(_) | Err(Error::Store(StoreError::Unavailable(_))) => {}
                Err(Error::SessionNotFound) => return Err(Halt::Overtaken),
                Err(error) => return Err(Halt::Settle(failed(error.into()))),
            }
            tokio::select! {
                biased;
                verdict = self.handle.verdict() => return Err(Halt::Settle(verdict)),
                () = self.writer.woken() => {}
                () = sleep(TICK) => {}
            }
        }
        Ok(())
    }

    /// The agent has a task of its own, so that its panic or its stalling is contained.
    fn spawn(&self, prompt: Prompt, requests: mpsc::Sender<Request>) -> Work {
        let (caller, task) = (self.caller.clone(), self.writer.task());
        let mirrored = task.mirrors.zip(prompt.decision.clone());
        let (store, permit, sink) =
            (caller.shared.store.clone(), self.permit.clone(), self.handle.clone());
        let (task, session, number) = (task.id, task.key.session, task.turn);
        let has_produced = prompt.resumption.is_some().into();
        let memory = caller.shared.memory.clone();
        let turn = Turn {
            task,
            session,
            number,
            prompt,
            permit,
            store,
            memory,
            sink,
            requests,
            has_produced,
        };
        let work = async move {
            if let Some((original, decision)) = mirrored {
                return answer::mirror(caller, original, decision, turn).await;
            }
            let owner = turn.owner().clone();
            Ok(match caller.served.agent.run(turn).await? {
                Ending::Done(reason) => State::Completed(reason),
                Ending::NeedsInput(question) => State::Asking(question),
                Ending::NeedsApproval(request) => awaiting(&caller, *request, &owner, true),
                Ending::Rejected(reason) => State::Rejected(reason),
                Ending::Canceled => State::Canceled,
                Ending::Failed(failure) => State::Failed(failure),
            })
        };
        // The task drops the work itself, because the run may be busy waiting for the store.
        let (stopped, grace) =
            (self.handle.stopped.clone(), self.caller.served.agent.cancel_grace());
        let work = async move {
            let mut work = pin!(work);
            tokio::select! {
                biased;
                () = stopped.raised() => {}
                outcome = &mut work => return outcome,
            }
            if !grace.is_zero() {
                let _ = timeout(grace, work).await;
            }
            Ok(State::Canceled)
        };
        AbortOnDropHandle::new(tokio::spawn(Box::pin(work).in_current_span()))
    }

    async fn supervise(
        &mut self,
        work: &mut Work,
        mut asked: mpsc::Receiver<Request>,
    ) -> Result<Infallible, Halt> {
        let mut time_left = self.caller.profile().turn_timeout;
        let mut next_flush = Instant::now() + TICK;
        loop {
            let since = Instant::now();
            let request = tokio::select! {
                biased;
                halt = halted(&self.handle, work) => return Err(halt),
                Some(request) = asked.recv() => Some(request),
                () = self.writer.woken() => self.writer.refresh().await.map(|()| None)?,
                () = sleep_until(next_flush) => {
                    next_flush = Instant::now() + TICK;
                    self.writer.write(None).await.map(|()| None)?
                }
            };
            time_left = time_left
                .checked_sub(since.elapsed())
                .ok_or_else(|| Halt::Settle(failed("the turn passed its turn_timeout_s".into())))?;
            // A reply is lost only if the agent has stopped waiting for it.
            match request {
                Some(Request::Flush(reply)) => _ = reply.send(self.writer.write(None).await?),
                Some(Request::Ask(request, reply)) => {
                    _ = reply.send(self.ask(*request, work).await?);
                }
                None => {}
            }
        }
    }

    /// Stores an approval, and waits for whoever answers it, here or on another replica.
    async fn ask(&mut self, request: ApprovalRequest, work: &mut Work) -> Result<Decision, Halt> {
        let mut expiry = pin!(sleep(request.timeout));
        self.handle.journal.send_modify(Journal::hold);
        let state = awaiting(&self.caller, request, &self.session_owner, false);
        self.writer.write(Some(state)).await?;
        loop {
            if let Some(decision) = self.writer.take_decision() {
                self.handle.journal.send_modify(Journal::release);
                return Ok(decision);
            }
            if expiry.is_elapsed() {
                return Err(Halt::Settle(State::Canceled));
            }
            tokio::select! {
                biased;
                halt = halted(&self.handle, work) => return Err(halt),
                () = self.writer.woken() => {}
                // An answer may have been stored in time, and its hint be late.
                () = &mut expiry => {}
            }
            self.writer.refresh().await?;
        }
    }
}

/// Waits until the run is stopped from outside, or its agent returns.
async fn halted(run: &RunHandle, work: &mut Work) -> Halt {
    let outcome = tokio::select! {
        biased;
        verdict = run.verdict() => return Halt::Settle(verdict),
        outcome = work => outcome.unwrap_or_else(|panic: JoinError| Err(panic.into())),
    };
    // On another thread, the work may have seen the signal first.
    if run.stopped.is_raised() {
        return Halt::Settle(run.verdict().await);
    }
    Halt::Settle(outcome.unwrap_or_else(failed))
}

fn awaiting(caller: &Caller, request: ApprovalRequest, owner: &Principal, parked: bool) -> State {
    let (id, now) = (caller.shared.ids.next(), caller.shared.clock.now());
    State::AwaitingApproval(approval::ask(id, request, owner, parked, now).into())
}
