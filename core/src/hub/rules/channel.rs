//! A channel as it is stored, and its deadlines.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    ambient::Timestamp,
    hub::{
        AgentId, Channel, ChannelId, ChannelState, ChannelType, EnvelopeId, Object, Participant,
        PendingTurn, Role, Time,
        records::channel::{ACKS_WITHIN_S, MAX_SILENCE_S, REPLY_WITHIN_S},
    },
};

/// A channel, in two halves so that a post rewrites only the small one.
#[derive(Clone, Debug)]
pub struct ChannelRecord {
    /// What was fixed when it was made.
    pub terms: Arc<Terms>,
    /// What has happened since.
    pub course: Course,
}

/// What never changes about a channel. To a store it is opaque JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct Terms {
    pub(super) id: ChannelId,
    pub(super) kind: ChannelType,
    pub(super) creator: AgentId,
    pub(super) participants: Vec<AgentId>,
    pub(super) created_at: Timestamp,
    pub(super) invites_lapse_at: Timestamp,
    pub(super) expires_at: Option<Timestamp>,
    pub(super) knobs: Object,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) required_acks: Option<i64>,
}

/// Where a channel's log has brought it. To a store it is opaque JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Course {
    pub(super) state: ChannelState,
    pub(super) opened: bool,
    pub(super) pending_acks: Vec<AgentId>,
    pub(super) rejected_by: Vec<AgentId>,
    pub(super) closed_at: Option<Timestamp>,
    pub(super) close_reason: String,
    pub(super) length: u64,
    pub(super) last_id: EnvelopeId,
    pub(super) speaker: Option<AgentId>,
    pub(super) turns: u64,
    pub(super) last_turn: Option<LastTurn>,
    pub(super) context: Arc<Object>,
    /// `None` once the silence has been reported.
    pub(super) silent_since: Option<Timestamp>,
    /// No later than the next deadline. Posts leave it early, so they need not touch its index.
    pub(super) due_at: Option<Timestamp>,
    #[serde(flatten)]
    pub(super) unknown: crate::content::Unknown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct LastTurn {
    pub(super) id: EnvelopeId,
    pub(super) at: Timestamp,
    /// Whether whoever speaks next may read it.
    pub(super) readable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    Expiry,
    Invites,
    Acks,
    Reply,
    Silence,
}

impl ChannelRecord {
    /// Its id.
    pub fn id(&self) -> ChannelId {
        self.terms.id
    }

    /// Who made it.
    pub fn creator(&self) -> AgentId {
        self.terms.creator
    }

    /// Everyone in it, in order. Some may have unregistered since.
    pub fn participants(&self) -> &[AgentId] {
        &self.terms.participants
    }

    /// Who speaks next, if it is live and has turns.
    pub fn speaker(&self) -> Option<AgentId> {
        self.course.speaker
    }

    /// When a sweep should next look at it.
    pub fn due_at(&self) -> Option<Timestamp> {
        self.course.due_at
    }

    /// When it closed or expired.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.course.closed_at
    }

    pub(in crate::hub) fn has(&self, agent: AgentId) -> bool {
        self.participants().contains(&agent)
    }

    pub(in crate::hub) fn length(&self) -> u64 {
        self.course.length
    }

    /// Whether the handshake succeeded, once it is over.
    pub(in crate::hub) fn opened(&self) -> Option<bool> {
        (self.course.state != ChannelState::Pending).then_some(self.course.opened)
    }

    pub(super) fn next_deadline(&self) -> Option<(Timestamp, Deadline)> {
        let (terms, course) = (&self.terms, &self.course);
        let after = |start: Option<Timestamp>, s| Some(start?.plus(Duration::from_secs(s)));
        let invites = (course.state == ChannelState::Pending).then_some(terms.invites_lapse_at);
        let expectation = match (terms.kind, course.state) {
            (_, ChannelState::Closed | ChannelState::Expired) => return None,
            (ChannelType::Consulting, ChannelState::Pending) => {
                (after(Some(terms.created_at), ACKS_WITHIN_S), Deadline::Acks)
            }
            (ChannelType::Consulting, ChannelState::Active) => {
                (after(course.last_turn.map(|turn| turn.at), REPLY_WITHIN_S), Deadline::Reply)
            }
            (ChannelType::Conversation, ChannelState::Active) => {
                (after(course.silent_since, MAX_SILENCE_S), Deadline::Silence)
            }
            _ => (None, Deadline::Silence),
        };
        let all = [(terms.expires_at, Deadline::Expiry), (invites, Deadline::Invites), expectation];
        all.into_iter().filter_map(|(at, deadline)| Some((at?, deadline))).min()
    }

    pub(in crate::hub) fn pending_turn(&self, of: AgentId, now: Time) -> Option<PendingTurn> {
        let last = self.course.last_turn;
        (self.speaker() == Some(of)).then(|| PendingTurn {
            channel_id: self.id(),
            triggering_envelope_id: last.filter(|turn| turn.readable).map(|turn| turn.id),
            expected_at: last.map_or(now, |turn| Time(turn.at)),
        })
    }

    pub(in crate::hub) fn view(&self) -> Channel {
        let (terms, course) = (&self.terms, &self.course);
        let created_at = Time(terms.created_at);
        let guest =
            if terms.participants.len() == 2 { Role::Respondent } else { Role::Participant };
        let participants = terms.participants.iter().enumerate().map(|(order, &agent_id)| {
            let role = if agent_id == terms.creator { Role::Initiator } else { guest };
            Participant { agent_id, role, order, joined_at: created_at }
        });
        Channel {
            channel_id: terms.id,
            manifest: terms.kind.manifest(),
            creator_id: terms.creator,
            participants: participants.collect(),
            state: course.state,
            created_at,
            expires_at: terms.expires_at.map(Time),
            closed_at: course.closed_at.map(Time),
            close_reason: course.close_reason.clone(),
            parent_channel_id: None,
            knobs: terms.knobs.clone(),
            labels: terms.labels.clone(),
            required_acks: terms.required_acks,
            pending_acks: course.pending_acks.clone(),
            rejected_by: course.rejected_by.clone(),
        }
    }
}
