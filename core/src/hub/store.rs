//! The hub's store ports.
//!
//! A store holds no rule. It finds and locks what a change names, lets the change decide, and
//! writes the result. Everything is looked up within one [`Realm`], so another tenant's ids
//! find nothing.
//!
//! [`After`] and [`Whose`] are exhaustive on purpose: a store must obey every variant.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use async_trait::async_trait;

pub use super::rules::{
    change::{Change, Digest, Facts, NoStep},
    channel::{ChannelRecord, Course, Terms},
    member::{Member, Tally},
    screening::Question,
    step::{Entry, Owed, Placed, Step},
    task::{TaskChange, TaskFacts, TaskRecord},
};
use super::{
    AgentId, ChannelId, EndpointId, Envelope, EnvelopeId, HubError, Object, Passport, Resume, Rule,
    TaskId, TaskQuery,
};
use crate::{
    access::Scope,
    ambient::Timestamp,
    principal::{Name, Principal},
    store::{Store, StoreError},
};

/// What a store answers.
pub type Stored<T> = Result<T, StoreError>;

/// What the rules answered. After an error, nothing was written.
pub type Decided<T> = Stored<Result<T, HubError>>;

/// Proof that the hub may act within one tenant. Outside the hub it takes a scope. The hub also
/// makes one for the public directory, for a bridge, and for a deadline that fell due.
#[derive(Clone, Debug)]
pub struct Realm {
    tenant: Name,
    caller: Option<Principal>,
}

impl Realm {
    /// The tenant of a caller who has been let in.
    pub fn of(scope: &Scope) -> Self {
        Self::on_behalf_of(scope.principal())
    }

    pub(super) fn on_behalf_of(caller: &Principal) -> Self {
        Self { tenant: caller.tenant().clone(), caller: Some(caller.clone()) }
    }

    /// For what the hub does unprompted.
    pub(super) fn for_upkeep(tenant: Name) -> Self {
        Self { tenant, caller: None }
    }

    /// The tenant.
    pub fn tenant(&self) -> &Name {
        &self.tenant
    }

    /// Whose share of the store the work takes. It grants nothing.
    pub fn caller(&self) -> Option<&Principal> {
        self.caller.as_ref()
    }
}

/// What the directory shows of an identity.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Who it is.
    pub passport: Passport,
    /// What it can do.
    pub resume: Resume,
}

/// Changes an identity's rule, binding or tally.
pub type MemberEdit = Box<dyn FnOnce(&mut Member) + Send>;

/// Changes a resume, or refuses to.
pub type ResumeEdit = Box<dyn FnOnce(&mut Resume) -> Result<(), HubError> + Send>;

/// Where a page of the directory starts, and in which order it runs.
#[derive(Clone, Debug)]
pub enum After {
    /// By id, which is oldest first.
    Id(AgentId),
    /// By the bytes of the name.
    Name(String),
}

/// Which of a connection's channels to list.
#[derive(Clone, Copy, Debug)]
pub enum Whose {
    /// Those of every identity bound to it.
    Anyone,
    /// Those of this identity.
    Participant(AgentId),
    /// Those in which this identity speaks next.
    Speaker(AgentId),
}

/// Where an identity is bound, and how far its inbox reaches.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The identity.
    pub agent: AgentId,
    /// Its connection.
    pub endpoint: EndpointId,
    /// The number of the last envelope that it was owed.
    pub inbox_end: u64,
}

/// An acknowledgement. It counts only if its recipient is bound to its endpoint.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The connection that sent it.
    pub endpoint: EndpointId,
    /// Who acknowledges.
    pub recipient: AgentId,
    /// The envelope's channel.
    pub channel: ChannelId,
    /// The envelope.
    pub envelope: EnvelopeId,
}

/// How much an erasure removed from the hub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erased {
    /// Identities.
    pub identities: usize,
    /// Tasks, each with its checkpoint.
    pub tasks: usize,
    /// Envelopes that became stubs.
    pub posts: usize,
}

/// A page of envelopes holds at most this many.
pub const PAGE_ENVELOPES: usize = 256;

/// A page of anything ends with the item that takes it to about this size.
pub const PAGE_BYTES: usize = 256 << 10;

/// So that a limit on their bytes is one on their number too.
pub const LEAST_CHECKPOINT_BYTES: usize = 1 << 10;

/// Identities, channels and tasks. Every write is atomic and, once it returns, durable and
/// visible to every reader. Dropping its future never leaves part of one behind.
///
/// A page of things that are asked for by id has the first of them that exist, in order of id, and
/// is empty only if none does.
#[async_trait]
pub trait HubStore: Store + HubUpkeep {
    /// How many identities a subject and her actors own, but for those named within `except`.
    async fn owned_by(&self, realm: &Realm, subject: &Name, except: Range<&str>) -> Stored<usize>;

    /// How many live channels a subject's identities have made, registered or not.
    async fn live_channels_of(&self, realm: &Realm, subject: &Name) -> Stored<usize>;

    /// What a subject's checkpoints take with their records, but for one task's. Each counts as at
    /// least [`LEAST_CHECKPOINT_BYTES`].
    async fn checkpoint_bytes_of(
        &self,
        realm: &Realm,
        subject: &Name,
        except: &TaskId,
    ) -> Stored<usize>;

    /// Adds an identity. `false` if its name is taken.
    async fn register(
        &self,
        realm: &Realm,
        member: Member,
        profile: Profile,
        skill: Option<String>,
    ) -> Stored<bool>;

    /// Removes an identity and what it is owed. Its channels and tasks stay.
    async fn unregister(&self, realm: &Realm, id: AgentId) -> Stored<()>;

    /// The identity that has this name.
    async fn member_named(&self, realm: &Realm, name: &Name) -> Stored<Option<Member>>;

