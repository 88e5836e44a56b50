//! Applies a batch of task writes with one statement for each kind of change.
//!
//! Sessions go first, then tasks, then logs, deliveries and records. Each step takes only the writes that the one before
//! it applied, and every transaction that touches these tables locks them in this order.

use std::{collections::HashSet, sync::Arc};

use partywall_core::{
    Weigh, async_trait,
    conversation::Session,
    identity::Principal,
    offload,
    store::{Claim, Fingerprint, Guard, StoreError, Timer, Write},
    usage::{Account, Spend},
};
use uuid::Uuid;

use super::{
    counts::{self, Counted},
    deliveries,
    reach::owner_columns,
};
use crate::{
    database::{Batched, By, Database, Link, Param, Query, json},
    records,
};

/// SQLite limits how many values one statement has.
const TURNS_AT_ONCE: usize = 500;

/// A [`Write`], already in the form of the rows that it makes.
pub(crate) struct TaskWrite {
    by: Principal,
    bytes: usize,
    session: Uuid,
    opens: Option<[Param; 11]>,
    advances: Option<[Param; 9]>,
    task: TaskRow,
    segment: Option<[Param; 5]>,
    earlier_turns: Vec<[Param; 5]>,
    deliveries: Vec<[Param; 6]>,
    adds: Option<Counted>,
    begins_turn: Option<Account>,
    audit: Option<[Param; 8]>,
}

/// Either a new task, with its fingerprint, or a change to one.
struct TaskRow {
    insert: Option<[Param; 17]>,
    fingerprint: Option<Param>,
    update: Option<[Param; 15]>,
}

impl TaskWrite {
    pub(super) fn new(write: &Write) -> Result<Self, StoreError> {
        let Write { task, events, claim, .. } = write;
        let (session, first_turn) = (task.key.session.0, task.key.first_turn);
        let (opens, advances) = match claim {
            None => (None, None),
            Some(Claim::Open(opened)) => (Some(session_row(opened)?), None),
            Some(Claim::Advance(advanced)) => {
                (None, Some(advance_row(advanced, write.fingerprint.as_ref())?))
            }
        };
        let (turn, log_end) = (task.turn.into(), task.log_end.0.into());
        let bytes = events.weight() + task.weight() + write.earlier_turns.weight();
        let earlier = |(turn, events): (u64, _)| {
            Ok([session.into(), turn.into(), 0_u64.into(), turn.into(), json(events)?])
        };
        let earlier_turns =
            (1..).zip(&write.earlier_turns).map(earlier).collect::<Result<_, StoreError>>()?;
        let (events_json, task_row) = offload(bytes, || (json(events), TaskRow::new(write)));
        let segment = [session.into(), turn, log_end, first_turn.into(), events_json?];
        let segment = (!events.is_empty()).then_some(segment);
        let deliveries = write
            .deliveries()
            .map(|it| deliveries::row(&it, task.log_end))
            .collect::<Result<_, _>>()?;
        let by = write.by().clone();
        let (begins_turn, audit) = (
            write.begins_turn.clone(),
            write.audit.as_ref().map(records::rows::entry).transpose()?,
        );
        Ok(Self {
            by,
            bytes,
            session,
            opens,
            advances,
            task: task_row?,
            segment,
            earlier_turns,
            deliveries,
            adds: (write.guard == Guard::New).then(|| Counted::new(&task.owner, &task.agent)),
            begins_turn,
            audit,
        })
    }
}

impl TaskRow {
    #[rustfmt::skip]
    fn new(write: &Write) -> Result<Self, StoreError> {
        let task = &write.task;
        let (session, first_turn) = (task.key.session.0.into(), task.key.first_turn.into());
        let [tenant, subject, actor] = owner_columns(&task.owner);
        let (state, status_at) = (task.status.state.stage().as_str().into(), task.status.at.into());
        let (turn, revision, record) = (task.turn.into(), task.revision.into(), json(task)?);
        let (lease, expiry) = match write.timer {
            Timer::Lease(ttl) => (Some(ttl), None),
            Timer::Expiry(ttl) => (None, Some(ttl)),
            Timer::Never | Timer::Keep => (None, None),
        };
        let holder = task.holding().map(|holding| holding.holder).into();
        let guard = match write.guard {
            Guard::Unchanged => "unchanged",
            Guard::Leased => "leased",
            Guard::Lapsed => "lapsed",
            Guard::New => {
                let print = write.fingerprint.as_ref().map(|print| &print.0[..]);
                let row = [
                    session, first_turn, tenant, subject, actor, task.agent.as_str().into(),
                    task.id.0.into(), task.context_id.as_str().into(), print.into(), state,
                    status_at, turn, revision, record, lease.into(), expiry.into(), holder,
                ];
                let fingerprint = print.map(Param::from);
                return Ok(Self { insert: Some(row), fingerprint, update: None });
            }
        };
        let row = [
            session, first_turn, tenant, subject, actor, state, status_at, turn, revision, record,
            lease.into(), expiry.into(), (write.timer == Timer::Keep).into(), guard.into(), holder,
        ];
        Ok(Self { insert: None, fingerprint: None, update: Some(row) })
    }
}

