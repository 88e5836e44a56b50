//! What an agent is handed for one turn.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{
    Ending, Lender, Passing, SessionContext,
    charge::{Charge, Meter, Reading},
};
use crate::{
    Signal,
    access::Permit,
    content::{Message, Part},
    conversation::SessionKey,
    output::{Output, Progress, ToolCall},
    principal::Principal,
    quota::Memory,
    scrub::Scrub,
    store::{SessionStore, StoreError, Transcript},
    task::{ApprovalRequest, Decision, Holding, StopReason, TaskId},
};

/// One turn of one session: what was said, by whom, and the means to answer.
pub struct Turn {
    pub(crate) task: TaskId,
    pub(crate) session: SessionKey,
    pub(crate) number: u64,
    pub(crate) holding: Holding,
    /// Raised when the process begins to stop, if the turn can go on elsewhere.
    pub(crate) leaving: Option<Signal>,
    pub(crate) prompt: Prompt,
    pub(crate) permit: Permit,
    pub(crate) store: Arc<dyn SessionStore>,
    pub(crate) lender: Lender,
    pub(crate) memory: Memory,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) requests: mpsc::Sender<Request>,
    pub(crate) has_produced: AtomicBool,
    pub(crate) meter: Box<dyn Meter>,
    /// Set if the turn is charged as a whole.
    pub(crate) reading: Option<Reading>,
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
    pub(crate) was_cut_short: bool,
    /// Those of the earlier messages with which its session has just been opened.
    pub(crate) imported_files: Vec<Part>,
}

/// Where a turn's output goes.
pub(crate) trait Sink: Send + Sync {
    fn emit(&self, output: Output) -> Result<(), Stopped>;
    fn stopped(&self) -> &Signal;
    /// Whether it was stopped with its task left for another process.
    fn is_let_go(&self) -> bool;
}

/// What a turn needs its run to write.
pub(crate) enum Request {
    Flush(oneshot::Sender<()>),
    Ask(Box<ApprovalRequest>, oneshot::Sender<Decision>),
}

/// Where a turn left off: at an [approval](crate::agent::Ending::NeedsApproval), at a connection, or when its process
/// stopped. In that case the text, thoughts and notes after its last tool call have been withdrawn, and
/// a call that was running has failed with its outcome unknown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resumption {
    /// All that the turn has emitted, in the form of its [`Exchange`](crate::conversation::Exchange).
    pub output: Vec<Output>,
    /// The approval that it has yet to act on.
    pub answer: Option<Answer>,
}

/// An approval that has been answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The call that was put to the person.
    pub call: ToolCall,
    /// What she said.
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

    /// What gives the [owner's](Self::owner) own credentials.
    pub fn lender(&self) -> &Lender {
        &self.lender
    }

    /// Whether a process stopped while it ran this turn, so that something may have been left under way.
    pub fn was_cut_short(&self) -> bool {
        self.prompt.was_cut_short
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

    /// Where to go on from, if the turn has run before.
    pub fn resumption(&self) -> Option<&Resumption> {
        self.prompt.resumption.as_ref()
    }

    /// The person's answer about exactly this call, if she has just given one.
    pub fn decision_on(&self, call: &ToolCall) -> Option<&Decision> {
        let answer = self.resumption()?.answer.as_ref()?;
        (answer.call == *call).then_some(&answer.decision)
    }

    /// What the door passed beside the message. It does not outlive the process.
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
        let (owner, key, lender) = (self.owner(), self.session(), self.lender());
        SessionContext { owner, key, memo: self.memo(), workspace, lender }
    }

    /// Stores something for this session's later turns, on any replica. No door shows it. It fails
    /// once the turn is no longer this process's.
    pub async fn remember(&self, memo: Value) -> Result<(), StoreError> {
        let Self { store, permit, session, holding, .. } = self;
        let is_stored = store.remember(permit, *session, &memo.scrubbed(), Some(*holding)).await?;
        if is_stored { Ok(()) } else { Err(StoreError::Failed(Stopped.into())) }
    }

    /// Adds to the reply.
    pub fn say(&self, text: impl Into<String>) -> Result<(), Stopped> {
        self.emit(Output::Text(text.into()))
    }

    /// Sends output to whoever is following, at once. It is stored within a second.
    pub fn emit(&self, output: impl Into<Output>) -> Result<(), Stopped> {
        let output = output.into().scrubbed();
        self.has_produced.fetch_or(is_work(&output), Relaxed);
        self.reading.iter().for_each(|reading| reading.add(&output));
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

    /// Waits for room in the subject's budget for a request of about this many tokens. If the budget is
    /// spent, the turn fails and is stopped. It is for an agent that [reserves](super::Agent::reserves).
    pub async fn reserve(&self, input_tokens: usize) -> Result<Charge, Stopped> {
        self.meter.reserve(input_tokens as u64).await
    }

    /// Stores a call as running. Make it only once this has returned: it is then never made again,
    /// whatever becomes of this process.
    pub async fn begin_call(&self, call: &mut ToolCall) -> Result<(), Stopped> {
        call.progress = Progress::Running;
        self.emit(call.clone())?;
        self.flush().await
    }

    /// Whether this process is stopping, and would have the turn end with
    /// [`HandOver`](Ending::HandOver) in place of its next step.
    pub fn is_leaving(&self) -> bool {
        self.leaving.as_ref().is_some_and(Signal::is_raised)
    }

    /// Whether the turn was [stopped](Self::stopped) here only to be taken up elsewhere, so that what it
    /// has begun at the far end must be left running.
    pub fn goes_on_elsewhere(&self) -> bool {
        self.leaving.is_some() && self.sink.is_let_go()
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

/// Whether a turn that emitted only this would have said or done something.
pub(crate) fn is_work(output: &Output) -> bool {
    match output {
        Output::Text(text) => !text.trim().is_empty(),
        other => matches!(other, Output::ToolCall(_) | Output::Plan(_) | Output::Artifact(_)),
    }
}
