//! From an HTTP request to a signed-in call.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
            X_CONTENT_TYPE_OPTIONS,
        },
    },
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use partywall_core::{access::Action, audit};
use partywall_http::{Denial, read_body};
use tracing::Instrument;

use crate::{calls, door::ConsoleDoor, page, request::Admitted};

/// Only the page's own files run, no string can become markup, and no other page can frame it
/// to steal a click on an approval.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

impl ConsoleDoor {
    /// The routes: the page at `/`, and everything under `/console/` and `/connected/`. The page's URLs are
    /// relative, so it works below any prefix, at an address that ends in a slash.
    pub fn into_router(self) -> Router {
        // Every call is a POST, since a browser always names its origin on those. Ids go in the body:
        // `..` is a valid context id, and no path can hold it.
        Router::new()
            .route("/", get(page::index))
            .route("/console/{file}", get(page::file))
            .route("/connected/{name}", get(page::connected))
            .route("/console/calls/{call}", post(call))
            .route_layer(map_response(guarded))
            .with_state(Arc::new(self))
    }
}

async fn guarded(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}

async fn call(
    State(door): State<Arc<ConsoleDoor>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Denial> {
    let scope = door.entrance.admit(&headers).await?;
    scope.permit(Action::Oversee, scope.principal(), &[]).map_err(|_| {
        audit::record(Some(scope.principal()), "sign_in", "console", "refused");
        Denial::new(StatusCode::FORBIDDEN, "The console is for people, not for their actors.")
    })?;
    require_json(&headers)?;
    let share = door.connections.take(scope.principal())?;
    let answer = async {
        let body =
            read_body(body, &headers, door.max_body_bytes, door.sessions.memory(&scope)).await?;
        calls::answer(
            &name,
            Admitted {
                sessions: door.sessions.clone(),
                scope: scope.clone(),
                default_agent: door.default_agent.clone(),
                body,
                share,
            },
        )
        .await
    };
    door.sessions
        .memory(&scope)
        .bear(answer)
        .instrument(tracing::error_span!("request", door = "console"))
        .await
}

/// No form on another site can send this type, even through a proxy that drops `Origin`.
fn require_json(headers: &HeaderMap) -> Result<(), Denial> {
    if headers.get(CONTENT_TYPE).is_some_and(|given| given == "application/json") {
        return Ok(());
    }
    Err(Denial::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Content-Type must be application/json."))
}
