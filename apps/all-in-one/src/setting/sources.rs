//! Where settings come from. Flags beat the environment, which beats the file.

use std::{
    collections::HashMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Node, Saved, lookalikes};

const DEFAULT_FILE: &str = "partywall.toml";

/// A value given on the command line: the setting's path, the flag's name, and the value.
pub(crate) type Flag = (&'static str, &'static str, Option<String>);

pub(crate) struct Sources {
    /// The file's absolute path, if there is one.
    pub(super) file: Option<PathBuf>,
    text: String,
    flags: Vec<Flag>,
    env: HashMap<String, String>,
}

impl Sources {
    /// Reads the named file, or else `partywall.toml` if the working directory has one.
    pub(crate) fn read(file: Option<&Path>, flags: Vec<Flag>) -> anyhow::Result<Self> {
        let path = path_of(file)?;
        let (path, text) = match fs::read(&path) {
            Err(error) if file.is_none() && error.kind() == io::ErrorKind::NotFound => {
                (None, String::new())
            }
            bytes => {
                let text = bytes.map_err(Into::into).and_then(|bytes| Saved::decode(&bytes));
                let text = text.with_context(|| format!("cannot read {}", path.display()))?;
                (Some(path), text.plain())
            }
        };
        Ok(Self::new(path, text, flags))
    }

    pub(super) fn new(file: Option<PathBuf>, text: String, flags: Vec<Flag>) -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let env = env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        Self { file, text, flags, env }
    }

    #[cfg(test)]
    pub(crate) fn of(text: &str, env: &[(&str, &str)]) -> Self {
        let env =
            env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        Self {
            file: Some("/etc/agents/partywall.toml".into()),
            text: text.into(),
            flags: vec![],
            env,
        }
    }

    /// Parses the file, and hands `read` the root of all settings.
    pub(crate) fn with_root<T>(
        &self,
        read: impl FnOnce(Node) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        // The parser's own report would quote the line, which may hold a token.
        let table = DeTable::parse(&self.text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            let cause = lookalikes::blame(&self.text, offset);
            anyhow!("{}: {}", self.place(offset), cause.as_deref().unwrap_or(error.message()))
        })?;
        read(Node::root(self, &Spanned::new(0..0, DeValue::Table(table.into_inner()))))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }

    /// The flag or variable that sets `path`: its name as it was given, and its value.
    pub(super) fn overriding(&self, path: &str) -> Option<(&str, &str)> {
        let flag = self.flags.iter().find(|(setting, ..)| *setting == path);
        let bare = path.to_ascii_uppercase().replace(['.', '-'], "_");
        let variable =
            |name: &str| self.env.get_key_value(name).map(|(name, value)| (&**name, &**value));
        flag.and_then(|(_, name, value)| Some((*name, value.as_deref()?)))
            .or_else(|| variable(&format!("PARTYWALL_{bare}")))
            .or_else(|| variable(&bare))
    }

    /// The key in `table` under which a flag sets something, if one does.
    pub(super) fn flagged_key(&self, table: &str) -> Option<&'static str> {
        let mut given = self.flags.iter().filter(|(.., value)| value.is_some());
        given.find_map(|(path, ..)| path.strip_prefix(table)?.strip_prefix('.')?.split('.').next())
    }

    /// `file:line` of a place in the file.
    pub(super) fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.file.as_deref().unwrap_or(DEFAULT_FILE.as_ref()).display())
    }

    pub(super) fn quote(&self, value: &Spanned<DeValue>) -> &str {
        self.text.get(value.span()).unwrap_or_default()
    }
}

/// The absolute path of the named file, or else of `partywall.toml` in the working directory.
pub(crate) fn path_of(file: Option<&Path>) -> io::Result<PathBuf> {
    std::path::absolute(expand_home(file.unwrap_or(DEFAULT_FILE.as_ref())))
}

pub(super) fn expand_home(path: &Path) -> PathBuf {
    let below_home = path.strip_prefix("~").ok().zip(env::home_dir());
    below_home.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}
