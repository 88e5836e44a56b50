//! The origin extension, by which an agent passes on what the person actually said.

use partywall_core::{agent::Origin, content::Metadata};
use serde_json::json;

pub const URI: &str = "https://ss7172.github.io/graph-agents-cli/a2a/ext/origin/v1";

/// Removes the extension's metadata, so that it is never stored, and reads it if it is well formed.
pub fn take(metadata: &mut Metadata) -> Option<Origin> {
    let extension = metadata.remove(URI)?;
    let given = extension.get("origin")?;
    let hops = u64::try_from(crate::fields::integer(given.get("hops")?)?).ok()?;
    let mut origin = Origin::new(given.get("text")?.as_str()?, hops);
    let truncated = given.get("truncated").filter(|flag| !flag.is_null());
    origin.truncated |= truncated.map_or(Some(false), |flag| flag.as_bool())?;
    Some(origin)
}

pub fn put(metadata: &mut Metadata, origin: &Origin) {
    let Origin { text, truncated, hops, .. } = origin;
    let extension = json!({ "origin": { "text": text, "truncated": truncated, "hops": hops } });
    metadata.insert(URI.to_owned(), extension);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_cut_to_size_and_removed_even_when_malformed() {
        let mut metadata = Metadata::new();
        let given = json!({"text": "é".repeat(4001), "hops": 2.0, "truncated": null});
        metadata.insert(URI.into(), json!({ "origin": given }));
        let origin = take(&mut metadata).unwrap();
        assert_eq!((origin.text.chars().count(), origin.truncated, origin.hops), (4000, true, 2));

        metadata.insert(URI.into(), json!({"origin": {"text": 7, "hops": 1}}));
        assert_eq!((take(&mut metadata), metadata.len()), (None, 0));
    }
}
