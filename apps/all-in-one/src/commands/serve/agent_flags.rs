//! The flags that put an agent behind the doors with no file.

use std::path;

use anyhow::Context;
use clap::{ArgGroup, Args};

use crate::setting::Flag;

/// They set `[agents.assistant]`, to which a file or the environment can add.
#[derive(Args)]
#[command(next_help_heading = "An agent with no file, served as `assistant`")]
#[command(group = ArgGroup::new("kind").args(["openai", "acp", "a2a"]))]
pub(super) struct AgentFlags {
    /// A model, at an API that speaks OpenAI's chat completions
    #[arg(long, value_name = "URL", requires = "model")]
    openai: Option<String>,
    /// The model's name there
    #[arg(long, value_name = "NAME", requires = "openai", conflicts_with_all = ["acp", "a2a"])]
    model: Option<String>,
    /// An ACP coding agent and its arguments, run confined for each user
    #[arg(long, value_name = "COMMAND")]
    acp: Option<String>,
    /// An A2A agent that is already running
    #[arg(long, value_name = "URL")]
    a2a: Option<String>,
    /// The environment variable that holds the agent's key or token
    #[arg(long, value_name = "NAME", requires = "kind")]
    key_env: Option<String>,
    /// What the coding agent may dial: public, HOST, *.DOMAIN or HOST:PORT. Repeat it for each
    /// [default: public]
    #[arg(long, value_name = "ENTRY", requires = "acp")]
    network: Vec<String>,
}

impl AgentFlags {
    pub(super) fn settings(self) -> anyhow::Result<Vec<Flag>> {
        let (kind, flag, (setting, value), key_setting) = match (self.openai, self.acp, self.a2a) {
            (Some(url), ..) => ("openai", "--openai", ("base_url", url), "api_key_env"),
            (_, Some(line), _) => ("acp", "--acp", ("command", from_here(&line)?), "pass_env"),
            (.., Some(url)) => ("a2a", "--a2a", ("url", url), "token_env"),
            _ => return Ok(Vec::new()),
        };
        let network = shlex::try_join(self.network.iter().map(String::as_str))?;
        let path = |setting| format!("agents.assistant.{setting}");
        Ok(vec![
            ("server.default_agent".into(), flag, Some("assistant".into())),
            (path("kind"), flag, Some(kind.into())),
            (path(setting), flag, Some(value)),
            (path("model"), "--model", self.model),
            (path(key_setting), "--key-env", self.key_env),
            (path("network"), "--network", (!self.network.is_empty()).then_some(network)),
        ])
    }
}

/// A program's path on the command line starts from the working directory, not from the file's.
fn from_here(command: &str) -> anyhow::Result<String> {
    let mut words = shlex::split(command).context("--acp: a quote is not closed")?;
    if let Some(program) = words.first_mut().filter(|it| it.contains('/') && !it.starts_with('~')) {
        *program = path::absolute(&*program)?.to_string_lossy().into_owned();
    }
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
