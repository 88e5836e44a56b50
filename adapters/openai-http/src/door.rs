//! The door and its routes.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::Response,
    routing::{any, get, post},
};
use partywall_core::{
    offload,
    quota::Quota,
    sessions::{Caller, Sessions},
};
use partywall_http::{Denial, Entrance, console_link, idempotency_key, read_body};
use serde_json::{Value, json};
use tracing::Instrument;
use url::Url;

use crate::{fault::Fault, reply::Reply, request::Request};

type Door = State<Arc<OpenAiDoor>>;

/// The door, being set up.
#[must_use]
pub struct OpenAiDoor {
    pub(crate) sessions: Sessions,
    entrance: Entrance,
    connections: Quota,
    max_body_bytes: usize,
    pub(crate) console: Option<Url>,
}

impl OpenAiDoor {
    /// Serves each agent of `sessions` as a model.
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

    /// The routes, which are all under `/v1/`.
    pub fn into_router(self) -> Router {
        let absent = async || Fault::from(Denial::new(StatusCode::NOT_FOUND, "No such route."));
        Router::new()
            .route("/v1/models", get(models))
            .route("/v1/models/{model}", get(model))
            .route("/v1/chat/completions", post(complete))
            .route("/v1/{*other}", any(absent))
            .method_not_allowed_fallback(absent)
            .with_state(Arc::new(self))
    }
}

async fn models(State(door): Door, headers: HeaderMap) -> Result<Json<Value>, Fault> {
    let callers = door.sessions.callers(&door.entrance.admit(&headers).await?);
    Ok(Json(json!({ "object": "list", "data": Vec::from_iter(callers.iter().map(describe)) })))
}

async fn model(
    State(door): Door,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Fault> {
    let caller = door.sessions.caller(&door.entrance.admit(&headers).await?, &name);
    Ok(Json(describe(&caller.ok_or_else(Fault::unknown_model)?)))
}

fn describe(caller: &Caller) -> Value {
    let profile = caller.profile();
    json!({
        "id": profile.key,
        "object": "model",
        "created": 0,
        "owned_by": "partywall",
        "name": profile.title.as_ref().unwrap_or(&profile.name),
        "description": profile.description,
    })
}

async fn complete(State(door): Door, headers: HeaderMap, body: Body) -> Result<Response, Fault> {
    let scope = door.entrance.admit(&headers).await?;
    let share = door.connections.take(scope.principal()).map_err(Denial::from)?;
    let (held, key) = (door.sessions.memory(&scope), idempotency_key(&headers)?);
    let answer = async {
        let body = read_body(body, &headers, door.max_body_bytes, held.another()).await?;
        let request = offload(body.len(), || Request::read(&body, key))?;
        let caller =
            door.sessions.caller(&scope, &request.model).ok_or_else(Fault::unknown_model)?;
        // From here on, the core counts the messages.
        drop(body);
        let call = caller.call(request.submission).await?;
        let link = door.console.as_ref().map(|console| console_link(console, call.task()));
        let reply = Reply { call, link, can_rejoin: key.is_some(), _share: share };
        match request.stream {
            Some(options) => reply.stream(options, held.another()).await,
            None => reply.whole(held.another()).await,
        }
    };
    held.bear(answer).instrument(tracing::error_span!("request", door = "openai")).await
}
