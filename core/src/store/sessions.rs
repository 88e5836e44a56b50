//! The store ports for sessions and tasks.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Accounts, Deliveries, Fingerprint, Order, Oversight, SessionPage, SessionQuery, Store,
    StoreError, Suspension, TaskPage, TaskQuery, Write,
};
use crate::{
    access::{Permit, Scope},
    audit::Entry,
    conversation::{Lookup, Session, SessionKey},
    principal::Principal,
    task::{Event, Holding, Position, Task, TaskId, TaskKey, TaskView},
};

/// Sessions and tasks, as one caller at a time sees them.
///
/// Whatever a scope does not [reach](Principal::reaches) is exactly as absent as what never
/// existed, and so is an expired task, swept or not. A change is durable before its method
/// returns, and is never left half made because its future was dropped.
#[async_trait]
pub trait SessionStore: Store + Upkeep + Deliveries + Accounts + Oversight {
    /// Applies a write, with its [deliveries](Write::deliveries) and records, or returns `false` if one of its
    /// conditions does not hold. A write that is not applied may still use up the turn that it
    /// claimed in a stored session.
    async fn commit(&self, write: &Write) -> Result<bool, StoreError>;

    /// A task, with at least the events after `since`.
    async fn task(
        &self,
        scope: &Scope,
        agent: &str,
        id: TaskId,
        since: Position,
    ) -> Result<Option<TaskView>, StoreError>;

    /// The task that was created with this fingerprint.
    async fn repeated(
        &self,
        scope: &Scope,
        fingerprint: Fingerprint,
    ) -> Result<Option<TaskId>, StoreError>;

    /// A page of tasks, in one order over every owner that the scope reaches.
    async fn tasks(
        &self,
        scope: &Scope,
        agent: &str,
        query: &TaskQuery,
    ) -> Result<TaskPage, StoreError>;

    /// Stores a session of the caller's own, or returns `false` if its context id is taken.
    async fn open_session(&self, permit: &Permit, session: &Session) -> Result<bool, StoreError>;

    /// Stores a session that has used up one more turn, or returns `false` if it is gone or has given
    /// out that turn since it was read.
    async fn advance_session(&self, permit: &Permit, session: &Session)
    -> Result<bool, StoreError>;

    /// Who has a context id in the scope's tenant.
    async fn session(&self, scope: &Scope, context_id: &str) -> Result<Lookup, StoreError>;

    /// A page of sessions, in one order over every owner that the scope reaches.
    async fn sessions(
        &self,
        scope: &Scope,
        agent: &str,
        query: &SessionQuery,
    ) -> Result<SessionPage, StoreError>;

    /// The agents at which the scope reaches a session, in no order.
    async fn agents(&self, scope: &Scope) -> Result<Vec<String>, StoreError>;

    /// The events of a page of these turns of a session, each with its turn, oldest first. It has
    /// whole turns, and is empty only if none of them has an event.
    async fn history(
        &self,
        scope: &Scope,
        session: SessionKey,
        turns: Range<u64>,
        order: Order,
    ) -> Result<Vec<(u64, Event)>, StoreError>;

    /// Replaces a session's memo, and returns whether it did. A turn gives its holding, which must
    /// still have the lease.
    async fn remember(
        &self,
        permit: &Permit,
        session: SessionKey,
        memo: &Value,
        holding: Option<Holding>,
    ) -> Result<bool, StoreError>;

    /// Erases a session with its tasks and history, or returns `false` if it is gone or has given
    /// out a turn since it was read. The entry is stored with the deletion.
    async fn delete_session(
        &self,
        permit: &Permit,
        session: &Session,
        entry: &Entry,
    ) -> Result<bool, StoreError>;
}

/// What is done for no caller, across owners. Nothing that it returns reaches a door.
#[async_trait]
pub trait Upkeep: Send + Sync {
    /// Makes each of these leases, unless it has run out or has another holder, last at least two thirds
    /// of `ttl` more. Returns the tasks' revisions in the same order, with `None` for each lease lost.
    async fn renew(&self, held: &[Holding], ttl: Duration) -> Result<Vec<Option<u64>>, StoreError>;

    /// Up to `limit` tasks whose lease has run out, each with how long ago. They come longest ago first,
    /// less the first `skip`. One that this release cannot read is `None`.
    async fn lapsed(
        &self,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<Option<(Task, Duration)>>, StoreError>;

    /// These tasks' revisions in the same order, with `None` for each that is gone.
    async fn revisions(&self, tasks: &[TaskKey]) -> Result<Vec<Option<u64>>, StoreError>;

    /// For each person and agent, a number that changes when her latest tasks or sessions there do.
    async fn activity(&self, of: &[(Principal, String)]) -> Result<Vec<u64>, StoreError>;

    /// Deletes every expired task, with its log unless that is part of a session's history.
    async fn sweep_tasks(&self) -> Result<(), StoreError>;

    /// Erases every session in which no task holds a lease and nothing has happened for `idle`.
    async fn sweep_sessions(&self, idle: Duration) -> Result<(), StoreError>;

    /// Who is suspended, in every tenant.
    async fn suspensions(&self) -> Result<Vec<Suspension>, StoreError>;

    /// Erases every session, task and secret that `person` reaches, and her groups. Their runs stop when
    /// they notice. Her usage and audit records take the name of the [entry's](Entry::erasure) owner, and
    /// the entry is stored if there were any. A suspension stays.
    async fn erase(&self, person: &Principal, entry: &Entry) -> Result<Erased, StoreError>;
}

/// How much an erasure removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erased {
    /// Sessions, each with its tasks.
    pub sessions: usize,
    /// Tasks that were refused, and so were in no session.
    pub refusals: usize,
}
