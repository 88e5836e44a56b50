//! Whom an identity talks to, and its limits. Zero turns a limit off.
#![expect(missing_docs, reason = "the fields are the protocol's, which docs/hub.md describes")]

use glob::Pattern;
use serde::{Deserialize, Serialize};

use super::time::Ttl;
use crate::hub::HubError;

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

/// Case-sensitive globs over a whole name: `*`, `?`, `[ab]` and `[!ab]`. The default is `*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// Whether any of the globs matches.
    pub fn matches(&self, name: &str) -> bool {
        let fits = |glob: &String| glob == "*" || compile(glob).is_some_and(|it| it.matches(name));
        self.0.iter().any(fits)
    }
}

impl Default for Patterns {
    fn default() -> Self {
        Self(vec!["*".into()])
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = HubError;

    fn try_from(globs: Vec<String>) -> Result<Self, HubError> {
        let valid = globs.iter().all(|glob| glob == "*" || compile(glob).is_some());
        let hint = "invalid pattern, expected a glob of up to 1024 bytes with every [ closed";
        valid.then_some(Self(globs)).ok_or_else(|| HubError::protocol(hint))
    }
}

fn compile(glob: &str) -> Option<Pattern> {
    // Names are not paths, so `**` means no more than `*`.
    let mut chars: Vec<char> = (glob.len() <= 1024).then(|| glob.chars().collect())?;
    chars.dedup_by(|next, last| (*last, *next) == ('*', '*'));
    Pattern::new(&String::from_iter(chars)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_glob_covers_the_whole_name_in_its_case() {
        for (glob, matched, unmatched) in [
            ("b?b", "bob", "bobs"),
            ("a**z", "a/.z", "Az"),
            ("[ab]x", "bx", "cx"),
            ("[!ab]x", "cx", "ax"),
            ("{a,b}", "{a,b}", "a"),
        ] {
            let patterns = Patterns::try_from(vec![glob.into()]).unwrap();
            assert!(patterns.matches(matched) && !patterns.matches(unmatched), "{glob}");
        }
        assert!(Patterns::try_from(vec!["[a".into()]).is_err());
    }

    #[test]
    fn a_misspelt_limit_is_refused() {
        assert!(from_value::<Rule>(json!({"limits": {"rate": {"per_minute": 1}}})).is_ok());
        assert!(from_value::<Rule>(json!({"limits": {"rate": {"per_min": 1}}})).is_err());
    }
}
