//! Ids: those that the hub makes, and task ids, which clients choose.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use crate::hub::HubError;

macro_rules! hub_ids {
    ($($(#[$doc:meta])* $name:ident),+) => {$(
        $(#[$doc])*
        ///
        /// It is written as 32 hex digits: 16 of Unix nanoseconds, then 16 random. Other text
        /// deserializes as the default id, which names nothing, so that a malformed id gets the
        /// same answer as an unknown one.
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        pub struct $name(#[serde(with = "uuid::serde::simple")] Uuid);

        impl $name {
            /// The id that this text spells, if it is shaped like one.
            pub fn parse(text: &str) -> Option<Self> {
                parse(text).map(Self)
            }
        }

        impl From<Uuid> for $name {
            fn from(bits: Uuid) -> Self {
                Self(bits)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.simple().fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.simple().fmt(f)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(Self::parse(&String::deserialize(deserializer)?).unwrap_or_default())
            }
        }
    )+};
}

hub_ids! {
    /// Names an identity.
    AgentId,
    /// Names a channel.
    ChannelId,
    /// Names an envelope. Within a channel, these sort in log order.
    EnvelopeId,
    /// Names a connection.
    EndpointId
}

fn parse(text: &str) -> Option<Uuid> {
    let shaped = text.len() == 32 && !text.bytes().any(|byte| byte.is_ascii_uppercase());
    Uuid::try_parse(text).ok().filter(|_| shaped)
}

/// Names a task: a letter or digit, then up to 127 of those, `.`, `_` or `-`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TaskId(String);

impl TaskId {
    /// The id, as given.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TaskId {
    type Error = HubError;

    fn try_from(text: String) -> Result<Self, HubError> {
        let valid = text.len() <= 128
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let hint = "invalid task id, expected [A-Za-z0-9][A-Za-z0-9._-]{0,127}";
        valid.then_some(Self(text)).ok_or_else(|| HubError::protocol(hint))
    }
}

impl FromStr for TaskId {
    type Err = HubError;

    fn from_str(text: &str) -> Result<Self, HubError> {
        text.to_owned().try_into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        let text = "0123456789abcdef0123456789abcdef";
        assert_eq!(AgentId::parse(text).unwrap().to_string(), text);
        for other in [&text.to_uppercase(), &text[1..], "01234567-89ab-cdef-0123-456789abcdef"] {
            assert_eq!(AgentId::parse(other), None);
        }
    }

    #[test]
    fn a_task_id_is_short_and_plain() {
        for good in ["a", "9._-", &"a".repeat(128)] {
            assert_eq!(good.parse::<TaskId>().unwrap().as_str(), good);
        }
        for bad in ["", ".a", "a b", "a\n", "é", &"a".repeat(129)] {
            assert!(bad.parse::<TaskId>().is_err(), "{bad:?}");
        }
    }
}
