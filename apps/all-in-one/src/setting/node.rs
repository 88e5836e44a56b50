//! One setting or table, which knows where it was set and can say so in an error.

use std::{
    collections::BTreeMap,
    fmt::Display,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use partywall_auth::TokenDigest;
use partywall_core::agent::InvalidSetting;
use serde::de::{DeserializeOwned, DeserializeSeed};
use toml::{Spanned, de::DeValue};

use super::{Result, SettingError, Sources};
use crate::files::expand_home;

/// A value under any of these names is never shown.
const SECRET_NAMES: [&str; 8] =
    ["client_secret", "token", "tokens", "proxy_secret", "api_key", "headers", "env", "keys"];

#[derive(Clone)]
pub(crate) struct Node<'a> {
    pub(super) sources: &'a Sources,
    pub(super) path: String,
    pub(super) in_file: Option<&'a Spanned<DeValue<'a>>>,
    /// Keys of this table that are read apart from it. `None` stands for any.
    pub(super) others: Option<&'static [&'static str]>,
}

impl<'a> Node<'a> {
    /// Parses the file, and hands `read` the root of all settings.
    pub(crate) fn with_root<T>(
        sources: &Sources,
        read: impl FnOnce(Node) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let tree = sources.parse()?;
        read(Node { sources, path: String::new(), in_file: Some(&tree), others: Some(&[]) })
    }

    /// The setting or table under `key`, whether or not it is set.
    pub(crate) fn at(&self, key: &str) -> Self {
        let path =
            if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        self.child(path, self.in_file.and_then(|table| table.get_ref().get(key)))
    }

    /// The items of a list in the file.
    pub(crate) fn items(&self) -> Vec<Self> {
        let items = self.in_file.and_then(|list| list.get_ref().as_array()).into_iter().flatten();
        let node = |(n, item)| self.child(format!("{}[{n}]", self.path), Some(item));
        items.enumerate().map(node).collect()
    }

