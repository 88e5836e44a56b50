//! Opening channels, posting to them and reading them.

use std::{ops::Range, sync::Arc};

use tokio::time::timeout;

use super::{
    Connection, MAX_LIMIT, POLL, Shared, at_limit, limit_or_default, next_chunk, reply::Reply,
    rest_after,
};
use crate::{
    Weigh,
    hub::{
        AgentId, Channel, ChannelId, Envelope, EnvelopeId, ErrorCode, HubError, NewChannel,
        PendingTurn,
        rules::{change::Action, opening::Proposal},
        store::{ChannelRecord, Digest, Realm, Whose},
    },
    store::Watch,
};

/// A channel whose invitations are out. Dropping this does not withdraw them.
#[must_use]
pub struct Opening {
    hub: Arc<Shared>,
    realm: Realm,
    id: ChannelId,
    hints: Watch,
}

impl Opening {
    pub(super) async fn begin(
        hub: &Arc<Shared>,
        realm: &Realm,
        id: ChannelId,
        request: NewChannel,
    ) -> Result<Self, HubError> {
        let (creator, limit) = (request.creator_id, hub.settings.max_channels);
        let proposal = Proposal::new(request, hub.settings.invite_timeout)?;
        if let Some(creator) = hub.store.members(realm, &[creator]).await?.pop()
            && hub.store.live_channels_of(realm, creator.owner.subject()).await? >= limit
        {
            return Err(at_limit(&creator.owner, "limits.channels_per_subject", limit));
        }
        let hints = hub.store.wakeups().watch(id.into());
        drop(hub.change(realm, id, Action::Open(Arc::new(proposal))).await?);
        Ok(Self { hub: hub.clone(), realm: realm.clone(), id, hints })
    }

    /// The new channel's id.
    pub fn channel_id(&self) -> ChannelId {
        self.id
    }

    /// Waits until every invitee has accepted, or the channel has ended without that. It holds
    /// nothing of the store meanwhile.
    pub async fn opened(self) -> Result<Channel, HubError> {
        loop {
            _ = timeout(POLL, self.hints.woken()).await;
            if self.hub.stopped.is_raised() {
                return Err(super::Closure::Stopped.into());
            }
            let channel = self.hub.channel(&self.realm, self.id).await?.ok_or_else(unknown)?;
            match channel.opened() {
                None => {}
                Some(true) => return Ok(channel.view()),
                Some(false) => {
                    let reason = channel.view().close_reason;
                    let message = format!("The channel did not open: {reason:.100}.");
                    return Err(HubError::protocol(message));
                }
            }
        }
    }
}

impl Connection {
    /// Makes a channel and sends its invitations.
    pub async fn create_channel(&self, mut request: NewChannel) -> Result<Opening, HubError> {
        let (realm, hub) = (self.acting_as(request.creator_id).await?, self.shared());
        let creator = self.store().members(&realm, &[request.creator_id]).await?.pop();
        let hidden =
            self.hidden(&realm, Some(&creator.ok_or_else(HubError::not_bound)?.owner)).await?;
        // An id that nobody has, so that every refusal is the one that an unknown identity gets.
        for invitee in request.participants.iter_mut().filter(|it| hidden.contains(it)) {
            *invitee = hub.stamp().id();
        }
        Opening::begin(hub, &realm, hub.stamp().id(), request).await
    }

