//! Making a link to the hub.

use std::{future::ready, pin::Pin, time::Duration};

use axum::http::{HeaderValue, StatusCode, header::AUTHORIZATION};
use futures_util::{
    Sink, SinkExt, StreamExt,
    stream::{self, BoxStream},
};
use partywall_core::hub::{ErrorCode, HubError, MAX_MESSAGE_BYTES};
use tokio::time::timeout;
use tokio_tungstenite::{
    connect_async_with_config,
    tungstenite::{Error, Message, client::IntoClientRequest, protocol::WebSocketConfig},
};
use tokio_util::sync::PollSender;

use super::failure;
use crate::{HubDoor, frames::BUFFER_BYTES};

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Outbound = Pin<Box<dyn Sink<String, Error = Lost> + Send>>;

/// Frames to the hub, and frames from it until the link is lost.
pub(super) struct Link {
    pub(super) outbound: Outbound,
    pub(super) inbound: BoxStream<'static, String>,
}

pub(super) struct Lost;

pub(super) enum Target {
    Url(String),
    Door(HubDoor),
}

pub(super) struct Dialer {
    pub(super) target: Target,
    pub(super) token: Option<String>,
}

impl Dialer {
    pub(super) async fn dial(&self) -> Result<Link, HubError> {
        let token = self.token.as_deref();
        match &self.target {
            Target::Url(url) => {
                let dialled = timeout(DIAL_TIMEOUT, socket(url, token)).await;
                dialled.map_err(|_| failure("Cannot reach the hub: it did not answer in time."))?
            }
            Target::Door(door) => {
                let (to_hub, mut from_hub) = door.dial(token).await?;
                let outbound = Box::pin(PollSender::new(to_hub).sink_map_err(|_| Lost));
                let inbound = stream::poll_fn(move |cx| from_hub.poll_recv(cx)).boxed();
                Ok(Link { outbound, inbound })
            }
        }
    }

    /// Whether dialling again could go any better. A hub in this process never comes back.
    pub(super) fn is_worth_retrying(&self, error: &HubError) -> bool {
        matches!(self.target, Target::Url(_)) && error.code() != ErrorCode::AuthFailed
    }
}

async fn socket(url: &str, token: Option<&str>) -> Result<Link, HubError> {
    let mut request =
        url.into_client_request().map_err(|_| failure("The hub's URL is not valid."))?;
    if let Some(token) = token {
        let unfit =
            |_| HubError::new(ErrorCode::AuthFailed, "The token cannot be sent in a header.");
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(unfit)?;
        bearer.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, bearer);
    }
    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES));
    let (socket, _) =
        connect_async_with_config(request, Some(config), true).await.map_err(refusal)?;
    let (outbound, inbound) = socket.split();
    let outbound =
        outbound.sink_map_err(|_| Lost).with(|frame: String| ready(Ok(Message::text(frame))));
    let inbound = inbound.take_while(|message| ready(message.is_ok())).filter_map(|message| {
        ready(match message {
            Ok(Message::Text(text)) => Some(text.to_string()),
            _ => None,
        })
    });
    Ok(Link { outbound: Box::pin(outbound), inbound: inbound.boxed() })
}

fn refusal(error: Error) -> HubError {
    match error {
        Error::Http(answer)
            if matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) =>
        {
            HubError::new(ErrorCode::AuthFailed, format!("The hub answered {}.", answer.status()))
        }
        error => failure(format!("Cannot reach the hub: {error}.")),
    }
}
