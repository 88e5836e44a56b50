//! The reference model: who must hear what, after each step. It uses nothing of partywall's.
//!
//! This page has the access rules. `a2a`, `acp`, `hub` and `console` apply them, one arm to an
//! operation, and `turns` is how a task moves through its session.

mod a2a;
mod acp;
mod bridges;
mod channels;
mod console;
mod hub;
mod hub_tasks;
mod lists;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

pub(crate) use channels::Notice;
pub(crate) use hub::ok;
pub(crate) use turns::{MAX_QUEUED, Session, State, Task};

use crate::story::{Act, Agent, Editor, Event, FAR, FARS_OWNER, Label, Name, RELAYER, Step, Who};

/// An ACP connection.
pub(crate) type Line = (Who, Editor);
/// A hub connection.
pub(crate) type Link = (Who, usize);

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) sessions: BTreeMap<Label, Session>,
    pub(crate) tasks: BTreeMap<Label, Task>,
    pub(crate) editors: BTreeMap<Line, acp::Connection>,
    /// The credentials that each open hub connection has presented.
    links: BTreeMap<Link, BTreeSet<Who>>,
    pub(crate) identities: BTreeMap<Label, hub::Identity>,
    pub(crate) channels: BTreeMap<Label, channels::Channel>,
    /// By tenant and id.
    pub(crate) hub_tasks: BTreeMap<(Name, Name), hub_tasks::Record>,
    secrets: BTreeMap<Label, Secret>,
    /// The `historyLength` of each step that gave one.
    history_lengths: BTreeMap<Label, usize>,
    /// The step being taken, which is the model's only clock.
    now: Label,
    outcome: Outcome,
}

/// All that follows from one step.
#[derive(Default)]
pub(crate) struct Outcome {
    /// What is heard, and nothing else is. Only the order at one ear matters.
    pub(crate) heard: Vec<(Ear, String)>,
    /// The tasks that were made or changed.
    pub(crate) moved: BTreeSet<Label>,
}

pub(crate) type Ear = (Reader, Topic);

/// Wherever bytes leave the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reader {
    Http(Who),
    Editor(Line),
    Hub(Link),
    /// The back end, as it takes this turn.
    Agent(Label),
    /// The receiver of the push configuration that this step set.
    Webhook(Label),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    Step(Label),
    Inbox { identity: Label, channel: Label },
    Connection,
}

/// Who may read a step's marker.
enum Secret {
    /// Whoever reaches its author and, once it is a turn of a session, that session's owner.
    /// If it was put to the hub's resident agent, also the identity that asked.
    Said {
        by: Who,
        session: Option<(Label, Who)>,
    },
    /// A push configuration on this task: its author alone. Its receiver hears of that task alone.
    Hook(Who, Label),
    /// A directory entry: the tenant.
    Listed(Name),
    /// A channel: the connection that asked for it, and wherever a participant is bound.
    Channel(Link),
    /// An envelope: wherever one of these identities is bound.
    Among(Vec<Label>),
    HubTask(Name, Name),
    Checkpoint(Name, Name),
}

/// The one rule: her own things and, for a person, her actors' too.
pub(crate) fn reaches(who: Who, owner: Who) -> bool {
    who == owner || who == owner.person()
}

/// The status with which every door answers a request of hers over HTTP, if it turns her away.
fn refusal(who: Who) -> Option<&'static str> {
    who.is_turned_away().then_some(if who.is_person() { "401" } else { "403" })
}

fn may_approve(who: Who) -> bool {
    who.is_person() || who.actor == Some(RELAYER)
}