    /// Appends an envelope to its channel's log, and returns its id once that is durable.
    pub async fn post(&self, envelope: Envelope) -> Result<EnvelopeId, HubError> {
        let (realm, hub, channel) = (self.realm()?, self.shared(), envelope.channel_id);
        let post = Action::Post(Arc::new(envelope), self.endpoint());
        let mut outcome = hub.change(&realm, channel, post.clone()).await;
        if outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::InboxFull) {
            // The receipts that make room may only be waiting to be written.
            hub.deferred.catch_up().await;
            outcome = hub.change(&realm, channel, post).await;
        }
        Ok(outcome?.posted)
    }

    /// Closes a channel. One that has ended is returned as it is.
    pub async fn close_channel(&self, id: ChannelId, reason: &str) -> Result<Channel, HubError> {
        self.membership(id).await?;
        let reason = if reason.is_empty() { "explicit_close" } else { reason };
        Ok(self.shared().close(&self.realm()?, id, reason).await?.channel.view())
    }

    /// A channel that an identity bound here takes part in.
    pub async fn channel(&self, id: ChannelId) -> Result<Channel, HubError> {
        Ok(self.membership(id).await?.channel.view())
    }

    /// The channels of one identity that is bound here, or of all of them, oldest first. If the
    /// limit cuts the list, ended channels go first.
    pub async fn channels(
        &self,
        of: Option<AgentId>,
        limit: Option<usize>,
    ) -> Result<Vec<Channel>, HubError> {
        let whose = of.map_or(Whose::Anyone, Whose::Participant);
        self.list_channels(whose, limit_or_default(limit), |channel| Some(channel.view())).await
    }

    /// The live channels in which an identity speaks next.
    pub async fn pending_turns(&self, agent: AgentId) -> Result<Vec<PendingTurn>, HubError> {
        let now = self.shared().now();
        let turn = |channel: &ChannelRecord| channel.pending_turn(agent, now);
        self.list_channels(Whose::Speaker(agent), MAX_LIMIT, turn).await
    }

    /// Whether the channel's turn rule would admit this event from this sender now.
    pub async fn can_send(
        &self,
        id: ChannelId,
        sender: AgentId,
        event_type: &str,
    ) -> Result<bool, HubError> {
        let channel = self.shared().channel(&self.acting_as(sender).await?, id).await?;
        let open_to_sender =
            channel.filter(|channel| channel.ended_at().is_none() && channel.has(sender));
        Ok(open_to_sender.is_some_and(|channel| channel.turn_admits(sender, event_type)))
    }

    /// Part of a channel's log. An envelope that nobody bound here may read is a stub.
    pub async fn read_log(
        &self,
        id: ChannelId,
        positions: Range<u64>,
    ) -> Result<Vec<Arc<Envelope>>, HubError> {
        let (membership, realm) = (self.membership(id).await?, self.realm()?);
        let (mut next, end) = (positions.start, positions.end.min(membership.channel.length()));
        let mut log = Reply::new(self.memory(), "page through the log with since and until");
        while next < end {
            let page = self.store().log(&realm, id, next..=end - 1).await?;
            // Only retention can take a log away from under a reader.
            next = page.last().ok_or_else(unknown)?.place + 1;
            for logged in page {
                let weight = logged.envelope.weight();
                match membership.stub_for(&logged.envelope) {
                    Some(stub) => log.push(stub)?,
                    None => log.push_measured(logged.envelope, logged.size, weight)?,
                }
            }
        }
        Ok(log.items)
    }

    /// A sender's latest envelope with this causation id, while the channel is live.
    pub async fn find_by_causation(
        &self,
        id: ChannelId,
        sender: AgentId,
        causation_id: &str,
    ) -> Result<Option<Arc<Envelope>>, HubError> {
        let membership = self.membership(id).await?;
        if membership.channel.ended_at().is_some() {
            return Ok(None);
        }
        let found =
            self.store().caused(&self.realm()?, id, Digest::new(id, sender, causation_id)).await?;
        Ok(found.map(|whole| membership.stub_for(&whole).unwrap_or(whole)))
    }

    /// Logs that a participant could not take its turn.
    pub async fn report_turn_failure(
        &self,
        channel: ChannelId,
        agent: AgentId,
        envelope: EnvelopeId,
        error: &str,
    ) -> Result<(), HubError> {
        let found = self.shared().channel(&self.acting_as(agent).await?, channel).await?;
        if !found.ok_or_else(unknown)?.has(agent) {
            return Err(HubError::not_a_member());
        }
        tracing::warn!(%channel, %agent, %envelope, error = ?format!("{error:.500}"), "an agent's turn failed");
        Ok(())
    }

    pub(super) async fn membership(&self, id: ChannelId) -> Result<Membership, HubError> {
        let channel = self.shared().channel(&self.realm()?, id).await?.ok_or_else(unknown)?;
        let readers = self.bound(Some(channel.participants())).await?;
        if readers.is_empty() {
            return Err(HubError::not_a_member());
        }
        Ok(Membership { channel, readers })
    }

    async fn list_channels<T: serde::Serialize>(
        &self,
        whose: Whose,
        limit: usize,
        show: impl Fn(&ChannelRecord) -> Option<T>,
    ) -> Result<Vec<T>, HubError> {
        let realm = match whose {
            Whose::Anyone => self.realm()?,
            Whose::Participant(agent) | Whose::Speaker(agent) => self.acting_as(agent).await?,
        };
        let mut ids = self.store().channel_ids(&realm, self.endpoint(), whose, limit).await?;
        ids.sort_unstable();
        let mut listed = Reply::new(self.memory(), "ask for a smaller limit");
        let mut unread = &ids[..];
        while let Some(chunk) = next_chunk(unread) {
            let channels = self.store().channels(&realm, chunk).await?;
            channels.iter().filter_map(&show).try_for_each(|item| listed.push(item))?;
            unread = rest_after(unread, channels.last().map(ChannelRecord::id).as_ref());
        }
        Ok(listed.items)
    }
}

/// A channel, and those of its participants that are bound to the asking connection.
pub(super) struct Membership {
    channel: ChannelRecord,
    readers: Vec<AgentId>,
}

impl Membership {
    /// What stands in for an envelope, unless one of the readers may have it whole.
    fn stub_for(&self, envelope: &Envelope) -> Option<Arc<Envelope>> {
        let readable = self.readers.iter().any(|&reader| envelope.is_readable_by(reader));
        (!readable).then(|| Arc::new(envelope.stub()))
    }
}

fn unknown() -> HubError {
    HubError::unknown("channel")
}
