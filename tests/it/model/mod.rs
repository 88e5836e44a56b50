//! The model back ends, against scripted servers on loopback.

mod anthropic;
mod approvals;
mod connections;
mod endings;
mod failures;
mod mcp;
mod openai;
mod rig;
pub(crate) mod script;
mod settings;
mod strict;
mod tools;
mod usage;

use std::sync::Arc;

use partywall_agent_model::{ModelAgent, Settings};
use partywall_core::{
    agent::Output,
    content::{Message, Part},
    sessions::{Accepted, Caller, Sessions, Submission},
    task::{Event, State, StopReason, TaskView},
};
use partywall_store_memory::MemoryStore;
use script::{Answer, Script};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{people::scope, soon};

const DONE: State = State::Completed(StopReason::Finished);

/// One person's conversation with the agent `model`.
struct Chat {
    caller: Caller,
    context: String,
}

impl Chat {
    async fn with(agent: ModelAgent) -> Self {
        let sessions = Sessions::builder(Arc::new(MemoryStore::default()));
        Self::at(&sessions.agent("model", Arc::new(agent)).start(), "alice", "chat").await
    }

    async fn at(sessions: &Sessions, who: &str, context: &str) -> Self {
        let caller = sessions.caller(&scope(who).await, "model").unwrap();
        Self { caller, context: context.into() }
    }

    async fn begin(&self, parts: Vec<Part>) -> Accepted {
        let message = Submission::new(Message::new(Uuid::new_v4().to_string(), parts));
        self.caller.submit(message.in_context(Some(self.context.clone()))).await.unwrap()
    }

    async fn send(&self, parts: Vec<Part>) -> TaskView {
        soon(self.begin(parts).await.settled()).await.unwrap()
    }

    async fn say(&self, text: &str) -> TaskView {
        self.send(vec![Part::text(text)]).await
    }
}

/// A server that gives these answers, and a chat with it. `extra` holds more settings.
async fn openai(answers: impl IntoIterator<Item = Answer>, extra: Value) -> (Script, Chat) {
    let script = Script::serve(answers).await;
    let agent = ModelAgent::openai(settings(&script, extra)).unwrap();
    (script, Chat::with(agent).await)
}

fn settings(script: &Script, mut extra: Value) -> Settings {
    let table = extra.as_object_mut().unwrap();
    table.entry("base_url").or_insert(json!(script.base_url()));
    table.insert("model".into(), json!("tiny"));
    serde_json::from_value(extra).unwrap()
}

fn outputs(view: &TaskView) -> impl Iterator<Item = &Output> {
    view.log.iter().filter_map(Event::output)
}

fn thoughts(view: &TaskView) -> String {
    let thought = |output: &Output| match output {
        Output::Thought(text) => text.clone(),
        _ => String::new(),
    };
    outputs(view).map(thought).collect()
}

fn has_failed(view: &TaskView) -> bool {
    matches!(view.state(), State::Failed(_))
}
