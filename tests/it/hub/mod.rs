//! The hub: its store contract and its door.
//!
//! Only the hub's rules can make a change, so those are tested through its connections.

mod channels;
mod delivery;
mod directory;
mod limits;
mod links;
mod port;
mod socket;
mod tasks;

use std::{
    collections::VecDeque,
    fmt::Debug,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use partywall_core::{
    ambient::{Clock, SystemClock, Timestamp},
    hub::{
        AgentId, ChannelId, ChannelType, Connection, Envelope, EnvelopeId, ErrorCode, Hub,
        HubBuilder, HubError, NewChannel, Object, Registration, event,
    },
};
use serde_json::{Value, from_value, json};

use crate::support::{
    people::scope,
    soon,
    stores::{Opened, Storage},
};

/// No channel type counts this event as a turn.
const NOTE: &str = "test.note";

/// Every character that a database might mishandle.
const AWKWARD: &str = "nul\0 'q' %_\\ 🦀";

async fn replica(storage: &Storage) -> HubBuilder {
    match storage.open().await {
        Opened::Memory(store) => Hub::builder(store),
        Opened::Sql(store) => Hub::builder(store),
    }
}

async fn connect(hub: &Hub, who: &str) -> Connection {
    let connection = hub.connect();
    connection.sign_in(&scope(who).await).unwrap();
    connection
}

#[track_caller]
fn refused<T: Debug>(outcome: Result<T, HubError>) -> ErrorCode {
    outcome.unwrap_err().code()
}

fn object(value: Value) -> Object {
    from_value(value).unwrap()
}

fn said(envelope: &Envelope) -> Option<String> {
    Some(envelope.event_data.get("text")?.as_str()?.to_owned())
}

/// An identity on a connection of its own, signed in as the person of the same name.
struct Agent {
    id: AgentId,
    connection: Connection,
    unread: VecDeque<Arc<Envelope>>,
}

impl Deref for Agent {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Agent {
    async fn new(hub: &Hub, who: &str) -> Self {
        Self::limited(hub, who, json!({})).await
    }

    async fn limited(hub: &Hub, who: &str, limits: Value) -> Self {
        Self::named(hub, who, who, limits).await
    }

    async fn named(hub: &Hub, who: &str, name: &str, limits: Value) -> Self {
        let (connection, rule) =
            (connect(hub, who).await, from_value(json!({"limits": limits})).unwrap());
        let passport =
            connection.register(Registration::new(name).with_rule(rule), None).await.unwrap();
        Self { id: passport.agent_id, connection, unread: VecDeque::new() }
    }

    async fn back(hub: &Hub, who: &str, since: Option<EnvelopeId>) -> Self {
        let connection = connect(hub, who).await;
        Self {
            id: connection.attach(who, since, None).await.unwrap(),
            connection,
            unread: VecDeque::new(),
        }
    }

    async fn open(&self, kind: ChannelType, others: &[&Self]) -> ChannelId {
        let ids: Vec<_> = others.iter().map(|other| other.id).collect();
        let opening = self.create_channel(NewChannel::new(kind, self.id, ids)).await.unwrap();
        for other in others {
            let ack =
                Envelope::new(opening.channel_id(), other.id, event::INVITE_ACK, Object::new());
            other.post(ack).await.unwrap();
        }
        soon(opening.opened()).await.unwrap().channel_id
    }

    fn draft(&self, channel: ChannelId, text: &str) -> Envelope {
        Envelope::new(channel, self.id, NOTE, object(json!({"text": text})))
    }

    async fn note(&self, channel: ChannelId, text: &str) -> Result<EnvelopeId, HubError> {
        self.post(self.draft(channel, text)).await
    }

    async fn next(&mut self) -> Arc<Envelope> {
        if self.unread.is_empty() {
            let deliveries = soon(self.connection.receive()).await.unwrap();
            self.unread.extend(deliveries.into_iter().map(|delivery| delivery.envelope));
        }
        self.unread.pop_front().unwrap()
    }

    /// The texts delivered from here on, up to and with `last`.
    async fn hear_until(&mut self, last: &str) -> Vec<String> {
        let mut heard = Vec::<String>::new();
        while heard.last().is_none_or(|text| text != last) {
            heard.extend(said(&*self.next().await));
        }
        heard
    }
}

/// The system's clock, with jumps ahead.
#[derive(Default)]
struct JumpingClock {
    system: SystemClock,
    ahead_s: AtomicI64,
}

impl JumpingClock {
    fn jump(&self, seconds: i64) {
        self.ahead_s.fetch_add(seconds, Ordering::Relaxed);
    }
}

impl Clock for JumpingClock {
    fn now(&self) -> Timestamp {
        let ahead = self.ahead_s.load(Ordering::Relaxed) * 1_000_000;
        Timestamp::from_micros(self.system.now().as_micros() + ahead)
    }
}
