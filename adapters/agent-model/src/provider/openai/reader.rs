//! Reads chat completion chunks, loosely, for "compatible" servers differ.

use partywall_core::agent::{Output, Usage};
use serde_json::{Map, Value};

use super::{calls::Calls, tags::Tags};
use crate::{
    error::Error,
    provider::{Reader, Reply, Stage, append, check_for_error, count, event, items, some_text},
};

#[derive(Default)]
pub(super) struct Chunks {
    stage: Stage,
    reason: Option<String>,
    /// It has put words in the field for a refusal, which the reason then does not say.
    has_refused: bool,
    usage: Option<Usage>,
    tags: Tags,
    calls: Calls,
    /// The message's fields that go back with it.
    opaque: Map<String, Value>,
    /// OpenRouter's signed or encrypted reasoning.
    details: Vec<Map<String, Value>>,
}

impl Reader for Chunks {
    fn read(&mut self, data: &str) -> Result<Vec<Output>, Error> {
        let mut outputs = Vec::new();
        if data == "[DONE]" {
            self.stage = Stage::Closed;
        } else {
            let chunk = event(data)?;
            self.usage = usage(&chunk["usage"]).or(self.usage);
            self.choice(&chunk["choices"][0], &mut outputs)?;
        }
        if self.stage != Stage::Open {
            self.tags.flush(&mut outputs);
        }
        Ok(outputs)
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn call_bytes(&self) -> usize {
        self.calls.bytes()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(self: Box<Self>) -> Result<Reply, Error> {
        let Self { reason, has_refused, calls, mut opaque, details, .. } = *self;
        let calls = calls.finish();
        // DeepSeek demands its reasoning back beside tool calls, and has refused it elsewhere.
        if calls.is_empty() {
            opaque.remove("reasoning_content");
        }
        if !details.is_empty() {
            opaque.insert("reasoning_details".into(), details.into());
        }
        let opaque = if opaque.is_empty() { Value::Null } else { opaque.into() };
        Reply::new(if has_refused { Some("refusal") } else { reason.as_deref() }, calls, opaque)
    }
}

impl Chunks {
    fn choice(&mut self, choice: &Value, outputs: &mut Vec<Output>) -> Result<(), Error> {
        check_for_error(choice)?;
        // A server that cannot stream sends the whole message at once.
        let whole = choice.get("message").filter(|m| m.is_object() && choice["delta"].is_null());
        if whole.is_some() {
            self.stage = Stage::Complete;
        }
        if let Some(reason) = some_text(&choice["finish_reason"]) {
            self.reason = Some(reason.into());
            self.stage = Stage::Complete;
        }
        let delta = whole.unwrap_or(&choice["delta"]);
        self.has_refused |= some_text(&delta["refusal"]).is_some();
        self.keep_opaque(delta);
        self.words(delta, outputs);
        items(&delta["tool_calls"]).try_for_each(|piece| self.calls.add(piece))
    }

    fn words(&mut self, delta: &Value, outputs: &mut Vec<Output>) {
        let thought = some_text(&delta["reasoning_content"]).or(some_text(&delta["reasoning"]));
        // Mistral sends a list of parts, with its reasoning among them.
        let nested = items(&delta["content"]).flat_map(|part| items(&part["thinking"]));
        let thoughts =
            thought.into_iter().chain(nested.filter_map(|part| some_text(&part["text"])));
        outputs.extend(thoughts.map(|thought| Output::Thought(thought.into())));
        let parts = items(&delta["content"]).map(|part| &part["text"]);
        for text in parts.chain([&delta["content"], &delta["refusal"]]).filter_map(some_text) {
            self.tags.split(text, outputs);
        }
    }

    fn keep_opaque(&mut self, delta: &Value) {
        if let Some(more) = delta["reasoning_content"].as_str() {
            append(&mut self.opaque, "reasoning_content", more);
        }
        // Gemini's signature. The same field also merely flags a thought.
        if delta["extra_content"]["google"]["thought_signature"].is_string() {
            self.opaque.insert("extra_content".into(), delta["extra_content"].clone());
        }
        for piece in items(&delta["reasoning_details"]).filter_map(Value::as_object) {
            let goes_on = |last: &&mut Map<_, _>| {
                let is_whole = last.contains_key("data")
                    || last.get("signature").and_then(some_text).is_some();
                !is_whole && ["type", "index"].iter().all(|key| last.get(*key) == piece.get(*key))
            };
            match self.details.last_mut().filter(goes_on) {
                Some(last) => merge(last, piece),
                None => self.details.push(piece.clone()),
            }
        }
    }
}

fn merge(detail: &mut Map<String, Value>, piece: &Map<String, Value>) {
    for (key, value) in piece {
        match (key.as_str(), value) {
            ("text" | "summary", Value::String(more)) => append(detail, key, more),
            (_, Value::Null) => {}
            _ => _ = detail.insert(key.clone(), value.clone()),
        }
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    let cached = count(&usage["prompt_tokens_details"]["cached_tokens"]);
    usage.is_object().then(|| {
        Usage::new(count(&usage["prompt_tokens"]), count(&usage["completion_tokens"]))
            .cached(cached)
    })
}
