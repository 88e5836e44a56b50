//! The service for conversations: sessions and tasks, with their queue, cancel, approvals,
//! expiry and leases. Every door shares it, and holds no rule of its own.
//!
//! A door gets a [`Caller`] for one scope at one agent, and does everything through that.

mod admission;
mod agents;
mod answer;
mod builder;
mod call;
mod caller;
mod cancel;
mod changes;
mod connections;
mod delivery;
mod error;
mod feed;
mod files;
mod governance;
mod journal;
mod management;
mod metrics;
mod mirror;
mod operator;
mod polling;
mod recovery;
mod replay;
mod run;
mod runs;
mod submission;
mod upkeep;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use builder::{Builder, Settings};
pub use call::{Call, Heard};
pub use caller::Caller;
pub use cancel::Cancellation;
pub use changes::Changes;
pub use connections::{Connected, Connector};
pub use delivery::{Notified, Notifier};
pub use error::Error;
pub use feed::{Feed, Update};
pub use files::WorkFolder;
pub use governance::Governance;
pub use operator::{Listed, Operator};
pub use submission::{Accepted, Submission};
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{
    Signal,
    access::{Owned, Permit, Scope, gate::Gate},
    agent::{Connections, Profile, Skill},
    ambient::{Clock, IdSource},
    audit::{Deed, Entry},
    principal::Principal,
    quota::{Memory, Quota},
    store::{Erased, Guard, SessionStore, StoreError, Watch, Write},
    task::{Event, State, Status, Task, TaskKey},
};
pub use crate::{rules::admission::MessageLimits, store::Transcript};

/// How often the store is looked at unprompted, and how often chunks are written to it.
const TICK: Duration = Duration::from_secs(1);

/// How long turns that are stopped by draining get for their last writes.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// The service. Clones share it.
#[derive(Clone)]
pub struct Sessions(Arc<Shared>);

struct Shared {
    store: Arc<dyn SessionStore>,
    settings: Settings,
    agents: agents::Agents,
    gate: Option<Gate>,
    governance: Mutex<Arc<Governance>>,
    notifier: Option<Arc<dyn Notifier>>,
    connections: Option<Arc<dyn Connections>>,
    /// The people whose turns may have the connections that they wait for.
    to_look_at: Mutex<BTreeSet<Principal>>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn IdSource>,
    quota: Quota,
    memory: Memory,
    runs: runs::Runs,
    /// The tasks that feeds are reading from the store.
    followed: polling::Polled<TaskKey>,
    /// The people, at each agent, who watch for any change.
    overseen: polling::Polled<(Principal, String)>,
    deliveries: delivery::Closing,
    /// Everything that must finish whether or not its caller is still there.
    work: TaskTracker,
    /// The feeds that are being read.
    readers: TaskTracker,
    draining: Signal,
    drained: Signal,
}

impl Sessions {
    /// Begins setting up the service on a store.
    pub fn builder(store: Arc<dyn SessionStore>) -> Builder {
        Builder::new(store)
    }

    /// What this scope can do at the agent with this key, if there is one for it.
    pub fn caller(&self, scope: &Scope, agent: &str) -> Option<Caller> {
        let served = self.0.agents.get(agent).filter(|served| served.is_for(scope))?;
        Some(Caller { shared: self.0.clone(), served, scope: scope.clone() })
    }

    /// A caller at each agent that this scope may use, in key order.
    pub fn callers(&self, scope: &Scope) -> Vec<Caller> {
        self.profiles().filter_map(|profile| self.caller(scope, &profile.key)).collect()
    }

    /// Like [`caller`](Self::caller), but also where she has a conversation and [may use](Caller::has_access)
    /// the agent no longer, or it is served no longer.
    pub async fn past_caller(&self, scope: &Scope, agent: &str) -> Result<Option<Caller>, Error> {
        if let Some(caller) = self.caller(scope, agent) {
            return Ok(Some(caller));
        }
        let is_known = self.0.store.agents(scope).await?.iter().any(|known| known == agent);
        Ok(is_known.then(|| self.0.caller_at(scope, agent)))
    }

    /// Every [`past_caller`](Self::past_caller), those at agents that she may use first.
    pub async fn past_callers(&self, scope: &Scope) -> Result<Vec<Caller>, Error> {
        let (mut callers, mut past) =
            (self.callers(scope), BTreeSet::from_iter(self.0.store.agents(scope).await?));
        past.retain(|agent| callers.iter().all(|caller| caller.agent() != agent));
        callers.extend(past.iter().map(|agent| self.0.caller_at(scope, agent)));
        Ok(callers)
    }

    /// A caller for work that a stored record calls for, with its owner's rights as they are now.
    pub(crate) async fn caller_for(
        &self,
        record: &impl Owned,
        agent: &str,
    ) -> Result<Option<Caller>, StoreError> {
        Ok(self.caller(self.0.permit_as_last_seen(record).await?.scope(), agent))
    }

    /// Nothing yet of the [memory](crate::quota::Memory) of a scope's subject. A door counts with it
    /// what it reads from her and has yet to send to her.
    pub fn memory(&self, scope: &Scope) -> crate::quota::Held {
        self.0.memory.of(scope.principal())
    }

    /// Every agent's profile, in key order.
    pub fn profiles(&self) -> impl Iterator<Item = Arc<Profile>> + use<> {
        self.0.agents.lineup().by_key.clone().into_values().map(|served| served.profile.clone())
    }

