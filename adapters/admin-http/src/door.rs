//! The door and its routes.

use std::sync::Arc;

use axum::{
    Router,
    http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use partywall_core::{quota::Quota, sessions::Sessions};
use partywall_http::Entrance;

use crate::{connections, export, files, operators, own};

/// The door, being set up.
#[must_use]
pub struct AdminDoor {
    pub(crate) sessions: Sessions,
    pub(crate) entrance: Entrance,
    pub(crate) connections: Quota,
}

impl AdminDoor {
    /// The routes for `sessions`, whose [governance](partywall_core::sessions::Governance) names the
    /// operators.
    pub fn new(sessions: Sessions, entrance: Entrance) -> Self {
        Self { sessions, entrance, connections: Quota::connections(256) }
    }

    /// Counts each request against this quota, which other doors may share.
    pub fn connections(self, connections: Quota) -> Self {
        Self { connections, ..self }
    }

    /// The routes.
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/whoami", get(own::whoami))
            .route("/agents", get(own::agents))
            .route("/usage", get(own::usage))
            .route("/export", get(export::export))
            .route("/files/{agent}/", get(files::get))
            .route("/files/{agent}/{*path}", get(files::get).put(files::put).delete(files::delete))
            .route("/connections", get(connections::list))
            .route("/connections/{name}", put(connections::connect).delete(connections::disconnect))
            .route("/connections/{name}/authorization", post(connections::authorize))
            .route("/admin/tasks", get(operators::tasks))
            .route("/admin/tasks/{id}/cancel", post(operators::cancel))
            .route("/admin/suspensions", get(operators::suspensions))
            .route(
                "/admin/suspensions/{subject}",
                put(operators::suspend).delete(operators::reinstate),
            )
            .route("/admin/usage", get(operators::usage))
            .route("/admin/audit", get(operators::audit))
            .route_layer(map_response(private))
            .with_state(Arc::new(self))
    }
}

async fn private(response: Response) -> impl IntoResponse {
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response)
}
