//! From a request for a completion to a submission.

use std::mem;

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::{
    content::{Content, Message, Part, in_words},
    conversation::Replay,
    json,
    sessions::Submission,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use uuid::Uuid;

use crate::{fault::Fault, notice::without_notices};

const MAX_MESSAGES: usize = 4096;

pub(crate) struct Request {
    pub(crate) model: String,
    pub(crate) submission: Submission,
    pub(crate) stream: Option<StreamOptions>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct StreamOptions {
    pub(crate) include_usage: Option<bool>,
}

/// The fields that it does not have are ignored: the operator decides how a model samples.
#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    #[serde(default)]
    messages: Vec<Said>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    n: Option<u64>,
    tools: Option<Vec<IgnoredAny>>,
    functions: Option<Vec<IgnoredAny>>,
    response_format: Option<Value>,
}

#[derive(Deserialize)]
struct Said {
    role: Role,
    #[serde(default)]
    content: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: Image },
    InputAudio { input_audio: Audio },
    File { file: File },
}

#[derive(Deserialize)]
struct Image {
    url: String,
}

#[derive(Deserialize)]
struct Audio {
    data: String,
    format: String,
}

#[derive(Deserialize)]
struct File {
    file_data: String,
    filename: Option<String>,
}

impl Request {
    pub(crate) fn read(bytes: &[u8], key: Option<&str>) -> Result<Self, Fault> {
        // JavaScript leaves half a surrogate pair where it cuts a reply short.
        let bytes = json::mend(bytes);
        json::screen(&bytes).map_err(|unfit| Fault::invalid("body", unfit))?;
        let mut reader = serde_json::Deserializer::from_slice(&bytes);
        let body: Body = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let path = error.path().to_string();
            Fault::invalid(
                if matches!(&*path, "." | "?") { "body".into() } else { path },
                error.inner(),
            )
        })?;
        reader.end().map_err(|error| Fault::invalid("body", error))?;
        body.check()?;
        let model = body.model.ok_or_else(|| Fault::invalid("model", "it must name an agent"))?;
        let (replay, parts) = conversation(body.messages)?;
        let message =
            Message::new(key.map_or_else(|| Uuid::new_v4().to_string(), Into::into), parts);
        Ok(Self {
            model,
            submission: Submission::new(message).replaying(replay).deduplicated(key.is_some()),
            stream: (body.stream == Some(true)).then(|| body.stream_options.unwrap_or_default()),
        })
    }
}

impl Body {
    fn check(&self) -> Result<(), Fault> {
        let own_tools = "an agent has tools of its own, and cannot call the client's";
        let has_any = |list: &Option<Vec<_>>| list.iter().flatten().next().is_some();
        let wants_json = self.response_format.as_ref().is_some_and(|it| it["type"] != "text");
        let faults = [
            ("tools", has_any(&self.tools), own_tools),
            ("functions", has_any(&self.functions), own_tools),
            ("n", self.n.is_some_and(|n| n != 1), "it must be 1, since each turn may act"),
            ("response_format", wants_json, "an agent answers in text"),
            ("messages", self.messages.len() > MAX_MESSAGES, "there may be at most 4,096"),
        ];
        faults
            .into_iter()
            .find(|it| it.1)
            .map_or(Ok(()), |(param, _, why)| Err(Fault::invalid(param, why)))
    }
}

/// The earlier turns, and the parts of the new message. All that is not the assistant's is the user's.
fn conversation(messages: Vec<Said>) -> Result<(Replay, Vec<Part>), Fault> {
    let (mut earlier, mut said, mut has_user) = (Vec::new(), Vec::new(), false);
    for (index, Said { role, content }) in messages.into_iter().enumerate() {
        let mut parts = parts(content, &format!("messages[{index}].content"))?;
        match role {
            Role::Assistant => {
                earlier.push((mem::take(&mut said), without_notices(&in_words(&parts))))
            }
            Role::User => {}
            // With a name it does not become the conversation's title.
            Role::System | Role::Developer => {
                parts.iter_mut().for_each(|it| it.name = Some("system".into()))
            }
        }
        has_user =
            role != Role::Assistant && (has_user || (role == Role::User && !parts.is_empty()));
        said.extend(parts.into_iter().filter(|_| role != Role::Assistant));
    }
    if !has_user {
        return Err(Fault::invalid(
            "messages",
            "it must end with a user's message that is not empty",
        ));
    }
    Ok((Replay(earlier), said))
}

fn parts(content: Value, param: &str) -> Result<Vec<Part>, Fault> {
    let read = |(index, piece)| {
        let invalid = |why: String| Fault::invalid(format!("{param}[{index}]"), why);
        serde_json::from_value(piece)
            .map_err(|error| error.to_string())
            .and_then(part)
            .map_err(invalid)
    };
    let mut parts = match content {
        Value::Null => Vec::new(),
        Value::String(text) => vec![Part::text(text)],
        Value::Array(pieces) => {
            pieces.into_iter().enumerate().map(read).collect::<Result<_, _>>()?
        }
        _ => return Err(Fault::invalid(param, "expected text, or a list of parts")),
    };
    parts.retain(|part| part.as_text() != Some(""));
    Ok(parts)
}

fn part(piece: Piece) -> Result<Part, String> {
    match piece {
        Piece::Text { text } | Piece::Refusal { refusal: text } => Ok(Part::text(text)),
        Piece::ImageUrl { image_url: Image { url } } if url.starts_with("data:") => {
            file(None, &url)
        }
        Piece::ImageUrl { image_url: Image { url } } => Ok(Part::new(Content::Url(url))),
        Piece::InputAudio { input_audio: Audio { data, format } } => {
            file(None, &format!("data:audio/{format};base64,{data}"))
        }
        Piece::File { file: File { file_data, filename } } => file(filename, &file_data),
    }
}

/// `data` is base64, by itself or as a data URL.
fn file(name: Option<String>, data: &str) -> Result<Part, String> {
    let labelled = data.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, base64) = labelled.unwrap_or(("", data));
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "its data is not base64")?;
    Ok(Part::file(name, media_type, bytes))
}
