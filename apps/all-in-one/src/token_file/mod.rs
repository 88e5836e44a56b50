//! Reads and edits the tokens in a configuration file.
//!
//! Only `[auth]` is read: the rest may need variables that only the server has.

mod edit;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use partywall_auth::TokenDigest;
use partywall_core::identity::{Name, Principal};
use tempfile::NamedTempFile;

use crate::{
    config::auth::{Secret, read_listed},
    files::{self, canonical, folder_of},
    setting::{Node, Sources},
};

pub(crate) struct TokenFile {
    pub(crate) path: PathBuf,
    pub(crate) tokens: Vec<Listed>,
    pub(crate) allowed_actors: Vec<Name>,
    /// With a line feed for each line ending.
    text: String,
    line_ending: &'static str,
    /// Without it, Windows would not take the file for UTF-8.
    byte_order_mark: &'static str,
}

pub(crate) struct Listed {
    /// Names the token without giving it away.
    pub(crate) id: String,
    pub(crate) principal: Principal,
}

impl TokenFile {
    /// A file that does not exist lists nobody.
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.with_context(unreadable)?,
        };
        let text = files::decode(&bytes).with_context(unreadable)?;
        let mut file = Self {
            path: path.to_owned(),
            tokens: Vec::new(),
            allowed_actors: Vec::new(),
            text: String::new(),
            line_ending: if text.contains("\r\n") { "\r\n" } else { "\n" },
            byte_order_mark: encoding_rs::Encoding::for_bom(&bytes).map_or("", |_| "\u{feff}"),
        };
        file.set_text(text.replace("\r\n", "\n")).map(|()| file)
    }

    /// Keeps other editors waiting until it is dropped. The folder is locked, since the file is
    /// replaced.
    pub(crate) fn lock(path: &Path) -> anyhow::Result<File> {
        let folder = File::open(folder_of(&canonical(path)));
        let locked = folder.and_then(|folder| folder.lock().map(|()| folder));
        locked.with_context(|| format!("cannot write {}", path.display()))
    }

    fn set_text(&mut self, text: String) -> anyhow::Result<()> {
        let sources = Sources::of_file(&self.path, &text).with_environment();
        let (actors, tokens) =
            Node::with_root(&sources, |root| Ok(read_listed(&root.at("auth"))?))?;
        self.tokens = tokens.into_iter().map(Listed::new).collect();
        (self.allowed_actors, self.text) = (actors, text);
        Ok(())
    }

    pub(crate) fn add(&mut self, digest: TokenDigest, who: &Principal) -> anyhow::Result<()> {
        let tenant = Some(who.tenant()).filter(|tenant| *tenant != Principal::local().tenant());
        let names = [("subject", Some(who.subject())), ("actor", who.actor()), ("tenant", tenant)];
        let names = names.into_iter().filter_map(|(key, name)| Some((key, name?.to_string())));
        let entry = names.chain([("sha256", digest.to_string())]).collect();
        self.apply(edit::with_entry(&self.text, entry), self.tokens.len() + 1)
    }

    pub(crate) fn remove(&mut self, index: usize) -> anyhow::Result<()> {
        self.apply(edit::without_entry(&self.text, index), self.tokens.len().saturating_sub(1))
    }

    /// The edit is read back, so that no token is lost to a layout that it did not foresee.
    fn apply(&mut self, edited: Option<String>, expected: usize) -> anyhow::Result<()> {
        ensure!(
            edited.is_some_and(|text| self.set_text(text).is_ok()) && self.tokens.len() == expected,
            "{} is unchanged: write `auth` as an [auth] table, and each token as an \
             [[auth.tokens]] entry",
            self.path.display()
        );
        Ok(())
    }

    /// Replaces the file in one step, if `confirm` succeeds once the new one is on disk. It has the
    /// old file's owner and mode, or is private if there was none.
    pub(crate) fn save(&self, confirm: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let unwritable = || format!("cannot write {}", self.path.display());
        // A link is followed, and so stays a link.
        let target = canonical(&self.path);
        let new = self.write_beside(&target).with_context(unwritable)?;
        confirm()?;
        let replaced = new.persist(&target).map_err(|failed| failed.error);
        replaced.and_then(|_| File::open(folder_of(&target))?.sync_all()).with_context(unwritable)
    }

    fn write_beside(&self, target: &Path) -> anyhow::Result<NamedTempFile> {
        let mut new = NamedTempFile::new_in(folder_of(target))?;
        write!(new, "{}{}", self.byte_order_mark, self.text.replace('\n', self.line_ending))?;
        if let Ok(old) = fs::metadata(target) {
            ensure!(old.is_file(), "it is not a regular file");
            fchown(&new, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
            new.as_file().set_permissions(old.permissions())?;
        }
        new.as_file().sync_all()?;
        Ok(new)
    }
}

impl Listed {
    fn new((secret, principal): (Secret, Principal)) -> Self {
        let id = match secret {
            Secret::Digest(digest) => Self::id_of(digest),
            Secret::Variable(name) => format!("env:{name}"),
        };
        Self { id, principal }
    }

    pub(crate) fn id_of(digest: TokenDigest) -> String {
        format!("{:.12}", digest.to_string())
    }
}
