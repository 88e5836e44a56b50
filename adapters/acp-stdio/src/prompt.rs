//! Following one prompt's task, from its first word to its answer.

use partywall_acp_wire::{
    Id, Pending, RequestError, Unsent,
    schema::{
        Error, PromptResponse, RequestPermissionOutcome as Outcome, RequestPermissionResponse,
        StopReason,
    },
    work::show_stop,
};
use partywall_core::{
    Signal,
    sessions::{self, Caller, Feed},
    task::{Approval, Choice, Decision, Event, State, Status, TaskId, Wanted},
};
use tokio::sync::watch;

use crate::{fault, updates::Updates};

pub(crate) struct Prompt {
    pub(crate) caller: watch::Receiver<Caller>,
    pub(crate) task: TaskId,
    pub(crate) feed: Feed,
    pub(crate) updates: Updates,
    /// The session's earlier prompts. An update names no prompt, so theirs must all go first.
    pub(crate) ahead: Vec<Signal>,
    pub(crate) answered: Signal,
}

impl Prompt {
    /// Tells the client all that the turn does, then answers `request`.
    pub(crate) async fn answer(mut self, request: Id, abandoned: Signal) {
        let outcome = tokio::select! {
            outcome = self.follow() => outcome,
            // Nobody knows yet how the task will end, so it cannot be said to be cancelled.
            () = abandoned.raised() => Err(fault::internal("The cancel could not be stored.")),
        };
        self.updates.peer().respond(&request, outcome.map(PromptResponse::new)).await;
    }

    async fn follow(&mut self) -> Result<StopReason, Error> {
        let mut next = self.next_event().await?;
        while let Some(event) = next {
            // One that is cancelled in the queue has nothing to say, and waits for nobody.
            if event.state() != Some(&State::Canceled) {
                for earlier in self.ahead.drain(..) {
                    earlier.raised().await;
                }
            }
            next = match event {
                Event::Output(output) => {
                    self.updates.tell(&output).await;
                    self.next_event().await?
                }
                Event::Withdrawn(_) => {
                    self.updates.tell_restart().await;
                    self.next_event().await?
                }
                Event::Status(status) => match status.state {
                    State::AwaitingApproval(approval) => match &approval.wants {
                        Wanted::Connection(need) => {
                            self.updates.tell_apart(&need.words()).await;
                            self.next_event().await?
                        }
                        // Her next prompt is the answer.
                        Wanted::Answer(question) if self.caller().may_answer_approvals() => {
                            self.updates.tell_apart(&question.text).await;
                            return Ok(StopReason::EndTurn);
                        }
                        _ => self.await_approval(&approval).await?,
                    },
                    _ if status.state.is_settled() => return self.conclude(status).await,
                    _ => self.next_event().await?,
                },
                _ => self.next_event().await?,
            };
        }
        Ok(StopReason::Cancelled)
    }

    async fn conclude(&mut self, status: Status) -> Result<StopReason, Error> {
        self.updates.tell_ending(&status.state, status.remark()).await;
        match status.state {
            State::Completed(reason) => Ok(show_stop(reason)),
            State::Failed(failure) => Err(fault::internal(failure.text)),
            State::Rejected(_) => Ok(StopReason::Refusal),
            State::Canceled => Ok(StopReason::Cancelled),
            _ => Ok(StopReason::EndTurn),
        }
    }

    /// Asks the client, if its answer would count, and returns the task's next event. That may
    /// come first: the person can answer at another door, and the task can be cancelled.
    async fn await_approval(&mut self, approval: &Approval) -> Result<Option<Event>, Error> {
        if self.caller().may_answer_approvals() {
            let choices = choices(approval);
            let answer = match self.updates.ask(&approval.call, &choices).await {
                Err(unsent) => Err(unsent.into()),
                Ok(mut question) => tokio::select! {
                    biased;
                    event = self.next_event() => return withdrawing(question, event).await,
                    answer = question.answer() => answer,
                },
            };
            match self.settle(approval, &choices, answer).await {
                // Another answer came first, and the feed tells what it was.
                Ok(()) | Err(sessions::Error::Refused(_) | sessions::Error::TaskNotFound) => {}
                // It waits in the store, where she can answer it at another replica.
                Err(sessions::Error::Draining) if approval.is_parked() => {
                    return Err(fault::from_service(sessions::Error::HandedOver(self.task)));
                }
                Err(error) => {
                    // Nobody will be asked again, so the task must not go on holding its session.
                    let _ = self.caller().cancel_all(&[self.task]).await;
                    return Err(fault::from_service(error));
                }
            }
        }
        self.next_event().await
    }

    /// Anything but an option that was offered rejects.
    async fn settle(
        &self,
        approval: &Approval,
        choices: &[Choice],
        answer: Result<RequestPermissionResponse, RequestError>,
    ) -> Result<(), sessions::Error> {
        let caller = self.caller();
        let chosen = match answer.map(|answer| answer.outcome) {
            Ok(Outcome::Cancelled) | Err(RequestError::Unsent(Unsent::Gone)) => {
                return caller.cancel_all(&[self.task]).await;
            }
            Ok(Outcome::Selected(selected)) => {
                choices.iter().find(|choice| *choice.id == *selected.option_id.0)
            }
            _ => None,
        };
        let mut decision = Decision::new(approval.id, chosen.is_some_and(|c| c.approves));
        decision.choice = chosen.filter(|c| approval.choices.contains(c)).map(|c| c.id.clone());
        match caller.decide(self.task, decision).await {
            // She said yes, so it must not be taken for a no.
            Err(sessions::Error::Lapsed) => caller.cancel_all(&[self.task]).await,
            outcome => outcome,
        }
    }

    async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        Ok(self.feed.next().await.map_err(fault::from_service)?.map(|update| update.event))
    }

    fn caller(&self) -> Caller {
        self.caller.borrow().clone()
    }
}

/// However a prompt ends, the ones behind it go on.
impl Drop for Prompt {
    fn drop(&mut self) {
        self.answered.raise();
    }
}

async fn withdrawing<T>(question: Pending, event: T) -> T {
    question.withdraw().await;
    event
}

fn choices(approval: &Approval) -> Vec<Choice> {
    if approval.choices.is_empty() {
        return vec![Choice::new("allow", "Allow", true), Choice::new("reject", "Reject", false)];
    }
    approval.choices.clone()
}
