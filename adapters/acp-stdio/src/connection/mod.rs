//! One client's connection, whatever carries it.
//!
//! Messages are handled one at a time, so they take effect in the order they came. Two things go on
//! beside that, since they wait for an agent: following a prompt, and changing a mode or an option.

mod controls;
mod handshake;
mod prompts;
mod sessions;

use std::{collections::HashMap, future::pending, io, pin::pin, sync::Arc, time::Duration};

use partywall_acp_wire::{Call, Id, Line, Payload, Peer, schema::Error};
use partywall_core::{
    Signal,
    agent::{Controls, Profile, Workspace},
    conversation::Session,
    offload_each_step,
    quota::{Held, Purpose},
};
use serde_json::Value;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::either::Either;
use tracing::Instrument;

use crate::{Access, AcpDoor, fault, open_prompts::Prompts, sign_in::SignIn};

/// How long a stranger may hold a public connection, and how many tokens it may try.
const SIGN_IN_TIME: Duration = Duration::from_secs(60);
const SIGN_IN_TRIES: usize = 5;

/// Where a connection's messages come from.
pub(crate) trait Inbox {
    /// Whether anyone can open such a connection, so that it must sign in soon or go.
    const IS_PUBLIC: bool;

    /// The next message, counted against its sender once she has signed in. Cancel-safe.
    fn receive(
        &mut self,
        sender: Option<Held>,
    ) -> impl Future<Output = Result<Line, CloseReason>> + Send;
}

/// Why a connection ended.
pub(crate) enum CloseReason {
    HungUp,
    Broken(io::Error),
    NotSignedIn,
    Suspended,
    ShuttingDown,
}

pub(crate) struct Connection {
    door: AcpDoor,
    profile: Arc<Profile>,
    peer: Peer,
    initialized: bool,
    pub(crate) sign_in: SignIn,
    attached: HashMap<String, Attachment>,
    prompts: Prompts,
    adjustments: JoinSet<()>,
    /// What the client is to hear of a session, once it has the answer that it waits for.
    untold: Option<(String, Controls)>,
}

/// A session that a connection may prompt.
struct Attachment {
    session: Session,
    workspace: Option<Workspace>,
    /// Raised when the latest change of a mode or an option has been answered.
    adjusting: Option<Signal>,
}

impl Attachment {
    /// What was sent after a change takes effect after it.
    fn adjusted(&self) -> impl Future<Output = ()> + use<> {
        let adjusting = self.adjusting.clone();
        async move {
            if let Some(answered) = adjusting {
                answered.raised().await;
            }
        }
    }
}

impl Connection {
    pub(crate) fn open(
        door: &AcpDoor,
        agent: &str,
        access: Access,
        peer: Peer,
    ) -> Result<Self, crate::Error> {
        Ok(Self {
            profile: door.sessions.profile(agent).ok_or(crate::Error::UnknownAgent)?,
            sign_in: SignIn::new(door, agent, access)?,
            door: door.clone(),
            initialized: false,
            attached: HashMap::new(),
            prompts: Prompts::default(),
            adjustments: JoinSet::new(),
            untold: None,
            peer,
        })
    }

    /// Serves the connection to its end, and answers the prompts that are still open then.
    pub(crate) async fn run<I: Inbox>(mut self, inbox: &mut I) -> CloseReason {
        let span = tracing::error_span!("connection", door = "acp", agent = self.profile.key);
        let served = async {
            let why_closed = self.converse(inbox).await;
            self.cancel_prompts(|_| !self.door.sessions.has_handed_over()).await;
            self.prompts.all_answered().await;
            while self.adjustments.join_next().await.is_some() {}
            why_closed
        };
        served.instrument(span).await
    }

    async fn converse<I: Inbox>(&mut self, inbox: &mut I) -> CloseReason {
        let (mut stranger_since, mut ahead) = (None, None);
        loop {
            let signed_in = self.sign_in.caller().is_ok();
            let is_stranger = I::IS_PUBLIC && !signed_in && self.prompts.is_empty();
            if is_stranger && self.sign_in.refusals() >= SIGN_IN_TRIES {
                return CloseReason::NotSignedIn;
            }
            stranger_since = is_stranger.then(|| stranger_since.unwrap_or_else(Instant::now));
            let received = tokio::select! {
                        biased;
                        () = self.door.closing.raised() => Err(CloseReason::ShuttingDown),
                        () = self.peer.gone() => Err(CloseReason::HungUp),
            () = self.sign_in.suspended() => Err(CloseReason::Suspended),
            () = overdue(stranger_since) => Err(CloseReason::NotSignedIn),
                        () = self.sign_in.lapsed(), if signed_in => continue,
                        () = self.prompts.one_answered() => continue,
                        Some(received) = async { ahead.take() } => received,
                        received = inbox.receive(self.sign_in.memory()) => received,
                    };
            match received {
                Ok(line) => ahead = self.take_while_reading(line, inbox).await,
                Err(why_closed) => return why_closed,
            }
        }
    }

