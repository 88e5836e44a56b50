//! What identities' patterns say of one change to a channel.
//!
//! Others wait while a change is decided, so only plain patterns are matched then. A change that
//! meets costly ones comes back as a [`Question`], and is made again with the answers.

use std::collections::{HashMap, HashSet};

use super::member::Member;
use crate::{
    hub::{AgentId, ChannelType, HubError, Rule},
    principal::Name,
};

/// Who acts, on whom, and whose rules have yet to be asked.
#[derive(Debug)]
pub struct Question {
    sender: (AgentId, Name),
    /// The type of the channel, if it is being opened.
    opens: Option<ChannelType>,
    /// Those whom the sender invites, or names as its audience.
    addressed: Vec<(AgentId, Name)>,
    pub(in crate::hub) unasked: Vec<AgentId>,
}

/// The answers of costly rules to one [`Question`].
#[derive(Clone, Debug, Default)]
pub(in crate::hub) struct Answers(pub(in crate::hub) HashMap<AgentId, Answer>);

#[derive(Clone, Debug)]
pub(in crate::hub) struct Answer {
    /// Of the rule that gave it.
    version: u64,
    admits_sender: bool,
    /// Whether it opens a channel of this type if it is the sender, or else accepts one.
    takes_type: bool,
    /// Those of the addressed whom it does not address, if it is the sender.
    excludes: HashSet<AgentId>,
}

impl Question {
    pub(in crate::hub) fn answer(&self, id: AgentId, rule: &Rule) -> Answer {
        let (access, is_sender) = (&rule.access, id == self.sender.0);
        let types = &access.channel_types;
        let types = if is_sender { &types.initiate } else { &types.accept };
        let is_excluded = |(other, name): &&(AgentId, Name)| {
            *other != id && !access.outbound_to.matches(name.as_str())
        };
        let addressed = if is_sender { &self.addressed[..] } else { &[] };
        Answer {
            version: rule.version,
            admits_sender: access.inbound_from.matches(self.sender.1.as_str()),
            takes_type: self.opens.is_none_or(|kind| types.matches(kind.name())),
            excludes: addressed.iter().filter(is_excluded).map(|(other, _)| *other).collect(),
        }
    }
}

/// Every member's answer about one change.
pub(super) struct Screening<'a> {
    question: Question,
    answers: &'a Answers,
}

impl<'a> Screening<'a> {
    /// Fails with the question if a costly rule has not answered it, or has changed since.
    pub(super) fn new(
        sender: &Member,
        members: &[Member],
        opens: Option<ChannelType>,
        is_addressed: impl Fn(AgentId) -> bool,
        answers: &'a Answers,
    ) -> Result<Self, Box<Question>> {
        let is_answered = |member: &&Member| {
            member.rule.is_plain()
                || answers.0.get(&member.id).is_some_and(|it| it.version == member.rule.version)
        };
        let addressed = members.iter().filter(|member| is_addressed(member.id));
        let question = Question {
            sender: (sender.id, sender.name.clone()),
            opens,
            addressed: addressed.map(|member| (member.id, member.name.clone())).collect(),
            unasked: members.iter().filter(|it| !is_answered(it)).map(|it| it.id).collect(),
        };
        if question.unasked.is_empty() {
            Ok(Self { question, answers })
        } else {
            Err(question.into())
        }
    }

    pub(super) fn admits_sender(&self, member: &Member) -> bool {
        self.ask(member, |answer| answer.admits_sender)
    }

    pub(super) fn takes_type(&self, member: &Member) -> bool {
        self.ask(member, |answer| answer.takes_type)
    }

    /// Whether the sender's own rule lets it reach all whom it addresses.
    pub(super) fn check_outbound(&self, sender: &Member) -> Result<(), HubError> {
        let mut addressed = self.question.addressed.iter();
        match self.ask(sender, |answer| addressed.find(|(id, _)| answer.excludes.contains(id))) {
            Some((_, other)) => Err(HubError::denied(format!(
                "The outbound_to of {} excludes {other}.",
                sender.name
            ))),
            None => Ok(()),
        }
    }

    fn ask<T>(&self, member: &Member, read: impl FnOnce(&Answer) -> T) -> T {
        match self.answers.0.get(&member.id).filter(|it| it.version == member.rule.version) {
            Some(answer) => read(answer),
            None => read(&self.question.answer(member.id, &member.rule)),
        }
    }
}
