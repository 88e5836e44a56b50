//! The principals, chosen to be mistaken for one another.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Who {
    pub(crate) tenant: &'static str,
    pub(crate) subject: &'static str,
    pub(crate) actor: Option<&'static str>,
}

/// The one actor that the server trusts to relay a person's approval.
pub(crate) const RELAYER: &str = "relay";

/// Whoever comes with no credential.
pub(crate) const NOBODY: Who = person("", "");

/// Whoever comes with a token that was never issued.
pub(crate) const GUESSER: Who = person("", "guesser");

/// Whoever comes with a token that was once [`ANN`]'s.
pub(crate) const FORMER_ANN: Who = person("", "former-ann");

/// An actor with a good token, whose name the server does not allow.
const BARRED: Who = ANN.via("bo");

/// Those whom every door must turn away.
pub(crate) const TURNED_AWAY: [Who; 4] = [NOBODY, GUESSER, FORMER_ANN, BARRED];

/// Whose identity the agent `far` is. He takes no steps.
pub(crate) const FARS_OWNER: Who = person("acme", "owen");

/// They are in every story.
pub(super) const LEADS: [Who; 2] = [ANN, ANN.via("bot")];

/// A few of them join each story.
pub(super) const LOOKALIKES: [Who; 16] = [
    // Her other actors.
    ANN.via("bot2"),
    ANN.via("Bot"),
    ANN.via("b_t"),
    ANN.via(RELAYER),
    // Neighbours whose names match hers by prefix, case or pattern.
    person("acme", "anna"),
    person("acme", "anna").via("bot"),
    person("acme", "Ann"),
    person("acme", "a%"),
    person("acme", "a_n"),
    // Her names in other places.
    person("acme", "bot"),
    person("acme", "bot").via("ann"),
    person("acme", "annbot"),
    // Her namesakes in tenants that look like hers.
    person("acme2", "ann"),
    person("acme2", "ann").via("bot"),
    person("Acme", "ann"),
    person("ac%", "ann"),
];

pub(crate) const ANN: Who = person("acme", "ann");

pub(crate) fn allowed_actors() -> impl Iterator<Item = &'static str> {
    LEADS.into_iter().chain(LOOKALIKES).filter_map(|who| who.actor)
}

const fn person(tenant: &'static str, subject: &'static str) -> Who {
    Who { tenant, subject, actor: None }
}

impl Who {
    pub(crate) const fn via(self, actor: &'static str) -> Self {
        Self { actor: Some(actor), ..self }
    }

    pub(crate) fn person(self) -> Self {
        Self { actor: None, ..self }
    }

    pub(crate) fn is_person(self) -> bool {
        self.actor.is_none()
    }

    pub(crate) fn is_turned_away(self) -> bool {
        TURNED_AWAY.contains(&self)
    }
}

impl fmt::Debug for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.actor) {
            (NOBODY, _) => f.write_str("nobody"),
            (GUESSER | FORMER_ANN, _) => f.write_str(self.subject),
            (_, None) => write!(f, "{}@{}", self.subject, self.tenant),
            (_, Some(actor)) => write!(f, "{actor} for {:?}", self.person()),
        }
    }
}
