//! The ports for sessions and tasks.

mod accounts;
mod by_owner;
mod deliveries;
mod oversight;
mod records;
mod secrets;
mod tables;

use std::{collections::BTreeMap, ops::Range, sync::MutexGuard, time::Duration};

use by_owner::{Lists, page};
use partywall_core::{
    Weigh,
    access::Permit,
    ambient::Timestamp,
    async_trait,
    audit::Entry,
    conversation::{Lookup, Place, Session, SessionKey, Standing},
    identity::{Principal, Scope},
    lock::lock,
    store::{
        Cursor, Erased, Fingerprint, HISTORY_PAGE_BYTES, Order, SessionPage, SessionQuery,
        SessionStore, StoreError, Suspension, TASK_PAGE_BYTES, TaskPage, TaskQuery, Upkeep, Write,
    },
    task::{Event, Holding, Position, Stage, Task, TaskId, TaskKey, TaskView},
};
use serde_json::Value;
use tables::Deadline;
pub(crate) use tables::Tables;

use crate::MemoryStore;

impl MemoryStore {
    fn session_tables(&self) -> (MutexGuard<'_, Tables>, Timestamp) {
        let (mut tables, now) = (lock(&self.sessions), self.clock.now());
        tables.expire(now);
        (tables, now)
    }
}

#[async_trait]
impl SessionStore for MemoryStore {
    async fn commit(&self, write: &Write) -> Result<bool, StoreError> {
        let (mut tables, now) = self.session_tables();
        Ok(tables.commit(write, now))
    }

    async fn task(
        &self,
        scope: &Scope,
        agent: &str,
        id: TaskId,
        since: Position,
    ) -> Result<Option<TaskView>, StoreError> {
        let (tables, _) = self.session_tables();
        let keys = tables.task_indexes.reached_by(scope.principal()).filter_map(|s| s.ids.get(&id));
        let mut tasks = keys.filter_map(|key| Some(&tables.tasks.get(key)?.task));
        Ok(tasks.find(|task| task.agent == agent).map(|task| tables.view(task, since)))
    }

    async fn repeated(
        &self,
        scope: &Scope,
        fingerprint: Fingerprint,
    ) -> Result<Option<TaskId>, StoreError> {
        let (tables, _) = self.session_tables();
        let row = tables.fingerprints.get(&fingerprint).and_then(|key| tables.tasks.get(key));
        Ok(row.filter(|row| scope.principal().reaches(&row.task.owner)).map(|row| row.task.id))
    }

    async fn tasks(
        &self,
        scope: &Scope,
        agent: &str,
        query: &TaskQuery,
    ) -> Result<TaskPage, StoreError> {
        let (tables, _) = self.session_tables();
        let indexes = || tables.task_indexes.reached_by(scope.principal());
        let waiting = query.stage == Some(Stage::InputRequired);
        let lists =
            || indexes().filter_map(|it| if waiting { &it.waiting } else { &it.lists }.of(agent));
        let task = |key: &TaskKey| tables.tasks.get(key).map(|row| &row.task);
        let matches = |key: &TaskKey| task(key).is_some_and(|task| selects(query, task));

        let count = || match (&query.context_id, query.stage, query.since) {
            (None, None, None) => lists().map(|list| list.len()).sum(),
            _ => lists().flat_map(|list| list.values()).filter(|key| matches(key)).count(),
        };
        let (keys, more) = page(lists(), query.after, query.limit, matches);
        let since = if query.with_logs { Position::START } else { Position::END };
        let (mut views, mut weight) = (Vec::new(), 0);
        while let Some(task) =
            keys.get(views.len()).and_then(task).filter(|_| weight < TASK_PAGE_BYTES)
        {
            let view = tables.view(task, since);
            weight += view.weight();
            views.push(view);
        }
        let next = views
            .last()
            .filter(|_| more || views.len() < keys.len())
            .map(|last| Cursor::from(&last.task));
        Ok(TaskPage::new(
            views,
            query.with_total.then(count).map(|total: usize| total as u64),
            next,
        ))
    }

    async fn open_session(&self, permit: &Permit, session: &Session) -> Result<bool, StoreError> {
        let (mut tables, _) = self.session_tables();
        let opens = *permit.scope().principal() == session.owner && tables.is_free(session);
        if opens {
            tables.put_session(session);
        }
        Ok(opens)
    }

