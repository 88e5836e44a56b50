//! Where a task stands.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Approval, Failure, Wanted};
use crate::{
    Weigh,
    ambient::Timestamp,
    content::{Part, in_words},
    scrub::Scrub,
};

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
    /// It was cancelled because what it waited for did not come in time.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) has_expired: bool,
}

impl Status {
    /// `state`, entered at `at`.
    pub fn new(state: State, at: Timestamp) -> Self {
        Self { state: state.scrubbed(), at, by_operator: false, has_expired: false }
    }

    /// What its owner must be told besides the state.
    pub fn remark(&self) -> Option<&'static str> {
        let expiry = self.has_expired.then_some("It expired, since nobody answered in time.");
        expiry.or(self.by_operator.then_some("An operator cancelled this task."))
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

    /// The question or the reason with which the agent left it in this state.
    pub fn last_words(&self) -> Option<String> {
        let (Self::Asking(parts) | Self::Rejected(parts)) = self else { return None };
        Some(in_words(parts))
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
