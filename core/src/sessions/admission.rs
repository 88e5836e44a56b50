//! From a submission to a stored task.
//!
//! Each attempt reads, decides, and writes on condition that what it read still holds. One that
//! loses a race returns `None`, and the next starts over.

use std::{mem, sync::Arc};

use super::{Accepted, Caller, Error, Submission, caller::add_hook, run::Launch};
use crate::{
    Weigh,
    access::Action,
    agent::turn::Prompt,
    audit,
    content::Message,
    conversation::{
        Lookup, Replay, Session, SessionKey, Standing,
        attachments::{MAX_FILES, bytes_of},
        is_context_id,
    },
    quota::Held,
    rules::admission::{InContext, OnTask, Request},
    scrub::Scrub,
    store::{Claim, Fingerprint, TaskQuery, Write},
    task::{Event, Failure, Stage, State, Task, TaskId, TaskView},
};

/// How much of a malformed context id its refusal keeps.
const ECHOED_CONTEXT_CHARS: usize = 256;

/// A task is read whole, so one that has grown to this takes no more messages.
const MAX_TASK_BYTES: usize = 96 << 20;

type Attempt = Result<Option<Accepted>, Error>;

pub(super) struct Admission {
    caller: Caller,
    /// Without its message, which the task, the write and the agent share.
    sent: Submission,
    message: Arc<Message>,
    fingerprint: Option<Fingerprint>,
    _held: Held,
}

impl Admission {
    pub(super) fn new(caller: Caller, mut sent: Submission, _held: Held) -> Result<Self, Error> {
        if !sent.limits.fits(&sent.message) {
            return Err(Error::TooLong(sent.limits.max_chars.0, sent.limits.max_chars.1));
        }
        let earlier = sent.replay.iter().flat_map(|replay| &replay.0).flat_map(|(said, _)| said);
        if !earlier.chain(&sent.message.parts).all(|part| caller.profile().accepts.admits(part)) {
            return Err(Error::UnacceptedPart);
        }
        let mut files = sent.message.parts.iter().filter_map(bytes_of);
        if caller.profile().accepts.saved_files && files.nth(MAX_FILES).is_some() {
            return Err(Error::Invalid("A message can have at most 100 files"));
        }
        let fingerprint = sent.fingerprint(caller.principal(), caller.agent());
        sent.message.scrub();
        let may_answer = sent.task_id.is_some() || sent.attached.is_some() || sent.replay.is_some();
        sent.message.fingerprint = fingerprint.filter(|_| may_answer);
        sent.context_id.scrub();
        sent.decision.scrub();
        sent.replay.scrub();
        // The person speaks for herself, so only an actor has her words to pass on.
        sent.passing.origin.take_if(|_| caller.principal().is_person());
        let message = mem::take(&mut sent.message).into();
        Ok(Self { caller, sent, message, fingerprint, _held })
    }

    pub(super) async fn run(self) -> Result<Accepted, Error> {
        for _ in 0..Error::ATTEMPTS {
            if let Some(first) = self.repeated_answer().await? {
                return Ok(first);
            }
            let attempt = match (&self.sent.task_id, &self.sent.replay) {
                (Some(id), _) => Box::pin(self.on_task(id.parse()?)).await,
                (None, Some(replay)) => Box::pin(self.after(replay)).await,
                (None, None) => match self
                    .open_question(self.sent.context_id.as_deref(), self.sent.attached)
                    .await?
                {
                    Some(view) if view.task.approval().is_some() => {
                        Box::pin(self.on_task(view.task.id)).await
                    }
                    Some(view) => Box::pin(self.answer_question(view)).await,
                    None => self.on_context().await,
                },
            };
            if let Some(accepted) = attempt? {
                return Ok(accepted);
            }
        }
        Err(Error::contended())
    }

