//! The routes of every door together.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderName, HeaderValue, StatusCode},
    routing::get,
};
use partywall_a2a_http::{A2aDoor, Pusher};
use partywall_acp_stdio::AcpDoor;
use partywall_admin_http::AdminDoor;
use partywall_auth::sign_in::BrowserSignIn;
use partywall_console::ConsoleDoor;
use partywall_core::{hub::Hub, identity::Gate, quota::Quota, sessions::Sessions};
use partywall_http::{Denial, Entrance};
use partywall_hub_ws::HubDoor;
use partywall_mcp_http::McpDoor;
use partywall_openai_http::OpenAiDoor;
use serde_json::{Value, json};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::Url;

use crate::{
    config::{Config, Policy, TraceScope, secret_key::sealer},
    store::Store,
};

pub(crate) struct Doors {
    pub(crate) routes: Router,
    /// Kept so that its connections can be closed.
    pub(crate) acp: AcpDoor,
    /// Kept so that its refreshes can be waited for.
    pub(crate) sign_in: Option<BrowserSignIn>,
}

pub(crate) fn open(
    config: &Config,
    bound: SocketAddr,
    store: &Store,
    sessions: &Sessions,
    hub: &Hub,
    gate: Gate,
    pusher: Arc<Pusher>,
) -> anyhow::Result<Doors> {
    let own = own_urls(bound)?;
    let public_url = public_url(config, bound)?;
    let entrance = Entrance::new(gate).rate(config.limits.rate());
    let origins = own.iter().chain([&public_url]).chain(&config.server.allowed_origins);
    let mut entrance = origins.fold(entrance, Entrance::allow_origin);
    if matches!(config.auth.policy, Policy::None) {
        entrance = entrance.loopback_only();
    }
    let connections = Quota::connections(config.limits.connections());

    let a2a = A2aDoor::new(sessions.clone(), entrance.clone(), public_url.clone());
    let a2a = a2a.settings(a2a_settings(config)).push(pusher).connections(connections.clone());
    let acp = config.acp.door(sessions.clone()).connections(connections.clone());
    let hub = HubDoor::new(hub.clone(), entrance.clone()).connections(connections.clone());
    let max_body_bytes = a2a_settings(config).max_body_bytes;
    let console_url = config.server.console.then(|| public_url.clone());
    let openai =
        OpenAiDoor::new(sessions.clone(), entrance.clone()).connections(connections.clone());
    let mcp = McpDoor::new(sessions.clone(), entrance.clone()).connections(connections.clone());
    let mut routes = Router::new()
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready))
        .with_state(sessions.clone())
        .merge(a2a.into_router())
        .merge(acp.router(entrance.clone()))
        .merge(hub.into_router())
        .merge(openai.max_body_bytes(max_body_bytes).console(console_url.clone()).into_router())
        .merge(mcp.max_body_bytes(max_body_bytes).console(console_url).into_router());
    let mut for_people = AdminDoor::new(sessions.clone(), entrance.clone())
        .connections(connections.clone())
        .into_router();
    if config.server.console {
        let console = ConsoleDoor::new(sessions.clone(), entrance.clone())
            .connections(connections)
            .max_body_bytes(max_body_bytes)
            .default_agent(config.server.default_agent.clone())
            .signs_in_at_issuer(config.console_client().is_some());
        for_people = for_people.merge(console.into_router());
    }
    let mut sign_in = None;
    if let Some(client) = config.console_client().cloned() {
        let sealer = sealer(config.secret_key.as_ref(), &config.store)?;
        let browsers =
            BrowserSignIn::new(client, sealer, store.secrets.clone(), entrance, &public_url);
        for_people = sign_in.insert(browsers).clone().around(for_people);
    }
    routes = routes.merge(for_people);
    if let Some(provider) = config.auth.provider() {
        routes = provider.resource.clone().around(&public_url, routes);
    }
    let routes = routes.fallback(async || Denial::new(StatusCode::NOT_FOUND, "No such route."));
    Ok(Doors { routes: with_cors(routes, &config.server.allowed_origins), acp, sign_in })
}

pub(crate) fn public_url(config: &Config, bound: SocketAddr) -> Result<Url, url::ParseError> {
    Ok(config.server.public_url.clone().unwrap_or(own_urls(bound)?.swap_remove(0)))
}

fn a2a_settings(config: &Config) -> partywall_a2a_http::Settings {
    let mut settings = config.a2a.for_door();
    settings.issuer =
        config.auth.provider().and_then(|it| it.resource.authorization_servers.first().cloned());
    settings.default_agent.clone_from(&config.server.default_agent);
    settings.max_delegation_depth = config.auth.max_delegation_depth.into();
    settings.continue_traces = config.server.trace_scope != TraceScope::Off;
    settings
}

/// Lets pages of the allowed origins read the answers.
fn with_cors(router: Router, origins: &[Url]) -> Router {
    if origins.is_empty() {
        return router;
    }
    let origins = origins.iter().flat_map(|url| partywall_http::origin_of(url).try_into());
    let cors = CorsLayer::new()
        .allow_origin(Vec::<HeaderValue>::from_iter(origins))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(
            ["mcp-session-id", "www-authenticate", "x-should-retry"].map(HeaderName::from_static),
        );
    router.layer(cors)
}

/// Probes come every few seconds, and the store's own upkeep already logs why it is away.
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
