//! One MCP server, with a connection for each owner.

use std::time::Duration;

use glob::Pattern;
use partywall_child::{Bounds, Lease, Pool, Pooled};
use partywall_core::{BoxError, Incident, content::Part, identity::Principal};
use rmcp::{ServiceError, model::CallToolRequestParams};
use serde_json::Value;
use tokio::{sync::OnceCell, time::timeout};

use super::{
    ToolServer,
    catalog::Listing,
    connection::Connection,
    outcome,
    transport::{Transport, User},
};
use crate::{InvalidSetting, Settings};

const DEFAULT_MAX_PROCESSES: usize = 16;
const MAX_HTTP_CONNECTIONS: usize = 1024;
const TIMED_OUT: &str = "The tool did not answer in time. It may still have taken effect.";
const NOT_REACHED: &str = "The tool could not be reached, so it was not run.";
const LOST: &str = "The tool failed without an answer. It may still have taken effect.";

pub(crate) type Leased = Lease<Connection, User>;

pub(super) struct Server {
    transport: Transport,
    connections: Pool<Connection, User>,
    /// What a command offers in an empty folder, for the owners who have no process of it.
    common_tools: OnceCell<Listing>,
    allow: Vec<Pattern>,
    hide: Vec<Pattern>,
    is_shared: bool,
    pub(super) is_optional: bool,
    start_timeout: Duration,
    call_timeout: Duration,
    max_result_bytes: usize,
}

impl Server {
    pub(super) fn new(table: &ToolServer, agent: &Settings) -> Result<Self, InvalidSetting> {
        let transport = Transport::new(table, agent)?;
        let capacity = match transport {
            Transport::Stdio(_) => table.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES),
            Transport::Http(_) => MAX_HTTP_CONNECTIONS,
        };
        let patterns = |key, globs: &[String]| {
            let pattern = |glob: &String| {
                Pattern::new(glob).map_err(|error| InvalidSetting::new(key, glob, error.msg))
            };
            globs.iter().map(pattern).collect::<Result<_, _>>()
        };
        let bounds = Bounds {
            capacity: InvalidSetting::positive("max_processes", capacity)?,
            idle: InvalidSetting::seconds("idle_timeout_s", table.idle_timeout_s)?,
            wait: InvalidSetting::seconds("start_timeout_s", table.start_timeout_s)?,
        };
        Ok(Self {
            transport,
            connections: Pool::new(bounds),
            common_tools: OnceCell::new(),
            allow: patterns("allow", &table.allow)?,
            hide: patterns("hide", &table.hide)?,
            is_shared: table.shared,
            is_optional: table.optional,
            start_timeout: bounds.wait,
            call_timeout: InvalidSetting::seconds("call_timeout_s", table.call_timeout_s)?,
            max_result_bytes: InvalidSetting::positive("max_result_bytes", table.max_result_bytes)?,
        })
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        self.allow.iter().any(|pattern| pattern.matches(tool))
    }

    pub(super) fn hides(&self, tool: &str) -> bool {
        self.hide.iter().any(|pattern| pattern.matches(tool))
    }

    /// What it offers `owner`, or with none, a check. This starts no process of hers.
    pub(super) async fn list(&self, owner: Option<&Principal>) -> Result<Listing, BoxError> {
        let user = owner.map_or(User::Nobody, |owner| self.user(owner));
        if matches!(self.transport, Transport::Http(_)) || user == User::Everybody {
            // The server may have restarted since the connection was last used.
            return match self.list_on(&*self.lease(&user).await?).await {
                Err(error) if !error.is::<TooSlow>() => {
                    self.list_on(&*self.lease(&user).await?).await
                }
                listed => listed,
            };
        }
        if let Some(own) = self.connections.lease_running(&user)
            && own.is_sound().await
            && let Ok(tools) = self.list_on(&own).await
        {
            return Ok(tools);
        }
        let common = self.common_tools.get_or_try_init(async || {
            let lease = self.lease(&User::Nobody).await?;
            let tools = self.list_on(&lease).await;
            lease.stop().await;
            tools
        });
        common.await.cloned()
    }

    /// Sends the call at most once. What the tool itself says is passed on; any other cause may
    /// name the server's insides, and goes to the log.
    /// Its connection is added to `used`.
    pub(super) async fn call(
        &self,
        owner: &Principal,
        tool: &str,
        arguments: Value,
        used: &mut Vec<Leased>,
    ) -> Result<(String, Vec<Part>), String> {
        let lease = self.lease(&self.user(owner)).await.map_err(|e| failure(NOT_REACHED, &e))?;
        used.push(lease);
        let lease = &used[used.len() - 1];
        let mut call = CallToolRequestParams::new(tool.to_owned());
        call.arguments = serde_json::from_value(arguments).ok();
        match timeout(self.call_timeout, lease.call(call)).await {
            Ok(Ok(result)) => outcome::read(&result, self.max_result_bytes),
            Ok(Err(ServiceError::McpError(error))) => {
                Err(outcome::cut(error.message.into_owned(), self.max_result_bytes))
            }
            Ok(Err(error)) => Err(match lease.exceeded().await {
                Some(exceeded) => {
                    format!("The tool was stopped: {exceeded}. It may still have taken effect.")
                }
                None => failure(LOST, &self.transport.fit_for_log(error.into())),
            }),
            Err(_) => Err(failure(TIMED_OUT, &format!("{tool} passed call_timeout_s").into())),
        }
    }

    pub(super) async fn shut_down(&self) {
        self.connections.shut_down().await;
        self.transport.shut_down().await;
    }

    fn user(&self, owner: &Principal) -> User {
        if self.is_shared { User::Everybody } else { User::Owner(owner.clone()) }
    }

    async fn list_on(&self, connection: &Connection) -> Result<Listing, BoxError> {
        let listed = timeout(self.start_timeout, connection.list()).await.map_err(|_| TooSlow)?;
        let mut listing = listed.map_err(|error| self.transport.fit_for_log(error.into()))?;
        listing.tools.retain(|tool| !self.hides(&tool.name));
        Ok(listing)
    }

    async fn lease(&self, user: &User) -> Result<Leased, BoxError> {
        let connect = async || {
            timeout(self.start_timeout, self.transport.connect(user)).await.map_err(|_| TooSlow)?
        };
        let lease = || self.connections.lease(user, Box::pin(connect()));
        let first = lease().await?;
        if first.is_sound().await { Ok(first) } else { lease().await }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it did not answer within start_timeout_s")]
struct TooSlow;

fn failure(text: &str, cause: &BoxError) -> String {
    format!("{text} {}", Incident::report("a tool call failed", &**cause))
}
