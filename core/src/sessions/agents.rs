//! The agents that are served, which can be replaced while turns run.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Mutex},
};

use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::Sessions;
use crate::{
    BoxError, Signal,
    access::Scope,
    agent::{Agent, Ending, Profile, Turn},
    lock::lock,
    task::Failure,
};

#[derive(Default)]
pub(super) struct Agents(Mutex<Arc<Lineup>>);

#[derive(Default)]
pub(super) struct Lineup {
    pub(super) by_key: BTreeMap<String, Arc<Served>>,
    pub(super) replaced: Signal,
}

pub(super) struct Served {
    pub(super) profile: Arc<Profile>,
    pub(super) agent: Arc<dyn Agent>,
    turns: TaskTracker,
}

impl Served {
    /// Stands in for an agent that is served no longer, so that what was done there can still be read and ended.
    pub(super) fn gone(key: &str) -> Self {
        Self { profile: Arc::new(key.into()), agent: Arc::new(Gone), turns: TaskTracker::new() }
    }

    /// Whether it exists for this caller.
    pub(super) fn is_for(&self, scope: &Scope) -> bool {
        scope.is_in(&self.profile.access) && self.agent.serves(scope.principal())
    }

    pub(super) fn resumes(&self) -> bool {
        self.profile.resume && self.agent.resumes()
    }
}

struct Gone;

#[async_trait::async_trait]
impl Agent for Gone {
    async fn run(&self, _: Turn) -> Result<Ending, BoxError> {
        Ok(Ending::Failed(Failure::barred()))
    }
}

impl Agents {
    pub(super) fn lineup(&self) -> Arc<Lineup> {
        lock(&self.0).clone()
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<Served>> {
        lock(&self.0).by_key.get(key).cloned()
    }

    /// An agent that is not shut down while the token is kept.
    pub(super) fn for_turn(&self, key: &str) -> Option<(Arc<Served>, TaskTrackerToken)> {
        lock(&self.0).by_key.get(key).map(|served| (served.clone(), served.turns.token()))
    }

    /// Returns the back ends that are served no longer.
    pub(super) fn replace(
        &self,
        agents: impl IntoIterator<Item = (Profile, Arc<dyn Agent>)>,
    ) -> Vec<Arc<Served>> {
        let mut lineup = lock(&self.0);
        let (mut retired, mut by_key) = (lineup.by_key.clone(), BTreeMap::new());
        for (mut profile, agent) in agents {
            profile.accepts.saved_files = agent.folders().is_some();
            let same = retired.extract_if(.., |_, old| Arc::ptr_eq(&old.agent, &agent)).next();
            let turns = same.map(|(_, old)| old.turns.clone()).unwrap_or_default();
            by_key.insert(
                profile.key.clone(),
                Arc::new(Served { profile: profile.into(), agent, turns }),
            );
        }
        mem::replace(&mut *lineup, Arc::new(Lineup { by_key, replaced: Signal::new() }))
            .replaced
            .raise();
        retired.into_values().collect()
    }
}

impl Sessions {
    /// Serves these agents in place of all that it did. A running turn keeps the agent that it began
    /// with, and a back end that is not among these is shut down after its last one.
    pub fn replace_agents(&self, agents: impl IntoIterator<Item = (Profile, Arc<dyn Agent>)>) {
        for retired in self.0.agents.replace(agents) {
            self.0.work.spawn(async move {
                retired.turns.close();
                retired.turns.wait().await;
                retired.agent.shut_down().await;
            });
        }
    }
}
