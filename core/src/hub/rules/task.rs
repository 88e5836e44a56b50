//! Observed tasks, and who keeps their checkpoints.

use serde::{Deserialize, Serialize};

use super::{
    channel::ChannelRecord,
    member::{Member, passes},
};
use crate::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, HubError, Object, Observation, Resume, Task, TaskId, TaskState,
        TaskUpdate, Time,
        records::size::{MAX_RECORD, measure},
    },
    principal::Name,
};

/// A task id that is in use: by a task, or so far only by a checkpoint. To a store it is JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRecord {
    id: TaskId,
    author: Name,
    seen_at: Timestamp,
    ended_at: Option<Timestamp>,
    pub(in crate::hub) task: Option<Task>,
    /// One of these must be bound to use the checkpoint: the owner, or whoever reserved the id.
    pub(in crate::hub) keepers: Vec<AgentId>,
    pub(super) cancel_askers: Vec<AgentId>,
    #[serde(flatten)]
    unknown: crate::content::Unknown,
}

impl TaskRecord {
    /// The id.
    pub fn id(&self) -> &TaskId {
        &self.id
    }

    /// The person behind whoever owns it.
    pub fn author(&self) -> &Name {
        &self.author
    }

    /// When the hub first saw it, which orders lists.
    pub fn seen_at(&self) -> Timestamp {
        self.seen_at
    }

    /// The task, once it has been observed.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// The task, while it has not ended.
    pub fn live(&self) -> Option<&Task> {
        self.task().filter(|task| !task.state.has_ended())
    }

    /// When it is to expire.
    pub fn due_at(&self) -> Option<Timestamp> {
        Some(self.live()?.expires_at?.0)
    }

    /// When the hub saw it end.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.ended_at
    }

    /// Ends a live task because its channel has ended.
    pub fn abandon(&mut self, now: Timestamp) {
        self.expire("channel_closed", Time(now));
    }

    pub(in crate::hub) fn check_keeper(&self, bound: &[AgentId]) -> Result<(), HubError> {
        let kept = self.keepers.iter().any(|keeper| bound.contains(keeper));
        let not_yours = || HubError::denied("That task id belongs to another identity.");
        kept.then_some(()).ok_or_else(not_yours)
    }

    fn expire(&mut self, error: &str, now: Time) {
        let (state, error) = (Some(TaskState::Expired), Some(error.into()));
        self.update(TaskUpdate { state, error, ..TaskUpdate::default() }, now);
    }

    fn update(&mut self, update: TaskUpdate, now: Time) {
        let Some(task) = self.task.as_mut().filter(|task| !task.state.has_ended()) else { return };
        if let Some(progress) = update.progress.filter(|progress| !progress.is_empty()) {
            task.progress.extend(progress);
            task.last_progress_at = Some(now);
        }
        task.result = update.result.or(task.result.take());
        if let Some(error) = update.error.filter(|error| !error.is_empty()) {
            task.error = error;
        }
        task.state = update.state.unwrap_or(task.state);
        if task.state.has_ended() {
            (task.completed_at, self.ended_at) = (Some(now), Some(now.0));
        }
    }
}

/// Something to be done to one task id. A store gathers the [`TaskFacts`] that it asks for,
/// calls [`decide`](Self::decide), and writes the record.
#[derive(Debug)]
pub struct TaskChange {
    pub(in crate::hub) id: TaskId,
    pub(in crate::hub) action: TaskAction,
    /// The identities bound to the connection that asks.
    pub(in crate::hub) bound: Vec<AgentId>,
    pub(in crate::hub) now: Time,
}

#[derive(Debug)]
pub(in crate::hub) enum TaskAction {
    Observe(Box<Task>),
    Update(TaskUpdate),
    Checkpoint { state: Object, author: Name },
    MeetDeadline,
}

/// What a [`TaskChange`] depends on, all of one tenant, and unchanged until it is written.
#[derive(Debug, Default)]
pub struct TaskFacts {
    /// What has that id now.
    pub record: Option<TaskRecord>,
    /// The channel that [`TaskChange::channel`] names.
    pub channel: Option<ChannelRecord>,
    /// The identity that [`TaskChange::owner`] names.
    pub owner: Option<Member>,
    /// How many live tasks that identity has. It matters only if its rule caps them.
    pub live_tasks: u64,
}

impl TaskChange {
    /// The task id.
    pub fn id(&self) -> &TaskId {
        &self.id
    }

    /// The channel that it puts the task in.
    pub fn channel(&self) -> Option<ChannelId> {
        self.observed()?.channel_id
    }

    /// The identity that it gives the task to.
    pub fn owner(&self) -> Option<AgentId> {
        Some(self.observed()?.owner_id)
    }

    /// A checkpoint to be written along with the record.
    pub fn checkpoint(&self) -> Option<&Object> {
        match &self.action {
            TaskAction::Checkpoint { state, .. } => Some(state),
            _ => None,
        }
    }

