//! Where a task stands.

use std::{error::Error, fmt};

use serde::{Deserialize, Serialize};

use super::Approval;
use crate::{Incident, ambient::Timestamp, content::Part, scrub::Scrub};

/// A state, and when it was entered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The state.
    pub state: State,
    /// When it was entered.
    pub at: Timestamp,
}

impl Status {
    /// `state`, entered at `at`.
    pub fn new(state: State, at: Timestamp) -> Self {
        Self { state: state.scrubbed(), at }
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
    /// Waiting for the person's decision.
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

    /// The state without its details.
    pub fn stage(&self) -> Stage {
        match self {
            Self::Submitted => Stage::Submitted,
            Self::Working => Stage::Working,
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
    /// A content filter stopped it.
    Filtered,
}

/// Why a task failed, in words that are safe to show its caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// For programs.
    pub code: FailureCode,
    /// For people.
    pub text: String,
}

impl Failure {
    /// A failure with this code and explanation.
    pub fn new(code: FailureCode, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }

    /// A back end's failure, told in these `words`. The cause goes to the log, under a reference.
    pub fn reported(words: &str, cause: &(dyn Error + 'static)) -> Self {
        let incident = Incident::report("a turn failed", cause);
        Self::new(FailureCode::RunFailed, format!("{words} {incident}"))
    }

    pub(crate) fn interrupted() -> Self {
        let text = "The server that was running this task stopped. It was not run again.";
        Self::new(FailureCode::Interrupted, text)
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
}

impl fmt::Display for FailureCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
