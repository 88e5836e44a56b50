//! What can be done on the hub.

use std::ops::Range;

use super::{Label, Who};

/// A name on the hub: of an identity, a task, a state or a cause.
pub(crate) type Name = &'static str;

/// `by` is the identity that the caller claims to act as. A `claim` is a credential in the frame.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Register {
        name: Name,
        claim: Option<Who>,
        human: bool,
    },
    Hello {
        name: Name,
        claim: Option<Who>,
        replay: Replay,
    },
    Unregister {
        by: Label,
    },
    HangUp,
    Find(Name),
    ListAgents(AgentFilter),
    LookUp(Entry, Label),
    SetResume {
        by: Label,
    },
    SetSkill {
        by: Label,
    },
    SetRule {
        by: Label,
        restriction: Option<Restriction>,
    },
    PendingTurns {
        by: Label,
    },
    FireEvent {
        by: Label,
        task: Name,
        kind: Name,
    },
    Open {
        by: Label,
        invitees: Vec<Label>,
    },
    Accept {
        by: Label,
        channel: Label,
    },
    Post {
        by: Label,
        channel: Label,
        audience: Option<Vec<Label>>,
        keyed: bool,
        cause: Name,
    },
    /// The one thing that an outsider may post.
    AskToCancel {
        by: Label,
        channel: Label,
        task: Name,
        owner: Label,
    },
    Receipt {
        by: Label,
        channel: Label,
        envelope: Label,
        ack: bool,
    },
    /// Opens a channel with the resident agent.
    Consult {
        by: Label,
    },
    Ask {
        by: Label,
        channel: Label,
    },
    Close(Label),
    GetChannel(Label),
    ReadLog(Label, Option<Range<usize>>),
    FindLatest {
        channel: Label,
        sender: Label,
        cause: Name,
    },
    ListChannels {
        by: Option<Label>,
        limit: Option<usize>,
    },
    CanSend {
        by: Label,
        channel: Label,
        /// Whether it asks about an event that counts as a turn.
        turn: bool,
    },
    ReportFailure {
        by: Label,
        channel: Label,
    },
    Observe {
        by: Label,
        task: Name,
        channel: Option<Label>,
        state: Name,
    },
    Record {
        by: Label,
        task: Name,
    },
    Update(Name, Option<Name>),
    GetTask(Name),
    ListTasks(HubTaskFilter),
    Checkpoint(Name),
    ReadCheckpoint(Name),
}

/// What the directory holds about an identity.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    Passport,
    Name,
    Resume,
    Rule,
    Skill,
}

/// What an identity's rule forbids. A rule that names one identity also names the resident agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Restriction {
    HearsOnly(Name),
    AddressesOnly(Name),
    OpensNothing,
    JoinsNothing,
}

/// Which of the envelopes that an identity is owed it asks to be sent again.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Replay {
    Nothing,
    All,
    After(Label),
}

/// A search of the directory. A label stands for the resume that its step wrote.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AgentFilter {
    pub(crate) capability: Option<Label>,
    pub(crate) summary: Option<Label>,
    pub(crate) human: Option<bool>,
    pub(crate) by_name: bool,
    pub(crate) limit: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HubTaskFilter {
    pub(crate) owner: Option<Label>,
    pub(crate) channel: Option<Label>,
    pub(crate) state: Option<Name>,
    pub(crate) limit: Option<usize>,
}
