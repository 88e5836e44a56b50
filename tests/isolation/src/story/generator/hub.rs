//! Steps at the hub.

use super::Author;
use crate::{
    model::Link,
    story::{Act, Entry, Label, Name, Op, Replay, Who},
};

const NAMES: [Name; 6] = ["scout", "Scout", "scout2", "sc%", "sc_ut", "ann"];
const TASKS: [Name; 3] = ["job", "Job", "job2"];
const CAUSES: [Name; 4] = ["same", "same", "same", "Same"];
const EVENTS: [Name; 3] = ["mirror_failed", "mirror_failed", "completed"];
const ENTRIES: [Entry; 5] =
    [Entry::Passport, Entry::Name, Entry::Resume, Entry::Rule, Entry::Skill];

impl Author<'_, '_> {
    pub(super) fn hub(&mut self) -> Option<(Who, Act)> {
        let is_early = self.model.identities.len() < 4 && self.dice.percent(50);
        let ((who, number), op) = match self.dice.below(114) {
            roll if roll < 3 || is_early => {
                let (name, human) = (self.dice.pick(NAMES), self.dice.percent(30));
                (self.any_link(), Op::Register { name, claim: self.claim(), human })
            }
            0..11 => self.hello()?,
            11..23 => self.about_an_identity()?,
            23..29 => self.open()?,
            29..45 => self.accept()?,
            45..59 => self.post()?,
            59..64 => self.consult()?,
            64..69 => self.receipt()?,
            69..84 => self.about_a_channel()?,
            84..100 => self.about_a_task()?,
            100..107 => self.list_tasks()?,
            _ => self.ask_to_cancel()?,
        };
        Some((who, Act::Hub(number, op)))
    }

    fn hello(&mut self) -> Option<(Link, Op)> {
        let any = self.dice.percent(50);
        let identities = self.model.identities.values();
        let identity = self.dice.one_of(identities.filter(|it| any || it.link.is_none()))?;
        let link = (self.around(identity.owner), self.dice.below(2));
        let posts = identity.owed.iter().filter_map(|owed| owed.notice.post());
        let some = self.dice.maybe(35, posts).map_or(Replay::All, Replay::After);
        let (claim, replay) = (self.claim(), self.dice.pick([some, some, some, Replay::Nothing]));
        Some((link, Op::Hello { name: identity.name, claim, replay }))
    }

    fn about_an_identity(&mut self) -> Option<(Link, Op)> {
        let by = self.identity()?;
        let op = match self.dice.below(18) {
            0 => Op::Unregister { by },
            1 => Op::HangUp,
            2 => Op::SetResume { by },
            3 => Op::SetSkill { by },
            4 => Op::SetRule { by, restriction: self.restriction() },
            5 => Op::PendingTurns { by },
            6 => Op::FireEvent { by, task: self.dice.pick(TASKS), kind: self.dice.pick(EVENTS) },
            7 | 8 => Op::ListChannels {
                by: self.dice.percent(50).then_some(by),
                limit: self.dice.maybe(40, 0..3),
            },
            9 => Op::Find(self.dice.pick(NAMES)),
            10..13 => Op::ListAgents(self.agent_filter()),
            _ => Op::LookUp(self.dice.pick(ENTRIES), by),
        };
        Some((self.link_of(by, 50), op))
    }

    fn open(&mut self) -> Option<(Link, Op)> {
        let by = self.identity()?;
        let mut invitees = vec![self.identity()?, self.identity()?, self.identity()?];
        invitees.sort();
        invitees.dedup();
        invitees.retain(|invitee| *invitee != by);
        (!invitees.is_empty()).then(|| (self.link_of(by, 85), Op::Open { by, invitees }))
    }

    fn accept(&mut self) -> Option<(Link, Op)> {
        let live = self.model.channels.iter().filter(|(_, channel)| !channel.ended);
        let awaited = live.flat_map(|(label, it)| it.awaited.iter().map(|by| (*label, *by)));
        let (channel, by) = self.dice.one_of(awaited)?;
        let by = if self.dice.percent(8) { self.identity()? } else { by };
        Some((self.link_of(by, 90), Op::Accept { by, channel }))
    }

    fn post(&mut self) -> Option<(Link, Op)> {
        let (channel, by) = self.seat(10)?;
        let participants = &self.model.channels[&channel].participants;
        let mut some = participants.clone();
        some.retain(|_| self.dice.percent(45));
        some.extend(self.identity().filter(|_| self.dice.percent(8)));
        let (audience, keyed) = (self.dice.percent(60).then_some(some), self.dice.percent(25));
        let cause = self.dice.pick(CAUSES);
        Some((self.link_of(by, 85), Op::Post { by, channel, audience, keyed, cause }))
    }

    fn consult(&mut self) -> Option<(Link, Op)> {
        let channels = self.model.channels.iter().filter(|(_, it)| it.has_resident());
        let channel = self.dice.one_of(channels).filter(|_| self.dice.percent(75));
        let own = channel.map(|(_, it)| it.participants[0]).filter(|_| self.dice.percent(85));
        let by = own.or_else(|| self.identity())?;
        let op = channel.map_or(Op::Consult { by }, |(&channel, _)| Op::Ask { by, channel });
        Some((self.link_of(by, 85), op))
    }

