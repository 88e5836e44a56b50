//! The port for operators. No type here has room for a message, a title, a context's name, an
//! argument or a file, so no query can return one.

use async_trait::async_trait;

use super::{Cursor, Days, StoreError};
use crate::{
    access::{Mandate, Owned},
    ambient::Timestamp,
    audience::Groups,
    audit::Entry,
    principal::{Name, Principal},
    task::{Stage, TaskId},
    usage::{Day, Spend},
};

/// The facts of an unfinished task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    /// The task.
    pub id: TaskId,
    /// Whose it is.
    pub owner: Principal,
    /// The key of its agent.
    pub agent: String,
    /// Where it stands.
    pub stage: Stage,
    /// When it was made.
    pub started_at: Timestamp,
}

/// That a person is locked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspension {
    /// Who is.
    pub person: Principal,
    /// The operator who did it.
    pub by: Principal,
    /// When.
    pub at: Timestamp,
}

/// Which part of a list to give. It runs from the greatest [`Cursor`] down.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only this subject's.
    pub subject: Option<Name>,
    /// Start below this.
    pub after: Option<Cursor>,
    /// At most this many.
    pub limit: usize,
}

/// What usage is summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// A person, with her actors.
    Subject,
    /// A person counts in each of hers.
    Group,
    /// An agent's key.
    Agent,
    /// A day in UTC.
    Day,
}

/// What one sum of usage is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UsageKey {
    /// A subject, or an agent.
    Name(String),
    /// Those who were in exactly these.
    Groups(Groups),
    /// A day.
    Day(Day),
}

/// What a [`Mandate`] opens, all of it in that one tenant.
#[async_trait]
pub trait Oversight: Send + Sync {
    /// Unfinished tasks, or with an id, that one.
    async fn work(
        &self,
        mandate: &Mandate,
        id: Option<TaskId>,
        selection: &Selection,
    ) -> Result<Vec<Work>, StoreError>;

    /// Sums of usage, in no order.
    async fn usage(
        &self,
        mandate: &Mandate,
        by: Grouping,
        days: Days,
    ) -> Result<Vec<(UsageKey, Spend)>, StoreError>;

    /// Audit entries.
    async fn audit(
        &self,
        mandate: &Mandate,
        selection: &Selection,
    ) -> Result<Vec<Entry>, StoreError>;

    /// Suspends the entry's subject or lifts that, and stores the entry if anything changed.
    async fn set_suspended(
        &self,
        mandate: &Mandate,
        is_suspended: bool,
        entry: &Entry,
    ) -> Result<(), StoreError>;
}

impl Owned for Work {
    fn owner(&self) -> &Principal {
        &self.owner
    }
}

impl From<&Work> for Cursor {
    fn from(work: &Work) -> Self {
        Self::new(work.started_at, work.id.0)
    }
}

impl From<&Entry> for Cursor {
    fn from(entry: &Entry) -> Self {
        Self::new(entry.at, entry.id)
    }
}

impl From<&Suspension> for Cursor {
    fn from(suspension: &Suspension) -> Self {
        Self::new(suspension.at, suspension.person.digest())
    }
}

impl Selection {
    /// Those of `all` that are selected, given whose each is.
    pub fn of<T>(&self, all: impl IntoIterator<Item = T>, owner: fn(&T) -> &Principal) -> Vec<T>
    where
        for<'a> &'a T: Into<Cursor>,
    {
        let is_selected = |item: &T| {
            self.subject.as_ref().is_none_or(|subject| subject == owner(item).subject())
                && self.after.is_none_or(|after| item.into() < after)
        };
        let mut selected = Vec::from_iter(all.into_iter().filter(is_selected));
        selected.sort_by_cached_key(|item| std::cmp::Reverse::<Cursor>(item.into()));
        selected.truncate(self.limit);
        selected
    }
}
