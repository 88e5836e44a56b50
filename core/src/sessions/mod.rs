//! The service for conversations: sessions and tasks, with their queue, cancel, approvals,
//! expiry and leases. Every door shares it, and holds no rule of its own.
//!
//! A door gets a [`Caller`] for one scope at one agent, and does everything through that.

mod admission;
mod answer;
mod builder;
mod caller;
mod error;
mod feed;
mod journal;
mod management;
mod metrics;
mod run;
mod runs;
mod submission;
mod upkeep;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use builder::{Builder, Settings};
pub use caller::{Caller, Cancellation};
pub use error::Error;
pub use feed::{Feed, Update};
pub use submission::{Accepted, Submission};
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{
    Signal,
    access::{Permit, Scope},
    agent::{Agent, Profile, Skill},
    ambient::{Clock, IdSource},
    principal::Principal,
    quota::Quota,
    store::{Erased, SessionStore, StoreError, Write},
    task::{Event, Failure, Hook, State, Status, Task, TaskView},
};
pub use crate::{rules::admission::MessageLimits, store::Transcript};

/// How often a waiter looks at the store unprompted, and how often chunks are written to it.
const TICK: Duration = Duration::from_secs(1);

/// How long interrupted turns get to write their endings.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// The service. Clones share it.
#[derive(Clone)]
pub struct Sessions(Arc<Shared>);

/// The port that tells the outside world when a task with [`Hook`]s changes state.
pub trait Notifier: Send + Sync + 'static {
    /// Called once the change is stored, by the process that made it. It must not block.
    fn notify(&self, task: &TaskView, hook: &Hook);
}

struct Shared {
    store: Arc<dyn SessionStore>,
    settings: Settings,
    agents: BTreeMap<String, Arc<Served>>,
    notifier: Option<Arc<dyn Notifier>>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn IdSource>,
    quota: Quota,
    runs: runs::Runs,
    /// Everything that must finish whether or not its caller is still there.
    work: TaskTracker,
    draining: Signal,
}

struct Served {
    profile: Profile,
    agent: Arc<dyn Agent>,
}

impl Sessions {
    /// Begins setting up the service on a store.
    pub fn builder(store: Arc<dyn SessionStore>) -> Builder {
        Builder::new(store)
    }

    /// What this scope can do at the agent with this key, if there is one for it.
    pub fn caller(&self, scope: &Scope, agent: &str) -> Option<Caller> {
        let served = self.0.agents.get(agent).filter(|s| s.agent.serves(scope.principal()))?;
        Some(Caller { shared: self.0.clone(), served: served.clone(), scope: scope.clone() })
    }

    /// Every agent's profile, in key order.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.0.agents.values().map(|served| &served.profile)
    }

    /// The profile of the agent with this key.
    pub fn profile(&self, agent: &str) -> Option<&Profile> {
        self.0.agents.get(agent).map(|served| &served.profile)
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

    /// Succeeds while the service takes work and its store answers.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.require_open()?;
        Ok(self.0.store.ping().await?)
    }

    /// For the operator: erases a person's and her actors' sessions and tasks. Their turns stop
    /// within a second or so, on every replica.
    pub async fn erase(&self, person: &Principal) -> Result<Erased, StoreError> {
        self.0.store.erase(&person.person()).await
    }

    /// Takes no more work, gives turns `grace` to end, fails the rest as interrupted, and shuts
    /// the agents down.
    pub async fn drain(&self, grace: Duration) {
        let Shared { draining, work, runs, agents, .. } = &*self.0;
        draining.raise();
        work.close();
        if timeout(grace, work.wait()).await.is_err() {
            runs.stop_all(&State::Failed(Failure::interrupted()));
            if timeout(LAST_WRITES, work.wait()).await.is_err() {
                tracing::warn!("some tasks could not be ended; recovery will end them");
            }
        }
        for served in agents.values() {
            served.agent.shut_down().await;
        }
    }
}

impl Shared {
    fn status(&self, state: State) -> Status {
        Status::new(state, self.clock.now())
    }

    /// The write that appends `events` and then puts the task in `state`.
    fn entering(&self, permit: &Permit, task: Task, mut events: Vec<Event>, state: State) -> Write {
        let status = self.status(state);
        let timer = self.settings.timer(&status);
        events.push(Event::Status(status));
        Write::new(permit, task, events, timer)
    }

    fn require_open(&self) -> Result<(), Error> {
        if self.draining.is_raised() { Err(Error::Draining) } else { Ok(()) }
    }

    /// Counts as work from before the check, so that draining cannot finish in between.
    fn admit(&self) -> Result<TaskTrackerToken, Error> {
        let token = self.work.token();
        self.require_open().map(|()| token)
    }

    fn notify(&self, view: &TaskView) {
        if let Some(notifier) = &self.notifier {
            view.task.hooks.iter().for_each(|hook| notifier.notify(view, hook));
        }
    }
}
