//! `[a2a]`.

use std::{num::NonZeroUsize, sync::Arc};

use partywall_a2a_http::Pusher;
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Settings {
    pub(super) task_ttl_s: Option<u64>,
    cancel_ended: Option<CancelEnded>,
    public_card: Option<bool>,
    card_for_0_3: Option<bool>,
    deduplicate: Option<bool>,
    max_message_chars: Option<NonZeroUsize>,
    pub(crate) max_body_bytes: Option<NonZeroUsize>,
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
        Arc::new(Pusher::new(self.allowed_hosts()))
    }

    pub(crate) fn allowed_hosts(&self) -> impl Iterator<Item = String> {
        self.push_allowed_hosts.iter().map(|host| host.0.clone())
    }

    pub(super) fn forwards_origin(&self) -> bool {
        self.forward_origin != Some(ForwardOrigin::Off)
    }

    pub(crate) fn for_door(&self) -> partywall_a2a_http::Settings {
        let mut door = partywall_a2a_http::Settings::default();
        door.cancel_ended_is_error = self.cancel_ended == Some(CancelEnded::Error);
        door.public_card = self.public_card.unwrap_or(door.public_card);
        door.card_for_0_3 = self.card_for_0_3.unwrap_or(door.card_for_0_3);
        door.deduplicate = self.deduplicate.unwrap_or(door.deduplicate);
        door.max_message_chars = self.max_message_chars.map_or(door.max_message_chars, Into::into);
        door.max_body_bytes = self.max_body_bytes.map_or(door.max_body_bytes, Into::into);
        door
    }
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
