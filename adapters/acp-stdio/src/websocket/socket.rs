//! The server's end of one socket.

use std::{io, time::Duration};

use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use partywall_acp_wire::{Line, Outbox, unless_stuck};
use partywall_core::quota::Held;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        protocol::{CloseFrame, Role, frame::coding::CloseCode},
    },
};

use super::{
    BUFFER_BYTES, config,
    meter::{Allowance, Metered},
};
use crate::{
    connection::{CloseReason, Connection, Inbox},
    door::PORTABLE_MESSAGE_BYTES,
};

/// The largest message from someone who has not signed in.
const STRANGER_MESSAGE_BYTES: usize = 64 << 10;

/// A quiet socket is pinged, so that proxies keep it and a client that has vanished is noticed.
const PING_AFTER: Duration = Duration::from_secs(30);

/// How long a client gets to read the closing frame.
const LINGER: Duration = Duration::from_secs(2);

/// How a message that is too large ends a connection.
const TOO_LARGE: io::ErrorKind = io::ErrorKind::QuotaExceeded;

type Socket = WebSocketStream<Metered<TokioIo<Upgraded>>>;

pub(super) async fn serve(
    stream: TokioIo<Upgraded>,
    max_message_bytes: usize,
    connection: Connection,
    outbox: Outbox,
) {
    let allowance = Allowance::default();
    let metered = Metered { stream, allowance: allowance.clone() };
    let config = config(max_message_bytes, PORTABLE_MESSAGE_BYTES);
    let socket = Socket::from_raw_socket(metered, Role::Server, Some(config));
    let (mut sink, frames) = socket.await.split();
    let mut inbox = Frames { frames, allowance };
    let (why_closed, _) = tokio::join!(connection.run(&mut inbox), write(&mut sink, outbox));
    if let Ok(socket) = sink.reunite(inbox.frames) {
        let _ = timeout(LINGER, close(socket, &why_closed)).await;
    }
}

struct Frames {
    frames: SplitStream<Socket>,
    allowance: Allowance,
}

impl Inbox for Frames {
    const IS_PUBLIC: bool = true;

    async fn receive(&mut self, sender: Option<Held>) -> Result<Line, CloseReason> {
        let max_bytes = if sender.is_some() { usize::MAX } else { STRANGER_MESSAGE_BYTES };
        // The meter keeps too large a message from being buffered. Frames that are passed over
        // count against it, or pings between a message's fragments would lift the limit.
        self.allowance.set(max_bytes.saturating_add(BUFFER_BYTES), sender);
        loop {
            let error = match self.frames.next().await {
                None | Some(Ok(Message::Close(_))) => return Err(CloseReason::HungUp),
                Some(Ok(message)) if message.len() > max_bytes => TOO_LARGE.into(),
                Some(Ok(text @ Message::Text(_))) => {
                    self.allowance.end_message();
                    return Ok(Line::Whole(text.into_data().into()));
                }
                // Pings between a message's fragments do not end it.
                Some(Ok(Message::Binary(_))) => {
                    self.allowance.end_message();
                    continue;
                }
                Some(Ok(_)) => continue,
                Some(Err(tungstenite::Error::Capacity(_))) => TOO_LARGE.into(),
                Some(Err(tungstenite::Error::Io(error))) => error,
                Some(Err(_)) => io::ErrorKind::InvalidData.into(),
            };
            return Err(CloseReason::Broken(error));
        }
    }
}

async fn write(
    sink: &mut SplitSink<Socket, Message>,
    mut outbox: Outbox,
) -> tungstenite::Result<()> {
    loop {
        let frame = match timeout(PING_AFTER, outbox.next()).await {
            Ok(Some(message)) => Message::text(message),
            Ok(None) => return Ok(()),
            Err(_) => Message::Ping(Default::default()),
        };
        unless_stuck(sink.send(frame)).await??;
    }
}

async fn close(mut socket: Socket, why_closed: &CloseReason) -> tungstenite::Result<()> {
    let (code, reason) = match why_closed {
        CloseReason::HungUp => (CloseCode::Normal, ""),
        CloseReason::ShuttingDown => (CloseCode::Away, "The server is shutting down."),
        CloseReason::Suspended => (CloseCode::Policy, "This account is suspended."),
        CloseReason::NotSignedIn => (CloseCode::Policy, "The connection is not signed in."),
        CloseReason::Broken(error) if error.kind() == TOO_LARGE => {
            (CloseCode::Size, "The message passes acp.max_message_bytes, or 64 KiB before sign-in.")
        }
        CloseReason::Broken(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            (CloseCode::Again, "The message would pass limits.bytes_per_subject.")
        }
        CloseReason::Broken(_) => (CloseCode::Protocol, ""),
    };
    // If the client closed first, the frame that answers it only has to be flushed.
    if socket.close(Some(CloseFrame { code, reason: reason.into() })).await.is_err() {
        socket.flush().await?;
    }
    // Dropping a socket with unread input resets it, and the closing frame could be lost.
    let stream = &mut socket.get_mut().stream;
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await?;
    Ok(())
}
