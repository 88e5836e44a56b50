//! Content blocks to the core's parts, and back without loss.

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::content::{Content, Metadata, Part};
use serde_json::{Value, json};

use crate::schema::{ContentBlock, EmbeddedResourceResource as Embedded};

/// Where in a part's metadata a block's other fields are kept, such as its annotations.
const REST: &str = "acp";

/// Why a block cannot be taken. The message is safe to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadBlock {
    #[error("its data is not base64")]
    NotBase64,
    /// An image or a sound claims to be something else.
    #[error("its mimeType does not fit its type")]
    WrongMediaType,
    /// It is from a later version of the protocol.
    #[error("its type is not known")]
    UnknownKind,
}

/// The part that a block stands for.
pub fn to_part(block: ContentBlock) -> Result<Part, BadBlock> {
    let (mut part, rest) = match block {
        ContentBlock::Text(b) => {
            (Part::text(b.text), json!({"annotations": b.annotations, "_meta": b.meta}))
        }
        // In the core a URI marks embedded context, which an image is not.
        ContentBlock::Image(b) => (
            media(&b.data, b.mime_type, "image/")?,
            json!({"annotations": b.annotations, "_meta": b.meta, "uri": b.uri}),
        ),
        ContentBlock::Audio(b) => (
            media(&b.data, b.mime_type, "audio/")?,
            json!({"annotations": b.annotations, "_meta": b.meta}),
        ),
        ContentBlock::Resource(b) => {
            let (part, inner) = embedded(b.resource)?;
            let inner = inner.map(|meta| json!({"_meta": meta}));
            (part, json!({"annotations": b.annotations, "_meta": b.meta, "resource": inner}))
        }
        ContentBlock::ResourceLink(b) => {
            let mut link = Part::new(Content::Url(b.uri));
            (link.name, link.media_type) = (Some(b.name), b.mime_type);
            let rest = json!({
                "annotations": b.annotations, "_meta": b.meta,
                "title": b.title, "description": b.description, "size": b.size,
            });
            (link, rest)
        }
        _ => return Err(BadBlock::UnknownKind),
    };
    let rest = present(rest);
    if !rest.is_empty() {
        part.metadata.insert(REST.into(), rest.into());
    }
    Ok(part)
}

/// The block that shows a part. What ACP has no block for becomes text.
pub fn to_block(part: &Part) -> ContentBlock {
    let Part { media_type, name, uri, .. } = part;
    let rest = part.metadata.get(REST).and_then(Value::as_object);
    let meta = rest.and_then(|rest| rest.get("resource")?.get("_meta"));
    let resource = |key: &str, body: &str, uri: &str| {
        let resource = json!({key: body, "uri": uri, "mimeType": media_type, "_meta": meta});
        json!({"type": "resource", "resource": resource})
    };
    let fields = match (&part.content, uri) {
        (Content::Text(text), Some(uri)) => resource("text", text, uri),
        (Content::Bytes(bytes), _) => {
            let data = BASE64_STANDARD.encode(bytes);
            let kind = ["image/", "audio/"].into_iter().find(|f| is_of(media_type.as_deref(), f));
            match (uri, kind) {
                (Some(uri), _) => resource("blob", &data, uri),
                (None, Some(kind)) => {
                    json!({"type": kind.trim_end_matches('/'), "data": data, "mimeType": media_type})
                }
                (None, None) => {
                    let uri = format!("attachment:{}", name.as_deref().unwrap_or(""));
                    resource("blob", &data, &uri)
                }
            }
        }
        (Content::Url(url), _) => {
            let name = name.as_ref().unwrap_or(url);
            json!({"type": "resource_link", "uri": url, "name": name, "mimeType": media_type})
        }
        _ => json!({"type": "text", "text": part.describe()}),
    };
    let mut block = rest.cloned().unwrap_or_default();
    block.extend(present(fields));
    serde_json::from_value(block.into()).unwrap_or_else(|_| part.describe().into())
}

fn media(data: &str, media_type: String, family: &str) -> Result<Part, BadBlock> {
    if !is_of(Some(&media_type), family) {
        return Err(BadBlock::WrongMediaType);
    }
    let mut part = bytes(data)?;
    part.media_type = Some(media_type);
    Ok(part)
}

fn embedded(resource: Embedded) -> Result<(Part, Option<Metadata>), BadBlock> {
    let (mut part, uri, media_type, meta) = match resource {
        Embedded::TextResourceContents(r) => (Part::text(r.text), r.uri, r.mime_type, r.meta),
        Embedded::BlobResourceContents(r) => (bytes(&r.blob)?, r.uri, r.mime_type, r.meta),
        _ => return Err(BadBlock::UnknownKind),
    };
    (part.uri, part.media_type) = (Some(uri), media_type);
    Ok((part, meta))
}

fn bytes(base64: &str) -> Result<Part, BadBlock> {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| BadBlock::NotBase64)?;
    Ok(Part::new(Content::Bytes(bytes)))
}

fn is_of(media_type: Option<&str>, family: &str) -> bool {
    let start = media_type.and_then(|media_type| media_type.get(..family.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(family))
}

/// An object's fields that are not null.
pub(crate) fn present(object: Value) -> Metadata {
    let Value::Object(mut fields) = object else { return Metadata::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(block: &Value) -> Result<Part, BadBlock> {
        to_part(serde_json::from_value(block.clone()).unwrap())
    }

    #[test]
    fn every_block_comes_back_as_itself() {
        for block in [
            json!({"type": "text", "text": "hi", "annotations": {"priority": 0.5}}),
            json!({"type": "image", "data": "AAE=", "mimeType": "image/png", "uri": "file:///a"}),
            json!({"type": "audio", "data": "AAE=", "mimeType": "audio/wav", "_meta": {"a": 1}}),
            json!({"type": "resource", "resource": {"uri": "file:///a", "text": "fn a() {}"}}),
            json!({"type": "resource", "resource": {"uri": "a:", "text": "", "_meta": {"a": 1}}}),
            json!({"type": "resource", "resource": {"uri": "a:", "blob": "AA==", "mimeType": "image/png"}}),
            json!({"type": "resource_link", "uri": "file:///a", "name": "a", "title": "A", "size": 3}),
        ] {
            assert_eq!(json!(to_block(&part(&block).unwrap())), block);
        }
    }

    #[test]
    fn bytes_must_be_base64_of_the_kind_that_they_claim() {
        let image = |data, mime| part(&json!({"type": "image", "data": data, "mimeType": mime}));
        assert_eq!(image("AA==", "IMAGE/png").unwrap().content, Content::Bytes(vec![0]));
        assert_eq!(image("not base64", "image/png"), Err(BadBlock::NotBase64));
        assert_eq!(image("AA==", "application/pdf"), Err(BadBlock::WrongMediaType));
    }

    #[test]
    fn parts_from_other_doors_have_a_block_whatever_their_metadata() {
        let mut data = Part::new(Content::Data(json!({"n": 1})));
        data.metadata.insert(REST.into(), json!({"type": "image", "annotations": 7}));
        assert_eq!(json!(to_block(&data)), json!({"type": "text", "text": r#"{"n":1}"#}));

        let mut file = Part::new(Content::Bytes(vec![0]));
        file.name = Some("a.pdf".into());
        let resource = json!({"uri": "attachment:a.pdf", "blob": "AA=="});
        assert_eq!(json!(to_block(&file))["resource"], resource);
    }
}