    /// Pings are answered only while the inbox is read, and a replay can take long. So it is read
    /// one message ahead, unless this message may be the sign-in that lifts the next one's limit.
    async fn take_while_reading(
        &mut self,
        line: Line,
        inbox: &mut impl Inbox,
    ) -> Option<Result<Line, CloseReason>> {
        let sender = self.sign_in.memory();
        let has_member = sender.is_some();
        let bytes = if let Line::Whole(bytes) = &line { bytes.len() } else { 0 };
        let (payer, taking) = (self.sign_in.memory(), offload_each_step(bytes, self.take(line)));
        let mut taking = pin!(match payer {
            Some(held) => Either::Left(held.bear(taking)),
            None => Either::Right(taking),
        });
        tokio::select! {
            biased;
            () = &mut taking => None,
            next = inbox.receive(sender), if has_member => {
                taking.await;
                Some(next)
            }
        }
    }

    async fn take(&mut self, line: Line) {
        let call = match line {
            Line::Whole(bytes) => self.peer.receive(&bytes),
            Line::TooLong => Err(fault::invalid_request(format!(
                "The message is larger than {} bytes (acp.max_message_bytes).",
                self.door.max_message_bytes
            ))),
        };
        match call {
            Ok(Some(Call { id: Some(id), method, params })) => {
                if let Some(outcome) = self.request(&id, &method, params).await.transpose() {
                    self.peer.respond(&id, outcome).await;
                    self.tell_controls().await;
                }
            }
            // A notification gets no answer, however wrong it is.
            Ok(Some(Call { method, params, .. })) => _ = self.notification(&method, &params).await,
            Ok(None) => {}
            Err(error) => self.peer.refuse(&Id::null(), error).await,
        }
    }

    /// The answer to a request, or `None` if it comes later.
    async fn request(
        &mut self,
        id: &Id,
        method: &str,
        params: Payload,
    ) -> Result<Option<Value>, Error> {
        let held = self.hold(&params)?;
        let managed = self.door.manage_sessions;
        let result = match method {
            "initialize" => self.initialize(&params),
            _ if !self.initialized => Err(fault::invalid_request("Send initialize first.")),
            "authenticate" => self.sign_in.authenticate(&self.door, &self.profile, &params).await,
            "session/new" => self.new_session(&params).await,
            "session/load" => self.load_session(&params).await,
            "session/prompt" => return self.prompt(id, params, held).await.map(|()| None),
            "session/set_mode" => return self.set_mode(id, &params).await.map(|()| None),
            "session/set_config_option" => {
                return self.set_option(id, &params).await.map(|()| None);
            }
            "session/list" if managed => self.list_sessions(&params).await,
            "session/resume" if managed => self.resume_session(&params).await,
            "session/close" if managed => self.close_session(&params).await,
            "session/delete" if managed => self.delete_session(&params).await,
            _ => Err(Error::method_not_found()),
        };
        result.map(Some)
    }

    /// Counts a request against its sender for as long as it is being handled.
    fn hold(&self, params: &Payload) -> Result<Option<Held>, Error> {
        let Some(mut held) = self.sign_in.memory() else { return Ok(None) };
        self.peer.count_against(|| held.another());
        held.resize(params.weight(), Purpose::Request)
            .map_err(|over| fault::from_service(over.into()))?;
        Ok(Some(held))
    }

    async fn notification(&self, method: &str, params: &Payload) -> Result<(), Error> {
        match method {
            "session/cancel" => self.cancel_session(params).await,
            "$/cancel_request" => self.cancel_request(params).await,
            _ => Ok(()),
        }
    }
}

async fn overdue(stranger_since: Option<Instant>) {
    match stranger_since {
        Some(since) => sleep_until(since + SIGN_IN_TIME).await,
        None => pending().await,
    }
}
