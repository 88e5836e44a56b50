//! What one scope does with tasks at one agent.

use std::sync::Arc;

use tracing::Instrument;

use super::{Accepted, Error, Feed, Shared, Submission, admission::Admission, agents::Served};
use crate::{
    Weigh,
    access::{Action, Denied, Permit, Relation, Scope, Verdict, decide},
    agent::{Agent, Profile},
    offload, offload_each_step,
    principal::Principal,
    quota::{Held, Purpose},
    scrub::Scrub,
    store::{StoreError, TaskPage, TaskQuery, Timer, Write},
    task::{Hook, Position, Task, TaskId, TaskView},
};

const MAX_HOOKS: usize = 10;

/// One scope at one agent. Each call asks the [access](crate::access) table.
#[derive(Clone)]
pub struct Caller {
    pub(super) shared: Arc<Shared>,
    pub(super) served: Arc<Served>,
    pub(super) scope: Scope,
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

    /// Whether she may use the agent now. If not, she can still read, stop and delete what is hers.
    pub fn has_access(&self) -> bool {
        self.current().is_ok()
    }

    /// See [`Sessions::memory`](super::Sessions::memory).
    pub fn memory(&self) -> Held {
        self.shared.memory.of(self.principal())
    }

    /// Takes a message in, and returns once its task is stored. Dropping the future, or the
    /// feed that it returns, cancels nothing.
    pub async fn submit(&self, submission: Submission) -> Result<Accepted, Error> {
        let _admitted = self.shared.admit()?;
        let weight = submission.message.weight() + submission.replay.weight();
        let mut held = self.memory();
        held.resize(weight, Purpose::Request)?;
        let admission = offload(weight, || Admission::new(self.current()?, submission, held))?;
        self.detached(offload_each_step(weight, admission.run())).await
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

    pub(super) fn principal(&self) -> &Principal {
        self.scope.principal()
    }

    pub(super) fn agent(&self) -> &str {
        &self.served.profile.key
    }

    /// The same scope at the agent as it now is, since a caller may outlive the one that it was made at.
    fn current(&self) -> Result<Self, Error> {
        let served = self.shared.agents.get(self.agent()).filter(|it| it.is_for(&self.scope));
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
        if action.needs_access() {
            self.current()?;
        }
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
        let outcome = self.shared.work.spawn(self.memory().bear(Box::pin(work)).in_current_span());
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
