//! The other end of a connection: what is sent to it, and what it still has to answer.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use partywall_core::{lock::lock, quota::Held};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{
    io::AsyncWrite,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::timeout,
};

use crate::{
    Call, Id, Message, Payload, error, message, schema::Error, schema::ErrorCode, write_line,
};

const QUEUED_MESSAGES: usize = 16;
/// A larger message goes alone.
const QUEUED_BYTES: u32 = 64 << 10;

/// How long one message may take to write before its reader counts as stuck.
const STUCK: Duration = Duration::from_secs(60);

/// The other end. Sending waits while the [`Outbox`] is full. Clones share it.
#[derive(Clone)]
pub struct Peer {
    outbox: mpsc::Sender<(String, Place)>,
    room: Arc<Semaphore>,
    reader: Arc<OnceLock<Held>>,
    max_bytes: usize,
    asked: Arc<Mutex<Asked>>,
}

/// What a message takes until it is written.
type Place = (OwnedSemaphorePermit, Option<Held>);

#[derive(Default)]
struct Asked {
    next_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Result<Payload, Error>>>,
}

/// What waits to be written to a [`Peer`]. Dropping it tells every sender that the peer is gone.
pub struct Outbox {
    queue: mpsc::Receiver<(String, Place)>,
    writing: Option<Place>,
}

/// A request that was sent. Once this is dropped, its answer is a stray.
pub struct Pending {
    id: u64,
    answer: oneshot::Receiver<Result<Payload, Error>>,
    peer: Peer,
}

/// Why a message was not sent.
#[derive(Debug, thiserror::Error)]
pub enum Unsent {
    #[error("the connection has ended")]
    Gone,
    #[error("the message is too large")]
    TooLarge,
    /// It holds something that JSON cannot, such as a path that is not UTF-8.
    #[error("the message cannot be written as JSON")]
    NotJson(#[from] serde_json::Error),
}

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// It was not sent, or the connection ended before its answer.
    #[error(transparent)]
    Unsent(#[from] Unsent),
    #[error("the answer was error {}: {}", i32::from(.0.code), .0)]
    Refused(Error),
    /// The result is not of the form that the protocol gives it.
    #[error("the answer cannot be read: {}", .0.message)]
    Malformed(Error),
}

impl Peer {
    /// A peer that takes messages of up to `max_bytes`.
    pub fn new(max_bytes: usize) -> (Self, Outbox) {
        let (outbox, queue) = mpsc::channel(QUEUED_MESSAGES);
        let room = Arc::new(Semaphore::new(QUEUED_BYTES as usize));
        let peer = Self { outbox, room, reader: Arc::default(), max_bytes, asked: Arc::default() };
        (peer, Outbox { queue, writing: None })
    }

    /// From now on, what waits to be read counts against this memory. Only the first call counts.
    pub fn count_against(&self, reader: impl FnOnce() -> Held) {
        self.reader.get_or_init(reader);
    }

    /// Takes in one message from the peer. A response goes to whoever waits for it.
    pub fn receive(&self, bytes: &[u8]) -> Result<Option<Call>, Error> {
        match Message::parse(bytes)? {
            Message::Call(call) => Ok(Some(call)),
            Message::Response { id, outcome } => {
                let asker = id.as_number().and_then(|id| lock(&self.asked).waiting.remove(&id));
                _ = asker.map(|asker| asker.send(outcome));
                Ok(None)
            }
        }
    }

    pub async fn notify(&self, method: &str, params: impl Serialize) -> Result<(), Unsent> {
        self.send(message::call(None, method, params)?).await
    }

    /// Answers a request. A peer that is gone is owed nothing.
    pub async fn respond(&self, id: &Id, outcome: Result<impl Serialize, Error>) {
        let text = message::response(id, outcome).ok().filter(|text| text.len() <= self.max_bytes);
        let apology = || Err::<(), _>(error(ErrorCode::InternalError, "The answer is too large."));
        if let Some(text) = text.or_else(|| message::response(id, apology()).ok()) {
            let _ = self.send(text).await;
        }
    }

    pub async fn refuse(&self, id: &Id, error: Error) {
        self.respond(id, Err::<(), _>(error)).await;
    }

    /// Sends a request, and returns without waiting for its answer.
    pub async fn ask(&self, method: &str, params: impl Serialize) -> Result<Pending, Unsent> {
        let (asker, answer) = oneshot::channel();
        let id = lock(&self.asked).enter(asker);
        let pending = Pending { id, answer, peer: self.clone() };
        self.send(message::call(Some(id), method, params)?).await?;
        Ok(pending)
    }

    /// Sends a request, and waits for its result.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, RequestError> {
        self.ask(method, params).await?.answer().await
    }

