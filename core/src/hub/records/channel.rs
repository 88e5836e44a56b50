//! Channels, as participants see them.
#![expect(missing_docs, reason = "the fields are the protocol's, which docs/hub.md describes")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Object,
    ids::{AgentId, ChannelId, EnvelopeId},
    time::{Time, Ttl},
};

/// A request to open a channel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewChannel {
    pub creator_id: AgentId,
    pub manifest_type: String,
    pub manifest_version: Option<i64>,
    /// In speaking order. The creator is put first unless it is listed.
    pub participants: Vec<AgentId>,
    pub required_acks: Option<i64>,
    pub ttl: Option<Ttl>,
    pub knobs: Option<Object>,
    pub intent: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
}

impl NewChannel {
    /// A channel of this type between its creator and the others.
    pub fn new(kind: ChannelType, creator: AgentId, others: impl Into<Vec<AgentId>>) -> Self {
        let (manifest_type, participants) = (kind.name().into(), others.into());
        Self { creator_id: creator, manifest_type, participants, ..Self::default() }
    }
}

/// A channel's participants, terms and state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Channel {
    pub channel_id: ChannelId,
    pub manifest: Manifest,
    pub creator_id: AgentId,
    pub participants: Vec<Participant>,
    pub state: ChannelState,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub closed_at: Option<Time>,
    pub close_reason: String,
    pub parent_channel_id: Option<ChannelId>,
    pub knobs: Object,
    pub labels: BTreeMap<String, String>,
    pub required_acks: Option<i64>,
    pub pending_acks: Vec<AgentId>,
    pub rejected_by: Vec<AgentId>,
}

/// Where a channel is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChannelState {
    #[default]
    Pending,
    Active,
    Closed,
    Expired,
}

/// An identity's place in a channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Participant {
    pub agent_id: AgentId,
    pub role: Role,
    pub order: usize,
    pub joined_at: Time,
}

/// The creator is the initiator. In a channel of two, the other is the respondent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    Initiator,
    Respondent,
    Participant,
}

/// A channel in which an identity speaks next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingTurn {
    pub channel_id: ChannelId,
    /// The turn before, unless there was none or this identity may not read it.
    pub triggering_envelope_id: Option<EnvelopeId>,
    pub expected_at: Time,
}

/// Decides who may speak when, and when the channel ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChannelType {
    /// One question and one answer.
    Consulting,
    /// Two participants, and no turns.
    Conversation,
    /// Everyone in order, round and round.
    Discussion,
    /// Whoever a graph says is next.
    Workflow,
}

/// A channel type, described.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    #[serde(rename = "type")]
    pub kind: ChannelType,
    pub version: i64,
    pub participants: ParticipantSchema,
    pub knobs_schema: BTreeMap<String, String>,
    pub default_view_policy: String,
    pub expectations: Vec<Expectation>,
}

/// How many may take part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ParticipantSchema {
    pub min: usize,
    pub max: Option<usize>,
    pub roles: Vec<Role>,
}

/// Something that should happen within `params["seconds"]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Expectation {
    pub name: String,
    pub on_violation: String,
    pub params: BTreeMap<String, u64>,
    pub applies_to: Option<String>,
}

pub(crate) const ACKS_WITHIN_S: u64 = 30;
pub(crate) const REPLY_WITHIN_S: u64 = 600;
pub(crate) const MAX_SILENCE_S: u64 = 3600;

impl ChannelType {
    pub(in crate::hub) fn named(name: &str) -> Option<Self> {
        let all = [Self::Consulting, Self::Conversation, Self::Discussion, Self::Workflow];
        all.into_iter().find(|kind| kind.name() == name)
    }

    pub(in crate::hub) fn name(self) -> &'static str {
        match self {
            Self::Consulting => "consulting",
            Self::Conversation => "conversation",
            Self::Discussion => "discussion",
            Self::Workflow => "workflow",
        }
    }

    pub(in crate::hub) fn is_for_two(self) -> bool {
        matches!(self, Self::Consulting | Self::Conversation)
    }

    pub(in crate::hub) fn manifest(self) -> Manifest {
        let turn_within =
            |late| vec![expect("turn_within", 120, "warn"), expect("turn_within", 600, late)];
        let (knob, view, expectations) = match self {
            Self::Consulting => {
                let acks = expect("acks_within", ACKS_WITHIN_S, "auto_close");
                let reply = expect("reply_within", REPLY_WITHIN_S, "auto_close");
                (None, "full_transcript", vec![acks, reply])
            }
            Self::Conversation => {
                (None, "windowed_summary", vec![expect("max_silence", MAX_SILENCE_S, "audit")])
            }
            Self::Discussion => {
                (Some(("ordering", "str")), "named_windowed_summary", turn_within("hide"))
            }
            Self::Workflow => {
                let graph = ("graph", "TransitionGraph");
                (Some(graph), "named_windowed_summary", turn_within("auto_close"))
            }
        };
        let roles =
            if self.is_for_two() { vec![Role::Initiator, Role::Respondent] } else { vec![] };
        Manifest {
            kind: self,
            version: 1,
            participants: ParticipantSchema { min: 2, max: self.is_for_two().then_some(2), roles },
            knobs_schema: knob.into_iter().map(|(name, of)| (name.into(), of.into())).collect(),
            default_view_policy: view.into(),
            expectations,
        }
    }
}

fn expect(name: &str, seconds: u64, on_violation: &str) -> Expectation {
    let params = [("seconds".into(), seconds)].into();
    Expectation { name: name.into(), on_violation: on_violation.into(), params, applies_to: None }
}
