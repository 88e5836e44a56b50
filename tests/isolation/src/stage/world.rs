//! The server under test: the real doors, services and store, on loopback.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use axum::serve::ListenerExt;
use futures_util::future::join_all;
use partywall_a2a_http::{A2aDoor, Pusher};
use partywall_acp_stdio::AcpDoor;
use partywall_auth::{TokenDigest, Tokens};
use partywall_console::ConsoleDoor;
use partywall_core::{
    ambient::{Clock, SystemClock, Timestamp},
    hub::{Answering, Hub, store::HubStore},
    identity::{Gate, Principal},
    sessions::{Sessions, Settings},
    store::SessionStore,
};
use partywall_http::Entrance;
use partywall_hub_ws::HubDoor;
use partywall_store_memory::MemoryStore;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{agent::ScriptedAgent, database, far::Bridge, log, soon};
use crate::{
    model::MAX_QUEUED,
    stores::{Opened, Storage},
    story::{AGENTS, FAR, RELAYER, STEPS, allowed_actors},
};

/// For the deadlines that no story reaches.
pub(super) const AGES: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Longer than a task or a channel lives.
const LEAP: Duration = Duration::from_secs(3 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Store {
    Memory,
    Sqlite,
    Postgres,
}

pub(crate) struct World {
    storage: Storage,
    replicas: Vec<Replica>,
    /// The memory store's clock. A database has its own.
    store_clock: Arc<LeapingClock>,
    hub_clock: Arc<LeapingClock>,
    pub(super) tokens: Tokens,
    pub(super) gate: Gate,
    pub(super) agent: Arc<ScriptedAgent>,
    pub(crate) http: reqwest::Client,
    /// The people of the last play, whose turns may still be running.
    people: Vec<Principal>,
}

pub(super) struct Replica {
    pub(super) address: SocketAddr,
    pub(super) sessions: Sessions,
    pub(super) acp: AcpDoor,
    pub(super) hub: Hub,
    _answering: Answering,
    stores: (Arc<dyn SessionStore>, Arc<dyn HubStore>),
    _listening: DropGuard,
}

#[derive(Default)]
struct LeapingClock {
    system: SystemClock,
    leaps: AtomicU32,
}

impl Clock for LeapingClock {
    fn now(&self) -> Timestamp {
        self.system.now().plus(LEAP * self.leaps.load(Ordering::Relaxed))
    }
}

impl Store {
    /// An empty store of this kind. `memory` is it, if the kind is that.
    pub(crate) async fn create(self, memory: Arc<MemoryStore>) -> Storage {
        match self {
            Self::Memory => Storage::Memory(memory),
            Self::Sqlite => Storage::sqlite().await,
            Self::Postgres => Storage::postgres().await,
        }
    }
}

impl World {
    pub(crate) async fn new(store: Store) -> Self {
        log::record();
        let (store_clock, tokens) = (Arc::<LeapingClock>::default(), Tokens::default());
        let storage = store.create(MemoryStore::with_clock(store_clock.clone()).into()).await;
        let mut world = Self {
            storage,
            replicas: Vec::new(),
            store_clock,
            hub_clock: Arc::default(),
            gate: Gate::new(tokens.clone())
                .allow_actors(allowed_actors().map(|it| it.parse().unwrap())),
            tokens,
            agent: Arc::default(),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            people: Vec::new(),
        };
        world.start().await;
        world
    }

    pub(crate) async fn remove(mut self) {
        self.stop().await;
        self.storage.remove().await;
    }

    /// An address and a token, for a test that plays no story.
    pub(crate) fn guest(&self) -> (SocketAddr, &'static str) {
        self.tokens.replace([(TokenDigest::of("guest"), Principal::local())]);
        (self.replica(0).address, "guest")
    }

    /// Every value in the store, if it is a database.
    pub(super) async fn dump(&self) -> Option<String> {
        database::dump(&self.storage).await
    }

    pub(super) fn replica(&self, number: usize) -> &Replica {
        &self.replicas[number % self.replicas.len()]
    }

    /// Stops what the last play left running.
    pub(super) async fn replace_people(&mut self, people: Vec<Principal>) {
        for person in std::mem::replace(&mut self.people, people) {
            self.replica(0).sessions.erase(&person).await.unwrap();
        }
    }

    pub(super) async fn expire_tasks(&self) {
        self.store_clock.leaps.fetch_add(1, Ordering::Relaxed);
        database::age_tasks(&self.storage, LEAP).await;
        // Whoever follows a task would otherwise find it gone only at the next second's poll.
        self.replicas.iter().for_each(|replica| replica.stores.0.wakeups().wake_all());
    }

    pub(super) async fn expire_channels(&self) {
        self.hub_clock.leaps.fetch_add(1, Ordering::Relaxed);
        let store = &self.replica(0).stores.1;
        soon(async {
            while !store.due_channels(self.hub_clock.now(), 1).await.unwrap().is_empty() {
                sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }

    /// Stops every replica at once, with no grace for running turns.
    pub(super) async fn stop(&mut self) {
        join_all(self.replicas.iter().map(|it| it.sessions.drain(Duration::ZERO))).await;
        for replica in self.replicas.drain(..) {
            tokio::join!(replica.acp.shut_down(), replica.hub.stop());
        }
    }

    /// Two replicas, but for SQLite, whose processes hear of each other only once a second.
    pub(super) async fn start(&mut self) {
        for _ in 0..if matches!(self.storage, Storage::Sqlite(_)) { 1 } else { 2 } {
            let replica = self.start_replica().await;
            self.replicas.push(replica);
        }
    }

    async fn start_replica(&self) -> Replica {
        let stores: (Arc<dyn SessionStore>, Arc<dyn HubStore>) = match self.storage.open().await {
            Opened::Memory(store) => (store.clone(), store),
            Opened::Sql(store) => (store.clone(), store),
        };
        let hub = Hub::builder(stores.1.clone()).clock(self.hub_clock.clone());
        let hub = hub.invite_timeout(AGES).resident(&AGENTS[0].into(), STEPS).start();
        let mut settings = Settings::default();
        (settings.max_queued, settings.lease_ttl) = (MAX_QUEUED, AGES);
        settings.approval_relayers = vec![RELAYER.parse().unwrap()];
        let sessions = Sessions::builder(stores.0.clone()).settings(settings);
        let sessions =
            AGENTS.into_iter().fold(sessions, |it, key| it.agent(key, self.agent.clone()));
        let sessions = sessions.agent(FAR, Arc::new(Bridge(hub.clone(), self.agent.clone())));
        let sessions = sessions.notifier(self.agent.clone()).start();
        let _answering = hub.answer_with(sessions.clone());
        let acp = AcpDoor::new(sessions.clone()).manage_sessions(true);

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, entrance) =
            (listener.local_addr().unwrap(), Entrance::new(self.gate.clone()));
        let url = format!("http://{address}").parse().unwrap();
        let pusher = Arc::new(Pusher::new([address.ip().to_string()]));
        let doors =
            (A2aDoor::new(sessions.clone(), entrance.clone(), url).push(pusher).into_router())
                .merge(acp.router(entrance.clone()))
                .merge(ConsoleDoor::new(sessions.clone(), entrance.clone()).into_router())
                .merge(HubDoor::new(hub.clone(), entrance).into_router());
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let closing = CancellationToken::new();
        let serving = axum::serve(listener, doors);
        tokio::spawn(
            serving.with_graceful_shutdown(closing.clone().cancelled_owned()).into_future(),
        );
        Replica {
            address,
            sessions,
            acp,
            hub,
            _answering,
            stores,
            _listening: closing.drop_guard(),
        }
    }
}
