//! One connection's frames.
//!
//! A single loop does everything in turn. So frames take effect in the order sent, a `welcome`
//! precedes its replay, and a peer that stops reading stalls only itself.

use std::{convert::Infallible, sync::OnceLock};

use partywall_core::{
    Signal,
    hub::{Connection, ErrorCode, HubError, MAX_MESSAGE_BYTES},
    identity::{AuthError, Credential, Scope},
    json, offload,
    quota::{Held, Purpose, Share},
};
use serde_json::{Value, json, value::RawValue};
use tokio::task::JoinSet;

use super::{
    HubDoor,
    link::{End, Link},
    ops::{Answer, raw},
};
use crate::frames::{Frame, Head, Hello, Kind, Notify, Receipt, Status, decode};

/// How many channels one connection may be waiting for.
const MAX_OPENINGS: usize = 256;

/// The handshakes that have stepped aside. Each ends in the response to its request.
type Openings = JoinSet<Option<String>>;

pub(super) struct Session {
    door: HubDoor,
    pub(super) connection: Connection,
    share: OnceLock<Share>,
    /// It has shown a credential, so it is no stranger, and yet no quota counts it.
    over_quota: Signal,
}

impl Session {
    pub(super) fn new(door: HubDoor, connection: Connection, share: Option<Share>) -> Self {
        let share = share.map(OnceLock::from).unwrap_or_default();
        Self { door, connection, share, over_quota: Signal::new() }
    }

    /// It borrows, since a future that owned them would hold room for each twice.
    pub(super) async fn serve(&self, link: &mut impl Link) {
        let end = tokio::select! {
            biased;
            closure = self.connection.closed() => End::Closed(closure),
            Err(end) = self.converse(link) => end,
        };
        Box::pin(link.hang_up(end)).await;
    }

    async fn converse(&self, link: &mut impl Link) -> Result<Infallible, End> {
        let mut openings = Openings::new();
        loop {
            // Boxed, so that an idle connection does not hold room for the largest request.
            let frames = tokio::select! {
                text = link.receive() => Vec::from_iter(Box::pin(self.answer(&text?, &mut openings)).await?),
                () = self.connection.ready() => Box::pin(self.deliveries()).await,
                Some(response) = openings.join_next() => {
                    // The envelope that ended the handshake goes first.
                    let mut frames = Box::pin(self.deliveries()).await;
                    frames.extend(response.ok().flatten());
                    frames
                }
            };
            if !frames.is_empty() {
                let mut unread = self.connection.memory();
                unread.record(frames.iter().map(String::len).sum());
                link.transmit(frames).await?;
            }
            if self.over_quota.is_raised() {
                return Err(End::OverQuota);
            }
        }
    }

    async fn deliveries(&self) -> Vec<String> {
        let deliveries = self.connection.take().await.into_iter();
        let notify = deliveries.map(|d| Notify { envelope: d.envelope, recipient_id: d.recipient });
        notify.map(|notify| Frame::Notify(notify).encode()).collect()
    }

    async fn answer(&self, text: &str, openings: &mut Openings) -> Result<Option<String>, End> {
        let mut held = self.connection.memory();
        let head = match offload(text.len(), || read(text, &mut held)) {
            Ok(head) => head,
            Err(error) => return Ok(self.refuse_unread(text, error)),
        };
        Ok(match head.kind {
            Kind::Request => self.request(head, openings).await,
            Kind::Hello => Some(self.hello(text).await.encode()),
            Kind::Receipt => {
                let receipt = serde_json::from_str::<Receipt>(text).ok();
                if let Some(ack) = receipt.filter(|receipt| receipt.status == Status::Ack) {
                    let Receipt { recipient_id, channel_id, envelope_id, .. } = ack;
                    self.connection.acknowledge(recipient_id, channel_id, envelope_id).await;
                }
                None
            }
            Kind::Ping => {
                self.connection.flush().await.map_err(|_| End::ReceiptsLost)?;
                Some(Frame::Pong.encode())
            }
            Kind::Response | Kind::Welcome | Kind::Error | Kind::Notify | Kind::Pong => None,
        })
    }

    fn refuse_unread(&self, text: &str, error: HubError) -> Option<String> {
        let error = self.credential_first(error);
        match Head::salvage(text) {
            (Some(Kind::Request), Some(id)) => response(id, Err(error)),
            (Some(Kind::Hello), _) => Some(refusal(&error).encode()),
            _ => None,
        }
    }

