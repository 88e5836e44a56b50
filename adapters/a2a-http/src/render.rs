//! Tasks and their updates, as A2A shows them.

use std::borrow::Cow;

use partywall_a2a_wire::{Dialect, Json, Object, Outgoing, Role, reply::STOP_REASON};
use partywall_core::{
    Weigh,
    agent::{ArtifactChunk, Output, ToolCall, Usage},
    content::{Artifact, Content, Message, Part},
    store::TaskPage,
    task::{
        Approval, Event, Failure, Position, Question, Stage, State, Status, Task, TaskView, Wanted,
    },
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// The result of a method that does not stream.
pub(crate) enum Document {
    Task(Shown),
    /// The answer to a message, which 1.0 wraps.
    Sent(Shown),
    Page {
        page: TaskPage,
        page_size: usize,
        shape: Shape,
    },
    Other(Value),
}

/// How much of a task to show, and in which dialect.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) dialect: Dialect,
    pub(crate) history: usize,
    pub(crate) artifacts: bool,
}

pub(crate) struct Shown {
    pub(crate) view: TaskView,
    pub(crate) shape: Shape,
    pub(crate) rebuff: Option<Failure>,
}

impl Shape {
    pub(crate) fn whole(dialect: Dialect) -> Self {
        Self { dialect, history: usize::MAX, artifacts: true }
    }

    pub(crate) fn trimmed(self, history: Option<usize>) -> Self {
        Self { history: history.unwrap_or(self.history), ..self }
    }
}

impl Shown {
    pub(crate) fn new(view: TaskView, shape: Shape) -> Self {
        Self { view, shape, rebuff: None }
    }

    fn json(&self) -> TaskJson<'_> {
        TaskJson { view: &self.view, shape: self.shape, rebuff: self.rebuff.as_ref() }
    }

    pub(crate) fn as_event(&self) -> impl Serialize {
        Wrapped(self.shape.dialect, "task", self.json())
    }
}

impl Weigh for Document {
    fn weight(&self) -> usize {
        match self {
            Self::Task(shown) | Self::Sent(shown) => shown.view.weight(),
            Self::Page { page, .. } => page.tasks.weight(),
            Self::Other(value) => value.weight(),
        }
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Task(shown) => shown.json().serialize(to),
            Self::Sent(shown) => shown.as_event().serialize(to),
            Self::Page { page, page_size, shape } => {
                let tasks =
                    page.tasks.iter().map(|view| TaskJson { view, shape: *shape, rebuff: None });
                Object::new(to)?
                    .field("tasks", Vec::from_iter(tasks))?
                    .field(
                        "nextPageToken",
                        page.next.map(|next| next.to_string()).unwrap_or_default(),
                    )?
                    .field("pageSize", page_size)?
                    .field("totalSize", page.total.unwrap_or_default())?
                    .end()
            }
            Self::Other(value) => value.serialize(to),
        }
    }
}

/// An event: under its name in 1.0, and bare in 0.3.
struct Wrapped<T>(Dialect, &'static str, T);

impl<T: Serialize> Serialize for Wrapped<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Dialect::V1 => Object::new(to)?.field(self.1, &self.2)?.end(),
            Dialect::V03 => self.2.serialize(to),
        }
    }
}

struct TaskJson<'a> {
    view: &'a TaskView,
    shape: Shape,
    rebuff: Option<&'a Failure>,
}

impl Serialize for TaskJson<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { view, shape: Shape { dialect, .. }, .. } = *self;
        let about = About::new(dialect, &view.task);
        let mut said = status_parts(&view.task.status);
        said.extend(self.rebuff.map(error_part));
        let artifacts = self.shape.artifacts.then(|| artifacts(view));
        let artifacts =
            artifacts.as_ref().map(|all| Vec::from_iter(all.iter().map(|a| Json(dialect, a))));
        let history = history(view, &about);
        let history = &history[history.len().saturating_sub(self.shape.history)..];
        let history =
            Vec::from_iter(history.iter().map(|(role, message)| about.addressed(*role, message)));
        Object::of_kind(to, dialect, "task")?
            .field("id", &about.task_id)?
            .field("contextId", about.context_id)?
            .field("status", about.status(&view.task.status, said))?
            .some("artifacts", artifacts)?
            .unless_empty("history", &Vec::from_iter(history.iter().map(|m| Json(dialect, m))))?
            .some("metadata", metadata(view))?
            .end()
    }
}