    fn receipt(&mut self) -> Option<(Link, Op)> {
        let identities = self.model.identities.iter();
        let owed = identities.flat_map(|(by, it)| it.owed.iter().map(|owed| (*by, owed)));
        let posts = owed.filter_map(|(by, owed)| Some((by, owed.channel, owed.notice.post()?)));
        let (by, channel, envelope) = self.dice.one_of(posts)?;
        Some((
            self.link_of(by, 55),
            Op::Receipt { by, channel, envelope, ack: self.dice.percent(85) },
        ))
    }

    fn about_a_channel(&mut self) -> Option<(Link, Op)> {
        let ((channel, by), sender) = (self.seat(40)?, self.identity()?);
        let turn = self.dice.percent(30);
        let op = match self.dice.below(17) {
            0 => Op::Close(channel),
            1 => Op::GetChannel(channel),
            2 => Op::CanSend { by, channel, turn },
            3 => Op::ReportFailure { by, channel },
            14 => {
                return Some((self.link_of(sender, 90), Op::CanSend { by: sender, channel, turn }));
            }
            15 | 16 => {
                return Some((self.link_of(sender, 90), Op::ReportFailure { by: sender, channel }));
            }
            4..8 => Op::FindLatest { channel, sender, cause: self.dice.pick(CAUSES) },
            _ => {
                let since = self.dice.maybe(35, 0..8);
                Op::ReadLog(channel, since.map(|since| since..since + self.dice.below(6)))
            }
        };
        let link = self.link_of(by, 65);
        // A lookup at random seldom meets a post that is not for her.
        Some(match (op, self.model.hidden_post(link)) {
            (Op::FindLatest { .. }, Some((channel, sender, cause))) => {
                (link, Op::FindLatest { channel, sender, cause })
            }
            (op, _) => (link, op),
        })
    }

    fn about_a_task(&mut self) -> Option<(Link, Op)> {
        let (by, task) = (self.identity()?, self.dice.pick(TASKS));
        let channel = self.dice.one_of(self.model.channels.keys().copied());
        let channel = channel.filter(|_| self.dice.percent(60));
        let state = self.dice.maybe(20, ["created", "completed"]);
        let op = match self.dice.below(12) {
            0..3 | 7 => Op::Observe { by, task, channel, state: state.unwrap_or("running") },
            3 => Op::Record { by, task },
            4 => Op::Update(task, state),
            5 | 6 => Op::GetTask(task),
            8 | 9 => Op::Checkpoint(task),
            _ => Op::ReadCheckpoint(task),
        };
        Some((self.link_of(by, 85), op))
    }

    fn list_tasks(&mut self) -> Option<(Link, Op)> {
        let by = self.identity().filter(|_| !self.model.hub_tasks.is_empty())?;
        Some((self.link_of(by, 85), Op::ListTasks(self.hub_task_filter())))
    }

    /// Puts a task in a channel first, if none is in one.
    fn ask_to_cancel(&mut self) -> Option<(Link, Op)> {
        let records = self.model.hub_tasks.iter();
        let placed = records.filter_map(|((_, id), it)| Some((*id, it.channel?, it.keepers[0])));
        let Some((task, channel, owner)) = self.dice.one_of(placed) else {
            let ((channel, by), task) = (self.seat(10)?, self.dice.pick(TASKS));
            let observe = Op::Observe { by, task, channel: Some(channel), state: "running" };
            return Some((self.link_of(by, 90), observe));
        };
        let by = self.identity()?;
        let (task, channel, owner) = match self.dice.below(10) {
            0 => (self.dice.pick(TASKS), channel, owner),
            1 => (task, self.seat(40)?.0, owner),
            2 => (task, channel, self.identity()?),
            _ => (task, channel, owner),
        };
        Some((self.link_of(by, 90), Op::AskToCancel { by, channel, task, owner }))
    }

    /// A channel, which is open but for `chance` in a hundred, and mostly one of its participants.
    fn seat(&mut self, chance: usize) -> Option<(Label, Label)> {
        let any = self.dice.percent(chance);
        let channels = self.model.channels.iter().filter(|(_, channel)| any || channel.is_open());
        let (label, channel) = self.dice.one_of(channels)?;
        let participant = *self.dice.one_of(&channel.participants)?;
        Some((*label, if self.dice.percent(15) { self.identity()? } else { participant }))
    }

    fn identity(&mut self) -> Option<Label> {
        let label = *self.dice.one_of(self.model.identities.keys())?;
        Some(self.or_stale(label))
    }

    /// `chance` times in a hundred, the connection that this identity is bound to.
    fn link_of(&mut self, identity: Label, chance: usize) -> Link {
        let bound = self.model.identities.get(&identity).and_then(|identity| identity.link);
        bound.filter(|_| self.dice.percent(chance)).unwrap_or_else(|| self.any_link())
    }

    fn any_link(&mut self) -> Link {
        (self.anybody(), self.dice.below(2))
    }

    fn claim(&mut self) -> Option<Who> {
        self.dice.percent(12).then(|| self.someone())
    }
}
