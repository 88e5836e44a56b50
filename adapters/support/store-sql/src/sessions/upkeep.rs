//! Leases, sweeps and erasure. Deletions go a batch at a time, so that none holds locks for long.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    audit::Entry,
    identity::Principal,
    store::{Erased, StoreError, Suspension, Upkeep},
    task::{Holding, Task, TaskKey},
};
use uuid::Uuid;

use super::{counts, reach::reached_by};
use crate::{
    SqlStore,
    database::{By, Database, Link, Param, Query, Row},
    records,
};

const BATCH: usize = 256;

#[async_trait]
impl Upkeep for SqlStore {
    async fn renew(&self, held: &[Holding], ttl: Duration) -> Result<Vec<Option<u64>>, StoreError> {
        let mut revisions = Vec::with_capacity(held.len());
        for held in held.chunks(BATCH) {
            // `+ 0` has the planner find each row by its key, and not among all that are leased.
            let leases = holdings(held).push(
                "SELECT t.holder, t.revision, t.lease_until - {now}
                 FROM w JOIN tasks AS t ON t.session = w.session AND t.first_turn = w.first_turn
                 WHERE t.session {is_key} AND t.holder = w.held_by AND t.lease_until + 0 > {now}",
            );
            let mut found = HashMap::new();
            for row in &*self.database.read(By::Liveness, leases).await? {
                found
                    .insert(row.uuid(0)?, (row.int::<u64>(1)?, Duration::from_micros(row.int(2)?)));
            }
            // Most renewals find the lease still fresh, and so cost no commit.
            let is_fresh = |left: &Duration| *left >= ttl / 3 * 2;
            let ageing = held
                .iter()
                .filter(|it| found.get(&it.holder).is_some_and(|(_, left)| !is_fresh(left)));
            let extended = extend(&self.database, ageing.copied().collect(), ttl).await?;
            found.retain(|holder, (_, left)| is_fresh(left) || extended.contains(holder));
            revisions
                .extend(held.iter().map(|it| found.get(&it.holder).map(|(revision, _)| *revision)));
        }
        Ok(revisions)
    }

    async fn lapsed(
        &self,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<Option<(Task, Duration)>>, StoreError> {
        let lapsed = Query::new(
            "SELECT record, {now} - lease_until FROM tasks WHERE lease_until IS NOT NULL AND lease_until <= {now}
             ORDER BY lease_until, session, first_turn LIMIT ? OFFSET ?",
        );
        let rows = self.database.read(By::Upkeep, lapsed.bind(limit).bind(skip)).await?;
        rows.iter()
            .map(|row| Ok(row.json(0).ok().zip(Some(Duration::from_micros(row.int(1)?)))))
            .collect()
    }

    async fn revisions(&self, tasks: &[TaskKey]) -> Result<Vec<Option<u64>>, StoreError> {
        let revision = "SELECT n, (
            SELECT revision FROM tasks AS t WHERE t.session = w.session AND t.first_turn = w.first_turn
               AND (expires_at IS NULL OR expires_at > {now})
        ) FROM w";
        let row = |n: usize, key: &TaskKey| [n.into(), key.session.0.into(), key.first_turn.into()];
        look_up(&self.database, "w (n, session, first_turn)", tasks, row, revision).await
    }

    /// Not only the very latest, since a replica whose clock is behind writes below that.
    async fn activity(&self, of: &[(Principal, String)]) -> Result<Vec<u64>, StoreError> {
        let sums = "SELECT n, CAST((
                SELECT coalesce(sum(status_at % 1000000007 + revision), 0) FROM (
                    SELECT status_at, revision FROM tasks AS t
                    WHERE t.tenant = w.tenant AND t.subject = w.subject AND t.agent = w.agent
                    ORDER BY status_at DESC LIMIT 8) AS latest
            ) + (
                SELECT coalesce(sum(active_at % 1000000007), 0) FROM (
                    SELECT active_at FROM sessions AS s
                    WHERE s.tenant = w.tenant AND s.subject = w.subject AND s.agent = w.agent
                    ORDER BY active_at DESC LIMIT 8) AS latest
            ) AS bigint) FROM w";
        let row = |n: usize, (person, agent): &(Principal, String)| {
            [n.into(), person.tenant().into(), person.subject().into(), agent.as_str().into()]
        };
        let sums = look_up(&self.database, "w (n, tenant, subject, agent)", of, row, sums).await?;
        Ok(sums.into_iter().map(Option::unwrap_or_default).collect())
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
        while delete_sessions(&self.database, By::Upkeep, is_idle.clone(), None).await? > 0 {}
        Ok(())
    }

    async fn suspensions(&self) -> Result<Vec<Suspension>, StoreError> {
        let all = "SELECT tenant, subject, suspended_by, suspended_at FROM people WHERE suspended_at IS NOT NULL";
        let read = |row: &Row| {
            let person = |index| {
                Ok::<_, StoreError>(Principal::new(row.name(index)?).with_tenant(row.name(0)?))
            };
            Ok(Suspension {
                person: person(1)?,
                by: person(2)?,
                at: Timestamp::from_micros(row.int(3)?),
            })
        };
        self.database.read(By::Upkeep, Query::new(all)).await?.iter().map(read).collect()
    }

    async fn erase(&self, person: &Principal, entry: &Entry) -> Result<Erased, StoreError> {
        let mut sessions = 0;
        while let deleted @ 1.. =
            delete_sessions(&self.database, By::Upkeep, reached_by(person), None).await?
        {
            sessions += deleted;
        }
        let refusals = delete_tasks(&self.database, reached_by(person)).await?;
        records::erase(&self.database, person, entry).await?;
        Ok(Erased { sessions, refusals })
    }
}