    async fn advance_session(
        &self,
        permit: &Permit,
        session: &Session,
    ) -> Result<bool, StoreError> {
        let (mut tables, _) = self.session_tables();
        let advances =
            permit.scope().principal().reaches(&session.owner) && tables.comes_next(session);
        if advances {
            tables.put_session(session);
        }
        Ok(advances)
    }

    async fn session(&self, scope: &Scope, context_id: &str) -> Result<Lookup, StoreError> {
        let (tables, _) = self.session_tables();
        let caller = scope.principal();
        let Some(key) = tables.contexts.get(&(caller.tenant().clone(), context_id.to_owned()))
        else {
            return Ok(Lookup::Free);
        };
        Ok(tables.session_for(caller, *key).map_or(Lookup::Taken, |row| {
            let places = tables.leased_in(row).map(Place::from).collect();
            Lookup::Reached(Box::new(Standing::new(row.session.clone(), places, row.memo.clone())))
        }))
    }

    async fn sessions(
        &self,
        scope: &Scope,
        agent: &str,
        query: &SessionQuery,
    ) -> Result<SessionPage, StoreError> {
        let (tables, _) = self.session_tables();
        let lists = tables.session_lists.reached_by(scope.principal()).filter_map(|l| l.of(agent));
        let session = |key: &SessionKey| tables.sessions.get(key).map(|row| &row.session);
        let (keys, more) = page(lists, query.after, query.limit, |key| {
            session(key).is_some_and(|session| {
                query.cwd.iter().all(|cwd| *cwd == session.cwd)
                    && query.replayed.is_none_or(|digest| session.replayed == Some(digest))
            })
        });
        Ok(SessionPage::new(keys.iter().filter_map(session).cloned().collect(), more))
    }

    async fn agents(&self, scope: &Scope) -> Result<Vec<String>, StoreError> {
        let (tables, _) = self.session_tables();
        Ok(tables
            .session_lists
            .reached_by(scope.principal())
            .flat_map(Lists::agents)
            .cloned()
            .collect())
    }

    async fn history(
        &self,
        scope: &Scope,
        session: SessionKey,
        turns: Range<u64>,
        order: Order,
    ) -> Result<Vec<(u64, Event)>, StoreError> {
        let (tables, _) = self.session_tables();
        let reached = tables.session_for(scope.principal(), session).is_some();
        let logs = tables.logs.get(&session).filter(|_| reached && !turns.is_empty());
        let mut logs = logs.map(|logs| logs.range(turns)).into_iter().flatten();
        let (mut page, mut weight) = (BTreeMap::new(), 0);
        while weight < HISTORY_PAGE_BYTES
            && let Some((turn, log)) =
                if order == Order::OldestFirst { logs.next() } else { logs.next_back() }
        {
            weight += log.segments.iter().map(|(_, events)| events.weight()).sum::<usize>();
            page.insert(turn, log);
        }
        let events = page.into_iter().flat_map(|(turn, log)| {
            log.segments.iter().flat_map(|(_, events)| events).map(|event| (*turn, event.clone()))
        });
        Ok(events.collect())
    }

    async fn remember(
        &self,
        permit: &Permit,
        session: SessionKey,
        memo: &Value,
        holding: Option<Holding>,
    ) -> Result<bool, StoreError> {
        let (mut tables, now) = self.session_tables();
        let is_held = holding.is_none_or(|holding| tables.lease(holding, now).is_some());
        let row = tables.sessions.get_mut(&session).filter(|_| is_held);
        let row = row.filter(|row| permit.scope().principal().reaches(&row.session.owner));
        Ok(row.map(|row| row.memo = Some(memo.clone())).is_some())
    }

    async fn delete_session(
        &self,
        permit: &Permit,
        session: &Session,
        entry: &Entry,
    ) -> Result<bool, StoreError> {
        let (mut tables, _) = self.session_tables();
        let stored = tables.session_for(permit.scope().principal(), session.key);
        let deletes = stored.is_some_and(|row| row.session.turns == session.turns);
        if deletes {
            tables.delete_session(session.key);
            tables.records.audit.push(entry.clone());
        }
        Ok(deletes)
    }
}

