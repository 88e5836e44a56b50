//! Anthropic's Messages.

mod reader;

use partywall_core::{agent::Progress, content::Part};
use serde_json::{Value, json};

use super::{Provider, Reader, Request, items};
use crate::{
    conversation::{
        Call, NO_MESSAGE, Round, Step,
        parts::{File, in_words},
    },
    tools::Offer,
};

const VERSION: &str = "2023-06-01";
/// The API demands a limit. `body.max_tokens` replaces this one.
const MAX_TOKENS: u32 = 8192;

pub(crate) struct Anthropic;

impl Provider for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn path(&self) -> &'static [&'static str] {
        &["messages"]
    }

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = api_key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter().chain([("anthropic-version", VERSION.to_owned())]).collect()
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let mut body = json!({"model": model, "max_tokens": MAX_TOKENS, "stream": true});
        body["messages"] = request.rounds.iter().copied().flat_map(round).collect();
        if let Some(instructions) = request.instructions {
            body["system"] = text(instructions).into_iter().collect();
        }
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        body
    }

    /// What all sessions share, and the last two messages to the model: the server looks only 20
    /// blocks back from a mark for what it has cached.
    fn mark_for_caching(&self, body: &mut Value) {
        let mark = |blocks: &mut Value| {
            if let Some(last) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
                last["cache_control"] = json!({"type": "ephemeral"});
            }
        };
        let shared = if body.get("system").is_some() { "system" } else { "tools" };
        body.get_mut(shared).into_iter().for_each(mark);
        let messages = body["messages"].as_array_mut().into_iter().flatten().rev();
        messages
            .filter(|message| message["role"] == "user")
            .take(2)
            .for_each(|message| mark(&mut message["content"]));
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<reader::Blocks>::default()
    }
}

fn tool(Offer { name, description, schema, .. }: &Offer) -> Value {
    json!({"name": name, "description": description, "input_schema": schema})
}

fn round(round: &Round) -> impl Iterator<Item = Value> {
    let block = |part| inline(part).or_else(|| text(&in_words(part)));
    let mut content: Vec<_> = round.message.iter().filter_map(block).collect();
    if content.is_empty() {
        content.extend(text(NO_MESSAGE));
    }
    let user = json!({"role": "user", "content": content});
    [user].into_iter().chain(round.steps.iter().flat_map(step))
}

fn step(step: &Step) -> impl Iterator<Item = Value> {
    let results: Vec<_> = step.calls.iter().map(result).collect();
    let results = (!results.is_empty()).then(|| json!({"role": "user", "content": results}));
    [json!({"role": "assistant", "content": blocks(step)})].into_iter().chain(results)
}

/// Signed thinking must go back unchanged and in its place. So where there is any, the step's
/// opaque part lists all its blocks, with a marker for each call.
fn blocks(step: &Step) -> Vec<Value> {
    let mut calls = step.calls.iter().map(call);
    let has_text = !step.text.trim().is_empty();
    let mut blocks = Vec::new();
    for block in items(&step.opaque) {
        blocks.extend(match block["type"].as_str() {
            Some("tool_use") => calls.next(),
            Some("text") => block["text"].as_str().filter(|_| has_text).and_then(text),
            _ => Some(block.clone()),
        });
    }
    if blocks.iter().all(|block| block["type"] != "text") {
        blocks.extend(step.said().and_then(text));
    }
    blocks.into_iter().chain(calls).collect()
}

fn call(call: &Call) -> Value {
    json!({"type": "tool_use", "id": call.wire_id, "name": call.shown.title, "input": call.arguments()})
}

fn result(call: &Call) -> Value {
    let content = match &call.images[..] {
        [] => call.result().into(),
        images => text(call.result())
            .into_iter()
            .chain(images.iter().filter_map(inline))
            .collect::<Value>(),
    };
    json!({
        "type": "tool_result",
        "tool_use_id": call.wire_id,
        "content": content,
        "is_error": call.shown.progress != Progress::Done,
    })
}

/// The API refuses a blank block.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn inline(part: &Part) -> Option<Value> {
    let file = File::of(part).filter(|f| f.is_image() || f.media_type == "application/pdf")?;
    let source = json!({"type": "base64", "media_type": file.media_type, "data": file.base64()});
    Some(json!({"type": if file.is_image() { "image" } else { "document" }, "source": source}))
}
