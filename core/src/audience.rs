//! Groups, and the matches by which a configuration names people.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::principal::{Name, Principal};

/// The groups that a credential names. They are never part of an owner key, and mean nothing
/// outside their tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Groups(Arc<[Name]>);

impl Groups {
    /// Each once, in order.
    pub fn names(&self) -> &[Name] {
        &self.0
    }
}

impl FromIterator<Name> for Groups {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self(BTreeSet::from_iter(names).into_iter().collect())
    }
}

/// Those of whom all that it gives is true. So one with no actor fits her actors too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Match {
    /// `default` unless given, and `*` is any.
    pub tenant: Option<Name>,
    /// A group that she is in.
    pub group: Option<Name>,
    /// Who she is.
    pub subject: Option<Name>,
    /// Who acts for her.
    pub actor: Option<Name>,
}

impl Match {
    fn fits(&self, who: &Principal, groups: &Groups) -> bool {
        self.takes_tenant(who.tenant().as_str())
            && self.group.as_ref().is_none_or(|group| groups.0.contains(group))
            && self.subject.as_ref().is_none_or(|subject| subject == who.subject())
            && self.actor.as_ref().is_none_or(|actor| Some(actor) == who.actor())
    }

    fn covers(&self, other: &Self) -> bool {
        let parts = [
            (&self.group, &other.group),
            (&self.subject, &other.subject),
            (&self.actor, &other.actor),
        ];
        self.takes_tenant(other.tenant())
            && parts.iter().all(|(own, others)| own.is_none() || own == others)
    }

    fn takes_tenant(&self, tenant: &str) -> bool {
        ["*", tenant].contains(&self.tenant())
    }

    fn tenant(&self) -> &str {
        self.tenant.as_ref().map_or("default", Name::as_str)
    }
}

/// Whom a setting is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Everyone, in every tenant.
    Everyone,
    /// Whoever one of these fits.
    Only(Vec<Match>),
}

impl Audience {
    /// No one.
    pub const NOBODY: Self = Self::Only(Vec::new());

    /// Whether it has this principal, who is in these groups.
    pub fn includes(&self, who: &Principal, groups: &Groups) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(matches) => matches.iter().any(|it| it.fits(who, groups)),
        }
    }

    /// Whether it has everyone whom `other` could have.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Everyone, _) => true,
            (Self::Only(_), Self::Everyone) => self
                .covers(&Self::Only(vec![Match { tenant: "*".parse().ok(), ..Match::default() }])),
            (Self::Only(own), Self::Only(others)) => {
                others.iter().all(|other| own.iter().any(|it| it.covers(other)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn only(matches: Value) -> Audience {
        Audience::Only(from_value(matches).unwrap())
    }

    #[test]
    fn all_that_a_match_gives_must_fit() {
        let who = |tenant: &str, actor: Option<&str>| -> Principal {
            from_value(json!({ "tenant": tenant, "subject": "ann", "actor": actor })).unwrap()
        };
        let callers = [who("default", None), who("default", Some("bot")), who("acme", None)];
        let groups = from_value(json!(["finance"])).unwrap();
        for (given, expected) in [
            (json!({}), [true, true, false]),
            (json!({ "group": "finance" }), [true, true, false]),
            (json!({ "group": "Finance" }), [false; 3]),
            (json!({ "group": "finance", "subject": "anna" }), [false; 3]),
            (json!({ "subject": "ann", "actor": "bot" }), [false, true, false]),
            (json!({ "tenant": "acme", "group": "finance" }), [false, false, true]),
            (json!({ "tenant": "*", "subject": "ann" }), [true; 3]),
        ] {
            let audience = only(json!([given]));
            assert_eq!(
                callers.each_ref().map(|it| audience.includes(it, &groups)),
                expected,
                "{given}"
            );
        }
        assert!(!Audience::NOBODY.includes(&callers[0], &groups));
    }

    #[test]
    fn a_wider_audience_covers_a_narrower() {
        let widening = [
            only(json!([{ "group": "a", "subject": "ann" }])),
            only(json!([{ "group": "a" }])),
            only(json!([{ "group": "b" }, { "group": "a" }])),
            only(json!([{}])),
            Audience::Everyone,
        ];
        for pair in widening.windows(2) {
            assert!(pair[1].covers(&pair[0]) && !pair[0].covers(&pair[1]), "{pair:?}");
        }
        assert!(only(json!([{ "tenant": "*" }])).covers(&Audience::Everyone));
    }
}
