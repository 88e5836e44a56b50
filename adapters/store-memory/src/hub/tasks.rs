//! Observed tasks and their checkpoints.

use std::collections::{BTreeSet, HashMap, HashSet};

use partywall_core::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, EndpointId, HubError, Object, TaskId, TaskQuery,
        store::{LEAST_CHECKPOINT_BYTES, Realm, TaskChange, TaskFacts, TaskRecord},
    },
    identity::{Name, Principal},
};

use super::{Schedule, Tables};

#[derive(Default)]
pub(super) struct Tasks {
    by_id: HashMap<(Name, TaskId), Kept>,
    by_holder: HashMap<Holder, HashSet<TaskId>>,
    pub(super) due: Schedule<TaskId>,
    ended: Schedule<TaskId>,
}

pub(super) struct Kept {
    pub(super) record: TaskRecord,
    pub(super) checkpoint: Option<Object>,
    /// What it took as JSON when its checkpoint was last written.
    bytes: usize,
}

/// What a task can be found by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Owner(AgentId),
    Channel(ChannelId),
}

fn holders(record: &TaskRecord) -> impl Iterator<Item = Holder> {
    let owner = record.task().map(|task| Holder::Owner(task.owner_id));
    owner.into_iter().chain(record.task().and_then(|task| task.channel_id).map(Holder::Channel))
}

impl Tasks {
    pub(super) fn get(&self, realm: &Realm, id: &TaskId) -> Option<&Kept> {
        self.by_id.get(&(realm.tenant().clone(), id.clone()))
    }

    pub(super) fn write(&mut self, realm: &Realm, record: TaskRecord) -> &mut Kept {
        let (tenant, id) = (realm.tenant(), record.id().clone());
        let (checkpoint, bytes) =
            self.remove(tenant, &id).map_or((None, 0), |it| (it.checkpoint, it.bytes));
        self.due.shift(tenant, &id, None, record.due_at());
        self.ended.shift(tenant, &id, None, record.ended_at());
        for holder in holders(&record) {
            self.by_holder.entry(holder).or_default().insert(id.clone());
        }
        self.by_id.entry((tenant.clone(), id)).or_insert(Kept { record, checkpoint, bytes })
    }

    pub(super) fn checkpoint_bytes_of(
        &self,
        realm: &Realm,
        subject: &Name,
        except: &TaskId,
    ) -> usize {
        let hers = self.by_id.iter().filter(|((tenant, id), kept)| {
            tenant == realm.tenant() && id != except && kept.record.author() == subject
        });
        hers.map(|(_, kept)| kept.bytes).sum()
    }

    pub(super) fn abandon(&mut self, realm: &Realm, channel: ChannelId, now: Timestamp) {
        let live =
            self.of(realm, Holder::Channel(channel)).filter(|record| record.live().is_some());
        for mut record in live.cloned().collect::<Vec<_>>() {
            record.abandon(now);
            self.write(realm, record);
        }
    }

    pub(super) fn purge(&mut self, before: Timestamp) {
        while let Some((tenant, id)) = self.ended.pop_before(before) {
            self.remove(&tenant, &id);
        }
    }

    pub(super) fn erase(&mut self, person: &Principal) -> usize {
        let hers = self.by_id.iter().filter(|((tenant, _), kept)| {
            tenant == person.tenant() && kept.record.author() == person.subject()
        });
        let hers = Vec::from_iter(hers.map(|((_, id), _)| id.clone()));
        hers.iter().filter_map(|id| self.remove(person.tenant(), id)).count()
    }

    fn of(&self, realm: &Realm, holder: Holder) -> impl Iterator<Item = &TaskRecord> {
        let ids = self.by_holder.get(&holder).into_iter().flatten();
        ids.filter_map(|id| Some(&self.get(realm, id)?.record))
    }

    pub(super) fn remove(&mut self, tenant: &Name, id: &TaskId) -> Option<Kept> {
        let kept = self.by_id.remove(&(tenant.clone(), id.clone()))?;
        self.due.shift(tenant, id, kept.record.due_at(), None);
        self.ended.shift(tenant, id, kept.record.ended_at(), None);
        for holder in holders(&kept.record) {
            let held = self.by_holder.entry(holder).or_default();
            held.remove(id);
            if held.is_empty() {
                self.by_holder.remove(&holder);
            }
        }
        Some(kept)
    }
}

impl Tables {
    pub(super) fn change_task(
        &mut self,
        realm: &Realm,
        change: &TaskChange,
    ) -> Result<(), HubError> {
        let owner =
            change.owner().and_then(|id| Some(self.identities.get(realm, id)?.member.clone()));
        let capped = owner.iter().filter(|owner| owner.rule.limits.max_concurrent_tasks != 0);
        let owned = capped.flat_map(|owner| self.tasks.of(realm, Holder::Owner(owner.id)));
        let live_tasks = owned.filter_map(TaskRecord::live).count() as u64;
        let record = self.tasks.get(realm, change.id()).map(|kept| kept.record.clone());
        let channel = change.channel().and_then(|id| self.channels.get(realm, id));
        let channel = channel.map(|found| found.record.clone());
        if let Some(record) = change.decide(TaskFacts { record, channel, owner, live_tasks })? {
            let kept = self.tasks.write(realm, record);
            if let Some(state) = change.checkpoint() {
                let json = serde_json::to_vec(&(&kept.record, state)).unwrap_or_default();
                (kept.checkpoint, kept.bytes) =
                    (Some(state.clone()), json.len().max(LEAST_CHECKPOINT_BYTES));
            }
        }
        Ok(())
    }

    pub(super) fn unowned_tasks(&self) -> impl Iterator<Item = &(Name, TaskId)> {
        let unowned = self.tasks.by_id.iter().filter(|(_, Kept { record, .. })| {
            record.ended_at().is_none()
                && record
                    .task()
                    .is_none_or(|it| it.channel_id.is_none() && !self.identities.has(it.owner_id))
        });
        unowned.map(|(key, _)| key)
    }

    pub(super) fn task_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        query: &TaskQuery,
        limit: usize,
    ) -> Vec<TaskId> {
        let holders =
            self.identities.bound(realm, endpoint, None).into_iter().flat_map(|identity| {
                let channels = identity.channels.iter().copied().map(Holder::Channel);
                channels.chain([Holder::Owner(identity.member.id)])
            });
        let visible = holders.flat_map(|holder| self.tasks.of(realm, holder));
        let wanted = visible.filter(|record| {
            record.task().is_some_and(|task| {
                query.agent_id.is_none_or(|owner| owner == task.owner_id)
                    && query.channel_id.is_none_or(|channel| Some(channel) == task.channel_id)
                    && query.state.is_none_or(|state| state == task.state)
            })
        });
        let ranked: BTreeSet<_> =
            wanted.map(|r| (r.ended_at().is_some(), r.seen_at(), r.id())).collect();
        ranked.into_iter().map(|(_, _, id)| id.clone()).take(limit).collect()
    }
}
