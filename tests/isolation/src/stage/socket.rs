//! A client's end of a connection that carries JSON messages. Dropping it hangs up.

use std::net::SocketAddr;

use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream},
    net::TcpStream,
    sync::mpsc,
};
use tokio_tungstenite::{
    client_async_with_config,
    tungstenite::{Error, Message, client::IntoClientRequest, protocol::WebSocketConfig},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Frame, Frames};
use crate::{model::Reader, story::Label};

/// Each message that arrives becomes a frame. The last is null, if the server hangs up.
pub(super) struct Socket {
    outbox: mpsc::Sender<String>,
    _pump: AbortOnDropHandle<()>,
}

impl Socket {
    /// A refused upgrade is the answer to `step`.
    pub(super) async fn dial(
        (address, path): (SocketAddr, &str),
        token: Option<String>,
        (reader, step): (Reader, Label),
        frames: Frames,
    ) -> Option<Self> {
        let mut request = format!("ws://{address}{path}").into_client_request().unwrap();
        if let Some(token) = token {
            request
                .headers_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let small = WebSocketConfig::default().read_buffer_size(4096);
        let mut socket = match client_async_with_config(request, stream, Some(small)).await {
            Err(Error::Http(refusal)) => {
                let body = String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default());
                let frame = Frame { json: Value::Null, ..Frame::parse(reader, &body) };
                frames.put(frame.meaning(step, refusal.status().as_str()));
                return None;
            }
            upgraded => upgraded.unwrap().0,
        };
        Some(Self::pumped_by(|mut outbox| async move {
            loop {
                tokio::select! {
                    Some(text) = outbox.recv() => drop(socket.send(Message::text(text)).await),
                    message = socket.next() => match message {
                        Some(Ok(Message::Text(text))) => frames.put(Frame::parse(reader, &text)),
                        Some(Ok(_)) => {}
                        _ => return frames.put(Frame::new(reader, Value::Null)),
                    },
                }
            }
        }))
    }

    /// A message a line.
    pub(super) fn over(stream: DuplexStream, reader: Reader, frames: Frames) -> Self {
        let (input, mut output) = tokio::io::split(stream);
        let mut lines = BufReader::new(input).lines();
        Self::pumped_by(|mut outbox| async move {
            loop {
                tokio::select! {
                    Some(text) = outbox.recv() => drop(output.write_all((text + "\n").as_bytes()).await),
                    line = lines.next_line() => match line {
                        Ok(Some(text)) => frames.put(Frame::parse(reader, &text)),
                        _ => return frames.put(Frame::new(reader, Value::Null)),
                    },
                }
            }
        })
    }

    /// If the server has hung up, the last frame says so.
    pub(super) fn send(&self, message: &Value) {
        _ = self.outbox.try_send(message.to_string());
    }

    fn pumped_by<F>(pump: impl FnOnce(mpsc::Receiver<String>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (outbox, queued) = mpsc::channel(64);
        Self { outbox, _pump: AbortOnDropHandle::new(tokio::spawn(pump(queued))) }
    }
}
