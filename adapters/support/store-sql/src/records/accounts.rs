//! Usage and budgets.

use std::{collections::HashMap, time::Duration};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    identity::{Groups, Principal, Scope},
    store::{Accounts, Days, Sighting, StoreError},
    usage::{Allowance, Day, Reservation, Reserved, Spend},
};
use uuid::Uuid;

use super::{
    charges::{self, Change, ChargeWrite},
    rows::{self, SUMS, of_person},
};
use crate::{
    SqlStore,
    database::{By, Link, Param, Query, json},
};

/// In the form of [`SUMS`].
const HELD: &str =
    "CAST(0 AS bigint), CAST(coalesce(sum(held_tokens), 0) AS bigint), CAST(0 AS bigint),
    CAST(coalesce(sum(held_nanos), 0) AS bigint)";

const SWEPT_AT_ONCE: usize = 4096;

#[async_trait]
impl Accounts for SqlStore {
    async fn reserve(
        &self,
        reservation: &Reservation,
        allowance: Option<Allowance>,
        term: Duration,
    ) -> Result<Reserved, StoreError> {
        let (person, id, row) =
            (&reservation.account.person, reservation.id, charges::row(reservation, term)?);
        let Some(allowance) = allowance else {
            return self
                .charge(person, id, Change::Open(row.into()))
                .await
                .map(|()| Reserved::Granted);
        };
        let hers = person.clone();
        self.database
            .transact(By::Subject(person), move |link| {
                Box::pin(reserve(link, hers, id, row, allowance))
            })
            .await
    }

    async fn extend_reservation(
        &self,
        reservation: &Reservation,
        term: Duration,
    ) -> Result<(), StoreError> {
        self.charge(
            &reservation.account.person,
            reservation.id,
            Change::Extend(charges::extension(reservation, term).into()),
        )
        .await
    }

    async fn settle_reservation(
        &self,
        person: &Principal,
        id: Uuid,
        spend: Spend,
    ) -> Result<(), StoreError> {
        self.charge(person, id, Change::Settle(spend)).await
    }

    async fn settle_lapsed_reservations(&self) -> Result<(), StoreError> {
        // Mostly there is none, and a read takes no lock.
        let find = Query::new("SELECT id FROM reservations WHERE lapses_at <= {now} LIMIT 256");
        let found = self.database.read(By::Upkeep, find).await?;
        let ids = found.iter().map(|row| row.uuid(0)).collect::<Result<Vec<_>, _>>()?;
        drop(found);
        if ids.is_empty() {
            return Ok(());
        }
        let lapsed = Query::new("lapses_at <= {now} AND id").among(ids);
        let settling = self.database.transact(By::Upkeep, |link| {
            Box::pin(async move { charges::settle(link, lapsed, &HashMap::new()).await })
        });
        settling.await
    }

    async fn own_usage(
        &self,
        scope: &Scope,
        days: Days,
    ) -> Result<Vec<(String, Spend)>, StoreError> {
        let sums = Query::new("SELECT agent,").push(SUMS).push("FROM usage WHERE");
        let sums = sums
            .append(of_person(scope.principal()))
            .append(rows::on_days(days))
            .push("GROUP BY agent");
        let found = self.database.read(scope, sums).await?;
        found.iter().map(|row| Ok((row.text(0)?.into(), rows::spend(row, 1)?))).collect()
    }

    async fn sweep_records(
        &self,
        usage_from: Day,
        audit_from: Timestamp,
    ) -> Result<(), StoreError> {
        let row_id = self.database.dialect.row_id;
        for (table, condition) in [
            ("usage", Query::new("day < ?").bind(usage_from.0)),
            ("audit", Query::new("at < ?").bind(audit_from)),
            ("secrets", Query::new("expires_at <= {now}")),
        ] {
            let some = Query::new("SELECT")
                .push(row_id)
                .push("FROM")
                .push(table)
                .push("WHERE")
                .append(condition);
            let delete =
                Query::new("DELETE FROM").push(table).push("WHERE").push(row_id).push("IN (");
            let delete = delete.append(some.clone()).push("LIMIT ?)").bind(SWEPT_AT_ONCE);
            while !self.database.read(By::Upkeep, some.clone().push("LIMIT 1")).await?.is_empty() {
                self.database.write(By::Upkeep, vec![delete.clone()]).await?;
            }
        }
        Ok(())
    }

    async fn sight(
        &self,
        who: &Principal,
        groups: Option<&Groups>,
    ) -> Result<Sighting, StoreError> {
        let of = |owner: &Principal| {
            let find =
                Query::new("(SELECT group_names FROM memberships WHERE").append(of_person(who));
            find.push("AND owner = ?),").bind(owner.digest())
        };
        let find = Query::new("SELECT").append(of(who)).append(of(&who.person()));
        let find =
            find.push("(SELECT suspended_at FROM people WHERE").append(of_person(who)).push(")");
        let (mut own, mut hers, mut is_suspended) = (Groups::default(), Groups::default(), false);
        for row in &*self.database.read(By::Subject(who), find).await? {
            (own, hers) =
                (row.maybe_json(0)?.unwrap_or_default(), row.maybe_json(1)?.unwrap_or_default());
            is_suspended = row.maybe_int::<i64>(2)?.is_some();
        }
        if let Some(groups) = groups.filter(|groups| **groups != own) {
            let note = Query::new("INSERT INTO memberships VALUES")
                .row([who.tenant().into(), who.subject().into(), who.digest().into(), json(groups)?])
                .push("ON CONFLICT (tenant, subject, owner) DO UPDATE SET group_names = excluded.group_names");
            self.database.write(By::Subject(who), vec![note]).await?;
            own = groups.clone();
        }
        Ok(Sighting::new(who, own, hers, is_suspended))
    }
}

impl SqlStore {
    async fn charge(&self, person: &Principal, id: Uuid, change: Change) -> Result<(), StoreError> {
        self.charges.submit(ChargeWrite { person: person.clone(), id, change }).await
    }
}

/// Makes a person's row if there is none, and holds it until the transaction ends.
pub(super) fn hold_person(person: &Principal) -> Query {
    Query::new("INSERT INTO people (tenant, subject) VALUES")
        .row([person.tenant().into(), person.subject().into()])
        .push("ON CONFLICT (tenant, subject) DO UPDATE SET suspended_at = people.suspended_at")
}

/// Holding her row makes her other reservations wait. One statement then reads both sums, so that a
/// settlement cannot slip between them.
async fn reserve(
    link: &mut Link,
    person: Principal,
    id: Uuid,
    row: [Param; 14],
    allowance: Allowance,
) -> Result<Reserved, StoreError> {
    link.fetch(hold_person(&person)).await?;
    let sums = Query::new("SELECT * FROM (SELECT")
        .push(SUMS)
        .push("FROM usage WHERE")
        .append(of_person(&person))
        .push("AND day >= ?) AS spent, (SELECT")
        .bind(allowance.since.0)
        .push(HELD)
        .push("FROM reservations WHERE")
        .append(of_person(&person))
        .push(") AS reserved, (SELECT count(*) FROM reservations WHERE id = ?) AS repeats")
        .bind(id);
    let mut verdict = Reserved::Granted;
    for sums in link.fetch(sums).await? {
        if sums.int::<u64>(8)? == 0 {
            verdict = allowance.judge(rows::spend(&sums, 0)?, rows::spend(&sums, 4)?);
        }
    }
    link.run(Vec::from_iter(charges::open(vec![row]).filter(|_| verdict == Reserved::Granted)))
        .await?;
    Ok(verdict)
}
