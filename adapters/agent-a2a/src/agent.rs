//! The agent itself: what it sends, and what it does when a turn is cut short.

use std::time::Duration;

use partywall_a2a_wire::origin;
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, InvalidSetting, Origin, SessionContext, Skill, Turn},
    async_trait,
    content::Message,
    task::TaskId,
};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::{
    Settings,
    client::{Card, Client, Connection, Error},
    memo::Memo,
    relay::Relay,
};

const TAKE_UP_PATIENCE: Duration = Duration::from_secs(30);
const TAKE_UP_PAUSE: Duration = Duration::from_millis(250);
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);
/// How long our own card waits for the remote one's skills.
const SKILLS_PATIENCE: Duration = Duration::from_secs(2);
/// Leaves room for the suffix within the 256 characters that an id may have.
const MESSAGE_ID_CHARS: usize = 192;

/// An A2A agent on another server. Making one opens nothing.
pub struct A2aAgent {
    client: Client,
    principal_headers: bool,
    forward_origin: bool,
}

impl A2aAgent {
    /// The agent that the settings describe.
    pub fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        let (client, principal_headers) = (Client::new(settings)?, settings.principal_headers);
        Ok(Self { client, principal_headers, forward_origin: true })
    }

    /// Whether the person's own words go to an agent that declares the origin extension.
    /// Default: yes.
    #[must_use]
    pub fn forward_origin(self, forward_origin: bool) -> Self {
        Self { forward_origin, ..self }
    }

    /// The caller's message, without the ids of tasks: they mean nothing there, or someone else's.
    fn message(&self, turn: &Turn, card: &Card) -> Message {
        let said = turn.message();
        let id: String = said.id.chars().take(MESSAGE_ID_CHARS).collect();
        let mut message =
            Message::new(format!("{id}.{}.{}", turn.task(), turn.number()), said.parts.clone());
        message.metadata.clone_from(&said.metadata);
        message.metadata.remove(origin::URI);
        let is_declared = |uri: &str| card.extensions.iter().any(|declared| declared == uri);
        let used = said.extensions.iter().filter(|uri| *uri != origin::URI && is_declared(uri));
        message.extensions = used.cloned().collect();
        let wanted = self.forward_origin && is_declared(origin::URI);
        if let Some(words) = wanted.then(|| persons_words(turn)).flatten() {
            origin::put(&mut message.metadata, &words);
            message.extensions.push(origin::URI.to_owned());
        }
        message
    }

    /// What made a turn move here, such as a reboot, may have stopped its agent too.
    async fn connect_for(&self, turn: &Turn) -> Result<Connection<'_>, Error> {
        let began = Instant::now();
        let may_wait = || turn.resumption().is_some() && began.elapsed() < TAKE_UP_PATIENCE;
        loop {
            match self.client.connect().await {
                Err(error) if error.is_transient() && may_wait() => sleep(TAKE_UP_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn introduce(&self, connection: &mut Connection<'_>, turn: &Turn, message: &Message) {
        if self.principal_headers {
            connection.name_principal(turn.owner());
        }
        let extensions = connection.card().dialect.pick("a2a-extensions", "x-a2a-extensions");
        for (name, value) in [
            ("traceparent", turn.passing().traceparent.clone()),
            ("tracestate", turn.passing().tracestate.clone()),
            (extensions, Some(message.extensions.join(",")).filter(|uris| !uris.is_empty())),
        ] {
            value.inspect(|value| connection.tell(name, value));
        }
    }
}

#[async_trait]
impl Agent for A2aAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let mut connection = self.connect_for(&turn).await?;
        let message = self.message(&turn, connection.card());
        self.introduce(&mut connection, &turn, &message);
        let memo = Memo::of(&turn).await?;

        let mut relay = Relay::new(&turn, &connection, memo);
        let outcome = match turn.resumption() {
            None => relay.run(&message).await,
            Some(_) => relay.take_up().await,
        };
        match (&outcome, relay.task) {
            (Ok(Ending::NeedsInput(_)), Some(asker)) => relay.memo.note_asker(&turn, asker).await?,
            (Err(_), _) if turn.goes_on_elsewhere() => {}
            (Err(_), Some(abandoned)) => cancel(&connection, &abandoned.task_id).await,
            (Err(_), None) => self.client.doubt_card(),
            _ => {}
        }
        outcome
    }

    async fn withdraw(&self, session: SessionContext<'_>, task: TaskId) {
        let Some(remote) = Memo::stored(session).and_then(|memo| memo.behind(task)) else { return };
        let Ok(Ok(mut connection)) = timeout(CANCEL_PATIENCE, self.client.connect()).await else {
            return tracing::warn!(
                "the remote task could not be cancelled, since its agent is away"
            );
        };
        if self.principal_headers {
            connection.name_principal(session.owner);
        }
        cancel(&connection, &remote.task_id).await;
    }

    fn resumes(&self) -> bool {
        true
    }

    fn cancel_grace(&self) -> Duration {
        Relay::WAIT_FOR_ID + CANCEL_PATIENCE
    }

    async fn skills(&self) -> Vec<Skill> {
        let _ = timeout(SKILLS_PATIENCE, self.client.connect()).await;
        self.client.last_card().map(|card| card.skills.clone()).unwrap_or_default()
    }

    async fn check(&self) -> Result<(), BoxError> {
        let connection = self.client.connect().await?;
        if self.client.withholds_credentials(connection.card()) {
            return Err("its card points to another origin, where the token and headers are not \
                        sent; set url to that origin, or correct the card"
                .into());
        }
        // Any JSON-RPC answer shows that the endpoint is there and takes the credential.
        match connection.task(&Uuid::new_v4().to_string()).await {
            Ok(_) | Err(Error::Rpc { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// An actor's own text is never passed off as the person's.
fn persons_words(turn: &Turn) -> Option<Origin> {
    if turn.caller().is_person() {
        return Some(Origin::new(&turn.message().text(), 1)).filter(|own| !own.text.is_empty());
    }
    let mut relayed = turn.passing().origin.clone()?;
    relayed.hops = relayed.hops.saturating_add(1);
    Some(relayed)
}

async fn cancel(connection: &Connection<'_>, task_id: &str) {
    let cause = match timeout(CANCEL_PATIENCE, connection.cancel(task_id)).await {
        Ok(Ok(_)) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it did not answer in time".to_owned(),
    };
    tracing::warn!(?cause, "the remote task could not be cancelled");
}
