//! `[a2a]`, and the door that it sets up.

use std::{num::NonZeroUsize, sync::Arc};

use axum::Router;
use partywall_a2a_http::{A2aDoor, Pusher};
use serde::Deserialize;

use super::Shared;
use crate::config::{Config, TraceScope};

#[derive(Deserialize)]
pub(crate) struct Settings {
    pub(crate) task_ttl_s: Option<u64>,
    cancel_ended: Option<CancelEnded>,
    public_card: Option<bool>,
    card_for_0_3: Option<bool>,
    deduplicate: Option<bool>,
    max_message_chars: Option<NonZeroUsize>,
    pub(super) max_body_bytes: Option<NonZeroUsize>,
    #[serde(default)]
    push_allowed_hosts: Vec<Host>,
    forward_origin: Option<ForwardOrigin>,
}

/// A name or an address alone. Anything more would never match, and nobody would be told.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Host(String);

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let host = text.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(&text));
        let host = host.ok().filter(|_| !text.contains('*')).map(|host| Self(host.to_string()));
        host.ok_or("expected a host's name or address, with no scheme, port or wildcard")
    }
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ForwardOrigin {
    Auto,
    Off,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CancelEnded {
    Return,
    Error,
}

impl Settings {
    pub(crate) fn pusher(&self) -> Arc<Pusher> {
        Arc::new(Pusher::new(self.push_allowed_hosts.iter().map(|host| host.0.clone())))
    }

    pub(crate) fn forwards_origin(&self) -> bool {
        self.forward_origin != Some(ForwardOrigin::Off)
    }
}

pub(crate) fn router(config: &Config, shared: &Shared, pusher: Arc<Pusher>) -> Router {
    let given = &config.a2a;
    let mut settings = partywall_a2a_http::Settings::default();
    settings.cancel_ended_is_error = given.cancel_ended == Some(CancelEnded::Error);
    settings.public_card = given.public_card.unwrap_or(settings.public_card);
    settings.card_for_0_3 = given.card_for_0_3.unwrap_or(settings.card_for_0_3);
    settings.deduplicate = given.deduplicate.unwrap_or(settings.deduplicate);
    settings.max_message_chars =
        given.max_message_chars.map_or(settings.max_message_chars, NonZeroUsize::get);
    settings.max_body_bytes =
        given.max_body_bytes.map_or(settings.max_body_bytes, NonZeroUsize::get);
    settings.default_agent.clone_from(&config.server.default_agent);
    settings.max_delegation_depth = config.auth.max_delegation_depth.into();
    settings.continue_traces = config.server.trace_scope != TraceScope::Off;
    A2aDoor::new(shared.sessions.clone(), shared.entrance.clone(), shared.public_url.clone())
        .settings(settings)
        .push(pusher)
        .connections(shared.connections.clone())
        .into_router()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_host_is_a_name_or_an_address_alone() {
        let host = |text: &str| Host::try_from(text.to_owned()).ok().map(|host| host.0);
        assert_eq!(host("Hooks.Internal").as_deref(), Some("hooks.internal"));
        assert_eq!([host("::1"), host("[::1]")], [Some("[::1]".into()), Some("[::1]".into())]);
        for bad in ["hooks:8080", "http://hooks", "*.internal", "10.0.0.0/8", ""] {
            assert_eq!(host(bad), None, "{bad}");
        }
    }
}
