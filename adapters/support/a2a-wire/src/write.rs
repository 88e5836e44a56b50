//! Messages, parts and artifacts, to JSON. They are written straight from the core's values,
//! with no tree in between.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::content::{Artifact, Content, Message, Metadata, Part};
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::json;

use crate::{Dialect, Role, WRAPPED_DATA};

/// A value as one dialect writes it.
pub struct Json<'a, T: ?Sized>(pub Dialect, pub &'a T);

/// A message with its addressing.
pub struct Outgoing<'a> {
    pub message: &'a Message,
    pub role: Role,
    pub context_id: Option<&'a str>,
    pub task_id: Option<&'a str>,
}

/// Writes an object, field by field.
pub struct Object<S: Serializer>(S::SerializeMap);

impl<S: Serializer> Object<S> {
    pub fn new(to: S) -> Result<Self, S::Error> {
        to.serialize_map(None).map(Self)
    }

    /// An object that 0.3 tags with its `kind`.
    pub fn of_kind(to: S, dialect: Dialect, kind: &str) -> Result<Self, S::Error> {
        Self::new(to)?.some("kind", dialect.pick(None, Some(kind)))
    }

    pub fn field(mut self, name: &str, value: impl Serialize) -> Result<Self, S::Error> {
        self.0.serialize_entry(name, &value).map(|()| self)
    }

    pub fn some(self, name: &str, value: Option<impl Serialize>) -> Result<Self, S::Error> {
        match value {
            Some(value) => self.field(name, value),
            None => Ok(self),
        }
    }

    pub fn unless_empty(self, name: &str, list: &[impl Serialize]) -> Result<Self, S::Error> {
        self.some(name, Some(list).filter(|list| !list.is_empty()))
    }

    pub fn metadata(self, metadata: &Metadata) -> Result<Self, S::Error> {
        self.some("metadata", Some(metadata).filter(|metadata| !metadata.is_empty()))
    }

    pub fn end(self) -> Result<S::Ok, S::Error> {
        self.0.end()
    }
}

impl Serialize for Json<'_, Outgoing<'_>> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(dialect, Outgoing { message, role, context_id, task_id }) = *self;
        Object::of_kind(to, dialect, "message")?
            .field("messageId", &message.id)?
            .some("contextId", *context_id)?
            .some("taskId", *task_id)?
            .field("role", dialect.role_name(*role))?
            .field("parts", Json(dialect, &message.parts[..]))?
            .metadata(&message.metadata)?
            .unless_empty("extensions", &message.extensions)?
            .unless_empty("referenceTaskIds", &message.references)?
            .end()
    }
}

impl Serialize for Json<'_, Artifact> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(dialect, artifact) = *self;
        Object::new(to)?
            .field("artifactId", &artifact.id)?
            .some("name", artifact.name.as_ref())?
            .some("description", artifact.description.as_ref())?
            .field("parts", Json(dialect, &artifact.parts[..]))?
            .metadata(&artifact.metadata)?
            .unless_empty("extensions", &artifact.extensions)?
            .end()
    }
}

impl Serialize for Json<'_, [Part]> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.1.iter().map(|part| Json(self.0, part)))
    }
}

impl Serialize for Json<'_, Part> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(dialect, part) = *self;
        let open = |kind| Object::of_kind(to, dialect, kind);
        let old_file = |key: &str, value: &str| {
            let labels = [("mimeType", part.media_type.as_deref()), ("name", part.name.as_deref())];
            let fields = labels.into_iter().chain([(key, Some(value))]);
            let given = fields.filter_map(|(key, text)| Some((key.to_owned(), text?.into())));
            Metadata::from_iter(given)
        };
        let mut metadata = Cow::Borrowed(&part.metadata);
        let mut object = match (&part.content, dialect) {
            (Content::Text(text), _) => open("text")?.field("text", text),
            (Content::Data(data), Dialect::V03) if !data.is_object() => {
                metadata.to_mut().insert(WRAPPED_DATA.to_owned(), true.into());
                open("data")?.field("data", json!({ "value": data }))
            }
            (Content::Data(data), _) => open("data")?.field("data", data),
            (Content::Bytes(bytes), Dialect::V1) => {
                open("")?.field("raw", BASE64_STANDARD.encode(bytes))
            }
            (Content::Bytes(bytes), Dialect::V03) => {
                open("file")?.field("file", old_file("bytes", &BASE64_STANDARD.encode(bytes)))
            }
            (Content::Url(url), Dialect::V1) => open("")?.field("url", url),
            (Content::Url(url), Dialect::V03) => open("file")?.field("file", old_file("uri", url)),
            _ => open("text")?.field("text", part.describe()),
        }?;
        if dialect == Dialect::V1 {
            object = object.some("mediaType", part.media_type.as_ref())?;
            object = object.some("filename", part.name.as_ref())?;
        }
        // A2A has no field for where embedded content came from.
        if let Some(uri) = &part.uri {
            metadata.to_mut().insert("uri".to_owned(), json!(uri));
        }
        object.metadata(&metadata)?.end()
    }
}
