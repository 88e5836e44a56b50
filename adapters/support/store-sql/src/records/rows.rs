//! Usage and audit entries as rows.

use std::collections::BTreeMap;

use partywall_core::{
    audit::Entry,
    identity::{Name, Principal},
    store::{Days, StoreError},
    usage::{Account, Day, Spend},
};

use crate::{
    database::{Param, Query, Row, json},
    sessions::owner_columns,
};

/// What [`usage`] gives, in order.
pub(super) const USAGE_COLUMNS: &str =
    "tenant, subject, day, kind, agent, group_names, turns, input_tokens, output_tokens, nanos";

/// What [`spend`] reads. Postgres would give a sum another type.
pub(super) const SUMS: &str =
    "CAST(coalesce(sum(turns), 0) AS bigint), CAST(coalesce(sum(input_tokens), 0) AS bigint),
    CAST(coalesce(sum(output_tokens), 0) AS bigint), CAST(coalesce(sum(nanos), 0) AS bigint)";

pub(super) fn of_person(person: &Principal) -> Query {
    Query::new("tenant = ? AND subject = ?").bind(person.tenant()).bind(person.subject())
}

pub(super) fn on_days(days: Days) -> Query {
    let query = Query::default().push_some("AND day >= ?", days.from.map(|day| day.0));
    query.push_some("AND day <= ?", days.to.map(|day| day.0))
}

#[rustfmt::skip]
pub(super) fn usage(account: &Account, spend: Spend) -> Result<[Param; 10], StoreError> {
    let Account { person, day, agent, groups } = account;
    Ok([
        person.tenant().into(), person.subject().into(), day.0.into(), account.kind().into(),
        agent.as_str().into(), json(groups)?,
        spend.turns.into(), spend.input_tokens.into(), spend.output_tokens.into(), spend.nanos.into(),
    ])
}

/// Reads [`USAGE_COLUMNS`].
pub(super) fn read_usage(row: &Row) -> Result<(Account, Spend), StoreError> {
    let person = Principal::new(row.name(1)?).with_tenant(row.name(0)?);
    let account =
        Account { person, day: Day(row.int(2)?), agent: row.text(4)?.into(), groups: row.json(5)? };
    Ok((account, spend(row, 6)?))
}

pub(super) fn spend(row: &Row, first: usize) -> Result<Spend, StoreError> {
    let [turns, input, output, nanos] = [0, 1, 2, 3].map(|offset| row.int(first + offset));
    Ok(Spend { turns: turns?, input_tokens: input?, output_tokens: output?, nanos: nanos? })
}

/// The statement that adds these, if there are any. It goes in one order on every replica.
pub(crate) fn count(
    all: impl IntoIterator<Item = (Account, Spend)>,
) -> Result<Option<Query>, StoreError> {
    let mut sums = BTreeMap::<Account, Spend>::new();
    for (account, spend) in all.into_iter().filter(|(_, spend)| *spend != Spend::default()) {
        sums.entry(account).and_modify(|sum| *sum = sum.plus(spend)).or_insert(spend);
    }
    let rows =
        sums.iter().map(|(account, sum)| usage(account, *sum)).collect::<Result<Vec<_>, _>>()?;
    let add = "INSERT INTO usage SELECT * FROM w WHERE true ON CONFLICT (tenant, subject, day, kind) DO UPDATE SET
        turns = usage.turns + excluded.turns, input_tokens = usage.input_tokens + excluded.input_tokens,
        output_tokens = usage.output_tokens + excluded.output_tokens, nanos = usage.nanos + excluded.nanos";
    Ok(Query::with_any_rows("w", rows).map(|rows| rows.push(add)))
}

pub(crate) fn entry(entry: &Entry) -> Result<[Param; 8], StoreError> {
    let [tenant, subject, actor] = owner_columns(&entry.owner);
    let by_subject = entry.by.as_ref().map(Principal::subject).into();
    let by_actor = entry.by.as_ref().map(|by| by.actor().map_or("", Name::as_str)).into();
    Ok([
        tenant,
        subject,
        actor,
        entry.at.into(),
        entry.id.into(),
        by_subject,
        by_actor,
        json(&entry.deed)?,
    ])
}

/// The statement that stores these entries, if there are any.
pub(crate) fn audit(entries: impl IntoIterator<Item = [Param; 8]>) -> Option<Query> {
    let rows = Query::with_any_rows("w", entries.into_iter().collect())?;
    Some(rows.push("INSERT INTO audit SELECT * FROM w"))
}
