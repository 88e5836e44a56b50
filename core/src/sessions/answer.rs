//! Answering approvals, from any door and on any replica.

use std::pin::Pin;

use super::{Accepted, Caller, Error, Feed, Shared, run::Launch};
use crate::{
    BoxError,
    access::{Action, Permit},
    agent::{
        Output, Passing,
        turn::{Prompt, Resumption, Turn},
    },
    audit,
    rules::approval::{self, Answered},
    scrub::Scrub,
    store::{Guard, Timer, Transcript},
    task::{Approval, Decision, Event, Position, State, Task, TaskId, TaskView},
};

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
        self.detached(async move { caller.decide_now(id, decision.scrubbed()).await })
            .await
            .map(drop)
    }

    async fn decide_now(&self, id: TaskId, decision: Decision) -> Result<Feed, Error> {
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
        let events = said.into_iter().chain([Event::Decision(decision.clone())]).collect();
        let mut write =
            self.shared.entering(&permit, task, events, State::Working).guarded(Guard::Leased);
        let accepted = if let Answered::Resume(approval) = answered {
            let prompt = self.resumed_prompt(&write.task, *approval, decision).await?;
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

    /// A parked turn left nothing in any process, so its prompt is read back from the store.
    async fn resumed_prompt(
        &self,
        task: &Task,
        approval: Approval,
        decision: Decision,
    ) -> Result<Prompt, Error> {
        let runner = self.under(&Permit::to_run(task));
        let standing = runner.standing_of(&task.context_id, task.key.session).await?;
        let Shared { store, memory, .. } = &*self.shared;
        let mut turn = Transcript::new(
            store,
            memory,
            &runner.scope,
            task.key.session,
            task.turn..task.turn + 1,
        );
        let (message, output) = turn.earliest().await?.map(|e| (e.message, e.output)).unzip();
        Ok(Prompt {
            message: message.flatten().unwrap_or_default().into(),
            passing: Passing::default(),
            session_owner: standing.session.owner,
            memo: standing.memo,
            follows_up: task.turn > task.key.first_turn,
            decision: Some(decision.clone()),
            resumption: Some(Resumption {
                output: output.unwrap_or_default(),
                call: approval.call,
                decision,
            }),
        })
    }
}

/// Saying no only stops something, so a credential that has lapsed can still do it.
fn needed(decision: &Decision, to_approve: Action) -> Action {
    if decision.approved { to_approve } else { Action::Cancel }
}

/// The work of a task that answers another's approval: pass the decision on, then repeat what
/// that task does until it settles. Boxed, because answering may start a run in its turn.
pub(super) fn mirror(
    caller: Caller,
    original: TaskId,
    decision: Decision,
    turn: Turn,
) -> Pin<Box<dyn Future<Output = Result<State, BoxError>> + Send>> {
    Box::pin(async move {
        let answering = caller.clone();
        let answered =
            caller.detached(async move { answering.decide_now(original, decision).await });
        let mut feed = match answered.await {
            Err(Error::Refused(failure)) => return Ok(State::Failed(failure)),
            feed => feed?,
        };
        while let Some(update) = feed.next().await? {
            match update.event {
                // They are counted where they were spent.
                Event::Output(Output::Usage(_)) => {}
                Event::Output(output) => turn.emit(output)?,
                Event::Status(status) if status.state.is_settled() => {
                    let mut state = status.state;
                    if let State::AwaitingApproval(approval) = &mut state {
                        approval.parked = true;
                    }
                    return Ok(state);
                }
                _ => {}
            }
        }
        Ok(State::Canceled)
    })
}
