//! Where a task stands.

use std::{error::Error, fmt, ops::Not};

use serde::{Deserialize, Serialize};

use super::{Approval, Wanted};
use crate::{Incident, Weigh, ambient::Timestamp, content::Part, scrub::Scrub, usage::Day};

/// A state, and when it was entered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The state.
    pub state: State,
    /// When it was entered.
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) by_operator: bool,
}

impl Status {
    /// `state`, entered at `at`.
    pub fn new(state: State, at: Timestamp) -> Self {
        Self { state: state.scrubbed(), at, by_operator: false }
    }

    /// What its owner must be told besides the state.
    pub fn remark(&self) -> Option<&'static str> {
        self.by_operator.then_some("An operator cancelled this task.")
    }
}

/// Where a task stands. Once it has [ended](Self::has_ended), this never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Waiting for the turns ahead of it.
    Submitted,
    /// Running.
    Working,
    /// Waiting for the answer to this question.
    Asking(Vec<Part>),
    /// Waiting for the person, in its place in the session.
    AwaitingApproval(Box<Approval>),
    /// Done.
    Completed(StopReason),
    /// Failed, or refused before it ran.
    Failed(Failure),
    /// Cancelled.
    Canceled,
    /// Turned down by the agent, for this reason.
    Rejected(Vec<Part>),
}

impl State {
    /// Whether it is final.
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Completed(_) | Self::Failed(_) | Self::Canceled | Self::Rejected(_))
    }

    /// Whether nothing more happens unless a caller acts.
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::Submitted | Self::Working)
    }

    /// Whether the task has a place in its session's queue.
    pub fn holds_session(&self) -> bool {
        matches!(self, Self::Submitted | Self::Working | Self::AwaitingApproval(_))
    }

    /// What it waits for from the person, if it does.
    pub fn wants(&self) -> Option<&Wanted> {
        if let Self::AwaitingApproval(approval) = self { Some(&approval.wants) } else { None }
    }

    /// Whether the next message on its task is an answer.
    pub fn is_question(&self) -> bool {
        matches!(self, Self::Asking(_)) || matches!(self.wants(), Some(Wanted::Answer(_)))
    }

    /// Whether some process must be there for it to go on.
    pub(crate) fn needs_process(&self) -> bool {
        match self {
            Self::AwaitingApproval(approval) => !approval.parked,
            other => !other.is_settled(),
        }
    }

    /// If it completed with less than a whole reply, [why](StopReason::shortfall).
    pub fn shortfall(&self) -> Option<(&'static str, &'static str)> {
        if let Self::Completed(reason) = self { reason.shortfall() } else { None }
    }

    /// The state without its details.
    pub fn stage(&self) -> Stage {
        match self {
            Self::Submitted => Stage::Submitted,
            Self::Working => Stage::Working,
            _ if matches!(self.wants(), Some(Wanted::Connection(_))) => Stage::AuthRequired,
            Self::Asking(_) | Self::AwaitingApproval(_) => Stage::InputRequired,
            Self::Completed(_) => Stage::Completed,
            Self::Failed(_) => Stage::Failed,
            Self::Canceled => Stage::Canceled,
            Self::Rejected(_) => Stage::Rejected,
        }
    }
}

impl Scrub for State {
    fn scrub(&mut self) {
        match self {
            Self::Asking(parts) | Self::Rejected(parts) => parts.scrub(),
            Self::AwaitingApproval(approval) => approval.scrub(),
            Self::Failed(failure) => failure.text.scrub(),
            Self::Submitted | Self::Working | Self::Completed(_) | Self::Canceled => {}
        }
    }
}

impl Weigh for State {
    fn weight(&self) -> usize {
        match self {
            Self::Asking(parts) | Self::Rejected(parts) => parts.weight(),
            Self::AwaitingApproval(approval) => approval.weight(),
            Self::Failed(failure) => failure.text.weight(),
            Self::Submitted | Self::Working | Self::Completed(_) | Self::Canceled => 0,
        }
    }
}