    /// Those of these identities that are registered, in any order.
    async fn members(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<Member>>;

    /// A page of these identities' whole rules.
    async fn rules(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<(AgentId, Arc<Rule>)>>;

    /// The identities bound to a connection: all of them, or those `among` some.
    async fn bindings(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        among: Option<&[AgentId]>,
    ) -> Stored<Vec<Binding>>;

    /// Edits an identity, and returns it as it was before.
    async fn edit_member(
        &self,
        realm: &Realm,
        id: AgentId,
        edit: MemberEdit,
    ) -> Stored<Option<Member>>;

    /// An identity's passport and resume.
    async fn profile(&self, realm: &Realm, id: AgentId) -> Stored<Option<Profile>>;

    /// A page of the directory, which is empty only at its end.
    async fn profiles(&self, realm: &Realm, after: After, limit: usize) -> Stored<Vec<Profile>>;

    /// Changes a resume. With `once`, does nothing if an edit of this identity's has been made
    /// for that task; the time is when that starts to age.
    async fn edit_resume(
        &self,
        realm: &Realm,
        id: AgentId,
        once: Option<(TaskId, Timestamp)>,
        edit: ResumeEdit,
    ) -> Decided<()>;

    /// An identity's skill.
    async fn skill(&self, realm: &Realm, id: AgentId) -> Stored<Option<String>>;

    /// Replaces or deletes an identity's skill.
    async fn set_skill(&self, realm: &Realm, id: AgentId, skill: Option<String>) -> Stored<()>;

    /// Decides a change and writes its step. Steps that share a channel or a member are serial.
    async fn change_channel(&self, realm: &Realm, change: Change) -> Stored<Result<Step, NoStep>>;

    /// A page of these channels.
    async fn channels(&self, realm: &Realm, ids: &[ChannelId]) -> Stored<Vec<ChannelRecord>>;

    /// Channels of identities bound to a connection: live before ended, then oldest first.
    async fn channel_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        whose: Whose,
        limit: usize,
    ) -> Stored<Vec<ChannelId>>;

    /// A page of a log, from the first of these positions.
    async fn log(
        &self,
        realm: &Realm,
        channel: ChannelId,
        positions: RangeInclusive<u64>,
    ) -> Stored<Vec<Placed>>;

    /// The last envelope of a channel with this [cause](Digest::of_cause).
    async fn caused(
        &self,
        realm: &Realm,
        channel: ChannelId,
        cause: Digest,
    ) -> Stored<Option<Arc<Envelope>>>;

    /// A page of what an identity is owed after a number, if it is bound to this connection.
    async fn owed(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        recipient: AgentId,
        after: u64,
    ) -> Stored<Vec<Placed>>;

    /// Decides a change and writes its record. It is serial with others of that task id or
    /// owner, and with steps of its channel.
    async fn change_task(&self, realm: &Realm, change: TaskChange) -> Decided<()>;

    /// A page of these task ids, of those that are in use.
    async fn tasks(&self, realm: &Realm, ids: &[TaskId]) -> Stored<Vec<TaskRecord>>;

    /// The matching tasks whose owner, or a participant of whose channel, is bound to a
    /// connection: live before ended, then oldest first.
    async fn task_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        query: &TaskQuery,
        limit: usize,
    ) -> Stored<Vec<TaskId>>;

    /// What has a task id, and its checkpoint, at one moment.
    async fn checkpoint(
        &self,
        realm: &Realm,
        id: &TaskId,
    ) -> Stored<Option<(TaskRecord, Option<Object>)>>;
}

/// The hub's background work. It spans tenants, so it returns ids and never a record.
#[async_trait]
pub trait HubUpkeep: Send + Sync + 'static {
    /// Stops owing what has been acknowledged.
    async fn settle(&self, receipts: Vec<Receipt>) -> Stored<()>;

    /// Unbinds whatever is still bound to these connections.
    async fn release(&self, endpoints: Vec<EndpointId>) -> Stored<()>;

    /// The identities bound within a range of connections that are owed anything.
    async fn waiting(&self, endpoints: RangeInclusive<EndpointId>) -> Stored<Vec<Binding>>;

    /// The identities bound to one endpoint that are owed anything, with their tenants.
    async fn owed_at(&self, endpoint: EndpointId) -> Stored<Vec<(Name, AgentId)>>;

    /// Channels that are due by `now`, with their tenants, earliest first.
    async fn due_channels(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, ChannelId)>>;

    /// Tasks that are due by `now`, with their tenants, earliest first.
    async fn due_tasks(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, TaskId)>>;

    /// Live channels none of whose participants is registered any more, with their tenants.
    async fn deserted_channels(&self, limit: usize) -> Stored<Vec<(Name, ChannelId)>>;

    /// Task ids that have not ended, are in no channel and have no registered owner, with their
    /// tenants, in order from after this one. Only their keepers can reach them.
    async fn unowned_tasks(
        &self,
        after: Option<(Name, TaskId)>,
        limit: usize,
    ) -> Stored<Vec<(Name, TaskId)>>;

    /// Deletes a task id's record and checkpoint.
    async fn forget_task(&self, tenant: &Name, id: &TaskId) -> Stored<()>;

    /// Deletes channels and tasks that ended before a time, with what hangs on them. It may stop
    /// after a bounded amount of work, and then returns `true`.
    async fn purge(&self, before: Timestamp) -> Stored<bool>;

    /// Removes a person's and her actors' identities, tasks and checkpoints. What they posted is
    /// [erased](Envelope::erased), and is then owed to nobody and found by no key or cause. If it
    /// fails part way, doing it again finishes it.
    async fn erase_from_hub(&self, person: &Principal) -> Stored<Erased>;
}
