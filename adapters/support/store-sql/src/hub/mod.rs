//! The hub's store ports.

mod erasure;
mod identities;
mod pages;
mod rows;
mod steps;
mod tasks;
mod upkeep;

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    hub::{
        AgentId, ChannelId, EndpointId, Envelope, Object, Rule, TaskId, TaskQuery,
        store::{
            After, Binding, Change, ChannelRecord, Decided, Digest, HubStore,
            LEAST_CHECKPOINT_BYTES, Member, MemberEdit, NoStep, PAGE_BYTES, PAGE_ENVELOPES, Placed,
            Profile, Realm, ResumeEdit, Step, Stored, TaskChange, TaskRecord, Whose,
        },
    },
    identity::Name,
};

pub(crate) use self::steps::ChannelWrite;
use self::{
    pages::{CHANNELS, PROFILES, RULES, Records, TASKS},
    rows::{BINDING, MEMBER, PROFILE, all, first},
};
use crate::{
    SqlStore,
    database::{Param, Query, Row, json},
};

#[async_trait]
impl HubStore for SqlStore {
    async fn owned_by(&self, realm: &Realm, subject: &Name, except: Range<&str>) -> Stored<usize> {
        let count = within("SELECT count(*) FROM hub_identities", realm)
            .push("AND subject = ? AND NOT (name >= ? AND name < ?)");
        let count = count.bind(subject).bind(except.start).bind(except.end);
        Ok(first(self.database.read(realm, count).await?, |row| row.int(0))?.unwrap_or(0))
    }

    async fn live_channels_of(&self, realm: &Realm, subject: &Name) -> Stored<usize> {
        let count = within("SELECT count(*) FROM hub_channels", realm)
            .push("AND author = ? AND ended_at IS NULL");
        Ok(first(self.database.read(realm, count.bind(subject)).await?, |row| row.int(0))?
            .unwrap_or(0))
    }

    async fn checkpoint_bytes_of(
        &self,
        realm: &Realm,
        subject: &Name,
        except: &TaskId,
    ) -> Stored<usize> {
        let sum = Query::new(
            "SELECT CAST(coalesce(sum(CASE WHEN size > ? THEN size ELSE ? END), 0) AS bigint) FROM (",
        );
        let sizes = within(
            "SELECT octet_length(record) + octet_length(checkpoint) AS size FROM hub_tasks",
            realm,
        )
        .push("AND author = ? AND checkpoint IS NOT NULL AND id <> ?) AS sizes");
        let sum = sum
            .bind(LEAST_CHECKPOINT_BYTES)
            .bind(LEAST_CHECKPOINT_BYTES)
            .append(sizes)
            .bind(subject)
            .bind(except.as_str());
        Ok(first(self.database.read(realm, sum).await?, |row| row.int(0))?.unwrap_or(0))
    }

    async fn register(
        &self,
        realm: &Realm,
        member: Member,
        profile: Profile,
        skill: Option<String>,
    ) -> Stored<bool> {
        let within = realm.clone();
        self.database
            .transact(realm, |link| {
                Box::pin(identities::insert(link, within, member, profile, skill))
            })
            .await
    }

    async fn unregister(&self, realm: &Realm, id: AgentId) -> Stored<()> {
        let within = realm.clone();
        self.database
            .transact(realm, move |link| Box::pin(identities::delete(link, within, id)))
            .await
    }

    async fn member_named(&self, realm: &Realm, name: &Name) -> Stored<Option<Member>> {
        let query = within(MEMBER, realm).push("AND name = ?").bind(name);
        first(self.database.read(realm, query).await?, rows::member)
    }

