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
    reached_by(caller).push("AND (expires_at IS NULL OR expires_at > {now})")
}

/// The values of a row's `tenant`, `subject` and `actor`.
pub(crate) fn owner_columns(owner: &Principal) -> [Param; 3] {
    [owner.tenant().into(), owner.subject().into(), owner.actor().map_or("", Name::as_str).into()]
}
