//! The ports for sessions and tasks.

mod counts;
mod deliveries;
mod lists;
mod reach;
mod read;
mod upkeep;
mod views;
mod write;

use std::ops::Range;

use lists::List;
use partywall_core::{
    access::Permit,
    async_trait,
    audit::Entry,
    conversation::{Lookup, Place, Session, SessionKey, Standing},
    identity::Scope,
    store::{
        Cursor, Fingerprint, HISTORY_PAGE_BYTES, Order, SessionPage, SessionQuery, SessionStore,
        StoreError, TaskPage, TaskQuery, Write,
    },
    task::{Event, Holding, Position, Task, TaskId, TaskView},
};
use reach::visible_to;
pub(crate) use reach::{owner_columns, reached_by};
pub(crate) use read::TaskRead;
use serde_json::Value;
pub(crate) use write::TaskWrite;

use crate::{
    SqlStore,
    database::{By, Query, json},
    records::rows,
};

#[async_trait]
impl SessionStore for SqlStore {
    async fn commit(&self, write: &Write) -> Result<bool, StoreError> {
        Ok(write.is_within_reach() && self.task_writes.submit(TaskWrite::new(write)?).await?)
    }

    async fn task(
        &self,
        scope: &Scope,
        agent: &str,
        id: TaskId,
        since: Position,
    ) -> Result<Option<TaskView>, StoreError> {
        let (caller, agent) = (scope.principal().clone(), agent.into());
        self.task_reads.submit(TaskRead { caller, agent, id, since }).await
    }

    async fn repeated(
        &self,
        scope: &Scope,
        fingerprint: Fingerprint,
    ) -> Result<Option<TaskId>, StoreError> {
        let query = Query::new(
            "SELECT id FROM (SELECT * FROM tasks WHERE fingerprint = ? LIMIT 1) AS t WHERE",
        )
        .bind(&fingerprint.0[..])
        .append(visible_to(scope.principal()));
        self.database
            .read(scope, query)
            .await?
            .first()
            .map(|row| row.uuid(0).map(TaskId))
            .transpose()
    }

    async fn tasks(
        &self,
        scope: &Scope,
        agent: &str,
        query: &TaskQuery,
    ) -> Result<TaskPage, StoreError> {
        let list = List { dialect: self.database.dialect, caller: scope.principal(), agent, query };
        list.read(&self.database.reader(scope).await?).await
    }

    async fn open_session(&self, permit: &Permit, session: &Session) -> Result<bool, StoreError> {
        if *permit.scope().principal() != session.owner {
            return Ok(false);
        }
        let row = write::session_row(session)?;
        let opened = self
            .database
            .transact(permit.scope(), |link| Box::pin(write::OPEN_SESSIONS.run(link, vec![row])));
        Ok(!opened.await?.is_empty())
    }

    async fn advance_session(
        &self,
        permit: &Permit,
        session: &Session,
    ) -> Result<bool, StoreError> {
        if !permit.scope().principal().reaches(&session.owner) {
            return Ok(false);
        }
        let row = write::advance_row(session, None)?;
        let advanced = self.database.transact(permit.scope(), |link| {
            Box::pin(write::ADVANCE_SESSIONS.run(link, vec![row]))
        });
        Ok(!advanced.await?.is_empty())
    }

