//! The door and its one route.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::{StreamExt, stream};
use partywall_core::{json, offload, offload_each_step, quota::Quota, sessions::Sessions};
use partywall_http::{Denial, Entrance, counted, idempotency_key, read_body};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::Instrument;
use url::Url;

use crate::{
    handler::Handler,
    handshake::{Envelope, HostSession},
};

/// A host that has left this many unread is asked no more, and the console still asks her.
const UNREAD_MESSAGES: usize = 16;

/// The door, being set up.
#[must_use]
pub struct McpDoor {
    pub(crate) sessions: Sessions,
    entrance: Entrance,
    connections: Quota,
    max_body_bytes: usize,
    pub(crate) console: Option<Url>,
}

impl McpDoor {
    /// Serves each agent of `sessions` as a tool.
    pub fn new(sessions: Sessions, entrance: Entrance) -> Self {
        let connections = Quota::connections(256);
        Self { sessions, entrance, connections, max_body_bytes: 8 << 20, console: None }
    }

    /// Counts each request against this quota, which other doors may share.
    pub fn connections(self, connections: Quota) -> Self {
        Self { connections, ..self }
    }

    /// The largest request. Default: 8 MiB.
    pub fn max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Where people are sent to answer approvals.
    pub fn console(self, console: Option<Url>) -> Self {
        Self { console, ..self }
    }

    /// The route `/mcp`.
    pub fn into_router(self) -> Router {
        Router::new().route("/mcp", any(answer)).with_state(Arc::new(self))
    }
}

async fn answer(State(door): State<Arc<McpDoor>>, request: Request) -> Response {
    let served = serve(door, request).instrument(tracing::error_span!("request", door = "mcp"));
    served.await.unwrap_or_else(|denial| {
        let code = if denial.status().is_server_error() { -32603 } else { -32600 };
        let error = json!({ "code": code, "message": denial.to_string() });
        denial.with_body(json!({ "jsonrpc": "2.0", "id": null, "error": error }))
    })
}

async fn serve(door: Arc<McpDoor>, request: Request) -> Result<Response, Denial> {
    let (head, body) = request.into_parts();
    let scope = door.entrance.admit(&head.headers).await?;
    let (share, held) = (door.connections.take(scope.principal())?, door.sessions.memory(&scope));
    door.sessions.require_open()?;
    let body = read_body(body, &head.headers, door.max_body_bytes, held.another()).await?;
    let invalid = |unfit| Denial::new(StatusCode::BAD_REQUEST, format!("Invalid body: {unfit}."));
    offload(body.len(), || json::screen(&body)).map_err(invalid)?;

    let (envelope, session) = (Envelope::of(&body), HostSession::of(&head.headers));
    if envelope.act_on(&door.sessions, &scope, session.as_ref()).await? {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let (to_host, mut own_messages) = mpsc::channel::<Value>(UNREAD_MESSAGES);
    let (key, limit) = (idempotency_key(&head.headers)?.map(Into::into), door.max_body_bytes);
    let handler = Handler { door, scope, session, key, to_host };
    // The entrance has checked `Host` and `Origin`.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_max_request_body_bytes(limit)
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        NeverSessionManager::default().into(),
        config,
    );
    let handled = service.handle(Request::from_parts(head, Body::from(body.to_vec())));
    let (mut head, answer) = held.bear(offload_each_step(body.len(), handled)).await.into_parts();
    head.headers.extend(envelope.session_header());

    let own = stream::poll_fn(move |context| own_messages.poll_recv(context));
    let own = own.map(|message| Some(Ok(Bytes::from(format!("data: {message}\n\n")))));
    let answer = Body::new(answer).into_data_stream().map(Some).chain(stream::iter([None]));
    // The stream ends with the answer, and holds her share of the quota until then.
    let both = stream::select(answer, own).scan(share, |_, piece| ready(piece));
    Ok(counted(Response::from_parts(head, Body::from_stream(both)), held))
}
