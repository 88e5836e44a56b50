//! The upgrade.

use axum::{
    Router,
    body::Body,
    extract::{Path, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use hyper_util::rt::TokioIo;
use partywall_acp_wire::Peer;
use partywall_core::sessions;
use partywall_http::{Denial, Entrance};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use uuid::Uuid;

use super::socket;
use crate::{Access, AcpDoor, Error, connection::Connection, door::PORTABLE_MESSAGE_BYTES};

impl AcpDoor {
    /// Serves every agent over WebSocket, at `/acp/{agent}`.
    pub fn router(&self, entrance: Entrance) -> Router {
        Router::new().route("/acp/{agent}", get(upgrade)).with_state((self.clone(), entrance))
    }
}

/// axum's own upgrade fixes a socket's size limit for life, and here it rises at sign-in.
async fn upgrade(
    State((door, entrance)): State<(AcpDoor, Entrance)>,
    Path(agent): Path<String>,
    mut request: Request,
) -> Result<Response, Denial> {
    let upgraded = hyper::upgrade::on(&mut request);
    let request = request.map(drop);
    let scope = entrance.admit_upgrade(request.headers()).await?;
    if scope.is_none() && !door.sessions.profile(&agent).is_some_and(|it| it.is_for_everyone()) {
        return Err(Denial::unknown_agent());
    }
    let renewals = scope.is_some().then(|| entrance.gate().clone());
    let access = scope
        .map_or_else(|| Access::Token(entrance.for_this_socket().gate().clone()), Access::Admitted);
    let (peer, outbox) = Peer::new(PORTABLE_MESSAGE_BYTES);
    let mut connection =
        Connection::open(&door, &agent, access, peer).map_err(|error| match error {
            Error::OverQuota(over) => over.into(),
            _ => Denial::unknown_agent(),
        })?;
    connection.sign_in.renewals = renewals;
    if door.closing.is_raised() {
        return Err(sessions::Error::Draining.into());
    }
    let accepted = create_response_with_body(&request, Body::empty).map_err(|_| {
        Denial::new(StatusCode::BAD_REQUEST, "ACP is served here over WebSocket only.")
    })?;
    let max_message_bytes = door.max_message_bytes;
    door.serving.spawn(async move {
        if let Ok(stream) = upgraded.await {
            socket::serve(TokioIo::new(stream), max_message_bytes, connection, outbox).await;
        }
    });
    Ok(([("acp-connection-id", Uuid::new_v4().to_string())], accepted).into_response())
}