impl Model {
    /// `None`, with nothing changed, if the step cannot be taken as things stand.
    pub(crate) fn apply(&mut self, step: &Step) -> Option<Outcome> {
        let Step { label, who, ref act, extras: _ } = *step;
        self.now = label;
        match act {
            Act::A2a(route, call, options) => self.a2a(label, who, route.agent, *call, *options)?,
            Act::Acp(editor, act) => self.acp(label, (who, *editor), *act)?,
            Act::Hub(number, op) => self.hub(label, (who, *number), op)?,
            Act::Console(agent, _, act) => self.console(label, who, agent, *act),
            Act::Revoke => {
                self.cut_requests(who);
                self.sign_editors_out(who);
                self.close_links(who);
            }
            Act::World(Event::Finish(turn)) => self.finish(*turn)?,
            Act::World(Event::TasksExpire) => self.remove_tasks(|task| !task.state.holds_session()),
            Act::World(Event::ChannelsExpire) => self.expire_channels(),
            Act::World(Event::Restart) => {
                self.tasks.values_mut().for_each(|task| task.watchers.clear());
                self.interrupt_turns();
                Vec::from_iter(self.editors.keys().copied())
                    .into_iter()
                    .for_each(|l| self.leave(l));
                Vec::from_iter(self.links.keys().copied()).into_iter().for_each(|l| self.unlink(l));
                self.outcome.heard.clear();
                Vec::from_iter(self.sessions.keys().copied())
                    .into_iter()
                    .for_each(|key| self.advance(key));
            }
        }
        Some(mem::take(&mut self.outcome))
    }

    /// Whether a step's marker may be sent to this reader now.
    pub(crate) fn may_read(&self, reader: Reader, marker: Label) -> bool {
        let Some(secret) = self.secrets.get(&marker) else { return false };
        match (reader, secret) {
            (Reader::Http(who) | Reader::Editor((who, _)), Secret::Said { by, session }) => {
                reaches(who, *by) || session.is_some_and(|(_, owner)| reaches(who, owner))
            }
            (Reader::Agent(turn), Secret::Said { session: Some(of_marker), .. }) => {
                matches!(self.secrets.get(&turn), Some(Secret::Said { session: Some(of_turn), .. })
                    if of_turn == of_marker)
            }
            (Reader::Hub(link), Secret::Said { .. }) => {
                let mut asked_in = self.channels.values().filter(|it| it.answers.contains(&marker));
                asked_in.any(|channel| self.holds_any(link, &channel.participants))
            }
            (Reader::Http(who), Secret::Hook(by, _)) => who == *by,
            (Reader::Webhook(hook), _) => {
                let Some(Secret::Hook(by, task)) = self.secrets.get(&hook) else { return false };
                let is_its = self.tasks.get(task).is_none_or(|it| it.messages.contains(&marker));
                (is_its || marker == hook) && self.may_read(Reader::Http(*by), marker)
            }
            (Reader::Hub((who, _)), Secret::Listed(tenant)) => {
                who.tenant == *tenant && !who.is_turned_away()
            }
            (Reader::Hub(link), Secret::Channel(opener)) => {
                link == *opener || self.joined(link, marker).is_ok()
            }
            (Reader::Hub(link), Secret::Among(identities)) => self.holds_any(link, identities),
            (Reader::Hub(link), Secret::HubTask(tenant, id)) => {
                self.shows(link, &self.hub_tasks[&(*tenant, *id)])
            }
            (Reader::Hub(link), Secret::Checkpoint(tenant, id)) => {
                self.holds_any(link, &self.hub_tasks[&(*tenant, *id)].keepers)
            }
            _ => false,
        }
    }

    /// A task that she may get, list and cancel.
    fn reached_task(&self, who: Who, agent: Agent, label: Label) -> Option<&Task> {
        self.tasks.get(&label).filter(|task| reaches(who, task.owner) && task.agent == agent)
    }

    /// A task that she may also continue, follow and hook.
    fn own_task(&self, who: Who, agent: Agent, label: Label) -> Option<&Task> {
        self.reached_task(who, agent, label).filter(|task| task.owner == who)
    }

    /// A session that she may speak in, load and list.
    fn admits(session: &Session, who: Who, agent: Agent) -> bool {
        reaches(who, session.owner) && session.agent == agent
    }

    /// An agent that has dialled in is there only for its own tenant.
    fn serves(agent: Agent, who: Who) -> bool {
        agent != FAR || who.tenant == FARS_OWNER.tenant
    }

    /// A hub connection acts as, and hears for, the identities that are bound to it.
    fn holds_any(&self, link: Link, identities: &[Label]) -> bool {
        identities.iter().any(|it| self.identities.get(it).is_some_and(|it| it.link == Some(link)))
    }

    fn tell(&mut self, reader: Reader, step: Label, gist: impl Into<String>) {
        self.outcome.heard.push(((reader, Topic::Step(step)), gist.into()));
    }
}
