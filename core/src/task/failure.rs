//! Why a task failed.

use std::{error::Error, fmt, ops::Not};

use serde::{Deserialize, Serialize};

use crate::{Incident, usage::Day};

const FAILED: &str = "The agent failed.";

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<FailureKind>,
}

impl Failure {
    /// A failure with this code and explanation.
    pub fn new(code: FailureCode, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), is_passing: false, kind: None }
    }

    /// A back end's failure of this kind. The cause goes to the log, under a reference.
    pub fn of_kind(kind: FailureKind, cause: &(dyn Error + 'static)) -> Self {
        Self::reported(FAILED, cause).being(kind)
    }

    /// Says what kind of failure it is.
    #[must_use]
    pub fn being(self, kind: FailureKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> FailureKind {
        self.kind.unwrap_or(match self.code {
            FailureCode::RunFailed => FailureKind::Other,
            FailureCode::ThreadBusy => FailureKind::Busy,
            FailureCode::Interrupted => FailureKind::Interrupted,
            FailureCode::OverBudget => FailureKind::OverBudget,
            _ => FailureKind::Refused,
        })
    }

    /// What its text adds to the [words](FailureKind::words) of its kind.
    pub fn detail(&self) -> &str {
        self.text.strip_prefix(FAILED).unwrap_or(&self.text).trim_start()
    }

    /// Its kind and its detail, for a door that has only text.
    pub fn words(&self) -> String {
        format!("{} {}", self.kind().words(), self.detail())
    }

    pub(crate) fn told(kind: FailureKind, text: String) -> Self {
        Self::new(FailureCode::RunFailed, text).being(kind)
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

/// What a person needs to know of a [`Failure`] in order to decide what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// It is overloaded or down, which will pass.
    Busy,
    /// It took too long.
    TimedOut,
    /// It would not take this message.
    Refused,
    /// Its process stopped under it.
    Interrupted,
    /// The subject has spent her budget.
    OverBudget,
    /// Whoever runs the server has to act.
    Misconfigured,
    /// Nothing more is known.
    #[serde(other)]
    Other,
}

impl FailureKind {
    /// For people.
    pub fn words(self) -> &'static str {
        match self {
            Self::Busy => "The agent is busy or out of reach. Try again shortly.",
            Self::TimedOut => "The agent timed out.",
            Self::Refused => "The message was refused.",
            Self::Interrupted => "The turn was interrupted.",
            Self::OverBudget => "You are over budget.",
            Self::Misconfigured => "The agent is misconfigured. Tell whoever runs this server.",
            Self::Other => FAILED,
        }
    }
}
