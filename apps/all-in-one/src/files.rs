//! Where the program's files are, and how they are read and made.

use std::{
    env,
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

pub(crate) const DEFAULT_CONFIG: &str = "partywall.toml";

/// The absolute path of the named file, or else of `partywall.toml` in the working directory.
pub(crate) fn config_path(file: Option<&Path>) -> io::Result<PathBuf> {
    path::absolute(expand_home(file.unwrap_or(DEFAULT_CONFIG.as_ref())))
}

/// Where the default store and the first user's token are kept.
pub(crate) fn data_folder() -> anyhow::Result<PathBuf> {
    let folder = dirs::data_local_dir().context("there is no home folder to keep data in")?;
    Ok(folder.join("partywall"))
}

/// An editor starts `partywall acp` in her project, which is no place for our folders.
pub(crate) fn editor_work_root() -> anyhow::Result<PathBuf> {
    Ok(canonical(&data_folder()?).join("work"))
}

pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let below_home = path.strip_prefix("~").ok().zip(env::home_dir());
    below_home.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// The path with its links followed, or as it is if nothing is there yet.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// UTF-8, unless a byte-order mark says otherwise, as it does after PowerShell's `>`.
pub(crate) fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let before = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER);
    let line = before.filter(|c| *c == '\n').count() + 1;
    ensure!(!is_malformed, "line {line} is not {}: save the file as UTF-8", encoding.name());
    Ok(text.into_owned())
}

/// Makes a file that only its owner can read, whole or not at all. `false` if it was there already.
pub(crate) fn create_private(file: &Path, text: &str) -> io::Result<bool> {
    let mut new = NamedTempFile::new_in(folder_of(file))?;
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    match new.persist_noclobber(file) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        outcome => Ok(outcome.is_ok()),
    }
}
