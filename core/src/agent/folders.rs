//! The port for work folders, where an agent keeps each owner's files.

use std::{io, path::PathBuf, pin::Pin, str::FromStr};

use async_trait::async_trait;
use tokio::io::AsyncRead;

use crate::principal::Principal;

const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 2048;

/// A file's bytes, as they come.
pub type FileBytes = Pin<Box<dyn AsyncRead + Send>>;

/// An agent's work folders, one for each owner. What is in one was made by a program that is not
/// trusted, so nothing in it may lead a method elsewhere.
#[async_trait]
pub trait Folders: Send + Sync {
    /// Where the agent finds this owner's.
    fn path(&self, owner: &Principal) -> PathBuf;

    /// Whether anything has made it yet.
    async fn exists(&self, owner: &Principal) -> bool;

    /// A file or a folder. The work folder itself is empty until it is made.
    async fn open(&self, owner: &Principal, path: &FilePath) -> Result<Opened, FileError>;

    /// Stores or replaces a file, whole or not at all. `size` is what the sender declared.
    async fn store(
        &self,
        owner: &Principal,
        path: &FilePath,
        size: Option<u64>,
        bytes: FileBytes,
    ) -> Result<(), FileError>;

    /// Stores a file unless its path is taken. Returns whether the path now holds these bytes.
    async fn store_new(
        &self,
        owner: &Principal,
        path: &FilePath,
        bytes: &[u8],
    ) -> Result<bool, FileError>;

    /// Removes a file, or a folder that is empty.
    async fn remove(&self, owner: &Principal, path: &FilePath) -> Result<(), FileError>;
}

/// A path within a work folder. It has only plain names, so by itself it cannot lead out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FilePath(Vec<String>);

/// What is at a path.
pub enum Opened {
    /// A file, with its size.
    File(u64, FileBytes),
    /// A folder's entries by name, and whether it has more than can be listed.
    Folder(Vec<FolderEntry>, bool),
}

/// A file or a folder within a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct FolderEntry {
    /// Its name there.
    pub name: String,
    /// In bytes, and 0 for a folder.
    pub size: u64,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// Why nothing was done with a file. Every message is safe to show, and no source is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// It is missing, or out of reach.
    #[error("File not found")]
    NotFound,
    /// The agent keeps no files for that owner.
    #[error("No such work folder")]
    NoFolder,
    /// The path cannot be used, for this reason.
    #[error("{0}")]
    Invalid(&'static str),
    /// The caller may not, for this reason.
    #[error("{0}")]
    Forbidden(&'static str),
    /// What is there does not allow it, for this reason.
    #[error("{0}")]
    InTheWay(&'static str),
    /// It would take the folder past this many MiB.
    #[error("The file does not fit in the work folder (disk_mb = {0})")]
    Full(u64),
    /// Its sender stopped before the end.
    #[error("The file was cut short")]
    CutShort,
    /// The system failed.
    #[error("The work folder cannot be used")]
    Failed(#[source] io::Error),
}

impl FilePath {
    /// Its names, from the outermost. The work folder itself has none.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// Coding agents read their settings from such files, and those can switch asking off.
    pub(crate) fn may_hold_settings(&self) -> bool {
        self.0
            .iter()
            .any(|it| it.starts_with('.') || it.to_lowercase().starts_with("opencode.json"))
    }
}

impl FromStr for FilePath {
    type Err = FileError;

    /// Names between slashes, with one more slash at the end if need be.
    fn from_str(text: &str) -> Result<Self, FileError> {
        let names = Vec::from_iter(text.split_terminator('/').map(str::to_owned));
        if names.iter().any(|name| matches!(&**name, "" | "." | "..") || name.contains('\0')) {
            Err(FileError::Invalid("A path has only names, with one slash between them"))
        } else if text.len() > MAX_PATH_BYTES || names.iter().any(|it| it.len() > MAX_NAME_BYTES) {
            Err(FileError::Invalid("A name has at most 255 bytes, and a path 2,048"))
        } else {
            Ok(Self(names))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_only_plain_names() {
        let names = |text: &str| text.parse::<FilePath>().ok().map(|path| path.0.join("|"));
        for (text, expected) in [("", ""), ("a/", "a"), ("a b/..c/é", "a b|..c|é")] {
            assert_eq!(names(text).unwrap(), expected);
        }
        for bad in ["/", "/a", "a//b", "a/../b", "./a", "a\0", &"x".repeat(256), &"x/".repeat(1025)]
        {
            assert_eq!(names(bad), None, "{bad}");
        }
    }
}
