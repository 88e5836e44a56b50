//! The hub's channels, and their logs.

use super::{
    Link, Model, Reader, Secret,
    hub::{Answer, BREACH, DENIED, NOT_FOUND, Owed},
    ok,
};
use crate::story::{Label, Name, Op, Restriction, Who};

pub(crate) struct Channel {
    pub(crate) creator: Who,
    pub(crate) participants: Vec<Label>,
    /// The invitees that have yet to accept.
    pub(crate) awaited: Vec<Label>,
    pub(crate) ended: bool,
    /// The connection whose `create_channel` has yet to be answered.
    pub(super) opener: Option<Link>,
    posts: Vec<Post>,
    pub(super) log: Vec<Logged>,
    /// What the resident agent has been asked here.
    pub(super) answers: Vec<Label>,
}

struct Post {
    label: Label,
    sender: Label,
    /// Whether it used the idempotency key.
    keyed: bool,
    cause: Option<Name>,
}

/// An envelope in a log. Those that end a channel are left out, since nothing follows them.
#[derive(Clone, Copy)]
pub(super) enum Logged {
    /// It holds the channel's marker, for the creator and this invitee.
    Invite(Label),
    Post(Label),
    Unmarked,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Notice {
    Invite,
    Opened,
    Post(Label),
    Ended,
}

impl Notice {
    pub(crate) fn post(self) -> Option<Label> {
        if let Self::Post(label) = self { Some(label) } else { None }
    }
}

impl Channel {
    pub(crate) fn has_resident(&self) -> bool {
        self.participants.len() == 1
    }

    pub(crate) fn has_post(&self, label: Label) -> bool {
        self.posts.iter().any(|post| post.label == label)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.awaited.is_empty() && !self.ended
    }
}

impl Model {
    pub(super) fn on_channels(&mut self, step: Label, link: Link, op: &Op) -> Answer {
        let readable = |post: &Label| self.may_read(Reader::Hub(link), *post);
        Ok(match *op {
            Op::Open { by, ref invitees } => return self.open(step, link, by, invitees),
            Op::Consult { by } => return self.consult(step, link, by),
            Op::Ask { by, channel } => return self.ask(step, link, by, channel),
            Op::Accept { by, channel } => return self.accept(link, by, channel),
            Op::Post { by, channel, ref audience, keyed, cause } => {
                let post = Post { label: step, sender: by, keyed, cause: Some(cause) };
                return self.post(link, channel, post, audience.as_deref());
            }
            Op::AskToCancel { by, channel, task, owner } => {
                let post = Post { label: step, sender: by, keyed: false, cause: None };
                return self.ask_to_cancel(link, channel, post, (task, owner));
            }
            Op::GetChannel(label) => self.joined(link, label).map(|_| vec![label])?,
            Op::Close(label) => {
                self.joined(link, label)?;
                self.end_channel(label);
                vec![label]
            }
            Op::ReadLog(label, ref positions) => {
                let Channel { participants, log, .. } = self.joined(link, label)?;
                let is_wanted = |at: &usize| positions.as_ref().is_none_or(|it| it.contains(at));
                let marker = |at: usize| match log[at] {
                    Logged::Invite(to) => {
                        self.holds_any(link, &[participants[0], to]).then_some(label)
                    }
                    Logged::Post(post) => Some(post).filter(readable),
                    Logged::Unmarked => None,
                };
                (0..log.len()).filter(is_wanted).filter_map(marker).collect()
            }
            Op::FindLatest { channel, sender, cause } => {
                let Channel { posts, ended, .. } = self.joined(link, channel)?;
                let latest =
                    posts.iter().rfind(|it| it.sender == sender && it.cause == Some(cause));
                Vec::from_iter(latest.map(|it| it.label).filter(|it| !ended && readable(it)))
            }
            Op::ListChannels { by, limit } => {
                by.map(|by| self.acting_as(link, by)).transpose()?;
                let mut listed = Vec::from_iter(self.channels.keys().copied());
                listed.retain(|label| {
                    let joined = self.joined(link, *label);
                    joined.is_ok_and(|it| by.is_none_or(|by| it.participants.contains(&by)))
                });
                listed.sort_by_key(|label| self.channels[label].ended);
                listed.truncate(limit.unwrap_or(usize::MAX));
                listed
            }
            Op::CanSend { by, channel, turn } => {
                self.acting_as(link, by)?;
                // Nobody takes a turn in a story, so the first is still the creator's.
                let admits = |it: &Channel| !it.ended && (!turn || it.participants[0] == by);
                Vec::from_iter(self.seated(link, by, channel).is_ok_and(admits).then_some(step))
            }
            Op::ReportFailure { by, channel } => {
                self.acting_as(link, by)?;
                self.seated(link, by, channel).map(|_| vec![])?
            }
            _ => return self.on_tasks(step, link, op),
        })
    }

