//! Setting up the service.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{
    Governance, Notifier, Sessions, Shared, agents::Agents, delivery,
    governance::DEFAULT_RETENTION, polling::Polled, runs::Runs, upkeep,
};
use crate::{
    Signal,
    access::gate::Gate,
    agent::{Agent, Connections, Profile},
    ambient::{Clock, IdSource, RandomIds, SystemClock},
    principal::Name,
    quota::{Memory, Quota},
    store::{SessionStore, Timer},
    task::{State, Status},
};

/// The limits and lifetimes that the service applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How many turns may wait behind a session's running one. Default: 8.
    pub max_queued: usize,
    /// How many tasks a subject may have running or queued in this process. Default: 64.
    pub max_tasks_per_subject: usize,
    /// How much an agent may emit in one turn. Default: 32 MiB.
    pub max_reply_bytes: usize,
    /// How long a task is kept after its last update, or `None` to keep it. Default: an hour.
    pub task_ttl: Option<Duration>,
    /// How long a dead process keeps its tasks. Default: 30 seconds.
    pub lease_ttl: Duration,
    /// Whether turns pass between this process and others on its store: it hands its own over when it
    /// drains, and takes up those that have no process. Default: yes.
    pub shares_turns: bool,
    /// How long an idle session is kept. Default: `None`, for ever.
    pub retain_sessions: Option<Duration>,
    /// How long usage and audit records are kept, or `None` to keep them. Default: 400 days.
    pub retain_records: Option<Duration>,
    /// The actors that are trusted to relay the person's answer to an approval. Default: none.
    pub approval_relayers: Vec<Name>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_queued: 8,
            max_tasks_per_subject: 64,
            max_reply_bytes: 32 << 20,
            task_ttl: Some(Duration::from_secs(3600)),
            lease_ttl: Duration::from_secs(30),
            shares_turns: true,
            retain_sessions: None,
            retain_records: Some(DEFAULT_RETENTION),
            approval_relayers: Vec::new(),
        }
    }
}

impl Settings {
    /// When a lease that is `share` of the full term, and asked for now, will run out.
    pub(super) fn lease_end(&self, share: fn(Duration) -> Duration) -> Instant {
        Instant::now() + share(self.lease_ttl.min(Duration::from_secs(u32::MAX.into())))
    }

    /// The deadline that a task gets on entering `status`.
    pub(super) fn timer(&self, status: &Status) -> Timer {
        match &status.state {
            State::AwaitingApproval(approval) if approval.parked => {
                Timer::Lease(approval.expires_at.since(status.at))
            }
            state if state.holds_session() => Timer::Lease(self.lease_ttl),
            _ => self.task_ttl.map_or(Timer::Never, Timer::Expiry),
        }
    }
}

/// Puts a [`Sessions`] together.
#[must_use]
pub struct Builder {
    store: Arc<dyn SessionStore>,
    settings: Settings,
    agents: Vec<(Profile, Arc<dyn Agent>)>,
    gate: Option<Gate>,
    governance: Governance,
    notifier: Option<Arc<dyn Notifier>>,
    connections: Option<Arc<dyn Connections>>,
    memory: Memory,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn IdSource>,
}

impl Builder {
    pub(super) fn new(store: Arc<dyn SessionStore>) -> Self {
        Self {
            store,
            settings: Settings::default(),
            agents: Vec::new(),
            gate: None,
            governance: Governance::default(),
            notifier: None,
            connections: None,
            memory: Memory::default(),
            clock: Arc::new(SystemClock::default()),
            ids: Arc::new(RandomIds),
        }
    }

    /// Serves an agent. A plain name will do for its profile.
    pub fn agent(mut self, profile: impl Into<Profile>, agent: Arc<dyn Agent>) -> Self {
        self.agents.push((profile.into(), agent));
        self
    }

    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Runs no turn for anyone whom this gate [bars](Gate::bars) by the time that the turn begins or is
    /// taken up. The gate then also keeps people's groups in the store, and turns the suspended away.
    pub fn gate(self, gate: Gate) -> Self {
        Self { gate: Some(gate), ..self }
    }

    /// Names the operators and the budgets.
    pub fn governance(self, governance: Governance) -> Self {
        Self { governance, ..self }
    }

    /// Counts what subjects hold against this cap, which a hub may share.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// Has this notifier tell hooks of each change of state, whichever process stored it.
    pub fn notifier(self, notifier: Arc<dyn Notifier>) -> Self {
        Self { notifier: Some(notifier), ..self }
    }

    /// Gives agents their owners' own credentials from here. Without it, one that needs them fails.
    pub fn connections(self, connections: Arc<dyn Connections>) -> Self {
        Self { connections: Some(connections), ..self }
    }

    /// Replaces the system's clock.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Replaces random ids.
    pub fn ids(self, ids: Arc<dyn IdSource>) -> Self {
        Self { ids, ..self }
    }

    /// Starts the service, with its renewals, recovery and sweeps. Call it inside a Tokio runtime.
    pub fn start(self) -> Sessions {
        let Self {
            store,
            settings,
            agents,
            gate,
            governance,
            notifier,
            connections,
            memory,
            clock,
            ids,
        } = self;
        let shared = Arc::new(Shared {
            quota: Quota::new("limits.tasks_per_subject", settings.max_tasks_per_subject),
            runs: Runs::default(),
            followed: Polled::default(),
            overseen: Polled::default(),
            deliveries: delivery::Closing::default(),
            memory,
            work: TaskTracker::new(),
            readers: TaskTracker::new(),
            draining: Signal::new(),
            drained: Signal::new(),
            store,
            settings,
            agents: Agents::default(),
            gate,
            governance: Arc::new(governance).into(),
            notifier,
            connections,
            to_look_at: Default::default(),
            clock,
            ids,
        });
        shared.agents.replace(agents);
        shared.gate.iter().for_each(|gate| gate.staff.consult(Arc::new(Arc::downgrade(&shared))));
        upkeep::start(&shared);
        delivery::start(&shared);
        Sessions(shared)
    }
}