    async fn session(&self, scope: &Scope, context_id: &str) -> Result<Lookup, StoreError> {
        // All that leaves the database of a session out of reach is that it is there.
        let query = Query::new(
            "WITH named AS MATERIALIZED (SELECT * FROM sessions WHERE tenant || '' = ? AND context_id = ?)
             SELECT s.record, s.memo, t.record
             FROM named LEFT JOIN (SELECT * FROM named WHERE",
        )
        .bind(scope.principal().tenant())
        .bind(context_id)
        .append(reached_by(scope.principal()))
        .push(") AS s ON true LEFT JOIN tasks AS t ON t.session = s.key AND t.lease_until IS NOT NULL");
        let rows = self.database.read(scope, query).await?;
        let Some(first) = rows.first() else { return Ok(Lookup::Free) };
        let Some(session) = first.maybe_json(0)? else { return Ok(Lookup::Taken) };
        let leased = rows.iter().filter_map(|row| row.maybe_json::<Task>(2).transpose());
        let places =
            leased.map(|task| Ok(Place::from(&task?))).collect::<Result<_, StoreError>>()?;
        Ok(Lookup::Reached(Box::new(Standing::new(session, places, first.maybe_json(1)?))))
    }

    async fn sessions(
        &self,
        scope: &Scope,
        agent: &str,
        query: &SessionQuery,
    ) -> Result<SessionPage, StoreError> {
        let matching = Query::new("SELECT record FROM sessions WHERE")
            .append(reached_by(scope.principal()))
            .push("AND agent = ?")
            .bind(agent)
            .push_some("AND cwd = ?", query.cwd.as_deref())
            .push_some("AND replayed = ?", query.replayed);
        let page = below(matching, "AND (active_at, key) < (?, ?)", query.after)
            .push("ORDER BY active_at DESC, key DESC LIMIT ?")
            .bind(query.limit.saturating_add(1));
        let rows = self.database.read(scope, page).await?;
        let sessions = rows.iter().take(query.limit).map(|row| row.json(0));
        Ok(SessionPage::new(sessions.collect::<Result<_, _>>()?, rows.len() > query.limit))
    }

    /// It steps through the index from one agent to the next, however many sessions each has.
    async fn agents(&self, scope: &Scope) -> Result<Vec<String>, StoreError> {
        let least = || {
            Query::new("SELECT min(agent) FROM sessions WHERE")
                .append(reached_by(scope.principal()))
        };
        let query = Query::new("WITH RECURSIVE found (name) AS (")
            .append(least())
            .push("UNION ALL SELECT (")
            .append(least());
        let query = query.push("AND agent > name) FROM found WHERE name IS NOT NULL) SELECT name FROM found WHERE name IS NOT NULL");
        self.database.read(scope, query).await?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }

    async fn history(
        &self,
        scope: &Scope,
        session: SessionKey,
        turns: Range<u64>,
        order: Order,
    ) -> Result<Vec<(u64, Event)>, StoreError> {
        let query = Query::new(
            "WITH sizes AS (
                SELECT session, turn, sum(octet_length(events)) AS size FROM segments
                WHERE turn >= ? AND turn < ? AND session =",
        )
        .bind(turns.start)
        .bind(turns.end)
        .append(reached_session(scope, session))
        .push("GROUP BY session, turn) SELECT s.turn, events, log_end FROM (SELECT *, sum(size) OVER (ORDER BY turn")
        .push(if order == Order::OldestFirst { "ASC" } else { "DESC" })
        .push(") - size AS ahead FROM sizes) AS w CROSS JOIN segments AS s
               WHERE s.session = w.session AND s.turn = w.turn AND ahead < ?")
        .bind(HISTORY_PAGE_BYTES);
        let rows = self.database.read(scope, query).await?;
        let mut in_order = Vec::from_iter(&*rows);
        in_order.sort_by_cached_key(|row| (row.int::<u64>(0).ok(), row.int::<u64>(2).ok()));
        let mut history = Vec::new();
        for row in in_order {
            let (turn, events): (u64, Vec<Event>) = (row.int(0)?, row.json(1)?);
            history.extend(events.into_iter().map(|event| (turn, event)));
        }
        Ok(history)
    }

    async fn remember(
        &self,
        permit: &Permit,
        session: SessionKey,
        memo: &Value,
        holding: Option<Holding>,
    ) -> Result<bool, StoreError> {
        let mut update = Query::new("UPDATE sessions SET memo = ? WHERE key =")
            .bind(json(memo)?)
            .append(reached_session(permit.scope(), session));
        if let Some(Holding { task, holder }) = holding {
            let is_held = "AND EXISTS (SELECT 1 FROM tasks WHERE session = ? AND first_turn = ?
                                          AND holder = ? AND lease_until + 0 > {now})";
            update = update.push(is_held).bind(task.session.0).bind(task.first_turn).bind(holder);
        }
        let updated = self
            .database
            .transact(permit.scope(), |link| Box::pin(link.fetch(update.push("RETURNING key"))));
        Ok(!updated.await?.is_empty())
    }

    async fn delete_session(
        &self,
        permit: &Permit,
        session: &Session,
        entry: &Entry,
    ) -> Result<bool, StoreError> {
        let unchanged = Query::new("turns = ? AND key =")
            .bind(session.turns)
            .append(reached_session(permit.scope(), session.key));
        let entry = rows::audit([rows::entry(entry)?]);
        Ok(upkeep::delete_sessions(&self.database, By::from(permit.scope()), unchanged, entry)
            .await?
            > 0)
    }
}

/// A subquery for a session's key, or null if it is out of reach. The inner `LIMIT` makes the
/// planner find the row by its key, and not among all of its owner's.
fn reached_session(scope: &Scope, session: SessionKey) -> Query {
    Query::new("(SELECT key FROM (SELECT * FROM sessions WHERE key = ? LIMIT 1) AS s WHERE")
        .bind(session.0)
        .append(reached_by(scope.principal()))
        .push(")")
}

pub(crate) fn below(query: Query, condition: &'static str, cursor: Option<Cursor>) -> Query {
    match cursor {
        Some(cursor) => query.push(condition).bind(cursor.at).bind(cursor.id),
        None => query,
    }
}
