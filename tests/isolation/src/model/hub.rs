//! The hub's connections and identities. An answer is an error's code, or the markers that it holds.

use std::collections::BTreeSet;

use super::{Link, Model, Notice, Reader, Secret, Topic, reaches, refusal};
use crate::story::{AgentFilter, Entry, Label, NOBODY, Name, Op, Replay, Restriction, Who};

pub(super) const NOT_FOUND: &str = "not_found";
pub(super) const DENIED: &str = "access_denied";
const AUTH_FAILED: &str = "auth_failed";
pub(super) const BREACH: &str = "protocol_error";

pub(super) type Answer = Result<Vec<Label>, &'static str>;

pub(crate) struct Identity {
    pub(crate) name: Name,
    pub(crate) owner: Who,
    pub(crate) link: Option<Link>,
    pub(crate) owed: Vec<Owed>,
    pub(crate) resume: Label,
    skill: Label,
    human: bool,
    pub(crate) restriction: Option<Restriction>,
}

/// An envelope that its recipient has not acknowledged.
#[derive(Clone, Copy)]
pub(crate) struct Owed {
    pub(crate) channel: Label,
    pub(crate) notice: Notice,
    pub(super) since: Label,
}

impl Identity {
    pub(super) fn hears(&self, sender: &Self) -> bool {
        !matches!(self.restriction, Some(Restriction::HearsOnly(name)) if name != sender.name)
    }

    pub(super) fn may_address(&self, other: &Self) -> bool {
        !matches!(self.restriction, Some(Restriction::AddressesOnly(name))
            if name != other.name && self.name != other.name)
    }
}

pub(crate) fn ok(markers: impl IntoIterator<Item = Label>) -> String {
    format!("ok {:?}", BTreeSet::from_iter(markers))
}

impl Model {
    pub(super) fn hub(&mut self, step: Label, link: Link, op: &Op) -> Option<()> {
        // On her first connection a token goes with the upgrade, and on her second in a frame.
        if let Some(status) = refusal(link.0).filter(|_| link.0 != NOBODY && link.1 == 0) {
            self.tell(Reader::Hub(link), step, status);
            return Some(());
        }
        let answer = match (op, link.0.is_turned_away()) {
            (Op::HangUp, _) => return self.links.contains_key(&link).then(|| self.unlink(link)),
            (Op::Register { claim: Some(_), .. } | Op::Hello { claim: Some(_), .. }, true) => {
                return None;
            }
            (&Op::Ask { by, channel }, _) if self.would_go_unanswered(link, by, channel) => {
                return None;
            }
            (Op::Receipt { .. }, true) => Ok(Vec::new()),
            (_, true) => Err(AUTH_FAILED),
            (&Op::Hello { name, replay: Replay::After(post), .. }, _)
                if !self.is_owed(link.0.tenant, name, post) =>
            {
                return None;
            }
            (_, false) => {
                self.links.entry(link).or_default().insert(link.0);
                self.on_identities(step, link, op)
            }
        };
        if !(matches!(op, Op::Open { .. } | Op::Consult { .. }) && answer.is_ok()) {
            self.tell(Reader::Hub(link), step, answer.map_or_else(String::from, ok));
        }
        Some(())
    }