#[rustfmt::skip]
pub(super) fn session_row(session: &Session) -> Result<[Param; 11], StoreError> {
    let [tenant, subject, actor] = owner_columns(&session.owner);
    let Session { key, agent, context_id, cwd, turns, active_at, .. } = session;
    Ok([
        key.0.into(), tenant, subject, actor, agent.as_str().into(), context_id.as_str().into(),
        cwd.as_str().into(), (*turns).into(), (*active_at).into(), json(session)?,
        session.replayed.into(),
    ])
}

pub(super) fn advance_row(
    session: &Session,
    print: Option<&Fingerprint>,
) -> Result<[Param; 9], StoreError> {
    let [key, tenant, subject, actor, _, _, _, turns, active_at, record, replayed] =
        session_row(session)?;
    Ok([
        key,
        tenant,
        subject,
        actor,
        turns,
        active_at,
        record,
        replayed,
        print.map(|it| &it.0[..]).into(),
    ])
}

/// A statement over rows of `N` values: the name and columns that it gives them, and its text.
pub(super) struct Step<const N: usize>(&'static str, &'static str);

// `WHERE true` tells SQLite's parser that `ON` begins no join.
pub(super) const OPEN_SESSIONS: Step<11> = Step(
    "w (key, tenant, subject, actor, agent, context_id, cwd, turns, active_at, record, replayed)",
    "INSERT INTO sessions (key, tenant, subject, actor, agent, context_id, cwd, turns, active_at, record, replayed)
     SELECT * FROM w WHERE true ON CONFLICT DO NOTHING RETURNING key",
);

// A repeat will make no task, so it must not make its session look active either.
pub(super) const ADVANCE_SESSIONS: Step<9> = Step(
    "w (session, tenant, subject, actor, turns, active_at, record, replayed, fingerprint)",
    "UPDATE sessions AS s SET turns = w.turns, active_at = w.active_at, record = w.record, replayed = w.replayed
     FROM w
     WHERE s.key {is_key} AND s.key = w.session AND s.turns = w.turns - 1
       AND s.tenant || '' = w.tenant AND s.subject = w.subject AND s.actor = w.actor
       AND NOT EXISTS (SELECT 1 FROM tasks AS t WHERE t.fingerprint = w.fingerprint
                          AND (t.expires_at IS NULL OR t.expires_at > {now}))
     RETURNING key",
);

const INSERT_TASKS: Step<17> = Step(
    "w (session, first_turn, tenant, subject, actor, agent, id, context_id, fingerprint, state,
        status_at, turn, revision, record, lease, expiry, holder)",
    "INSERT INTO tasks (session, first_turn, tenant, subject, actor, agent, id, context_id,
        fingerprint, state, status_at, turn, revision, record, lease_until, expires_at, holder, started_at)
     SELECT session, first_turn, tenant, subject, actor, agent, id, context_id, fingerprint, state,
        status_at, turn, revision, record, {now} + lease, {now} + expiry, holder, status_at
     FROM w WHERE true ON CONFLICT DO NOTHING RETURNING session",
);

// `|| ''` keeps the planner from reaching the row through its owner's index instead of its key.
const UPDATE_TASKS: Step<15> = Step(
    "w (in_session, first_turn, tenant, subject, actor, state, status_at, turn, revision, record,
        lease, expiry, keeps_timer, guard, holder)",
    "UPDATE tasks AS t
     SET state = w.state, status_at = w.status_at, turn = w.turn, revision = w.revision,
         record = w.record, holder = w.holder,
         lease_until = CASE WHEN w.keeps_timer = 1 THEN t.lease_until ELSE {now} + w.lease END,
         expires_at = CASE WHEN w.keeps_timer = 1 THEN t.expires_at ELSE {now} + w.expiry END
     FROM w
     WHERE t.session {is_key} AND t.session = w.in_session AND t.first_turn = w.first_turn
       AND t.revision = w.revision - 1
       AND t.tenant || '' = w.tenant AND t.subject = w.subject AND t.actor = w.actor
       AND CASE w.guard WHEN 'leased' THEN t.lease_until > {now}
                        WHEN 'lapsed' THEN t.lease_until <= {now}
                        ELSE t.expires_at IS NULL OR t.expires_at > {now} END
     RETURNING session",
);

const APPEND_SEGMENTS: Step<5> = Step(
    "w (session, turn, log_end, first_turn, events)",
    "INSERT INTO segments (session, turn, log_end, first_turn, events) SELECT * FROM w",
);