    /// The question that a prompt answers: the latest put to the same owner in this session.
    async fn open_question(
        &self,
        context_id: Option<&str>,
        session: Option<SessionKey>,
    ) -> Result<Option<TaskView>, Error> {
        let Some(session) = session else { return Ok(None) };
        let may_answer_tools = self.caller.may_answer_approvals() && !self.sent.is_call;
        let mut query = TaskQuery::first(16);
        query.context_id = context_id.map(Into::into);
        query.stage = Some(Stage::InputRequired);
        query.with_logs = true;
        Ok(self.caller.tasks(query).await?.tasks.into_iter().find(|view| {
            self.caller.may(Action::Continue, &view.task.owner)
                && view.task.key.session == session
                && view.state().is_question()
                && (view.task.approval().is_none() || may_answer_tools)
        }))
    }

    /// Either write holds only if the session has given out no turn since it was matched.
    async fn after(&self, replay: &Replay) -> Attempt {
        if let Some(standing) = self.caller.replayed_session(replay).await? {
            let Session { context_id, key, .. } = &standing.session;
            return match self.open_question(Some(context_id), Some(*key)).await? {
                Some(view) => self.answer_in(standing, view).await,
                None => self.create(standing, Claim::Advance, State::Working, None).await,
            };
        }
        let (who, now) = (self.caller.principal(), self.caller.shared.clock.now());
        let mut session = self.caller.new_session(None);
        if let Some((first, _)) = replay.0.iter().find(|(said, _)| !said.is_empty()) {
            session = session.next_turn(who, &Message::new("", first.clone()), now);
        }
        session.turns = replay.0.len() as u64;
        self.create(Standing::new(session, Vec::new(), None), Claim::Open, State::Working, None)
            .await
    }

    async fn on_context(&self) -> Attempt {
        let lookup = self.look_up().await?;
        let waiting = match &lookup {
            Lookup::Reached(standing) if self.sent.attached.is_none() => {
                self.find(Action::Read, standing.awaiting_approval()).await?
            }
            _ => None,
        };
        match self.request().in_context(lookup, waiting.as_ref().map(|view| &view.task)) {
            InContext::Open => {
                let session = self.caller.new_session(self.sent.context_id.clone());
                self.create(
                    Standing::new(session, Vec::new(), None),
                    Claim::Open,
                    State::Working,
                    None,
                )
                .await
            }
            InContext::Queue(standing, state) => {
                self.create(standing, Claim::Advance, state, None).await
            }
            InContext::Mirror(standing, task) => {
                self.create(standing, Claim::Advance, State::Working, Some(task)).await
            }
            InContext::Rebuff(failure) => {
                Ok(self.repeat().await?.or_else(|| Some(self.rebuff(waiting?, failure))))
            }
            InContext::Refuse(failure) => self.refuse(failure).await,
            InContext::ReadAgain => Ok(None),
        }
    }

    async fn look_up(&self) -> Result<Lookup, Error> {
        let caller = &self.caller;
        Ok(match (&self.sent.context_id, self.sent.attached) {
            (Some(id), Some(key)) => Lookup::Reached(caller.standing_of(id, key).await?.into()),
            (Some(id), None) if is_context_id(id) => {
                caller.shared.store.session(&caller.scope, id).await?
            }
            _ => Lookup::Free,
        })
    }

    async fn on_task(&self, id: TaskId) -> Attempt {
        let mut view = self.caller.whole(Action::Continue, id).await?;
        match self.request().on_task(&view) {
            OnTask::Repeat => Ok(Some(self.caller.follow(view))),
            OnTask::FollowUp => self.answer_question(view).await,
            OnTask::Decide(decision, answered) => {
                require_room(&view.log)?;
                self.hook(&mut view.task)?;
                self.caller.settle_approval(view, Some(self.said()), decision, answered).await
            }
            OnTask::Rebuff(failure) => Ok(Some(self.rebuff(view, failure))),
            OnTask::Refuse(failure) => self.refuse(failure).await,
            OnTask::WrongContext => Err(Error::Invalid("contextId is not that of the task")),
            OnTask::NotAsking => Err(Error::NotAsking),
        }
    }

