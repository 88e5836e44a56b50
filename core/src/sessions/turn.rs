//! What an agent is handed for one turn.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{
    Caller, Transcript,
    journal::Declined,
    run::{Prompt, failed},
    runs::Live,
};
use crate::{
    Signal,
    agent::{Output, Passing, SessionContext, ToolCall},
    content::Message,
    identity::Principal,
    scrub::Scrub,
    session::SessionKey,
    store::StoreError,
    task::{ApprovalRequest, Decision, TaskId},
};

/// One turn of one session: what was said, by whom, and the means to answer.
pub struct Turn {
    pub(super) caller: Caller,
    pub(super) live: Arc<Live>,
    pub(super) number: u64,
    pub(super) prompt: Prompt,
    pub(super) requests: mpsc::Sender<Request>,
}

/// What a turn needs its run to write.
pub(super) enum Request {
    Flush(oneshot::Sender<()>),
    Ask(Box<ApprovalRequest>, oneshot::Sender<Decision>),
}

/// Where a turn left off when it ended with [`NeedsApproval`](crate::agent::Ending::NeedsApproval).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resumption {
    /// All that the turn has emitted, in the form of its [`Exchange`](crate::session::Exchange).
    pub output: Vec<Output>,
    /// The call that was put to the person.
    pub call: ToolCall,
    /// Her answer.
    pub decision: Decision,
}

/// The turn is over, so nothing more is taken from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the turn has been stopped")]
#[non_exhaustive]
pub struct Stopped;

impl Turn {
    /// What the caller said.
    pub fn message(&self) -> &Message {
        &self.prompt.message
    }

    /// Who said it.
    pub fn caller(&self) -> &Principal {
        &self.live.owner
    }

    /// Who owns the session. Processes, folders and connections go by this, also when the person
    /// speaks in her actor's session.
    pub fn owner(&self) -> &Principal {
        &self.prompt.session_owner
    }

    /// The session's internal id, which no caller chose and which is never reused.
    pub fn session(&self) -> SessionKey {
        self.live.key.session
    }

    /// The task's id.
    pub fn task(&self) -> TaskId {
        self.live.id
    }

    /// The turn's number in the session.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the message answers a question that this task asked.
    pub fn follows_up(&self) -> bool {
        self.prompt.follows_up
    }

    /// Where to go on from, if the turn has run before and stopped for an approval.
    pub fn resumption(&self) -> Option<&Resumption> {
        self.prompt.resumption.as_ref()
    }

    /// What the door passed beside the message.
    pub fn passing(&self) -> &Passing {
        &self.prompt.passing
    }

    /// The session's earlier turns. Of a failed one, only its tool calls are there.
    pub fn history(&self) -> Transcript {
        Transcript::of(self.caller.clone(), self.session(), 1..self.number).for_agent()
    }

    /// What was last [remembered](Self::remember) in this session before this turn.
    pub fn memo(&self) -> Option<&Value> {
        self.prompt.memo.as_ref()
    }

    /// The session, in the form that an agent is also given outside a turn.
    pub fn context(&self) -> SessionContext<'_> {
        let workspace = self.passing().workspace.as_ref();
        SessionContext { owner: self.owner(), key: self.session(), memo: self.memo(), workspace }
    }

    /// Stores something for this session's later turns, on any replica. No door shows it.
    pub async fn remember(&self, memo: Value) -> Result<(), StoreError> {
        let Caller { shared, scope, .. } = &self.caller;
        shared.store.remember(scope, self.session(), &memo.scrubbed()).await
    }

    /// Adds to the reply.
    pub fn say(&self, text: impl Into<String>) -> Result<(), Stopped> {
        self.emit(Output::Text(text.into()))
    }

    /// Sends output to whoever is following, at once. It is stored within a second.
    pub fn emit(&self, output: impl Into<Output>) -> Result<(), Stopped> {
        let output = output.into().scrubbed();
        let mut taken = Ok(());
        self.live.journal.send_modify(|journal| taken = journal.emit(output));
        if taken == Err(Declined::TooLarge) && !self.live.stopped.is_raised() {
            let cause = "the reply passed sessions.max_reply_bytes";
            self.live.stop(failed(cause.into()));
        }
        taken.map_err(|_| Stopped)
    }

    /// Returns once all that was emitted is stored. Call it before doing something that must
    /// never be done twice.
    pub async fn flush(&self) -> Result<(), Stopped> {
        self.request(Request::Flush).await
    }

    /// Asks the person, and waits for her answer in this process. An agent that can pick up again
    /// from its output should end with [`NeedsApproval`](crate::agent::Ending::NeedsApproval)
    /// instead, which survives a restart.
    pub async fn ask(&self, request: ApprovalRequest) -> Result<Decision, Stopped> {
        self.request(|reply| Request::Ask(Box::new(request), reply)).await
    }

    /// Raised once the turn is over for any reason: cancelled, timed out, or ended elsewhere.
    pub fn stopped(&self) -> &Signal {
        &self.live.stopped
    }

    async fn request<T>(
        &self,
        ask: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(ask(reply)).await.map_err(|_| Stopped)?;
        answer.await.ok().filter(|_| !self.live.stopped.is_raised()).ok_or(Stopped)
    }
}