/// Which task an update is about.
pub(crate) struct About<'a> {
    dialect: Dialect,
    task_id: String,
    context_id: &'a str,
}

impl<'a> About<'a> {
    pub(crate) fn new(dialect: Dialect, task: &'a Task) -> Self {
        Self { dialect, task_id: task.id.to_string(), context_id: &task.context_id }
    }

    pub(crate) fn status_update(&self, status: &Status, is_last: bool) -> impl Serialize {
        self.update(self.status(status, status_parts(status)), is_last)
    }

    /// Thoughts, tool calls and plans are told as messages of the working status. The log does
    /// not say when they happened, so they have no time, and read the same on a resumed stream.
    pub(crate) fn progress(&self, at: Position, output: &Output) -> Option<impl Serialize> {
        let data = match output {
            Output::Thought(text) => json!({ "type": "thought", "text": text }),
            Output::ToolCall(call) => json!({ "type": "tool_call", "call": tool_call(call) }),
            Output::Plan(steps) => json!({ "type": "plan", "steps": steps }),
            _ => return None,
        };
        let id = format!("{}-at-{}", self.task_id, at.0);
        let message = Some(Message::new(id, vec![Part::new(Content::Data(data))]));
        let state = self.dialect.stage_name(Stage::Working);
        Some(self.update(StatusJson { about: self, state, timestamp: None, message }, false))
    }

    pub(crate) fn artifact_update(&self, chunk: &'a ArtifactChunk) -> impl Serialize {
        Wrapped(
            self.dialect,
            "artifactUpdate",
            Update::<()> { about: self, change: Change::Artifact(chunk) },
        )
    }

    fn update<T: Serialize>(&self, status: T, is_last: bool) -> impl Serialize {
        Wrapped(
            self.dialect,
            "statusUpdate",
            Update { about: self, change: Change::Status(status, is_last) },
        )
    }

    fn status(&self, status: &Status, parts: Vec<Part>) -> StatusJson<'_> {
        let message = (!parts.is_empty()).then(|| self.agent_message(status, parts));
        let state = self.dialect.stage_name(status.state.stage());
        StatusJson { about: self, state, timestamp: Some(status.at.to_string()), message }
    }

    /// Its id is derived, so that every replica gives the same one.
    fn agent_message(&self, status: &Status, parts: Vec<Part>) -> Message {
        let mut message =
            Message::new(format!("{}-{}", self.task_id, status.at.as_micros()), parts);
        message.metadata.extend(
            status.state.shortfall().map(|(reason, _)| (STOP_REASON.into(), reason.into())),
        );
        message
    }

    fn addressed<'m>(&'m self, role: Role, message: &'m Message) -> Outgoing<'m> {
        Outgoing { message, role, context_id: Some(self.context_id), task_id: Some(&self.task_id) }
    }
}

struct StatusJson<'a> {
    about: &'a About<'a>,
    state: &'static str,
    timestamp: Option<String>,
    message: Option<Message>,
}

impl Serialize for StatusJson<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let message =
            self.message.as_ref().map(|message| self.about.addressed(Role::Agent, message));
        Object::new(to)?
            .field("state", self.state)?
            .some("message", message.as_ref().map(|message| Json(self.about.dialect, message)))?
            .some("timestamp", self.timestamp.as_ref())?
            .end()
    }
}

struct Update<'a, T> {
    about: &'a About<'a>,
    change: Change<'a, T>,
}

enum Change<'a, T> {
    Status(T, bool),
    Artifact(&'a ArtifactChunk),
}

impl<T: Serialize> Serialize for Update<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let About { dialect, task_id, context_id } = self.about;
        let open = |kind| {
            Object::of_kind(to, *dialect, kind)?
                .field("taskId", task_id)?
                .field("contextId", context_id)
        };
        match &self.change {
            Change::Status(status, is_last) => open("status-update")?
                .field("status", status)?
                .some("final", dialect.pick(None, Some(is_last))),
            Change::Artifact(chunk) => open("artifact-update")?
                .field("artifact", Json(*dialect, &chunk.artifact))?
                .field("append", chunk.append)?
                .field("lastChunk", chunk.last),
        }?
        .end()
    }
}

