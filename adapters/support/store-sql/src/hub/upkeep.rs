//! The hub's background work.

use std::ops::RangeInclusive;

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    hub::{
        AgentId, ChannelId, EndpointId, TaskId,
        store::{Binding, Erased, HubUpkeep, Receipt, Stored},
    },
    identity::{Name, Principal},
};

use super::rows::{self, BINDING, ROWS, all, parsed};
use crate::{
    SqlStore,
    database::{By, Link, Query},
};

/// The most rows that one statement of a purge deletes, so that it holds up no post for long.
const PURGE_ROWS: usize = 2000;

#[async_trait]
impl HubUpkeep for SqlStore {
    async fn settle(&self, receipts: Vec<Receipt>) -> Stored<()> {
        let row = |r: &Receipt| {
            [r.channel.into(), r.envelope.into(), r.recipient.into(), r.endpoint.into()]
        };
        // Each row is looked up on its own. The table is mostly empty when Postgres samples it, so
        // a join would be planned to read all of it.
        let delete = |receipts: &[Receipt]| {
            Query::with_rows("r (channel, envelope, recipient, endpoint)", receipts.iter().map(row))
                .push("DELETE FROM hub_owed WHERE")
                .push(self.database.dialect.row_id)
                .push("IN (SELECT (SELECT")
                .push(self.database.dialect.row_id)
                .push(
                    "FROM hub_owed o
                    WHERE o.channel = r.channel AND o.envelope = r.envelope AND o.recipient = r.recipient
                    ) FROM r JOIN hub_identities i ON i.id = r.recipient AND i.endpoint = r.endpoint)",
                )
        };
        self.database.write(By::Upkeep, receipts.chunks(ROWS).map(delete).collect()).await
    }

    async fn erase_from_hub(&self, person: &Principal) -> Stored<Erased> {
        self.erase_in_steps(person).await
    }

    async fn release(&self, endpoints: Vec<EndpointId>) -> Stored<()> {
        for endpoints in endpoints.chunks(ROWS) {
            let release =
                Query::new("UPDATE hub_identities SET endpoint = ?").bind(EndpointId::default());
            let bound = release.push("WHERE id IN (SELECT id FROM hub_identities WHERE endpoint");
            let in_order = bound.among(endpoints.iter().copied()).push("ORDER BY id");
            self.database
                .write(By::Upkeep, vec![in_order.push(self.database.dialect.for_update).push(")")])
                .await?;
        }
        Ok(())
    }

    async fn waiting(&self, endpoints: RangeInclusive<EndpointId>) -> Stored<Vec<Binding>> {
        let query = Query::new(BINDING).push(
            "WHERE endpoint BETWEEN ? AND ? AND EXISTS (SELECT 1 FROM hub_owed WHERE recipient = id)",
        );
        let query = query.bind(*endpoints.start()).bind(*endpoints.end());
        all(self.database.read(By::Upkeep, query).await?, rows::binding)
    }

    async fn owed_at(&self, endpoint: EndpointId) -> Stored<Vec<(Name, AgentId)>> {
        let query = Query::new(
            "SELECT tenant, id FROM hub_identities
            WHERE endpoint = ? AND EXISTS (SELECT 1 FROM hub_owed WHERE recipient = id)",
        );
        let rows = self.database.read(By::Upkeep, query.bind(endpoint)).await?;
        all(rows, |row| Ok((parsed(row, 0)?, row.uuid(1)?.into())))
    }

    async fn due_channels(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, ChannelId)>> {
        let rows = self.database.read(By::Upkeep, due("hub_channels", now, limit)).await?;
        all(rows, |row| Ok((parsed(row, 0)?, row.uuid(1)?.into())))
    }

    async fn due_tasks(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, TaskId)>> {
        let rows = self.database.read(By::Upkeep, due("hub_tasks", now, limit)).await?;
        all(rows, |row| Ok((parsed(row, 0)?, parsed(row, 1)?)))
    }

    async fn deserted_channels(&self, limit: usize) -> Stored<Vec<(Name, ChannelId)>> {
        let query = Query::new(
            "SELECT tenant, id FROM hub_channels
            WHERE ended_at IS NULL AND NOT EXISTS (SELECT 1 FROM hub_participants WHERE channel = id) LIMIT ?",
        );
        all(self.database.read(By::Upkeep, query.bind(limit)).await?, |row| {
            Ok((parsed(row, 0)?, row.uuid(1)?.into()))
        })
    }

    async fn unowned_tasks(
        &self,
        after: Option<(Name, TaskId)>,
        limit: usize,
    ) -> Stored<Vec<(Name, TaskId)>> {
        let (tenant, id) =
            after.as_ref().map_or(("", ""), |(tenant, id)| (tenant.as_str(), id.as_str()));
        let query = Query::new(
            "SELECT tenant, id FROM hub_tasks WHERE channel IS NULL AND ended_at IS NULL AND (tenant, id) > (?, ?)
                AND NOT EXISTS (SELECT 1 FROM hub_identities i WHERE i.id = owner)
            ORDER BY tenant, id LIMIT ?",
        );
        let rows = self.database.read(By::Upkeep, query.bind(tenant).bind(id).bind(limit)).await?;
        all(rows, |row| Ok((parsed(row, 0)?, parsed(row, 1)?)))
    }

    async fn forget_task(&self, tenant: &Name, id: &TaskId) -> Stored<()> {
        let delete = Query::new("DELETE FROM hub_tasks WHERE tenant = ? AND id = ?");
        self.database.write(By::Upkeep, vec![delete.bind(tenant).bind(id.as_str())]).await
    }

    async fn purge(&self, before: Timestamp) -> Stored<bool> {
        let mut more = self
            .database
            .transact(By::Upkeep, move |link| Box::pin(purge_channels(link, before)))
            .await?;
        for stale in [
            "DELETE FROM hub_tasks WHERE (tenant, id) IN (SELECT tenant, id FROM hub_tasks WHERE ended_at < ?",
            "DELETE FROM hub_observations WHERE (agent, task) IN (
                SELECT agent, task FROM hub_observations WHERE counted_at < ?",
        ] {
            let stale = Query::new(stale).bind(before);
            more |= self
                .database
                .transact(By::Upkeep, |link| Box::pin(delete_some(link, stale)))
                .await?;
        }
        Ok(more)
    }
}

