//! What one scope does with tasks at one agent.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use tracing::Instrument;

use super::{
    Accepted, Error, Feed, Shared, Submission, admission::Admission, agents::Served,
    management::context, runs::Halt,
};
use crate::{
    Weigh,
    access::Scope,
    access::{Action, Denied, Permit, Relation, Verdict, decide},
    agent::{Agent, Profile},
    audit, offload,
    principal::Principal,
    quota::{Held, Purpose},
    rules::ending::{self, Cancel},
    scrub::Scrub,
    store::{StoreError, TaskPage, TaskQuery, Timer, Write},
    task::{Hook, Position, State, Task, TaskId, TaskView},
};

const MAX_HOOKS: usize = 10;

/// Long enough for a run that hears of a cancel only by its slow poll.
const RUN_ANSWERS: Duration = Duration::from_millis(1500);

/// One scope at one agent. Each call asks the [access](crate::access) table.
#[derive(Clone)]
pub struct Caller {
    pub(super) shared: Arc<Shared>,
    pub(super) served: Arc<Served>,
    pub(super) scope: Scope,
}

/// A task after a cancel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cancellation {
    /// The task, which has now ended. It has no log if the caller has no room for that.
    pub view: TaskView,
    /// Whether it had ended already, or ended by itself first.
    pub too_late: bool,
}

impl Caller {
    /// Who is calling.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The agent being called.
    pub fn profile(&self) -> &Profile {
        &self.served.profile
    }

    /// See [`Sessions::memory`](super::Sessions::memory).
    pub fn memory(&self) -> Held {
        self.shared.memory.of(self.principal())
    }

    /// Takes a message in, and returns once its task is stored. Dropping the future, or the
    /// feed that it returns, cancels nothing.
    pub async fn submit(&self, submission: Submission) -> Result<Accepted, Error> {
        let _admitted = self.shared.admit()?;
        let (mut held, weight) = (self.memory(), submission.message.weight());
        held.resize(weight, Purpose::Request)?;
        let admission = offload(weight, || Admission::new(self.current()?, submission, held))?;
        self.detached(admission.run()).await
    }

    /// A task with its whole log.
    pub async fn task(&self, id: TaskId) -> Result<TaskView, Error> {
        self.whole(Action::Read, id).await
    }

    /// A page of the tasks within reach.
    pub async fn tasks(&self, mut query: TaskQuery) -> Result<TaskPage, Error> {
        query.context_id.scrub();
        let page =
            self.shared.store.tasks(self.own(Action::Read)?.scope(), self.agent(), &query).await?;
        self.memory().resize(page.tasks.iter().map(Weigh::weight).sum(), Purpose::Request)?;
        Ok(page)
    }

    /// A task of the caller's own that has not ended, and all that follows.
    pub async fn subscribe(&self, id: TaskId) -> Result<Accepted, Error> {
        let view = self.whole(Action::Continue, id).await?;
        if view.state().has_ended() { Err(Error::Ended) } else { Ok(self.follow(view)) }
    }

    /// A task of the caller's own, with all that has happened and will happen to it after `seen`.
    pub async fn resume(&self, id: TaskId, seen: Position) -> Result<(Task, Feed), Error> {
        let task = self.fetch(Action::Continue, id, Position::END).await?.1.task;
        let feed = Feed::new(self.clone(), &task, seen);
        Ok((task, feed))
    }

    /// Cancels a task, wherever it runs.
    pub async fn cancel(&self, id: TaskId) -> Result<Cancellation, Error> {
        let too_late = self.end_by_cancel(id).await?;
        let view = match self.whole(Action::Cancel, id).await {
            // It has been done, so it must not look refused.
            Err(Error::OverQuota(_)) => self.fetch(Action::Cancel, id, Position::END).await?.1,
            view => view?,
        };
        Ok(Cancellation { view, too_late })
    }

