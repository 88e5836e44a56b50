//! What an agent emits while it works.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Weigh,
    content::{Artifact, Metadata},
    scrub::{Scrub, content_fields},
};

/// One piece of an agent's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Output {
    /// The next piece of the reply.
    Text(String),
    /// The next piece of its reasoning, which is never part of the reply.
    Thought(String),
    /// A tool call as it now stands. It replaces any earlier one with the same id.
    ToolCall(Box<ToolCall>),
    /// Its whole plan as it now stands.
    Plan(Vec<PlanStep>),
    /// An artifact, or more of one.
    Artifact(Box<ArtifactChunk>),
    /// What a request to a model cost.
    Usage(Usage),
    /// How full its context now is.
    Context(ContextUse),
    /// What has changed in the session's modes, options and commands.
    Controls(Box<Controls>),
    /// Something that the agent wants back in later turns' history. No door shows it.
    Note(Value),
}

/// A call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolCall {
    /// Its id within the task.
    pub id: String,
    /// The tool's name, or a title for people.
    pub title: String,
    /// How far it has got.
    pub progress: Progress,
    /// Its exact arguments.
    pub arguments: Option<Value>,
    /// What it returned, or why it failed.
    pub result: Option<Value>,
    /// Whatever else a door may know how to show, such as a diff.
    pub details: Metadata,
    /// What whoever approves it must see beside its arguments, such as a diff, as plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

impl ToolCall {
    /// A call that has not started.
    pub fn new(id: impl Into<String>, title: impl Into<String>) -> Self {
        Self { id: id.into(), title: title.into(), ..Self::default() }
    }
}

/// How far a tool call or a step of a plan has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Progress {
    /// Not started.
    #[default]
    Pending,
    /// Under way.
    Running,
    /// Finished.
    Done,
    /// Failed or refused.
    Failed,
}

/// One step of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub text: String,
    /// How far it has got.
    pub progress: Progress,
    /// `high`, `medium` or `low`, if the agent said.
    pub priority: Option<String>,
}

impl PlanStep {
    /// A step with no priority.
    pub fn new(text: impl Into<String>, progress: Progress) -> Self {
        Self { text: text.into(), progress, priority: None }
    }
}

/// An artifact, or more parts for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArtifactChunk {
    /// The artifact, with this chunk's parts.
    pub artifact: Artifact,
    /// Whether the parts follow those already sent under this id, or replace them.
    pub append: bool,
    /// Whether the artifact is now complete.
    pub last: bool,
}

impl From<Artifact> for ArtifactChunk {
    fn from(artifact: Artifact) -> Self {
        Self { artifact, append: false, last: true }
    }
}

/// Tokens that a model read and wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read.
    pub input_tokens: u64,
    /// Those of them that came from the provider's cache.
    #[serde(default)]
    pub cached_input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
}

impl Usage {
    /// This many tokens read and written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, cached_input_tokens: 0, output_tokens }
    }

    /// With this many of the tokens read having come from a cache.
    #[must_use]
    pub fn cached(self, cached_input_tokens: u64) -> Self {
        Self { cached_input_tokens, ..self }
    }

    /// The two together.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self::new(
            self.input_tokens.saturating_add(more.input_tokens),
            self.output_tokens.saturating_add(more.output_tokens),
        )
        .cached(self.cached_input_tokens.saturating_add(more.cached_input_tokens))
    }
}

/// How much of its context a session has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextUse {
    /// The tokens in it.
    pub used: u64,
    /// The tokens that fit.
    pub size: u64,
    /// What the session has cost so far, if the agent knows.
    pub cost: Option<Cost>,
}

impl ContextUse {
    /// This many tokens of so many, at no known cost.
    pub fn new(used: u64, size: u64) -> Self {
        Self { used, size, cost: None }
    }
}

/// A sum of money.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// How much.
    pub amount: f64,
    /// Its ISO 4217 code.
    pub currency: String,
}

impl Cost {
    /// This much of this currency.
    pub fn new(amount: f64, currency: impl Into<String>) -> Self {
        Self { amount, currency: currency.into() }
    }
}

/// A session's modes, options and commands, each as the Agent Client Protocol writes it. The core
/// only carries them. As an [`Output`], what is left out has not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Controls {
    /// The modes, and which one the session is in.
    pub modes: Option<Value>,
    /// The options, such as the model, each with its value.
    pub options: Option<Value>,
    /// The slash commands.
    pub commands: Option<Value>,
}

content_fields!(Controls: modes, options, commands);

impl From<ToolCall> for Output {
    fn from(call: ToolCall) -> Self {
        Self::ToolCall(Box::new(call))
    }
}

impl From<ArtifactChunk> for Output {
    fn from(chunk: ArtifactChunk) -> Self {
        Self::Artifact(Box::new(chunk))
    }
}

content_fields!(ToolCall: id, title, arguments, result, details, preview);
content_fields!(Cost: currency);
content_fields!(PlanStep: text, priority);

impl Scrub for Output {
    fn scrub(&mut self) {
        match self {
            Self::Text(text) | Self::Thought(text) => text.scrub(),
            Self::ToolCall(call) => call.scrub(),
            Self::Plan(steps) => steps.scrub(),
            Self::Artifact(chunk) => chunk.artifact.scrub(),
            Self::Note(note) => note.scrub(),
            Self::Context(context) => context.cost.scrub(),
            Self::Controls(controls) => controls.scrub(),
            Self::Usage(_) => {}
        }
    }
}

impl Weigh for Output {
    fn weight(&self) -> usize {
        match self {
            Self::Text(text) | Self::Thought(text) => text.weight(),
            Self::ToolCall(call) => call.weight(),
            Self::Plan(steps) => steps.weight(),
            Self::Artifact(chunk) => size_of::<ArtifactChunk>() + chunk.artifact.weight(),
            Self::Note(note) => note.weight(),
            Self::Context(context) => context.cost.weight(),
            Self::Controls(controls) => controls.weight(),
            Self::Usage(_) => 0,
        }
    }
}
