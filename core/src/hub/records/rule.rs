//! Whom an identity talks to, and its limits. Zero turns a limit off.
#![expect(missing_docs, reason = "the fields are the protocol's, which docs/hub.md describes")]

use serde::{Deserialize, Serialize};

use super::{patterns::Patterns, time::Ttl};

/// An identity's rule. An unknown field is refused, since a misspelt limit would limit nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    pub version: u64,
    pub access: Access,
    pub limits: Limits,
}

impl Default for Rule {
    fn default() -> Self {
        Self { version: 1, access: Access::default(), limits: Limits::default() }
    }
}

impl Rule {
    /// Whether its patterns cost so little that they may be matched while a channel is locked.
    pub(in crate::hub) fn is_plain(&self) -> bool {
        let Access { inbound_from, outbound_to, channel_types } = &self.access;
        let all = [inbound_from, outbound_to, &channel_types.initiate, &channel_types.accept];
        all.into_iter().all(Patterns::is_plain)
    }

    /// If its patterns are costly, the rule without them, which a store may give in its place
    /// everywhere but from [`rules`](crate::hub::store::HubStore::rules). It admits nobody.
    #[doc(hidden)]
    pub fn abridged(&self) -> Option<Self> {
        let none = Patterns::withheld;
        (!self.is_plain()).then(|| Self {
            version: self.version,
            access: Access {
                inbound_from: none(),
                outbound_to: none(),
                channel_types: ChannelTypes { initiate: none(), accept: none() },
            },
            limits: self.limits.clone(),
        })
    }
}

/// The names and channel types that an identity deals with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Access {
    pub inbound_from: Patterns,
    pub outbound_to: Patterns,
    pub channel_types: ChannelTypes,
}

/// The channel types that an identity opens, and those that it can be invited to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChannelTypes {
    pub initiate: Patterns,
    pub accept: Patterns,
}

/// How much an identity may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    pub max_concurrent_channels: u64,
    pub max_concurrent_tasks: u64,
    pub channel_ttl_default: Ttl,
    pub task_ttl_default: Ttl,
    pub rate: Rate,
    pub delegation_depth: u64,
    pub inbox: Inbox,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_concurrent_channels: 0,
            max_concurrent_tasks: 0,
            channel_ttl_default: Ttl::literal("2h"),
            task_ttl_default: Ttl::literal("15m"),
            rate: Rate::default(),
            delegation_depth: 5,
            inbox: Inbox::default(),
        }
    }
}

/// A bucket of `burst` posts (`per_minute` if that is 0), which refills evenly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rate {
    pub per_minute: u64,
    pub burst: u64,
}

/// How much content an identity may be owed in live channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Inbox {
    pub max_pending: u64,
    pub overflow: String,
    pub high_water: Option<u64>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { max_pending: 1000, overflow: "reject".into(), high_water: None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_misspelt_limit_is_refused() {
        assert!(from_value::<Rule>(json!({"limits": {"rate": {"per_minute": 1}}})).is_ok());
        assert!(from_value::<Rule>(json!({"limits": {"rate": {"per_min": 1}}})).is_err());
    }
}
