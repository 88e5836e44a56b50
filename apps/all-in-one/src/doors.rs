//! Each door's settings, and the routes of all of them together.

pub(crate) mod a2a;
pub(crate) mod acp;
pub(crate) mod console;
pub(crate) mod hub;

use std::net::SocketAddr;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderValue, StatusCode},
    routing::get,
};
use partywall_core::{quota::Quota, sessions::Sessions};
use partywall_http::{Denial, Entrance};
use serde_json::{Value, json};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::Url;

use crate::config::{Config, Policy};

/// What the doors of one server share.
pub(crate) struct Shared {
    pub(crate) sessions: Sessions,
    pub(crate) entrance: Entrance,
    pub(crate) connections: Quota,
    pub(crate) public_url: Url,
}

impl Shared {
    pub(crate) fn new(
        config: &Config,
        sessions: Sessions,
        bound: SocketAddr,
    ) -> anyhow::Result<Self> {
        let own = own_urls(bound)?;
        let public_url = config.server.public_url.as_ref().unwrap_or(&own[0]).clone();
        let origins = own.iter().chain([&public_url]).chain(&config.server.allowed_origins);
        let mut entrance = origins.fold(
            Entrance::new(config.auth.gate()).rate(config.limits.rate()),
            Entrance::allow_origin,
        );
        if matches!(config.auth.policy, Policy::None) {
            entrance = entrance.loopback_only();
        }
        Ok(Self {
            sessions,
            entrance,
            connections: Quota::connections(config.limits.connections()),
            public_url,
        })
    }
}

/// Adds the health routes to the doors', and lets pages of the allowed origins read the answers.
pub(crate) fn complete(doors: Router, config: &Config, sessions: Sessions) -> Router {
    let health = Router::new()
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready))
        .with_state(sessions);
    let router =
        doors.merge(health).fallback(async || Denial::new(StatusCode::NOT_FOUND, "No such route."));
    if config.server.allowed_origins.is_empty() {
        return router;
    }
    let origins = config.server.allowed_origins.iter().map(partywall_http::origin_of);
    let cors = CorsLayer::new()
        .allow_origin(Vec::from_iter(
            origins.filter_map(|origin| HeaderValue::try_from(origin).ok()),
        ))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request());
    router.layer(cors)
}

/// Probes come every few seconds, and the store's own chores already log why it is away.
async fn ready(State(sessions): State<Sessions>) -> Result<Json<Value>, Denial> {
    let not_ready = |_| Denial::new(StatusCode::SERVICE_UNAVAILABLE, "Not ready.");
    sessions.ready().await.map(|()| Json(json!({ "status": "ready" }))).map_err(not_ready)
}

/// The URLs at which this machine reaches the listener, the plainest first.
fn own_urls(bound: SocketAddr) -> Result<Vec<Url>, url::ParseError> {
    let (ip, port) = (bound.ip(), bound.port());
    let mut authorities = Vec::from_iter((!ip.is_unspecified()).then(|| bound.to_string()));
    if ip.is_unspecified() || ip.is_loopback() {
        authorities.extend(["127.0.0.1", "localhost"].map(|host| format!("{host}:{port}")));
    }
    authorities.iter().map(|authority| format!("http://{authority}").parse()).collect()
}
