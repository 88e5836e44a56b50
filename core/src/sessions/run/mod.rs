//! One turn, from its place in the queue to its ending.
//!
//! A future has room for its largest step, and for its arguments twice. Thousands of turns wait at
//! once, so what is large and brief is boxed.

mod attachments;
mod launch;
mod metering;
mod writer;

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

pub(super) use launch::Launch;
use tokio::{
    sync::mpsc,
    task::JoinError,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::{AbortOnDropHandle, task_tracker::TaskTrackerToken};
use tracing::Instrument;
use writer::{Change, TaskWriter};

use super::{
    Caller, Error, TICK,
    journal::Journal,
    mirror::mirror,
    runs::{Halt, RunHandle, failed},
};
use crate::{
    BoxError,
    access::Permit,
    agent::{
        Ending,
        turn::{Prompt, Request, Turn, is_work},
    },
    principal::Principal,
    rules::{approval, recovery::can_go_on},
    store::StoreError,
    task::{ApprovalRequest, Decision, Failure, FailureKind, Stage, State},
};

type Work = AbortOnDropHandle<Result<Halt, BoxError>>;

struct Run {
    /// The task's owner, under `permit`.
    caller: Caller,
    permit: Permit,
    session_owner: Principal,
    handle: Arc<RunHandle>,
    writer: TaskWriter,
    /// How long the agent has had here, not counting waits for approval.
    spent: Duration,
}

impl Run {
    async fn drive(mut self: Box<Self>, mut prompt: Box<Prompt>) {
        let (mut work, mut _in_use) = (None, None);
        let halt = match Box::pin(self.wait_for_session(&mut prompt)).await {
            Ok(in_use) => {
                _in_use = Some(in_use);
                let (requests, asked) = mpsc::channel(1);
                let Err(halt) =
                    self.supervise(work.insert(self.spawn(prompt, requests)), asked).await;
                halt
            }
            Err(halt) => halt,
        };
        // The far end is told to stop before the ending is written, which may take a while.
        self.handle.journal.change(Journal::shut);
        self.handle.stop(halt.clone());
        let needs_connection =
            matches!(&halt, Halt::Settle(state) if state.stage() == Stage::AuthRequired);
        let last = match halt {
            Halt::Settle(state) => Some(Change::State(state)),
            Halt::Cancel(by) => Some(Change::Cancel(by)),
            Halt::LetGo if self.can_go_on() => Some(Change::HandOver(self.spent)),
            Halt::LetGo => Some(Change::State(State::Failed(Failure::interrupted()))),
            Halt::Ended | Halt::Lost => None,
        };
        Box::pin(self.writer.close(last)).await;
        if needs_connection {
            // She may have connected before there was a waiting task to find.
            self.caller.shared.look_again(&self.session_owner);
        }
        if let Some(work) = work.filter(|work| !work.is_finished()) {
            let _ = work.await;
        }
    }

    fn can_go_on(&self) -> bool {
        can_go_on(self.writer.task(), self.caller.served.resumes())
    }

    /// Waits until no earlier turn holds the session.
    async fn wait_for_session(&mut self, prompt: &mut Prompt) -> Result<TaskTrackerToken, Halt> {
        while self.writer.task().status.state == State::Submitted {
            let (task, draining) = (self.writer.task(), &self.caller.shared.draining);
            let standing = self.caller.standing_of(&task.context_id, task.key.session).await;
            let is_leaving =
                self.handle.stopped.is_raised() || (draining.is_raised() && self.can_go_on());
            match standing {
                Ok(standing) if standing.places.iter().all(|place| place.task != task.id) => {
                    return Err(Halt::Ended);
                }
                Ok(standing) if standing.is_clear_for(task.turn) && !is_leaving => {
                    prompt.memo = standing.memo;
                    let in_use = self.take_agent()?;
                    return self.writer.write(Change::State(State::Working)).await.map(|()| in_use);
                }
                Ok(_) | Err(Error::Store(StoreError::Unavailable(_))) => {}
                Err(Error::SessionNotFound) => return Err(Halt::Ended),
                Err(error) => return Err(failed(error.into())),
            }
            tokio::select! {
                biased;
                halt = self.handle.halt() => return Err(halt),
                () = draining.raised(), if self.can_go_on() => return Err(Halt::LetGo),
                () = self.writer.woken() => {}
                () = sleep(TICK) => {}
            }
        }
        self.take_agent()
    }

    /// The turn gets the agent as it now is, if its owner may still use that.
    fn take_agent(&mut self) -> Result<TaskTrackerToken, Halt> {
        // The store's answer may have come so late that another process has the turn by now.
        if self.handle.lease().sure_until <= Instant::now() {
            return Err(Halt::LetGo);
        }
        let (shared, owner) = (&self.caller.shared, self.caller.principal());
        let is_barred = shared.gate.as_ref().is_some_and(|gate| gate.bars(owner));
        let (served, in_use) = (shared.agents.for_turn(self.caller.agent()))
            .filter(|(served, _)| !is_barred && served.is_for(&self.caller.scope))
            .ok_or_else(|| Halt::Settle(State::Failed(Failure::barred())))?;
        self.caller.served = served;
        Ok(in_use)
    }

    /// The agent has a task of its own, so that its panic or its stalling is contained.
    fn spawn(&self, prompt: Box<Prompt>, requests: mpsc::Sender<Request>) -> Work {
        let (caller, task) = (self.caller.clone(), self.writer.task());
        let mirrored = task.mirrors.zip(prompt.decision.clone());
        let mut turn = Box::new(Turn {
            task: task.id,
            session: task.key.session,
            number: task.turn,
            holding: self.handle.holding,
            leaving: self.can_go_on().then(|| caller.shared.draining.clone()),
            has_produced: prompt.resumption.iter().flat_map(|it| &it.output).any(is_work).into(),
            lender: caller.lender(&self.session_owner),
            prompt: *prompt,
            permit: self.permit.clone(),
            store: caller.shared.store.clone(),
            memory: caller.shared.memory.clone(),
            sink: self.handle.clone(),
            requests,
            meter: Box::new(metering::TurnMeter {
                caller: caller.clone(),
                run: self.handle.clone(),
            }),
            reading: None,
        });
        let mut work = Box::pin(async move {
            if let Some((original, decision)) = mirrored {
                return Box::pin(mirror(caller, original, decision, *turn)).await;
            }
            if let Err(refusal) = attachments::save(&caller, &mut turn).await? {
                return Ok(Halt::Settle(State::Failed(refusal)));
            }
            let owner = turn.owner().clone();
            Ok(Halt::Settle(match metering::run(&*caller.served.agent, turn).await? {
                Ending::Done(reason) => State::Completed(reason),
                Ending::NeedsInput(question) => State::Asking(question),
                Ending::NeedsApproval(request) => awaiting(&caller, *request, &owner, true),
                Ending::NeedsConnection(need, timeout) => {
                    awaiting(&caller, approval::for_need(need, timeout), &owner, true)
                }
                Ending::Rejected(reason) => State::Rejected(reason),
                Ending::Canceled => State::Canceled,
                Ending::Failed(failure) => State::Failed(failure),
                Ending::HandOver => return Ok(Halt::LetGo),
            }))
        });
        // The task drops the work itself, because the run may be busy waiting for the store.
        let (stopped, grace) =
            (self.handle.stopped.clone(), self.caller.served.agent.cancel_grace());
        let work = async move {
            tokio::select! {
                biased;
                () = stopped.raised() => {}
                outcome = &mut work => return outcome,
            }
            if !grace.is_zero() {
                let _ = timeout(grace, work).await;
            }
            Ok(Halt::Ended)
        };
        AbortOnDropHandle::new(tokio::spawn(self.caller.memory().bear(work).in_current_span()))
    }

    async fn supervise(
        &mut self,
        work: &mut Work,
        mut asked: mpsc::Receiver<Request>,
    ) -> Result<Infallible, Halt> {
        let spent_elsewhere =
            self.writer.task().hold.as_ref().map_or(Duration::ZERO, |hold| hold.spent);
        let allowed = self.caller.profile().turn_timeout.saturating_sub(spent_elsewhere);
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
                    Box::pin(self.writer.write(Change::Output)).await.map(|()| None)?
                }
            };
            self.spent += since.elapsed();
            if self.spent > allowed {
                let cause = BoxError::from("the turn passed its turn_timeout_s");
                let failure = Failure::of_kind(FailureKind::TimedOut, &*cause).passing(true);
                return Err(Halt::Settle(State::Failed(failure)));
            }
            // A reply is lost only if the agent has stopped waiting for it.
            match request {
                Some(Request::Flush(reply)) => {
                    _ = reply.send(Box::pin(self.writer.write(Change::Output)).await?)
                }
                Some(Request::Ask(request, reply)) => {
                    _ = reply.send(Box::pin(self.ask(*request, work)).await?);
                }
                None => {}
            }
        }
    }

    /// Stores an approval, and waits for whoever answers it, here or on another replica.
    async fn ask(&mut self, request: ApprovalRequest, work: &mut Work) -> Result<Decision, Halt> {
        let mut expiry = pin!(sleep(request.timeout));
        self.handle.journal.change(Journal::hold);
        let state = awaiting(&self.caller, request, &self.session_owner, false);
        self.writer.write(Change::State(state)).await?;
        loop {
            if let Some(decision) = self.writer.take_decision() {
                self.handle.journal.change(Journal::release);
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
            self.writer.write(Change::SignOfLife).await?;
        }
    }
}

/// Waits until the run is stopped from outside, or its agent returns.
async fn halted(run: &RunHandle, work: &mut Work) -> Halt {
    let outcome = tokio::select! {
        biased;
        halt = run.halt() => return halt,
        outcome = work => outcome.unwrap_or_else(|panic: JoinError| Err(panic.into())),
    };
    // On another thread, the work may have seen the signal first.
    if run.stopped.is_raised() {
        return run.halt().await;
    }
    outcome.unwrap_or_else(failed)
}

fn awaiting(caller: &Caller, request: ApprovalRequest, owner: &Principal, parked: bool) -> State {
    let (id, now) = (caller.shared.ids.next(), caller.shared.clock.now());
    State::AwaitingApproval(approval::ask(id, request, owner, parked, now).into())
}
