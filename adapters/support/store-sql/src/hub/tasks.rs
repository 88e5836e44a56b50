//! Observed tasks and their checkpoints.

use partywall_core::{
    ambient::Timestamp,
    hub::{
        ChannelId, EndpointId, TaskId, TaskQuery,
        store::{Decided, Realm, Stored, TaskChange, TaskFacts, TaskRecord},
    },
};

use super::{
    one,
    rows::{self, CHANNEL, MEMBER, first},
    within,
};
use crate::database::{Link, Param, Query, json};

const RECORD: &str = "SELECT record FROM hub_tasks";

/// A record may take 1 MiB.
const ABANDONED_AT_ONCE: usize = 16;

const COLUMNS: &str = "(author, owner, channel, state, seen_at, due_at, ended_at, record)";

pub(super) async fn change(link: &mut Link, realm: Realm, change: TaskChange) -> Decided<()> {
    // An unknown id has no row to lock. Whoever loses the race to insert it decides again.
    loop {
        let facts = facts(link, &realm, &change).await?;
        let is_known = facts.record.is_some();
        let record = match change.decide(facts) {
            Ok(Some(record)) => record,
            unwritten => return Ok(unwritten.map(drop)),
        };
        if is_known {
            update(link, &realm, &record).await?;
        } else if !insert(link, &realm, &record).await? {
            continue;
        }
        if let Some(state) = change.checkpoint() {
            let write = Query::new("UPDATE hub_tasks SET checkpoint = ?").bind(json(state)?);
            link.fetch(of_record(write, &realm, &record)).await?;
        }
        return Ok(Ok(()));
    }
}

pub(super) async fn locked(
    link: &mut Link,
    realm: &Realm,
    id: &TaskId,
) -> Stored<Option<TaskRecord>> {
    first(link.lock(one(RECORD, realm, id.as_str())).await?, |row| row.json(0))
}

pub(super) async fn update(link: &mut Link, realm: &Realm, record: &TaskRecord) -> Stored<()> {
    let update = Query::new("UPDATE hub_tasks SET").push(COLUMNS).push("=").row(columns(record)?);
    link.fetch(of_record(update, realm, record)).await.map(drop)
}

pub(super) async fn has_live(link: &mut Link, realm: &Realm, channel: ChannelId) -> Stored<bool> {
    let live = within("SELECT 1 FROM hub_tasks", realm)
        .push("AND channel = ? AND ended_at IS NULL LIMIT 1");
    Ok(!link.fetch(live.bind(channel)).await?.is_empty())
}

/// Ends the live tasks of a channel that has ended.
pub(super) async fn abandon(
    link: &mut Link,
    realm: &Realm,
    channel: ChannelId,
    now: Timestamp,
) -> Stored<()> {
    let live =
        within(RECORD, realm).push("AND channel = ? AND ended_at IS NULL ORDER BY id LIMIT ?");
    let live = live.bind(channel).bind(ABANDONED_AT_ONCE);
    loop {
        let records = link.lock(live.clone()).await?;
        for row in &records {
            let mut record: TaskRecord = row.json(0)?;
            record.abandon(now);
            update(link, realm, &record).await?;
        }
        if records.len() < ABANDONED_AT_ONCE {
            return Ok(());
        }
    }
}

/// Selects the ids of the matching tasks that a connection may see.
pub(super) fn visible(
    realm: &Realm,
    endpoint: EndpointId,
    query: &TaskQuery,
    limit: usize,
) -> Stored<Query> {
    let visible = Query::new(
        "WITH bound AS (SELECT id AS agent, tenant FROM hub_identities WHERE tenant = ? AND endpoint = ?)
        SELECT id FROM (
            SELECT t.id, owner, t.channel, state, seen_at, ended_at
            FROM bound JOIN hub_tasks t ON owner = agent AND t.tenant = bound.tenant
            UNION SELECT t.id, owner, t.channel, state, seen_at, ended_at
            FROM bound JOIN hub_participants p USING (agent)
            JOIN hub_tasks t ON t.channel = p.channel AND t.tenant = bound.tenant
        ) visible WHERE TRUE",
    );
    let matching = (visible.bind(realm.tenant()).bind(endpoint))
        .push_some("AND owner = ?", query.agent_id)
        .push_some("AND channel = ?", query.channel_id)
        .push_some("AND state = ?", query.state.as_ref().map(json).transpose()?);
    Ok(matching.push("ORDER BY ended_at IS NOT NULL, seen_at, id LIMIT ?").bind(limit))
}

async fn facts(link: &mut Link, realm: &Realm, change: &TaskChange) -> Stored<TaskFacts> {
    let mut facts = TaskFacts::default();
    if let Some(id) = change.channel() {
        facts.channel = first(link.lock(one(CHANNEL, realm, id)).await?, rows::channel)?;
    }
    if let Some(id) = change.owner() {
        facts.owner = first(link.lock(one(MEMBER, realm, id)).await?, rows::member)?;
    }
    if let Some(capped) = facts.owner.iter().find(|it| it.rule.limits.max_concurrent_tasks != 0) {
        let live = within("SELECT count(*) FROM hub_tasks", realm)
            .push("AND owner = ? AND ended_at IS NULL");
        facts.live_tasks =
            first(link.fetch(live.bind(capped.id)).await?, |row| row.int(0))?.unwrap_or(0);
    }
    facts.record = locked(link, realm, change.id()).await?;
    Ok(facts)
}

async fn insert(link: &mut Link, realm: &Realm, record: &TaskRecord) -> Stored<bool> {
    let key = [realm.tenant().into(), record.id().as_str().into()];
    let values = key.into_iter().chain(columns(record)?).chain([None::<&str>.into()]);
    let insert = Query::new("INSERT INTO hub_tasks VALUES").row(values);
    Ok(!link.fetch(insert.push("ON CONFLICT DO NOTHING RETURNING id")).await?.is_empty())
}

fn of_record(statement: Query, realm: &Realm, record: &TaskRecord) -> Query {
    statement.push("WHERE tenant = ? AND id = ?").bind(realm.tenant()).bind(record.id().as_str())
}

fn columns(record: &TaskRecord) -> Stored<[Param; 8]> {
    let task = record.task();
    Ok([
        record.author().into(),
        task.map(|task| task.owner_id).into(),
        task.and_then(|task| task.channel_id).into(),
        json(&task.map(|task| task.state))?,
        record.seen_at().into(),
        record.due_at().into(),
        record.ended_at().into(),
        json(record)?,
    ])
}
