//! Reaching an MCP server, on stdio or over HTTP.

use std::{error::Error, io, iter::successors, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use partywall_child::{Child, Key, Program};
use partywall_core::{
    BoxError,
    agent::{Lender, Lent},
    auth_settings, connection,
    identity::Principal,
    json,
};
use partywall_remote::{
    LazyClient,
    headers::{name_principal, redact},
    settings,
};
use reqwest::header::HeaderMap;
use rmcp::{
    model::{
        ClientCapabilities, ClientConfig, ElicitationCapability, Implementation, ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::io::AsyncRead;
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    io::StreamReader,
};
use url::Url;

use super::{
    ToolServer,
    bearer::{Bearer, Refused},
    connection::Connection,
    elicitation::Handler,
    http::Tolerant,
};
use crate::{InvalidSetting, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) enum Transport {
    Stdio(Program),
    Http(Box<Remote>),
}

/// Whose a connection is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum User {
    /// With the account that her own credential stands for, if the server gets that.
    Owner(Principal, Option<String>),
    /// That of a server which is `shared`.
    Everybody,
    /// One that only lists tools, in an empty folder.
    Nobody,
}

impl Key for User {
    fn queues_as(&self) -> Self {
        match self {
            Self::Owner(owner, _) => Self::Owner(owner.queues_as(), None),
            other => other.clone(),
        }
    }
}

pub(super) struct Remote {
    client: LazyClient,
    url: Url,
    headers: HeaderMap,
    names_owner: bool,
    own: Option<connection::Connection>,
}

/// For whom a connection is opened, and what it is to have of hers.
#[derive(Clone, Copy)]
pub(super) struct Opener<'a> {
    pub(super) user: &'a User,
    pub(super) lender: Option<&'a Lender>,
    pub(super) lent: Option<&'a Lent>,
}

impl Transport {
    pub(super) fn new(
        name: &str,
        table: &ToolServer,
        agent: &Settings,
    ) -> Result<Self, InvalidSetting> {
        if let Some(key) = table.misplaced_key() {
            let kind = if table.command.is_some() { "has a command" } else { "has no command" };
            return Err(InvalidSetting::secret(key, format!("not for a server that {kind}")));
        }
        if table.shared
            && (table.auth.is_some() || table.keys.values().any(|key| key.auth.is_some()))
        {
            return Err(InvalidSetting::new(
                "shared",
                true,
                "one connection for all cannot carry each owner's own credential (auth)",
            ));
        }
        match &table.command {
            Some(command) => program(command, table, agent).map(Self::Stdio),
            None => Remote::new(name, table).map(|remote| Self::Http(Box::new(remote))),
        }
    }

    /// The connection whose credential the server itself is sent.
    pub(super) fn own(&self) -> Option<&connection::Connection> {
        if let Self::Http(remote) = self { remote.own.as_ref() } else { None }
    }

    pub(super) fn program(&self) -> Option<&Program> {
        if let Self::Stdio(program) = self { Some(program) } else { None }
    }

    /// Tries `initialize` first, since some older servers die of a request that they do not know.
    pub(super) async fn connect(&self, opener: Opener<'_>) -> Result<Connection, BoxError> {
        let bearer = Bearer::default();
        bearer.present(opener.lent);
        let connected = match self.open(opener, &bearer, ClientLifecycleMode::Initialize).await {
            Err(refusal)
                if refusal.is::<ClientInitializeError>()
                    && Refused::behind(&*refusal).is_none() =>
            {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let newer = self.open(
                    opener,
                    &bearer,
                    ClientLifecycleMode::Discover { preferred_versions },
                );
                newer.await.map_err(|newer| Refused::behind(&*newer).map_or(refusal, Into::into))
            }
            outcome => outcome,
        };
        connected.map_err(|error| self.fit_for_log(error, &bearer))
    }

    /// An HTTP error may quote the address, or the credential that was sent.
    pub(super) fn fit_for_log(&self, error: BoxError, bearer: &Bearer) -> BoxError {
        let Self::Http(remote) = self else { return error };
        if let Some(refused) = Refused::behind(&*error).filter(|_| remote.own.is_some()) {
            return refused.into();
        }
        let causes = successors(Some(&*error as &dyn Error), |&error| error.source());
        let mut causes: Vec<_> = causes.map(ToString::to_string).collect();
        causes.dedup_by(|cause, effect| effect.contains(&*cause));
        redact(&bearer.hide(causes.join(": ")), &remote.url, &remote.headers).into()
    }

