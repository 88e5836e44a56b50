//! One turn, from its place in the queue to its ending.

mod ledger;

use std::{convert::Infallible, pin::pin, sync::Arc};

use ledger::Ledger;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    task::JoinError,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    Accepted, Caller, Error, Feed, TICK, answer,
    journal::Journal,
    runs::Live,
    turn::{Request, Resumption, Turn},
};
use crate::{
    BoxError, Incident,
    agent::{Ending, Passing},
    content::Message,
    identity::Principal,
    quota::Share,
    session::SessionKey,
    store::{StoreError, Watch, Write},
    task::{Approval, ApprovalRequest, Decision, Event, Failure, FailureCode, State, TaskView},
};

/// What a turn starts from.
pub(super) struct Prompt {
    pub(super) message: Message,
    pub(super) passing: Passing,
    pub(super) session_owner: Principal,
    pub(super) memo: Option<Value>,
    pub(super) follows_up: bool,
    /// What a mirror passes on.
    pub(super) decision: Option<Decision>,
    pub(super) resumption: Option<Resumption>,
}

/// What a run must hold before its task is written: its share of the quota, and a watch, so that
/// no cancel can slip in unseen.
pub(super) struct Launch {
    caller: Caller,
    share: Share,
    watch: Watch,
    sure_until: Instant,
}

impl Launch {
    pub(super) fn prepare(caller: &Caller, session: SessionKey) -> Result<Self, Error> {
        let share = caller.shared.quota.take(caller.principal())?;
        let watch = caller.shared.store.wakeups().watch(session.0);
        let sure_until = caller.shared.settings.lease_end(|term| term);
        Ok(Self { caller: caller.clone(), share, watch, sure_until })
    }

    /// Commits a write that gives the task to this process and, if it holds, starts the run.
    pub(super) async fn commit(
        self,
        write: Write,
        mut log: Vec<Event>,
        prompt: Prompt,
    ) -> Result<Option<Accepted>, Error> {
        let caller = self.caller.clone();
        if !caller.commit(&write, Some(&self.watch)).await? {
            return Ok(None);
        }
        let Write { task, events, .. } = write;
        let ledger = Ledger::open(self, task.clone());
        let feed = Feed::new(caller.clone(), &task, task.log_end);
        let span = tracing::error_span!("turn", task = %task.id, agent = task.agent);
        let (session_owner, live) = (prompt.session_owner.clone(), ledger.live().clone());
        let run = Run { caller: caller.clone(), session_owner, live, ledger };
        caller.shared.work.spawn(Box::pin(run.drive(prompt)).instrument(span));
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
    caller: Caller,
    session_owner: Principal,
    live: Arc<Live>,
    ledger: Ledger,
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
        self.live.journal.send_modify(Journal::shut);
        self.live.stopped.raise();
        self.ledger.close(halt).await;
        if let Some(work) = work.filter(|work| !work.is_finished()) {
            let _ = work.await;
        }
    }

    /// Waits until no earlier turn holds the session.
    async fn wait_for_session(&mut self, prompt: &mut Prompt) -> Result<(), Halt> {
        while self.ledger.task().status.state == State::Submitted {
            let task = self.ledger.task();
            match self.caller.standing_of(&task.context_id, task.key.session).await {
                Ok(standing) if standing.places.iter().all(|place| place.task != task.id) => {
                    return Err(Halt::Overtaken);
                }
                Ok(standing)
                    if standing.is_clear_for(task.turn) && !self.live.stopped.is_raised() =>
                {
                    prompt.memo = standing.memo;
                    return self.ledger.write(Some(State::Working)).await;
                }
                Ok(_) | Err(Error::Store(StoreError::Unavailable(_))) => {}
                Err(Error::SessionNotFound) => return Err(Halt::Overtaken),
                Err(error) => return Err(Halt::Settle(failed(error.into()))),
            }
            tokio::select! {
                biased;
                verdict = self.live.verdict() => return Err(Halt::Settle(verdict)),
                () = self.ledger.woken() => {}
                () = sleep(TICK) => {}
            }
        }
        Ok(())
    }

    /// The agent has a task of its own, so that its panic or its stalling is contained.
    fn spawn(&self, prompt: Prompt, requests: mpsc::Sender<Request>) -> Work {
        let (caller, task) = (self.caller.clone(), self.ledger.task());
        let mirrored = task.mirrors.zip(prompt.decision.clone());
        let (live, number) = (self.live.clone(), task.turn);
        let turn = Turn { caller: caller.clone(), live, number, prompt, requests };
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
        let (stopped, grace) = (self.live.stopped.clone(), self.caller.served.agent.cancel_grace());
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
                halt = halted(&self.live, work) => return Err(halt),
                Some(request) = asked.recv() => Some(request),
                () = self.ledger.woken() => self.ledger.refresh().await.map(|()| None)?,
                () = sleep_until(next_flush) => {
                    next_flush = Instant::now() + TICK;
                    self.ledger.write(None).await.map(|()| None)?
                }
            };
            time_left = time_left
                .checked_sub(since.elapsed())
                .ok_or_else(|| Halt::Settle(failed("the turn passed its turn_timeout_s".into())))?;
            // A reply is lost only if the agent has stopped waiting for it.
            match request {
                Some(Request::Flush(reply)) => _ = reply.send(self.ledger.write(None).await?),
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
        self.live.journal.send_modify(Journal::hold);
        let state = awaiting(&self.caller, request, &self.session_owner, false);
        self.ledger.write(Some(state)).await?;
        loop {
            if let Some(decision) = self.ledger.take_decision() {
                self.live.journal.send_modify(Journal::release);
                return Ok(decision);
            }
            if expiry.is_elapsed() {
                return Err(Halt::Settle(State::Canceled));
            }
            tokio::select! {
                biased;
                halt = halted(&self.live, work) => return Err(halt),
                () = self.ledger.woken() => {}
                // An answer may have been stored in time, and its hint be late.
                () = &mut expiry => {}
            }
            self.ledger.refresh().await?;
        }
    }
}

/// Waits until the run is stopped from outside, or its agent returns.
async fn halted(live: &Live, work: &mut Work) -> Halt {
    let outcome = tokio::select! {
        biased;
        verdict = live.verdict() => return Halt::Settle(verdict),
        outcome = work => outcome.unwrap_or_else(|panic: JoinError| Err(panic.into())),
    };
    // On another thread, the work may have seen the signal first.
    if live.stopped.is_raised() {
        return Halt::Settle(live.verdict().await);
    }
    Halt::Settle(outcome.unwrap_or_else(failed))
}

fn awaiting(caller: &Caller, request: ApprovalRequest, owner: &Principal, parked: bool) -> State {
    let (id, now) = (caller.shared.ids.next(), caller.shared.clock.now());
    State::AwaitingApproval(Box::new(Approval { parked, ..Approval::new(id, request, owner, now) }))
}

/// Logs the cause, and gives the caller only a reference to it.
pub(super) fn failed(cause: BoxError) -> State {
    let incident = Incident::report("a turn failed", &*cause);
    State::Failed(Failure::new(FailureCode::RunFailed, format!("The agent failed. {incident}")))
}
