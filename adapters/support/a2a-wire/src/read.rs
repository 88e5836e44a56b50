//! Messages, parts and artifacts, from JSON.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use partywall_core::content::{Artifact, Content, Message, Part};
use serde_json::Value;

use crate::{Dialect, Fields, Malformed, Role, WRAPPED_DATA};

/// A message with its addressing.
#[derive(Clone, Debug, PartialEq)]
pub struct Incoming {
    pub message: Message,
    pub role: Option<Role>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
}

impl Dialect {
    pub fn read_message(self, mut fields: Fields) -> Result<Incoming, Malformed> {
        let id = fields.string("messageId")?.unwrap_or_default();
        let mut message = Message::new(id, self.read_parts(&mut fields)?);
        message.metadata = fields.object_or_empty("metadata")?.0;
        message.extensions = fields.strings("extensions")?;
        message.references = fields.strings("referenceTaskIds")?;
        Ok(Incoming {
            message,
            role: fields.value("role").and_then(|role| self.role(&role)),
            context_id: fields.string("contextId")?,
            task_id: fields.string("taskId")?,
        })
    }

    pub(crate) fn read_artifact(self, mut fields: Fields) -> Result<Artifact, Malformed> {
        let id = fields.string("artifactId")?.unwrap_or_default();
        let mut artifact = Artifact::new(id, self.read_parts(&mut fields)?);
        artifact.name = fields.string("name")?;
        artifact.description = fields.string("description")?;
        artifact.metadata = fields.object_or_empty("metadata")?.0;
        artifact.extensions = fields.strings("extensions")?;
        Ok(artifact)
    }

    fn read_parts(self, holder: &mut Fields) -> Result<Vec<Part>, Malformed> {
        holder.objects("parts")?.into_iter().map(|part| self.read_part(part)).collect()
    }

    fn read_part(self, mut fields: Fields) -> Result<Part, Malformed> {
        // A null is a value like any other here, unless it stands beside some other content.
        let null_data = fields.0.get("data").is_some_and(Value::is_null);
        let (text, mut data) = (fields.text("text")?, fields.value("data"));
        let mut metadata = fields.object_or_empty("metadata")?.0;
        if self == Self::V03
            && let Some(wrapped) = data.as_mut().and_then(|data| data.get_mut("value"))
            && metadata.remove(WRAPPED_DATA) == Some(true.into())
        {
            data = Some(wrapped.take());
        }
        let (mut file, [bytes, url, media_type, name]) = match self {
            Self::V1 => (fields, ["raw", "url", "mediaType", "filename"]),
            Self::V03 => (fields.object_or_empty("file")?, ["bytes", "uri", "mimeType", "name"]),
        };
        let decode = |text: String| base64(&text).ok_or(Malformed::new(bytes, "must be base64"));
        let contents = [
            text.map(Content::Text),
            data.map(Content::Data),
            file.text(bytes)?.map(decode).transpose()?.map(Content::Bytes),
            file.string(url)?.map(Content::Url),
        ];
        let mut contents = contents.into_iter().flatten();
        let mut part = match (contents.next(), contents.next()) {
            (Some(content), None) => Part::new(content),
            (None, _) if null_data => Part::new(Content::Data(Value::Null)),
            _ => return Err(Malformed::new("parts", "must each hold one of text, data or a file")),
        };
        (part.media_type, part.name) = (file.string(media_type)?, file.string(name)?);
        part.metadata = metadata;
        Ok(part)
    }
}

/// Either alphabet, with or without padding.
fn base64(text: &str) -> Option<Vec<u8>> {
    const LOOSE: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let decode = |alphabet| GeneralPurpose::new(alphabet, LOOSE).decode(text).ok();
    decode(&alphabet::STANDARD).or_else(|| decode(&alphabet::URL_SAFE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Json;

    fn part(dialect: Dialect, json: Value) -> Result<Part, Malformed> {
        dialect.read_part(Fields::of("part", json).unwrap())
    }

    #[test]
    fn each_kind_of_part_survives_both_dialects() {
        for json in [
            json!({"text": "hi", "metadata": {"n": u64::MAX}}),
            json!({"data": {"big": i64::MIN, "half": 0.5}}),
            json!({"data": [1, "two"]}),
            json!({"data": null}),
            json!({"raw": "+/8=", "mediaType": "image/png", "filename": "a.png"}),
            json!({"url": "https://example.com/a", "filename": "a"}),
        ] {
            let read = part(Dialect::V1, json.clone()).unwrap();
            assert_eq!(json!(Json(Dialect::V1, &read)), json);
            assert_eq!(part(Dialect::V03, json!(Json(Dialect::V03, &read))), Ok(read));
        }
    }

    #[test]
    fn a_part_holds_exactly_one_thing() {
        let bytes = part(Dialect::V1, json!({"raw": "-_8", "text": null, "data": null}));
        assert_eq!(bytes.unwrap().content, Content::Bytes(vec![0xfb, 0xff]));
        for bad in
            [json!({}), json!({"text": "a", "url": "b"}), json!({"raw": "?"}), json!({"text": 1})]
        {
            assert!(part(Dialect::V1, bad.clone()).is_err(), "{bad}");
        }
    }
}
