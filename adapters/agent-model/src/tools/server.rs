//! One MCP server, with a connection for each owner.

use std::{pin::pin, sync::Arc, time::Duration};

use glob::Pattern;
use partywall_child::{Bounds, Lease, Pool, Pooled, Program};
use partywall_core::{
    BoxError, Incident,
    agent::{Folders, Lender, Lent, NotLent, ToolCall, Turn},
    connection::{self, Need},
    content::Part,
};
use rmcp::{ServiceError, model::CallToolRequestParams};
use serde_json::json;
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use super::{
    ToolServer,
    bearer::Refused,
    catalog::Listing,
    connection::Connection,
    elicitation::{Asked, Asker},
    outcome,
    transport::{Opener, Transport, User},
};
use crate::{InvalidSetting, Settings, conversation::Call};

const DEFAULT_MAX_PROCESSES: usize = 16;
const MAX_HTTP_CONNECTIONS: usize = 1024;
const TIMED_OUT: &str = "The tool did not answer in time. It may still have taken effect.";
const NOT_REACHED: &str = "The tool could not be reached, so it was not run.";
const LOST: &str = "The tool failed without an answer. It may still have taken effect.";

pub(crate) type Leased = Lease<Connection, User>;

/// What came of a call. Either text is for the model and the caller to read, and the images are for the model.
pub(crate) type Outcome = Result<(String, Vec<Part>), String>;

pub(super) struct Server {
    name: String,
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
    question_timeout: Duration,
    max_result_bytes: usize,
}

impl Server {
    pub(super) fn new(
        name: &str,
        table: &ToolServer,
        agent: &Settings,
    ) -> Result<Self, InvalidSetting> {
        let transport = Transport::new(name, table, agent)?;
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
            name: name.into(),
            question_timeout: InvalidSetting::seconds(
                "approval_timeout_s",
                agent.approval_timeout_s,
            )?,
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

    pub(super) fn connections(&self) -> Vec<connection::Connection> {
        let keys = self.transport.program().into_iter().flat_map(Program::connections);
        self.transport.own().cloned().into_iter().chain(keys).collect()
    }

    pub(super) fn folders(&self) -> Option<Arc<dyn Folders>> {
        self.transport.program().filter(|_| !self.is_shared).map(Program::folders)
    }

    /// What it offers the lender's owner, or with none, a check. This starts no process of hers.
    pub(super) async fn list(&self, lender: Option<&Lender>) -> Result<Listing, BoxError> {
        if lender.is_none() && self.transport.own().is_some() {
            return Ok(Listing::default());
        }
        if self.transport.program().is_none() || (self.is_shared && lender.is_some()) {
            let list = || self.with_credential(lender, async |lease| self.list_on(&lease).await);
            // The server may have restarted since the connection was last used.
            return match list().await {
                Err(error) if !(error.is::<TooSlow>() || error.is::<NotLent>()) => list().await,
                listed => listed,
            };
        }
        if let Some((program, lender)) = self.transport.program().zip(lender) {
            program.require_keys(lender).await?;
        }
        if let Some(own) = self.connections.lease_running(&self.user(lender, None))
            && own.is_sound().await
            && let Ok(tools) = self.list_on(&own).await
        {
            return Ok(tools);
        }
        let common = self.common_tools.get_or_try_init(async || {
            let lease = self.lease(None, None).await?;
            let tools = self.list_on(&lease).await;
            lease.stop().await;
            tools
        });
        common.await.cloned()
    }

    /// Has the server take the call at most once. What the tool itself says is passed on; any other cause
    /// may name the server's insides, and goes to the log. Its connection is added to `used`.
    pub(super) async fn call(
        &self,
        turn: &Turn,
        (tool, call): (&str, &Call),
        used: &mut Vec<Leased>,
    ) -> Result<Outcome, Box<Need>> {
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = serde_json::from_value(call.arguments()).ok();
        let send = async |lease: Leased| {
            Ok((self.call_on(&lease, turn, &call.shown, params.clone()).await?, lease))
        };
        match self.with_credential(Some(turn.lender()), send).await {
            Ok((outcome, lease)) => {
                used.push(lease);
                Ok(outcome)
            }
            Err(cause) => match need_in(cause) {
                Ok(need) if self.is_optional => {
                    Ok(Err(format!("The tool was not run. {}", need.words())))
                }
                Ok(need) => Err(need),
                Err(cause) => Ok(Err(failure(NOT_REACHED, &cause))),
            },
        }
    }

    pub(super) async fn shut_down(&self) {
        self.connections.shut_down().await;
        self.transport.shut_down().await;
    }

    /// Does `work` on her connection, and again with a renewed credential if the server refuses hers.
    async fn with_credential<T, F>(
        &self,
        lender: Option<&Lender>,
        work: impl Fn(Leased) -> F,
    ) -> Result<T, BoxError>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let Some((own, lender)) = self.transport.own().zip(lender) else {
            return work(self.lease(lender, None).await?).await;
        };
        let mut lent = lender.lend(own).await?;
        loop {
            let outcome = async { work(self.lease(Some(lender), Some(&lent)).await?).await };
            match outcome.await.map_err(|error| error.downcast::<Refused>()) {
                Ok(done) => return Ok(done),
                Err(Ok(refused)) => lent = lender.renew(own, &lent, refused.0.as_deref()).await?,
                Err(Err(other)) => return Err(other),
            }
        }
    }