    /// Cancels the tasks of one queue, given in the order they were submitted, so that none
    /// starts because the one ahead of it was cancelled. A task that is gone is passed over.
    pub async fn cancel_all(&self, ids: &[TaskId]) -> Result<(), Error> {
        for id in ids.iter().rev() {
            self.shared.runs.find(self, *id).inspect(|run| run.stop(Halt::Settle(State::Canceled)));
        }
        for id in ids.iter().rev() {
            match self.end_by_cancel(*id).await {
                Ok(_) | Err(Error::TaskNotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The hooks on a task of the caller's own.
    pub async fn hooks(&self, id: TaskId) -> Result<Vec<Hook>, Error> {
        Ok(self.fetch(Action::Continue, id, Position::END).await?.1.task.hooks)
    }

    /// The hook with this id, or else the first, on a task of the caller's own.
    pub async fn hook(&self, id: TaskId, hook_id: Option<&str>) -> Result<Option<Hook>, Error> {
        let hook_id = hook_id.map(str::to_owned).scrubbed();
        Ok(self.hooks(id).await?.into_iter().find(|hook| hook_id.iter().all(|id| *id == hook.id)))
    }

    /// Puts a hook on a task of the caller's own, in place of any with the same id.
    pub async fn set_hook(&self, id: TaskId, hook: Hook) -> Result<(), Error> {
        self.change_hooks(id, |task| add_hook(task, hook.clone())).await
    }

    /// Takes a hook off a task of the caller's own, if it is there.
    pub async fn remove_hook(&self, id: TaskId, hook_id: &str) -> Result<(), Error> {
        let hook_id = hook_id.to_owned().scrubbed();
        self.change_hooks(id, |task| {
            task.hooks.retain(|hook| hook.id != hook_id);
            Ok(())
        })
        .await
    }

    async fn change_hooks(
        &self,
        id: TaskId,
        change: impl Fn(&mut Task) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for _ in 0..Error::ATTEMPTS {
            let (permit, TaskView { mut task, .. }) =
                self.fetch(Action::Continue, id, Position::END).await?;
            change(&mut task)?;
            if self.shared.commit(&Write::new(&permit, task, Vec::new(), Timer::Keep), None).await?
            {
                return Ok(());
            }
        }
        Err(Error::contended())
    }

    /// Returns whether it came too late.
    async fn end_by_cancel(&self, id: TaskId) -> Result<bool, Error> {
        let caller = self.clone();
        self.detached(async move { caller.cancel_now(id).await }).await
    }

    async fn cancel_now(&self, id: TaskId) -> Result<bool, Error> {
        let (mut had_ended, mut asked) = (None, false);
        for _ in 0..Error::ATTEMPTS {
            let (permit, view) = self.fetch(Action::Cancel, id, Position::END).await?;
            // The work of a task that answered an approval is done by the task that asked.
            if let Some(original) =
                view.task.mirrors.filter(|_| had_ended.is_none() && !view.state().has_ended())
            {
                match Box::pin(self.cancel_now(original)).await {
                    Ok(_) | Err(Error::TaskNotFound) => had_ended = Some(false),
                    Err(error) => return Err(error),
                }
                continue;
            }
            let had_ended = *had_ended.get_or_insert(view.state().has_ended());
            let run = self.shared.runs.find(self, id);
            match (ending::cancel(&view.task, run.is_some(), asked), run) {
                (Cancel::Done, _) => {
                    let too_late = had_ended || *view.state() != State::Canceled;
                    if view.task.owner != *self.principal() {
                        let outcome = if too_late { "too_late" } else { "canceled" };
                        audit::record(Some(self.principal()), "cancel_for_actor", id, outcome);
                    }
                    return Ok(too_late);
                }
                (Cancel::StopRun, Some(run)) => {
                    asked = true;
                    run.stop(Halt::Settle(State::Canceled));
                    let _ = timeout(RUN_ANSWERS, run.ended()).await;
                }
                (Cancel::AskRun, _) => asked = self.ask_to_cancel(&permit, view.task).await?,
                _ => self.write_cancel(&permit, view.task).await?,
            }
        }
        Err(Error::contended())
    }

    async fn write_cancel(&self, permit: &Permit, task: Task) -> Result<(), Error> {
        let has_begun = matches!(task.status.state, State::Asking(_) | State::Working);
        let write = self.shared.entering(permit, task, Vec::new(), State::Canceled);
        if self.shared.commit(&write, None).await? && has_begun {
            self.under(&Permit::to_run(&write.task)).withdraw(&write.task).await;
        }
        Ok(())
    }

    /// Tells the agent that a task has been ended from outside its turn.
    pub(super) async fn withdraw(&self, task: &Task) {
        if let Ok(standing) = self.standing_of(&task.context_id, task.key.session).await {
            self.back_end().withdraw(context(&standing, None), task.id).await;
        }
    }

    /// Asks a run in another process, and gives it a moment. Returns `false` if the task changed.
    async fn ask_to_cancel(&self, permit: &Permit, mut task: Task) -> Result<bool, Error> {
        let mut feed = Feed::new(self.under(&Permit::to_run(&task)), &task, task.log_end);
        task.cancel_wanted = true;
        let asked =
            self.shared.commit(&Write::new(permit, task, Vec::new(), Timer::Keep), None).await?;
        let ended = async { while let Ok(Some(_)) = feed.next().await {} };
        if asked {
            let _ = timeout(RUN_ANSWERS, ended).await;
        }
        Ok(asked)
    }

    pub(super) fn principal(&self) -> &Principal {
        self.scope.principal()
    }

    pub(super) fn agent(&self) -> &str {
        &self.served.profile.key
    }

    /// The same scope at the agent as it now is, since a caller may outlive the one that it was made at.
    fn current(&self) -> Result<Self, Error> {
        let served =
            self.shared.agents.get(self.agent()).filter(|it| it.agent.serves(self.principal()));
        Ok(Self {
            served: served.ok_or(Error::Invalid("The agent is no longer served"))?,
            ..self.clone()
        })
    }

    pub(super) fn back_end(&self) -> Arc<dyn Agent> {
        self.shared.agents.get(self.agent()).as_ref().unwrap_or(&self.served).agent.clone()
    }

    /// The holder of `permit`, at the same agent.
    pub(super) fn under(&self, permit: &Permit) -> Self {
        Self {
            shared: self.shared.clone(),
            served: self.served.clone(),
            scope: permit.scope().clone(),
        }
    }

    /// What the table says, whatever has become of the credential.
    pub(super) fn may(&self, action: Action, owner: &Principal) -> bool {
        let relayers = &self.shared.settings.approval_relayers;
        decide(Relation::between(self.principal(), owner, relayers), action) == Verdict::Allow
    }

    /// `refusal` is the answer unless the cause is the credential.
    pub(super) fn permit(
        &self,
        action: Action,
        owner: &Principal,
        refusal: Error,
    ) -> Result<Permit, Error> {
        let permit = self.scope.permit(action, owner, &self.shared.settings.approval_relayers);
        permit.map_err(|denied| if denied == Denied::Lapsed { Error::Lapsed } else { refusal })
    }

    /// A permit for the caller's own things.
    pub(super) fn own(&self, action: Action) -> Result<Permit, Error> {
        self.permit(action, self.principal(), Error::SessionNotFound)
    }

    /// Reads a task and asks the table, together.
    pub(super) async fn fetch(
        &self,
        action: Action,
        id: TaskId,
        since: Position,
    ) -> Result<(Permit, TaskView), Error> {
        let view = self.shared.store.task(&self.scope, self.agent(), id, since).await?;
        let view = view.ok_or(Error::TaskNotFound)?;
        Ok((self.permit(action, &view.task.owner, Error::TaskNotFound)?, view))
    }

    /// A task with its whole log, if the caller's subject has room for that.
    pub(super) async fn whole(&self, action: Action, id: TaskId) -> Result<TaskView, Error> {
        let (_, view) = self.fetch(action, id, Position::START).await?;
        self.memory().resize(view.weight(), Purpose::Request)?;
        Ok(view)
    }

    /// Pairs a stored task with its feed, adding the chunks that are not stored yet.
    pub(super) fn follow(&self, mut view: TaskView) -> Accepted {
        let seen = if view.state().has_ended() { Position::END } else { view.task.log_end };
        let mut feed = Feed::new(self.clone(), &view.task, seen);
        feed.take_output_so_far(&mut view);
        Accepted { view, feed, rebuff: None }
    }

    /// Runs `work` to its end even if the caller hangs up, so that a write is always followed by
    /// what it calls for.
    pub(super) fn detached<T, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, Error>> + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Result<T, Error>> + Send + 'static,
    {
        // Boxed at once, or each layer around it would copy its kilobytes again.
        let outcome = self.shared.work.spawn(Box::pin(work).in_current_span());
        async { outcome.await.map_err(|panic| StoreError::Failed(panic.into()))? }
    }
}

pub(super) fn add_hook(task: &mut Task, hook: Hook) -> Result<(), Error> {
    let hook = hook.scrubbed();
    task.hooks.retain(|known| known.id != hook.id);
    if task.hooks.len() >= MAX_HOOKS {
        return Err(Error::Invalid("A task can have at most 10 push configurations"));
    }
    task.hooks.push(hook);
    Ok(())
}
