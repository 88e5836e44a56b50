//! What people and agents say, in terms that belong to no one protocol.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Weigh,
    scrub::{Scrub, content_fields},
};

/// Free JSON that travels with something and means nothing to the core.
pub type Metadata = Map<String, Value>;

/// What a caller sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// The sender's own id for it.
    pub id: String,
    /// What it says.
    pub parts: Vec<Part>,
    /// The sender's metadata.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the protocol extensions that it uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Task ids that the sender mentioned. They are labels: nothing is looked up by them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
    /// Set on a message that continues a task, so that a repeat of it is recognised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fingerprint: Option<Fingerprint>,
}

impl Message {
    /// A message with this id and these parts.
    pub fn new(id: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { id: id.into(), parts, ..Self::default() }
    }

    /// Its text parts, one after another on their own lines.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
    }

    /// What stands for it in a list: the first line of its sender's words, or else a file's name.
    pub fn headline(&self) -> Option<&str> {
        let mut unlabelled = self.parts.iter().filter(|part| part.name.is_none());
        let first_line = unlabelled.find_map(|part| part.as_text()?.trim().lines().next());
        first_line.or(self.parts.iter().find_map(|part| part.name.as_deref()))
    }
}

/// A digest of a message as it was sent, and of who sent it to which agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "base64_text")] pub [u8; 32]);

/// One piece of a message or an artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// The piece itself.
    pub content: Content,
    /// Its media type, if the sender gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    /// A file name or other label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Where embedded content came from. It is a label, and is never opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    /// The sender's metadata.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub metadata: Metadata,
}

/// The kinds of [`Part`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// Structured data.
    Data(Value),
    /// A file's bytes.
    Bytes(#[serde(with = "base64_text")] Vec<u8>),
    /// A link to a file, which the server never fetches.
    Url(String),
}

impl Part {
    /// A part with this content and nothing else.
    pub fn new(content: Content) -> Self {
        Self { content, media_type: None, name: None, uri: None, metadata: Metadata::new() }
    }

    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Content::Text(text.into()))
    }

    /// A file that a person has picked. Its media type is only her system's guess from its name, which
    /// is often none or wrong for source code and logs. So text goes as text.
    pub fn file(name: Option<String>, media_type: &str, bytes: Vec<u8>) -> Self {
        let is_exact = ["text/", "image/", "application/json", "application/pdf"];
        let media_type = match media_type {
            _ if is_exact.iter().any(|start| media_type.starts_with(start)) => media_type,
            _ if str::from_utf8(&bytes).is_ok_and(|text| !text.contains('\0')) => "text/plain",
            "" => "application/octet-stream",
            other => other,
        };
        Self { name, media_type: Some(media_type.into()), ..Self::new(Content::Bytes(bytes)) }
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The part in words, for a reader that takes only text: embedded text under its URI, data
    /// as JSON, and a file or link by its name.
    pub fn describe(&self) -> String {
        let labels = [&self.name, &self.uri, &self.media_type];
        let labels = || labels.into_iter().flatten().map(String::as_str);
        match (&self.content, &self.uri) {
            (Content::Text(text), None) => text.clone(),
            (Content::Text(text), Some(uri)) => format!("{uri}\n{text}"),
            (Content::Data(data), _) => data.to_string(),
            (Content::Bytes(bytes), _) => {
                let size = format!("{} bytes", bytes.len());
                format!("[attachment: {}]", labels().chain([&*size]).collect::<Vec<_>>().join(", "))
            }
            (Content::Url(url), _) => {
                format!("[link: {}]", labels().chain([&**url]).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// Something that an agent made, apart from its reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Artifact {
    /// Its id within the task.
    pub id: String,
    /// A name for people.
    pub name: Option<String>,
    /// What it is.
    pub description: Option<String>,
    /// What it holds.
    pub parts: Vec<Part>,
    /// The agent's metadata.
    pub metadata: Metadata,
    /// The URIs of the protocol extensions that it uses.
    pub extensions: Vec<String>,
}

impl Artifact {
    /// An artifact with this id and these parts.
    pub fn new(id: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { id: id.into(), parts, ..Self::default() }
    }
}

/// Each of the parts [in words](Part::describe), on its own lines.
#[doc(hidden)]
pub fn in_words(parts: &[Part]) -> String {
    Vec::from_iter(parts.iter().map(Part::describe)).join("\n")
}

/// Adds `more` to an artifact's parts. Streamed text comes as a part for each chunk, so plain text
/// joins the text before it if that has the same media type.
#[doc(hidden)]
pub fn append_parts(parts: &mut Vec<Part>, more: &[Part]) {
    for part in more {
        match (parts.last_mut(), &part.content) {
            (Some(Part { content: Content::Text(text), media_type, .. }), Content::Text(rest))
                if *part == Part { media_type: media_type.clone(), ..Part::text(rest) } =>
            {
                text.push_str(rest);
            }
            _ => parts.push(part.clone()),
        }
    }
}

content_fields!(Message: id, parts, metadata, extensions, references);
content_fields!(Part: content, media_type, name, uri, metadata);
content_fields!(Artifact: id, name, description, parts, metadata, extensions);

impl Scrub for Content {
    fn scrub(&mut self) {
        match self {
            Self::Text(text) | Self::Url(text) => text.scrub(),
            Self::Data(data) => data.scrub(),
            Self::Bytes(_) => {}
        }
    }
}

/// The fields of a stored value that a later release added. They are written back as they were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
#[doc(hidden)]
pub struct Unknown(Metadata);

impl Weigh for Content {
    fn weight(&self) -> usize {
        match self {
            Self::Text(text) | Self::Url(text) => text.weight(),
            Self::Data(data) => data.weight(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// Bytes as base64, where serde would write a list of numbers.
mod base64_text {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: TryFrom<Vec<u8>>,
    {
        let bytes = BASE64_STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)?;
        T::try_from(bytes).map_err(|_| D::Error::custom("the wrong number of bytes"))
    }
}
