//! An agent as a tool: what it takes, and what it gives.

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::{
    agent::{Output, Profile},
    content::{Content, Part},
    sessions::Call,
    task::State,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arguments {
    message: String,
    conversation: Option<String>,
    files: Option<Vec<File>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    #[serde(default)]
    media_type: String,
    base64: String,
}

pub(crate) fn describe(profile: &Profile) -> Value {
    let title = profile.title.as_ref().unwrap_or(&profile.name);
    let text = |about: &str| json!({ "type": "string", "description": about });
    let file = json!({
        "type": "object",
        "properties": { "name": text("Its name."), "media_type": text("Its type."), "base64": text("Its bytes.") },
        "required": ["name", "base64"],
    });
    let about = profile.description.as_deref().unwrap_or_default();
    json!({
        "name": profile.key,
        "title": title,
        "description": format!("Sends a message to the agent {title}, and returns its reply. {about}").trim_end(),
        "inputSchema": {
            "type": "object",
            "properties": {
                "message": text("What to say to the agent."),
                "conversation": text("From an earlier result, to go on there. Leave it out to begin anew."),
                "files": { "type": "array", "items": file, "description": "Files to attach." },
            },
            "required": ["message"],
            "additionalProperties": false,
        },
        "outputSchema": {
            "type": "object",
            "properties": {
                "conversation": text("Pass this to go on."),
                "state": text("completed, input-required if the reply is a question, rejected, failed or canceled."),
                "reply": text("What the agent said."),
            },
            "required": ["conversation", "state", "reply"],
        },
    })
}

impl Arguments {
    /// The message's parts, and the conversation that it is for. The error names the argument.
    pub(crate) fn read(given: Value) -> Result<(Vec<Part>, Option<String>), String> {
        let Self { message, conversation, files } = serde_path_to_error::deserialize(given)
            .map_err(|error| format!("Invalid arguments: {error}."))?;
        if message.trim().is_empty() {
            return Err("Invalid arguments: message is empty.".into());
        }
        let mut parts = vec![Part::text(message)];
        for (index, File { name, media_type, base64 }) in files.into_iter().flatten().enumerate() {
            let not_base64 = |_| format!("Invalid arguments: files[{index}].base64 is not base64.");
            parts.push(Part::file(
                Some(name),
                &media_type,
                BASE64_STANDARD.decode(base64).map_err(not_base64)?,
            ));
        }
        // Models often fill in an argument that they mean to leave out.
        Ok((parts, conversation.filter(|id| !id.is_empty())))
    }
}

/// The result of a turn that has ended, or has asked a question.
pub(crate) fn result(call: &Call) -> Value {
    let turn = call.so_far();
    let ending = match &turn.state {
        State::Failed(failure) => Some(failure.words()),
        State::Canceled => Some(turn.remark.unwrap_or("The turn was cancelled.").into()),
        state => state.shortfall().map(|(_, line)| line.into()),
    };
    let reply = [turn.words()].into_iter().chain(ending).filter(|words| !words.is_empty());
    let reply = Vec::from_iter(reply).join("\n\n");
    let artifacts = turn.output.iter().filter_map(|output| match output {
        Output::Artifact(chunk) => Some(&chunk.artifact.parts),
        _ => None,
    });
    let files = artifacts.flatten().enumerate().filter_map(file);
    json!({
        "content": Vec::from_iter([json!({ "type": "text", "text": reply })].into_iter().chain(files)),
        // Some hosts give their model this alone.
        "structuredContent": { "conversation": call.task().context_id, "state": turn.state.stage().as_str(), "reply": reply },
        "isError": !matches!(turn.state, State::Completed(_) | State::Asking(_)),
    })
}

pub(crate) fn error(words: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": words }], "isError": true })
}

fn file((index, part): (usize, &Part)) -> Option<Value> {
    let Content::Bytes(bytes) = &part.content else { return None };
    let (data, media_type) = (BASE64_STANDARD.encode(bytes), part.media_type.as_deref());
    Some(match media_type.unwrap_or("application/octet-stream") {
        image if image.starts_with("image/") => {
            json!({ "type": "image", "data": data, "mimeType": image })
        }
        other => {
            let resource =
                json!({ "uri": format!("artifact:{index}"), "mimeType": other, "blob": data });
            json!({ "type": "resource", "resource": resource })
        }
    })
}
