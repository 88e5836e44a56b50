//! The providers' wire formats. Nothing here does I/O.

mod anthropic;
mod openai;

pub(crate) use anthropic::Anthropic;
pub(crate) use openai::OpenAi;
use partywall_core::{
    agent::{Output, Usage},
    task::StopReason,
};
use serde_json::{Map, Value, json};

use crate::{conversation::Round, error::Error, tools::Offer};

/// More calls or blocks than this in one reply are a runaway.
const MAX_PIECES: usize = 256;

/// How one family of servers is asked, and how it answers.
pub(crate) trait Provider: Send + Sync {
    /// What its opaque fields are stored under.
    fn name(&self) -> &'static str;

    /// The path below `base_url`.
    fn path(&self) -> &'static [&'static str];

    /// The headers of every request.
    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)>;

    /// The body that asks for a streamed reply.
    fn body(&self, model: &str, request: &Request<'_>) -> Value;

    fn reader(&self) -> Box<dyn Reader>;
}

/// What a model is asked.
pub(crate) struct Request<'a> {
    pub(crate) instructions: Option<&'a str>,
    pub(crate) rounds: Vec<&'a Round>,
    pub(crate) tools: &'a [Offer],
}

/// Takes a reply's events in, one at a time.
pub(crate) trait Reader: Send {
    /// Takes one event's data, and gives what can be shown of it at once.
    fn read(&mut self, data: &str) -> Result<Vec<Output>, Error>;

    /// How much of the reply has come.
    fn stage(&self) -> Stage;

    /// The reply, once it is complete.
    fn finish(self: Box<Self>) -> Reply;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Open,
    /// The reply is whole, but its cost may follow.
    Complete,
    /// Nothing follows.
    Closed,
}

/// What a reply held besides its text.
pub(crate) struct Reply {
    pub(crate) stop: StopReason,
    pub(crate) usage: Option<Usage>,
    pub(crate) calls: Vec<Draft>,
    pub(crate) opaque: Value,
}

/// A tool call as the model wrote it.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) id: String,
    pub(crate) name: String,
    arguments: String,
    pub(crate) opaque: Map<String, Value>,
}

impl Draft {
    /// Its arguments as an object. Nothing means none, and some models encode them twice.
    pub(crate) fn parse(&self) -> Result<Value, String> {
        let parse = |text: &str| match text.trim() {
            "" | "null" => Ok(json!({})),
            text => serde_json::from_str::<Value>(text).map_err(|error| error.to_string()),
        };
        let once = parse(&self.arguments)?;
        let value = once.as_str().map(parse).unwrap_or(Ok(once))?;
        if value.is_object() { Ok(value) } else { Err("another kind of value".into()) }
    }
}

/// An event's JSON, unless it reports an error.
fn event(data: &str) -> Result<Value, Error> {
    let event: Value =
        serde_json::from_str(data).map_err(|_| Error::Unreadable("an event that is not JSON"))?;
    let is_error = !event["error"].is_null() || event["object"] == "error";
    if is_error { Err(Error::reported(data)) } else { Ok(event) }
}

fn check_count(pieces: usize) -> Result<(), Error> {
    if pieces > MAX_PIECES { Err(Error::Unreadable("too many tool calls at once")) } else { Ok(()) }
}

fn some_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Text that is sent in pieces, or JSON that should have been sent as text.
fn fragment(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn append(fields: &mut Map<String, Value>, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => _ = fields.insert(key.into(), more.into()),
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
