//! The rows and their indexes, and the changes that keep them in step.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use partywall_core::{
    ambient::Timestamp,
    conversation::{Session, SessionKey},
    identity::{Name, Principal},
    store::{Claim, Fingerprint, Guard, Timer, Write},
    task::{Event, Holding, Position, Stage, Task, TaskId, TaskKey, TaskView},
};
use serde_json::Value;

use super::{
    by_owner::{ByOwner, Lists},
    deliveries,
    records::Records,
};

/// Rows are boxed, so that a table's empty places are small and growing it moves little.
#[derive(Default)]
pub(crate) struct Tables {
    pub(super) sessions: HashMap<SessionKey, Box<SessionRow>>,
    pub(super) contexts: HashMap<(Name, String), SessionKey>,
    pub(super) session_lists: ByOwner<Lists<SessionKey>>,
    pub(super) tasks: HashMap<TaskKey, Box<TaskRow>>,
    pub(super) task_indexes: ByOwner<TaskIndex>,
    pub(super) fingerprints: HashMap<Fingerprint, TaskKey>,
    pub(super) leased: BTreeSet<TaskKey>,
    expiries: BTreeSet<(Timestamp, TaskKey)>,
    pub(super) deliveries: deliveries::Queue,
    pub(super) records: Records,
    /// Each session's segments by turn. A refusal's are under a key that names no session.
    pub(super) logs: HashMap<SessionKey, BTreeMap<u64, TurnLog>>,
}

pub(super) struct SessionRow {
    pub(super) session: Session,
    pub(super) memo: Option<Value>,
    pub(super) tasks: BTreeSet<TaskKey>,
}

pub(super) struct TaskRow {
    pub(super) task: Task,
    pub(super) deadline: Deadline,
    pub(super) started_at: Timestamp,
    fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Copy)]
pub(super) enum Deadline {
    Lease(Timestamp),
    Expiry(Timestamp),
    Never,
}

#[derive(Default)]
pub(super) struct TaskIndex {
    pub(super) ids: HashMap<TaskId, TaskKey>,
    pub(super) lists: Lists<TaskKey>,
    /// Those that wait for input, which each prompt looks for.
    pub(super) waiting: Lists<TaskKey>,
}

pub(super) struct TurnLog {
    task: TaskKey,
    /// The events of each write, with the position at which they end.
    pub(super) segments: Vec<(Position, Vec<Event>)>,
}

impl Tables {
    /// Every access begins with this, so no other code needs to know of expiry.
    pub(super) fn expire(&mut self, now: Timestamp) {
        while let Some(&(_, key)) = self.expiries.first().filter(|(due, _)| *due <= now) {
            self.delete_task(key);
        }
    }

    pub(super) fn commit(&mut self, write: &Write, now: Timestamp) -> bool {
        if !(write.is_within_reach() && self.guard_holds(write, now) && self.claim_holds(write)) {
            return false;
        }
        if let Some(Claim::Open(session) | Claim::Advance(session)) = &write.claim {
            self.put_session(session);
        }
        let task = &write.task;
        let earlier = self.unindex_task(task.key);
        let deadline = match write.timer {
            Timer::Lease(ttl) => Deadline::Lease(now.plus(ttl)),
            Timer::Expiry(ttl) => Deadline::Expiry(now.plus(ttl)),
            Timer::Never => Deadline::Never,
            Timer::Keep => earlier.as_ref().map_or(Deadline::Never, |row| row.deadline),
        };
        let (fingerprint, started_at) = earlier
            .map_or((write.fingerprint, task.status.at), |row| (row.fingerprint, row.started_at));
        self.index_task(TaskRow { task: task.clone(), deadline, started_at, fingerprint });
        self.records.add(write);
        self.deliveries.add(write, now);
        for (turn, events) in (1..).zip(&write.earlier_turns) {
            let log = TurnLog { task: task.key, segments: vec![(Position::START, events.clone())] };
            self.logs.entry(task.key.session).or_default().insert(turn, log);
        }
        if !write.events.is_empty() {
            let turns = self.logs.entry(task.key.session).or_default();
            let log =
                turns.entry(task.turn).or_insert(TurnLog { task: task.key, segments: vec![] });
            log.segments.push((task.log_end, write.events.clone()));
        }
        true
    }

