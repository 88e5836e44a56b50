//! The tasks that the hub records, and their checkpoints.

use std::collections::BTreeSet;

use super::{
    Link, Model, Secret,
    hub::{Answer, DENIED, NOT_FOUND},
};
use crate::story::{HubTaskFilter, Label, Name, Op, Who};

pub(crate) struct Record {
    /// Who first used the id.
    pub(crate) author: Who,
    /// The task's owner or, until there is a task, whoever reserved the id with a checkpoint.
    pub(crate) keepers: Vec<Label>,
    /// The markers in the task's title and progress.
    task: Option<[Label; 2]>,
    /// As its owner last reported it.
    state: Name,
    pub(crate) channel: Option<Label>,
    checkpoint: Option<Label>,
    /// The outsiders that have asked for it to be cancelled.
    pub(super) cancel_askers: BTreeSet<Label>,
}

impl Record {
    pub(super) fn is_live(&self) -> bool {
        self.task.is_some() && self.state != "completed"
    }
}

impl Model {
    pub(super) fn on_tasks(&mut self, step: Label, link: Link, op: &Op) -> Answer {
        let tenant = link.0.tenant;
        let record = |id: Name| self.hub_tasks.get(&(tenant, id));
        let markers = |record: &Record| record.task.into_iter().flatten();
        let here = self.identities.iter().filter(|(_, identity)| identity.link == Some(link));
        let bound = Vec::from_iter(here.map(|(label, _)| *label));
        let kept = |id, by: &[Label]| {
            let is_kept = |it: &Record| it.keepers.iter().any(|keeper| by.contains(keeper));
            (!by.is_empty() && record(id).is_none_or(is_kept)).then_some(()).ok_or(DENIED)
        };
        match *op {
            Op::ListTasks(filter) => {
                return Ok(self.hub_task_list(link, filter).flat_map(markers).collect());
            }
            Op::GetTask(id) => {
                let shown = record(id).filter(|it| self.shows(link, it));
                return Ok(markers(shown.ok_or(NOT_FOUND)?).collect());
            }
            Op::ReadCheckpoint(id) => {
                kept(id, &bound)?;
                return Ok(Vec::from_iter(record(id).and_then(|it| it.checkpoint)));
            }
            Op::Checkpoint(id) => {
                kept(id, &bound)?;
                self.secrets.insert(step, Secret::Checkpoint(tenant, id));
                self.change(link, id, bound, |record| record.checkpoint = Some(step));
            }
            Op::Update(id, state) => {
                let [title, _] = record(id).and_then(|it| it.task).ok_or(NOT_FOUND)?;
                kept(id, &bound)?;
                self.secrets.insert(step, Secret::HubTask(tenant, id));
                self.change(link, id, bound, |record| {
                    record.task = Some([title, step]);
                    record.state = state.unwrap_or(record.state);
                });
            }
            Op::Record { by, task: id } => {
                bound.contains(&by).then_some(()).ok_or(DENIED)?;
                record(id).and_then(|it| it.task).map_or(Ok(()), |_| kept(id, &[by]))?;
            }
            Op::Observe { by, task: id, channel, state } => {
                bound.contains(&by).then_some(()).ok_or(DENIED)?;
                channel.map(|channel| self.seated(link, by, channel)).transpose()?;
                let known = record(id).and_then(|it| it.task);
                kept(id, &if known.is_some() { vec![by] } else { bound })?;
                self.secrets.insert(step, Secret::HubTask(tenant, id));
                self.change(link, id, Vec::new(), |record| {
                    (record.keepers, record.state) = (vec![by], state);
                    record.task = Some([known.map_or(step, |[title, _]| title), step]);
                    record.channel = channel.or(record.channel);
                });
            }
            _ => unreachable!("{op:?} is not about tasks"),
        }
        Ok(Vec::new())
    }

    fn hub_task_list(&self, link: Link, filter: HubTaskFilter) -> impl Iterator<Item = &Record> {
        let HubTaskFilter { owner, channel, state, limit } = filter;
        let mut listed = Vec::from_iter(self.hub_tasks.values().filter(|it| {
            self.shows(link, it)
                && owner.is_none_or(|owner| it.keepers == [owner])
                && channel.is_none_or(|channel| it.channel == Some(channel))
                && state.is_none_or(|state| state == self.state_of(it))
        }));
        listed.sort_by_key(|it| (self.has_ended(it), it.task));
        listed.into_iter().take(limit.unwrap_or(usize::MAX))
    }

    /// A live task ends with its channel.
    pub(crate) fn state_of(&self, record: &Record) -> Name {
        let is_abandoned = record.channel.is_some_and(|channel| self.channels[&channel].ended);
        if record.is_live() && is_abandoned { "expired" } else { record.state }
    }

    fn has_ended(&self, record: &Record) -> bool {
        matches!(self.state_of(record), "completed" | "expired")
    }

    /// A task is shown to its owner, and to the participants of its channel.
    pub(super) fn shows(&self, link: Link, record: &Record) -> bool {
        let is_member = record.channel.is_some_and(|channel| self.joined(link, channel).is_ok());
        record.task.is_some() && (self.holds_any(link, &record.keepers) || is_member)
    }

    /// A task that has ended ignores all changes.
    fn change(
        &mut self,
        link: Link,
        id: Name,
        keepers: Vec<Label>,
        edit: impl FnOnce(&mut Record),
    ) {
        let key = (link.0.tenant, id);
        if self.hub_tasks.get(&key).is_some_and(|record| self.has_ended(record)) {
            return;
        }
        let (author, state) = (link.0, "created");
        let (task, channel, checkpoint, cancel_askers) = Default::default();
        let new = Record { author, keepers, task, state, channel, checkpoint, cancel_askers };
        edit(self.hub_tasks.entry(key).or_insert(new));
    }
}
