//! Asking the person before a tool runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{ambient::Timestamp, content::Unknown, output::ToolCall, scrub::content_fields};

/// What an agent wants approved.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The one call that the answer is bound to.
    pub call: ToolCall,
    /// The choices to show where a door can. With none, they are to allow or reject it once.
    pub choices: Vec<Choice>,
    /// The task is cancelled if nobody has answered by then.
    pub timeout: Duration,
    /// The tool's name for the audit trail. Operators read it, so unlike a call's title it must hold
    /// nothing of the conversation.
    pub tool: Option<String>,
}

impl ApprovalRequest {
    /// Asks whether this call may run.
    pub fn new(call: ToolCall, timeout: Duration) -> Self {
        Self { call, choices: Vec::new(), timeout, tool: None }
    }
}

/// One way to answer an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Choice {
    /// The agent's id for it.
    pub id: String,
    /// What a button would say.
    pub label: String,
    /// Whether it lets the call run.
    pub approves: bool,
    /// Whether the agent would remember it for later calls.
    pub always: bool,
}

impl Choice {
    /// A choice that holds for this call alone.
    pub fn new(id: impl Into<String>, label: impl Into<String>, approves: bool) -> Self {
        Self { id: id.into(), label: label.into(), approves, always: false }
    }
}

/// A stored request that waits for its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// What an answer must name.
    pub id: Uuid,
    /// The call that waits.
    pub call: ToolCall,
    /// The choices to show where a door can.
    pub choices: Vec<Choice>,
    /// When the task is cancelled for want of an answer.
    pub expires_at: Timestamp,
    /// No process waits on it, so whoever takes the answer runs the turn again.
    pub(crate) parked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool: Option<String>,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

impl Approval {
    /// Whether it outlives the process that asked.
    pub fn is_parked(&self) -> bool {
        self.parked
    }
}

/// The answer to an [`Approval`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The approval's id, as the caller gave it.
    pub approval: String,
    /// Whether the call may run.
    pub approved: bool,
    /// The id of the [`Choice`] made, where the door showed them.
    pub choice: Option<String>,
    /// What the person added.
    pub comment: Option<String>,
}

impl Decision {
    /// Approves or rejects that one call.
    pub fn new(approval: impl Into<String>, approved: bool) -> Self {
        Self { approval: approval.into(), approved, choice: None, comment: None }
    }
}

content_fields!(Approval: call, choices, tool);
content_fields!(Choice: id, label);
content_fields!(Decision: approval, choice, comment);
