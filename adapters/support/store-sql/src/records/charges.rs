//! Changes to reservations that need no judging, a batch at a time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use partywall_core::{
    async_trait,
    identity::Principal,
    store::StoreError,
    usage::{Reservation, Spend},
};
use uuid::Uuid;

use super::rows::{self, USAGE_COLUMNS};
use crate::database::{Batched, By, Database, Link, Param, Query};

pub(crate) struct ChargeWrite {
    pub(super) person: Principal,
    pub(super) id: Uuid,
    pub(super) change: Change,
}

pub(super) enum Change {
    Open(Box<[Param; 14]>),
    Extend(Box<[Param; 7]>),
    Settle(Spend),
}

#[rustfmt::skip]
pub(super) fn row(reservation: &Reservation, term: Duration) -> Result<[Param; 14], StoreError> {
    let [tenant, subject, day, kind, agent, groups, turns, input, output, nanos] =
        rows::usage(&reservation.account, reservation.estimate)?;
    let [id, _, _, _, held_tokens, held_nanos, term] = extension(reservation, term);
    Ok([id, tenant, subject, day, kind, agent, groups, turns, input, output, nanos, held_tokens, held_nanos, term])
}

#[rustfmt::skip]
pub(super) fn extension(Reservation { id, estimate, held, .. }: &Reservation, term: Duration) -> [Param; 7] {
    [
        (*id).into(), estimate.input_tokens.into(), estimate.output_tokens.into(), estimate.nanos.into(),
        (held.input_tokens + held.output_tokens).into(), held.nanos.into(), term.into(),
    ]
}

pub(super) fn open(reservations: Vec<[Param; 14]>) -> Option<Query> {
    let columns = "w (id, tenant, subject, day, kind, agent, group_names, turns, input_tokens, output_tokens, nanos,
        held_tokens, held_nanos, term)";
    let insert =
        Query::with_any_rows(columns, reservations)?.push("INSERT INTO reservations SELECT id,");
    Some(
        insert.push(USAGE_COLUMNS).push(
            ", held_tokens, held_nanos, {now} + term FROM w WHERE true ON CONFLICT DO NOTHING",
        ),
    )
}

/// Removes the reservations that meet `condition`, and counts each as `spent` has it or at its estimate.
/// The account is the stored one, since its subject may have been erased meanwhile.
pub(super) async fn settle(
    link: &mut Link,
    condition: Query,
    spent: &HashMap<Uuid, Spend>,
) -> Result<(), StoreError> {
    let remove = Query::new("DELETE FROM reservations WHERE").append(condition);
    let mut settled = Vec::new();
    for row in link.fetch(remove.push("RETURNING").push(USAGE_COLUMNS).push(", id")).await? {
        let (account, estimate) = rows::read_usage(&row)?;
        settled.push((account, spent.get(&row.uuid(10)?).copied().unwrap_or(estimate)));
    }
    link.run(Vec::from_iter(rows::count(settled)?)).await
}

#[async_trait]
impl Batched for ChargeWrite {
    type Outcome = ();

    fn key(&self) -> Option<Uuid> {
        Some(self.id)
    }

    fn by(&self) -> By<'_> {
        By::Subject(&self.person)
    }

    fn bytes(&self) -> usize {
        if let Change::Open(row) = &self.change { row.iter().map(Param::bytes).sum() } else { 0 }
    }

    async fn run(
        database: &Database,
        by: By<'_>,
        batch: Vec<Arc<Self>>,
        _: bool,
    ) -> Result<Vec<Option<()>>, StoreError> {
        database.transact(by, move |link| Box::pin(apply(link, batch))).await
    }
}

async fn apply(
    link: &mut Link,
    batch: Vec<Arc<ChargeWrite>>,
) -> Result<Vec<Option<()>>, StoreError> {
    let (mut opened, mut extended, mut spent) = (Vec::new(), Vec::new(), HashMap::new());
    for ChargeWrite { id, change, .. } in batch.iter().map(Arc::as_ref) {
        match change {
            Change::Open(row) => opened.push((**row).clone()),
            Change::Extend(row) => extended.push((**row).clone()),
            Change::Settle(spend) => _ = spent.insert(*id, *spend),
        }
    }
    let extend =
            "UPDATE reservations AS r SET input_tokens = w.input, output_tokens = w.output,
            nanos = w.cost, held_tokens = w.tokens_held, held_nanos = w.cost_held, lapses_at = {now} + w.term
            FROM w WHERE r.id {is_key} AND r.id = w.id";
    let extend =
        Query::with_any_rows("w (id, input, output, cost, tokens_held, cost_held, term)", extended)
            .map(|rows| rows.push(extend));
    link.write_together(open(opened).into_iter().chain(extend).collect()).await?;
    if !spent.is_empty() {
        settle(link, Query::new("id").among(spent.keys().copied()), &spent).await?;
    }
    Ok(vec![Some(()); batch.len()])
}
