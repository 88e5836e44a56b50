//! The door and its settings.

use std::sync::Arc;

use partywall_core::{quota::Quota, sessions::Sessions};
use partywall_http::Entrance;
use url::Url;

use crate::{
    fault::{Code, Fault},
    push::Pusher,
};

/// The door, being set up.
#[must_use]
pub struct A2aDoor {
    pub(crate) sessions: Sessions,
    pub(crate) entrance: Entrance,
    pub(crate) public_url: Url,
    pub(crate) settings: Settings,
    pub(crate) pusher: Option<Arc<Pusher>>,
    pub(crate) connections: Quota,
}

/// How the door behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The OpenID issuer that cards name as a way to sign in. Default: none.
    pub issuer: Option<String>,
    /// Whether the cards of agents with no access list are served without a credential. Default: no.
    pub public_card: bool,
    /// Whether a card that is asked for with no version also has the fields that 0.3 clients need,
    /// which 1.0's strict schema forbids. Default: yes.
    pub card_for_0_3: bool,
    /// Whose card is at `/.well-known/agent-card.json` when there are several agents.
    pub default_agent: Option<String>,
    /// Whether cancelling an ended task is an error, and does not just return it. Default: no.
    pub cancel_ended_is_error: bool,
    /// Whether a repeated message joins the first one's task. Default: yes.
    pub deduplicate: bool,
    /// The most text in one message. Default: 32,000 characters.
    pub max_message_chars: usize,
    /// The largest request. Default: 8 MiB.
    pub max_body_bytes: usize,
    /// How many agents a person's words may have passed through. Default: 3.
    pub max_delegation_depth: u64,
    /// Whether a request's `traceparent` is passed to the agent. Default: yes.
    pub continue_traces: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            issuer: None,
            public_card: false,
            card_for_0_3: true,
            default_agent: None,
            cancel_ended_is_error: false,
            deduplicate: true,
            max_message_chars: 32_000,
            max_body_bytes: 8 << 20,
            max_delegation_depth: 3,
            continue_traces: true,
        }
    }
}

impl A2aDoor {
    /// A door to every agent of `sessions`. Cards advertise `{public_url}/a2a/{agent}`.
    pub fn new(sessions: Sessions, entrance: Entrance, public_url: Url) -> Self {
        let (settings, connections) = (Settings::default(), Quota::connections(256));
        Self { sessions, entrance, public_url, settings, pusher: None, connections }
    }

    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Offers push notifications. `pusher` must also be the notifier of `sessions`.
    pub fn push(self, pusher: Arc<Pusher>) -> Self {
        Self { pusher: Some(pusher), ..self }
    }

    /// Counts each request and stream against this quota, which other doors may share.
    pub fn connections(self, connections: Quota) -> Self {
        Self { connections, ..self }
    }

    pub(crate) fn pusher(&self) -> Result<&Pusher, Fault> {
        let pusher = self.pusher.as_deref().filter(|_| self.sessions.notifies());
        pusher.ok_or_else(|| Code::NoPush.because("Push notifications are not supported"))
    }
}
