//! What hooks are owed.

use std::time::Duration;

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    identity::Principal,
    store::{Deliveries, Delivery, StoreError},
    task::Position,
};

use crate::{
    SqlStore,
    database::{By, Param, Query, Row, json},
};

#[async_trait]
impl Deliveries for SqlStore {
    async fn claim_deliveries(
        &self,
        except: &[Principal],
        limit: usize,
        term: Duration,
    ) -> Result<Vec<(Delivery, Timestamp)>, StoreError> {
        let mut due =
            Query::new("SELECT session, first_turn, hook FROM deliveries WHERE due_at <= {now}");
        if !except.is_empty() {
            due = due.push("AND NOT person").among(except.iter().map(Principal::key));
        }
        let due = due.push("ORDER BY due_at LIMIT ?").bind(limit);
        // The search takes no lock, since it may pass over a long backlog.
        let key =
            |row: &Row| Ok([row.uuid(0)?.into(), row.int::<u64>(1)?.into(), row.uuid(2)?.into()]);
        let keys: Vec<_> = self
            .database
            .read(By::Upkeep, due)
            .await?
            .iter()
            .map(key)
            .collect::<Result<_, StoreError>>()?;
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let claim = Query::with_rows("w (session, first_turn, hook)", keys)
            .push(
                "UPDATE deliveries SET due_at = {now} + ? WHERE (session, first_turn, hook) IN (
                     SELECT session, first_turn, hook FROM deliveries
                     WHERE session {is_key} AND (session, first_turn, hook) IN (SELECT * FROM w) AND due_at + 0 <= {now}",
            )
            .bind(term)
            .push(self.database.dialect.skip_locked)
            .push(") RETURNING record, due_at");
        let claimed =
            self.database.transact(By::Upkeep, |link| Box::pin(link.fetch(claim))).await?;
        claimed
            .iter()
            .map(|row: &Row| Ok((row.json(0)?, Timestamp::from_micros(row.int(1)?))))
            .collect()
    }

    async fn release_delivery(
        &self,
        delivery: &Delivery,
        claim: Timestamp,
        pause: Duration,
    ) -> Result<(), StoreError> {
        let claimed =
            Query::new("WHERE session = ? AND first_turn = ? AND hook = ? AND due_at = ?");
        let claimed = claimed
            .bind(delivery.key.session.0)
            .bind(delivery.key.first_turn)
            .bind(delivery.hook)
            .bind(claim);
        let finish =
            Query::new("DELETE FROM deliveries").append(claimed.clone()).push("AND owed <= ?");
        let go_on = Query::new("UPDATE deliveries SET due_at = {now} + ?, record = ?").bind(pause);
        let statements =
            vec![finish.bind(delivery.told.0), go_on.bind(json(delivery)?).append(claimed)];
        self.database.write(By::Subject(&delivery.owner), statements).await
    }
}

/// A new delivery's session, first turn, hook, person, what it is owed, and its record.
pub(super) fn row(delivery: &Delivery, owed: Position) -> Result<[Param; 6], StoreError> {
    let Delivery { key, hook, owner, .. } = delivery;
    let (session, person) = (key.session.0.into(), owner.person().key().into());
    Ok([session, key.first_turn.into(), (*hook).into(), person, owed.0.into(), json(delivery)?])
}
