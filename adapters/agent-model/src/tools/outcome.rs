//! What a tool returned, as text and images.

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::content::{Content, Part};
use rmcp::model::CallToolResult;
use serde_json::{Map, Value, json};

use crate::conversation::parts::File;

/// Anthropic takes 5 MB of base64.
const MAX_IMAGE_BYTES: usize = 3_700_000;

/// The result's text, cut at `max_bytes`, and its images. It is an error if the tool said so.
pub(super) fn read(
    result: &CallToolResult,
    max_bytes: usize,
) -> Result<(String, Vec<Part>), String> {
    let blocks = Vec::from_iter(result.content.iter().map(|block| json!(block)));
    let mut texts =
        Vec::from_iter(blocks.iter().map(in_words).filter(|text| !text.trim().is_empty()));
    let is_new = |structured: &&Value| !repeats(structured, &texts, &blocks);
    texts.extend(result.structured_content.as_ref().filter(is_new).map(Value::to_string));
    let text =
        cut(if texts.is_empty() { "(no output)".into() } else { texts.join("\n") }, max_bytes);
    if result.is_error == Some(true) {
        Err(text)
    } else {
        Ok((text, blocks.iter().filter_map(image).collect()))
    }
}

/// Many servers give the same as text too, and some only wrap that in a field.
fn repeats(structured: &Value, texts: &[String], blocks: &[Value]) -> bool {
    let only = structured.as_object().filter(|fields| fields.len() == 1);
    [structured].into_iter().chain(only.into_iter().flat_map(Map::values)).any(|value| {
        let is_it = |text: &String| value == text || text.parse().ok().as_ref() == Some(value);
        texts.iter().any(is_it) || (!blocks.is_empty() && *value == json!(blocks))
    })
}

fn image(block: &Value) -> Option<Part> {
    let inner = block.get("resource").unwrap_or(block);
    let bytes = BASE64_STANDARD.decode(inner["data"].as_str().or(inner["blob"].as_str())?).ok();
    let mut part = Part::new(Content::Bytes(
        bytes.filter(|bytes| (1..=MAX_IMAGE_BYTES).contains(&bytes.len()))?,
    ));
    part.media_type = inner["mimeType"].as_str().map(Into::into);
    File::of(&part)?.is_image().then_some(part)
}

pub(super) fn cut(text: String, max_bytes: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(max_bytes));
    if rest.is_empty() { text } else { format!("{kept}\n[{} more bytes are left out]", rest.len()) }
}

/// Text as it is; an image, a sound or a link by its name.
fn in_words(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    let labels = [&block["type"], &inner["uri"], &inner["mimeType"]];
    let named = || labels.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    inner["text"].as_str().map_or_else(|| format!("[{}]", named()), str::to_owned)
}