    /// The profile of the agent with this key.
    pub fn profile(&self, agent: &str) -> Option<Arc<Profile>> {
        Some(self.0.agents.get(agent)?.profile.clone())
    }

    /// What the agent with this key says it can do.
    pub async fn skills(&self, agent: &str) -> Vec<Skill> {
        match self.0.agents.get(agent) {
            Some(served) => served.agent.skills().await,
            None => Vec::new(),
        }
    }

    /// Whether the service has a [`Notifier`], without which hooks do nothing.
    pub fn notifies(&self) -> bool {
        self.0.notifier.is_some()
    }

    /// Succeeds unless this process is stopping.
    pub fn require_open(&self) -> Result<(), Error> {
        self.0.require_open()
    }

    /// Succeeds while the service takes work and its store takes writes.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.require_open()?;
        Ok(self.0.store.ping().await?)
    }

    /// For the operator: erases a person's and her actors' sessions and tasks. Their turns stop
    /// within a second or so, on every replica.
    pub async fn erase(&self, person: &Principal) -> Result<Erased, StoreError> {
        let entry = Entry::erasure(person, self.0.ids.next(), self.0.clock.now());
        self.0.store.erase(&person.person(), &entry).await
    }

    /// Takes no more work, and gives turns `grace` to end or to reach a step at which they can be handed
    /// over. The rest are then handed over as they are, or fail as interrupted. Readers may follow a
    /// turn to its next process for the same time. Last, it gives push notifications a moment, and shuts
    /// the agents down.
    pub async fn drain(&self, grace: Duration) {
        let Shared { draining, drained, work, readers, runs, agents, settings, .. } = &*self.0;
        draining.raise();
        work.close();
        readers.close();
        let read_out = async || {
            work.wait().await;
            if settings.shares_turns {
                readers.wait().await;
            }
        };
        if timeout(grace, read_out()).await.is_err() {
            runs.let_all_go();
            if timeout(LAST_WRITES, work.wait()).await.is_err() {
                tracing::warn!("some turns could not be stored; recovery will deal with them");
            }
        }
        drained.raise();
        self.0.deliveries.finish().await;
        for served in agents.lineup().by_key.values() {
            served.agent.shut_down().await;
        }
    }

    /// Whether it has drained, and the turns that are still open will go on in other processes.
    pub fn has_handed_over(&self) -> bool {
        self.0.settings.shares_turns && self.0.drained.is_raised()
    }
}

impl Shared {
    fn status(&self, state: State) -> Status {
        Status::new(state, self.clock.now())
    }

    /// The write that appends `events` and then puts the task in `state`.
    fn entering(
        &self,
        permit: &Permit,
        mut task: Task,
        mut events: Vec<Event>,
        state: State,
    ) -> Write {
        task.hold.take_if(|_| !state.needs_process());
        let canceler = task.canceled_by.as_ref().filter(|_| state == State::Canceled);
        let deed = || Deed::Cancel { agent: task.agent.clone(), task: task.id.0 };
        let audit = canceler.map(|by| self.entry(&task.owner, by, deed()));
        let mut status = self.status(state);
        status.by_operator = canceler.is_some_and(|by| by.subject() != task.owner.subject());
        // A run times its wait on a clock of its own, which may be a moment ahead.
        let is_overdue = task.approval().is_some_and(|it| it.expires_at <= status.at.plus(TICK));
        status.has_expired = is_overdue && status.state == State::Canceled && canceler.is_none();
        let timer = self.settings.timer(&status);
        events.push(Event::Status(status));
        let mut write = Write::new(permit, task, events, timer);
        write.audit = audit;
        write
    }

    /// For what is already the scope's, whatever has become of the agent.
    fn caller_at(self: &Arc<Self>, scope: &Scope, agent: &str) -> Caller {
        let served = self.agents.get(agent).unwrap_or_else(|| agents::Served::gone(agent).into());
        Caller { shared: self.clone(), served, scope: scope.clone() }
    }

    fn entry(&self, owner: &Principal, by: &Principal, deed: Deed) -> Entry {
        let (id, at) = (self.ids.next(), self.clock.now());
        Entry { id, at, owner: owner.clone(), by: Some(by.clone()), deed }
    }

    async fn permit_as_last_seen(&self, record: &impl Owned) -> Result<Permit, StoreError> {
        let sighting = self.store.sight(record.owner(), None).await?;
        Ok(Permit::to_run_in(record, sighting.groups))
    }

    /// Commits, then tells. A run passes its watch, so as not to wake itself.
    async fn commit(&self, write: &Write, author: Option<&Watch>) -> Result<bool, StoreError> {
        let applied = self.store.commit(write).await?;
        if applied {
            self.tell(write, author);
        }
        Ok(applied)
    }

    /// What follows every write that was applied.
    fn tell(&self, write: &Write, author: Option<&Watch>) {
        metrics::stored(write);
        let (wakeups, topic) = (self.store.wakeups(), write.task.key.session.0);
        match author {
            _ if write.guard == Guard::New => {}
            Some(watch) => watch.announce(topic),
            None => wakeups.announce(topic),
        }
        if write.deliveries().next().is_some() {
            wakeups.wake(delivery::TOPIC);
        }
    }

    fn require_open(&self) -> Result<(), Error> {
        if self.draining.is_raised() { Err(Error::Draining) } else { Ok(()) }
    }

    /// Counts as work from before the check, so that draining cannot finish in between.
    fn admit(&self) -> Result<TaskTrackerToken, Error> {
        let token = self.work.token();
        self.require_open().map(|()| token)
    }
}