    pub(super) fn open(
        &mut self,
        step: Label,
        link: Link,
        by: Label,
        invitees: &[Label],
    ) -> Answer {
        let creator = self.acting_as(link, by)?.owner;
        let is_listed =
            |it| self.identities.get(it).is_some_and(|it| it.owner.tenant == creator.tenant);
        invitees.iter().all(is_listed).then_some(()).ok_or(NOT_FOUND)?;
        self.rules_allow_channel(by, invitees).then_some(()).ok_or(DENIED)?;
        let (participants, awaited) = ([&[by], invitees].concat(), invitees.to_vec());
        self.secrets.insert(step, Secret::Channel(link));
        let (ended, opener, (posts, answers)) = (false, Some(link), Default::default());
        let log = invitees.iter().copied().map(Logged::Invite).collect();
        self.channels.insert(
            step,
            Channel { creator, participants, awaited, ended, opener, posts, log, answers },
        );
        self.owe(invitees, step, Notice::Invite);
        Ok(Vec::new())
    }

    fn rules_allow_channel(&self, by: Label, invitees: &[Label]) -> bool {
        let creator = &self.identities[&by];
        creator.restriction != Some(Restriction::OpensNothing)
            && invitees.iter().map(|it| &self.identities[it]).all(|invitee| {
                invitee.restriction != Some(Restriction::JoinsNothing)
                    && creator.may_address(invitee)
                    && invitee.hears(creator)
            })
    }

    /// A rule has no say over a post to everyone.
    fn check_audience(&self, by: Label, audience: &[Label]) -> Result<(), &'static str> {
        let mut listed = audience.iter().filter_map(|it| self.identities.get(it));
        listed.all(|it| self.identities[&by].may_address(it)).then_some(()).ok_or(DENIED)
    }

    fn accept(&mut self, link: Link, by: Label, label: Label) -> Answer {
        self.acting_as(link, by)?;
        let channel = self.channel(link, label)?;
        (channel.participants.contains(&by) && !channel.ended).then_some(()).ok_or(BREACH)?;
        let channel = self.channels.get_mut(&label).unwrap();
        let is_last = channel.awaited == [by];
        channel.awaited.retain(|invitee| *invitee != by);
        channel.log.push(Logged::Unmarked);
        if is_last {
            self.announce(label, Notice::Opened, ok([label]));
        }
        Ok(Vec::new())
    }

    fn post(&mut self, link: Link, label: Label, post: Post, audience: Option<&[Label]>) -> Answer {
        let by = post.sender;
        self.acting_as(link, by)?;
        let channel = self.channel(link, label)?;
        if post.keyed && channel.posts.iter().any(|it| it.sender == by && it.keyed) {
            return Ok(Vec::new());
        }
        let others = || channel.participants.iter().copied().filter(|it| *it != by).collect();
        let mut recipients = audience.map_or_else(others, <[Label]>::to_vec);
        recipients.sort();
        recipients.dedup();
        let is_inside = recipients.iter().chain([&by]).all(|it| channel.participants.contains(it));
        (is_inside && channel.is_open()).then_some(()).ok_or(BREACH)?;
        self.check_audience(by, audience.unwrap_or_default())?;
        self.append(label, post, &recipients);
        Ok(Vec::new())
    }

