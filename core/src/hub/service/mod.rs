//! The hub as a service: the rules applied over a store, and delivery to connections.

mod bridge;
mod channels;
mod connection;
mod deferred;
mod directory;
mod errors;
mod mailbox;
mod reply;
mod screening;
mod sweeper;
mod tasks;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use bridge::{Answering, HubAgent};
pub use channels::Opening;
pub use connection::{Closure, Connection};
pub use mailbox::Delivery;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use uuid::Uuid;

use self::{bridge::Residents, deferred::DeferredWrites, mailbox::Mailbox};
use super::{
    ChannelId, EndpointId, HubError, Time,
    rules::{Stamp, change::Action},
    store::{ChannelRecord, HubStore, Realm, Step, Stored},
};
use crate::{
    Signal,
    agent::Profile,
    ambient::{Clock, SystemClock},
    lock::lock,
    principal::Principal,
    quota::{Memory, OverQuota, Slots},
};

/// How often a waiter looks at the store unprompted, in case a hint was lost.
const POLL: Duration = Duration::from_secs(1);

/// How long [`Hub::stop`] waits for connections to close.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// How many items a list has when the caller does not say.
const DEFAULT_LIMIT: usize = 50;

/// More items than any reply has room for.
const MAX_LIMIT: usize = 10_000;

/// How many records of a list are asked for at once.
const CHUNK: usize = 64;

/// One replica of the hub. Any number of them can share a store. Clones are the same hub.
#[derive(Clone)]
pub struct Hub {
    shared: Arc<Shared>,
    _background: Arc<[AbortOnDropHandle<()>]>,
}

/// The settings of a [`Hub`] that has not started.
#[must_use]
pub struct HubBuilder {
    store: Arc<dyn HubStore>,
    settings: Settings,
}

struct Settings {
    clock: Arc<dyn Clock>,
    public_directory: bool,
    invite_timeout: Duration,
    retention: Option<Duration>,
    max_identities: usize,
    max_channels: usize,
    max_checkpoint_bytes: usize,
    memory: Memory,
    residents: Residents,
}

struct Shared {
    store: Arc<dyn HubStore>,
    settings: Settings,
    /// The time part of every endpoint id here, so that one range of the store finds them all.
    started: Time,
    mailboxes: Mutex<HashMap<EndpointId, Arc<Mailbox>>>,
    deferred: DeferredWrites,
    /// A subject has costly patterns matched on one thread at a time.
    screenings: Slots,
    connections: TaskTracker,
    stopped: Signal,
}

impl Hub {
    /// Begins to set up a hub on a store.
    pub fn builder(store: Arc<dyn HubStore>) -> HubBuilder {
        let settings = Settings {
            clock: Arc::new(SystemClock::default()),
            public_directory: false,
            invite_timeout: Duration::from_secs(25),
            retention: Some(Duration::from_secs(7 * 86_400)),
            max_identities: 1000,
            max_channels: 10_000,
            max_checkpoint_bytes: 256 << 20,
            memory: Memory::default(),
            residents: Residents::default(),
        };
        HubBuilder { store, settings }
    }

    /// A new connection, which has yet to [sign in](Connection::sign_in).
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// The time by the hub's clock.
    pub fn now(&self) -> Time {
        self.shared.now()
    }

    /// Closes every connection, and gives them a moment to end. Doing so again is harmless.
    pub async fn stop(&self) {
        self.shared.stopped.raise();
        self.shared.connections.close();
        let closed = async {
            self.shared.connections.wait().await;
            self.shared.deferred.catch_up().await;
        };
        _ = timeout(CLOSING_TIME, closed).await;
    }
}

impl HubBuilder {
    /// How many identities a subject and her actors may have together. Default: 1,000.
    pub fn max_identities_per_subject(mut self, limit: usize) -> Self {
        self.settings.max_identities = limit;
        self
    }

    /// How many live channels their identities may have made. Default: 10,000.
    pub fn max_channels_per_subject(mut self, limit: usize) -> Self {
        self.settings.max_channels = limit;
        self
    }

    /// How much their checkpoints may take. Default: 256 MiB.
    pub fn max_checkpoint_bytes_per_subject(mut self, limit: usize) -> Self {
        self.settings.max_checkpoint_bytes = limit;
        self
    }

