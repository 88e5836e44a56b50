//! What can happen in a story.
//!
//! Each step has a label. Whatever it makes (a task, a session, an identity, a channel, an
//! envelope) is known by that label, and whatever it says carries the label as a marker. A label
//! that names nothing stands for an id that was never issued, so any part of a story is a story.

mod cast;
mod generator;
mod hub;
mod parameters;
mod shrinking;

use std::fmt;

pub(crate) use cast::{
    ANN, FARS_OWNER, FORMER_ANN, GUESSER, NOBODY, RELAYER, TURNED_AWAY, Who, allowed_actors,
};
pub(crate) use generator::{STEPS, Stories};
pub(crate) use hub::{AgentFilter, Entry, HubTaskFilter, Name, Op, Replay, Restriction};
pub(crate) use parameters::{Cwd, Extras, Options, SessionFilter, TaskFilter, Turns};

#[derive(Clone)]
pub(crate) struct Story(pub(crate) Vec<Step>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label(pub(crate) usize);

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) label: Label,
    pub(crate) who: Who,
    pub(crate) act: Act,
    pub(crate) extras: Option<Extras>,
}

#[derive(Clone, Debug)]
pub(crate) enum Act {
    A2a(Route, Call, Options),
    /// On one of her ACP connections, which opens when it is first used.
    Acp(Editor, Acp),
    /// On one of her hub connections. The number is also that of its replica.
    Hub(usize, Op),
    /// At the console of the replica with this number.
    Console(Agent, usize, Console),
    /// Her credential is withdrawn, and she is given another.
    Revoke,
    World(Event),
}

/// What happens by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// The agent finishes the turn that it was told to [`Work`](Mood::Work) on.
    Finish(Label),
    TasksExpire,
    ChannelsExpire,
    Restart,
}

pub(crate) type Agent = &'static str;
/// The first is also on the hub.
pub(crate) const AGENTS: [Agent; 2] = ["desk", "lab"];
/// An agent that has dialled in to the hub, and only ever replies.
pub(crate) const FAR: Agent = "far";

/// What a message tells the agent to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mood {
    Reply,
    Work,
    Ask,
    Fail,
    /// Ask for an approval, and wait for it in the process.
    Hold,
    /// Ask for an approval, and leave the process.
    Park,
}

pub(crate) const MOODS: [Mood; 6] =
    [Mood::Reply, Mood::Work, Mood::Ask, Mood::Fail, Mood::Hold, Mood::Park];

/// A context id: one that a caller made up, or the one that the server gave to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Context {
    Named(&'static str),
    Of(Label),
    /// Where a channel with the hub's resident agent keeps its turns.
    Channel(Label),
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) agent: Agent,
    pub(crate) binding: Binding,
    pub(crate) replica: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binding {
    V1,
    V03,
    Rest,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Call {
    Send(Say, Target, Wait),
    Get(Label),
    List(TaskFilter),
    Cancel(Label),
    Subscribe(Label),
    /// Subscribe with a `Last-Event-ID` from before the task's first event.
    Resume(Label),
    SetPush(Label),
    GetPush(Label),
    ListPush(Label),
    DeletePush(Label),
    ExtendedCard,
    Card,
    /// The card at the server's root, which a server with several agents does not have.
    DefaultCard,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Say {
    Do(Mood),
    /// The same words under the same message id, whoever sends them.
    Stock,
    /// Yes or no to the approval that this turn asked for.
    Decide(Label, bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Fresh,
    In(Context),
    On(Label),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wait {
    No,
    Block,
    Stream,
}

/// The ACP connections that each principal has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Editor {
    /// A WebSocket to the first replica, with the credential on its upgrade.
    Socket,
    /// A pair of byte streams to the second replica, signed in with `authenticate`.
    Pipe,
    /// A WebSocket to the other agent, signed in with `authenticate`.
    Lab,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Acp {
    Authenticate(Who),
    New,
    Load(Context),
    Resume(Context),
    List(SessionFilter),
    Close(Context),
    Delete(Context),
    Prompt(Mood, Context),
    SetMode(Context),
    SetOption(Context),
    /// Yes or no to the permission request that this prompt led to.
    Permit(Label, bool),
    Cancel(Context),
    CancelRequest(Label),
    HangUp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Console {
    Page,
    Script,
    /// The way back from a service at which she has consented.
    Connected,
    /// Only the first that its stream sends.
    Overview,
    /// With a page token, if any.
    List(Option<Label>),
    Read(Context, Turns),
    Delete(Context),
    Rename(Context),
    /// Of a turn that there never was. The clients' stories retry real ones.
    Retry(Context),
    Send(Mood, Option<Context>),
    Follow(Label),
    Cancel(Label),
    /// Yes or no, on this task, to the approval that this turn asked for.
    Decide {
        task: Label,
        turn: Label,
        approved: bool,
    },
}

impl Label {
    /// The marker of the push configuration that this step sets, which fewer may read than its own.
    pub(crate) fn of_hook(self) -> Self {
        Self(self.0 + 1000)
    }
}

impl Context {
    pub(crate) const NAMES: [&str; 4] = ["plan", "Plan", "plan2", "p_an"];
}

impl Editor {
    pub(crate) fn agent(self) -> Agent {
        AGENTS[usize::from(self == Self::Lab)]
    }
}

impl Story {
    pub(crate) fn only(&self, keep: impl Fn(&Step) -> bool) -> Self {
        Self(self.0.iter().filter(|step| keep(step)).cloned().collect())
    }
}

impl fmt::Debug for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| write!(f, "\n    {step:?}"))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, who, act, extras } = self;
        match act {
            Act::A2a(route, call, options) => {
                write!(f, "{label:?} {who:?}, {route:?}: {call:?}, {options:?}")
            }
            Act::Acp(editor, act) => write!(f, "{label:?} {who:?}, ACP {editor:?}: {act:?}"),
            Act::Hub(number, op) => write!(f, "{label:?} {who:?}, hub {number}: {op:?}"),
            Act::Console(agent, replica, act) => {
                write!(f, "{label:?} {who:?}, console {replica} at {agent}: {act:?}")
            }
            Act::Revoke => write!(f, "{label:?} {who:?} gets a new credential"),
            Act::World(event) => write!(f, "{label:?} {event:?}"),
        }?;
        extras.iter().try_for_each(|extras| write!(f, ", {extras:?}"))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A2A {:?} to {} on replica {}", self.binding, self.agent, self.replica)
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}