    /// The task goes to the back of its session's queue, in a new turn.
    async fn answer_question(&self, view: TaskView) -> Attempt {
        let Task { context_id, key, .. } = &view.task;
        self.answer_in(self.caller.standing_of(context_id, key.session).await?, view).await
    }

    async fn answer_in(&self, standing: Standing, TaskView { mut task, log }: TaskView) -> Attempt {
        require_room(&log)?;
        let state = match self.request().queue(&standing) {
            Ok(state) => state,
            Err(failure) => return self.refuse(failure).await,
        };
        let launch = self.launch(&standing.session)?;
        let session = self.next_turn(standing.session);
        (task.turn, task.mirrors) = (session.turns, None);
        let mut write = self.speaking(&session, task, vec![self.said()], state)?;
        write.claim = Some(Claim::Advance(session.clone()));
        launch.commit(write, log, self.prompt(session, standing.memo, true)).await
    }

    async fn create(
        &self,
        standing: Standing,
        claim: fn(Session) -> Claim,
        state: State,
        mirrors: Option<TaskId>,
    ) -> Attempt {
        let launch = match self.launch(&standing.session) {
            Ok(launch) => launch,
            Err(over_quota) => return self.repeat().await?.map(Some).ok_or(over_quota),
        };
        let session = self.next_turn(standing.session);
        let events =
            [self.said()].into_iter().chain(self.sent.decision.clone().map(Event::Decision));
        let mut write = self.speaking(
            &session,
            Task { mirrors, ..self.new_task(&session) },
            events.collect(),
            state,
        )?;
        (write.claim, write.fingerprint) = (Some(claim(session.clone())), self.fingerprint);
        let now = session.active_at;
        let mut prompt = self.prompt(session, standing.memo, false);
        if let (Some(replay), Some(Claim::Open(_))) = (&self.sent.replay, &write.claim) {
            (write.earlier_turns, prompt.imported_files) = (replay.turns(now), replay.files());
        }
        match launch.commit(write, Vec::new(), prompt).await? {
            None => self.repeat().await,
            accepted => Ok(accepted),
        }
    }

    /// Stores a task that is born failed, apart from the session that it names.
    async fn refuse(&self, failure: Failure) -> Attempt {
        if let Some(first) = self.repeat().await? {
            return Ok(Some(first));
        }
        let named = self.sent.context_id.as_ref();
        let named = named.map(|id| id.chars().take(ECHOED_CONTEXT_CHARS).collect());
        let task = self.new_task(&self.caller.new_session(named));
        audit::record(Some(self.caller.principal()), "send", task.id, failure.code);
        if self.sent.attached.is_some() || self.sent.is_call {
            return Err(Error::Refused(failure));
        }
        let write = self.caller.shared.entering(
            &self.caller.own(Action::Speak)?,
            task,
            vec![self.said()],
            State::Failed(failure),
        );
        let stored = self.caller.shared.commit(&write, None).await?;
        Ok(stored.then(|| self.caller.follow(TaskView::new(write.task, write.events))))
    }

    /// The task of an earlier message that this one repeats.
    async fn repeat(&self) -> Attempt {
        let Some(fingerprint) = self.fingerprint else { return Ok(None) };
        let Caller { shared, scope, .. } = &self.caller;
        let first = self.find(Action::Continue, shared.store.repeated(scope, fingerprint).await?);
        Ok(first.await?.map(|view| self.caller.follow(view)))
    }

