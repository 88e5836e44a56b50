//! Leases, sweeps and erasure. Deletions go a batch at a time, so that none holds locks for long.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use partywall_core::{
    async_trait,
    identity::Principal,
    store::{Erased, StoreError, Upkeep},
    task::{Position, Task, TaskKey, TaskView},
};

use super::{reach::reached_by, views};
use crate::{
    SqlStore,
    database::{Database, Link, Param, Query},
};

const BATCH: usize = 256;

#[async_trait]
impl Upkeep for SqlStore {
    async fn renew(
        &self,
        tasks: &[TaskKey],
        ttl: Duration,
    ) -> Result<Vec<Option<u64>>, StoreError> {
        let mut revisions = Vec::with_capacity(tasks.len());
        for tasks in tasks.chunks(BATCH) {
            // `+ 0` has the planner find each row by its key, and not among all that are leased.
            let leases = Query::with_rows("w (session, first_turn)", tasks.iter().map(key_columns))
                .push(
                    "SELECT t.session, t.first_turn, t.revision, t.lease_until - {now}
                 FROM w JOIN tasks AS t ON t.session = w.session AND t.first_turn = w.first_turn
                 WHERE t.session {is_key} AND t.lease_until + 0 > {now}",
                );
            let mut held = HashMap::new();
            for row in self.database.read(leases).await? {
                let left = Duration::from_micros(row.int(3)?);
                held.insert((row.uuid(0)?, row.int(1)?), (row.int::<u64>(2)?, left));
            }
            let lease = |key: &TaskKey| held.get(&(key.session.0, key.first_turn));
            // Most renewals find the lease still fresh, and so cost no commit.
            let ageing = |key: &&TaskKey| lease(key).is_some_and(|(_, left)| *left < ttl / 3 * 2);
            extend(&self.database, tasks.iter().filter(ageing).copied().collect(), ttl).await?;
            revisions.extend(tasks.iter().map(|key| lease(key).map(|(revision, _)| *revision)));
        }
        Ok(revisions)
    }

    async fn lapsed(&self, limit: usize) -> Result<Vec<TaskView>, StoreError> {
        let selection =
            Query::new("lease_until IS NOT NULL AND lease_until <= {now} LIMIT ?").bind(limit);
        views::read(&self.database, selection, Position::START).await
    }

    async fn sweep_tasks(&self) -> Result<(), StoreError> {
        delete_tasks(&self.database, Query::new("expires_at <= {now}")).await.map(drop)
    }

    async fn sweep_sessions(&self, idle: Duration) -> Result<(), StoreError> {
        let is_idle = Query::new(
            "active_at <= {now} - ? AND NOT EXISTS (
                 SELECT 1 FROM tasks WHERE tasks.session = sessions.key
                    AND (lease_until IS NOT NULL OR status_at > {now} - ?))",
        );
        let is_idle = is_idle.bind(idle).bind(idle);
        while delete_sessions(&self.database, is_idle.clone()).await? > 0 {}
        Ok(())
    }

    async fn erase(&self, person: &Principal) -> Result<Erased, StoreError> {
        let mut sessions = 0;
        while let deleted @ 1.. = delete_sessions(&self.database, reached_by(person)).await? {
            sessions += deleted;
        }
        Ok(Erased { sessions, refusals: delete_tasks(&self.database, reached_by(person)).await? })
    }
}

/// In the order in which a batch of writes locks its rows, so that the two cannot deadlock.
async fn extend(
    database: &Database,
    tasks: BTreeSet<TaskKey>,
    ttl: Duration,
) -> Result<(), StoreError> {
    if tasks.is_empty() {
        return Ok(());
    }
    let update = Query::with_rows("w (session, first_turn)", tasks.iter().map(key_columns))
        .push(
            "UPDATE tasks AS t SET lease_until = {now} + ? FROM w
             WHERE t.session {is_key} AND t.session = w.session AND t.first_turn = w.first_turn
               AND t.lease_until + 0 > {now} AND t.lease_until + 0 < {now} + ?",
        )
        .bind(ttl)
        .bind(ttl);
    database.transact(|link| Box::pin(link.fetch(update))).await.map(drop)
}

/// Deletes up to a batch of the sessions that meet `condition`, with all that hangs on them.
pub(super) async fn delete_sessions(
    database: &Database,
    condition: Query,
) -> Result<usize, StoreError> {
    // The condition is repeated, so that it is checked again on a row that changed meanwhile.
    let delete = Query::new("DELETE FROM sessions WHERE key IN (SELECT key FROM sessions WHERE")
        .append(condition.clone())
        .push("LIMIT ?) AND")
        .bind(BATCH)
        .append(condition)
        .push("RETURNING key");
    database.transact(|link| Box::pin(delete_with_dependents(link, delete))).await
}

async fn delete_with_dependents(link: &mut Link, delete: Query) -> Result<usize, StoreError> {
    let deleted = link.fetch(delete).await?;
    let keys = deleted.iter().map(|row| row.uuid(0)).collect::<Result<Vec<_>, _>>()?;
    if !keys.is_empty() {
        for rest in ["DELETE FROM tasks WHERE session", "DELETE FROM segments WHERE session"] {
            link.fetch(Query::new(rest).among(keys.clone())).await?;
        }
    }
    Ok(keys.len())
}

/// Deletes every task that meets `condition`, and each log that no history needs.
async fn delete_tasks(database: &Database, condition: Query) -> Result<usize, StoreError> {
    let any = Query::new("SELECT 1 FROM tasks WHERE").append(condition.clone()).push("LIMIT 1");
    let delete = Query::new("DELETE FROM tasks WHERE (session, first_turn) IN (SELECT session, first_turn FROM tasks WHERE")
        .append(condition)
        .push("LIMIT ?")
        .bind(BATCH)
        .push(database.dialect.for_update)
        .push(") RETURNING record");
    // Mostly there is none, and a read takes no lock.
    let (mut batch, mut deleted) = (database.read(any).await?.len(), 0);
    while batch > 0 {
        let delete = delete.clone();
        batch = database.transact(|link| Box::pin(delete_batch(link, delete))).await?;
        deleted += batch;
    }
    Ok(deleted)
}

async fn delete_batch(link: &mut Link, delete: Query) -> Result<usize, StoreError> {
    let deleted = link.fetch(delete).await?;
    let tasks = deleted.iter().map(|row| row.json::<Task>(0)).collect::<Result<Vec<_>, _>>()?;
    // A task that never ran has only ever had its first turn.
    let unneeded = Vec::from_iter(tasks.iter().filter(|it| !it.in_history).map(|it| it.key));
    if !unneeded.is_empty() {
        let logs = Query::with_rows("w (session, turn)", unneeded.iter().map(key_columns)).push(
            "DELETE FROM segments WHERE session {is_key} AND (session, turn) IN (SELECT * FROM w)",
        );
        link.fetch(logs).await?;
    }
    Ok(deleted.len())
}

fn key_columns(key: &TaskKey) -> [Param; 2] {
    [key.session.0.into(), key.first_turn.into()]
}
