//! What carries a session's frames: a WebSocket, or a pair of queues.

use std::{future::pending, ops::Deref, time::Duration};

use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, close_code};
use futures_util::SinkExt;
use partywall_core::hub::Closure;
use tokio::{sync::mpsc, time::timeout};
use tokio_tungstenite::tungstenite;

/// How long a peer is given to read the close frame.
const LINGER: Duration = Duration::from_secs(1);

/// Why a session ends.
#[derive(Clone, Copy)]
pub(super) enum End {
    PeerLeft,
    TooLarge,
    OverQuota,
    /// A `pong` would say that receipts had taken effect, and they have not.
    ReceiptsLost,
    Closed(Closure),
}

pub(super) trait Link: Send {
    type Text: Deref<Target = str> + Send + Sync;

    /// The next message. Cancel-safe.
    fn receive(&mut self) -> impl Future<Output = Result<Self::Text, End>> + Send;

    /// Sends frames at the reader's pace.
    fn transmit(&mut self, frames: Vec<String>) -> impl Future<Output = Result<(), End>> + Send;

    fn hang_up(&mut self, end: End) -> impl Future<Output = ()> + Send;
}

impl Link for WebSocket {
    type Text = Utf8Bytes;

    async fn receive(&mut self) -> Result<Utf8Bytes, End> {
        loop {
            let received = self.recv().await.ok_or(End::PeerLeft)?;
            match received.map_err(|error| error.into_inner().downcast()) {
                Ok(Message::Text(text)) => return Ok(text),
                // Reading on is what answers pings and close frames.
                Ok(_) => {}
                Err(Ok(error)) if matches!(*error, tungstenite::Error::Capacity(_)) => {
                    return Err(End::TooLarge);
                }
                Err(_) => return Err(End::PeerLeft),
            }
        }
    }

    async fn transmit(&mut self, frames: Vec<String>) -> Result<(), End> {
        for frame in frames {
            self.feed(Message::text(frame)).await.map_err(|_| End::PeerLeft)?;
        }
        self.flush().await.map_err(|_| End::PeerLeft)
    }

    async fn hang_up(&mut self, end: End) {
        let (code, reason) = match end {
            End::PeerLeft => return,
            End::TooLarge => (close_code::SIZE, "a message may take up to 1 MiB"),
            End::OverQuota => (close_code::AGAIN, "too many connections"),
            End::ReceiptsLost => (close_code::AGAIN, "receipts could not be written"),
            End::Closed(Closure::Lapsed) => (close_code::POLICY, "a credential has lapsed"),
            End::Closed(_) => (close_code::AWAY, "the hub is stopping"),
        };
        // Closing a socket with unread input resets it, which can cost the peer the close frame.
        let closing = async {
            _ = self.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
            while let Some(Ok(_)) = self.recv().await {}
            if matches!(end, End::TooLarge) {
                pending::<()>().await;
            }
        };
        _ = timeout(LINGER, closing).await;
    }
}

pub(super) struct Local {
    pub(super) inbound: mpsc::Receiver<String>,
    pub(super) outbound: mpsc::Sender<String>,
}

impl Link for Local {
    type Text = String;

    async fn receive(&mut self) -> Result<String, End> {
        self.inbound.recv().await.ok_or(End::PeerLeft)
    }

    async fn transmit(&mut self, frames: Vec<String>) -> Result<(), End> {
        for frame in frames {
            self.outbound.send(frame).await.map_err(|_| End::PeerLeft)?;
        }
        Ok(())
    }

    async fn hang_up(&mut self, _: End) {}
}
