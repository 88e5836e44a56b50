//! What an operator says about an MCP server.

use std::collections::BTreeMap;

use partywall_core::connection::{GrantType, Kind};
use secrecy::SecretString;

partywall_child::settings! {
    /// An MCP server: a `command` that speaks on stdio, or a `url` that speaks Streamable HTTP.
    /// Without a `work_root` of its own, a command has the agent's.
    #[non_exhaustive]
    pub struct ToolServer {
        /// Globs over its tools' own names. Those that match run without asking the person.
        pub allow: Vec<String> = Vec::new(),
        /// Globs over its tools' own names. The model is not offered those that match.
        pub hide: Vec<String> = Vec::new(),
        /// Whether all owners use one connection, and so one process and folder.
        pub shared: bool = false,
        /// Whether a turn goes on without its tools when it is down or she has not connected it.
        pub optional: bool = false,
        /// How long a turn waits for a process, and again for it to start. 60 by default.
        pub start_timeout_s: f64 = 60.0,
        /// How long one call may take. 300 by default.
        pub call_timeout_s: f64 = 300.0,
        /// How long an unused connection is kept. 600 by default.
        pub idle_timeout_s: f64 = 600.0,
        /// Where a result is cut short. 64 KiB by default.
        pub max_result_bytes: usize = 64 << 10,

        /// Its address.
        pub url: Option<String> = None,
        /// Its bearer token.
        pub token: Option<SecretString> = None,
        /// The environment variable that holds its bearer token.
        pub token_env: Option<String> = None,
        /// Extra headers for each request.
        pub headers: BTreeMap<String, SecretString> = BTreeMap::new(),
        /// Extra headers, each with the environment variable that holds its value.
        pub headers_env: BTreeMap<String, String> = BTreeMap::new(),
        /// Whether it is told the session's owner, in `X-Tenant`, `X-User` and `X-Actor`.
        pub principal_headers: bool = false,
        /// Has it reached with each owner's own credential, which is got in this way.
        pub auth: Option<Kind> = None,
        /// The audience that her token is exchanged for.
        pub audience: Option<String> = None,
        /// The scopes to ask for.
        pub scopes: Vec<String> = Vec::new(),
        /// How the issuer is asked for an exchange.
        pub grant: Option<GrantType> = None,
        /// The only authorization server that it may name.
        pub issuer: Option<String> = None,
        /// The client that is registered there, in place of registering one.
        pub client_id: Option<String> = None,
        /// The environment variable that holds that client's secret.
        pub client_secret_env: Option<String> = None,

        /// The program and its arguments.
        pub command: Option<Vec<String>> = None,
        /// How many of the command may run at once. 16 by default.
        pub max_processes: Option<usize> = None,
    }
}

impl ToolServer {
    /// A server that is started for each owner. It needs [`Settings::hosted`](crate::Settings::hosted).
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(command.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// A server that is reached over HTTP.
    pub fn url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// A key that is set, but only means something for the other kind of server.
    pub(super) fn misplaced_key(&self) -> Option<&'static str> {
        if self.command.is_none() {
            let for_command = self.for_child(Vec::new()).first_given();
            return for_command.or(self.max_processes.and(Some("max_processes")));
        }
        let for_url = [
            ("url", self.url.is_some()),
            ("token", self.token.is_some()),
            ("token_env", self.token_env.is_some()),
            ("headers", !self.headers.is_empty()),
            ("headers_env", !self.headers_env.is_empty()),
            ("principal_headers", self.principal_headers),
            ("auth", self.auth.is_some()),
        ];
        for_url.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}
