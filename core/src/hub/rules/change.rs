//! A change to a channel, waiting for the store to supply the facts that decide it.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::{
    Stamp,
    channel::{ChannelRecord, Deadline},
    member::Member,
    opening::Proposal,
    posting,
    screening::{Answers, Question},
    step::Step,
    task::TaskRecord,
};
use crate::Weigh;
use crate::hub::{
    AgentId, ChannelId, ChannelState, EndpointId, Envelope, EnvelopeId, HubError, TaskId, event,
};

/// Something to be done to one channel. A store gathers the [`Facts`] that it asks for, calls
/// [`decide`](Self::decide), and writes the [`Step`].
#[derive(Clone, Debug)]
pub struct Change {
    pub(in crate::hub) channel: ChannelId,
    pub(in crate::hub) action: Action,
    pub(in crate::hub) stamp: Stamp,
    pub(in crate::hub) answers: Arc<Answers>,
}

/// Why a change has no step.
#[derive(Debug)]
pub enum NoStep {
    /// The rules refuse it.
    Refused(HubError),
    /// It depends on costly patterns, which are to be matched while nobody waits.
    Unscreened(Box<Question>),
}

impl From<HubError> for NoStep {
    fn from(refusal: HubError) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Box<Question>> for NoStep {
    fn from(question: Box<Question>) -> Self {
        Self::Unscreened(question)
    }
}

#[derive(Clone, Debug)]
pub(in crate::hub) enum Action {
    Open(Arc<Proposal>),
    Post(Arc<Envelope>, EndpointId),
    Close(String),
    MeetDeadline,
}

/// What a [`Change`] depends on, all of one tenant, and unchanged until its step is written.
#[derive(Debug, Default)]
pub struct Facts {
    /// The channel, if it exists.
    pub channel: Option<ChannelRecord>,
    /// Those of [`Change::involved`] that are registered, each once.
    pub members: Vec<Member>,
    /// The envelope that has [`Change::key`] already.
    pub repeated: Option<EnvelopeId>,
    /// The task that [`Change::task`] names.
    pub task: Option<TaskRecord>,
    /// How many live channels [`Change::creator`] has made. It matters only if its rule caps them.
    pub live_channels: u64,
}

impl Change {
    /// The channel that it changes.
    pub fn channel(&self) -> ChannelId {
        self.channel
    }

    /// The identities that it depends on, given the channel as it is stored.
    pub fn involved(&self, channel: Option<&ChannelRecord>) -> Vec<AgentId> {
        let mut involved = channel.map(ChannelRecord::participants).unwrap_or_default().to_vec();
        match &self.action {
            Action::Open(proposal) => involved.clone_from(&proposal.participants),
            Action::Post(envelope, _) if !involved.contains(&envelope.sender_id) => {
                involved.push(envelope.sender_id);
            }
            _ => {}
        }
        involved
    }

    /// The creator, if it makes a channel.
    pub fn creator(&self) -> Option<AgentId> {
        match &self.action {
            Action::Open(proposal) => Some(proposal.request.creator_id),
            _ => None,
        }
    }

    /// The idempotency key, if it is a post that has one.
    pub fn key(&self) -> Option<Digest> {
        Digest::of_key(self.envelope()?)
    }

    /// The task that it asks to cancel.
    pub fn task(&self) -> Option<&TaskId> {
        let envelope = self.envelope()?;
        envelope.task_id.as_ref().filter(|_| envelope.event_type == event::CANCEL_REQUEST)
    }

    /// About how many bytes of its own it would write.
    pub fn weight(&self) -> usize {
        match &self.action {
            Action::Open(proposal) => proposal.weight(),
            Action::Post(envelope, _) => envelope.weight(),
            Action::Close(reason) => reason.weight(),
            Action::MeetDeadline => 0,
        }
    }

    /// Applies the rules. An error means that nothing is to be written.
    pub fn decide(&self, facts: Facts) -> Result<Step, NoStep> {
        let step = match &self.action {
            Action::Open(proposal) => {
                proposal.open(self.channel, facts, &self.answers, self.stamp)?
            }
            Action::Post(envelope, from) => {
                posting::post(envelope, *from, facts, &self.answers, self.stamp)?
            }
            Action::Close(reason) => {
                let mut step = Step::resume(facts.channel, facts.members, self.stamp)?;
                step.end(ChannelState::Closed, reason)?;
                step
            }
            Action::MeetDeadline => {
                meet_deadline(Step::resume(facts.channel, facts.members, self.stamp)?)?
            }
        };
        Ok(step.scheduled())
    }

    fn envelope(&self) -> Option<&Envelope> {
        match &self.action {
            Action::Post(envelope, _) => Some(envelope),
            _ => None,
        }
    }
}

fn meet_deadline(mut step: Step) -> Result<Step, HubError> {
    let due = step.channel.next_deadline().filter(|(at, _)| *at <= step.stamp.now.0);
    step.channel.course.due_at = None;
    let (state, reason) = match due {
        Some((_, Deadline::Expiry)) => (ChannelState::Expired, "ttl_expired"),
        Some((_, Deadline::Invites)) => (ChannelState::Closed, "invite_timeout"),
        Some((_, Deadline::Acks)) => (ChannelState::Closed, "expectation_violated:acks_within"),
        Some((_, Deadline::Reply)) => (ChannelState::Closed, "expectation_violated:reply_within"),
        Some((_, Deadline::Silence)) => {
            step.channel.course.silent_since = None;
            return Ok(Step { fell_silent: true, ..step });
        }
        None => return Ok(step),
    };
    step.end(state, reason).map(|()| step)
}

/// Stands for a text that one sender used in one channel. Any store can index it, however long
/// the text is and whatever it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub(in crate::hub) fn new(channel: ChannelId, sender: AgentId, text: &str) -> Self {
        let ids = Sha256::new().chain_update(format!("{channel}{sender}"));
        Self(ids.chain_update(text).finalize().into())
    }

    /// Of an envelope's idempotency key.
    pub fn of_key(envelope: &Envelope) -> Option<Self> {
        let key = envelope.idempotency_key.as_deref().filter(|key| !key.is_empty())?;
        Some(Self::new(envelope.channel_id, envelope.sender_id, key))
    }

    /// Of an envelope's causation id.
    pub fn of_cause(envelope: &Envelope) -> Option<Self> {
        Some(Self::new(envelope.channel_id, envelope.sender_id, envelope.causation_id.as_ref()?))
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
