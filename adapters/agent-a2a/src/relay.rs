//! Follows one remote task, and repeats what it does as the turn's own work.

use std::{ops::ControlFlow, time::Duration};

use partywall_a2a_wire::{
    Role,
    reply::{Address, Event, Status, Task},
};
use partywall_core::{
    BoxError,
    agent::{ArtifactChunk, Ending, Output, SeenArtifacts, Turn},
    content::{Artifact, Message, Part},
    task::{Stage, StopReason},
};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use crate::{
    answer,
    client::{Connection, Error},
    memo::Memo,
    remote_ids::hide_id,
};

const FIRST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// How many polls in a row may find the agent away.
const MISSED_POLLS: usize = 6;
/// How long an agent may go on showing the question that it has been given the answer to.
const ANSWER_LAG: Duration = Duration::from_secs(3);

type Step = Result<ControlFlow<Ending>, BoxError>;

pub(crate) struct Relay<'a> {
    turn: &'a Turn,
    connection: &'a Connection<'a>,
    pub(crate) memo: Memo,
    /// The digests of the artifacts that the remote task had before this turn.
    earlier: Vec<String>,
    /// The remote task, from when it is known until it has ended.
    pub(crate) task: Option<Address>,
    /// The status that this turn answers, and until when it may still be shown.
    answered: Option<(Status, Instant)>,
    passed: SeenArtifacts,
    has_made_artifacts: bool,
    has_passed_text: bool,
    /// What the agent last said while working. Some say their answer only there.
    remark: Option<Message>,
    /// Whether the agent has taken this turn's message from this process.
    has_sent: bool,
}

impl<'a> Relay<'a> {
    /// How long a stopped turn waits to learn which remote task there is to cancel.
    pub(crate) const WAIT_FOR_ID: Duration = Duration::from_secs(1);

    pub(crate) fn new(turn: &'a Turn, connection: &'a Connection<'a>, memo: Memo) -> Self {
        let (task, answered, passed, has_made_artifacts, has_passed_text, remark) =
            Default::default();
        Self {
            turn,
            connection,
            memo,
            earlier: Vec::new(),
            task,
            answered,
            passed,
            has_made_artifacts,
            has_passed_text,
            remark,
            has_sent: false,
        }
    }

    /// Sends the message, to the task that asked if it answers one, and follows until the task settles.
    pub(crate) async fn run(&mut self, message: &Message) -> Result<Ending, BoxError> {
        if let Some(asker) = self.memo.asker(self.turn.task()) {
            self.catch_up(asker).await?;
        }
        if self.turn.stopped().is_raised() {
            return Err(STOPPED.into());
        }
        let (context_id, task_id) = match &self.task {
            Some(asker) => (asker.context_id.as_deref(), Some(&*asker.task_id)),
            None => (Some(&*self.memo.context), None),
        };
        let question = self.answered.as_ref().and_then(|(status, _)| status.message.as_ref());
        let mut message = message.clone();
        if let Some(parts) = question.and_then(|question| answer::fitted(&message, &question.parts))
        {
            message.parts = parts;
        }
        let sending = self.connection.send(&message, context_id, task_id);
        let mut events = self.unless_stopped(sending).await??;
        self.has_sent = true;
        loop {
            let event = match self.unless_stopped(events.next()).await? {
                Ok(Some(event)) => event,
                Err(error) if !error.is_transient() || self.task.is_none() => {
                    return Err(error.into());
                }
                // The task outlives its stream, so the rest can still be had.
                Ok(None) | Err(_) => break self.poll().await,
            };
            if let ControlFlow::Break(ending) = self.take(event)? {
                return Ok(ending);
            }
            self.note_task().await;
        }
    }

    /// Whether the turn could wait for a connection, and then neither lose its message nor send it twice.
    pub(crate) fn can_wait(&self) -> bool {
        !self.has_sent || self.memo.followed(self.turn).is_some()
    }

    /// Follows the remote task of a turn that has run before.
    pub(crate) async fn take_up(&mut self) -> Result<Ending, BoxError> {
        let (task, earlier) =
            self.memo.followed(self.turn).ok_or("no remote task is remembered")?;
        (self.task, self.earlier) = (Some(task), earlier);
        self.poll().await
    }

    /// Stores the remote task's id once it has taken the message. Failing to costs only a take-up.
    async fn note_task(&mut self) {
        let is_news = self.answered.is_none() && self.memo.followed(self.turn).is_none();
        if let Some(task) = self.task.clone().filter(|_| is_news)
            && let Err(error) = self.memo.note_followed(self.turn, task, self.earlier.clone()).await
        {
            tracing::debug!(%error, "the remote task could not be remembered");
        }
    }