    async fn request(&self, head: Head<'_>, openings: &mut Openings) -> Option<String> {
        let (id, op) = (head.request_id?, head.op.as_str().unwrap_or_default());
        if op == "create_channel" && openings.len() >= MAX_OPENINGS {
            let message = format!("Over the rate of {MAX_OPENINGS} channels opening at once.");
            return response(id, Err(HubError::new(ErrorCode::RateLimited, message)));
        }
        match self.perform(op, head.params.map_or("{}", RawValue::get)).await {
            Ok(Answer::Now(result)) => response(id, Ok(result)),
            Ok(Answer::Later(opening)) => {
                let id = id.to_owned();
                openings.spawn(async move { response(&id, opening.opened().await.and_then(raw)) });
                None
            }
            Err(error) => response(id, Err(self.credential_first(error))),
        }
    }

    async fn hello(&self, text: &str) -> Frame<'static> {
        let attach = async {
            let hello: Hello = decode(text)?;
            let claim = self.claim(&hello.auth_claim).await?;
            self.connection.attach(&hello.name, hello.since_envelope_id, claim.as_ref()).await
        };
        match attach.await.map_err(|error| self.credential_first(error)) {
            Ok(_) => Frame::Welcome {
                endpoint_id: self.connection.endpoint(),
                hub_time: self.door.hub.now(),
            },
            Err(error) => refusal(&error),
        }
    }

    /// Who a frame's claim says is calling, if it holds a token and the policy reads tokens.
    pub(super) async fn claim(&self, claim: &Value) -> Result<Option<Scope>, HubError> {
        let gate = self.door.entrance.gate();
        match &claim["token"] {
            _ if !gate.takes_tokens() => Ok(None),
            Value::Null => Ok(None),
            Value::String(token) => {
                self.counted(gate.admit(Credential::bearer(token)).await?).map(Some)
            }
            _ => Err(AuthError::Invalid("the token is not a string").into()),
        }
    }

    /// The first to sign in pays for the connection.
    fn counted(&self, scope: Scope) -> Result<Scope, HubError> {
        if self.share.get().is_none() && !self.connection.is_signed_in() {
            let share = self.door.share(&scope).inspect_err(|_| self.over_quota.raise());
            let share =
                share.map_err(|over| HubError::new(ErrorCode::RateLimited, over.to_string()))?;
            share.into_iter().for_each(|share| _ = self.share.set(share));
        }
        Ok(scope)
    }

    /// A stranger's malformed frame gets the same answer as a well-formed one.
    fn credential_first(&self, error: HubError) -> HubError {
        let is_stranger = !self.connection.is_signed_in();
        let is_malformed = error.code() == ErrorCode::ProtocolError;
        if is_stranger && is_malformed { AuthError::Missing.into() } else { error }
    }
}

/// A frame's head, once its sender has room for all of it.
fn read<'a>(text: &'a str, held: &mut Held) -> Result<Head<'a>, HubError> {
    let too_large =
        |unfit| HubError::new(ErrorCode::TooLarge, format!("The frame is too large: {unfit}."));
    held.resize(json::weight(text.as_bytes()).map_err(too_large)?, Purpose::Request)?;
    let why = "The frame is not JSON that the hub can carry: it has NaN, Infinity, a syntax error or \
               a reserved key.";
    Head::of(text).ok_or_else(|| HubError::new(ErrorCode::ProtocolError, why))
}

/// `None` only if the request's id leaves no room for any answer.
fn response(request_id: &RawValue, outcome: Result<Box<RawValue>, HubError>) -> Option<String> {
    let encode = |outcome: Result<&RawValue, &HubError>| {
        let (error_code, message) = match outcome {
            Ok(_) => (json!(""), String::new()),
            Err(error) => (json!(error.code()), error.to_string()),
        };
        let (ok, result) = (outcome.is_ok(), outcome.ok());
        let frame = Frame::Response { request_id, ok, result, error_code, error_message: &message };
        Some(frame.encode()).filter(|frame| frame.len() <= MAX_MESSAGE_BYTES)
    };
    let too_large = || HubError::new(ErrorCode::TooLarge, "The result would pass 1 MiB.");
    encode(outcome.as_deref()).or_else(|| encode(Err(&too_large())))
}

fn refusal(error: &HubError) -> Frame<'static> {
    Frame::Error { code: error.code(), message: error.to_string(), envelope_id: () }
}
