//! Reads tasks by their ids, a batch of callers in one statement.

use std::sync::Arc;

use partywall_core::{
    async_trait,
    identity::Principal,
    store::StoreError,
    task::{Position, TaskId, TaskView},
};
use uuid::Uuid;

use super::{
    reach::{owner_columns, visible_to_each},
    views::{self, Wanted},
};
use crate::database::{Batched, By, Database, Query};

/// The most that a task in a shared statement has, of bytes and of writes.
const SMALL: (usize, u64) = (16 << 10, 256);

pub(crate) struct TaskRead {
    pub(super) caller: Principal,
    pub(super) agent: String,
    pub(super) id: TaskId,
    pub(super) since: Position,
}

#[async_trait]
impl Batched for TaskRead {
    type Outcome = Option<TaskView>;

    fn key(&self) -> Option<Uuid> {
        None
    }

    fn by(&self) -> By<'_> {
        By::Subject(&self.caller)
    }

    fn bytes(&self) -> usize {
        0
    }

    async fn run(
        database: &Database,
        by: By<'_>,
        batch: Vec<Arc<Self>>,
        is_shared: bool,
    ) -> Result<Vec<Option<Self::Outcome>>, StoreError> {
        let rows = batch.iter().enumerate().map(|(n, read)| {
            let [tenant, subject, actor] = owner_columns(&read.caller);
            let (id, agent) = (read.id.0.into(), read.agent.as_str().into());
            [n.into(), id, read.since.0.into(), agent, tenant, subject, actor]
        });
        let (most_bytes, most_writes) = if is_shared { SMALL } else { (usize::MAX, u64::MAX) };
        let wanted = Wanted {
            ids: Query::with_rows(
                "w (n, task, since, of_agent, by_tenant, by_subject, by_actor)",
                rows,
            ),
            is_hers: visible_to_each().push("AND agent = of_agent"),
            with_logs: true,
            most_bytes,
            most_writes,
        };
        let rows = database.read(by, wanted.statement(database.dialect)).await?;
        let mut outcomes = vec![Some(None); batch.len()];
        for task in views::group(&rows)? {
            if let Some(outcome) = outcomes.get_mut(task.n) {
                *outcome = task.is_whole().then(|| task.parse().map(Some)).transpose()?;
            }
        }
        Ok(outcomes)
    }
}
