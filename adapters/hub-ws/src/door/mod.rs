//! The door: it signs a connection in, and translates between frames and the core's calls.

mod link;
mod ops;
mod session;

use std::sync::Arc;

use axum::{
    Router,
    extract::{State, WebSocketUpgrade},
    http::HeaderMap,
    response::Response,
    routing::get,
};
use futures_util::FutureExt;
use partywall_core::{
    hub::{Hub, HubError, MAX_MESSAGE_BYTES},
    identity::{Credential, Scope},
    quota::{OverQuota, Quota, Share},
};
use partywall_http::{Denial, Entrance};
use tokio::sync::mpsc;

use self::{link::Local, session::Session};
use crate::frames::BUFFER_BYTES;

/// How many frames an in-process link holds in each direction.
const LOCAL_FRAMES: usize = 16;

/// Every idle connection holds this much. Most frames fit, and a larger one takes several reads.
const READ_BYTES: usize = 1024;

/// Serves a [`Hub`] to AG2's client and to [`HubClient`](crate::HubClient).
#[derive(Clone)]
pub struct HubDoor {
    hub: Hub,
    entrance: Arc<Entrance>,
    connections: Option<Quota>,
}

impl HubDoor {
    /// A door to a hub. Its connections close when the hub is [stopped](Hub::stop).
    pub fn new(hub: Hub, entrance: Entrance) -> Self {
        Self { hub, entrance: Arc::new(entrance), connections: None }
    }

    /// Counts each WebSocket against the subject who first signs in on it.
    #[must_use]
    pub fn connections(self, quota: Quota) -> Self {
        Self { connections: Some(quota), ..self }
    }

    fn share(&self, scope: &Scope) -> Result<Option<Share>, OverQuota> {
        self.connections.as_ref().map(|quota| quota.take(scope.principal())).transpose()
    }

    /// The route `GET /hub`.
    pub fn into_router(self) -> Router {
        Router::new().route("/hub", get(upgrade)).with_state(self)
    }

    /// Starts a session with no socket, and returns the client's ends of it.
    pub(crate) async fn dial(
        &self,
        token: Option<&str>,
    ) -> Result<(mpsc::Sender<String>, mpsc::Receiver<String>), HubError> {
        let scope =
            self.entrance.gate().admit(token.map(Credential::bearer).unwrap_or_default()).await?;
        let connection = self.hub.connect();
        connection.sign_in(&scope)?;
        if let Some(closure) = connection.closed().now_or_never() {
            return Err(closure.into());
        }
        let ((to_hub, inbound), (outbound, from_hub)) =
            (mpsc::channel(LOCAL_FRAMES), mpsc::channel(LOCAL_FRAMES));
        let session = Session::new(self.clone(), connection, None);
        tokio::spawn(async move { session.serve(&mut Local { inbound, outbound }).await });
        Ok((to_hub, from_hub))
    }
}

async fn upgrade(
    State(mut door): State<HubDoor>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Denial> {
    let scope = door.entrance.admit_upgrade(&headers).await?;
    let share = scope.as_ref().map(|scope| door.share(scope)).transpose()?.flatten();
    if scope.is_none() {
        door.entrance = Arc::new(door.entrance.for_this_socket());
    }
    let upgrade = upgrade
        .read_buffer_size(READ_BYTES)
        .write_buffer_size(BUFFER_BYTES)
        // Or pongs would pile up without end for a peer that pings and never reads.
        .max_write_buffer_size(MAX_MESSAGE_BYTES + 4 * BUFFER_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(move |mut socket| async move {
        let connection = door.hub.connect();
        if scope.is_none_or(|scope| connection.sign_in(&scope).is_ok()) {
            Session::new(door, connection, share).serve(&mut socket).await;
        }
    }))
}