fn due(table: &'static str, now: Timestamp, limit: usize) -> Query {
    let query = Query::new("SELECT tenant, id FROM").push(table);
    query.push("WHERE due_at <= ? ORDER BY due_at LIMIT ?").bind(now).bind(limit)
}

/// A long log takes several rounds, so its channel first leaves its tenant and is seen no more.
async fn purge_channels(link: &mut Link, before: Timestamp) -> Stored<bool> {
    let hide = Query::new(
        "UPDATE hub_channels SET tenant = '' WHERE id IN (
            SELECT id FROM hub_channels WHERE ended_at < ? ORDER BY ended_at LIMIT ?
        ) RETURNING id",
    );
    let ids = all(link.fetch(hide.bind(before).bind(ROWS)).await?, |row| row.uuid(0))?;
    if ids.is_empty() {
        return Ok(false);
    }
    for dependents in [
        "DELETE FROM hub_participants WHERE (agent, channel) IN (SELECT agent, channel FROM hub_participants",
        "DELETE FROM hub_owed WHERE (recipient, number) IN (SELECT recipient, number FROM hub_owed",
        "DELETE FROM hub_envelopes WHERE (channel, place) IN (SELECT channel, place FROM hub_envelopes",
    ] {
        let delete = Query::new(dependents).push("WHERE channel").among(ids.clone());
        if delete_some(link, delete).await? {
            return Ok(true);
        }
    }
    let more = ids.len() == ROWS;
    link.fetch(Query::new("DELETE FROM hub_channels WHERE id").among(ids)).await.map(|_| more)
}

/// Limits and runs a `DELETE … IN (SELECT …`. Returns whether rows may be left.
async fn delete_some(link: &mut Link, delete: Query) -> Stored<bool> {
    Ok(link.fetch(delete.push("LIMIT ?) RETURNING 1").bind(PURGE_ROWS)).await?.len() == PURGE_ROWS)
}