const OWE_DELIVERIES: Step<6> = Step(
    "w (session, first_turn, hook, person, owed, record)",
    "INSERT INTO deliveries (session, first_turn, hook, person, owed, record, due_at)
     SELECT *, {now} FROM w WHERE true
     ON CONFLICT (session, first_turn, hook) DO UPDATE SET owed = excluded.owed",
);

impl<const N: usize> Step<N> {
    /// Runs the statement if there are rows for it, and returns the sessions that it names.
    pub(super) async fn run(
        &self,
        link: &mut Link,
        rows: Vec<[Param; N]>,
    ) -> Result<HashSet<Uuid>, StoreError> {
        let Some(statement) = self.over(rows) else { return Ok(HashSet::new()) };
        link.fetch(statement).await?.iter().map(|row| row.uuid(0)).collect()
    }

    fn over(&self, rows: Vec<[Param; N]>) -> Option<Query> {
        Some(Query::with_any_rows(self.0, rows)?.push(self.1))
    }
}

#[async_trait]
impl Batched for TaskWrite {
    type Outcome = bool;

    fn key(&self) -> Option<Uuid> {
        Some(self.session)
    }

    fn by(&self) -> By<'_> {
        By::Subject(&self.by)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    async fn run(
        database: &Database,
        by: By<'_>,
        batch: Vec<Arc<Self>>,
        _: bool,
    ) -> Result<Vec<Option<bool>>, StoreError> {
        database.transact(by, move |link| Box::pin(apply(link, batch))).await
    }
}

async fn apply(
    link: &mut Link,
    batch: Vec<Arc<TaskWrite>>,
) -> Result<Vec<Option<bool>>, StoreError> {
    let mut writes = Vec::from_iter(batch.iter().map(Arc::as_ref));
    // One order on every replica, so that two batches seldom wait on each other in a ring.
    writes.sort_unstable_by_key(|write| write.session);
    let opened = OPEN_SESSIONS.run(link, rows(&writes, |w| &w.opens)).await?;
    let advanced = ADVANCE_SESSIONS.run(link, rows(&writes, |w| &w.advances)).await?;
    writes.retain(|write| {
        (write.opens.is_none() || opened.contains(&write.session))
            && (write.advances.is_none() || advanced.contains(&write.session))
    });

    let mut applied = insert_tasks(link, &writes).await?;
    applied.extend(UPDATE_TASKS.run(link, rows(&writes, |w| &w.task.update)).await?);
    writes.retain(|write| applied.contains(&write.session));
    let turns = writes.iter().filter_map(|w| Some((w.begins_turn.clone()?, Spend::TURN)));
    let dependents = [
        APPEND_SEGMENTS.over(rows(&writes, |w| &w.segment)),
        OWE_DELIVERIES.over(writes.iter().flat_map(|w| w.deliveries.clone()).collect()),
        records::rows::audit(rows(&writes, |w| &w.audit)),
        records::rows::count(turns)?,
        counts::add(writes.iter().filter_map(|w| w.adds.as_ref())),
    ];
    link.write_together(dependents.into_iter().flatten().collect()).await?;
    for turns in writes.iter().flat_map(|write| write.earlier_turns.chunks(TURNS_AT_ONCE)) {
        APPEND_SEGMENTS.run(link, turns.to_vec()).await?;
    }

    let opened_in_vain: Vec<_> = opened.difference(&applied).copied().collect();
    if !opened_in_vain.is_empty() {
        link.fetch(Query::new("DELETE FROM sessions WHERE key").among(opened_in_vain)).await?;
    }
    Ok(batch.iter().map(|write| Some(applied.contains(&write.session))).collect())
}

/// A fingerprint that an expired task still holds is taken from it, and the insert tried again.
async fn insert_tasks(link: &mut Link, writes: &[&TaskWrite]) -> Result<HashSet<Uuid>, StoreError> {
    let mut inserted = INSERT_TASKS.run(link, rows(writes, |w| &w.task.insert)).await?;
    let lost =
        writes.iter().filter(|w| w.task.fingerprint.is_some() && !inserted.contains(&w.session));
    let lost: Vec<_> = lost.copied().collect();
    if !lost.is_empty() {
        let release =
            "UPDATE tasks SET fingerprint = NULL WHERE expires_at + 0 <= {now} AND fingerprint";
        let fingerprints = lost.iter().filter_map(|w| w.task.fingerprint.clone());
        link.fetch(Query::new(release).among(fingerprints)).await?;
        inserted.extend(INSERT_TASKS.run(link, rows(&lost, |w| &w.task.insert)).await?);
    }
    Ok(inserted)
}

fn rows<const N: usize>(
    writes: &[&TaskWrite],
    row: fn(&TaskWrite) -> &Option<[Param; N]>,
) -> Vec<[Param; N]> {
    let rows = writes.iter().filter_map(|write| row(write).as_ref());
    offload(rows.clone().flatten().map(Param::bytes).sum(), || rows.cloned().collect())
}
