//! The agent `desk` as an identity on the hub. The other bridge is the agent [`FAR`], which at the
//! doors is like any other.
//!
//! [`FAR`]: crate::story::FAR

use super::{
    Link, Model, Notice, Session,
    channels::Logged,
    hub::{Answer, BREACH},
    ok,
};
use crate::story::{AGENTS, Context, Label, Mood};

impl Model {
    /// The resident accepts at once. Nothing can act as it, so the channel's record leaves it out.
    pub(super) fn consult(&mut self, step: Label, link: Link, by: Label) -> Answer {
        self.open(step, link, by, &[])?;
        self.channels.get_mut(&step).unwrap().log = vec![Logged::Invite(by), Logged::Unmarked];
        self.announce(step, Notice::Opened, ok([step]));
        Ok(Vec::new())
    }

    /// Stories put a question only to a resident, and only if it can answer at once.
    pub(super) fn would_go_unanswered(&self, link: Link, by: Label, label: Label) -> bool {
        let asker = self.identities.get(&by).filter(|identity| identity.link == Some(link));
        let (Some(asker), Ok(channel)) = (asker, self.seated(link, by, label)) else {
            return false;
        };
        let is_free =
            |it: &Session| it.queue.is_empty() && Self::admits(it, asker.owner, AGENTS[0]);
        let session = self.session_named(asker.owner, Context::Channel(label));
        !(channel.has_resident() && session.is_none_or(|(_, it)| is_free(it)))
    }

    /// The answer is a task of the asking identity's owner, in the channel's own session.
    pub(super) fn ask(&mut self, step: Label, link: Link, by: Label, label: Label) -> Answer {
        let (owner, context) = (self.acting_as(link, by)?.owner, Context::Channel(label));
        let channel = self.channel(link, label)?;
        (channel.is_open() && channel.participants == [by]).then_some(()).ok_or(BREACH)?;
        let session = self.session_named(owner, context).map_or(step, |(key, _)| key);
        if session == step {
            self.open_session(step, owner, AGENTS[0], context);
        }
        self.enqueue(session, step, step, owner, Mood::Reply);
        self.advance(session);
        let channel = self.channels.get_mut(&label).unwrap();
        channel.answers.push(step);
        // The answer repeats the question's marker.
        channel.log.extend([Logged::Post(step); 2]);
        self.owe(&[by], label, Notice::Post(step));
        Ok(Vec::new())
    }
}
