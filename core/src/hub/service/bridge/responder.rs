//! One resident in one channel.
//!
//! What to do next follows from the log alone: the n-th answer is to the n-th text. Replicas that
//! do it together submit the same message, which makes one task, and post under the same
//! idempotency key, which makes one envelope. An answer can wait for a full inbox until its task has
//! expired, so the session's history says whether a text has had its turn.

use std::{collections::VecDeque, sync::Arc};

use serde_json::{Value, json};

use super::{outcome::Outcome, residence};
use crate::{
    BoxError,
    content::{Message, Part},
    hub::{
        AgentId, ChannelId, Envelope, EnvelopeId, ErrorCode, HubError, Object, event,
        service::{CHUNK, Shared},
        store::{Member, Realm, Receipt},
    },
    principal::Name,
    sessions::{self, Accepted, Caller, Sessions, Submission},
    store::TaskQuery,
    task::{Event, Stage, State, TaskView},
};

const CUT_SHORT: &str = "\n[The rest is too long for the hub.]";

pub(super) struct Responder {
    hub: Arc<Shared>,
    sessions: Sessions,
    realm: Realm,
    resident: AgentId,
    agent: Name,
    channel: ChannelId,
    max_answers: usize,
    log: LogSoFar,
}

/// What the part of the log that has been read held.
#[derive(Default)]
struct LogSoFar {
    read: u64,
    /// The places of the texts that wait.
    unanswered: VecDeque<u64>,
    answers: usize,
    /// The task whose question the last answer was.
    asking: Option<String>,
}

impl Responder {
    pub(super) fn new(
        hub: Arc<Shared>,
        sessions: Sessions,
        realm: &Realm,
        resident: &Member,
        channel: ChannelId,
        max_answers: usize,
    ) -> Self {
        let (realm, agent, resident) = (realm.clone(), resident.name.clone(), resident.id);
        let log = LogSoFar::default();
        Self { hub, sessions, realm, resident, agent, channel, max_answers, log }
    }

    /// Does all that the channel calls for, and then settles the envelopes that called for it.
    pub(super) async fn deal_with(&mut self, receipts: &[Receipt]) -> Result<(), BoxError> {
        while self.step().await? {}
        Ok(self.hub.store.settle(receipts.to_vec()).await?)
    }

