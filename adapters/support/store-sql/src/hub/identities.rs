//! Transactions on one identity.

use std::sync::Arc;

use partywall_core::{
    ambient::Timestamp,
    hub::{
        AgentId, TaskId,
        store::{Decided, Member, MemberEdit, Profile, Realm, ResumeEdit, Stored, Tally},
    },
};

use super::{
    one,
    rows::{self, first},
};
use crate::{
    database::{Link, Param, Query, json},
    sessions::owner_columns,
};

pub(super) async fn insert(
    link: &mut Link,
    realm: Realm,
    member: Member,
    profile: Profile,
    skill: Option<String>,
) -> Stored<bool> {
    let (id, owner) = (member.id, &member.owner);
    let [_, subject, actor] = owner_columns(owner);
    let fixed = [id.into(), realm.tenant().into(), (&member.name).into(), subject, actor];
    let values = fixed.into_iter().chain(editable(&member, inline_rule(&member)?));
    let insert = Query::new("INSERT INTO hub_identities VALUES").row(values);
    let insert = insert.push("ON CONFLICT (tenant, name) DO NOTHING RETURNING id");
    if link.fetch(insert).await?.is_empty() {
        return Ok(false);
    }
    let profile = [id.into(), json(&profile.passport)?, json(&profile.resume)?, json(&skill)?];
    let profile = Query::new("INSERT INTO hub_profiles VALUES").row(profile);
    link.run([profile].into_iter().chain(whole_rule(&member)?).collect()).await.map(|()| true)
}

pub(super) async fn delete(link: &mut Link, realm: Realm, id: AgentId) -> Stored<()> {
    let delete = one("DELETE FROM hub_identities", &realm, id).push("RETURNING id");
    if link.fetch(delete).await?.is_empty() {
        return Ok(());
    }
    delete_dependents(link, id).await
}

pub(super) async fn delete_dependents(link: &mut Link, id: AgentId) -> Stored<()> {
    let dependents = [
        "DELETE FROM hub_profiles WHERE id = ?",
        "DELETE FROM hub_rules WHERE id = ?",
        "DELETE FROM hub_observations WHERE agent = ?",
        "DELETE FROM hub_participants WHERE agent = ?",
        "DELETE FROM hub_owed WHERE recipient = ?",
    ];
    link.run(dependents.map(|sql| Query::new(sql).bind(id)).into()).await
}

pub(super) async fn edit(
    link: &mut Link,
    select: Query,
    edit: MemberEdit,
) -> Stored<Option<Member>> {
    let Some(before) = first(link.lock(select).await?, rows::member)? else { return Ok(None) };
    let mut member = before.clone();
    edit(&mut member);
    let update =
        Query::new("UPDATE hub_identities SET (endpoint, inbox_end, pending, refilled_at, rule) =");
    let has_new_rule = !Arc::ptr_eq(&member.rule, &before.rule);
    let rule = if has_new_rule { inline_rule(&member)? } else { json(&member.rule)? };
    let mut writes = vec![update.row(editable(&member, rule)).push("WHERE id = ?").bind(member.id)];
    if has_new_rule {
        writes.push(Query::new("DELETE FROM hub_rules WHERE id = ?").bind(member.id));
        writes.extend(whole_rule(&member)?);
    }
    link.run(writes).await.map(|()| Some(before))
}

pub(super) async fn edit_resume(
    link: &mut Link,
    select: Query,
    once: Option<(TaskId, Timestamp)>,
    edit: ResumeEdit,
) -> Decided<()> {
    let Some(mut profile) = first(link.lock(select).await?, rows::profile)? else {
        return Ok(Ok(()));
    };
    let (id, mut writes) = (profile.passport.agent_id, Vec::new());
    if let Some((task, now)) = once {
        let counted = Query::new("SELECT agent FROM hub_observations WHERE agent = ? AND task = ?");
        if !link.fetch(counted.bind(id).bind(task.as_str())).await?.is_empty() {
            return Ok(Ok(()));
        }
        let count = Query::new("INSERT INTO hub_observations VALUES (?, ?, ?)");
        writes.push(count.bind(id).bind(task.as_str()).bind(now));
    }
    if let Err(refusal) = edit(&mut profile.resume) {
        return Ok(Err(refusal));
    }
    let update = Query::new("UPDATE hub_profiles SET resume = ? WHERE id = ?");
    writes.push(update.bind(json(&profile.resume)?).bind(id));
    link.run(writes).await.map(Ok)
}

fn editable(member: &Member, rule: Param) -> [Param; 5] {
    let Tally { inbox_end, pending, refilled_at } = member.tally;
    let endpoint = member.endpoint.unwrap_or_default();
    [endpoint.into(), inbox_end.into(), pending.into(), refilled_at.into(), rule]
}

/// Every post reads and rewrites its participants' rows, so costly patterns are kept out of them.
fn inline_rule(member: &Member) -> Stored<Param> {
    json(member.rule.abridged().as_ref().unwrap_or(&member.rule))
}

fn whole_rule(member: &Member) -> Stored<Option<Query>> {
    let insert = |_| {
        Ok(Query::new("INSERT INTO hub_rules VALUES").row([member.id.into(), json(&member.rule)?]))
    };
    member.rule.abridged().map(insert).transpose()
}