    /// Applies the rules, and returns the record if it is to be written.
    pub fn decide(&self, mut facts: TaskFacts) -> Result<Option<TaskRecord>, HubError> {
        let had_ended = facts.record.as_ref().is_some_and(|record| record.ended_at.is_some());
        let record = match (&self.action, facts.record.take()) {
            (TaskAction::Observe(task), record) => self.observe(task, record, &facts)?,
            (TaskAction::Update(update), Some(mut record)) if record.task.is_some() => {
                record.check_keeper(&self.bound)?;
                record.update(update.clone(), self.now);
                record
            }
            (TaskAction::Update(_), _) => return Err(HubError::unknown("task")),
            (TaskAction::Checkpoint { author, .. }, record) => {
                let reserve = || self.new_record(author.clone(), self.bound.clone());
                let record = record.unwrap_or_else(reserve);
                record.check_keeper(&self.bound)?;
                record
            }
            (TaskAction::MeetDeadline, record) => {
                let due =
                    record.filter(|record| record.due_at().is_some_and(|at| at <= self.now.0));
                let Some(mut record) = due else { return Ok(None) };
                record.expire("ttl_expired", self.now);
                return Ok(Some(record));
            }
        };
        // The margin is for what expiring it would add.
        measure("task", &record.task, MAX_RECORD - 128)?;
        Ok((!had_ended).then_some(record))
    }

    fn new_record(&self, author: Name, keepers: Vec<AgentId>) -> TaskRecord {
        let (id, seen_at, cancel_askers) = (self.id.clone(), self.now.0, Vec::new());
        TaskRecord {
            id,
            author,
            seen_at,
            ended_at: None,
            task: None,
            keepers,
            cancel_askers,
            unknown: Default::default(),
        }
    }

    fn observed(&self) -> Option<&Task> {
        match &self.action {
            TaskAction::Observe(task) => Some(task),
            _ => None,
        }
    }

    fn observe(
        &self,
        seen: &Task,
        record: Option<TaskRecord>,
        facts: &TaskFacts,
    ) -> Result<TaskRecord, HubError> {
        let owner = facts.owner.as_ref().filter(|owner| self.bound.contains(&owner.id));
        let owner = owner.ok_or_else(HubError::not_bound)?;
        match (seen.channel_id, &facts.channel) {
            (Some(_), None) => return Err(HubError::unknown("channel")),
            (_, Some(channel)) if !channel.has(owner.id) => return Err(HubError::not_a_member()),
            _ => {}
        }
        let mut record = match record {
            Some(known) if known.task.is_some() => self.observe_again(seen, known)?,
            reserved => {
                reserved.map_or(Ok(()), |reserved| reserved.check_keeper(&self.bound))?;
                self.observe_first(seen, owner, facts.live_tasks)?
            }
        };
        if facts.channel.as_ref().is_some_and(|channel| channel.ended_at().is_some()) {
            record.abandon(self.now.0);
        }
        Ok(record)
    }

    fn observe_first(
        &self,
        seen: &Task,
        owner: &Member,
        live: u64,
    ) -> Result<TaskRecord, HubError> {
        let has_ended = seen.state.has_ended();
        if !has_ended && passes(live + 1, owner.rule.limits.max_concurrent_tasks) {
            let name = &owner.name;
            return Err(HubError::denied(format!("{name} is at its max_concurrent_tasks.")));
        }
        let author = owner.owner.subject().clone();
        let record = self.new_record(author, vec![owner.id]);
        let ended_at = has_ended.then_some(self.now.0);
        Ok(TaskRecord { task: Some(seen.clone()), ended_at, ..record })
    }

    fn observe_again(&self, seen: &Task, mut record: TaskRecord) -> Result<TaskRecord, HubError> {
        record.check_keeper(&[seen.owner_id])?;
        if let Some(task) = &mut record.task {
            task.started_at = seen.started_at.or(task.started_at);
            task.expires_at = seen.expires_at.or(task.expires_at);
            task.channel_id = seen.channel_id.or(task.channel_id);
            task.progress.extend(seen.progress.clone());
        }
        record.update(TaskUpdate { state: Some(seen.state), ..TaskUpdate::default() }, self.now);
        Ok(record)
    }
}

impl Observation {
    pub(in crate::hub) fn count_on(self, resume: &mut Resume) {
        let seen = resume.observed.entry(crate::json::defused(self.capability)).or_default();
        let counter = match self.outcome {
            TaskState::Completed => Some(&mut seen.completed),
            TaskState::Failed => Some(&mut seen.failed),
            TaskState::Expired => Some(&mut seen.expired),
            _ => None,
        };
        for count in counter.into_iter().chain([&mut seen.n, &mut resume.version]) {
            *count = count.saturating_add(1);
        }
        seen.p50_latency_ms = self.latency_ms.or(seen.p50_latency_ms.take());
    }
}
