//! Answering approvals, from any door and on any replica.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Accepted, Caller, Error, Feed, TICK, run::Launch};
use crate::{
    access::{Action, Permit},
    audit,
    rules::approval::{self, Answered},
    scrub::Scrub,
    store::{Guard, Timer, Write},
    task::{Decision, Event, Failure, FailureCode, Position, State, TaskId, TaskView},
};

/// Long enough for a holder that hears of a question only by its slow poll.
const HOLDER_ANSWERS: Duration = Duration::from_secs(3);

impl Caller {
    /// Whether this caller's answers to approvals count.
    pub fn may_answer_approvals(&self) -> bool {
        self.may(Action::Approve, self.principal())
    }

    /// Answers the approval that a task within reach waits for. The first answer wins; any other
    /// is [`Error::Refused`]. A credential that has lapsed can reject, and cannot approve.
    pub async fn decide(&self, id: TaskId, decision: Decision) -> Result<(), Error> {
        let _admitted = self.shared.admit()?;
        let caller = self.clone();
        let decide = async move {
            if decision.approved {
                caller.require_holder(id).await?;
            }
            caller.decide_now(id, decision.scrubbed()).await
        };
        self.detached(decide).await.map(drop)
    }

    /// A process that has died keeps its lease for a while, and she must not be told that a call
    /// which waited in it will run.
    async fn require_holder(&self, id: TaskId) -> Result<(), Error> {
        let (mut has_asked, mut watch, deadline) = (false, None, Instant::now() + HOLDER_ANSWERS);
        while Instant::now() < deadline && self.shared.runs.find(self, id).is_none() {
            let (permit, TaskView { mut task, .. }) =
                self.fetch(Action::Read, id, Position::END).await?;
            let waits = task.approval().is_some() && self.may(Action::Approve, &task.owner);
            let wakeups = self.shared.store.wakeups();
            let watch = watch.get_or_insert_with(|| wakeups.watch(task.key.session.0));
            match task.hold.as_mut().filter(|hold| waits && hold.holder.is_some()) {
                Some(hold) if !has_asked => {
                    hold.is_doubted = true;
                    let question = Write::new(&permit, task, Vec::new(), Timer::Keep);
                    has_asked = self.shared.commit(&question, Some(watch)).await?;
                }
                Some(hold) if hold.is_doubted => _ = timeout(TICK / 4, watch.woken()).await,
                _ => return Ok(()),
            }
        }
        let gone = "The server that was running this task has stopped, so nothing was approved.";
        let gone = Error::Refused(Failure::new(FailureCode::Interrupted, gone));
        if has_asked { Err(gone) } else { Ok(()) }
    }

    pub(super) async fn decide_now(&self, id: TaskId, decision: Decision) -> Result<Feed, Error> {
        for _ in 0..Error::ATTEMPTS {
            let (_, view) = self.fetch(needed(&decision, Action::Read), id, Position::END).await?;
            let (may_answer, now) =
                (self.may(Action::Approve, &view.task.owner), self.shared.clock.now());
            let answered = approval::answer(&view.task, Some(&decision), may_answer, now)
                .inspect_err(|failure| {
                    audit::record(Some(self.principal()), "approve", id, failure.code)
                })
                .map_err(Error::Refused)?;
            let feed = Feed::new(self.clone(), &view.task, view.task.log_end);
            if self.settle_approval(view, None, decision.clone(), answered).await?.is_some() {
                return Ok(feed);
            }
        }
        Err(Error::contended())
    }

    /// Stores a decision that the rules have taken, and sets the turn going again. Returns `None`
    /// if the task changed after it was read.
    pub(super) async fn settle_approval(
        &self,
        TaskView { task, mut log }: TaskView,
        said: Option<Event>,
        decision: Decision,
        answered: Answered,
    ) -> Result<Option<Accepted>, Error> {
        let permit =
            self.permit(needed(&decision, Action::Approve), &task.owner, Error::TaskNotFound)?;
        let (id, outcome) = (task.id, if decision.approved { "approved" } else { "rejected" });
        let deed = approval::deed(&task, decision.approved);
        let entry = deed.map(|deed| self.shared.entry(&task.owner, self.principal(), deed));
        let events = said.into_iter().chain([Event::Decision(decision)]).collect();
        let mut write =
            self.shared.entering(&permit, task, events, State::Working).guarded(Guard::Leased);
        write.audit = entry;
        let accepted = if answered == Answered::Resume {
            let runner = self.under(&Permit::to_run(&write.task));
            let mut events = runner.events_of_turn(&write.task).await?;
            events.extend(write.events.iter().cloned());
            let prompt = runner.prompt_from(&write.task, events).await?;
            Launch::prepare(self, write.task.key.session)?.commit(write, log, prompt).await?
        } else {
            // The process that waits keeps the lease, so its death is still noticed.
            write.timer = Timer::Keep;
            self.shared.commit(&write, None).await?.then(|| {
                log.extend(write.events);
                self.follow(TaskView::new(write.task, log))
            })
        };
        Ok(accepted.inspect(|_| audit::record(Some(self.principal()), "approve", id, outcome)))
    }
}

/// Saying no only stops something, so a credential that has lapsed can still do it.
fn needed(decision: &Decision, to_approve: Action) -> Action {
    if decision.approved { to_approve } else { Action::Cancel }
}
