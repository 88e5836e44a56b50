//! What an operator says about a remote agent.

use std::collections::BTreeMap;

use partywall_core::connection::{GrantType, Kind};
use secrecy::SecretString;
use serde::Deserialize;

/// The keys of an `a2a` agent's table in the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// What `/.well-known/agent-card.json` is under, or the card itself if it ends in `.json`.
    /// Required.
    pub url: String,
    /// A bearer token. Like the headers below, it goes only to the origin of `url`.
    pub token: Option<SecretString>,
    /// The environment variable that holds the token.
    pub token_env: Option<String>,
    /// Extra headers for each request.
    pub headers: BTreeMap<String, SecretString>,
    /// Extra headers, each with the environment variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// Whether to name the session's owner in `X-User`, `X-Tenant` and `X-Actor`. No by default.
    pub principal_headers: bool,
    /// Has it reached with each owner's own credential, which is got in this way.
    pub auth: Option<Kind>,
    /// The audience that her token is exchanged for.
    pub audience: Option<String>,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// How the issuer is asked for an exchange.
    pub grant: Option<GrantType>,
    /// The only authorization server that it may name.
    pub issuer: Option<String>,
    /// The client that is registered there, in place of registering one.
    pub client_id: Option<String>,
    /// The environment variable that holds that client's secret.
    pub client_secret_env: Option<String>,
    /// How long a turn waits for its connection. 3600 by default.
    pub approval_timeout_s: f64,
    /// How long connecting may take. 10 by default.
    pub connect_timeout_s: f64,
    /// How long the agent may send nothing. 300 by default.
    pub silence_timeout_s: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            token: None,
            token_env: None,
            headers: BTreeMap::new(),
            headers_env: BTreeMap::new(),
            principal_headers: false,
            auth: None,
            audience: None,
            scopes: Vec::new(),
            grant: None,
            issuer: None,
            client_id: None,
            client_secret_env: None,
            approval_timeout_s: 3600.0,
            connect_timeout_s: 10.0,
            silence_timeout_s: 300.0,
        }
    }
}

impl Settings {
    /// The agent at this URL, with every default.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}
