//! What an operator says about a model.

use std::{collections::BTreeMap, path::PathBuf};

use partywall_child::Host;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ToolServer;

/// The keys of a model agent's table in the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Where the API is, with its version: `https://api.openai.com/v1`. Required.
    pub base_url: String,
    /// The model's name there. Required.
    pub model: String,
    /// Which of OpenAI's APIs to speak. By default Responses at OpenAI's own host, and chat
    /// completions at any other.
    pub api: Option<Api>,
    /// The API key.
    pub api_key: Option<SecretString>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// The system prompt.
    pub instructions: Option<String>,
    /// Extra headers for each request.
    pub headers: BTreeMap<String, SecretString>,
    /// Extra headers, each with the environment variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// Extra fields for each request's body, such as `temperature`.
    pub body: Map<String, Value>,
    /// Fields to leave out of the body, for a server that refuses one such as `stream_options`.
    pub omit: Vec<String>,
    /// How long connecting may take. 10 by default.
    pub connect_timeout_s: f64,
    /// How long the server may send nothing. 300 by default, since a model may think in silence.
    pub silence_timeout_s: f64,
    /// The estimated size past which a request leaves out the oldest turns. 32,000 by default.
    pub context_budget_tokens: usize,
    /// The MCP servers whose tools the model may call, by name.
    pub tools: BTreeMap<String, ToolServer>,
    /// How many requests to the model one turn may make. 25 by default.
    pub max_steps: usize,
    /// How long an approval waits before its task is cancelled. 3600 by default.
    pub approval_timeout_s: f64,
    /// Where the owners' folders are: by default `partywall-work`, in the working directory.
    pub work_root: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) host: Option<(Host, String)>,
}

/// One of OpenAI's APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Api {
    /// Chat completions.
    Chat,
    /// Responses.
    Responses,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            base_url: String::new(),
            model: String::new(),
            api: None,
            api_key: None,
            api_key_env: None,
            instructions: None,
            headers: BTreeMap::new(),
            headers_env: BTreeMap::new(),
            body: Map::new(),
            omit: Vec::new(),
            connect_timeout_s: 10.0,
            silence_timeout_s: 300.0,
            context_budget_tokens: 32_000,
            tools: BTreeMap::new(),
            max_steps: 25,
            approval_timeout_s: 3600.0,
            work_root: None,
            host: None,
        }
    }
}

impl Settings {
    /// This model at this API, with every default.
    pub fn new(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), model: model.into(), ..Self::default() }
    }

    /// Lets it start the tool servers that have a `command`. They share one folder for each
    /// owner, which goes by the name of the `agent`.
    #[must_use]
    pub fn hosted(self, host: &Host, agent: &str) -> Self {
        Self { host: Some((host.clone(), agent.to_owned())), ..self }
    }
}
