//! Keeps a remote agent's ids from our callers.

use partywall_core::content::{Artifact, Metadata};
use serde_json::Value;

/// An id shorter than this, such as `1`, is also part of much else.
const SHORTEST_HIDDEN_ID: usize = 8;

/// Replaces a remote id in all that agents build from it: every label, but no content.
pub(crate) fn hide_id(artifact: &mut Artifact, remote_id: &str, stand_in: &str) {
    fn hide_in_fields(fields: &mut Metadata, hide: &impl Fn(&mut String)) {
        for (mut key, mut value) in std::mem::take(fields) {
            hide(&mut key);
            hide_in_value(&mut value, hide);
            fields.insert(key, value);
        }
    }
    fn hide_in_value(value: &mut Value, hide: &impl Fn(&mut String)) {
        match value {
            Value::String(text) => hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| hide_in_value(item, hide)),
            Value::Object(fields) => hide_in_fields(fields, hide),
            _ => {}
        }
    }
    if remote_id.len() >= SHORTEST_HIDDEN_ID {
        let hide = |text: &mut String| *text = text.replace(remote_id, stand_in);
        let Artifact { id, name, description, parts, metadata, .. } = artifact;
        [id].into_iter().chain(name).chain(description).for_each(hide);
        hide_in_fields(metadata, &hide);
        for part in parts {
            part.name.iter_mut().for_each(hide);
            hide_in_fields(&mut part.metadata, &hide);
        }
    }
}

#[cfg(test)]
mod tests {
    use partywall_core::content::Part;

    use super::*;

    #[test]
    fn a_remote_id_is_hidden_in_every_label() {
        let mut part = Part::text("content");
        part.name = Some("remote-id.txt".into());
        part.metadata
            .insert("of remote-id".into(), serde_json::json!([{"remote-id": "remote-id"}]));
        let mut artifact = Artifact::new("remote-id-1", vec![part]);
        (artifact.name, artifact.description) =
            (Some("remote-id".into()), Some("remote-id".into()));
        hide_id(&mut artifact, "remote-id", "ours");
        assert_eq!(format!("{artifact:?}").matches("ours").count(), 7);
    }
}