    async fn members(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<Member>> {
        self.read_each(realm, within(MEMBER, realm), ids.iter().copied(), rows::member).await
    }

    async fn rules(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<(AgentId, Arc<Rule>)>> {
        self.page_of(realm, &RULES, ids.iter().copied(), |row| {
            Ok((row.uuid(0)?.into(), row.json(1)?))
        })
        .await
    }

    async fn bindings(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        among: Option<&[AgentId]>,
    ) -> Stored<Vec<Binding>> {
        let query = within(BINDING, realm).push("AND endpoint = ?").bind(endpoint);
        match among {
            Some(ids) => self.read_each(realm, query, ids.iter().copied(), rows::binding).await,
            None => all(self.database.read(realm, query).await?, rows::binding),
        }
    }

    async fn edit_member(
        &self,
        realm: &Realm,
        id: AgentId,
        edit: MemberEdit,
    ) -> Stored<Option<Member>> {
        let select = one(MEMBER, realm, id);
        self.database.transact(realm, |link| Box::pin(identities::edit(link, select, edit))).await
    }

    async fn profile(&self, realm: &Realm, id: AgentId) -> Stored<Option<Profile>> {
        first(self.database.read(realm, one(PROFILE, realm, id)).await?, rows::profile)
    }

    async fn profiles(&self, realm: &Realm, after: After, limit: usize) -> Stored<Vec<Profile>> {
        let (order, start) = match after {
            After::Id(id) => ("id", Param::from(id)),
            After::Name(name) => ("name", name.into()),
        };
        let next = Query::new("AND")
            .push(order)
            .push("> ? ORDER BY")
            .bind(start)
            .push(order)
            .push("LIMIT ?");
        all(
            self.database.read(realm, PROFILES.page(realm, next.bind(limit), order)).await?,
            rows::profile,
        )
    }

    async fn edit_resume(
        &self,
        realm: &Realm,
        id: AgentId,
        once: Option<(TaskId, Timestamp)>,
        edit: ResumeEdit,
    ) -> Decided<()> {
        let select = one(PROFILE, realm, id);
        self.database
            .transact(realm, |link| Box::pin(identities::edit_resume(link, select, once, edit)))
            .await
    }

    async fn skill(&self, realm: &Realm, id: AgentId) -> Stored<Option<String>> {
        let query = one("SELECT skill FROM hub_identities JOIN hub_profiles USING (id)", realm, id);
        Ok(first(self.database.read(realm, query).await?, |row| row.json(0))?.flatten())
    }

    async fn set_skill(&self, realm: &Realm, id: AgentId, skill: Option<String>) -> Stored<()> {
        let update = Query::new("UPDATE hub_profiles SET skill = ?").bind(json(&skill)?);
        let update =
            update.push("WHERE id IN (SELECT id FROM hub_identities WHERE tenant = ? AND id = ?)");
        self.database.write(realm, vec![update.bind(realm.tenant()).bind(id)]).await
    }

    async fn change_channel(&self, realm: &Realm, change: Change) -> Stored<Result<Step, NoStep>> {
        self.channel_writes.submit(ChannelWrite { realm: realm.clone(), change }).await
    }

    async fn channels(&self, realm: &Realm, ids: &[ChannelId]) -> Stored<Vec<ChannelRecord>> {
        self.page_of(realm, &CHANNELS, ids.iter().copied(), rows::channel).await
    }

    async fn channel_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        whose: Whose,
        limit: usize,
    ) -> Stored<Vec<ChannelId>> {
        let query = Query::new(
            "SELECT id FROM hub_channels WHERE id IN (
                SELECT channel FROM hub_identities JOIN hub_participants ON agent = id
                WHERE tenant = ? AND endpoint = ?",
        );
        let query = query.bind(realm.tenant()).bind(endpoint);
        let query = match whose {
            Whose::Anyone => query.push(")"),
            Whose::Participant(agent) => query.push("AND id = ?)").bind(agent),
            Whose::Speaker(agent) => {
                query.push("AND id = ?) AND speaker = ?").bind(agent).bind(agent)
            }
        };
        let query = query.push("ORDER BY ended_at IS NOT NULL, id LIMIT ?").bind(limit);
        all(self.database.read(realm, query).await?, |row| Ok(row.uuid(0)?.into()))
    }

    async fn log(
        &self,
        realm: &Realm,
        channel: ChannelId,
        positions: RangeInclusive<u64>,
    ) -> Stored<Vec<Placed>> {
        let wanted = Query::new(
            "WITH wanted AS (
                SELECT place AS number, channel, place, size FROM hub_envelopes
                WHERE EXISTS (SELECT 1 FROM hub_channels c WHERE tenant = ? AND c.id = ?)
                    AND channel = ? AND place BETWEEN ? AND ?",
        );
        let wanted = wanted.bind(realm.tenant()).bind(channel).bind(channel);
        self.page(realm, wanted.bind(*positions.start()).bind(*positions.end())).await
    }

    async fn caused(
        &self,
        realm: &Realm,
        channel: ChannelId,
        cause: Digest,
    ) -> Stored<Option<Arc<Envelope>>> {
        let query = Query::new(
            "SELECT record FROM hub_envelopes
            WHERE EXISTS (SELECT 1 FROM hub_channels c WHERE tenant = ? AND c.id = ? AND c.id = channel)
                AND cause = ? ORDER BY place DESC LIMIT 1",
        );
        let query = query.bind(realm.tenant()).bind(channel).bind(cause.as_bytes());
        first(self.database.read(realm, query).await?, |row| row.json(0))
    }

    async fn owed(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        recipient: AgentId,
        after: u64,
    ) -> Stored<Vec<Placed>> {
        let wanted = Query::new(
            "WITH wanted AS (
                SELECT number, channel, place, size FROM hub_owed
                WHERE EXISTS (SELECT 1 FROM hub_identities WHERE tenant = ? AND id = ? AND endpoint = ?)
                    AND recipient = ? AND number > ?",
        );
        let wanted = wanted.bind(realm.tenant()).bind(recipient).bind(endpoint);
        self.page(realm, wanted.bind(recipient).bind(after)).await
    }

    async fn change_task(&self, realm: &Realm, change: TaskChange) -> Decided<()> {
        let within = realm.clone();
        self.database
            .transact(realm, move |link| Box::pin(tasks::change(link, within, change)))
            .await
    }

    async fn tasks(&self, realm: &Realm, ids: &[TaskId]) -> Stored<Vec<TaskRecord>> {
        let ids = ids.iter().map(TaskId::as_str);
        self.page_of(realm, &TASKS, ids, |row| row.json(0)).await
    }

    async fn task_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        query: &TaskQuery,
        limit: usize,
    ) -> Stored<Vec<TaskId>> {
        let visible = tasks::visible(realm, endpoint, query, limit)?;
        all(self.database.read(realm, visible).await?, |row| rows::parsed(row, 0))
    }