    /// A participant may ask anything of any other. An outsider must name a live task of this
    /// channel and its owner, and may do so once.
    fn ask_to_cancel(
        &mut self,
        link: Link,
        label: Label,
        post: Post,
        (task, owner): (Name, Label),
    ) -> Answer {
        let (by, id) = (post.sender, (link.0.tenant, task));
        self.acting_as(link, by)?;
        let channel = self.channel(link, label)?;
        (channel.participants.contains(&owner) && !channel.ended).then_some(()).ok_or(BREACH)?;
        let is_outsider = !channel.participants.contains(&by);
        let fits = self.hub_tasks.get(&id).is_some_and(|it| {
            (channel.is_open() && it.is_live() && !it.cancel_askers.contains(&by))
                && (it.channel == Some(label) && it.keepers == [owner])
        });
        (fits || !is_outsider).then_some(()).ok_or(BREACH)?;
        self.check_audience(by, &[owner])?;
        if is_outsider {
            self.hub_tasks.get_mut(&id).unwrap().cancel_askers.insert(by);
        }
        self.append(label, post, &[owner]);
        Ok(Vec::new())
    }

    fn append(&mut self, label: Label, post: Post, recipients: &[Label]) {
        let mut hearers = recipients.to_vec();
        let author = &self.identities[&post.sender];
        hearers.retain(|it| self.identities.get(it).is_some_and(|it| it.hears(author)));
        let (channel, step) = (self.channels.get_mut(&label).unwrap(), post.label);
        let sender = Some(post.sender).filter(|it| channel.participants.contains(it));
        self.secrets.insert(step, Secret::Among([recipients, sender.as_slice()].concat()));
        channel.posts.push(post);
        channel.log.push(Logged::Post(step));
        self.owe(&hearers, label, Notice::Post(step));
    }

    pub(super) fn expire_channels(&mut self) {
        Vec::from_iter(self.channels.keys().copied())
            .into_iter()
            .for_each(|it| self.end_channel(it));
    }

    fn end_channel(&mut self, label: Label) {
        if !std::mem::replace(&mut self.channels.get_mut(&label).unwrap().ended, true) {
            self.announce(label, Notice::Ended, BREACH.into());
        }
    }

    /// Tells every participant, and answers `create_channel` if it is still waiting.
    pub(super) fn announce(&mut self, label: Label, notice: Notice, answer: String) {
        let channel = self.channels.get_mut(&label).unwrap();
        channel.log.extend((notice == Notice::Opened).then_some(Logged::Unmarked));
        let (participants, opener) = (channel.participants.clone(), channel.opener.take());
        self.owe(&participants, label, notice);
        if let Some(opener) = opener {
            self.tell(Reader::Hub(opener), label, answer);
        }
    }

    pub(super) fn owe(&mut self, recipients: &[Label], channel: Label, notice: Notice) {
        for recipient in recipients {
            let Some(identity) = self.identities.get_mut(recipient) else { continue };
            identity.owed.push(Owed { channel, notice, since: self.now });
            self.notify(*recipient, channel, notice);
        }
    }

    pub(super) fn channel(&self, link: Link, label: Label) -> Result<&Channel, &'static str> {
        self.channels.get(&label).filter(|it| it.creator.tenant == link.0.tenant).ok_or(NOT_FOUND)
    }

    /// A channel that some identity of this connection takes part in.
    pub(super) fn joined(&self, link: Link, label: Label) -> Result<&Channel, &'static str> {
        let channel = self.channel(link, label)?;
        self.holds_any(link, &channel.participants).then_some(channel).ok_or(DENIED)
    }

    /// The channel, sender and cause of a post of which this connection may have only a stub.
    pub(crate) fn hidden_post(&self, link: Link) -> Option<(Label, Label, Name)> {
        let mut joined =
            self.channels.iter().filter(|(label, _)| self.joined(link, **label).is_ok());
        joined.find_map(|(label, channel)| {
            let is_hidden =
                |it: &&Post| !channel.ended && !self.may_read(Reader::Hub(link), it.label);
            let post = channel.posts.iter().rfind(is_hidden)?;
            Some((*label, post.sender, post.cause?))
        })
    }

    /// A channel that this identity takes part in.
    pub(super) fn seated(
        &self,
        link: Link,
        by: Label,
        label: Label,
    ) -> Result<&Channel, &'static str> {
        Some(self.channel(link, label)?).filter(|it| it.participants.contains(&by)).ok_or(DENIED)
    }
}
