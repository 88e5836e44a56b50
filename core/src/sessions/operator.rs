//! What an operator does. She sees facts about work and can stop it, and nothing here returns more.

use std::{collections::BTreeMap, sync::Arc};

use super::{Error, Sessions, Shared, governance::enforce_suspensions};
use crate::{
    access::{Mandate, Permit, Scope},
    audit::{self, Deed, Entry},
    principal::{Name, Principal},
    store::{Cursor, Days, Grouping, Selection, StoreError, Suspension, UsageKey, Work},
    task::TaskId,
    usage::Spend,
};

const CANCELLED_AT_ONCE: usize = 256;

/// An operator, in her own tenant.
#[derive(Clone)]
pub struct Operator {
    shared: Arc<Shared>,
    mandate: Mandate,
}

/// One page of a list, newest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed<T> {
    /// The items.
    pub items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

impl Sessions {
    /// What this scope can do as an operator, if it is one's.
    pub fn operator(&self, scope: &Scope) -> Option<Operator> {
        let mandate = scope.mandate(&self.0.governance().operators)?;
        Some(Operator { shared: self.0.clone(), mandate })
    }
}

impl Operator {
    /// The unfinished tasks, from every door.
    pub async fn tasks(&self, selection: Selection) -> Result<Listed<Work>, Error> {
        let found = self.shared.store.work(&self.mandate, None, &one_more(&selection)).await?;
        Ok(page(found, selection.limit))
    }

    /// The audit trail.
    pub async fn audit(&self, selection: Selection) -> Result<Listed<Entry>, Error> {
        let found = self.shared.store.audit(&self.mandate, &one_more(&selection)).await?;
        Ok(page(found, selection.limit))
    }

    /// Who is suspended.
    pub async fn suspensions(&self, selection: Selection) -> Result<Listed<Suspension>, Error> {
        let all = self.shared.store.suspensions().await?.into_iter();
        let own = all.filter(|it| it.person.tenant() == self.mandate.tenant());
        Ok(page(one_more(&selection).of(own, |it| &it.person), selection.limit))
    }

    /// What has been used, under each key.
    pub async fn usage(&self, by: Grouping, days: Days) -> Result<BTreeMap<String, Spend>, Error> {
        let mut sums = BTreeMap::<String, Spend>::new();
        for (key, spend) in self.shared.store.usage(&self.mandate, by, days).await? {
            let keys = match key {
                UsageKey::Name(name) => vec![name],
                UsageKey::Groups(groups) => groups.names().iter().map(Name::to_string).collect(),
                UsageKey::Day(day) => vec![day.to_string()],
            };
            for key in keys {
                sums.entry(key).and_modify(|sum| *sum = sum.plus(spend)).or_insert(spend);
            }
        }
        Ok(sums)
    }

    /// Cancels an unfinished task, wherever it runs. Returns `false` if it ended by itself first.
    pub async fn cancel(&self, id: TaskId) -> Result<bool, Error> {
        let one = Selection { limit: 1, ..Selection::default() };
        let work = self.shared.store.work(&self.mandate, Some(id), &one).await?.pop();
        self.stop(&work.ok_or(Error::TaskNotFound)?).await
    }

    /// Locks a person and her actors out, and cancels their tasks. It deletes nothing.
    pub async fn suspend(&self, subject: Name) -> Result<(), Error> {
        if subject == *self.mandate.operator().subject() {
            return Err(Error::Invalid("An operator cannot suspend herself"));
        }
        let operator = self.clone();
        let work = self.shared.work.spawn(async move { operator.suspend_now(subject).await });
        work.await.map_err(|panic| StoreError::Failed(panic.into()))?
    }

    /// Lets her in again.
    pub async fn reinstate(&self, subject: Name) -> Result<(), Error> {
        self.set_suspended(subject, Deed::Reinstate).await
    }

    async fn suspend_now(&self, subject: Name) -> Result<(), Error> {
        self.set_suspended(subject.clone(), Deed::Suspend).await?;
        let mut hers = Selection { subject: Some(subject), after: None, limit: CANCELLED_AT_ONCE };
        loop {
            let Listed { items, next } = self.tasks(hers.clone()).await?;
            for work in &items {
                match self.stop(work).await {
                    Ok(_) | Err(Error::TaskNotFound) => {}
                    Err(error) => return Err(error),
                }
            }
            let Some(next) = next else { return Ok(()) };
            hers.after = Some(next);
        }
    }

    async fn set_suspended(&self, subject: Name, deed: Deed) -> Result<(), Error> {
        let person = Principal::new(subject).with_tenant(self.mandate.tenant().clone());
        let entry = self.shared.entry(&person, self.mandate.operator(), deed);
        self.shared.store.set_suspended(&self.mandate, entry.deed == Deed::Suspend, &entry).await?;
        audit::record(entry.by.as_ref(), "suspend", person.subject(), entry.deed.outcome());
        Ok(enforce_suspensions(self.shared.clone()).await?)
    }

    async fn stop(&self, work: &Work) -> Result<bool, Error> {
        let owner = self.shared.caller_at(Permit::to_run(work).scope(), &work.agent);
        let too_late = owner.end_by_cancel(work.id, self.mandate.operator()).await?;
        let outcome = if too_late { "too_late" } else { "canceled" };
        audit::record(Some(self.mandate.operator()), "cancel_as_operator", work.id, outcome);
        Ok(!too_late)
    }
}

/// The item past the limit shows that there is a next page.
fn one_more(selection: &Selection) -> Selection {
    Selection { limit: selection.limit.saturating_add(1), ..selection.clone() }
}

fn page<T>(mut items: Vec<T>, limit: usize) -> Listed<T>
where
    for<'a> &'a T: Into<Cursor>,
{
    let has_more = items.len() > limit;
    items.truncate(limit);
    Listed { next: items.last().filter(|_| has_more).map(Into::into), items }
}
