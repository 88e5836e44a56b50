//! The task behind a client: it writes commands, sorts what comes back, and dials again.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::{SinkExt, StreamExt, stream::BoxStream};
use partywall_core::{
    Signal,
    hub::{AgentId, Envelope, EnvelopeId, ErrorCode, HubError, MAX_MESSAGE_BYTES, Object, event},
    lock::lock,
};
use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, interval_at, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    dial::{Dialer, Link, Lost, Outbound},
    failure,
    inbox::Inbox,
};
use crate::frames::{Frame, Head, Hello, Kind, Notify, Receipt, decode};

const QUEUED_COMMANDS: usize = 256;

/// How often the client pings. A hub that is silent three times as long counts as lost.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// The pause before dialling again doubles from the first to the second.
const REDIAL: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// How long closing waits for the hub to take what is queued.
const CLOSING_TIME: Duration = Duration::from_secs(2);

type Reply<T> = oneshot::Sender<Result<T, HubError>>;

pub(super) enum Command {
    Request(String, Box<RawValue>, Reply<Value>),
    Hello(Arc<Inbox>, Option<Reply<()>>),
    Receipt(Receipt),
}

/// What the client's handles share with its task.
pub(super) struct Shared {
    commands: mpsc::Sender<Command>,
    inboxes: Mutex<HashMap<AgentId, Arc<Inbox>>>,
    /// Why the client gave up, if it did.
    refusal: OnceLock<HubError>,
    pub(super) closing: CancellationToken,
    pub(super) closed: Signal,
}

impl Shared {
    pub(super) async fn send(&self, command: Command) -> Result<(), HubError> {
        self.slot().await.map(|slot| slot.send(command))
    }

    pub(super) async fn ask_for_replay(&self, inbox: &Arc<Inbox>) -> Result<(), HubError> {
        let slot = self.slot().await?;
        inbox.await_replay();
        slot.send(Command::Hello(inbox.clone(), None));
        Ok(())
    }

    /// The error for every call, once the client is closed.
    pub(super) fn ending(&self) -> Option<HubError> {
        self.closing.is_cancelled().then(|| self.closed_error())
    }

    pub(super) fn inbox(&self, agent: AgentId) -> Arc<Inbox> {
        let inbox = lock(&self.inboxes).entry(agent).or_default().clone();
        if let Some(ending) = self.ending() {
            inbox.end(ending);
        }
        inbox
    }

    /// Replaces an identity's inbox with one that starts at the next replay.
    pub(super) fn renew_inbox(&self, agent: AgentId) -> Arc<Inbox> {
        let inbox = Arc::<Inbox>::default();
        inbox.await_replay();
        if let Some(old) = lock(&self.inboxes).insert(agent, inbox.clone()) {
            old.end(failure("The identity was attached again."));
        }
        inbox
    }

    pub(super) fn forget_inbox(&self, agent: AgentId, inbox: &Arc<Inbox>) {
        let mut inboxes = lock(&self.inboxes);
        if inboxes.get(&agent).is_some_and(|current| Arc::ptr_eq(current, inbox)) {
            inboxes.remove(&agent);
        }
    }

    async fn slot(&self) -> Result<mpsc::Permit<'_, Command>, HubError> {
        let slot = self.commands.reserve().await.ok().filter(|_| !self.closing.is_cancelled());
        slot.ok_or_else(|| self.closed_error())
    }

    fn closed_error(&self) -> HubError {
        match self.refusal.get() {
            Some(why) => HubError::new(why.code(), format!("The client is closed. {why}")),
            None => failure("The client is closed."),
        }
    }
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    commands: mpsc::Receiver<Command>,
    dialer: Dialer,
}

impl Driver {
    pub(super) fn new(dialer: Dialer) -> (Arc<Shared>, Self) {
        let (sender, commands) = mpsc::channel(QUEUED_COMMANDS);
        let (inboxes, refusal, closing, closed) = Default::default();
        let shared = Arc::new(Shared { commands: sender, inboxes, refusal, closing, closed });
        (shared.clone(), Self { shared, commands, dialer })
    }

    pub(super) async fn run(mut self, first: Link) {
        let mut next = Some(first);
        while let Some(Link { outbound, inbound }) = next {
            let exchange = Exchange { shared: &self.shared, awaited: Mutex::default() };
            let overdue = async {
                self.shared.closing.cancelled().await;
                sleep(CLOSING_TIME).await;
            };
            tokio::select! {
                Err(Lost) = exchange.write(outbound, &mut self.commands) => {}
                _ = exchange.read(inbound) => {}
                () = overdue => {}
            }
            drop(exchange);
            next = tokio::select! {
                biased;
                () = self.shared.closing.cancelled() => None,
                dialled = self.redial() => dialled.map_err(|why| self.shared.refusal.set(why)).ok(),
            };
        }
        self.shared.closing.cancel();
        lock(&self.shared.inboxes).values().for_each(|inbox| inbox.end(self.shared.closed_error()));
        self.shared.closed.raise();
    }

    async fn redial(&self) -> Result<Link, HubError> {
        let (mut pause, longest) = REDIAL;
        loop {
            sleep(pause).await;
            match self.dialer.dial().await {
                Err(error) if self.dialer.is_worth_retrying(&error) => {
                    tracing::debug!(%error, "dialling again");
                }
                outcome => return outcome,
            }
            pause = longest.min(pause * 2);
        }
    }
}

/// The life of one link. Dropping it fails whatever still awaits an answer.
struct Exchange<'a> {
    shared: &'a Arc<Shared>,
    awaited: Mutex<Awaited>,
}

