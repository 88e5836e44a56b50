//! Envelopes, and who may read them.
#![expect(missing_docs, reason = "the fields are the protocol's, which docs/hub.md describes")]

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Object,
    ids::{AgentId, ChannelId, EnvelopeId, TaskId},
    set_by_hub,
    time::Time,
};
use crate::Weigh;

/// The event types that mean something to the hub.
pub mod event {
    pub const TEXT: &str = "ag2.msg.text";
    pub const PACKET: &str = "ag2.packet";
    pub const CONTEXT_SET: &str = "ag2.context.set";
    pub const INVITE: &str = "ag2.channel.invite";
    pub const INVITE_ACK: &str = "ag2.channel.invite.ack";
    pub const INVITE_REJECT: &str = "ag2.channel.invite.reject";
    pub const OPENED: &str = "ag2.channel.opened";
    pub const CLOSED: &str = "ag2.channel.closed";
    pub const EXPIRED: &str = "ag2.channel.expired";
    pub const CANCEL_REQUEST: &str = "ag2.task.cancel_request";
}

/// One entry of a channel's log. Its `Debug` leaves the content out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Envelope {
    pub channel_id: ChannelId,
    pub sender_id: AgentId,
    /// Who may read it, besides its sender. `None` is every participant.
    pub audience: Option<Vec<AgentId>>,
    pub event_type: String,
    pub event_data: Object,
    #[serde(default, deserialize_with = "set_by_hub")]
    pub envelope_id: EnvelopeId,
    pub task_id: Option<TaskId>,
    pub causation_id: Option<String>,
    pub trace_id: Option<String>,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default)]
    pub depth: u64,
    pub idempotency_key: Option<String>,
    #[serde(default, deserialize_with = "set_by_hub")]
    pub created_at: Time,
    pub ttl_seconds: Option<i64>,
}

/// A hint to the recipient. The hub only carries it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Priority {
    Background,
    #[default]
    Normal,
    Urgent,
}

impl Envelope {
    /// An event for every participant. The hub gives it its id and time.
    pub fn new(channel: ChannelId, sender: AgentId, event_type: &str, event_data: Object) -> Self {
        let event_type = event_type.to_owned();
        Self { channel_id: channel, sender_id: sender, event_type, event_data, ..Self::default() }
    }

    /// A text message for every participant.
    pub fn from_text(channel: ChannelId, sender: AgentId, text: impl Into<String>) -> Self {
        let data = Object::from_iter([("text".into(), Value::String(text.into()))]);
        Self::new(channel, sender, event::TEXT, data)
    }

    /// Keeps it from everyone but its sender and these identities.
    #[must_use]
    pub fn to(self, audience: impl IntoIterator<Item = AgentId>) -> Self {
        Self { audience: Some(audience.into_iter().collect()), ..self }
    }

    /// Marks it as the answer to another envelope.
    #[must_use]
    pub fn caused_by(self, cause: EnvelopeId) -> Self {
        Self { causation_id: Some(cause.to_string()), ..self }
    }

    /// Makes posting it again harmless.
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// What it says, if it is a text message.
    pub fn text(&self) -> Option<&str> {
        self.event_data.get("text")?.as_str().filter(|_| self.event_type == event::TEXT)
    }

    /// Whether it is about neither the channel itself nor a task.
    pub fn is_content(&self) -> bool {
        !self.is_lifecycle() && !self.event_type.starts_with("ag2.task.")
    }

    pub(in crate::hub) fn is_lifecycle(&self) -> bool {
        self.event_type.starts_with("ag2.channel.")
    }

    pub(in crate::hub) fn answers_invite(&self) -> bool {
        matches!(&*self.event_type, event::INVITE_ACK | event::INVITE_REJECT)
    }

    pub(in crate::hub) fn is_readable_by(&self, reader: AgentId) -> bool {
        reader == self.sender_id || self.audience.as_ref().is_none_or(|to| to.contains(&reader))
    }

    pub(in crate::hub) fn is_addressed_to(&self, participant: AgentId) -> bool {
        match &self.audience {
            _ if self.answers_invite() => false,
            Some(audience) => audience.contains(&participant),
            None => participant != self.sender_id,
        }
    }

    /// The stub that replaces it once its author is erased. `None` if it is about the channel
    /// itself, whose state clients work out from such events.
    pub fn erased(&self) -> Option<Self> {
        (!self.is_lifecycle()).then(|| self.stub())
    }

    /// What other participants see of it: just enough to work out whose turn it is.
    pub(in crate::hub) fn stub(&self) -> Self {
        let routing = self.event_data.get("routing").and_then(Value::as_object);
        let routing = routing.filter(|_| self.event_type == event::PACKET).map(public_routing);
        let data = routing.map(|routing| ("routing".into(), routing.into())).into_iter().collect();
        Self {
            audience: self.audience.clone(),
            envelope_id: self.envelope_id,
            created_at: self.created_at,
            ..Self::new(self.channel_id, self.sender_id, &self.event_type, data)
        }
    }
}

fn public_routing(routing: &Object) -> Object {
    let finishes = routing.get("kind").is_some_and(|kind| kind == "finish");
    let public = ["kind", "tool", "target"].into_iter().chain(finishes.then_some("reason"));
    public.filter_map(|key| Some((key.to_owned(), routing.get(key)?.clone()))).collect()
}

impl Weigh for Envelope {
    fn weight(&self) -> usize {
        let labels = [&self.causation_id, &self.trace_id, &self.idempotency_key];
        let audience = self.audience.as_deref().map_or(0, size_of_val);
        self.event_data.weight()
            + self.event_type.weight()
            + audience
            + labels.map(Weigh::weight).iter().sum::<usize>()
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("envelope_id", &self.envelope_id)
            .field("sender_id", &self.sender_id)
            .field("event_type", &self.event_type)
            .finish_non_exhaustive()
    }
}
