//! What an agent is handed for one turn.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{Ending, Passing, SessionContext};
use crate::{
    Signal,
    access::Permit,
    content::Message,
    conversation::SessionKey,
    output::{Output, ToolCall},
    principal::Principal,
    quota::Memory,
    scrub::Scrub,
    store::{SessionStore, StoreError, Transcript},
    task::{ApprovalRequest, Decision, StopReason, TaskId},
};

/// One turn of one session: what was said, by whom, and the means to answer.
pub struct Turn {
    pub(crate) task: TaskId,
    pub(crate) session: SessionKey,
    pub(crate) number: u64,
    pub(crate) prompt: Prompt,
    pub(crate) permit: Permit,
    pub(crate) store: Arc<dyn SessionStore>,
    pub(crate) memory: Memory,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) requests: mpsc::Sender<Request>,
    pub(crate) has_produced: AtomicBool,
}

/// What a turn starts from.
pub(crate) struct Prompt {
    pub(crate) message: Arc<Message>,
    pub(crate) passing: Passing,
    pub(crate) session_owner: Principal,
    pub(crate) memo: Option<Value>,
    pub(crate) follows_up: bool,
    /// What a mirror passes on.
    pub(crate) decision: Option<Decision>,
    pub(crate) resumption: Option<Resumption>,
}

/// Where a turn's output goes.
pub(crate) trait Sink: Send + Sync {
    fn emit(&self, output: Output) -> Result<(), Stopped>;
    fn stopped(&self) -> &Signal;
}

/// What a turn needs its run to write.
pub(crate) enum Request {
    Flush(oneshot::Sender<()>),
    Ask(Box<ApprovalRequest>, oneshot::Sender<Decision>),
}

/// Where a turn left off when it ended with [`NeedsApproval`](crate::agent::Ending::NeedsApproval).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resumption {
    /// All that the turn has emitted, in the form of its [`Exchange`](crate::conversation::Exchange).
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
        self.permit.scope().principal()
    }

    /// Who owns the session. Processes, folders and connections go by this, also when the person
    /// speaks in her actor's session.
    pub fn owner(&self) -> &Principal {
        &self.prompt.session_owner
    }

    /// The session's internal id, which no caller chose and which is never reused.
    pub fn session(&self) -> SessionKey {
        self.session
    }

    /// The task's id.
    pub fn task(&self) -> TaskId {
        self.task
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

    /// The session's earlier turns. Of one that was refused or failed for good, only its tool calls
    /// are there.
    pub fn history(&self) -> Transcript {
        let Self { store, memory, permit, session, number, .. } = self;
        Transcript::new(store, memory, permit.scope(), *session, 1..*number).for_agent()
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
        self.store.remember(&self.permit, self.session, &memo.scrubbed()).await
    }

    /// Adds to the reply.
    pub fn say(&self, text: impl Into<String>) -> Result<(), Stopped> {
        self.emit(Output::Text(text.into()))
    }

    /// Sends output to whoever is following, at once. It is stored within a second.
    pub fn emit(&self, output: impl Into<Output>) -> Result<(), Stopped> {
        let output = output.into().scrubbed();
        let is_work = match &output {
            Output::Text(text) => !text.trim().is_empty(),
            other => matches!(other, Output::ToolCall(_) | Output::Plan(_) | Output::Artifact(_)),
        };
        self.has_produced.fetch_or(is_work, Relaxed);
        self.sink.emit(output)
    }

    /// How the turn ends if its back end stopped for this reason. One that has said and done nothing
    /// is no plain success.
    pub fn ending(&self, reason: StopReason) -> Ending {
        let is_empty = reason == StopReason::Finished && !self.has_produced.load(Relaxed);
        Ending::Done(if is_empty { StopReason::Empty } else { reason })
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
        self.sink.stopped()
    }

    async fn request<T>(
        &self,
        ask: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(ask(reply)).await.map_err(|_| Stopped)?;
        answer.await.ok().filter(|_| !self.stopped().is_raised()).ok_or(Stopped)
    }
}
