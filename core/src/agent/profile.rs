//! How an agent is presented, and what it takes.

use std::time::Duration;

use serde::Deserialize;

use crate::{
    audience::Audience,
    content::{Content, Part},
    usage::Price,
};

/// How one agent is presented and run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// What routes call it. Its tasks and sessions are stored under this.
    pub key: String,
    /// What it calls itself.
    pub name: String,
    /// A name for people.
    pub title: Option<String>,
    /// What it does.
    pub description: Option<String>,
    /// Its version.
    pub version: String,
    /// What it takes besides text, data and links.
    pub accepts: Accepts,
    /// How long a turn may run, not counting waits for approval.
    pub turn_timeout: Duration,
    /// Whether a running turn is taken up after a restart or a crash, if its agent [can](super::Agent::resumes).
    pub resume: bool,
    /// Who may use it. To anyone else it does not exist.
    pub access: Audience,
    /// What its tokens cost.
    pub price: Price,
}

impl Profile {
    /// Whether someone who has not signed in may learn that it exists.
    pub fn is_for_everyone(&self) -> bool {
        self.access == Audience::Everyone
    }
}

impl From<&str> for Profile {
    fn from(key: &str) -> Self {
        Self {
            key: key.to_owned(),
            name: key.to_owned(),
            title: None,
            description: None,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            accepts: Accepts::default(),
            turn_timeout: Duration::from_secs(3600),
            resume: true,
            access: Audience::Everyone,
            price: Price::default(),
        }
    }
}

/// The attachments that an agent takes. By default: images and embedded context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Accepts {
    /// Images.
    pub image: bool,
    /// Audio.
    pub audio: bool,
    /// Documents, and resources that an editor embeds under their URI.
    pub embedded_context: bool,
    /// Any other file too, since it has a work folder to find that in.
    #[serde(skip)]
    pub(crate) saved_files: bool,
}

const DOCUMENTS: [&str; 15] = [
    "text/*",
    "application/json",
    "application/pdf",
    "application/xml",
    "application/yaml",
    "application/rtf",
    "application/msword",
    "application/vnd.ms-excel",
    "application/vnd.ms-powerpoint",
    "application/vnd.oasis.opendocument.presentation",
    "application/vnd.oasis.opendocument.spreadsheet",
    "application/vnd.oasis.opendocument.text",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
];

impl Default for Accepts {
    fn default() -> Self {
        Self { image: true, audio: false, embedded_context: true, saved_files: false }
    }
}

impl Accepts {
    /// The media types of the files that it takes. A pattern may end in `/*`.
    pub fn media_types(&self) -> impl Iterator<Item = &'static str> {
        self.types_shown().chain(self.saved_files.then_some("*/*"))
    }

    /// Whether the agent takes this part.
    pub fn admits(&self, part: &Part) -> bool {
        self.is_shown(part) || (self.saved_files && matches!(part.content, Content::Bytes(_)))
    }

    fn types_shown(&self) -> impl Iterator<Item = &'static str> {
        let documents = DOCUMENTS.map(|pattern| (pattern, self.embedded_context));
        let all = [("image/*", self.image), ("audio/*", self.audio)].into_iter().chain(documents);
        all.filter_map(|(pattern, taken)| taken.then_some(pattern))
    }

    /// Whether the agent is given the part itself.
    pub(crate) fn is_shown(&self, part: &Part) -> bool {
        match part.content {
            Content::Text(_) | Content::Bytes(_) if part.uri.is_some() => self.embedded_context,
            Content::Bytes(_) => {
                let given = part.media_type.as_deref().unwrap_or_default().to_ascii_lowercase();
                let given = given.split(';').next().unwrap_or_default().trim();
                self.types_shown().any(|pattern| match pattern.strip_suffix('*') {
                    Some(family) => given.starts_with(family),
                    None => given == pattern,
                })
            }
            Content::Text(_) | Content::Data(_) | Content::Url(_) => true,
        }
    }
}

/// Something that an agent says it can do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its id.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// What it is.
    pub description: String,
    /// Keywords.
    pub tags: Vec<String>,
    /// Things to ask.
    pub examples: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(media_type: &str) -> Part {
        Part { media_type: Some(media_type.into()), ..Part::new(Content::Bytes(vec![0])) }
    }

    #[test]
    fn files_are_taken_by_media_type_and_resources_by_their_uri() {
        let usual = Accepts::default();
        for taken in [
            "image/png",
            "IMAGE/JPEG",
            "text/csv; charset=utf-8",
            "application/pdf",
            "application/vnd.ms-excel",
        ] {
            assert!(usual.admits(&file(taken)), "{taken}");
        }
        for refused in ["audio/wav", "video/mp4", "application/pdfx", ""] {
            assert!(!usual.admits(&file(refused)), "{refused}");
        }
        let resource = Part { uri: Some("file:///a.bin".into()), ..file("video/mp4") };
        let plain = Accepts { image: false, audio: true, embedded_context: false, ..usual };
        assert!(usual.admits(&resource) && !plain.admits(&resource));
        assert!(plain.admits(&file("audio/wav")) && !plain.admits(&file("image/png")));
    }
}
