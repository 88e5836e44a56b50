//! OpenAI's chat completions.

mod calls;
mod reader;
mod tags;

use partywall_core::content::Part;
use serde_json::{Value, json};

use super::{Provider, Reader, Request};
use crate::{
    conversation::{
        Call, Round, Step,
        parts::{File, in_words},
    },
    tools::Offer,
};

pub(crate) struct OpenAi;

impl Provider for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn path(&self) -> &'static [&'static str] {
        &["chat", "completions"]
    }

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        api_key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let system = request.instructions.map(|text| json!({"role": "system", "content": text}));
        let messages = system.into_iter().chain(request.rounds.iter().copied().flat_map(round));
        let mut body =
            json!({"model": model, "stream": true, "stream_options": {"include_usage": true}});
        body["messages"] = messages.collect();
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<reader::Chunks>::default()
    }
}

fn tool(Offer { name, description, schema, .. }: &Offer) -> Value {
    let function = json!({"name": name, "description": description, "parameters": schema});
    json!({"type": "function", "function": function})
}

fn round(round: &Round) -> impl Iterator<Item = Value> {
    let user = json!({"role": "user", "content": content(&round.message)});
    [user].into_iter().chain(round.steps.iter().flat_map(step))
}

fn step(step: &Step) -> impl Iterator<Item = Value> {
    let mut message = Value::from(step.opaque.as_object().cloned().unwrap_or_default());
    message["role"] = "assistant".into();
    message["content"] = step.said().unwrap_or_default().into();
    if !step.calls.is_empty() {
        message["tool_calls"] = step.calls.iter().map(call).collect();
    }
    let result = |call: &Call| json!({"role": "tool", "tool_call_id": call.wire_id, "content": call.result()});
    // Only a user's message may hold an image.
    let images = Vec::from_iter(step.calls.iter().flat_map(|call| &call.images).filter_map(inline));
    let images = (!images.is_empty()).then(|| {
        let label = json!({"type": "text", "text": "The images in the results above:"});
        json!({"role": "user", "content": Vec::from_iter([label].into_iter().chain(images))})
    });
    [message].into_iter().chain(step.calls.iter().map(result)).chain(images)
}

fn call(call: &Call) -> Value {
    let mut fields = Value::from(call.opaque.clone());
    fields["id"] = call.wire_id.as_str().into();
    fields["type"] = "function".into();
    fields["function"] =
        json!({"name": call.shown.title, "arguments": call.arguments().to_string()});
    fields
}

/// A plain string wherever that will do, since some servers take nothing else.
fn content(parts: &[Part]) -> Value {
    let files: Vec<_> = parts.iter().map(inline).collect();
    if files.iter().all(Option::is_none) {
        return parts.iter().map(in_words).collect::<Vec<_>>().join("\n").into();
    }
    let text = |part| json!({"type": "text", "text": in_words(part)});
    parts.iter().zip(files).map(|(part, file)| file.unwrap_or_else(|| text(part))).collect()
}

fn inline(part: &Part) -> Option<Value> {
    let file = File::of(part)?;
    let audio = |format| json!({"type": "input_audio", "input_audio": {"data": file.base64(), "format": format}});
    Some(match &*file.media_type {
        _ if file.is_image() => json!({"type": "image_url", "image_url": {"url": file.data_url()}}),
        "audio/wav" | "audio/x-wav" | "audio/wave" => audio("wav"),
        "audio/mpeg" | "audio/mp3" => audio("mp3"),
        "application/pdf" => {
            let name = part.name.as_deref().unwrap_or("document.pdf");
            json!({"type": "file", "file": {"filename": name, "file_data": file.data_url()}})
        }
        _ => return None,
    })
}
