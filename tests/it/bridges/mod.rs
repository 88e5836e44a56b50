//! The bridges between the hub and the other doors, as two replicas on each store.

mod dialled_in;
mod on_hub;

use std::{collections::VecDeque, ops::Deref, sync::Arc, time::Duration};

use partywall_core::{
    agent::{Agent, Profile},
    content::{Message, Part},
    hub::{
        AgentId, AgentQuery, Answering, ChannelId, ChannelType, Connection, Envelope, EnvelopeId,
        ErrorCode, Hub, HubAgent, NewChannel, Object, Registration, event,
    },
    sessions::{Accepted, Caller, Sessions, Settings, Submission},
    store::TaskQuery,
    task::{Stage, TaskView},
};
use uuid::Uuid;

use crate::support::{
    eventually,
    people::{principal, scope},
    puppet::Puppet,
    soon,
    stores::{Opened, Storage},
};

const MAX_ANSWERS: usize = 3;

/// A process that has `oracle` on the hub, and serves Bob's identity `scout` as `researcher`.
struct Replica {
    hub: Hub,
    sessions: Sessions,
    answering: Option<Answering>,
}

impl Replica {
    async fn start(storage: &Storage, oracle: &Arc<Puppet>) -> Self {
        Self::keeping_tasks(storage, oracle, None).await
    }

    async fn keeping_tasks(storage: &Storage, oracle: &Arc<Puppet>, ttl: Option<Duration>) -> Self {
        let mut settings = Settings::default();
        settings.task_ttl = ttl;
        let store = storage.open().await;
        let hub = match &store {
            Opened::Memory(store) => Hub::builder(store.clone()),
            Opened::Sql(store) => Hub::builder(store.clone()),
        };
        let hub = hub.resident(&Profile::from("oracle"), MAX_ANSWERS).start();
        let researcher = HubAgent::new(hub.clone(), "scout".parse().unwrap(), principal("bob"));
        let sessions = Sessions::builder(store.sessions())
            .settings(settings)
            .agent("oracle", oracle.clone())
            .agent("researcher", Arc::new(researcher))
            .start();
        Self { answering: Some(hub.answer_with(sessions.clone())), hub, sessions }
    }

    async fn two(storage: &Storage) -> (Self, Self, Arc<Puppet>) {
        let oracle = Puppet::new();
        (Self::start(storage, &oracle).await, Self::start(storage, &oracle).await, oracle)
    }

    async fn caller(&self, who: &str, agent: &str) -> Caller {
        self.sessions.caller(&scope(who).await, agent).unwrap()
    }

    async fn connect(&self, who: &str) -> Connection {
        let connection = self.hub.connect();
        connection.sign_in(&scope(who).await).unwrap();
        connection
    }

    async fn join(&self, who: &str, name: &str) -> Peer {
        let connection = self.connect(who).await;
        let id = connection.register(Registration::new(name), None).await.unwrap().agent_id;
        Peer { id, connection, unread: VecDeque::new() }
    }
}

/// A client's identity.
struct Peer {
    id: AgentId,
    connection: Connection,
    unread: VecDeque<Arc<Envelope>>,
}

impl Deref for Peer {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Peer {
    /// The next envelope of this type. Invitations on the way are accepted.
    async fn next(&mut self, event_type: &str) -> Arc<Envelope> {
        loop {
            let Some(envelope) = self.unread.pop_front() else {
                let deliveries = soon(self.connection.receive()).await.unwrap();
                self.unread.extend(deliveries.into_iter().map(|delivery| delivery.envelope));
                continue;
            };
            if envelope.event_type == event::INVITE {
                let ack =
                    Envelope::new(envelope.channel_id, self.id, event::INVITE_ACK, Object::new());
                self.post(ack).await.unwrap();
            } else if envelope.event_type == event_type {
                return envelope;
            }
        }
    }

    async fn hear(&mut self) -> Arc<Envelope> {
        self.next(event::TEXT).await
    }

    async fn say(&self, channel: ChannelId, text: &str) -> EnvelopeId {
        self.post(Envelope::from_text(channel, self.id, text)).await.unwrap()
    }

    async fn directory(&self) -> Vec<String> {
        let mut query = AgentQuery::default();
        query.sort_by = Some("name".into());
        self.agents(&query).await.unwrap().into_iter().map(|passport| passport.name).collect()
    }
}
