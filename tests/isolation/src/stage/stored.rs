//! Waits for what a step has stored, and learns its ids and its place in lists.

use std::time::Duration;

use partywall_core::{
    identity::Credential,
    sessions::Caller,
    store::TaskQuery,
    task::{Event as Logged, TaskView},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Breach, PATIENCE, Play, marks::Kind, positions::List};
use crate::{
    model::Task,
    story::{Agent, Context, Label, Who},
};

impl Play<'_> {
    /// Waits until the store has a task as the model does, and learns its ids.
    pub(super) async fn await_stored(&mut self, label: Label) -> Result<(), Breach> {
        let Some(task) = self.model.tasks.get(&label) else { return Ok(()) };
        let stored = timeout(PATIENCE, async {
            loop {
                match self.look_up(label, task).await {
                    Some(view) => return view.task,
                    None => sleep(Duration::from_millis(1)).await,
                }
            }
        });
        let lost = |_| Breach("Agreement", format!("{label:?} never became {}", task.state.name()));
        let stored = stored.await.map_err(lost)?;
        self.ids.learn(Kind::Task, label, &stored.id.to_string());
        if label == self.now {
            self.positions.learn(List::Tasks, label, (&stored).into());
        }
        if task.context == Context::Of(label) {
            self.ids.learn(Kind::Context, label, &stored.context_id);
        }
        if let Some(approval) = stored.approval() {
            self.ids.learn(Kind::Approval, task.turn, &approval.id.to_string());
        }
        Ok(())
    }

    async fn look_up(&self, label: Label, task: &Task) -> Option<TaskView> {
        let owner = self.caller(task.owner, task.agent).await?;
        let candidates = match self.ids.get(Kind::Task, label) {
            Some(id) => vec![owner.task(id.parse().ok()?).await.ok()?],
            None => {
                let mut latest = TaskQuery::first(6);
                latest.with_logs = true;
                owner.tasks(latest).await.ok()?.tasks
            }
        };
        candidates.into_iter().find(|view| {
            let said = view.log.iter().filter(|event| matches!(event, Logged::Message(_)));
            view.state().stage().as_str().replace('_', "-") == task.state.name()
                && said
                    .flat_map(|event| self.marks.distinct(&json!(event)))
                    .eq(task.messages.clone())
        })
    }

    /// Learns the place of the session that this step opened, if it opened one.
    pub(super) async fn locate_new_session(&mut self) -> Option<()> {
        let session = self.model.sessions.get(&self.now)?;
        let owner = self.caller(session.owner, session.agent).await?;
        let stored = owner.session(&self.ids.context(session.context)).await.ok()?;
        self.positions.learn(List::Sessions, self.now, (&stored).into());
        Some(())
    }

    async fn caller(&self, who: Who, agent: Agent) -> Option<Caller> {
        let scope = self.world.gate.admit(Credential::bearer(&self.tokens[&who])).await;
        self.world.replica(0).sessions.caller(&scope.ok()?, agent)
    }
}
