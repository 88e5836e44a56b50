//! Recording tasks and their checkpoints.

use std::slice;

use super::{
    Connection, at_limit, directory::MAX_RESUME, limit_or_default, next_chunk, reply::Reply,
    rest_after,
};
use crate::hub::{
    AgentId, ErrorCode, HubError, Object, Observation, Resume, Task, TaskId, TaskQuery, TaskUpdate,
    records::size::{MAX_RECORD, measure},
    rules::task::TaskAction,
    store::{TaskChange, TaskRecord},
};

impl Connection {
    /// Records a task of an identity that is bound here, or what is new about it.
    pub async fn observe_task(&self, task: Task) -> Result<(), HubError> {
        let (id, bound) = (task.task_id.clone(), self.bound(None).await?);
        self.change_task(id, TaskAction::Observe(Box::new(task)), bound).await
    }

    /// Changes a task whose owner is bound here.
    pub async fn update_task(&self, id: TaskId, update: TaskUpdate) -> Result<(), HubError> {
        self.change_task(id, TaskAction::Update(update), self.bound(None).await?).await
    }

    /// A task whose owner, or a participant of whose channel, is bound here.
    pub async fn task(&self, id: &TaskId) -> Result<Task, HubError> {
        let unknown = || HubError::unknown("task");
        let task =
            self.task_record(id).await?.and_then(|record| record.task).ok_or_else(unknown)?;
        if self.bound(Some(&[task.owner_id])).await?.is_empty() {
            let membership = self.membership(task.channel_id.ok_or_else(unknown)?).await;
            let is_refusal = |error: &HubError| error.code() != ErrorCode::Error;
            membership.map_err(|error| if is_refusal(&error) { unknown() } else { error })?;
        }
        Ok(task)
    }

    /// The matching tasks that [`task`](Self::task) would show, oldest first. If the limit cuts
    /// the list, ended tasks go first.
    pub async fn tasks(&self, query: &TaskQuery) -> Result<Vec<Task>, HubError> {
        let (realm, limit) = (self.realm()?, limit_or_default(query.limit));
        let mut ids = self.store().task_ids(&realm, self.endpoint(), query, limit).await?;
        ids.sort_unstable();
        let mut listed = Reply::new(self.memory(), "ask for a smaller limit");
        let (mut unread, mut seen_at) = (&ids[..], Vec::new());
        while let Some(chunk) = next_chunk(unread) {
            let records = self.store().tasks(&realm, chunk).await?;
            unread = rest_after(unread, records.last().map(TaskRecord::id));
            for record in records {
                let at = record.seen_at();
                let Some(task) = record.task else { continue };
                listed.push(task)?;
                seen_at.push(at);
            }
        }
        let mut dated: Vec<_> = seen_at.into_iter().zip(listed.items).collect();
        dated.sort_by_key(|(at, _)| *at);
        Ok(dated.into_iter().map(|(_, task)| task).collect())
    }

    /// Counts how a task ended on its owner's resume.
    pub async fn record_observation(&self, observation: Observation) -> Result<(), HubError> {
        let (owner, now) = (observation.owner_id, self.shared().now());
        let realm = self.acting_as(owner).await?;
        if let Some(id) = &observation.task_id {
            let known = self.task_record(id).await?.filter(|record| record.task.is_some());
            known.map_or(Ok(()), |record| record.check_keeper(&[owner]))?;
        }
        if !observation.outcome.has_ended() {
            return Ok(());
        }
        let once = observation.task_id.clone().map(|id| (id, now.0));
        let count = Box::new(move |resume: &mut Resume| {
            observation.count_on(resume);
            resume.last_updated = now.to_string();
            measure("resume", resume, MAX_RESUME).map(drop)
        });
        self.store().edit_resume(&realm, owner, once, count).await?
    }

    /// Logs an event of a task. Clients may report only `mirror_failed`.
    pub async fn report_task_event(
        &self,
        id: &TaskId,
        owner: AgentId,
        kind: &str,
    ) -> Result<(), HubError> {
        self.acting_as(owner).await?;
        if kind != "mirror_failed" {
            return Err(HubError::denied("A client may fire only the task event mirror_failed."));
        }
        tracing::warn!(task = id.as_str(), %owner, "an agent could not mirror its task");
        Ok(())
    }

    /// Replaces a task's checkpoint. An unknown id is reserved for the identities bound here.
    pub async fn write_checkpoint(&self, id: TaskId, state: Object) -> Result<(), HubError> {
        let (writer, size) =
            (self.scope()?.principal(), measure("checkpoint", &state, MAX_RECORD)?);
        // It counts against the task's author. Whoever cannot write it learns nothing of her use.
        let bound = self.some_bound().await?;
        let kept = self.task_record(&id).await?.filter(|it| it.check_keeper(&bound).is_ok());
        let author = kept.map_or_else(|| writer.subject().clone(), |it| it.author().clone());
        let limit = self.shared().settings.max_checkpoint_bytes;
        if self.store().checkpoint_bytes_of(&self.realm()?, &author, &id).await? + size > limit {
            return Err(at_limit(writer, "limits.checkpoint_bytes_per_subject", limit));
        }
        self.change_task(id, TaskAction::Checkpoint { state, author }, bound).await
    }

    /// The last checkpoint written for a task id.
    pub async fn read_checkpoint(&self, id: &TaskId) -> Result<Option<Object>, HubError> {
        let bound = self.some_bound().await?;
        let Some((record, state)) = self.store().checkpoint(&self.realm()?, id).await? else {
            return Ok(None);
        };
        record.check_keeper(&bound).map(|()| state)
    }

    async fn change_task(
        &self,
        id: TaskId,
        action: TaskAction,
        bound: Vec<AgentId>,
    ) -> Result<(), HubError> {
        let change = TaskChange { id, action, bound, now: self.shared().now() };
        self.store().change_task(&self.realm()?, change).await?
    }

    async fn some_bound(&self) -> Result<Vec<AgentId>, HubError> {
        let bound = Some(self.bound(None).await?).filter(|bound| !bound.is_empty());
        bound.ok_or_else(|| {
            HubError::denied("Checkpoints need an identity bound to this connection.")
        })
    }

    async fn task_record(&self, id: &TaskId) -> Result<Option<TaskRecord>, HubError> {
        Ok(self.store().tasks(&self.realm()?, slice::from_ref(id)).await?.pop())
    }
}
