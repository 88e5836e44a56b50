//! Usage and budgets.

use std::{collections::BTreeMap, time::Duration};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    identity::{Groups, Principal, Scope},
    store::{Accounts, Days, Sighting, StoreError},
    usage::{Allowance, Day, Reservation, Reserved, Spend},
};
use uuid::Uuid;

use crate::MemoryStore;

#[async_trait]
impl Accounts for MemoryStore {
    async fn reserve(
        &self,
        reservation: &Reservation,
        allowance: Option<Allowance>,
        term: Duration,
    ) -> Result<Reserved, StoreError> {
        let (mut tables, now) = self.session_tables();
        let (records, person) = (&mut tables.records, &reservation.account.person);
        let judge = |allowance: Allowance| {
            let spent = records.usage_of(person, Days { from: Some(allowance.since), to: None });
            let others = records.reservations.values().map(|(it, _)| it);
            let others = others.filter(|it| it.account.person == *person);
            allowance.judge(spent.map(|(_, spend)| *spend).sum(), others.map(|it| it.held).sum())
        };
        let is_new = !records.reservations.contains_key(&reservation.id);
        let verdict = allowance.filter(|_| is_new).map_or(Reserved::Granted, judge);
        if verdict == Reserved::Granted {
            records.reservations.insert(reservation.id, (reservation.clone(), now.plus(term)));
        }
        Ok(verdict)
    }

    async fn extend_reservation(
        &self,
        reservation: &Reservation,
        term: Duration,
    ) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        if let Some((stored, until)) = tables.records.reservations.get_mut(&reservation.id) {
            (stored.estimate, stored.held) = (reservation.estimate, reservation.held);
            *until = now.plus(term);
        }
        Ok(())
    }

    async fn settle_reservation(
        &self,
        _: &Principal,
        id: Uuid,
        spend: Spend,
    ) -> Result<(), StoreError> {
        let records = &mut self.session_tables().0.records;
        if let Some((reservation, _)) = records.reservations.remove(&id) {
            records.count(reservation.account, spend);
        }
        Ok(())
    }

    async fn settle_lapsed_reservations(&self) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        let lapsed = tables.records.reservations.extract_if(.., |_, (_, until)| *until <= now);
        for (_, (Reservation { account, estimate, .. }, _)) in Vec::from_iter(lapsed) {
            tables.records.count(account, estimate);
        }
        Ok(())
    }

    async fn own_usage(
        &self,
        scope: &Scope,
        days: Days,
    ) -> Result<Vec<(String, Spend)>, StoreError> {
        let (tables, person) = (self.session_tables().0, scope.principal().person());
        Ok(summed(
            tables.records.usage_of(&person, days).map(|(it, spend)| (it.agent.clone(), *spend)),
        ))
    }

    async fn sweep_records(
        &self,
        usage_from: Day,
        audit_from: Timestamp,
    ) -> Result<(), StoreError> {
        let records = &mut self.session_tables().0.records;
        records.usage.retain(|account, _| account.day >= usage_from);
        records.audit.retain(|entry| entry.at >= audit_from);
        Ok(())
    }

    async fn sight(
        &self,
        who: &Principal,
        groups: Option<&Groups>,
    ) -> Result<Sighting, StoreError> {
        let (records, person) = (&mut self.session_tables().0.records, who.person());
        records.groups.extend(groups.map(|groups| (who.clone(), groups.clone())));
        let [own, hers] =
            [who, &person].map(|it| records.groups.get(it).cloned().unwrap_or_default());
        Ok(Sighting::new(who, own, hers, records.suspensions.contains_key(&person)))
    }
}

pub(super) fn summed<K: Ord>(all: impl Iterator<Item = (K, Spend)>) -> Vec<(K, Spend)> {
    let mut sums = BTreeMap::<K, Spend>::new();
    for (key, spend) in all {
        sums.entry(key).and_modify(|sum| *sum = sum.plus(spend)).or_insert(spend);
    }
    sums.into_iter().collect()
}
