//! What people and their applications do. All say the same words, so that conversations can be mistaken
//! for one another.

use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::story::{ANN, Who};

pub(super) const STEPS: usize = 150;

pub(super) const AGENTS: [&str; 2] = ["desk", "desk2"];
pub(super) const TOOL_SERVERS: [&str; 2] = ["crm", "crm2"];
/// The actor that has one key for all its users.
pub(super) const CHAT: &str = "chat";
pub(super) const SETTINGS: &str = ".settings";

const ANNA: Who = Who { subject: "anna", ..ANN };

pub(super) const CAST: [Who; 7] = [
    ANN,
    ANN.via("bot"),
    ANN.via("bot2"),
    ANN.via(CHAT),
    ANNA,
    ANNA.via(CHAT),
    Who { tenant: "acme2", ..ANN },
];

/// The actor that a query or a body names.
pub(super) type For = Option<&'static str>;

/// A `usize` picks one of the conversations so far.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Act {
    /// A completion after this many earlier turns.
    Chat {
        agent: &'static str,
        earlier: u8,
        is_streamed: bool,
    },
    Tool(&'static str, Option<usize>),
    /// An MCP host answers an elicitation that it was never sent, about that conversation's last task.
    Elicited(usize),
    Retry(usize),
    Rename(usize),
    ListAgents,
    PutFile(&'static str, For, &'static str),
    ReadFiles(&'static str, For),
    RemoveFile(&'static str, For, &'static str),
    Connect(&'static str, For),
    Disconnect(&'static str, For),
    ListConnections,
    /// A model calls each tool that she has.
    UseTools,
}

pub(crate) fn stories() -> impl Strategy<Value = Vec<(Who, Act)>> {
    let agent = || prop_oneof![4 => Just(AGENTS[0]), 1 => Just(AGENTS[1])];
    let actor = || option::weighted(0.3, select(vec!["bot", CHAT]));
    let (name, server) = (|| select(vec!["a", "b", SETTINGS]), || select(Vec::from(TOOL_SERVERS)));
    let chat = |(agent, earlier, is_streamed)| Act::Chat { agent, earlier, is_streamed };
    let act = prop_oneof![
        9 => (agent(), 0..3_u8, any::<bool>()).prop_map(chat),
        4 => (agent(), option::weighted(0.8, 0..STEPS)).prop_map(|(agent, at)| Act::Tool(agent, at)),
        2 => (0..STEPS).prop_map(Act::Elicited),
        1 => (0..STEPS).prop_map(Act::Retry),
        1 => (0..STEPS).prop_map(Act::Rename),
        1 => Just(Act::ListAgents),
        3 => (agent(), actor(), name()).prop_map(|(agent, actor, name)| Act::PutFile(agent, actor, name)),
        3 => (agent(), actor()).prop_map(|(agent, actor)| Act::ReadFiles(agent, actor)),
        1 => (agent(), actor(), name()).prop_map(|(agent, actor, name)| Act::RemoveFile(agent, actor, name)),
        3 => (server(), actor()).prop_map(|(server, actor)| Act::Connect(server, actor)),
        1 => (server(), actor()).prop_map(|(server, actor)| Act::Disconnect(server, actor)),
        1 => Just(Act::ListConnections),
        3 => Just(Act::UseTools),
    ];
    // A step that is left out does nothing, so that a failing story can shrink.
    let steps = vec(option::weighted(0.99, (select(Vec::from(CAST)), act)), STEPS);
    steps.prop_map(|steps| steps.into_iter().flatten().collect())
}
