//! Ownership, in SQL.

use partywall_core::identity::{Name, Principal};

use crate::database::{Param, Query};

/// The condition that `caller` reaches a row. Every query for a scope gets it from here.
pub(crate) fn reached_by(caller: &Principal) -> Query {
    Query::new("tenant = ? AND subject = ?")
        .bind(caller.tenant())
        .bind(caller.subject())
        .push_some("AND actor = ?", caller.actor())
}

/// The same for a task, which must also be unexpired.
pub(super) fn visible_to(caller: &Principal) -> Query {
    reached_by(caller).append(unexpired())
}

/// The same for a statement that has each caller's [`owner_columns`] beside the row that she asks for.
pub(super) fn visible_to_each() -> Query {
    Query::new(
        "tenant = by_tenant AND subject = by_subject AND (by_actor = '' OR actor = by_actor)",
    )
    .append(unexpired())
}

fn unexpired() -> Query {
    Query::new("AND (expires_at IS NULL OR expires_at > {now})")
}

/// The values of a row's `tenant`, `subject` and `actor`.
pub(crate) fn owner_columns(owner: &Principal) -> [Param; 3] {
    [owner.tenant().into(), owner.subject().into(), owner.actor().map_or("", Name::as_str).into()]
}