    async fn checkpoint(
        &self,
        realm: &Realm,
        id: &TaskId,
    ) -> Stored<Option<(TaskRecord, Option<Object>)>> {
        let query = one("SELECT record, checkpoint FROM hub_tasks", realm, id.as_str());
        first(self.database.read(realm, query).await?, |row| Ok((row.json(0)?, row.maybe_json(1)?)))
    }
}

impl SqlStore {
    /// Finishes a statement whose `wanted` rows name envelopes, and reads one page of them.
    async fn page(&self, realm: &Realm, wanted: Query) -> Stored<Vec<Placed>> {
        let query = wanted.push(
            "ORDER BY number LIMIT ?)
            SELECT number, e.size, record
            FROM (SELECT *, sum(size) OVER (ORDER BY number) - size AS ahead FROM wanted) w
            JOIN hub_envelopes e ON e.channel = w.channel AND e.place = w.place
            WHERE ahead < ? ORDER BY number",
        );
        all(
            self.database.read(realm, query.bind(PAGE_ENVELOPES).bind(PAGE_BYTES)).await?,
            rows::placed,
        )
    }

    /// Reads those rows of `query` that have one of the ids.
    async fn read_each<T>(
        &self,
        realm: &Realm,
        query: Query,
        ids: impl ExactSizeIterator<Item = impl Into<Param>>,
        read: fn(&Row) -> Stored<T>,
    ) -> Stored<Vec<T>> {
        if ids.len() == 0 {
            return Ok(Vec::new());
        }
        all(self.database.read(realm, query.push("AND id").among(ids)).await?, read)
    }

    /// Reads a page of those records that have one of the ids.
    async fn page_of<T>(
        &self,
        realm: &Realm,
        records: &Records,
        ids: impl ExactSizeIterator<Item = impl Into<Param>>,
        read: fn(&Row) -> Stored<T>,
    ) -> Stored<Vec<T>> {
        if ids.len() <= 1 {
            return self.read_each(realm, records.all(realm), ids, read).await;
        }
        all(
            self.database
                .read(realm, records.page(realm, Query::new("AND id").among(ids), "id"))
                .await?,
            read,
        )
    }
}

/// Confines a `SELECT` to one tenant.
fn within(select: &'static str, realm: &Realm) -> Query {
    Query::new(select).push("WHERE tenant = ?").bind(realm.tenant())
}

fn one(select: &'static str, realm: &Realm, id: impl Into<Param>) -> Query {
    within(select, realm).push("AND id = ?").bind(id)
}
