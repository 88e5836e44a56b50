//! Passes each piece of an artifact on once, whether it comes as more of it or as all of it again.

use std::collections::HashMap;

use crate::{
    content::{Artifact, Part, append_parts},
    output::ArtifactChunk,
};

/// The parts that have been passed on under each id, with neighbouring text joined.
#[derive(Default)]
pub struct SeenArtifacts(HashMap<String, Vec<Part>>);

impl SeenArtifacts {
    /// Whether any has had this id.
    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Notes an update. Clients refuse an appendix to nothing, so the first never is one.
    pub fn update(&mut self, mut chunk: ArtifactChunk) -> ArtifactChunk {
        chunk.append &= self.has(&chunk.artifact.id);
        let parts = self.0.entry(chunk.artifact.id.clone()).or_default();
        if !chunk.append {
            parts.clear();
        }
        append_parts(parts, &chunk.artifact.parts);
        chunk
    }

    /// For a reader who cannot take back what it has shown: what a chunk adds to that, and
    /// whether it is rather a new version.
    pub fn unseen(&mut self, chunk: ArtifactChunk) -> Option<(ArtifactChunk, bool)> {
        let was_seen = self.has(&chunk.artifact.id);
        let news =
            if chunk.append { self.update(chunk) } else { self.news(chunk.artifact, chunk.last)? };
        let is_revision = was_seen && !news.append;
        Some((news, is_revision))
    }

    /// What is new in an artifact as it now stands, if anything is.
    pub fn news(&mut self, mut artifact: Artifact, last: bool) -> Option<ArtifactChunk> {
        let mut now = Vec::new();
        append_parts(&mut now, &artifact.parts);
        let rest = self.0.get(&artifact.id).and_then(|known| rest(known, &now));
        self.0.insert(artifact.id.clone(), now);
        let append = rest.is_some();
        if let Some(rest) = rest {
            artifact.parts = Some(rest).filter(|rest| !rest.is_empty())?;
        }
        let mut chunk = ArtifactChunk::from(artifact);
        (chunk.append, chunk.last) = (append, last);
        Some(chunk)
    }
}

/// What follows `known` in `now`, if `now` begins with it.
fn rest(known: &[Part], now: &[Part]) -> Option<Vec<Part>> {
    let Some((last, before)) = known.split_last() else { return Some(now.to_vec()) };
    let (grown, after) = now.strip_prefix(before)?.split_first()?;
    let tail = match (last.as_text(), grown.as_text()) {
        (Some(known), Some(now)) => now.strip_prefix(known)?,
        _ => (last == grown).then_some("")?,
    };
    let mut tail = (!tail.is_empty()).then(|| Part::text(tail));
    tail.iter_mut().for_each(|tail| tail.media_type.clone_from(&grown.media_type));
    Some(tail.into_iter().chain(after.iter().cloned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_artifact_gives_only_what_is_new() {
        let artifact =
            |texts: &[&str]| Artifact::new("a", texts.iter().copied().map(Part::text).collect());
        let mut passed = SeenArtifacts::default();
        passed.update(artifact(&["on"]).into());
        let mut news = |texts| {
            passed.news(artifact(texts), false).map(|chunk| (chunk.append, chunk.artifact.parts))
        };
        assert_eq!(news(&["o", "n"]), None);
        assert_eq!(news(&["on", "e", " two"]), Some((true, vec![Part::text("e two")])));
        assert_eq!(news(&["three"]), Some((false, vec![Part::text("three")])));
    }

    #[test]
    fn text_parts_of_different_kinds_stay_apart() {
        let mut table = Part::text("a,b");
        table.media_type = Some("text/csv".into());
        let mut passed = SeenArtifacts::default();
        passed.news(Artifact::new("a", vec![Part::text("intro")]), false);
        let grown = Artifact::new("a", vec![Part::text("intro"), table.clone()]);
        assert_eq!(passed.news(grown, true).unwrap().artifact.parts, [table]);
    }
}