    fn on_identities(&mut self, step: Label, link: Link, op: &Op) -> Answer {
        let tenant = link.0.tenant;
        let listed = |label| self.identities.get(&label).filter(|it| it.owner.tenant == tenant);
        let mut directory = self.identities.keys().copied().filter(|it| listed(*it).is_some());
        match *op {
            Op::ListAgents(filter) => return Ok(self.search(directory, filter)),
            Op::Find(name) => return Ok(Vec::from_iter(self.identity_named(tenant, name))),
            Op::LookUp(entry, label) => {
                return match (entry, directory.find(|it| *it == label).and_then(listed)) {
                    (Entry::Name | Entry::Skill, None) | (Entry::Rule, Some(_)) => Ok(vec![]),
                    (_, None) => Err(NOT_FOUND),
                    (Entry::Passport | Entry::Name, _) => Ok(vec![label]),
                    (Entry::Resume, Some(identity)) => Ok(vec![identity.resume]),
                    (Entry::Skill, Some(identity)) => Ok(vec![identity.skill]),
                };
            }
            Op::Register { name, claim, human } => {
                let (owner, link) = (self.present(link, claim)?, Some(link));
                self.identity_named(tenant, name).map_or(Ok(()), |_| Err(BREACH))?;
                let (owed, resume, skill) = (Vec::new(), step, step);
                self.identities.insert(
                    step,
                    Identity { name, owner, link, owed, resume, skill, human, restriction: None },
                );
                self.secrets.insert(step, Secret::Listed(tenant));
                return Ok(vec![step]);
            }
            Op::Hello { name, claim, replay } => {
                let who = self.present(link, claim)?;
                let label = self.identity_named(tenant, name).ok_or(NOT_FOUND)?;
                let identity = self.identities.get_mut(&label).unwrap();
                reaches(who, identity.owner).then_some(()).ok_or(AUTH_FAILED)?;
                identity.link = Some(link);
                let mut owed = identity.owed.clone();
                owed.retain(|it| match replay {
                    Replay::Nothing => false,
                    Replay::All => true,
                    Replay::After(post) => it.since > post,
                });
                owed.into_iter().for_each(|it| self.notify(label, it.channel, it.notice));
            }
            Op::Unregister { by } => {
                self.acting_as(link, by)?;
                self.identities.remove(&by);
            }
            Op::SetResume { by } | Op::SetSkill { by } => {
                let Identity { resume, skill, .. } = self.acting_as(link, by)?;
                *(if matches!(op, Op::SetSkill { .. }) { skill } else { resume }) = step;
                self.secrets.insert(step, Secret::Listed(tenant));
            }
            Op::SetRule { by, restriction } => self.acting_as(link, by)?.restriction = restriction,
            Op::PendingTurns { by } => {
                self.acting_as(link, by)?;
            }
            Op::FireEvent { by, kind, .. } => {
                self.acting_as(link, by)?;
                (kind == "mirror_failed").then_some(()).ok_or(DENIED)?;
            }
            Op::Receipt { by, channel, envelope, ack } => {
                if ack && let Ok(identity) = self.acting_as(link, by) {
                    identity
                        .owed
                        .retain(|it| (it.channel, it.notice) != (channel, Notice::Post(envelope)));
                }
            }
            _ => return self.on_channels(step, link, op),
        }
        Ok(Vec::new())
    }

    fn search(&self, directory: impl Iterator<Item = Label>, filter: AgentFilter) -> Vec<Label> {
        let AgentFilter { capability, summary, human, by_name, limit } = filter;
        let mut found = Vec::from_iter(directory.filter(|label| {
            let identity = &self.identities[label];
            capability.into_iter().chain(summary).all(|resume| resume == identity.resume)
                && human.is_none_or(|it| it == identity.human)
        }));
        if by_name {
            found.sort_by_key(|label| self.identities[label].name);
        }
        found.truncate(limit.unwrap_or(usize::MAX));
        found
    }

    /// Stories replay only from such a post, since the id of any other may not be known.
    fn is_owed(&self, tenant: Name, name: Name, post: Label) -> bool {
        let identity = self.identity_named(tenant, name).map(|label| &self.identities[&label]);
        identity.is_some_and(|it| it.owed.iter().any(|owed| owed.notice == Notice::Post(post)))
    }

    pub(super) fn notify(&mut self, identity: Label, channel: Label, notice: Notice) {
        let Some(link) = self.identities[&identity].link else { return };
        let ear = (Reader::Hub(link), Topic::Inbox { identity, channel });
        self.outcome.heard.push((ear, format!("{notice:?}")));
    }

    /// Who speaks for a frame. A claim from another tenant never falls back.
    fn present(&mut self, link: Link, claim: Option<Who>) -> Result<Who, &'static str> {
        let who = Some(claim.unwrap_or(link.0)).filter(|who| who.tenant == link.0.tenant);
        self.links.entry(link).or_default().extend(who);
        who.ok_or(AUTH_FAILED)
    }

    /// Every connection that has used her credential is closed with it.
    pub(super) fn close_links(&mut self, who: Who) {
        let used_it = self.links.iter().filter(|(_, credentials)| credentials.contains(&who));
        for link in Vec::from_iter(used_it.map(|(link, _)| *link)) {
            self.unlink(link);
            self.outcome.heard.push(((Reader::Hub(link), Topic::Connection), "closed".into()));
        }
    }

    pub(super) fn unlink(&mut self, link: Link) {
        self.links.remove(&link);
        let bindings = self.identities.values_mut().map(|identity| &mut identity.link);
        let openers = self.channels.values_mut().map(|channel| &mut channel.opener);
        bindings.chain(openers).for_each(|held| _ = held.take_if(|held| *held == link));
    }

    pub(crate) fn identity_named(&self, tenant: Name, name: Name) -> Option<Label> {
        let is_it = |it: &Identity| it.owner.tenant == tenant && it.name == name;
        self.identities.iter().find(|(_, it)| is_it(it)).map(|(label, _)| *label)
    }

    pub(super) fn acting_as(
        &mut self,
        link: Link,
        by: Label,
    ) -> Result<&mut Identity, &'static str> {
        self.identities.get_mut(&by).filter(|it| it.link == Some(link)).ok_or(DENIED)
    }
}
