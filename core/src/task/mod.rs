//! A task: one message, or one prompt, and what became of it.

mod approval;
mod failure;
mod hold;
pub(crate) mod log;
mod state;

use std::fmt;

pub use approval::{Approval, ApprovalRequest, Choice, Decision, Question, Wanted};
pub use failure::{Failure, FailureCode, FailureKind};
pub(crate) use hold::Hold;
pub use hold::Holding;
pub use log::{Event, Position, TaskView, Withdrawn};
use serde::{Deserialize, Serialize};
pub use state::{Stage, State, Status, StopReason};
use uuid::Uuid;

use crate::{
    ambient::digest,
    connection::Need,
    content::{Metadata, Unknown},
    conversation::{Session, SessionKey},
    principal::Principal,
};

/// A task as it stands. What was said is in its log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// What callers know it by.
    pub id: TaskId,
    /// Who sent its first message. This need not be the session's owner.
    pub owner: Principal,
    /// The key of the agent that it was sent to.
    pub agent: String,
    /// The context that it names. A refusal's may be someone else's, or malformed.
    pub context_id: String,
    /// Where it stands.
    pub status: Status,
    /// Where it is stored.
    pub key: TaskKey,
    /// Its latest turn in the session. An answer to its question takes a new one.
    pub turn: u64,
    /// Where its log ends.
    pub log_end: Position,
    /// How often it has been written. A write holds only against the revision before it.
    pub revision: u64,
    /// Whether it has run, so that its log is part of the session's history and outlives it.
    pub in_history: bool,
    /// Where to report its changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) hooks: Vec<Hook>,
    /// The task whose approval this one answered, and whose outcome it only repeats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mirrors: Option<TaskId>,
    /// Another process has asked its run to cancel it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cancel_wanted: bool,
    /// Who cancelled it, or has asked to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) canceled_by: Option<Principal>,
    /// While its turn needs a process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<Hold>,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

impl Task {
    /// A task that is yet to be written, in the latest turn of `session`.
    #[doc(hidden)]
    pub fn new(id: TaskId, owner: Principal, session: &Session, status: Status) -> Self {
        Self {
            id,
            owner,
            agent: session.agent.clone(),
            context_id: session.context_id.clone(),
            status,
            key: TaskKey { session: session.key, first_turn: session.turns },
            turn: session.turns,
            log_end: Position::START,
            revision: 0,
            in_history: false,
            hooks: Vec::new(),
            mirrors: None,
            cancel_wanted: false,
            canceled_by: None,
            hold: None,
            unknown: Unknown::default(),
        }
    }

    /// Who has its lease, if a process does.
    pub fn holding(&self) -> Option<Holding> {
        Some(Holding { task: self.key, holder: self.hold.as_ref()?.holder? })
    }

    /// The approval that it waits for, if any.
    pub fn approval(&self) -> Option<&Approval> {
        match &self.status.state {
            State::AwaitingApproval(approval) => Some(approval),
            _ => None,
        }
    }

    /// Whether it only answered another task's approval, and repeats what that one does.
    pub fn is_mirror(&self) -> bool {
        self.mirrors.is_some()
    }

    /// The connection that it waits for, if any.
    pub fn need(&self) -> Option<&Need> {
        if let Wanted::Connection(need) = &self.approval()?.wants { Some(need) } else { None }
    }
}

/// A task's id: a random UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId(pub Uuid);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TaskId {
    /// Only the spelling that the server gave out names a task.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let spelled_so = |id: &Uuid| id.hyphenated().encode_lower(&mut [0; 36]) == text;
        Uuid::try_parse(text).ok().filter(spelled_so).map(Self)
    }
}

/// Where a task is stored. Callers never see or choose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskKey {
    /// Its session. A refusal has a key that names none.
    pub session: SessionKey,
    /// The turn in which it began.
    pub first_turn: u64,
}

/// A standing request to be told when a task changes state.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hook {
    /// Its id within the task.
    pub id: String,
    /// Where and how to tell, in the notifier's own terms. It may hold secrets.
    pub settings: Metadata,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

impl Hook {
    /// A hook with this id.
    pub fn new(id: impl Into<String>, settings: Metadata) -> Self {
        Self { id: id.into(), settings, unknown: Unknown::default() }
    }

    /// Stands for its id, which may be too long to index.
    pub(crate) fn key(&self) -> Uuid {
        digest(&self.id)
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").field("id", &self.id).finish_non_exhaustive()
    }
}

crate::scrub::content_fields!(Hook: id, settings);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_id_has_one_spelling() {
        let id = TaskId(Uuid::from_u128(0xabcdef));
        assert_eq!(id.to_string().parse::<TaskId>().ok(), Some(id));
        for other in [id.to_string().to_uppercase(), id.0.simple().to_string(), String::new()] {
            assert!(other.parse::<TaskId>().is_err(), "{other}");
        }
    }
}
