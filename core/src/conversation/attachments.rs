//! A message's files, once they have been saved in a work folder.

use serde::{Deserialize, Serialize};
use serde_json::json;
use unicode_normalization::char::is_combining_mark;

use crate::{
    content::{Content, Message, Part},
    output::Output,
};

/// In one message.
pub(crate) const MAX_FILES: usize = 100;

const FOLDER: &str = "attachments";
/// Leaves room for a number and an extension in the 255 bytes of a name.
const STEM_BYTES: usize = 200;
const EXTENSION_BYTES: usize = 16;

/// Where one of a message's files is. A turn keeps these in a note, which is a stored format.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// The index of its part, unless it is from an earlier message that was imported.
    pub(crate) part: Option<usize>,
    pub(crate) path: String,
    /// Whether the agent is given its bytes as well.
    pub(crate) is_shown: bool,
}

impl Saved {
    pub(crate) fn note(all: &[Self]) -> Output {
        Output::Note(json!({ "saved_attachments": all }))
    }

    pub(crate) fn noted_in(output: &[Output]) -> Option<Vec<Self>> {
        output.iter().find_map(|output| match output {
            Output::Note(note) => Vec::deserialize(note.get("saved_attachments")?).ok(),
            _ => None,
        })
    }

    /// Makes the message say where its files are.
    pub(crate) fn tell(all: &[Self], message: &mut Message) {
        for Self { part, path, is_shown } in all {
            let told = Part::text(format!("[An attachment is saved as {path}]"));
            match part.and_then(|part| message.parts.get_mut(part)).filter(|_| !is_shown) {
                Some(file) => *file = told,
                None => message.parts.push(told),
            }
        }
    }
}

/// A part's bytes if it is a file. An editor sends a text file as text, under its URI.
pub(crate) fn bytes_of(part: &Part) -> Option<&[u8]> {
    match &part.content {
        Content::Bytes(bytes) => Some(bytes),
        Content::Text(text) if part.uri.is_some() => Some(text.as_bytes()),
        _ => None,
    }
}

/// The paths that a file may take, in the order to try them.
pub(crate) fn paths_for(part: &Part) -> impl Iterator<Item = String> + use<> {
    let given = part.name.as_deref().or(part.uri.as_deref()).unwrap_or_default();
    let given = given.rsplit(['/', '\\']).next().unwrap_or_default();
    // An agent will put it in commands, and people will read it.
    let is_plain =
        |it: char| it.is_alphanumeric() || is_combining_mark(it) || " .,_-+=@".contains(it);
    let name = String::from_iter(given.chars().map(|it| if is_plain(it) { it } else { '_' }));
    let name = name.trim_start_matches(['.', '-', ' ']).trim_end_matches(['.', ' ']);
    let subtype = part.media_type.as_deref().and_then(|it| it.split(['/', ';', '+']).nth(1));
    let subtype = subtype.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let (stem, extension) = match name.rsplit_once('.') {
        _ if name.is_empty() => ("file", subtype),
        Some((stem, extension)) if extension.len() <= EXTENSION_BYTES => (stem, Some(extension)),
        _ => (name, None),
    };
    let stem = stem[..stem.floor_char_boundary(STEM_BYTES)].to_owned();
    let extension = extension.filter(|it| (1..=EXTENSION_BYTES).contains(&it.len()));
    let extension = extension.map(|it| format!(".{it}")).unwrap_or_default();
    (1..).map(move |number| match number {
        1 => format!("{FOLDER}/{stem}{extension}"),
        _ => format!("{FOLDER}/{stem}-{number}{extension}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_kept_as_far_as_that_is_safe() {
        let paths = |name: &str| {
            let mut file = Part::new(Content::Bytes(Vec::new()));
            (file.name, file.media_type) = (Some(name.into()), Some("image/png".into()));
            paths_for(&file).map(|path| path.replace("attachments/", ""))
        };
        for (name, expected) in [
            ("Q3 cafe\u{301} 報告.xlsx", "Q3 cafe\u{301} 報告.xlsx"),
            ("हिन्दी ข้อมูล.txt", "हिन्दी ข้อมูล.txt"),
            ("../../.bashrc", "bashrc"),
            ("C:\\Users\\a\\-rf", "rf"),
            ("$(id)`;\n\u{202e}.sh", "__id_____.sh"),
            ("..", "file.png"),
            (&"é".repeat(400), &"é".repeat(100)),
        ] {
            assert_eq!(paths(name).next().unwrap(), expected);
        }
        assert_eq!(paths("a.tar.gz").nth(1).unwrap(), "a.tar-2.gz");
    }
}
