//! A bridge over one connection.

use std::{io, time::Duration};

use axum::http::{HeaderValue, StatusCode, header::AUTHORIZATION};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use partywall_acp_wire::{
    Call, Id, Line, Lines, Message, response, schema::Error as RpcError, write_line,
};
use partywall_core::{BoxError, Signal, address::is_loopback};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{self, Message as Frame, client::IntoClientRequest, handshake::client::Request},
};
use url::Url;

use crate::{fault, websocket::config};

/// Above any limit that a server is likely to set, which is the one that counts.
pub(super) const MAX_MESSAGE_BYTES: usize = 256 << 20;

const DIAL_TIME: Duration = Duration::from_secs(30);

/// The server pings a quiet socket every 30 s, so this much silence means that the link is dead.
const SILENCE: Duration = Duration::from_secs(90);

/// How long the server may be silent once the input has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// Why a [`bridge`] ended before its input did. No message holds the token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BridgeError {
    /// The URL cannot be dialled.
    #[error("the URL must look like wss://host/acp/AGENT, with no user name or password")]
    Url,
    /// The token cannot be sent.
    #[error("the token holds a character that an HTTP header cannot")]
    Token,
    /// Nothing answered.
    #[error("the server cannot be reached")]
    Unreachable(#[source] BoxError),
    /// The server answered the upgrade with this HTTP status.
    #[error("the server refused the connection with HTTP {}{}", .0, advice(*.0))]
    Refused(u16),
    /// The server closed the connection, with this code and reason.
    #[error("the server closed the connection with code {0}: {1:?}")]
    Closed(u16, String),
    /// The connection broke.
    #[error("the connection to the server was lost")]
    Lost(#[source] BoxError),
    /// Her sign-in has ended, or is now someone else's.
    #[error("{0}")]
    NotSignedIn(BoxError),
    /// Her sign-in may be good, but there is no token to be had just now.
    #[error("{0}")]
    NoToken(BoxError),
    /// The editor's streams failed.
    #[error("the connection to the editor failed")]
    Editor(#[from] io::Error),
}

/// Relays an editor's lines to the ACP door at `url`, and its frames back, unchanged. At the end
/// of `input` it does as a local door would: prompts are cancelled, and requests answered.
pub async fn bridge(
    url: &str,
    token: Option<&str>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> Result<(), BridgeError> {
    relay(dial(url, token).await?, input, output).await
}

pub(super) type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub(super) async fn dial(url: &str, token: Option<&str>) -> Result<Socket, BridgeError> {
    let config = config(MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
    let dial = connect_async_with_config(request(url, token)?, Some(config), true);
    match timeout(DIAL_TIME, dial).await {
        Ok(Ok((socket, _))) => Ok(socket),
        Ok(Err(tungstenite::Error::Http(answer))) => {
            Err(BridgeError::Refused(answer.status().as_u16()))
        }
        Ok(Err(error)) => Err(BridgeError::Unreachable(cause(error))),
        Err(elapsed) => Err(BridgeError::Unreachable(elapsed.into())),
    }
}

pub(super) async fn relay(
    socket: Socket,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> Result<(), BridgeError> {
    let (mut sink, frames) = socket.split();
    let relay = Relay {
        editor: Mutex::new(output),
        unanswered: watch::Sender::default(),
        input_ended: Signal::new(),
    };
    let downward = relay.downward(frames);
    tokio::pin!(downward);
    tokio::select! {
        Err(error) = &mut downward => return Err(error),
        ended = relay.upward(Lines::new(input, MAX_MESSAGE_BYTES), &mut sink) => match ended {
            // A write that fails says less about why than the server's closing frame.
            Err(lost @ BridgeError::Lost(_)) => {
                return timeout(LAST_ANSWERS, downward).await.unwrap_or(Err(lost));
            }
            ended => ended?,
        },
    }
    relay.input_ended.raise();
    tokio::select! {
        _ = &mut downward => {}
        () = relay.wind_up(sink) => drop(downward.await),
    }
    let unanswered = relay.unanswered.borrow().len();
    if unanswered > 0 {
        tracing::warn!(unanswered, "the server did not answer every request");
    }
    Ok(())
}

struct Relay<W> {
    editor: Mutex<W>,
    /// The editor's requests that the server has yet to answer, oldest first.
    unanswered: watch::Sender<Vec<Id>>,
    input_ended: Signal,
}

impl<W: AsyncWrite + Unpin> Relay<W> {
    async fn upward(
        &self,
        mut lines: Lines<impl AsyncRead + Unpin>,
        sink: &mut (impl Sink<Frame, Error = tungstenite::Error> + Unpin),
    ) -> Result<(), BridgeError> {
        while let Some(line) = lines.next().await? {
            match self.sendable(line) {
                Ok(text) => sink.send(Frame::text(text)).await.map_err(lost)?,
                Err(error) => {
                    let answer = response(&Id::null(), Err::<(), _>(error));
                    self.tell_editor(answer.map_err(io::Error::from)?).await?;
                }
            }
        }
        Ok(())
    }

    /// A line that no text frame can carry is answered here, as the server would have.
    fn sendable(&self, line: Line) -> Result<String, RpcError> {
        let Line::Whole(bytes) = line else {
            return Err(fault::invalid_request("The message is too large."));
        };
        if let Ok(Message::Call(Call { id: Some(id), .. })) = Message::parse(&bytes) {
            self.unanswered.send_modify(|ids| ids.push(id));
        }
        String::from_utf8(bytes).map_err(|_| RpcError::parse_error())
    }

    /// Ends only with the connection, and so always in an error.
    async fn downward(
        &self,
        mut frames: impl Stream<Item = tungstenite::Result<Frame>> + Unpin,
    ) -> Result<(), BridgeError> {
        loop {
            let frame = tokio::select! {
                biased;
                frame = frames.next() => frame,
                () = self.too_quiet() => return Err(BridgeError::Lost("it has gone silent".into())),
            };
            match frame.unwrap_or(Err(tungstenite::Error::ConnectionClosed)) {
                Ok(Frame::Text(text)) => {
                    // In JSON a line break can only be spacing, and here it would end the message.
                    self.tell_editor(text.replace(['\r', '\n'], " ")).await?;
                    if let Ok(Message::Response { id, .. }) = Message::parse(text.as_bytes()) {
                        self.unanswered.send_modify(|ids| ids.retain(|open| *open != id));
                    }
                }
                Ok(Frame::Close(Some(frame))) => {
                    return Err(BridgeError::Closed(frame.code.into(), frame.reason.to_string()));
                }
                Ok(_) => {}
                Err(error) => return Err(lost(error)),
            }
        }
    }

    /// Only the wait for a frame is timed, so a slow editor is never cut off in mid-message.
    async fn too_quiet(&self) {
        if timeout(SILENCE, self.input_ended.raised()).await.is_ok() {
            sleep(LAST_ANSWERS).await;
        }
    }

    /// Newest first, so that no prompt starts because the one ahead of it was cancelled.
    async fn wind_up(&self, mut sink: impl Sink<Frame> + Unpin) {
        let open = self.unanswered.borrow().clone();
        for id in open.iter().rev() {
            let params = json!({ "requestId": id });
            let cancel = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": params});
            let _ = sink.send(Frame::text(cancel.to_string())).await;
        }
        let _ = self.unanswered.subscribe().wait_for(Vec::is_empty).await;
        let _ = sink.close().await;
    }

    async fn tell_editor(&self, message: String) -> io::Result<()> {
        write_line(&mut *self.editor.lock().await, message).await
    }
}

fn request(url: &str, token: Option<&str>) -> Result<Request, BridgeError> {
    let mut url = Url::parse(url).map_err(|_| BridgeError::Url)?;
    let scheme = match url.scheme() {
        _ if !url.username().is_empty() || url.password().is_some() => {
            return Err(BridgeError::Url);
        }
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(BridgeError::Url),
    };
    url.set_scheme(scheme).map_err(|()| BridgeError::Url)?;
    let mut request = url.as_str().into_client_request().map_err(|_| BridgeError::Url)?;
    if let Some(token) = token {
        if scheme == "ws" && !url.host_str().is_some_and(is_loopback) {
            tracing::warn!("the token is sent unencrypted; use a wss:// URL");
        }
        let bearer = HeaderValue::try_from(format!("Bearer {token}"));
        let mut bearer = bearer.map_err(|_| BridgeError::Token)?;
        bearer.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, bearer);
    }
    Ok(request)
}

fn lost(error: tungstenite::Error) -> BridgeError {
    BridgeError::Lost(cause(error))
}

/// tungstenite's errors repeat their sources, so only their text is kept.
fn cause(error: tungstenite::Error) -> BoxError {
    error.to_string().into()
}

fn advice(status: u16) -> &'static str {
    match StatusCode::from_u16(status) {
        Ok(StatusCode::UNAUTHORIZED) => ": it does not take this token",
        Ok(StatusCode::FORBIDDEN) => ": this caller is not allowed there",
        Ok(StatusCode::NOT_FOUND) => ": the URL must end in /acp/ and the name of an agent",
        Ok(StatusCode::TOO_MANY_REQUESTS) => ": you have too many connections open",
        _ => "",
    }
}