/// A [`State`] without its details, for filtering and counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Queued.
    Submitted,
    /// Running.
    Working,
    /// Waiting for an answer or an approval.
    InputRequired,
    /// Waiting for a connection.
    AuthRequired,
    /// Done.
    Completed,
    /// Failed.
    Failed,
    /// Cancelled.
    Canceled,
    /// Turned down.
    Rejected,
}

impl Stage {
    /// A name that is safe to store.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::InputRequired => "input-required",
            Self::AuthRequired => "auth-required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Rejected => "rejected",
        }
    }
}

/// Why a completed turn stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It had said all.
    Finished,
    /// It reached a limit on tokens.
    MaxTokens,
    /// It reached a limit on requests to its model.
    MaxRequests,
    /// It refused, or a content filter stopped it.
    Filtered,
    /// It ended without having said or done anything.
    Empty,
}

impl StopReason {
    /// Unless it had said all: the reason's name for programs, and a line for people.
    pub fn shortfall(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Finished => return None,
            Self::MaxTokens => ("max_tokens", "The reply was cut off at a limit on tokens."),
            Self::MaxRequests => {
                ("max_turn_requests", "The agent ran out of steps before it had finished.")
            }
            Self::Filtered => ("refusal", "The agent refused, or a content filter stopped it."),
            Self::Empty => ("empty", "The agent gave no reply."),
        })
    }

    /// The reason whose [shortfall](Self::shortfall) has this name.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::MaxTokens, Self::MaxRequests, Self::Filtered, Self::Empty];
        all.into_iter().find(|reason| reason.shortfall().is_some_and(|(own, _)| own == name))
    }
}

/// Why a task failed, in words that are safe to show its caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// For programs.
    pub code: FailureCode,
    /// For people.
    pub text: String,
    #[serde(default, skip_serializing_if = "Not::not")]
    is_passing: bool,
}

impl Failure {
    /// A failure with this code and explanation.
    pub fn new(code: FailureCode, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), is_passing: false }
    }

    /// Says whether the cause will pass, as an overload does, and so was not the message. If so,
    /// the turn stays in its agent's history, so that "try again" means something.
    #[must_use]
    pub fn passing(self, is_passing: bool) -> Self {
        Self { is_passing, ..self }
    }

    pub(crate) fn is_passing(&self) -> bool {
        self.is_passing || self.code == FailureCode::Interrupted
    }

    /// A back end's failure, told in these `words`. The cause goes to the log, under a reference.
    pub fn reported(words: &str, cause: &(dyn Error + 'static)) -> Self {
        let incident = Incident::report("a turn failed", cause);
        Self::new(FailureCode::RunFailed, format!("{words} {incident}"))
    }

    /// The process that held the task went away, and the turn cannot go on without it.
    pub fn interrupted() -> Self {
        let text = "The server that was running this task stopped. It was not run again.";
        Self::new(FailureCode::Interrupted, text)
    }

    pub(crate) fn over_budget(renews: Day) -> Self {
        let text = format!("Your budget is spent. It renews on {renews} at 00:00 UTC.");
        Self::new(FailureCode::OverBudget, text).passing(true)
    }

    pub(crate) fn barred() -> Self {
        Self::new(FailureCode::Forbidden, "Whoever sent this may no longer use this agent.")
    }
}

/// The kinds of [`Failure`]. Each serializes and displays as its name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureCode {
    /// The context is another principal's, or another agent's.
    Forbidden,
    /// The context id has the wrong form.
    InvalidContextId,
    /// The session has no room.
    ThreadBusy,
    /// The request has passed through too many agents.
    DelegationTooDeep,
    /// The back end failed.
    RunFailed,
    /// The process that held the task went away.
    Interrupted,
    /// An approval must be answered first.
    ApprovalPending,
    /// No such approval is waiting.
    ApprovalNotPending,
    /// Only the person may answer an approval.
    ApprovalDirectOnly,
    /// The subject has spent her budget.
    OverBudget,
}

impl fmt::Display for FailureCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
