//! What outlives conversations: usage, the audit trail, and what is known of people.

mod accounts;
mod charges;
mod oversight;
pub(crate) mod rows;

pub(crate) use charges::ChargeWrite;
use partywall_core::{audit::Entry, identity::Principal, store::StoreError};

use crate::database::{By, Database, Query};

/// Puts the name of the entry's owner in place of hers, and removes her groups and secrets.
pub(crate) async fn erase(
    database: &Database,
    person: &Principal,
    entry: &Entry,
) -> Result<(), StoreError> {
    let renamed = [
        ("reservations", "subject"),
        ("usage", "subject"),
        ("audit", "subject"),
        ("audit", "by_subject"),
        ("people", "suspended_by"),
    ];
    let renames = renamed.map(|(table, column)| {
        let rename = Query::new("UPDATE")
            .push(table)
            .push("SET")
            .push(column)
            .push("= ? WHERE tenant = ? AND");
        rename
            .push(column)
            .push("= ? RETURNING 1")
            .bind(entry.owner.subject())
            .bind(person.tenant())
            .bind(person.subject())
    });
    let removals = [
        "DELETE FROM secrets WHERE",
        "DELETE FROM people WHERE suspended_at IS NULL AND",
        "DELETE FROM memberships WHERE",
    ];
    let removals = removals.map(|sql| Query::new(sql).append(rows::of_person(person)));
    let entry = rows::audit([rows::entry(entry)?]);
    let erasing = database.transact(By::Upkeep, |link| {
        Box::pin(async move {
            let mut has_any = false;
            for rename in renames {
                has_any |= !link.fetch(rename).await?.is_empty();
            }
            link.run(removals.into_iter().chain(entry.filter(|_| has_any)).collect()).await
        })
    });
    erasing.await
}
