//! Where settings come from. Flags beat the environment, which beats the file.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::files;

/// A value given on the command line: the setting's path, the flag's name, and the value.
pub(crate) type Flag = (String, &'static str, Option<String>);

#[derive(Default)]
pub(crate) struct Sources {
    /// The file's absolute path, if there is one.
    pub(crate) file: Option<PathBuf>,
    text: String,
    flags: Vec<Flag>,
    env: HashMap<String, String>,
    /// Each table that was read, with the settings that it could have.
    #[cfg(test)]
    pub(crate) asked_for: std::cell::RefCell<Vec<(String, &'static [&'static str])>>,
}

impl Sources {
    /// Reads the named file, or else `partywall.toml` if the working directory has one.
    pub(crate) fn read(file: Option<&Path>, flags: Vec<Flag>) -> anyhow::Result<Self> {
        let path = files::config_path(file)?;
        let in_file = match fs::read(&path) {
            Err(error) if file.is_none() && error.kind() == io::ErrorKind::NotFound => {
                Self::default()
            }
            bytes => {
                let text = bytes.map_err(Into::into).and_then(|bytes| files::decode(&bytes));
                let text = text.with_context(|| format!("cannot read {}", path.display()))?;
                Self::of_file(&path, &text)
            }
        };
        Ok(Self { flags, ..in_file }.with_environment())
    }

    /// A file's text alone. A string of several lines is the same whatever its line endings.
    pub(crate) fn of_file(path: &Path, text: &str) -> Self {
        Self { file: Some(path.to_owned()), text: text.replace("\r\n", "\n"), ..Self::default() }
    }

    pub(crate) fn with_environment(self) -> Self {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let env = env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        Self { env, ..self }
    }

    pub(super) fn parse(&self) -> anyhow::Result<Spanned<DeValue<'_>>> {
        // The parser's own report would quote the line, which may hold a token.
        let table = DeTable::parse(&self.text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            let column = self.quote(0..offset).chars().rev().take_while(|c| *c != '\n').count() + 1;
            // A pasted no-break space or curly quote is hard to see.
            let odd = self.quote(offset..self.text.len()).chars().next().filter(|c| !c.is_ascii());
            let found = odd.map_or(String::new(), |c| format!(" (found U+{:04X})", u32::from(c)));
            anyhow!("{}:{column}: {}{found}", self.place(offset), error.message())
        })?;
        Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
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
    pub(super) fn flagged_key(&self, table: &str) -> Option<&str> {
        let mut given = self.flags.iter().filter(|(.., value)| value.is_some());
        given.find_map(|(path, ..)| path.strip_prefix(table)?.strip_prefix('.')?.split('.').next())
    }

    /// `file:line` of a place in the file.
    pub(super) fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let file = self.file.as_deref().unwrap_or(files::DEFAULT_CONFIG.as_ref());
        format!("{}:{line}", file.display())
    }

    pub(super) fn quote(&self, span: Range<usize>) -> &str {
        self.text.get(span).unwrap_or_default()
    }
}

#[cfg(test)]
mod testing {
    impl super::Sources {
        pub(crate) fn of(text: &str, env: &[(&str, &str)]) -> Self {
            let env = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            Self { env, ..Self::of_file("/etc/agents/partywall.toml".as_ref(), text) }
        }
    }
}