    /// Counts what subjects hold against this cap, which the other doors may share.
    pub fn memory(mut self, memory: Memory) -> Self {
        self.settings.memory = memory;
        self
    }

    /// Whether a connection with no credential may read the default tenant's directory. By
    /// default it may not.
    pub fn public_directory(mut self, public: bool) -> Self {
        self.settings.public_directory = public;
        self
    }

    /// How long invitees have to accept. The default is 25 seconds.
    pub fn invite_timeout(mut self, timeout: Duration) -> Self {
        self.settings.invite_timeout = timeout;
        self
    }

    /// How long ended channels and tasks are kept. The default is a week; `None` is for ever.
    pub fn retention(mut self, retention: Option<Duration>) -> Self {
        self.settings.retention = retention;
        self
    }

    /// Puts an agent in every tenant's directory under its key, which nobody else can then
    /// register. It answers once the hub is [given its sessions](Hub::answer_with), and closes a
    /// channel after `max_answers`, or two agents would answer each other for ever.
    pub fn resident(self, agent: &Profile, max_answers: usize) -> Self {
        self.settings.residents.add(agent, max_answers);
        self
    }

    /// Where time comes from.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.settings.clock = clock;
        self
    }

    /// Starts the hub and its background work. Call it inside a Tokio runtime.
    pub fn start(self) -> Hub {
        let (deferred, writing) = DeferredWrites::new(self.store.clone());
        let shared = Arc::new(Shared {
            started: Time(self.settings.clock.now()),
            store: self.store,
            settings: self.settings,
            mailboxes: Mutex::default(),
            deferred,
            screenings: Slots::new(1),
            connections: TaskTracker::new(),
            stopped: Signal::new(),
        });
        let background = [tokio::spawn(writing), tokio::spawn(sweeper::run(shared.clone()))];
        Hub { shared, _background: background.map(AbortOnDropHandle::new).into() }
    }
}

impl Shared {
    fn now(&self) -> Time {
        Time(self.settings.clock.now())
    }

    fn stamp(&self) -> Stamp {
        // Each half of a random UUID has a few fixed bits, in different places.
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Stamp { now: self.now(), random: high ^ low }
    }

    fn endpoint(&self, random: u64) -> EndpointId {
        Stamp { now: self.started, random }.id()
    }

    /// Commits a change, then tells whoever it concerns.
    async fn change(
        &self,
        realm: &Realm,
        channel: ChannelId,
        action: Action,
    ) -> Result<Step, HubError> {
        let step = self.commit_screened(realm, channel, action).await?;
        self.remove_session_identities(realm, &step).await;
        for entry in &step.entries {
            for owed in &entry.owed {
                let Some(endpoint) = owed.endpoint else { continue };
                match self.mailbox(endpoint) {
                    Some(mailbox) => mailbox.offer(owed.recipient, entry.logged.at(owed.number)),
                    None => self.store.wakeups().announce(endpoint.into()),
                }
            }
        }
        if step.ends_handshake {
            self.store.wakeups().announce(channel.into());
        }
        Ok(step)
    }

    async fn channel(&self, realm: &Realm, id: ChannelId) -> Stored<Option<ChannelRecord>> {
        Ok(self.store.channels(realm, &[id]).await?.pop())
    }

    async fn close(&self, realm: &Realm, id: ChannelId, reason: &str) -> Result<Step, HubError> {
        self.change(realm, id, Action::Close(reason.into())).await
    }

    fn mailbox(&self, endpoint: EndpointId) -> Option<Arc<Mailbox>> {
        lock(&self.mailboxes).get(&endpoint).cloned()
    }
}

/// The refusal of something that the owner's subject would keep past a limit.
fn at_limit(owner: &Principal, setting: &'static str, limit: usize) -> HubError {
    HubError::denied(OverQuota::recorded(owner, setting, limit).to_string())
}

/// The next ids to ask for, of sorted ones, and `None` once there are no more.
fn next_chunk<Id>(ids: &[Id]) -> Option<&[Id]> {
    ids.chunks(CHUNK).next()
}

/// What is left of sorted ids once the page for their next chunk has ended with `last`.
fn rest_after<'a, Id: Ord>(ids: &'a [Id], last: Option<&Id>) -> &'a [Id] {
    &ids[last.map_or(CHUNK.min(ids.len()), |last| ids.partition_point(|id| id <= last))..]
}

fn limit_or_default(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT)
}
