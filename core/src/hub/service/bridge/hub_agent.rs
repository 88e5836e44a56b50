//! An identity that has dialled in to the hub, as the agent behind the other doors.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::{SESSION_IDENTITY, is_servers};
use crate::{
    BoxError,
    agent::{Agent, Ending, Turn},
    content::Part,
    hub::{
        AgentId, ChannelId, ChannelType, EndpointId, Envelope, EnvelopeId, Hub, NewChannel,
        Patterns, Registration, Rule,
        service::{Opening, POLL},
        store::{Member, Realm},
    },
    principal::{Name, Principal},
    task::StopReason,
};

/// The identity reads its history from the channel, so this is how long that lasts.
const CHANNEL_TTL: Duration = Duration::from_secs(7 * 86_400);

/// How long an identity that has been asked something may take to reconnect.
const RECONNECT: Duration = Duration::from_secs(3);

/// An [`Agent`] that passes each turn to an identity on the hub, and gives its reply.
pub struct HubAgent {
    hub: Hub,
    identity: Name,
    owner: Principal,
    /// The owner's tenant, which is that of everyone it serves.
    realm: Realm,
    reply_timeout: Duration,
}

/// A session's identity and its latest channel, as the session remembers them.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Line {
    #[serde(rename = "envoy")]
    identity: AgentId,
    channel: ChannelId,
}

/// Why the identity cannot be asked.
#[derive(Debug, thiserror::Error)]
enum Absent {
    #[error("no identity of that name is registered on the hub, in the owner's tenant")]
    Unregistered,
    #[error("the identity's name is held by another owner than the configured one")]
    Usurped,
    #[error("the identity is not connected to the hub")]
    Disconnected,
}

impl Line {
    /// The identity has an endpoint to itself, so that only its own turn is woken for it.
    fn endpoint(self) -> EndpointId {
        Uuid::from(self.identity).into()
    }
}

impl HubAgent {
    /// Serves the identity of this name, while `owner` holds it, to the owner's tenant.
    pub fn new(hub: Hub, identity: Name, owner: Principal) -> Self {
        let realm = Realm::for_upkeep(owner.tenant().clone());
        Self { hub, identity, owner, realm, reply_timeout: Duration::from_secs(600) }
    }

