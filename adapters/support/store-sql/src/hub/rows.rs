//! Between the hub's values and rows.

use std::{str::FromStr, sync::Arc};

use partywall_core::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, EndpointId, EnvelopeId,
        store::{Binding, ChannelRecord, Member, Placed, Profile, Stored},
    },
    identity::{Name, Principal},
    store::StoreError,
};
use uuid::Uuid;

use crate::database::{Param, Query, Row};

/// The most rows in one statement. For SQLite, each count is a statement to prepare.
pub(super) const ROWS: usize = 128;

pub(super) const MEMBER: &str = "SELECT id, name, tenant, subject, actor, endpoint, inbox_end, \
                                 pending, refilled_at, rule FROM hub_identities";

pub(super) fn member(row: &Row) -> Stored<Member> {
    let actor =
        row.maybe_text(4)?.is_some_and(|actor| !actor.is_empty()).then(|| parsed::<Name>(row, 4));
    let owner = Principal::new(parsed(row, 3)?).with_tenant(parsed::<Name>(row, 2)?);
    let owner = owner.with_actor(actor.transpose()?);
    let mut member = Member::new(row.uuid(0)?.into(), parsed(row, 1)?, owner, row.json(9)?);
    member.endpoint = Some(row.uuid(5)?).filter(|id| !id.is_nil()).map(EndpointId::from);
    member.tally.inbox_end = row.int(6)?;
    member.tally.pending = row.int(7)?;
    member.tally.refilled_at = Timestamp::from_micros(row.int(8)?);
    Ok(member)
}

pub(super) const BINDING: &str = "SELECT id, endpoint, inbox_end FROM hub_identities";

pub(super) fn binding(row: &Row) -> Stored<Binding> {
    Ok(Binding::new(row.uuid(0)?.into(), row.uuid(1)?.into(), row.int(2)?))
}

pub(super) const PROFILE: &str =
    "SELECT passport, resume FROM hub_identities JOIN hub_profiles USING (id)";

pub(super) fn profile(row: &Row) -> Stored<Profile> {
    Ok(Profile::new(row.json(0)?, row.json(1)?))
}

pub(super) const CHANNEL: &str = "SELECT terms, course, tenant FROM hub_channels";

pub(super) fn channel(row: &Row) -> Stored<ChannelRecord> {
    Ok(ChannelRecord::new(row.json(0)?, row.json(1)?))
}

pub(super) fn placed(row: &Row) -> Stored<Placed> {
    Ok(Placed::new(row.int(0)?, Arc::new(row.json(2)?), row.int(1)?))
}

pub(super) fn parsed<T: FromStr>(row: &Row, index: usize) -> Stored<T> {
    let value = row.maybe_text(index)?.and_then(|text| text.parse().ok());
    value.ok_or_else(|| StoreError::Failed("a stored name is not valid".into()))
}

pub(super) fn all<T>(rows: Vec<Row>, read: impl Fn(&Row) -> Stored<T>) -> Stored<Vec<T>> {
    rows.iter().map(read).collect()
}

pub(super) fn first<T>(rows: Vec<Row>, read: impl Fn(&Row) -> Stored<T>) -> Stored<Option<T>> {
    rows.first().map(read).transpose()
}

/// Statements that apply `sql` to these rows, as many as that takes: none if there are none.
pub(super) fn for_rows<const N: usize>(
    name_and_columns: &'static str,
    rows: Vec<[Param; N]>,
    sql: &'static str,
) -> Vec<Query> {
    let (count, mut rows) = (rows.len().div_ceil(ROWS), rows.into_iter());
    let statement = |_| Query::with_rows(name_and_columns, rows.by_ref().take(ROWS)).push(sql);
    (0..count).map(statement).collect()
}

macro_rules! ids_as_params {
    ($($id:ty),+) => {$(
        impl From<$id> for Param {
            fn from(id: $id) -> Self {
                Uuid::from(id).into()
            }
        }

        impl From<Option<$id>> for Param {
            fn from(id: Option<$id>) -> Self {
                id.map(Uuid::from).into()
            }
        }
    )+};
}

ids_as_params!(AgentId, ChannelId, EndpointId, EnvelopeId);
