//! The audit trail. What changes something is an [`Entry`] in the store. That and all refusals are also
//! tracing events, under a target of their own.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    ambient::Timestamp,
    metrics,
    principal::{Name, Principal},
};

/// The tracing target of every audit event.
pub const TARGET: &str = "partywall::audit";

/// Records that `who` tried `action` on `what`, and how that came out. Nothing passed here may
/// hold a credential or a message's content.
#[doc(hidden)]
pub fn record(who: Option<&Principal>, action: &str, what: impl Display, outcome: impl Display) {
    metrics::audited(action);
    tracing::info!(
        target: TARGET,
        tenant = who.map(|who| who.tenant().as_str()),
        subject = who.map(|who| who.subject().as_str()),
        actor = who.and_then(Principal::actor).map(Name::as_str),
        action,
        what = what.to_string(),
        outcome = outcome.to_string(),
    );
}

/// Something that was done to a subject's work or rights. It is committed with the change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What tells it from others of the same instant.
    pub id: Uuid,
    /// When.
    pub at: Timestamp,
    /// Whose work or rights.
    pub owner: Principal,
    /// Who did it, in the same tenant. `None` is whoever has the store itself.
    pub by: Option<Principal>,
    /// What was done.
    pub deed: Deed,
}

/// What was done. It has ids and the server's own names, and no room for what anyone wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/company.md describes the fields")]
#[non_exhaustive]
pub enum Deed {
    /// An approval was answered.
    Approval {
        agent: String,
        task: Uuid,
        approved: bool,
        tool: Option<String>,
        arguments_sha256: String,
    },
    /// A task was cancelled.
    Cancel { agent: String, task: Uuid },
    /// A conversation was deleted.
    Delete { agent: String },
    /// A connection was made.
    Connect { connection: String },
    /// A connection was removed.
    Disconnect { connection: String },
    /// A subject was suspended.
    Suspend,
    /// Her suspension was lifted.
    Reinstate,
    /// All that was hers was erased.
    Erase,
    /// Something that only a later release knows.
    #[serde(other)]
    Unknown,
}

impl Deed {
    /// How it came out, in a word.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Approval { approved: true, .. } => "approved",
            Self::Approval { approved: false, .. } => "rejected",
            Self::Cancel { .. } => "canceled",
            Self::Delete { .. } => "deleted",
            Self::Connect { .. } => "connected",
            Self::Disconnect { .. } => "disconnected",
            Self::Suspend => "suspended",
            Self::Reinstate => "reinstated",
            Self::Erase => "erased",
            Self::Unknown => "unknown",
        }
    }
}

impl Entry {
    /// The entry for an erasure. Its owner has the name that takes the place of hers in every record.
    pub fn erasure(person: &Principal, id: Uuid, at: Timestamp) -> Self {
        let nameless = format!("erased:{}", id.simple()).parse();
        let owner = nameless.map_or_else(|_| Principal::local(), Principal::new);
        Self {
            id,
            at,
            owner: owner.with_tenant(person.tenant().clone()),
            by: None,
            deed: Deed::Erase,
        }
    }
}