/// A number for each key, from a statement that gives it beside the key's index.
async fn look_up<K, const N: usize>(
    database: &Database,
    name_and_columns: &'static str,
    keys: &[K],
    row: fn(usize, &K) -> [Param; N],
    select: &'static str,
) -> Result<Vec<Option<u64>>, StoreError> {
    let mut found = vec![None; keys.len()];
    for (keys, found) in keys.chunks(BATCH).zip(found.chunks_mut(BATCH)) {
        let rows = Vec::from_iter(keys.iter().enumerate().map(|(index, key)| row(index, key)));
        for row in &*database
            .read(By::Upkeep, Query::with_rows(name_and_columns, rows).push(select))
            .await?
        {
            if let Some(place) = found.get_mut(row.int::<usize>(0)?) {
                *place = row.maybe_int(1)?;
            }
        }
    }
    Ok(found)
}

/// Returns the holders whose leases had not run out meanwhile. It goes in the order in which a batch of
/// writes locks its rows, so that the two cannot deadlock.
async fn extend(
    database: &Database,
    held: BTreeSet<Holding>,
    ttl: Duration,
) -> Result<HashSet<Uuid>, StoreError> {
    if held.is_empty() {
        return Ok(HashSet::new());
    }
    let update = holdings(&Vec::from_iter(held))
        .push(
            "UPDATE tasks AS t SET lease_until = {now} + ? FROM w
             WHERE t.session {is_key} AND t.session = w.session AND t.first_turn = w.first_turn
               AND t.holder = w.held_by AND t.lease_until + 0 > {now}
             RETURNING holder",
        )
        .bind(ttl);
    let extended = database.transact(By::Liveness, |link| Box::pin(link.fetch(update))).await?;
    extended.iter().map(|row| row.uuid(0)).collect()
}

fn holdings(held: &[Holding]) -> Query {
    let row =
        |it: &Holding| [it.task.session.0.into(), it.task.first_turn.into(), it.holder.into()];
    Query::with_rows("w (session, first_turn, held_by)", held.iter().map(row))
}

/// Deletes up to a batch of the sessions that meet `condition`, with all that hangs on them. `then` runs
/// with that, if there was one.
pub(super) async fn delete_sessions(
    database: &Database,
    by: By<'_>,
    condition: Query,
    then: Option<Query>,
) -> Result<usize, StoreError> {
    // The condition is repeated, so that it is checked again on a row that changed meanwhile.
    let delete = Query::new("DELETE FROM sessions WHERE key IN (SELECT key FROM sessions WHERE")
        .append(condition.clone())
        .push("LIMIT ?) AND")
        .bind(BATCH)
        .append(condition)
        .push("RETURNING key");
    database.transact(by, |link| Box::pin(delete_with_dependents(link, delete, then))).await
}

async fn delete_with_dependents(
    link: &mut Link,
    delete: Query,
    then: Option<Query>,
) -> Result<usize, StoreError> {
    let deleted = link.fetch(delete).await?;
    let keys = deleted.iter().map(|row| row.uuid(0)).collect::<Result<Vec<_>, _>>()?;
    if !keys.is_empty() {
        let delete =
            |table| Query::new("DELETE FROM").push(table).push("WHERE session").among(keys.clone());
        let tasks = link.fetch(delete("tasks").push("RETURNING").push(counts::COLUMNS)).await?;
        link.run(["segments", "deliveries"].map(delete).into_iter().chain(then).collect()).await?;
        counts::subtract(link, &tasks).await?;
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
        .push(") RETURNING").push(counts::COLUMNS).push(", record");
    // Mostly there is none, and a read takes no lock.
    let (mut batch, mut deleted) = (database.read(By::Upkeep, any).await?.len(), 0);
    while batch > 0 {
        let delete = delete.clone();
        batch = database.transact(By::Upkeep, |link| Box::pin(delete_batch(link, delete))).await?;
        deleted += batch;
    }
    Ok(deleted)
}

async fn delete_batch(link: &mut Link, delete: Query) -> Result<usize, StoreError> {
    let deleted = link.fetch(delete).await?;
    let tasks = deleted.iter().map(|row| row.json::<Task>(4)).collect::<Result<Vec<_>, _>>()?;
    // A task that never ran has only ever had its first turn.
    let unneeded = Vec::from_iter(tasks.iter().filter(|it| !it.in_history).map(|it| it.key));
    if !unneeded.is_empty() {
        let logs = Query::with_rows("w (session, turn)", unneeded.iter().map(key_columns)).push(
            "DELETE FROM segments WHERE session {is_key} AND (session, turn) IN (SELECT * FROM w)",
        );
        link.fetch(logs).await?;
    }
    counts::subtract(link, &deleted).await.map(|()| deleted.len())
}

fn key_columns(key: &TaskKey) -> [Param; 2] {
    [key.session.0.into(), key.first_turn.into()]
}
