//! Between the hub's values and rows.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Deref,
    str::FromStr,
    sync::Arc,
};

use partywall_core::{
    ambient::Timestamp,
    hub::{
        Rule,
        store::{Binding, ChannelRecord, Member, Placed, Profile, Stored, Tally},
    },
    identity::{Name, Principal},
    store::StoreError,
};

use crate::database::{Param, Query, Row};

/// The most rows in one statement. For SQLite, each count is a statement to prepare.
pub(super) const ROWS: usize = 128;

pub(super) const MEMBER: &str = "SELECT id, name, tenant, subject, actor, endpoint, inbox_end, \
                                 pending, refilled_at, rule FROM hub_identities";

pub(super) fn member(row: &Row) -> Stored<Member> {
    ruled_by(row.json(9)?, row)
}

/// Most have the same rule, which is parsed once.
pub(super) fn members(rows: &[Row]) -> Stored<Vec<Member>> {
    let mut rules = HashMap::new();
    let member = |row| match rules.entry(Row::text(row, 9)?) {
        Entry::Occupied(known) => ruled_by(Arc::clone(known.get()), row),
        Entry::Vacant(new) => ruled_by(Arc::clone(new.insert(row.json(9)?)), row),
    };
    rows.iter().map(member).collect()
}

fn ruled_by(rule: Arc<Rule>, row: &Row) -> Stored<Member> {
    let actor =
        row.maybe_text(4)?.is_some_and(|actor| !actor.is_empty()).then(|| parsed::<Name>(row, 4));
    let owner = Principal::new(parsed(row, 3)?).with_tenant(parsed::<Name>(row, 2)?);
    let owner = owner.with_actor(actor.transpose()?);
    let endpoint = Some(row.uuid(5)?).filter(|id| !id.is_nil()).map(Into::into);
    let refilled_at = Timestamp::from_micros(row.int(8)?);
    let tally = Tally { inbox_end: row.int(6)?, pending: row.int(7)?, refilled_at };
    let (id, name) = (row.uuid(0)?.into(), parsed(row, 1)?);
    Ok(Member { id, name, owner, rule, endpoint, tally })
}

pub(super) const BINDING: &str = "SELECT id, endpoint, inbox_end FROM hub_identities";

pub(super) fn binding(row: &Row) -> Stored<Binding> {
    let (agent, endpoint) = (row.uuid(0)?.into(), row.uuid(1)?.into());
    Ok(Binding { agent, endpoint, inbox_end: row.int(2)? })
}

pub(super) const PROFILE: &str =
    "SELECT passport, resume FROM hub_identities JOIN hub_profiles USING (id)";

pub(super) fn profile(row: &Row) -> Stored<Profile> {
    Ok(Profile { passport: row.json(0)?, resume: row.json(1)? })
}

pub(super) const CHANNEL: &str = "SELECT terms, course FROM hub_channels";

pub(super) fn channel(row: &Row) -> Stored<ChannelRecord> {
    Ok(ChannelRecord { terms: row.json(0)?, course: row.json(1)? })
}

pub(super) fn placed(row: &Row) -> Stored<Placed> {
    Ok(Placed { place: row.int(0)?, envelope: row.json(2)?, size: row.int(1)? })
}

pub(super) fn parsed<T: FromStr>(row: &Row, index: usize) -> Stored<T> {
    let value = row.maybe_text(index)?.and_then(|text| text.parse().ok());
    value.ok_or_else(|| StoreError::Failed("a stored name is not valid".into()))
}

pub(super) fn all<T>(
    rows: impl Deref<Target = [Row]>,
    read: impl Fn(&Row) -> Stored<T>,
) -> Stored<Vec<T>> {
    rows.iter().map(read).collect()
}

pub(super) fn first<T>(
    rows: impl Deref<Target = [Row]>,
    read: impl Fn(&Row) -> Stored<T>,
) -> Stored<Option<T>> {
    rows.first().map(read).transpose()
}

/// Statements that apply `sql` to these rows, as many as that takes: none if there are none.
pub(super) fn for_rows<const N: usize>(
    name_and_columns: &'static str,
    rows: impl IntoIterator<Item = [Param; N]>,
    sql: &'static str,
) -> Vec<Query> {
    let mut rows = Vec::from_iter(rows).into_iter();
    let count = rows.len().div_ceil(ROWS);
    let statement = |_| Query::with_rows(name_and_columns, rows.by_ref().take(ROWS)).push(sql);
    (0..count).map(statement).collect()
}
