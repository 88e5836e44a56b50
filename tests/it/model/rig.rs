//! A scripted model of either provider, an MCP server, and an agent between them.

use std::{collections::HashSet, sync::Arc};

use partywall_agent_model::{ModelAgent, Settings};
use partywall_core::{
    agent::{Output, ToolCall},
    sessions::Sessions,
    store::SessionStore,
    task::TaskView,
};
use partywall_store_memory::MemoryStore;
use serde_json::{Value, json};

use super::{
    Chat, anthropic,
    mcp::Mcp,
    outputs,
    script::{Answer, Script, delta, finish},
    settings,
};
use crate::child::host;

#[derive(Clone, Copy, Debug)]
pub(super) enum Provider {
    OpenAi,
    Anthropic,
}

pub(super) const PROVIDERS: [Provider; 2] = [Provider::OpenAi, Provider::Anthropic];

impl Provider {
    pub(super) fn agent(self, settings: Settings) -> ModelAgent {
        let settings = settings.hosted(&host(), "model");
        match self {
            Self::OpenAi => ModelAgent::openai(settings).unwrap(),
            Self::Anthropic => ModelAgent::anthropic(settings).unwrap(),
        }
    }

    pub(super) fn saying(self, text: &str) -> Answer {
        match self {
            Self::OpenAi => Answer::saying(text),
            Self::Anthropic => anthropic::message(&[anthropic::text(text)], "end_turn"),
        }
    }

    /// Each call is a name and the text of its arguments. Every reply uses the same ids.
    pub(super) fn calling(self, calls: &[(&str, &str)]) -> Answer {
        let calls = calls.iter().enumerate().map(|(n, call)| (n, format!("c{n}"), call));
        match self {
            Self::OpenAi => {
                let call = |(n, id, (name, arguments)): (_, _, &(_, _))| {
                    let function = json!({"name": name, "arguments": arguments});
                    delta(json!({"tool_calls": [{"index": n, "id": id, "function": function}]}))
                };
                Answer::events(&calls.map(call).chain([finish("tool_calls")]).collect::<Vec<_>>())
            }
            Self::Anthropic => {
                let blocks = calls.map(|(_, id, (name, input))| anthropic::call(&id, name, input));
                anthropic::message(&blocks.collect::<Vec<_>>(), "tool_use")
            }
        }
    }
}

pub(super) struct Rig {
    pub(super) script: Script,
    pub(super) mcp: Mcp,
    provider: Provider,
    extra: Value,
}

impl Rig {
    /// Unless `extra` names tool servers, there is `files`, whose `read` needs no approval and
    /// whose `write` does. The keys of `extra.files` are added to its table.
    pub(super) async fn new(provider: Provider, answers: Vec<Answer>, mut extra: Value) -> Self {
        let mcp = Mcp::offering(&["read", "write"]).await;
        let table = extra.as_object_mut().unwrap();
        let mut files = table.remove("files").unwrap_or(json!({}));
        (files["url"], files["allow"]) = (json!(mcp.url), json!(["rea?"]));
        table.entry("tools").or_insert(json!({"files": files}));
        Self { script: Script::serve(answers).await, mcp, provider, extra }
    }

    pub(super) fn agent(&self) -> ModelAgent {
        self.provider.agent(settings(&self.script, self.extra.clone()))
    }

    pub(super) fn replica(&self, store: Arc<dyn SessionStore>) -> Sessions {
        Sessions::builder(store).agent("model", Arc::new(self.agent())).start()
    }

    pub(super) fn sessions(&self) -> Sessions {
        self.replica(Arc::new(MemoryStore::default()))
    }

    pub(super) async fn chat(&self) -> Chat {
        Chat::with(self.agent()).await
    }

    /// The tool results in the latest request, which must be one that a strict server accepts.
    pub(super) fn results(&self) -> Vec<String> {
        let mut judge = Judge::default();
        self.script.messages().as_array().unwrap().iter().for_each(|message| judge.take(message));
        assert!(judge.open.is_empty() && !judge.is_users_turn, "it ends on the model's side");
        judge.results
    }
}

/// Holds a history to the rules of the strictest servers of either kind.
#[derive(Default)]
struct Judge {
    has_begun: bool,
    is_users_turn: bool,
    ids: HashSet<Value>,
    open: Vec<Value>,
    results: Vec<String>,
}

impl Judge {
    fn take(&mut self, message: &Value) {
        let list = |key: &str| message[key].as_array().cloned().unwrap_or_default();
        let blocks =
            |kind: &'static str| list("content").into_iter().filter(move |b| b["type"] == kind);
        match message["role"].as_str().unwrap() {
            "system" => {}
            "tool" => self.result(&message["tool_call_id"], &message["content"]),
            "user" if blocks("tool_result").next().is_some() => {
                blocks("tool_result").for_each(|b| self.result(&b["tool_use_id"], &b["content"]));
            }
            "user" => {
                assert!(self.is_users_turn || !self.has_begun, "out of turn: {message}");
                (self.has_begun, self.is_users_turn) = (true, false);
            }
            _ => {
                assert!(self.has_begun && !self.is_users_turn, "out of turn: {message}");
                assert!(self.open.is_empty(), "a call has no result");
                list("tool_calls")
                    .into_iter()
                    .chain(blocks("tool_use"))
                    .for_each(|c| self.call(&c));
                self.is_users_turn = self.open.is_empty();
                let is_empty = message["content"] == "" || message["content"] == json!([]);
                assert!(!(is_empty && self.is_users_turn), "an empty message");
            }
        }
    }

    fn call(&mut self, call: &Value) {
        let text = call["function"]["arguments"].as_str();
        assert!(text.map_or(call["input"].clone(), |text| text.parse().unwrap()).is_object());
        assert!(call["id"] != "" && self.ids.insert(call["id"].clone()), "a reused id: {call}");
        self.open.push(call["id"].clone());
    }

    fn result(&mut self, id: &Value, text: &Value) {
        assert_eq!(&self.open.remove(0), id);
        self.results.push(text.as_str().unwrap().into());
    }
}

/// Each state that each call was shown in.
pub(super) fn calls(view: &TaskView) -> Vec<&ToolCall> {
    let calls = outputs(view).filter_map(|output| match output {
        Output::ToolCall(call) => Some(&**call),
        _ => None,
    });
    calls.collect()
}

#[track_caller]
pub(super) fn assert_begin(texts: &[String], starts: &[&str]) {
    let agree = texts.iter().zip(starts).all(|(text, start)| text.starts_with(start));
    assert!(agree && texts.len() == starts.len(), "{texts:#?}");
}
