//! One atomic step in a channel's life: what is appended, and who is owed it.

use std::sync::Arc;

use super::{Stamp, channel::ChannelRecord, member::Member, task::TaskRecord};
use crate::{
    hub::{
        AgentId, ChannelState, EndpointId, Envelope, EnvelopeId, HubError, Object, event,
        records::size::{MAX_RECORD, measure},
    },
    principal::Name,
};

/// With its knobs, labels and close reason. Every post reads the channel, and lists hold many.
pub(super) const MAX_CHANNEL: usize = 512 << 10;

/// What a store must write, all or nothing.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Step {
    /// The channel as it now is.
    pub channel: ChannelRecord,
    /// The members that were given, with their tallies moved.
    pub members: Vec<Member>,
    /// What to append to the log.
    pub entries: Vec<Entry>,
    /// A task that changed.
    pub task: Option<TaskRecord>,
    /// Whether this step ended the channel. If so, each of its live tasks is to be
    /// [abandoned](TaskRecord::abandon) too.
    pub ends: bool,
    /// The id that answers a post.
    pub(in crate::hub) posted: EnvelopeId,
    pub(in crate::hub) ends_handshake: bool,
    pub(in crate::hub) fell_silent: bool,
    pub(super) stamp: Stamp,
}

/// An envelope with its place in a log, or in an inbox.
#[derive(Clone, Debug)]
pub struct Placed {
    /// Its position in the log, or its number in the inbox.
    pub place: u64,
    /// The envelope, whole.
    pub envelope: Arc<Envelope>,
    /// Its length as JSON.
    pub size: usize,
}

impl Placed {
    /// The same envelope at another place.
    #[must_use]
    pub fn at(&self, place: u64) -> Self {
        Self { place, ..self.clone() }
    }
}

/// An envelope to be appended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The envelope, and its position in the log.
    pub logged: Placed,
    /// The person behind its sender, which outlives the sender's registration.
    pub author: Option<Name>,
    /// Who is owed it.
    pub owed: Vec<Owed>,
}

/// One recipient's claim to an envelope, which stands until it acknowledges.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Owed {
    /// Who is owed.
    pub recipient: AgentId,
    /// The envelope's number in that identity's inbox.
    pub number: u64,
    pub(in crate::hub) endpoint: Option<EndpointId>,
}

impl Step {
    /// A step that changes nothing yet.
    pub(super) fn resume(
        channel: Option<ChannelRecord>,
        members: Vec<Member>,
        stamp: Stamp,
    ) -> Result<Self, HubError> {
        Ok(Self {
            channel: channel.ok_or_else(|| HubError::unknown("channel"))?,
            members,
            entries: Vec::new(),
            task: None,
            ends: false,
            posted: EnvelopeId::default(),
            ends_handshake: false,
            fell_silent: false,
            stamp,
        })
    }

    /// Gives the envelope its id and time, logs it, and owes it to those that `is_owed` picks.
    pub(super) fn append(
        &mut self,
        mut envelope: Envelope,
        is_owed: impl Fn(&Member) -> bool,
    ) -> Result<EnvelopeId, HubError> {
        let course = &mut self.channel.course;
        envelope.envelope_id = self.stamp.id_after(course.last_id);
        envelope.created_at = self.stamp.now;
        let size = measure("envelope", &envelope, MAX_RECORD)?;
        let sender = self.members.iter().find(|member| member.id == envelope.sender_id);
        let author = sender.map(|sender| sender.owner.subject().clone());
        let owe = |member: &mut Member| {
            member.tally.inbox_end += 1;
            member.tally.pending += u64::from(envelope.is_content());
            Owed { recipient: member.id, number: member.tally.inbox_end, endpoint: member.endpoint }
        };
        let owed = self.members.iter_mut().filter(|member| is_owed(member)).map(owe).collect();
        course.last_id = envelope.envelope_id;
        let logged = Placed { place: course.length, envelope: Arc::new(envelope), size };
        course.length += 1;
        self.entries.push(Entry { logged, author, owed });
        Ok(course.last_id)
    }

    /// Appends one of the hub's own envelopes, which go in the creator's name and bypass rules.
    pub(super) fn announce(
        &mut self,
        event_type: &str,
        audience: &[AgentId],
        mut data: Object,
    ) -> Result<(), HubError> {
        let (id, creator) = (self.channel.id(), self.channel.creator());
        data.insert("channel_id".into(), id.to_string().into());
        let envelope = Envelope::new(id, creator, event_type, data).to(audience.iter().copied());
        self.append(envelope, |member| audience.contains(&member.id)).map(drop)
    }

    pub(super) fn activate(&mut self) -> Result<(), HubError> {
        self.channel.course.state = ChannelState::Active;
        self.channel.course.opened = true;
        self.ends_handshake = true;
        let terms = self.channel.terms.clone();
        self.announce(event::OPENED, &terms.participants, Object::new())
    }

    /// Ends the channel, unless it has ended already.
    pub(super) fn end(&mut self, state: ChannelState, reason: &str) -> Result<(), HubError> {
        if self.channel.ended_at().is_some() {
            return Ok(());
        }
        let course = &mut self.channel.course;
        (self.ends, self.ends_handshake) = (true, course.state == ChannelState::Pending);
        (course.state, course.close_reason) = (state, reason.to_owned());
        (course.closed_at, course.speaker, course.due_at) = (Some(self.stamp.now.0), None, None);
        // The hub's own reasons are short, and nothing may stop it from ending a channel.
        if reason.len() > 64 {
            measure("channel, with that close reason,", &self.channel.view(), MAX_CHANNEL)?;
        }
        let event_type =
            if state == ChannelState::Expired { event::EXPIRED } else { event::CLOSED };
        let (terms, data) = (self.channel.terms.clone(), [("reason".into(), reason.into())]);
        self.announce(event_type, &terms.participants, Object::from_iter(data))
    }

    /// Brings the channel's next sweep forward, if this step made an earlier deadline.
    pub(super) fn scheduled(mut self) -> Self {
        let next = self.channel.next_deadline().map(|(at, _)| at);
        self.channel.course.due_at = next.into_iter().chain(self.channel.due_at()).min();
        self
    }
}
