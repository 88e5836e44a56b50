//! The one table of who may do what. `docs/security.md` shows it, and is checked against it.

use crate::{
    audience::{Audience, Groups},
    principal::{Name, Principal},
};

/// How a caller stands to a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// She made it herself.
    OwningPerson,
    /// An actor made it, and is the caller.
    OwningActor,
    /// The same, and the operator trusts that actor to relay the person's answers.
    OwningRelayer,
    /// One of her actors made it.
    PersonOfOwner,
    /// Anyone else: another tenant, another subject, or an actor with what is not its own.
    Stranger,
    /// One of the tenant's operators, at their own routes. At a door she is one of the above.
    Operator,
}

/// What a caller asks to do with a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Get or list a task or a session.
    Read,
    /// Cancel a task.
    Cancel,
    /// Send to a task, follow it, or use its hooks.
    Continue,
    /// Answer a task's approval.
    Approve,
    /// Let a session's agent do something from now on, without asking again.
    GrantAlways,
    /// Open a session, or send in one.
    Speak,
    /// Change a session's mode or an option, either of which can switch asking off.
    Adjust,
    /// Delete a session in which the person has not spoken.
    Delete,
    /// Delete one in which she has.
    DeleteHerWords,
    /// Attach an identity on the hub.
    Attach,
    /// See and manage all of one's own at once, as the console does.
    Oversee,
    /// List, make and remove connections.
    Connect,
    /// See the facts of a tenant's work, stop it, and suspend people.
    Govern,
}

impl Action {
    /// Whether the caller must also be on the agent's access list. Whoever is taken off it can still
    /// read, stop and delete what is hers.
    pub(crate) fn needs_access(self) -> bool {
        use Action::*;
        match self {
            Speak | Adjust | GrantAlways => true,
            Read | Cancel | Continue | Approve | Delete | DeleteHerWords | Attach | Oversee
            | Connect | Govern => false,
        }
    }
}

/// What the table says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It may be done.
    Allow,
    /// It may not, and the caller can be told so.
    Forbid,
    /// The caller is answered as if there were no such thing.
    Absent,
}

impl Relation {
    /// How `caller` stands to what `owner` made.
    pub(crate) fn between(caller: &Principal, owner: &Principal, relayers: &[Name]) -> Self {
        match caller.actor() {
            _ if !caller.reaches(owner) => Self::Stranger,
            None if owner.is_person() => Self::OwningPerson,
            None => Self::PersonOfOwner,
            Some(actor) if relayers.contains(actor) => Self::OwningRelayer,
            Some(_) => Self::OwningActor,
        }
    }

    /// How `caller` stands to her tenant's work as a whole.
    pub(crate) fn to_tenant(caller: &Principal, groups: &Groups, operators: &Audience) -> Self {
        if caller.is_person() && operators.includes(caller, groups) {
            Self::Operator
        } else {
            Self::Stranger
        }
    }
}

/// No arm has a wildcard, so a new relation or action does not compile until each pair is decided.
pub(crate) fn decide(relation: Relation, action: Action) -> Verdict {
    use Action::*;
    use Relation::*;
    match (relation, action) {
        (
            OwningPerson | OwningActor | OwningRelayer | PersonOfOwner,
            Read | Cancel | Speak | Delete | Attach,
        )
        | (OwningPerson | OwningActor | OwningRelayer, Continue)
        | (OwningPerson | OwningRelayer | PersonOfOwner, Approve)
        | (OwningPerson | PersonOfOwner, Adjust | DeleteHerWords | Oversee | Connect)
        | (OwningPerson, GrantAlways)
        | (Operator, Govern) => Verdict::Allow,

        (OwningActor, Approve)
        | (OwningActor | OwningRelayer, Adjust | DeleteHerWords | Oversee | Connect)
        | (OwningActor | OwningRelayer | PersonOfOwner, GrantAlways)
        | (OwningPerson | OwningActor | OwningRelayer | PersonOfOwner | Stranger, Govern) => {
            Verdict::Forbid
        }

        (PersonOfOwner, Continue)
        | (
            Stranger | Operator,
            Read | Cancel | Continue | Approve | GrantAlways | Speak | Adjust | Delete
            | DeleteHerWords | Attach | Oversee | Connect,
        ) => Verdict::Absent,
    }
}

#[cfg(test)]
mod tests {
    use super::{Action::*, Relation::*, *};

    const COLUMNS: [Relation; 6] =
        [OwningPerson, OwningActor, OwningRelayer, PersonOfOwner, Stranger, Operator];
    const ROWS: [Action; 13] = [
        Read,
        Cancel,
        Continue,
        Approve,
        GrantAlways,
        Speak,
        Adjust,
        Delete,
        DeleteHerWords,
        Attach,
        Oversee,
        Connect,
        Govern,
    ];

    fn variants(name: &str) -> usize {
        let body = include_str!("table.rs").split_once(&format!("enum {name} {{")).unwrap().1;
        body.split_once('}')
            .unwrap()
            .0
            .lines()
            .filter(|line| line.ends_with(',') && !line.contains("///"))
            .count()
    }

    #[test]
    fn the_manual_gives_every_verdict_of_the_table() {
        assert_eq!((variants("Relation"), variants("Action")), (COLUMNS.len(), ROWS.len()));
        let manual = include_str!("../../../docs/security.md");
        for action in ROWS {
            let row = manual.lines().find(|line| line.starts_with(&format!("| `{action:?}` |")));
            let shown = Vec::from_iter(
                row.expect("a row").split('|').skip(3).take(COLUMNS.len()).map(str::trim),
            );
            let decided = COLUMNS.map(|relation| match decide(relation, action) {
                Verdict::Allow => "yes",
                Verdict::Forbid => "no",
                Verdict::Absent => "not found",
            });
            assert_eq!(shown, decided, "{action:?}");
        }
    }

    #[test]
    fn each_pair_of_principals_has_the_relation_that_the_manual_names() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let alice = Principal::new(name("alice"));
        let [bot, relay] = ["bot", "relay"].map(|actor| alice.clone().with_actor(name(actor)));
        let everyone = [
            &alice,
            &bot,
            &relay,
            &Principal::new(name("relay")),
            &alice.clone().with_tenant(name("globex")),
        ];
        let expected = [
            [OwningPerson, PersonOfOwner, PersonOfOwner, Stranger, Stranger],
            [Stranger, OwningActor, Stranger, Stranger, Stranger],
            [Stranger, Stranger, OwningRelayer, Stranger, Stranger],
            [Stranger, Stranger, Stranger, OwningPerson, Stranger],
            [Stranger, Stranger, Stranger, Stranger, OwningPerson],
        ];
        let relations =
            |caller| everyone.map(|owner| Relation::between(caller, owner, &[name("relay")]));
        assert_eq!(everyone.map(relations), expected);
    }
}
