//! What an operator says about a command.

use std::{collections::BTreeMap, path::PathBuf};

use secrecy::SecretString;
use serde::Deserialize;

/// How one command is run. The fields are named as the configuration's keys are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Variables to set. They win over all others.
    pub env: BTreeMap<String, SecretString>,
    /// The server's variables that the child is lent.
    pub pass_env: Vec<String>,
    /// What else a confined child may read.
    pub readable: Vec<PathBuf>,
    /// How it is confined.
    pub sandbox: Sandbox,
    /// Where the owners' folders are: by default `partywall-work`, in the working directory.
    pub work_root: Option<PathBuf>,
}

impl Settings {
    /// This command, with every default.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// How a child is confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sandbox {
    /// By Landlock, with no capabilities.
    #[default]
    Landlock,
    /// Not at all: it reaches whatever the server's user can.
    None,
}