/// The artifact that holds the reply, or a piece of it.
pub(crate) fn response(text: String) -> Artifact {
    let mut artifact = Artifact::new("response", vec![Part::text(text)]);
    artifact.name = Some("response".into());
    artifact
}

fn artifacts(view: &TaskView) -> Vec<Artifact> {
    let reply = Some(view.reply().into_owned()).filter(|reply| !reply.is_empty());
    reply.map(response).into_iter().chain(view.artifacts()).collect()
}

/// The caller's messages, and the questions that they answered.
fn history<'a>(view: &'a TaskView, about: &About) -> Vec<(Role, Cow<'a, Message>)> {
    let said = view.log.iter().filter_map(|event| match event {
        Event::Message(message) => Some((Role::User, Cow::Borrowed(&**message))),
        Event::Status(status @ Status { state: State::Asking(question), .. })
            if *status != view.task.status && !question.is_empty() =>
        {
            Some((Role::Agent, Cow::Owned(about.agent_message(status, question.clone()))))
        }
        _ => None,
    });
    said.collect()
}

/// Who acted for the person, and what the model's work cost.
fn metadata(view: &TaskView) -> Option<serde_json::Map<String, Value>> {
    let usage = view.log.iter().filter_map(|event| match event {
        Event::Output(Output::Usage(usage)) => Some(*usage),
        _ => None,
    });
    let usage = usage.reduce(Usage::plus).map(|usage| {
        let mut counts =
            json!({ "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens });
        if usage.cached_input_tokens > 0 {
            counts["cachedInputTokens"] = usage.cached_input_tokens.into();
        }
        ("usage", counts)
    });
    let actor = view.task.owner.actor().map(|actor| ("actor", json!(actor)));
    let mut fields =
        actor.into_iter().chain(usage).map(|(key, value)| (key.to_owned(), value)).peekable();
    fields.peek().is_some().then(|| fields.collect())
}

fn status_parts(status: &Status) -> Vec<Part> {
    match &status.state {
        State::Asking(parts) | State::Rejected(parts) => parts.clone(),
        State::Failed(failure) => vec![Part::text(&failure.text), error_part(failure)],
        State::AwaitingApproval(approval) => match &approval.wants {
            Wanted::Leave => approval_parts(approval),
            Wanted::Answer(Question { text, schema, .. }) => told(
                text,
                json!({ "type": "question", "approval_id": approval.id, "schema": schema }),
            ),
            Wanted::Connection(need) => told(
                &need.words(),
                json!({ "type": "connection_request", "name": need.id.name, "actor": need.id.owner.actor(), "kind": need.kind, "link": need.link }),
            ),
        },
        state => Vec::from_iter(
            state.shortfall().map(|(_, line)| line).or(status.remark()).map(Part::text),
        ),
    }
}

fn error_part(failure: &Failure) -> Part {
    Part::new(Content::Data(json!({ "type": "error", "code": failure.code })))
}

fn approval_parts(approval: &Approval) -> Vec<Part> {
    let ToolCall { title, arguments, preview, .. } = &approval.call;
    let mut request = json!({
        "approval_id": approval.id,
        "expires_at": approval.expires_at.to_string(),
        "tool": title,
        "arguments": arguments,
    });
    if let Some(preview) = preview {
        request["preview"] = json!(preview);
    }
    let data = json!({
        "type": "approval_request",
        "approval": request,
        "approvals": [request],
        // Clients read data numbers as doubles, so the exact call is given as text too.
        "approval_json": json!([request]).to_string(),
    });
    // Many clients show only text.
    let shown = arguments.iter().map(Value::to_string).chain(preview.clone());
    let words =
        shown.fold(format!("Waiting for approval: {title}"), |words, more| words + "\n" + &more);
    told(&words, data)
}

fn told(words: &str, data: Value) -> Vec<Part> {
    vec![Part::text(words), Part::new(Content::Data(data))]
}

fn tool_call(call: &ToolCall) -> Value {
    let ToolCall { id, title, progress, arguments, result, .. } = call;
    json!({ "id": id, "tool": title, "progress": progress, "arguments": arguments, "result": result })
}
