//! OpenAI's Responses. Nothing is stored there, so each request holds the whole conversation.

mod reader;

use partywall_core::{agent::InvalidSetting, content::Part};
use serde_json::{Map, Value, json};

use super::{OpenAi, Provider, Reader, Request, items};
use crate::{
    conversation::{
        Call, Round, Step,
        parts::{File, in_words},
    },
    tools::Offer,
};

/// Fields of chat completions that this API refuses, and those that would have it store something.
const NOT_IN_BODY: &str = "max_tokens max_completion_tokens reasoning_effort response_format stop \
    seed n frequency_penalty presence_penalty logit_bias verbosity modalities store \
    previous_response_id conversation background";

pub(crate) struct Responses;

impl Responses {
    pub(crate) fn check_body(body: &Map<String, Value>) -> Result<(), InvalidSetting> {
        let reason = "it cannot be sent to the Responses API: use that API's own field, such as \
                      max_output_tokens or reasoning.effort, or set api = \"chat\"";
        let unfit = NOT_IN_BODY
            .split(' ')
            .find(|field| body.get(*field).is_some_and(|value| value != false));
        unfit.map_or(Ok(()), |field| Err(InvalidSetting::new("body", field, reason)))
    }
}

impl Provider for Responses {
    fn name(&self) -> &'static str {
        "openai-responses"
    }

    fn path(&self) -> &'static [&'static str] {
        &["responses"]
    }

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        OpenAi.headers(api_key)
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let mut body = json!({"model": model, "stream": true, "store": false});
        body["input"] = request.rounds.iter().copied().flat_map(round).collect();
        if let Some(instructions) = request.instructions {
            body["instructions"] = instructions.into();
        }
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if request.wants_reasoning {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<reader::Items>::default()
    }
}

/// Strict is the default here, and would make every argument required.
fn tool(Offer { name, description, schema, .. }: &Offer) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
}

fn round(round: &Round) -> impl Iterator<Item = Value> {
    let user =
        json!({"role": "user", "content": Vec::from_iter(round.message.iter().map(content))});
    [user].into_iter().chain(round.steps.iter().flat_map(step))
}

/// Reasoning must go back unchanged, before the item that followed it. So where there is any, the
/// step's opaque part holds all its items.
fn step(step: &Step) -> Vec<Value> {
    let mut calls = step.calls.iter();
    let mut said =
        Vec::from_iter(items(&step.opaque).filter_map(|item| match item["type"].as_str() {
            Some("function_call") => calls.next().map(|made| call(made, item.clone())),
            _ => Some(item.clone()),
        }));
    if said.iter().all(|item| item["type"] != "message") {
        said.extend(step.said().map(|text| json!({"role": "assistant", "content": text})));
    }
    said.extend(calls.map(|made| call(made, json!({"type": "function_call"}))));
    said.into_iter().chain(step.calls.iter().map(result)).collect()
}

fn call(call: &Call, mut item: Value) -> Value {
    item["call_id"] = call.wire_id.as_str().into();
    item["name"] = call.shown.title.as_str().into();
    item["arguments"] = call.arguments().to_string().into();
    item
}

fn result(call: &Call) -> Value {
    let output = match &call.images[..] {
        [] => call.result().into(),
        images => {
            [&Part::text(call.result())].into_iter().chain(images).map(content).collect::<Value>()
        }
    };
    json!({"type": "function_call_output", "call_id": call.wire_id, "output": output})
}

fn content(part: &Part) -> Value {
    match File::of(part) {
        Some(file) if file.is_image() => {
            json!({"type": "input_image", "image_url": file.data_url(), "detail": "auto"})
        }
        Some(file) if file.media_type == "application/pdf" => {
            let name = part.name.as_deref().unwrap_or("document.pdf");
            json!({"type": "input_file", "filename": name, "file_data": file.data_url()})
        }
        _ => json!({"type": "input_text", "text": in_words(part)}),
    }
}
