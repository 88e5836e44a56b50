//! The agent itself: what it sends, and what it does when a turn is cut short.

use std::time::Duration;

use partywall_a2a_wire::origin;
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, InvalidSetting, Lender, NotLent, Origin, SessionContext, Skill, Turn},
    async_trait, auth_settings,
    connection::{self, Need},
    content::Message,
    task::{Failure, TaskId},
};
use partywall_remote::settings::require_no_token;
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
    own: Option<connection::Connection>,
    connection_timeout: Duration,
}

impl A2aAgent {
    /// The agent that the settings describe.
    pub fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        let (client, principal_headers) = (Client::new(settings)?, settings.principal_headers);
        let own = auth_settings!(settings).read(None, &settings.url, false)?;
        require_no_token(&client.credentials, own.as_ref())?;
        let connection_timeout =
            InvalidSetting::seconds("approval_timeout_s", settings.approval_timeout_s)?;
        Ok(Self { client, principal_headers, forward_origin: true, own, connection_timeout })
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
    async fn connect_for<'a>(&'a self, turn: &'a Turn) -> Result<Connection<'a>, Error> {
        let began = Instant::now();
        let may_wait = || turn.resumption().is_some() && began.elapsed() < TAKE_UP_PATIENCE;
        loop {
            match self.connect_as(turn.lender()).await {
                Err(error) if error.is_transient() && may_wait() => sleep(TAKE_UP_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    async fn connect_as<'a>(&'a self, lender: &'a Lender) -> Result<Connection<'a>, Error> {
        self.client.connect_as(self.own.as_ref().map(|own| (lender, own))).await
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

    async fn relay(&self, turn: &Turn) -> Result<Ending, BoxError> {
        let memo = Memo::of(turn).await?;
        let is_sent = memo.followed(turn).is_some();
        // Without the remote task's id there is no telling whether the message was taken.
        if turn.was_cut_short() && !is_sent {
            return Ok(Ending::Failed(Failure::interrupted()));
        }
        let mut connection = self.connect_for(turn).await?;
        let message = self.message(turn, connection.card());
        self.introduce(&mut connection, turn, &message);

        let mut relay = Relay::new(turn, &connection, memo);
        let outcome = if is_sent { relay.take_up().await } else { relay.run(&message).await };
        if outcome.as_ref().is_err_and(|cause| need_in(cause).is_some()) {
            return if relay.can_wait() {
                outcome
            } else {
                Ok(Ending::Failed(Failure::interrupted()))
            };
        }
        match (&outcome, relay.task) {
            (Ok(Ending::NeedsInput(_)), Some(asker)) => relay.memo.note_asker(turn, asker).await?,
            (Err(_), _) if turn.goes_on_elsewhere() => {}
            (Err(_), Some(abandoned)) => cancel(&connection, &abandoned.task_id).await,
            (Err(_), None) => self.client.doubt_card(),
            _ => {}
        }
        outcome
    }
}

#[async_trait]
impl Agent for A2aAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        self.relay(&turn).await.or_else(|cause| match need_in(&cause) {
            Some(need) => Ok(Ending::NeedsConnection(need.clone().into(), self.connection_timeout)),
            None => match cause.downcast_ref::<Error>() {
                Some(error) => Ok(Ending::Failed(Failure::of_kind(error.kind(), error))),
                None => Err(cause),
            },
        })
    }

    fn connections(&self) -> Vec<connection::Connection> {
        self.own.iter().cloned().collect()
    }

    async fn withdraw(&self, session: SessionContext<'_>, task: TaskId) {
        let Some(remote) = Memo::stored(session).and_then(|memo| memo.behind(task)) else { return };
        let Ok(Ok(mut connection)) =
            timeout(CANCEL_PATIENCE, self.connect_as(session.lender)).await
        else {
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
        // A check has nobody's own credential to send.
        let wants_hers = |error: &Error| {
            self.own.is_some() && matches!(error, Error::Status { status, .. } if *status == 401)
        };
        let connection = match self.client.connect().await {
            Err(error) if wants_hers(&error) => return Ok(()),
            connection => connection?,
        };
        let has_credentials = self.own.is_some() || !self.client.credentials.is_empty();
        if has_credentials && connection.card().elsewhere.is_some() {
            return Err("its card points to another origin, where the token and headers are not \
                        sent; set url to that origin, or correct the card"
                .into());
        }
        // Any JSON-RPC answer shows that the endpoint is there and takes the credential.
        match connection.task(&Uuid::new_v4().to_string()).await {
            Ok(_) | Err(Error::Rpc { .. }) => Ok(()),
            Err(error) if wants_hers(&error) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn need_in(cause: &BoxError) -> Option<&Need> {
    if let Error::NotLent(NotLent::Missing(need)) = cause.downcast_ref()? {
        Some(need)
    } else {
        None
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
