//! What a turn waits for from the person: leave to run a tool, an answer to one, or a connection.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    Weigh,
    ambient::Timestamp,
    connection::Need,
    content::Unknown,
    output::ToolCall,
    scrub::{Scrub, content_fields},
};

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
    /// What is wanted of her.
    pub wants: Wanted,
}

/// What is wanted of the person.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    /// Her word on whether the call may run.
    #[default]
    Leave,
    /// Her answer to what the call, which is running, asks.
    Answer(Question),
    /// That she make a connection. No decision settles this.
    Connection(Box<Need>),
}

/// What a running tool asks the person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// All of it in words, with how to answer.
    pub text: String,
    /// The JSON Schema of the object that it wants, for a door that can show a form.
    pub schema: Value,
}

impl Question {
    /// This question, which wants such an object.
    pub fn new(text: impl Into<String>, schema: Value) -> Self {
        Self { text: text.into(), schema }
    }
}

impl Wanted {
    fn is_leave(&self) -> bool {
        *self == Self::Leave
    }
}

impl Scrub for Wanted {
    fn scrub(&mut self) {
        if let Self::Answer(question) = self {
            question.scrub();
        }
    }
}

impl Weigh for Wanted {
    fn weight(&self) -> usize {
        if let Self::Answer(question) = self { question.weight() } else { 0 }
    }
}

impl ApprovalRequest {
    /// Asks whether this call may run.
    pub fn new(call: ToolCall, timeout: Duration) -> Self {
        Self { call, choices: Vec::new(), timeout, tool: None, wants: Wanted::Leave }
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
    /// What is wanted of her.
    #[serde(default, skip_serializing_if = "Wanted::is_leave")]
    pub wants: Wanted,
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

    /// What is wanted of her, for a door that has only text.
    pub fn words(&self) -> String {
        let ToolCall { title, arguments, preview, .. } = &self.call;
        match &self.wants {
            Wanted::Answer(question) => question.text.clone(),
            Wanted::Connection(need) => need.words(),
            Wanted::Leave => {
                let facts = arguments.iter().map(|json| format!("{json:#}")).chain(preview.clone());
                facts.fold(format!("Approve this call?\n{title}"), |so_far, fact| {
                    so_far + "\n" + &fact
                })
            }
        }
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
    /// Her answer to a [`Question`]: an object, or her words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
}

impl Decision {
    /// Approves or rejects that one call.
    pub fn new(approval: impl Into<String>, approved: bool) -> Self {
        Self { approval: approval.into(), approved, choice: None, comment: None, answer: None }
    }
}

content_fields!(Approval: call, choices, tool, wants);
content_fields!(Question: text, schema);
content_fields!(Choice: id, label);
content_fields!(Decision: approval, choice, comment, answer);