#[derive(Default)]
struct Awaited {
    sent: u64,
    requests: HashMap<String, Reply<Value>>,
    hellos: VecDeque<(Arc<Inbox>, Option<Reply<()>>)>,
}

impl Exchange<'_> {
    /// Returns `Ok` once the client has closed its half of the link.
    async fn write(
        &self,
        mut outbound: Outbound,
        commands: &mut mpsc::Receiver<Command>,
    ) -> Result<(), Lost> {
        self.attach_again(&mut outbound).await?;
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        loop {
            let frame = tokio::select! {
                biased;
                _ = heartbeat.tick() => Some(Frame::Ping.encode()),
                Some(command) = commands.recv() => self.encode(command),
                () = self.shared.closing.cancelled() => return outbound.close().await,
            };
            if let Some(frame) = frame {
                outbound.send(frame).await?;
            }
        }
    }

    /// Binds the identities before anything is asked in their names. `hello` goes by name, and
    /// another may have that name by now, so each is first looked up by its id.
    async fn attach_again(&self, outbound: &mut Outbound) -> Result<(), Lost> {
        let hosted = lock(&self.shared.inboxes).clone();
        for (agent, inbox) in hosted {
            let params = to_raw_value(&json!({ "name_or_id": agent })).map_err(|_| Lost)?;
            let (reply, found) = oneshot::channel();
            let lookup = self.encode(Command::Request("get_agent".into(), params, reply));
            outbound.send(lookup.ok_or(Lost)?).await?;
            match found.await.map_err(|_| Lost)? {
                Err(error) if error.code() == ErrorCode::Error => return Err(Lost),
                Err(error) => inbox.end(error),
                Ok(_) => {
                    if let Some(hello) = self.encode(Command::Hello(inbox, None)) {
                        outbound.send(hello).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The frame for a command, if it is to be sent, having noted who awaits the answer.
    fn encode(&self, command: Command) -> Option<String> {
        let mut awaited = lock(&self.awaited);
        match command {
            Command::Receipt(receipt) => Some(Frame::Receipt(receipt).encode()),
            Command::Hello(inbox, reply) => {
                let name = inbox.name.get()?.clone();
                awaited.hellos.push_back((inbox, reply));
                let (auth_scheme, auth_claim) = (json!("none"), json!({}));
                let since_envelope_id = Some(EnvelopeId::default());
                let hello = Hello { name, auth_scheme, auth_claim, since_envelope_id };
                Some(Frame::Hello(hello).encode())
            }
            Command::Request(_, _, reply) if reply.is_closed() => None,
            Command::Request(op, params, reply) => {
                awaited.sent += 1;
                let id = awaited.sent.to_string();
                let frame =
                    Frame::Request { request_id: id.clone(), op: &op, params: &params }.encode();
                if frame.len() > MAX_MESSAGE_BYTES {
                    let message = "A request may take up to 1 MiB.";
                    _ = reply.send(Err(HubError::new(ErrorCode::TooLarge, message)));
                    return None;
                }
                awaited.requests.insert(id, reply);
                Some(frame)
            }
        }
    }

    /// Returns once the link is of no more use.
    async fn read(&self, mut inbound: BoxStream<'static, String>) -> Option<()> {
        let mut acceptances = JoinSet::new();
        loop {
            let text = timeout(HEARTBEAT * 3, inbound.next()).await.ok()??;
            match Head::of(&text).map(|head| head.kind) {
                Some(Kind::Response) => self.respond(decode(&text).ok()?),
                Some(Kind::Welcome) => self.greet(Ok(()))?,
                Some(Kind::Error) => self.greet(Err(decode(&text).ok()?))?,
                Some(Kind::Notify) => {
                    let Notify::<Envelope> { envelope, recipient_id } = decode(&text).ok()?;
                    if envelope.event_type == event::INVITE {
                        while acceptances.try_join_next().is_some() {}
                        acceptances.spawn(accept(self.shared.clone(), recipient_id, &envelope));
                    }
                    self.shared.inbox(recipient_id).push(envelope);
                }
                _ => {}
            }
        }
    }

    fn respond(&self, response: Response) {
        let Some(reply) = lock(&self.awaited).requests.remove(&response.request_id) else { return };
        let refusal = || HubError::new(response.error_code, response.error_message);
        _ = reply.send(response.ok.then_some(response.result).ok_or_else(refusal));
    }

    /// Answers the oldest `hello`. `None` means that it is to be tried again on a new link.
    fn greet(&self, outcome: Result<(), HubError>) -> Option<()> {
        let (inbox, reply) = lock(&self.awaited).hellos.pop_front()?;
        match &outcome {
            Ok(()) => inbox.replaying(),
            Err(error) if error.code() == ErrorCode::Error && reply.is_none() => return None,
            Err(error) => inbox.end(error.clone()),
        }
        _ = reply.map(|reply| reply.send(outcome));
        Some(())
    }
}

#[derive(Deserialize)]
struct Response {
    request_id: String,
    ok: bool,
    result: Value,
    error_code: ErrorCode,
    error_message: String,
}

/// Posts the acceptance of an invitation. The key makes a replayed invitation harmless.
fn accept(
    shared: Arc<Shared>,
    invitee: AgentId,
    invite: &Envelope,
) -> impl Future<Output = Option<()>> + use<> {
    let ack = Envelope::new(invite.channel_id, invitee, event::INVITE_ACK, Object::new());
    let ack = ack.caused_by(invite.envelope_id).with_idempotency_key(event::INVITE_ACK);
    async move {
        let (params, (reply, response)) =
            (to_raw_value(&json!({ "envelope": ack })).ok()?, oneshot::channel());
        shared.send(Command::Request("post_envelope".into(), params, reply)).await.ok()?;
        response.await.ok().map(drop)
    }
}