    /// Does the next thing, and says whether there may be another.
    async fn step(&mut self) -> Result<bool, BoxError> {
        let channel = self.hub.channel(&self.realm, self.channel).await?;
        let Some(channel) = channel.filter(|it| it.ended_at().is_none()) else { return Ok(false) };
        let present = self.hub.store.members(&self.realm, channel.participants()).await?;
        let (residents, others): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|member| member.id == self.resident);
        let ([_], Some(asker)) = (&residents[..], others.into_iter().next()) else {
            return self.close("unregistered").await;
        };
        self.realm = Realm::on_behalf_of(&asker.owner);
        if channel.opened().is_none() {
            let ack = Envelope::new(self.channel, self.resident, event::INVITE_ACK, Object::new());
            self.post(ack.with_idempotency_key("invite")).await?;
            return Ok(false);
        }
        self.read_log(channel.length(), asker.id).await?;
        if self.log.answers >= self.max_answers {
            return self.close("hub_max_answers").await;
        }
        let Some(&place) = self.log.unanswered.front() else { return Ok(false) };
        let text = self.hub.store.log(&self.realm, self.channel, place..=place).await?.pop();
        let text = text.ok_or("the channel is gone")?.envelope;
        let Some(caller) = self.sessions.caller_for(&asker, self.agent.as_str()).await? else {
            return self.close("not_served").await;
        };
        let outcome = match self.earlier_outcome(&caller, &text).await? {
            Some(outcome) => outcome,
            None => Outcome::of(&settled(self.submit(&caller, &text).await?).await?),
        };
        self.answer(&text, outcome).await?;
        Ok(true)
    }

    /// What came of `text`, if it has had its turn and that is over.
    async fn earlier_outcome(
        &self,
        caller: &Caller,
        text: &Envelope,
    ) -> Result<Option<Outcome>, sessions::Error> {
        let session = match caller.session(&self.context_id()).await {
            Err(sessions::Error::SessionNotFound) => return Ok(None),
            session => session?,
        };
        // She may have spoken in the session at another door since.
        let (mut transcript, id) = (caller.transcript(&session), text.envelope_id.to_string());
        while let Some(exchange) = transcript.latest().await? {
            match exchange.message.as_ref().map(|said| said.id.as_str()) {
                Some(said) if said == id && is_over(&exchange.state) => {
                    let mut query = TaskQuery::first(CHUNK);
                    query.context_id = Some(session.context_id);
                    let mut tasks =
                        caller.tasks(query).await?.tasks.into_iter().map(|view| view.task);
                    let task = tasks.find(|task| task.turn == exchange.turn).map(|task| task.id);
                    return Ok(Some(Outcome::new(
                        task,
                        &exchange.state,
                        exchange.remark,
                        exchange.output.iter(),
                    )));
                }
                Some(said) if EnvelopeId::parse(said).is_some() => break,
                _ => {}
            }
        }
        Ok(None)
    }

    fn context_id(&self) -> String {
        format!("hub:{}", self.channel)
    }

    async fn read_log(&mut self, length: u64, asker: AgentId) -> Result<(), BoxError> {
        while self.log.read < length {
            let page =
                self.hub.store.log(&self.realm, self.channel, self.log.read..=length - 1).await?;
            self.log.read = page.last().ok_or("the channel is gone")?.place + 1;
            for logged in page {
                let envelope = &logged.envelope;
                let Some(text) = envelope.text() else { continue };
                if envelope.sender_id == self.resident {
                    self.note_answer(&envelope.event_data);
                } else if envelope.sender_id == asker
                    && envelope.is_addressed_to(self.resident)
                    && !text.is_empty()
                    && self.log.answers + self.log.unanswered.len() < self.max_answers
                {
                    self.log.unanswered.push_back(logged.place);
                }
            }
        }
        Ok(())
    }

    fn note_answer(&mut self, data: &Object) {
        let field = |name| data.get(name).and_then(Value::as_str);
        let asks = field("state") == Some(Stage::InputRequired.as_str());
        self.log.asking = field("task_id").filter(|_| asks).map(str::to_owned);
        self.log.answers += 1;
        self.log.unanswered.pop_front();
    }

    async fn submit(&self, caller: &Caller, text: &Envelope) -> Result<Accepted, sessions::Error> {
        let submission = |task_id| {
            let parts = vec![Part::text(text.text().unwrap_or_default())];
            Submission::new(Message::new(text.envelope_id.to_string(), parts))
                .in_context(Some(self.context_id()))
                .on_task(task_id)
                .deduplicated(true)
        };
        match caller.submit(submission(self.log.asking.clone())).await {
            // The question has expired, or was dealt with at another door.
            Err(sessions::Error::TaskNotFound | sessions::Error::NotAsking) => {
                caller.submit(submission(None)).await
            }
            accepted => accepted,
        }
    }

    async fn answer(&self, to: &Envelope, outcome: Outcome) -> Result<(), HubError> {
        let Outcome { task, state, mut words } = outcome;
        loop {
            let mut answer = Envelope::from_text(self.channel, self.resident, words.clone())
                .caused_by(to.envelope_id)
                .with_idempotency_key(to.envelope_id.to_string());
            answer.depth = to.depth;
            answer.event_data.extend(task.map(|id| ("task_id".into(), json!(id))));
            answer.event_data.insert("state".into(), state.stage().as_str().into());
            if let Some((reason, _)) = state.shortfall() {
                answer.event_data.insert("stop_reason".into(), reason.into());
            }
            match self.post(answer).await {
                Err(error) if error.code() == ErrorCode::TooLarge && words.len() > 1024 => {
                    words.truncate(words.floor_char_boundary(words.len() / 2));
                    words.push_str(CUT_SHORT);
                }
                posted => return posted,
            }
        }
    }

    async fn post(&self, envelope: Envelope) -> Result<(), HubError> {
        self.hub.post_from(&self.realm, residence(), envelope).await.map(drop)
    }

    async fn close(&self, reason: &str) -> Result<bool, BoxError> {
        drop(self.hub.close(&self.realm, self.channel, reason).await?);
        Ok(false)
    }
}

/// An approval is the person's to give, at another door, so it is waited out.
fn is_over(state: &State) -> bool {
    state.has_ended() || matches!(state, State::Asking(_))
}

async fn settled(accepted: Accepted) -> Result<TaskView, sessions::Error> {
    let Accepted { mut view, mut feed, .. } = accepted;
    while !is_over(view.state())
        && let Some(update) = feed.next().await?
    {
        match update.event {
            Event::Withdrawn(_) => view = feed.task_at(update.position).await?,
            event => view.apply(event),
        }
    }
    Ok(view)
}