    fn guard_holds(&self, write: &Write, now: Timestamp) -> bool {
        let Some(row) = self.tasks.get(&write.task.key) else {
            let is_repeat =
                write.fingerprint.is_some_and(|print| self.fingerprints.contains_key(&print));
            return write.guard == Guard::New && !is_repeat;
        };
        let lease_fits = match (write.guard, row.deadline) {
            (Guard::Unchanged, _) => true,
            (Guard::Leased, Deadline::Lease(until)) => until > now,
            (Guard::Lapsed, Deadline::Lease(until)) => until <= now,
            (Guard::New | Guard::Leased | Guard::Lapsed, _) => false,
        };
        lease_fits
            && row.task.owner == write.task.owner
            && row.task.revision + 1 == write.task.revision
    }

    fn claim_holds(&self, write: &Write) -> bool {
        match &write.claim {
            None => true,
            Some(Claim::Open(session)) => self.is_free(session),
            Some(Claim::Advance(session)) => self.comes_next(session),
        }
    }

    pub(super) fn comes_next(&self, session: &Session) -> bool {
        self.sessions.get(&session.key).is_some_and(|row| {
            row.session.owner == session.owner && row.session.turns + 1 == session.turns
        })
    }

    pub(super) fn is_free(&self, session: &Session) -> bool {
        !self.contexts.contains_key(&context(session)) && !self.sessions.contains_key(&session.key)
    }

    pub(super) fn put_session(&mut self, session: &Session) {
        let list = self.session_lists.of(&session.owner);
        if let Some(row) = self.sessions.get_mut(&session.key) {
            list.remove(&session.agent, (&row.session).into());
            row.session = session.clone();
        } else {
            let row = SessionRow { session: session.clone(), memo: None, tasks: BTreeSet::new() };
            self.sessions.insert(session.key, Box::new(row));
            self.contexts.insert(context(session), session.key);
        }
        list.insert(&session.agent, session.into(), session.key);
    }

    pub(super) fn delete_session(&mut self, key: SessionKey) {
        let Some(row) = self.sessions.remove(&key) else { return };
        let SessionRow { session, tasks, .. } = *row;
        self.contexts.remove(&context(&session));
        let list = self.session_lists.of(&session.owner);
        list.remove(&session.agent, (&session).into());
        if list.is_empty() {
            self.session_lists.remove(&session.owner);
        }
        self.logs.remove(&key);
        tasks.into_iter().for_each(|task| self.delete_task(task));
    }

    pub(super) fn delete_task(&mut self, key: TaskKey) {
        let Some(TaskRow { task, .. }) = self.unindex_task(key) else { return };
        self.deliveries.remove(key);
        if self.task_indexes.of(&task.owner).ids.is_empty() {
            self.task_indexes.remove(&task.owner);
        }
        if let Some(turns) = self.logs.get_mut(&key.session).filter(|_| !task.in_history) {
            turns.remove(&key.first_turn);
            if turns.is_empty() {
                self.logs.remove(&key.session);
            }
        }
    }

    fn index_task(&mut self, row: TaskRow) {
        let (task, key) = (&row.task, row.task.key);
        let index = self.task_indexes.of(&task.owner);
        index.ids.insert(task.id, key);
        index.lists.insert(&task.agent, task.into(), key);
        if task.status.state.stage() == Stage::InputRequired {
            index.waiting.insert(&task.agent, task.into(), key);
        }
        self.sessions.get_mut(&key.session).map(|session| session.tasks.insert(key));
        self.fingerprints.extend(row.fingerprint.map(|print| (print, key)));
        match row.deadline {
            Deadline::Lease(_) => _ = self.leased.insert(key),
            Deadline::Expiry(due) => _ = self.expiries.insert((due, key)),
            Deadline::Never => {}
        }
        self.tasks.insert(key, Box::new(row));
    }