    /// The keys of a table in the file.
    pub(super) fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let table = self.in_file.and_then(|table| table.get_ref().as_table());
        table.into_iter().flat_map(|table| table.keys()).map(|key| key.get_ref().as_ref())
    }

    /// The keys of a table in the file, and one that only flags have given it.
    pub(crate) fn keys_with_flagged(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let flagged = self.sources.flagged_key(&self.path);
        self.keys().chain(flagged.filter(|flagged| self.keys().all(|key| key != *flagged)))
    }

    /// Each setting that the file gives under this one, by its path, with a digest of its value.
    pub(crate) fn written(&self) -> BTreeMap<String, TokenDigest> {
        let Some(value) = self.in_file.map(Spanned::get_ref) else { return BTreeMap::new() };
        let inner = Vec::from_iter(self.keys().map(|key| self.at(key)).chain(self.items()));
        if inner.is_empty() && !value.is_table() && self.overridden().is_none() {
            let text = value.as_str().map_or_else(|| format!("{value:?}"), Into::into);
            return [(self.path.clone(), TokenDigest::of(text))].into();
        }
        inner.iter().flat_map(Self::written).collect()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.in_file.is_some() || self.overridden().is_some()
    }

    fn child(&self, path: String, in_file: Option<&'a Spanned<DeValue<'a>>>) -> Self {
        Self { sources: self.sources, path, in_file, others: Some(&[]) }
    }

    /// Reads it as `T`. A key that `T` does not have is an error.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.read_with(PhantomData)
    }

    /// Reads a list, for which one item alone may stand. It is empty only if it is not set.
    pub(crate) fn one_or_more<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        if !self.is_set() {
            return Ok(Vec::new());
        }
        if self.overridden().is_none() && self.in_file.is_some_and(|it| !it.get_ref().is_array()) {
            return Ok(vec![self.read()?]);
        }
        let all: Vec<T> = self.read()?;
        if all.is_empty() { Err(self.error("it is empty")) } else { Ok(all) }
    }

    pub(super) fn read_with<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.clone()).map_err(|error| self.locate(error))
    }

    /// The table less `others`, which are read on their own.
    pub(crate) fn without(&self, others: &'static [&'static str]) -> Self {
        Self { others: Some(others), ..self.clone() }
    }

    /// Reads the keys that `T` has, and leaves the rest to be read on their own.
    pub(crate) fn read_part<T: DeserializeOwned>(&self) -> Result<T> {
        Self { others: None, ..self.clone() }.read()
    }

    /// An error that names this setting as it was set, and its value.
    pub(crate) fn error(&self, reason: impl Display) -> SettingError {
        self.locate(SettingError::new(reason))
    }

    /// A back end's error about a setting in this table, placed where that was set.
    pub(crate) fn invalid(&self, invalid: &InvalidSetting) -> SettingError {
        let setting = invalid.key().split('.').fold(self.clone(), |node, key| node.at(key));
        if setting.is_set() { setting.error(invalid.reason()) } else { self.error(invalid) }
    }

    /// The value of the environment variable that this setting names.
    pub(crate) fn variable(&self, name: &str) -> Result<&'a str> {
        let value = self.sources.variable(name).map(str::trim).filter(|value| !value.is_empty());
        value.ok_or_else(|| self.error("that environment variable is not set"))
    }

    /// A path given by this setting. One in the file starts from the file's folder, since editors
    /// launch the program from anywhere.
    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let file = self.sources.file.as_deref().filter(|_| self.overridden().is_none());
        let path =
            file.and_then(Path::parent).unwrap_or(".".as_ref()).join(expand_home(path.as_ref()));
        std::path::absolute(&path).unwrap_or(path)
    }

    /// The flag or variable that sets it: its name, and its value.
    pub(super) fn overridden(&self) -> Option<(&'a str, &'a str)> {
        // A section is no setting, so a variable called STORE or AGENTS means nothing.
        self.path.contains('.').then(|| self.sources.overriding(&self.path)).flatten()
    }

    pub(crate) fn locate(&self, error: SettingError) -> SettingError {
        let path = &self.path;
        error.at(|| match (self.overridden(), self.in_file) {
            (Some((name, value)), _) => format!("{name}={} ({path})", self.shown(value)),
            (None, Some(value)) => {
                let place = self.sources.place(value.span().start);
                if value.get_ref().is_table() {
                    return format!("{place}: {path}");
                }
                format!("{place}: {path} = {}", self.shown(self.sources.quote(value.span())))
            }
            (None, None) => path.clone(),
        })
    }

    /// Leaves the value out: under a misspelt name, nothing says that it is a secret.
    pub(super) fn locate_key(&self, error: SettingError) -> SettingError {
        let offset = self.in_file.map_or(0, |value| value.span().start);
        error.at(|| format!("{}: {}", self.sources.place(offset), self.path))
    }

    fn shown(&self, value: &str) -> String {
        let last = self.path.rsplit('.').next().unwrap_or_default();
        let in_secret_table = self.path.contains(".headers.")
            || self.path.contains(".env.")
            || self.path.rsplit('.').nth(1) == Some("keys");
        // It is easy to give the secret in place of the name of the variable that holds it.
        let names_variables = last.ends_with("_env") || self.path.contains(".headers_env.");
        let is_of_a_name =
            |c: char| matches!(c, 'A'..='Z' | '0'..='9' | '_') || "\"'[], ".contains(c);
        if names_variables && !value.chars().all(is_of_a_name) {
            return "(hidden; it must be a variable's name, not its value)".into();
        }
        if in_secret_table
            || (SECRET_NAMES.contains(&last.split('[').next().unwrap_or(last))
                && !self.path.starts_with("budgets"))
            || value.contains('{')
        {
            return "(hidden)".into();
        }
        // A URL may hold a password before its host, or in its query.
        match value.split_once("://").or(last.ends_with("url").then_some(("", value))) {
            Some((scheme, rest)) if rest.contains(['@', '?']) => {
                let host = rest.rsplit('@').next().and_then(|host| host.split('?').next());
                let slashes = if scheme.is_empty() { "" } else { "://" };
                format!("{scheme}{slashes}…{}", host.unwrap_or_default())
            }
            _ => value.to_owned(),
        }
    }
}