    /// Learns what the task showed before this turn, so as not to pass it on again.
    async fn catch_up(&mut self, asker: Address) -> Result<(), BoxError> {
        self.task = Some(asker.clone());
        match self.unless_stopped(self.connection.task(&asker.task_id)).await? {
            Ok(task) => {
                self.earlier = task.artifacts.iter().map(digest).collect();
                task.artifacts.into_iter().for_each(|old| _ = self.passed.news(old, false));
                self.answered = Some((task.status, Instant::now() + ANSWER_LAG));
            }
            // An agent that cannot show a task may still take its answer.
            Err(Error::Rpc { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn poll(&mut self) -> Result<Ending, BoxError> {
        let task = self.task.clone().ok_or("the agent answered with no task and no message")?;
        let (mut pause, mut missed) = (FIRST_POLL, 0);
        loop {
            self.unless_stopped(sleep(pause)).await?;
            pause = SLOWEST_POLL.min(pause * 2);
            match self.unless_stopped(self.connection.task(&task.task_id)).await? {
                Ok(task) => match self.take(Event::Task(task))? {
                    ControlFlow::Break(ending) => return Ok(ending),
                    ControlFlow::Continue(()) => {
                        missed = 0;
                        self.note_task().await;
                    }
                },
                Err(error) if error.is_transient() && missed < MISSED_POLLS => missed += 1,
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, BoxError> {
        let stopped = async {
            self.turn.stopped().raised().await;
            if self.task.is_none() {
                sleep(Self::WAIT_FOR_ID).await;
            }
        };
        tokio::select! {
            biased;
            () = stopped => Err(STOPPED.into()),
            done = work => Ok(done),
        }
    }

    fn take(&mut self, event: Event) -> Step {
        match event {
            Event::Task(task) => self.take_task(task),
            Event::Status(address, status) => {
                self.task.get_or_insert(address);
                self.take_status(status)
            }
            Event::Artifact(address, chunk) => {
                self.task.get_or_insert(address);
                let chunk = self.passed.update(chunk);
                self.pass(chunk).map(ControlFlow::Continue)
            }
            Event::Message(message) => self.complete(Some(message), StopReason::Finished),
        }
    }

    fn take_task(&mut self, Task { address, status, artifacts, mut history }: Task) -> Step {
        self.task = Some(address);
        let is_stale = |(old, until): &(Status, Instant)| *old == status && Instant::now() < *until;
        if self.answered.as_ref().is_some_and(is_stale) {
            return Ok(ControlFlow::Continue(()));
        }
        for artifact in artifacts {
            let is_earlier =
                !self.passed.has(&artifact.id) && self.earlier.contains(&digest(&artifact));
            let news = self.passed.news(artifact, status.stage == Stage::Completed);
            if let Some(chunk) = news.filter(|_| !is_earlier) {
                self.pass(chunk)?;
            }
        }
        if status.stage == Stage::Completed {
            let last_word = history.pop().filter(|last| last.role == Some(Role::Agent));
            self.remark = last_word.map(|last| last.message).or(self.remark.take());
        }
        self.take_status(status)
    }

    fn take_status(&mut self, status: Status) -> Step {
        let (reason, Status { stage, message, .. }) = (status.stop_reason(), status);
        self.answered = None;
        let ending = match stage {
            // Whatever it wants her to sign in to is its own affair, and she can tell it when she has.
            Stage::InputRequired | Stage::AuthRequired => {
                let mut question = self.parts_of(message);
                question.extend(answer::hint(&question));
                return Ok(ControlFlow::Break(Ending::NeedsInput(question)));
            }
            Stage::Completed => self.complete(message, reason),
            Stage::Rejected => Ok(ControlFlow::Break(Ending::Rejected(self.parts_of(message)))),
            Stage::Canceled => Ok(ControlFlow::Break(Ending::Canceled)),
            Stage::Failed => {
                let said = message.map(|said| said.text()).unwrap_or_default();
                let said = self.connection.client.redact(&said);
                Err(format!("the remote task failed: {said}").into())
            }
            _ => return self.take_remark(message).map(ControlFlow::Continue),
        };
        self.task = None;
        ending
    }

    /// What the agent says while it works is progress, and no part of the reply.
    fn take_remark(&mut self, message: Option<Message>) -> Result<(), BoxError> {
        let is_new = |said: &Message| self.remark.as_ref() != Some(said) && !said.text().is_empty();
        if let Some(remark) = message.filter(is_new) {
            self.turn.emit(Output::Thought(remark.text() + "\n"))?;
            self.remark = Some(remark);
        }
        Ok(())
    }

    /// The agent's closing text is the reply if it has given no other text, and its other closing parts
    /// are an artifact.
    fn complete(&mut self, message: Option<Message>, reason: StopReason) -> Step {
        let remark = self.remark.take().filter(|_| !self.has_made_artifacts);
        let mut closing = message.or(remark).unwrap_or_default();
        let is_reply = !self.has_passed_text && reason == StopReason::Finished;
        // Our reply is shown under this id, and two artifacts cannot share one.
        if !(is_reply && self.passed.has("response")) {
            let text = closing.text();
            if !text.is_empty() {
                self.turn.emit(if is_reply {
                    Output::Text(text)
                } else {
                    Output::Thought(text + "\n")
                })?;
            }
            closing.parts.retain(|part: &Part| part.as_text().is_none());
        }
        if !closing.parts.is_empty() {
            let id = format!("message-{}", self.turn.number());
            self.pass(Artifact::new(id, closing.parts).into())?;
        }
        Ok(ControlFlow::Break(self.turn.ending(reason)))
    }

    fn pass(&mut self, mut chunk: ArtifactChunk) -> Result<(), BoxError> {
        self.hide_ids(&mut chunk.artifact);
        self.has_made_artifacts = true;
        self.has_passed_text |= chunk.artifact.parts.iter().any(|part| part.as_text().is_some());
        Ok(self.turn.emit(chunk)?)
    }

    fn parts_of(&self, message: Option<Message>) -> Vec<Part> {
        let mut said = Artifact::new("", message.map(|said| said.parts).unwrap_or_default());
        self.hide_ids(&mut said);
        said.parts
    }

    fn hide_ids(&self, artifact: &mut Artifact) {
        let stand_in = self.turn.task().to_string();
        let theirs = self.task.iter().flat_map(|it| it.context_id.iter().chain([&it.task_id]));
        for remote_id in theirs.map(String::as_str).chain([&*self.memo.context]) {
            hide_id(artifact, remote_id, &stand_in);
        }
    }
}

fn digest(artifact: &Artifact) -> String {
    hex::encode(Sha256::digest(json!(artifact).to_string()))
}

const STOPPED: &str = "the turn was stopped";