    pub(super) async fn shut_down(&self) {
        if let Self::Stdio(program) = self {
            program.shut_down().await;
        }
    }

    async fn open(
        &self,
        opener: Opener<'_>,
        bearer: &Bearer,
        mode: ClientLifecycleMode,
    ) -> Result<Connection, BoxError> {
        let mut capabilities = ClientCapabilities::default();
        // On a connection that several owners share, a question could reach the wrong one.
        if let User::Owner(..) = opener.user {
            let both = ElicitationCapability::new()
                .with_form(Default::default())
                .with_url(Default::default());
            capabilities.elicitation = Some(both);
        }
        let config = ClientConfig::new(
            capabilities,
            Implementation::new("partywall", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let us = Handler { config, listeners: Default::default() };
        let Child { stdin, stdout, process, .. } = match (self, opener.user, opener.lender) {
            (Self::Stdio(program), User::Owner(..), Some(lender)) => {
                program.start_for(lender).await?
            }
            (Self::Stdio(program), User::Everybody, _) => program.start_shared().await?,
            (Self::Stdio(program), ..) => program.start_empty().await?,
            (Self::Http(remote), user, _) => {
                let client =
                    us.serve_with_lifecycle(remote.transport(user, bearer).await?, mode).await?;
                return Ok(Connection::new(client, None, bearer.clone()));
            }
        };
        match us.serve_with_lifecycle((mended(stdout), stdin), mode).await {
            Ok(client) => Ok(Connection::new(client, Some(process), Bearer::default())),
            Err(error) => {
                let exit = process.ended().await;
                let was_refused = matches!(error, ClientInitializeError::JsonRpcError(_));
                Err(if was_refused { error.into() } else { format!("{error}: {exit}").into() })
            }
        }
    }
}

/// rmcp passes over a line that it cannot read, and the call would wait for its timeout.
fn mended(output: impl AsyncRead) -> impl AsyncRead {
    let lines = FramedRead::new(
        output,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
    );
    StreamReader::new(lines.map(|line| {
        let line = line.map_err(io::Error::other)?;
        json::limit_values(&line).map_err(io::Error::other)?;
        Ok::<_, io::Error>(Bytes::from([&json::mend(&line), &b"\n"[..]].concat()))
    }))
}

fn program(
    command: &[String],
    table: &ToolServer,
    agent: &Settings,
) -> Result<Program, InvalidSetting> {
    let Some((host, name)) = &agent.host else {
        let reason = "a command needs a launcher: call Settings::hosted";
        return Err(InvalidSetting::new("command", command, reason));
    };
    let mut settings = table.for_child(command.to_vec());
    settings.work_root = settings.work_root.or(agent.work_root.clone());
    Program::new(host, name, settings)
}

impl Remote {
    fn new(name: &str, table: &ToolServer) -> Result<Self, InvalidSetting> {
        let missing = || InvalidSetting::new("command", [""; 0], "expected a command, or a url");
        let url = settings::http_url("url", table.url.as_ref().ok_or_else(missing)?)?;
        if table.shared && table.principal_headers {
            let reason = "a shared connection has no one owner to name";
            return Err(InvalidSetting::new("principal_headers", true, reason));
        }
        let headers = settings::headers(&table.headers, &table.headers_env)?;
        let headers =
            settings::with_token(headers, table.token.as_ref(), table.token_env.as_deref())?;
        let own = auth_settings!(table).read(Some(name), url.as_str(), table.optional)?;
        settings::require_no_token(&headers, own.as_ref())?;
        let client = LazyClient::new(&url, CONNECT_TIMEOUT);
        Ok(Self { client, url, headers, names_owner: table.principal_headers, own })
    }

    async fn transport(
        &self,
        user: &User,
        bearer: &Bearer,
    ) -> Result<StreamableHttpClientTransport<Tolerant>, BoxError> {
        let mut headers = self.headers.clone();
        match user {
            _ if !self.names_owner => {}
            User::Owner(owner, _) => name_principal(&mut headers, owner),
            // A check is run by whoever runs the process.
            _ => name_principal(&mut headers, &Principal::local()),
        }
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone()));
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(headers.collect());
        Ok(StreamableHttpClientTransport::with_client(
            Tolerant { client: self.client.get().await?.clone(), bearer: bearer.clone() },
            config,
        ))
    }
}
