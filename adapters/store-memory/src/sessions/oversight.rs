//! What operators see and do.

use partywall_core::{
    access::Mandate,
    async_trait,
    audit::Entry,
    store::{Days, Grouping, Oversight, Selection, StoreError, Suspension, UsageKey, Work},
    task::TaskId,
    usage::{Account, Spend},
};

use super::{accounts::summed, tables::TaskRow};
use crate::MemoryStore;

#[async_trait]
impl Oversight for MemoryStore {
    async fn work(
        &self,
        mandate: &Mandate,
        id: Option<TaskId>,
        selection: &Selection,
    ) -> Result<Vec<Work>, StoreError> {
        let (tables, _) = self.session_tables();
        let work = tables.tasks.values().filter_map(|row| {
            let TaskRow { task, started_at, .. } = &**row;
            let is_wanted =
                task.owner.tenant() == mandate.tenant() && id.is_none_or(|id| id == task.id);
            (is_wanted && !task.status.state.has_ended()).then(|| Work {
                id: task.id,
                owner: task.owner.clone(),
                agent: task.agent.clone(),
                stage: task.status.state.stage(),
                started_at: *started_at,
            })
        });
        Ok(selection.of(work, |work| &work.owner))
    }

    async fn usage(
        &self,
        mandate: &Mandate,
        by: Grouping,
        days: Days,
    ) -> Result<Vec<(UsageKey, Spend)>, StoreError> {
        let key = |account: &Account| match by {
            Grouping::Subject => UsageKey::Name(account.person.subject().to_string()),
            Grouping::Group => UsageKey::Groups(account.groups.clone()),
            Grouping::Agent => UsageKey::Name(account.agent.clone()),
            Grouping::Day => UsageKey::Day(account.day),
        };
        let (tables, _) = self.session_tables();
        let all = tables.records.usage.iter();
        let covered =
            all.filter(|(it, _)| it.person.tenant() == mandate.tenant() && days.contains(it.day));
        Ok(summed(covered.map(|(account, spend)| (key(account), *spend))))
    }

    async fn audit(
        &self,
        mandate: &Mandate,
        selection: &Selection,
    ) -> Result<Vec<Entry>, StoreError> {
        let (tables, _) = self.session_tables();
        let own =
            tables.records.audit.iter().filter(|entry| entry.owner.tenant() == mandate.tenant());
        Ok(selection.of(own.cloned(), |entry| &entry.owner))
    }

    async fn set_suspended(
        &self,
        mandate: &Mandate,
        is_suspended: bool,
        entry: &Entry,
    ) -> Result<(), StoreError> {
        let records = &mut self.session_tables().0.records;
        let person = entry.owner.person().with_tenant(mandate.tenant().clone());
        if records.suspensions.contains_key(&person) != is_suspended {
            if records.suspensions.remove(&person).is_none() {
                let (by, at) = (mandate.operator().clone(), entry.at);
                records.suspensions.insert(person.clone(), Suspension { person, by, at });
            }
            records.audit.push(entry.clone());
        }
        Ok(())
    }
}
