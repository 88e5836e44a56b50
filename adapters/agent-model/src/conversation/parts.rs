//! A message's parts, as a model is shown them.

use base64::{Engine, prelude::BASE64_STANDARD};
use partywall_core::content::{Content, Part};

use super::tokens_in;

/// Providers charge about this for an image. A large file counts for more, to bound a request.
const TOKENS_PER_FILE: usize = 1500;
const FILE_BYTES_PER_TOKEN: usize = 256;

/// A part that holds a file's bytes.
pub(crate) struct File<'a> {
    /// In lower case, and without parameters.
    pub(crate) media_type: String,
    bytes: &'a [u8],
}

impl<'a> File<'a> {
    pub(crate) fn of(part: &'a Part) -> Option<Self> {
        let Content::Bytes(bytes) = &part.content else { return None };
        let given = part.media_type.as_deref().unwrap_or_default();
        let media_type = given.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        Some(Self { media_type, bytes })
    }

    /// Whether it is an image of a kind that providers take.
    pub(crate) fn is_image(&self) -> bool {
        matches!(&*self.media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
    }

    pub(crate) fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.bytes)
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }

    fn text(&self) -> Option<&'a str> {
        let is_text = self.media_type.starts_with("text/")
            || matches!(
                &*self.media_type,
                "application/json" | "application/xml" | "application/yaml"
            );
        is_text.then(|| str::from_utf8(self.bytes).ok()).flatten()
    }
}

/// The part in words, with a text file's content under its name.
pub(crate) fn in_words(part: &Part) -> String {
    let text = File::of(part).and_then(|file| file.text());
    text.map_or_else(|| part.describe(), |text| format!("{}\n{text}", part.describe()))
}

pub(super) fn tokens(part: &Part) -> usize {
    match File::of(part).filter(|file| file.text().is_none()) {
        Some(file) => TOKENS_PER_FILE.max(file.bytes.len() / FILE_BYTES_PER_TOKEN),
        None => tokens_in(&in_words(part)),
    }
}

/// Whether a model may be sent its bytes.
pub(super) fn is_binary(part: &Part) -> bool {
    File::of(part).is_some_and(|file| file.text().is_none())
}
