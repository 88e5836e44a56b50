//! The audit trail: tracing events under a target of their own.

use std::fmt::Display;

use crate::{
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