    /// It fails only if the credential was refused, and so nothing was done.
    async fn call_on(
        &self,
        connection: &Connection,
        turn: &Turn,
        shown: &ToolCall,
        params: CallToolRequestParams,
    ) -> Result<Outcome, BoxError> {
        let (bearer, mut calling) = (&connection.bearer, pin!(connection.call(params)));
        let asker = Asker { turn, server: &self.name, call: shown, timeout: self.question_timeout };
        let result = loop {
            let mut questions = connection.questions();
            // Her time to answer is not the server's.
            let Asked { request, reply, is_certain } = tokio::select! {
                biased;
                result = &mut calling => break result,
                Some(asked) = questions.recv() => asked,
                () = sleep(self.call_timeout) => {
                    return Ok(Err(failure(TIMED_OUT, &format!("{} passed call_timeout_s", shown.title).into())));
                }
            };
            drop(questions);
            let Ok(request) = bearer.hide_in(request) else { continue };
            let Ok(answer) = asker.ask(&json!(request), is_certain).await else {
                return Ok(Err(LOST.into()));
            };
            // Her token may have expired while she thought.
            if let Some(own) = self.transport.own()
                && let Ok(lent) = turn.lender().lend(own).await
            {
                bearer.renew(&lent);
            }
            drop(reply.send(answer));
        };
        Ok(match result.map(|result| bearer.hide_in(result)) {
            Ok(Ok(result)) => outcome::read(&result, self.max_result_bytes),
            Ok(Err(_)) => Err(failure(LOST, &"its result cannot be read".into())),
            Err(ServiceError::McpError(error)) => {
                let said = asker.after_error(bearer.hide_in(error)?).await;
                Err(outcome::cut(said, self.max_result_bytes))
            }
            Err(error) => match (
                connection.exceeded().await,
                self.transport.fit_for_log(error.into(), bearer),
            ) {
                (_, refused) if refused.is::<Refused>() => return Err(refused),
                (Some(exceeded), _) => Err(format!(
                    "The tool was stopped: {exceeded}. It may still have taken effect."
                )),
                (None, cause) => Err(failure(LOST, &cause)),
            },
        })
    }

    fn user(&self, lender: Option<&Lender>, lent: Option<&Lent>) -> User {
        match lender {
            None => User::Nobody,
            Some(_) if self.is_shared => User::Everybody,
            Some(lender) => User::Owner(lender.owner().clone(), lent.map(|it| it.account().into())),
        }
    }

    async fn list_on(&self, connection: &Connection) -> Result<Listing, BoxError> {
        let listed = timeout(self.start_timeout, connection.list()).await.map_err(|_| TooSlow)?;
        let listed =
            listed.map_err(|error| self.transport.fit_for_log(error.into(), &connection.bearer))?;
        let mut listing =
            connection.bearer.hide_in(listed).map_err(|_| "its tools cannot be read")?;
        listing.tools.retain(|tool| !self.hides(&tool.name));
        Ok(listing)
    }

    async fn lease(
        &self,
        lender: Option<&Lender>,
        lent: Option<&Lent>,
    ) -> Result<Leased, BoxError> {
        let user = &self.user(lender, lent);
        let connect = async || {
            let connecting = self.transport.connect(Opener { user, lender, lent });
            timeout(self.start_timeout, connecting).await.map_err(|_| TooSlow)?
        };
        let lease = async || {
            self.connections
                .lease(user, Box::pin(connect()))
                .await
                .inspect(|it| it.bearer.present(lent))
        };
        let first = lease().await?;
        if first.is_sound().await { Ok(first) } else { lease().await }
    }
}

/// The connection for want of which something failed, or else the error as it was.
pub(crate) fn need_in(cause: BoxError) -> Result<Box<Need>, BoxError> {
    match *cause.downcast()? {
        NotLent::Missing(need) => Ok(need),
        other => Err(other.into()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it did not answer within start_timeout_s")]
struct TooSlow;

fn failure(text: &str, cause: &BoxError) -> String {
    format!("{text} {}", Incident::report("a tool call failed", &**cause))
}
