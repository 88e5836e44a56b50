//! The door and its settings.

use partywall_core::{quota::Quota, sessions::Sessions};
use partywall_http::Entrance;

/// The door, being set up.
#[must_use]
pub struct ConsoleDoor {
    pub(crate) sessions: Sessions,
    pub(crate) entrance: Entrance,
    pub(crate) connections: Quota,
    pub(crate) max_body_bytes: usize,
    pub(crate) signs_in_at_issuer: bool,
    pub(crate) default_agent: Option<String>,
}

impl ConsoleDoor {
    /// A console for every agent of `sessions`.
    pub fn new(sessions: Sessions, entrance: Entrance) -> Self {
        Self {
            sessions,
            entrance,
            connections: Quota::connections(256),
            max_body_bytes: 8 << 20,
            signs_in_at_issuer: false,
            default_agent: None,
        }
    }

    /// Counts each request and stream against this quota, which other doors may share.
    pub fn connections(self, connections: Quota) -> Self {
        Self { connections, ..self }
    }

    /// Whether the page sends people to `sign-in`, beside it, in place of asking for a token. Default: no.
    pub fn signs_in_at_issuer(self, signs_in_at_issuer: bool) -> Self {
        Self { signs_in_at_issuer, ..self }
    }

    /// The agent that the page opens at. Default: the first.
    pub fn default_agent(self, default_agent: Option<String>) -> Self {
        Self { default_agent, ..self }
    }

    /// The largest request. Default: 8 MiB.
    pub fn max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }
}
