//! One agent of a server, through its A2A door.

use anyhow::{Context, anyhow, bail};
use clap::Args;
use partywall_agent_a2a::{
    Settings,
    client::{Client, Connection, Dialect, Error, Fields, Method, reply::Task},
};
use serde_json::{Value, json};

use super::site::{Site, SiteFlags};
use crate::terminal::{one_line, shell_word};

/// A2A's code for a task that is missing, expired or out of reach.
pub(super) const TASK_NOT_FOUND: i64 = -32001;

#[derive(Args)]
#[command(next_help_heading = "The server")]
pub(super) struct ServerFlags {
    #[command(flatten)]
    site: SiteFlags,
    /// The agent [default: the only one, or server.default_agent]
    #[arg(long, value_name = "NAME", env = "PARTYWALL_AGENT", hide_env_values = true)]
    agent: Option<String>,
}

/// One agent of one server.
pub(super) struct Server {
    client: Client,
    pub(super) site: Site,
    pub(super) agent: String,
    /// The flags that bring another command here, without the token.
    pub(super) flags: String,
}

impl ServerFlags {
    pub(super) async fn reach(self) -> anyhow::Result<Server> {
        let flags = [("--url", &self.site.url), ("--agent", &self.agent)].into_iter();
        let flags =
            flags.filter_map(|(flag, it)| Some(format!(" {flag} {}", shell_word(it.as_ref()?))));
        let (flags, site) = (String::from_iter(flags), self.site.find()?);
        let mut settings = Settings::new(site.url.as_str());
        settings.token = site.token().await?.map(Into::into);
        let client = Client::new(&settings)?;
        let mut server = Server { client, site, agent: String::new(), flags };
        server.agent = match self.agent {
            Some(agent) => agent,
            None => server.default_agent().await?,
        };
        Ok(server)
    }
}

impl Server {
    /// A card gives the server's public address, which need not be the one that was asked for.
    pub(super) async fn connection(&self) -> anyhow::Result<Connection<'_>> {
        let mut connection = self.client.connect_below(&["a2a", &self.agent]);
        if let Some(login) = &self.site.login {
            connection.authorize(&login.token().await?);
        }
        Ok(connection)
    }

    pub(super) async fn call(&self, method: Method, params: Value) -> anyhow::Result<Fields> {
        self.connection().await?.call(method, params).await.map_err(|error| self.explain(error))
    }

    /// Calls a method that takes a task's id, and gives the task both as read and as it came.
    pub(super) async fn task(&self, method: Method, id: &str) -> anyhow::Result<(Task, Value)> {
        let fields = self.call(method, json!({ "id": id.trim() })).await?;
        Ok((Dialect::V1.read_task(fields.clone())?, fields.0.into()))
    }

    async fn default_agent(&self) -> anyhow::Result<String> {
        let url = &self.site.url;
        match (self.client.connect().await, &self.site.own) {
            (Ok(connection), _) => {
                let path = connection.card().endpoint.path().rsplit_once("/a2a/");
                let (_, agent) = path.with_context(|| format!("{url} is not partywall"))?;
                Ok(agent.to_owned())
            }
            (Err(Error::Status { status, .. }), Some(own)) if status == 404 => {
                bail!("choose an agent with --agent: {}", own.agents.join(", "))
            }
            (Err(Error::Status { status, .. }), None) if status == 404 => {
                bail!(
                    "{url} has no default agent: choose one with --agent (see `partywall agents`), or check --url"
                )
            }
            (Err(error), _) => Err(self.explain(error)),
        }
    }

    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Status { status, said } => self.site.refusal(status, &said),
            Error::Rpc { code: TASK_NOT_FOUND, .. } => {
                anyhow!(one_line(&format!("you have no such task with the agent {}", self.agent)))
            }
            Error::Rpc { said, .. } => anyhow!(one_line(&said)),
            other => self.site.unreached(other.into()),
        }
    }
}
