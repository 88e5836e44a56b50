//! Making a channel and inviting its participants.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Stamp,
    change::{Facts, NoStep},
    channel::{ChannelRecord, Course, Terms},
    member::{Member, passes},
    screening::{Answers, Screening},
    step::{MAX_CHANNEL, Step},
    turns,
};
use crate::Weigh;
use crate::hub::{
    AgentId, ChannelId, ChannelType, Envelope, ErrorCode, HubError, NewChannel, Object, event,
    records::size::measure,
};

pub(super) const MAX_PARTICIPANTS: usize = 1000;

/// Every invitation repeats the knobs and labels, and one step writes them all.
const MAX_INVITATIONS: usize = 16 << 20;

/// A request for a channel that has passed the checks that need no store.
#[derive(Debug)]
pub(in crate::hub) struct Proposal {
    pub(super) request: NewChannel,
    pub(super) participants: Vec<AgentId>,
    kind: ChannelType,
    invite_timeout: Duration,
}

impl Proposal {
    pub(in crate::hub) fn new(
        request: NewChannel,
        invite_timeout: Duration,
    ) -> Result<Self, HubError> {
        let kind = channel_type(&request)?;
        let mut participants = request.participants.clone();
        if participants.contains(&AgentId::default()) {
            return Err(HubError::unknown("identity"));
        }
        let distinct = HashSet::<_>::from_iter(&participants).len();
        if participants.is_empty() || distinct < participants.len() {
            let message = "participants must not be empty, nor repeat an identity.";
            return Err(HubError::protocol(message));
        }
        if !participants.contains(&request.creator_id) {
            participants.insert(0, request.creator_id);
        }
        let most = if kind.is_for_two() { 2 } else { MAX_PARTICIPANTS };
        if !(2..=most).contains(&participants.len()) {
            let size = if most == 2 { "exactly" } else { "from 2 to" };
            let message = format!("A {} channel has {size} {most} participants.", kind.name());
            return Err(HubError::protocol(message));
        }
        Ok(Self { request, participants, kind, invite_timeout })
    }

    /// Every invitation repeats the knobs and labels.
    pub(super) fn weight(&self) -> usize {
        let NewChannel { knobs, intent, labels, .. } = &self.request;
        let labels = labels.iter().flatten().map(|(key, value)| key.len() + value.len() + 6);
        (size_of::<Envelope>() + knobs.weight() + intent.weight() + labels.sum::<usize>())
            * self.participants.len()
    }

    pub(super) fn open(
        &self,
        id: ChannelId,
        facts: Facts,
        answers: &Answers,
        stamp: Stamp,
    ) -> Result<Step, NoStep> {
        let creator = facts.members.iter().find(|member| member.id == self.request.creator_id);
        let creator = creator.ok_or_else(HubError::not_bound)?;
        if facts.members.len() < self.participants.len() {
            return Err(HubError::unknown("identity").into());
        }
        let screening =
            Screening::new(creator, &facts.members, Some(self.kind), |_| true, answers)?;
        self.check_rules(creator, &facts, &screening)?;
        let terms = Arc::new(self.terms(id, creator, stamp));
        let invitees: Vec<_> =
            terms.participants.iter().copied().filter(|&p| p != creator.id).collect();
        let course = Course {
            pending_acks: invitees.clone(),
            silent_since: Some(terms.created_at),
            ..turns::begin(&terms)?
        };
        let channel = ChannelRecord { terms: terms.clone(), course };
        measure("channel", &channel.view(), MAX_CHANNEL)?;
        let invitation = invitation(&terms);
        measure("invitation", &invitation, MAX_INVITATIONS / invitees.len())?;
        let mut step = Step::resume(Some(channel), facts.members, stamp)?;
        for invitee in invitees {
            step.announce(event::INVITE, &[invitee], invitation.clone())?;
        }
        Ok(step)
    }

    fn check_rules(
        &self,
        creator: &Member,
        facts: &Facts,
        screening: &Screening,
    ) -> Result<(), HubError> {
        let (kind, name) = (self.kind.name(), &creator.name);
        if !screening.takes_type(creator) {
            return Err(HubError::denied(format!("{name} may not initiate {kind} channels.")));
        }
        screening.check_outbound(creator)?;
        for invitee in facts.members.iter().filter(|member| member.id != creator.id) {
            if !screening.admits_sender(invitee) || !screening.takes_type(invitee) {
                let message =
                    format!("{} does not accept {kind} channels from {name}.", invitee.name);
                return Err(HubError::denied(message));
            }
        }
        if passes(facts.live_channels + 1, creator.rule.limits.max_concurrent_channels) {
            return Err(HubError::denied(format!("{name} is at its max_concurrent_channels.")));
        }
        Ok(())
    }

    fn terms(&self, id: ChannelId, creator: &Member, stamp: Stamp) -> Terms {
        let request = &self.request;
        let ttl = request.ttl.as_ref().unwrap_or(&creator.rule.limits.channel_ttl_default);
        let mut labels = request.labels.clone().unwrap_or_default();
        labels.extend(request.intent.clone().map(|intent| ("intent".into(), intent)));
        Terms {
            id,
            kind: self.kind,
            creator: creator.id,
            participants: self.participants.clone(),
            created_at: stamp.now.0,
            invites_lapse_at: stamp.now.plus(self.invite_timeout).0,
            expires_at: ttl.limit().map(|ttl| stamp.now.plus(ttl).0),
            knobs: request.knobs.clone().unwrap_or_default(),
            labels,
            required_acks: request.required_acks,
        }
    }
}

fn channel_type(request: &NewChannel) -> Result<ChannelType, HubError> {
    let (name, version) = (&request.manifest_type, request.manifest_version.unwrap_or(1));
    ChannelType::named(name).filter(|_| version == 1).ok_or_else(|| {
        let message = format!(
            "No channel type '{name:.100}' of version {version}: this hub has version 1 of \
             consulting, conversation, discussion and workflow."
        );
        HubError::new(ErrorCode::NotFound, message)
    })
}

fn invitation(terms: &Terms) -> Object {
    let fields = [
        ("manifest_type", json!(terms.kind)),
        ("manifest_version", json!(1)),
        ("creator_id", json!(terms.creator)),
        ("knobs", json!(terms.knobs)),
        ("labels", json!(terms.labels)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