    /// Waits until the connection has ended.
    pub async fn gone(&self) {
        self.outbox.closed().await;
    }

    pub fn is_gone(&self) -> bool {
        self.outbox.is_closed()
    }

    async fn send(&self, text: String) -> Result<(), Unsent> {
        if text.len() > self.max_bytes {
            return Err(Unsent::TooLarge);
        }
        let mut held = self.reader.get().map(Held::another);
        held.iter_mut().for_each(|held| held.record(text.len()));
        let bytes = u32::try_from(text.len()).unwrap_or(u32::MAX).min(QUEUED_BYTES);
        let room = self.room.clone().acquire_many_owned(bytes).await.map_err(|_| Unsent::Gone)?;
        self.outbox.send((text, (room, held))).await.map_err(|_| Unsent::Gone)
    }
}

impl Asked {
    fn enter(&mut self, asker: oneshot::Sender<Result<Payload, Error>>) -> u64 {
        self.next_id += 1;
        self.waiting.insert(self.next_id, asker);
        self.next_id
    }
}

impl Pending {
    /// Waits for the result. Cancel-safe, but not to be called again once it has returned.
    pub async fn answer<T: DeserializeOwned>(&mut self) -> Result<T, RequestError> {
        let outcome = tokio::select! {
            biased;
            outcome = &mut self.answer => outcome.map_err(|_| Unsent::Gone)?,
            () = self.peer.gone() => return Err(Unsent::Gone.into()),
        };
        outcome.map_err(RequestError::Refused)?.parse().map_err(RequestError::Malformed)
    }

    /// Tells the peer that the answer is no longer wanted.
    pub async fn withdraw(self) {
        let _ = self.peer.notify("$/cancel_request", json!({ "requestId": self.id })).await;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        lock(&self.peer.asked).waiting.remove(&self.id);
    }
}

impl Outbox {
    /// The next message, or `None` once every [`Peer`] is dropped and all is taken. Cancel-safe.
    pub async fn next(&mut self) -> Option<String> {
        self.writing = None;
        let (message, place) = self.queue.recv().await?;
        self.writing = Some(place);
        Some(message)
    }

    /// Writes each message on a line of its own, until there are no more.
    pub async fn write_lines(mut self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(message) = self.next().await {
            unless_stuck(write_line(&mut writer, message)).await??;
        }
        Ok(())
    }
}

/// Gives up on a write whose reader has not taken it within a minute.
pub async fn unless_stuck<T>(write: impl Future<Output = T>) -> io::Result<T> {
    let stuck = |_| io::Error::new(io::ErrorKind::TimedOut, "the other end has stopped reading");
    timeout(STUCK, write).await.map_err(stuck)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[tokio::test]
    async fn answers_find_their_requests_in_any_order() {
        let (peer, _outbox) = Peer::new(100);
        let mut first = peer.ask("a", ()).await.unwrap();
        let mut second = peer.ask("b", ()).await.unwrap();
        for line in [
            r#"{"jsonrpc":"2.0","id":"1","result":{"stray":true}}"#,
            r#"{"jsonrpc":"2.0","id":2,"error":{"code":-32000,"message":"no"}}"#,
            r#"{"jsonrpc":"2.0","id":1,"result":{"n":1}}"#,
        ] {
            assert!(peer.receive(line.as_bytes()).unwrap().is_none());
        }
        assert_eq!(first.answer::<Value>().await.unwrap(), json!({"n": 1}));
        assert!(matches!(second.answer::<Value>().await, Err(RequestError::Refused(_))));
    }

    #[tokio::test]
    async fn a_request_that_is_given_up_leaves_nothing_behind() {
        let (peer, outbox) = Peer::new(100);
        assert!(matches!(peer.ask("a", "x".repeat(100)).await, Err(Unsent::TooLarge)));
        let mut pending = peer.ask("a", ()).await.unwrap();
        drop(outbox);
        assert!(matches!(pending.answer::<Value>().await, Err(RequestError::Unsent(Unsent::Gone))));
        drop(pending);
        assert!(lock(&peer.asked).waiting.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_stays_stuck_is_dropped_with_a_bounded_queue() {
        for (bytes, queued) in [(0, QUEUED_MESSAGES + 1), (30 << 10, 2), (900 << 10, 1)] {
            let (peer, outbox) = Peer::new(1 << 20);
            let (writer, _never_read) = tokio::io::duplex(1);
            let flood = async {
                let mut sent = 0;
                while peer.notify("a", "x".repeat(bytes)).await.is_ok() {
                    sent += 1;
                }
                sent
            };
            let (written, sent) = tokio::join!(outbox.write_lines(writer), flood);
            assert_eq!(written.unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert_eq!(sent, queued);
        }
    }
}
