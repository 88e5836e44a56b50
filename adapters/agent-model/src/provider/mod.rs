//! The providers' wire formats. Nothing here does I/O.

mod anthropic;
mod openai;
mod responses;

pub(crate) use anthropic::Anthropic;
pub(crate) use openai::OpenAi;
use partywall_core::{
    agent::{Output, Usage},
    json,
    task::StopReason,
};
pub(crate) use responses::Responses;
use serde_json::{Map, Value, json};

use crate::{conversation::Round, error::Error, tools::Offer};

/// More calls or blocks than this in one reply are a runaway.
const MAX_PIECES: usize = 256;

const FINISHED: &str = "stop end_turn stop_sequence tool_calls tool_call tool_use function_call eos \
    eos_token end complete completed finished normal";
const CUT_OFF: &str =
    "length model_length max_tokens max_output_tokens model_context_window_exceeded";
const REFUSED: &str = "content_filter content_filtered refusal safety recitation prohibited_content \
    blocklist spii sensitive guardrail_intervened";
const FAILED: &str = "error abort insufficient_system_resource schema_enforcement_failed";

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

    /// Asks for the body's prefix to be cached, where that takes asking.
    fn mark_for_caching(&self, _body: &mut Value) {}

    fn reader(&self) -> Box<dyn Reader>;
}

/// What a model is asked.
pub(crate) struct Request<'a> {
    pub(crate) instructions: Option<&'a str>,
    pub(crate) rounds: Vec<&'a Round>,
    pub(crate) tools: &'a [Offer],
    /// Whether to ask for reasoning in a form that can be sent back, where that takes asking.
    pub(crate) wants_reasoning: bool,
}

/// Takes a reply's events in, one at a time.
pub(crate) trait Reader: Send {
    /// Takes one event's data, and gives what can be shown of it at once.
    fn read(&mut self, data: &str) -> Result<Vec<Output>, Error>;

    /// How much of the reply has come.
    fn stage(&self) -> Stage;

    /// What it has cost so far.
    fn usage(&self) -> Option<Usage>;

    /// The length of the calls that it has written so far, which [`read`](Self::read) does not give.
    fn call_bytes(&self) -> usize;

    /// The reply, once no more of it comes.
    fn finish(self: Box<Self>) -> Result<Reply, Error>;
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
    pub(crate) calls: Vec<Draft>,
    pub(crate) opaque: Value,
}

impl Reply {
    /// Judges a reply by the reason that it gave, in any provider's words.
    fn new(reason: Option<&str>, calls: Vec<Draft>, opaque: Value) -> Result<Self, Error> {
        let named = reason.map(str::to_lowercase);
        let is_among = |names: &str| names.split(' ').any(|name| Some(name) == named.as_deref());
        let calls_are_whole = calls.iter().all(|call| call.parse().is_ok());
        // Such a reply may hold half a call or half a signature, or a call that must not run.
        let short = |stop| Ok(Self { stop, calls: Vec::new(), opaque: Value::Null });
        match reason {
            _ if is_among(CUT_OFF) => short(StopReason::MaxTokens),
            _ if is_among(REFUSED) => short(StopReason::Filtered),
            None if !calls_are_whole => Err(Error::Unfinished),
            Some(reason)
                if !is_among(FINISHED)
                    && (is_among(FAILED) || calls.is_empty() || !calls_are_whole) =>
            {
                Err(Error::Reported(format!("the reply ended with the reason {reason:?}")))
            }
            _ => Ok(Self { stop: StopReason::Finished, calls, opaque }),
        }
    }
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
            text => json::parse::<Value>(text).map_err(|error| error.to_string()),
        };
        let once = parse(&self.arguments)?;
        let value = once.as_str().map(parse).unwrap_or(Ok(once))?;
        if value.is_object() { Ok(value) } else { Err("another kind of value".into()) }
    }
}

/// An event's JSON, unless it reports an error.
fn event(data: &str) -> Result<Value, Error> {
    json::limit_values(data.as_bytes())
        .map_err(|_| Error::Unreadable("an event of too many values"))?;
    let event: Value = serde_json::from_slice(&json::mend(data.as_bytes()))
        .map_err(|_| Error::Unreadable("an event that is not JSON"))?;
    let is_error =
        !event["error"].is_null() || event["object"] == "error" || event["type"] == "error";
    if is_error { Err(Error::reported(data)) } else { Ok(event) }
}

/// The error that a part of an event holds, if it holds one.
fn check_for_error(part: &Value) -> Result<(), Error> {
    if part["error"].is_null() {
        Ok(())
    } else {
        Err(Error::reported(&json!({"error": part["error"]}).to_string()))
    }
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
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