    /// How long the identity has to reply. The default is ten minutes.
    #[must_use]
    pub fn reply_timeout(self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self }
    }

    async fn find(&self) -> Result<Result<AgentId, Absent>, BoxError> {
        Ok(match self.hub.shared.store.member_named(&self.realm, &self.identity).await? {
            None => Err(Absent::Unregistered),
            Some(member) if member.owner != self.owner || is_servers(&member) => {
                Err(Absent::Usurped)
            }
            Some(Member { endpoint: None, .. }) => Err(Absent::Disconnected),
            Some(member) => Ok(member.id),
        })
    }

    /// The session's line to `target`, and how long its log is. It is opened again if need be.
    async fn line(&self, turn: &Turn, target: AgentId) -> Result<(Line, u64), BoxError> {
        let (hub, last) = (&self.hub.shared, turn.memo().and_then(|it| Line::deserialize(it).ok()));
        if let Some(line) = last
            && let Some(live) = hub.channel(&self.realm, line.channel).await?
            && live.ended_at().is_none()
        {
            // The identity may be missing: the end of an earlier channel can remove it late.
            let has_identity = !hub.store.members(&self.realm, &[line.identity]).await?.is_empty();
            if has_identity && live.has(target) && live.opened() == Some(true) {
                return Ok((line, live.length()));
            }
            drop(hub.close(&self.realm, line.channel, "replaced").await?);
        }
        let identity = last.map_or_else(|| hub.stamp().id(), |line| line.identity);
        let line = Line { identity, channel: hub.stamp().id() };
        turn.remember(json!(line)).await?;
        self.enlist(line, turn.owner()).await?;
        let mut request = NewChannel::new(ChannelType::Conversation, identity, [target]);
        request.labels = Some(labels(turn.owner()));
        request.ttl = Some(CHANNEL_TTL.into());
        match Opening::begin(hub, &self.realm, line.channel, request).await {
            Ok(opening) => opening.opened().await?,
            Err(refusal) => {
                hub.store.unregister(&self.realm, identity).await?;
                return Err(refusal.into());
            }
        };
        Ok((line, 0))
    }

    /// Registers the identity, unless it is still there. It is the session's owner's, so that what
    /// it says is erased with her. Nobody can invite it, and it acknowledges nothing.
    async fn enlist(&self, line: Line, owner: &Principal) -> Result<(), BoxError> {
        let mut rule = Rule::default();
        rule.access.channel_types.accept = Patterns::try_from(Vec::new())?;
        rule.limits.inbox.max_pending = 0;
        let registration =
            Registration::new(format!("{SESSION_IDENTITY}{}", line.identity)).with_rule(rule);
        let hub = &self.hub.shared;
        hub.enrol(&self.realm, line.identity, registration, owner.clone(), line.endpoint()).await?;
        Ok(())
    }

    /// Waits for the first text that `prompt` caused, from the place `next` in the log on.
    async fn reply(
        &self,
        line: Line,
        prompt: EnvelopeId,
        mut next: u64,
    ) -> Result<String, BoxError> {
        let (hub, cause) = (&self.hub.shared, prompt.to_string());
        let hints = hub.store.wakeups().watch(line.endpoint().into());
        let mut last_seen = Instant::now();
        loop {
            let channel = hub.channel(&self.realm, line.channel).await?;
            let channel = channel.ok_or("the channel is gone")?;
            while next < channel.length() {
                let page =
                    hub.store.log(&self.realm, line.channel, next..=channel.length() - 1).await?;
                next = page.last().ok_or("the channel is gone")?.place + 1;
                let mut caused = (page.iter().map(|logged| &logged.envelope))
                    .filter(|it| it.causation_id.as_ref() == Some(&cause))
                    .filter(|it| it.is_addressed_to(line.identity));
                if let Some(text) = caused.find_map(|envelope| envelope.text()) {
                    return Ok(text.to_owned());
                }
            }
            if channel.ended_at().is_some() {
                return Err("the channel ended with no reply".into());
            }
            match self.find().await? {
                Ok(target) if channel.has(target) => last_seen = Instant::now(),
                Ok(_) => return Err("the identity has been registered afresh".into()),
                Err(absent) if last_seen.elapsed() > RECONNECT => return Err(absent.into()),
                Err(_) => {}
            }
            _ = timeout(POLL, hints.woken()).await;
        }
    }
}

#[async_trait]
impl Agent for HubAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let (line, log_end) = self.line(&turn, self.find().await??).await?;
        let said = Vec::from_iter(turn.message().parts.iter().map(Part::describe)).join("\n");
        let prompt = Envelope::from_text(line.channel, line.identity, said);
        let prompt = self
            .hub
            .shared
            .post_from(&Realm::on_behalf_of(turn.owner()), line.endpoint(), prompt)
            .await?;
        let reply = timeout(self.reply_timeout, self.reply(line, prompt, log_end)).await;
        turn.say(reply.map_err(|_| "the identity did not reply within reply_timeout_s")??)?;
        Ok(turn.ending(StopReason::Finished))
    }

    fn serves(&self, caller: &Principal) -> bool {
        caller.tenant() == self.owner.tenant()
    }

    async fn forget(&self, memo: &Value) {
        let Ok(line) = Line::deserialize(memo) else { return };
        // A channel that is gone already needs no closing, and the store logs its own failures.
        _ = self.hub.shared.close(&self.realm, line.channel, "deleted").await;
    }

    async fn check(&self) -> Result<(), BoxError> {
        Ok(self.find().await?.map(drop)?)
    }
}

/// Tells the identity whose session it is.
fn labels(owner: &Principal) -> BTreeMap<String, String> {
    let names = [("subject", Some(owner.subject())), ("actor", owner.actor())].into_iter();
    names.filter_map(|(label, name)| Some((label.to_owned(), name?.to_string()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memo_of_the_first_release_still_reads() {
        let stored = json!({"envoy": "a".repeat(32), "channel": "b".repeat(32)});
        assert_eq!(json!(Line::deserialize(&stored).unwrap()), stored);
    }
}
