//! From an HTTP request to a signed-in call in one of the two bindings.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header::ALLOW},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use partywall_core::{agent::Profile, identity::Scope, offload_each_step, sessions::Caller};
use partywall_http::{Denial, read_body};
use percent_encoding::percent_decode_str;
use tracing::Instrument;

use crate::{card, door::A2aDoor, jsonrpc, request::Admitted, rest};

const CARD: &str = ".well-known/agent-card.json";

impl A2aDoor {
    /// The routes: everything under `/a2a/{agent}`, and `/.well-known/agent-card.json`.
    pub fn into_router(self) -> Router {
        // One handler for all below the prefix, so that the credential is checked before the path.
        Router::new()
            .route("/a2a/{*path}", any(below_prefix))
            .route(&format!("/{CARD}"), get(default_card))
            .with_state(Arc::new(self))
    }
}

async fn below_prefix(
    State(door): State<Arc<A2aDoor>>,
    request: Request,
) -> Result<Response, Denial> {
    let (head, body) = request.into_parts();
    let uri = head.uri.clone();
    let path = uri.path().strip_prefix("/a2a/").unwrap_or_default().trim_end_matches('/');
    let (agent, route) = path.split_once('/').unwrap_or((path, ""));
    let agent = percent_decode_str(agent).decode_utf8_lossy();
    if route == CARD && matches!(head.method, Method::GET | Method::HEAD) {
        return serve_card(&door, Some(&agent), &head.headers).await;
    }
    let scope = door.entrance.admit(&head.headers).await?;
    let caller = caller(&door, &scope, &agent)?;
    let share = door.connections.take(scope.principal())?;
    let (span, held) = (tracing::error_span!("request", door = "a2a"), caller.memory());
    let answer = async {
        let limit = door.settings.max_body_bytes;
        let body = read_body(body, &head.headers, limit, caller.memory()).await?;
        let request = Admitted { door, caller, head, body_bytes: body.len(), share };
        Ok(match route {
            "" if request.head.method == Method::POST => {
                offload_each_step(body.len(), jsonrpc::serve(request, body)).await
            }
            "" => {
                let denial = Denial::new(StatusCode::METHOD_NOT_ALLOWED, "JSON-RPC takes POST.");
                ([(ALLOW, "POST")], denial).into_response()
            }
            _ => offload_each_step(body.len(), rest::serve(request, route, body)).await,
        })
    };
    held.bear(answer).instrument(span).await
}

async fn default_card(
    State(door): State<Arc<A2aDoor>>,
    headers: HeaderMap,
) -> Result<Response, Denial> {
    serve_card(&door, door.settings.default_agent.as_deref(), &headers).await
}

/// With no agent named, it is the only one that exists for the caller.
async fn serve_card(
    door: &A2aDoor,
    agent: Option<&str>,
    headers: &HeaderMap,
) -> Result<Response, Denial> {
    door.entrance.screen(headers)?;
    let named = |profile: &Profile| agent.is_none_or(|agent| agent == profile.key);
    if door.settings.public_card {
        let public = door.sessions.profiles().filter(|it| it.is_for_everyone() && named(it));
        if let [profile] = &Vec::from_iter(public)[..] {
            return Ok(card::respond(door, profile, headers).await);
        }
    }
    let scope = door.entrance.admit(headers).await;
    let scope =
        scope.map_err(
            |denial| if door.settings.public_card { Denial::unknown_agent() } else { denial },
        )?;
    let mut callers = door.sessions.callers(&scope);
    callers.retain(|caller| named(caller.profile()));
    let [caller] = &callers[..] else { return Err(Denial::unknown_agent()) };
    Ok(card::respond(door, caller.profile(), headers).await)
}

fn caller(door: &A2aDoor, scope: &Scope, agent: &str) -> Result<Caller, Denial> {
    door.sessions.caller(scope, agent).ok_or_else(Denial::unknown_agent)
}