    fn unindex_task(&mut self, key: TaskKey) -> Option<TaskRow> {
        let row = self.tasks.remove(&key)?;
        let index = self.task_indexes.of(&row.task.owner);
        index.ids.remove(&row.task.id);
        index.lists.remove(&row.task.agent, (&row.task).into());
        index.waiting.remove(&row.task.agent, (&row.task).into());
        self.sessions.get_mut(&key.session).map(|session| session.tasks.remove(&key));
        row.fingerprint.map(|print| self.fingerprints.remove(&print));
        match row.deadline {
            Deadline::Lease(_) => _ = self.leased.remove(&key),
            Deadline::Expiry(due) => _ = self.expiries.remove(&(due, key)),
            Deadline::Never => {}
        }
        Some(*row)
    }

    pub(super) fn session_for(&self, caller: &Principal, key: SessionKey) -> Option<&SessionRow> {
        self.sessions.get(&key).map(Box::as_ref).filter(|row| caller.reaches(&row.session.owner))
    }

    /// When a lease that is still this holder's runs out, and its task's revision.
    pub(super) fn lease(
        &mut self,
        holding: Holding,
        now: Timestamp,
    ) -> Option<(&mut Timestamp, u64)> {
        let TaskRow { task, deadline, .. } = &mut **self.tasks.get_mut(&holding.task)?;
        let Deadline::Lease(until) = deadline else { return None };
        (*until > now && task.holding() == Some(holding)).then_some((until, task.revision))
    }

    pub(super) fn leased_in(&self, session: &SessionRow) -> impl Iterator<Item = &Task> {
        let span = session.tasks.first().zip(session.tasks.last());
        let keys = span.map(|(first, last)| self.leased.range(first..=last)).into_iter().flatten();
        keys.filter_map(|key| Some(&self.tasks.get(key)?.task))
    }

    pub(super) fn view(&self, task: &Task, since: Position) -> TaskView {
        let turns = self.logs.get(&task.key.session).into_iter();
        let turns = turns.flat_map(|turns| turns.range(task.key.first_turn..=task.turn));
        let segments = turns.filter(|(_, log)| log.task == task.key).flat_map(|(_, log)| {
            &log.segments[log.segments.partition_point(|(end, _)| *end <= since)..]
        });
        TaskView::new(task.clone(), segments.flat_map(|(_, events)| events).cloned().collect())
    }
}

fn context(session: &Session) -> (Name, String) {
    (session.owner.tenant().clone(), session.context_id.clone())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use partywall_core::{
        access::Action,
        identity::{Credential, Gate},
        task::{State, Status},
    };
    use uuid::Uuid;

    use super::*;

    #[tokio::test]
    async fn an_expired_task_and_a_deleted_session_leave_nothing_in_any_index() {
        let scope = Gate::new(Principal::local()).admit(Credential::default()).await.unwrap();
        let (owner, now) = (Principal::local(), Timestamp::from_micros(0));
        let key = SessionKey(Uuid::from_u128(1));
        let session = Session::new(key, "c".into(), owner.clone(), "echo".into(), now);
        let status = Status::new(State::Canceled, now);
        let task = Task::new(TaskId(Uuid::from_u128(2)), owner, &session, status.clone());
        let expiry = Timer::Expiry(Duration::from_secs(1));
        let permit = scope.permit(Action::Speak, scope.principal(), &[]).unwrap();
        let mut write = Write::new(&permit, task, vec![Event::Status(status)], expiry);
        (write.claim, write.fingerprint) = (Some(Claim::Open(session)), Some(Fingerprint([0; 32])));

        let mut tables = Tables::default();
        assert!(tables.commit(&write, now) && !tables.task_indexes.is_empty());
        tables.expire(now.plus(Duration::from_secs(1)));
        assert!(
            tables.tasks.is_empty() && tables.task_indexes.is_empty() && tables.logs.is_empty()
        );
        assert!(tables.fingerprints.is_empty() && tables.expiries.is_empty());
        assert!(tables.sessions[&key].tasks.is_empty());

        tables.delete_session(key);
        assert!(tables.contexts.is_empty() && tables.session_lists.is_empty());
    }
}