    /// A prompt that answers a question makes no task, and so is looked for in the latest of its conversation.
    async fn repeated_answer(&self) -> Attempt {
        let Some(fingerprint) = self.message.fingerprint.filter(|_| self.sent.task_id.is_none())
        else {
            return Ok(None);
        };
        let contexts = match &self.sent.replay {
            Some(replay) => self.caller.contexts_after(replay, &self.message).await?,
            None => Vec::from_iter(self.sent.context_id.clone()),
        };
        let is_it = |event: &Event| matches!(event, Event::Message(it) if it.fingerprint == Some(fingerprint));
        for context_id in contexts {
            let mut query = TaskQuery::first(1);
            (query.context_id, query.with_logs) = (Some(context_id), true);
            let latest = self.caller.tasks(query).await?.tasks.pop();
            if let Some(view) = latest.filter(|view| view.log.iter().any(is_it)) {
                return Ok(Some(self.caller.follow(view)));
            }
        }
        Ok(None)
    }

    async fn find(&self, action: Action, id: Option<TaskId>) -> Result<Option<TaskView>, Error> {
        let Some(id) = id else { return Ok(None) };
        match self.caller.whole(action, id).await {
            Err(Error::TaskNotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    fn rebuff(&self, view: TaskView, failure: Failure) -> Accepted {
        audit::record(Some(self.caller.principal()), "approve", view.task.id, failure.code);
        Accepted { rebuff: Some(failure), ..self.caller.follow(view) }
    }

    fn request(&self) -> Request<'_> {
        let Self { caller, sent, .. } = self;
        Request {
            agent: caller.agent(),
            message: &self.message,
            context_id: sent.context_id.as_deref(),
            decision: sent.decision.as_ref(),
            fingerprint: self.fingerprint,
            is_prompt: sent.attached.is_some(),
            has_too_many_hops: sent
                .passing
                .origin
                .as_ref()
                .is_some_and(|it| it.hops > sent.limits.max_hops),
            may_answer: caller.may_answer_approvals(),
            max_queued: caller.shared.settings.max_queued,
            now: caller.shared.clock.now(),
        }
    }

    fn launch(&self, session: &Session) -> Result<Launch, Error> {
        let mut launch = Launch::prepare(&self.caller, session.key)?;
        launch.outlasts_credential = self.sent.attached.is_some() || self.sent.is_call;
        Ok(launch)
    }

    fn speaking(
        &self,
        session: &Session,
        mut task: Task,
        events: Vec<Event>,
        state: State,
    ) -> Result<Write, Error> {
        let permit = self.caller.permit(Action::Speak, &session.owner, Error::SessionNotFound)?;
        self.hook(&mut task)?;
        Ok(self.caller.shared.entering(&permit, task, events, state))
    }

    fn next_turn(&self, session: Session) -> Session {
        let (who, now) = (self.caller.principal(), self.caller.shared.clock.now());
        let replayed = self.sent.replay.as_ref().map(|it| it.digest_with(who, &self.message.parts));
        Session { replayed, ..session.next_turn(who, &self.message, now) }
    }

    fn new_task(&self, session: &Session) -> Task {
        let shared = &self.caller.shared;
        let (id, owner) = (TaskId(shared.ids.next()), self.caller.principal().clone());
        Task::new(id, owner, session, shared.status(State::Submitted))
    }

    fn hook(&self, task: &mut Task) -> Result<(), Error> {
        self.sent.hook.clone().map_or(Ok(()), |hook| add_hook(task, hook))
    }

    fn said(&self) -> Event {
        Event::Message(self.message.clone())
    }

    fn prompt(
        &self,
        session: Session,
        memo: Option<serde_json::Value>,
        follows_up: bool,
    ) -> Prompt {
        Prompt {
            message: self.message.clone(),
            passing: self.sent.passing.clone(),
            session_owner: session.owner,
            memo,
            follows_up,
            decision: self.sent.decision.clone(),
            resumption: None,
            was_cut_short: false,
            imported_files: Vec::new(),
        }
    }
}

fn require_room(log: &[Event]) -> Result<(), Error> {
    let full = Error::Invalid("The task holds over 96 MiB, and takes no more messages");
    if log.weight() < MAX_TASK_BYTES { Ok(()) } else { Err(full) }
}
