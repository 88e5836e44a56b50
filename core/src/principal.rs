//! Principals, and the one rule for what each reaches.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

/// A tenant, a subject and optionally an actor.
///
/// The subject is whom the work is for; the actor is an agent presenting the request for them.
/// A principal without an actor is the *person*. The three parts together are also the *owner
/// key* of everything that the principal makes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Principal {
    tenant: Name,
    subject: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    actor: Option<Name>,
}

impl Principal {
    /// A person in the tenant `default`.
    pub fn new(subject: Name) -> Self {
        Self { tenant: Name("default".into()), subject, actor: None }
    }

    /// Whoever runs the process: subject `local` of tenant `default`.
    pub fn local() -> Self {
        Self::new(Name("local".into()))
    }

    /// Moves the principal to a tenant. `None` leaves it where it is.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<Option<Name>>) -> Self {
        Self { tenant: tenant.into().unwrap_or(self.tenant), ..self }
    }

    /// Names the agent that acts for the subject. `None` gives the person.
    #[must_use]
    pub fn with_actor(self, actor: impl Into<Option<Name>>) -> Self {
        Self { actor: actor.into(), ..self }
    }

    /// The organisation. Nothing crosses a tenant.
    pub fn tenant(&self) -> &Name {
        &self.tenant
    }

    /// Whom the work is for.
    pub fn subject(&self) -> &Name {
        &self.subject
    }

    /// The agent acting for the subject, if any.
    pub fn actor(&self) -> Option<&Name> {
        self.actor.as_ref()
    }

    /// Whether the subject is calling for themselves.
    pub fn is_person(&self) -> bool {
        self.actor.is_none()
    }

    /// The person behind this principal.
    pub fn person(&self) -> Self {
        self.clone().with_actor(None)
    }

    /// Whether this principal reaches what `owner` made: its own things and, for a person, her
    /// actors' things too.
    pub fn reaches(&self, owner: &Self) -> bool {
        self.tenant == owner.tenant
            && self.subject == owner.subject
            && (self.is_person() || self.actor == owner.actor)
    }

    /// Stands for its [key](Self::key), which may be too long to index.
    #[doc(hidden)]
    pub fn digest(&self) -> uuid::Uuid {
        crate::ambient::digest(&self.key())
    }

    /// The three parts as one string, joined by U+001F, which no part can contain.
    pub fn key(&self) -> String {
        let actor = self.actor.as_ref().map_or("", Name::as_str);
        [self.tenant.as_str(), self.subject.as_str(), actor].join("\u{1f}")
    }
}

/// One part of a principal: 1 to 256 characters, none of them an ASCII control character.
/// Names are compared whole and exactly.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

/// The text is not a valid [`Name`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a name is 1 to 256 characters, with no control character")]
#[non_exhaustive]
pub struct InvalidName;

impl Name {
    const MAX_CHARS: usize = 256;

    /// The name, exactly as given.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let fits = !text.is_empty() && text.chars().nth(Self::MAX_CHARS).is_none();
        if fits && !text.chars().any(|c| c.is_ascii_control()) {
            Ok(Self(text.into()))
        } else {
            Err(InvalidName)
        }
    }
}

impl TryFrom<String> for Name {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn principal(tenant: &str, subject: &str, actor: Option<&str>) -> Principal {
        Principal::new(subject.parse().unwrap())
            .with_tenant(tenant.parse::<Name>().unwrap())
            .with_actor(actor.map(|name| name.parse().unwrap()))
    }

    #[test]
    fn a_name_is_any_short_text_without_control_characters() {
        for good in ["a", "%_\\:/|@", "auth0|1", &"🦀".repeat(256)] {
            assert_eq!(good.parse::<Name>().unwrap().as_str(), good);
        }
        for bad in ["", "a\0", "a\u{1f}b", "a\n", "\u{7f}", &"a".repeat(257)] {
            assert_eq!(bad.parse::<Name>(), Err(InvalidName), "{bad:?}");
            assert!(serde_json::from_value::<Name>(bad.into()).is_err());
        }
    }

    #[test]
    fn only_the_owner_and_its_person_reach_a_thing() {
        let person = principal("acme", "alice", None);
        let actor = principal("acme", "alice", Some("concierge"));
        assert!(person.reaches(&person) && person.reaches(&actor) && actor.reaches(&actor));
        assert!(!actor.reaches(&person));
        for stranger in [
            principal("acme", "alice", Some("billing")),
            principal("acme", "Alice", None),
            principal("acme", "alic", None),
            principal("acme", "concierge", None),
            principal("acme", "bob", Some("concierge")),
            principal("acme", "bob", Some("alice")),
            principal("globex", "alice", None),
        ] {
            assert!(!stranger.reaches(&person) && !stranger.reaches(&actor), "{stranger:?}");
        }
    }

    #[test]
    fn keys_differ_wherever_the_parts_are_split() {
        let keys = [("ab", "c", None), ("a", "bc", None), ("a", "b", Some("c"))]
            .map(|(tenant, subject, actor)| principal(tenant, subject, actor).key());
        assert!(keys[0] != keys[1] && keys[1] != keys[2] && keys[0] != keys[2]);
    }
}