#[async_trait]
impl Upkeep for MemoryStore {
    async fn renew(&self, held: &[Holding], ttl: Duration) -> Result<Vec<Option<u64>>, StoreError> {
        let (mut tables, now) = self.session_tables();
        let renew = |holding: &Holding| {
            let (until, revision) = tables.lease(*holding, now)?;
            *until = now.plus(ttl).max(*until);
            Some(revision)
        };
        Ok(held.iter().map(renew).collect())
    }

    async fn lapsed(
        &self,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<Option<(Task, Duration)>>, StoreError> {
        let (tables, now) = self.session_tables();
        let rows = tables.leased.iter().filter_map(|key| tables.tasks.get(key));
        let mut lapsed = Vec::from_iter(rows.filter_map(|row| match row.deadline {
            Deadline::Lease(until) if until <= now => Some((&row.task, until)),
            _ => None,
        }));
        lapsed.sort_by_key(|(_, until)| *until);
        Ok(lapsed
            .into_iter()
            .skip(skip)
            .take(limit)
            .map(|(task, until)| Some((task.clone(), now.since(until))))
            .collect())
    }

    async fn revisions(&self, tasks: &[TaskKey]) -> Result<Vec<Option<u64>>, StoreError> {
        let (tables, _) = self.session_tables();
        Ok(tasks.iter().map(|key| Some(tables.tasks.get(key)?.task.revision)).collect())
    }

    async fn activity(&self, of: &[(Principal, String)]) -> Result<Vec<u64>, StoreError> {
        let (tables, _) = self.session_tables();
        let sum = |(person, agent): &(Principal, String)| {
            let tasks = tables.task_indexes.reached_by(person).filter_map(|it| it.lists.of(agent));
            let tasks = tasks
                .flat_map(|list| list.values().rev().take(8))
                .filter_map(|key| tables.tasks.get(key));
            let tasks = tasks.map(|row| {
                row.task.status.at.as_micros().cast_unsigned().wrapping_add(row.task.revision)
            });
            let sessions = tables.session_lists.reached_by(person).filter_map(|it| it.of(agent));
            let sessions = sessions.flat_map(|list| list.keys().rev().take(8));
            tasks
                .chain(sessions.map(|place| place.at.as_micros().cast_unsigned()))
                .fold(0, u64::wrapping_add)
        };
        Ok(of.iter().map(sum).collect())
    }

    async fn sweep_tasks(&self) -> Result<(), StoreError> {
        drop(self.session_tables());
        Ok(())
    }

    async fn sweep_sessions(&self, idle: Duration) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        let idle = tables.sessions.iter().filter(|(_, row)| {
            let tasks = row.tasks.iter().filter_map(|key| tables.tasks.get(key));
            let mut times = tasks.map(|row| row.task.status.at).chain([row.session.active_at]);
            times.all(|at| at.plus(idle) <= now) && tables.leased_in(row).next().is_none()
        });
        let keys: Vec<_> = idle.map(|(key, _)| *key).collect();
        keys.into_iter().for_each(|key| tables.delete_session(key));
        Ok(())
    }

    async fn suspensions(&self) -> Result<Vec<Suspension>, StoreError> {
        Ok(self.session_tables().0.records.suspensions.values().cloned().collect())
    }

    async fn erase(&self, person: &Principal, entry: &Entry) -> Result<Erased, StoreError> {
        let (mut tables, _) = self.session_tables();
        tables.records.erase(person, entry);
        let sessions: Vec<_> =
            tables.session_lists.reached_by(person).flat_map(Lists::keys).collect();
        sessions.iter().for_each(|key| tables.delete_session(*key));
        let indexes = tables.task_indexes.reached_by(person);
        let refusals: Vec<_> = indexes.flat_map(|index| index.lists.keys()).collect();
        refusals.iter().for_each(|key| tables.delete_task(*key));
        Ok(Erased { sessions: sessions.len(), refusals: refusals.len() })
    }
}

fn selects(query: &TaskQuery, task: &Task) -> bool {
    query.context_id.iter().all(|context_id| *context_id == task.context_id)
        && query.stage.is_none_or(|stage| stage == task.status.state.stage())
        && query.since.is_none_or(|since| since <= task.status.at)
}
