//! Which server and agent to call and as whom, and its refusals in the caller's words.

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use partywall_agent_a2a::{
    Settings,
    client::{Client, Connection, Dialect, Error, Fields, Method, reply::Task},
};
use serde_json::{Value, json};
use url::Url;

use crate::{
    config::DEFAULT_LISTEN,
    first_user::FirstUser,
    running::Running,
    terminal::{one_line, shell_word},
};

/// A2A's code for a task that is missing, expired or out of reach.
pub(super) const TASK_NOT_FOUND: i64 = -32001;

#[derive(Args)]
#[command(next_help_heading = "The server")]
pub(super) struct ServerFlags {
    /// Its address [default: your own running server, or http://127.0.0.1:7700]
    #[arg(long, env = "PARTYWALL_URL", hide_env_values = true)]
    url: Option<String>,
    /// The agent [default: the only one, or server.default_agent]
    #[arg(long, value_name = "NAME", env = "PARTYWALL_AGENT", hide_env_values = true)]
    agent: Option<String>,
    /// Your token [default: the first user's, for your own running server alone]
    #[arg(long, env = "PARTYWALL_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

/// One agent of one server.
pub(super) struct Server {
    client: Client,
    url: Url,
    agent: String,
    /// The flags that bring another command here, without the token.
    pub(super) flags: String,
}

impl ServerFlags {
    pub(super) async fn reach(self) -> anyhow::Result<Server> {
        let flags = [("--url", &self.url), ("--agent", &self.agent)].into_iter();
        let flags =
            flags.filter_map(|(flag, it)| Some(format!(" {flag} {}", shell_word(it.as_ref()?))));
        let flags = String::from_iter(flags);
        let (url, own) = locate(self.url.as_deref())?;
        let token = match (self.token, &own) {
            // An unset shell variable must not turn one user into another.
            (Some(token), _) if token.trim().is_empty() => bail!("the token is empty"),
            (None, Some(_)) => FirstUser::load()?.map(|first_user| first_user.token),
            (given, _) => given,
        };
        let mut settings = Settings::new(url.as_str());
        settings.token = token.map(Into::into);
        let client = Client::new(&settings)?;
        let mut server = Server { client, url, agent: String::new(), flags };
        server.agent = match self.agent {
            Some(agent) => agent,
            None => server.default_agent(own).await?,
        };
        Ok(server)
    }
}

/// The address to call, and the server there if it is this user's own.
fn locate(given: Option<&str>) -> anyhow::Result<(Url, Option<Running>)> {
    let mut running = Running::all();
    let Some(given) = given.map(str::trim) else {
        let urls = Vec::from_iter(running.iter().map(|server| server.url.as_str())).join(", ");
        ensure!(running.len() < 2, "several servers are running; choose with --url: {urls}");
        let (own, usual) = (running.pop(), format!("http://{DEFAULT_LISTEN}").parse()?);
        return Ok((own.as_ref().map_or(usual, |own| own.url.clone()), own));
    };
    let url = Url::parse(given).ok().filter(crate::config::is_plain_http);
    let url = url.context("--url: expected an http or https URL with no user or query")?;
    Ok(match running.into_iter().find(|server| server.is_at(&url)) {
        Some(own) => (own.url.clone(), Some(own)),
        None => (url, None),
    })
}

impl Server {
    /// A card gives the server's public address, which need not be the one that was asked for.
    pub(super) fn connection(&self) -> Connection<'_> {
        self.client.connect_below(&["a2a", &self.agent])
    }

    pub(super) async fn call(&self, method: Method, params: Value) -> anyhow::Result<Fields> {
        self.connection().call(method, params).await.map_err(|error| self.explain(error))
    }

    /// Calls a method that takes a task's id, and gives the task both as read and as it came.
    pub(super) async fn task(&self, method: Method, id: &str) -> anyhow::Result<(Task, Value)> {
        let fields = self.call(method, json!({ "id": id.trim() })).await?;
        Ok((Dialect::V1.read_task(fields.clone())?, fields.0.into()))
    }

    async fn default_agent(&self, own: Option<Running>) -> anyhow::Result<String> {
        match (self.client.connect().await, own) {
            (Ok(connection), _) => {
                let path = connection.card().endpoint.path().rsplit_once("/a2a/");
                let (_, agent) = path.with_context(|| format!("{} is not partywall", self.url))?;
                Ok(agent.to_owned())
            }
            (Err(Error::Status { status, .. }), Some(own)) if status == 404 => {
                bail!("choose an agent with --agent: {}", own.agents.join(", "))
            }
            (Err(Error::Status { status, .. }), None) if status == 404 => {
                bail!("{} has no default agent: choose one with --agent, or check --url", self.url)
            }
            (Err(error), _) => Err(self.explain(error)),
        }
    }

    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        let Self { url, agent, .. } = self;
        let cause = match error {
            Error::Status { status, said } => {
                let body = serde_json::from_str::<Value>(&said).unwrap_or_default();
                let advice = match status.as_u16() {
                    300..=399 => " (give the final address in --url)",
                    401 => " (give a token that it knows in PARTYWALL_TOKEN or --token)",
                    404 => " (check --agent and --url)",
                    _ => "",
                };
                let detail = body["detail"].as_str().unwrap_or(&said);
                format!("{url} answered {status}{advice}: {detail}")
            }
            Error::Rpc { code: TASK_NOT_FOUND, .. } => {
                format!("you have no such task with the agent {agent}")
            }
            Error::Rpc { said, .. } => said,
            other => match anyhow::Error::from(other) {
                // The causes in between are the HTTP library's own layers.
                error if error.source().is_some() => {
                    format!("{url}: {error}: {}", error.root_cause())
                }
                error => format!("{url}: {error}"),
            },
        };
        anyhow!(one_line(&cause))
    }
}
