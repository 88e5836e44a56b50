//! The hub's store ports. One lock makes every operation atomic.

mod channels;
mod identities;
mod tasks;

use std::{
    collections::BTreeSet,
    ops::{Range, RangeInclusive},
    slice,
    sync::Arc,
};

use partywall_core::{
    ambient::Timestamp,
    async_trait,
    hub::{
        AgentId, ChannelId, EndpointId, Envelope, Object, Rule, TaskId, TaskQuery,
        store::{
            After, Binding, Change, ChannelRecord, Decided, Digest, Erased, HubStore, HubUpkeep,
            Member, MemberEdit, NoStep, PAGE_BYTES, PAGE_ENVELOPES, Placed, Profile, Realm,
            Receipt, ResumeEdit, Step, Stored, TaskChange, TaskRecord, Whose,
        },
    },
    identity::{Name, Principal},
    lock::lock,
};

use crate::MemoryStore;

/// Records are not measured here, so a page has few.
const RECORDS_PER_PAGE: usize = 2;

#[derive(Default)]
pub(crate) struct Tables {
    identities: identities::Identities,
    channels: channels::Channels,
    tasks: tasks::Tasks,
}

#[async_trait]
impl HubStore for MemoryStore {
    async fn owned_by(&self, realm: &Realm, subject: &Name, except: Range<&str>) -> Stored<usize> {
        Ok(lock(&self.hub).identities.owned_by(realm, subject, except))
    }

    async fn live_channels_of(&self, realm: &Realm, subject: &Name) -> Stored<usize> {
        Ok(lock(&self.hub).channels.live_of(realm, subject))
    }

    async fn checkpoint_bytes_of(
        &self,
        realm: &Realm,
        subject: &Name,
        except: &TaskId,
    ) -> Stored<usize> {
        Ok(lock(&self.hub).tasks.checkpoint_bytes_of(realm, subject, except))
    }

    async fn register(
        &self,
        realm: &Realm,
        member: Member,
        profile: Profile,
        skill: Option<String>,
    ) -> Stored<bool> {
        Ok(lock(&self.hub).identities.insert(realm, member, profile, skill))
    }

    async fn unregister(&self, realm: &Realm, id: AgentId) -> Stored<()> {
        let identities = &mut lock(&self.hub).identities;
        if identities.get(realm, id).is_some() {
            identities.remove(id);
        }
        Ok(())
    }

    async fn member_named(&self, realm: &Realm, name: &Name) -> Stored<Option<Member>> {
        Ok(lock(&self.hub).identities.named(realm, name).map(|found| found.member.clone()))
    }

    async fn members(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<Member>> {
        let identities = &lock(&self.hub).identities;
        Ok(ids.iter().filter_map(|&id| Some(identities.get(realm, id)?.member.clone())).collect())
    }

    async fn rules(&self, realm: &Realm, ids: &[AgentId]) -> Stored<Vec<(AgentId, Arc<Rule>)>> {
        let identities = &lock(&self.hub).identities;
        Ok(page_of(ids, |&id| Some((id, identities.get(realm, id)?.member.rule.clone()))))
    }

    async fn bindings(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        among: Option<&[AgentId]>,
    ) -> Stored<Vec<Binding>> {
        let identities = &lock(&self.hub).identities;
        let bound = identities.bound(realm, endpoint, among);
        Ok(bound.into_iter().filter_map(|identity| identity.binding()).collect())
    }

    async fn edit_member(
        &self,
        realm: &Realm,
        id: AgentId,
        edit: MemberEdit,
    ) -> Stored<Option<Member>> {
        Ok(lock(&self.hub).identities.edit(realm, id, edit))
    }

    async fn profile(&self, realm: &Realm, id: AgentId) -> Stored<Option<Profile>> {
        Ok(lock(&self.hub).identities.get(realm, id).map(|found| found.profile.clone()))
    }

    async fn profiles(&self, realm: &Realm, after: After, limit: usize) -> Stored<Vec<Profile>> {
        Ok(lock(&self.hub).identities.page(realm, after, limit.min(RECORDS_PER_PAGE)))
    }

    async fn edit_resume(
        &self,
        realm: &Realm,
        id: AgentId,
        once: Option<(TaskId, Timestamp)>,
        edit: ResumeEdit,
    ) -> Decided<()> {
        let identities = &mut lock(&self.hub).identities;
        Ok(identities.get_mut(realm, id).map_or(Ok(()), |found| found.edit_resume(once, edit)))
    }

    async fn skill(&self, realm: &Realm, id: AgentId) -> Stored<Option<String>> {
        Ok(lock(&self.hub).identities.get(realm, id).and_then(|found| found.skill.clone()))
    }

    async fn set_skill(&self, realm: &Realm, id: AgentId, skill: Option<String>) -> Stored<()> {
        if let Some(found) = lock(&self.hub).identities.get_mut(realm, id) {
            found.skill = skill;
        }
        Ok(())
    }

    async fn change_channel(&self, realm: &Realm, change: Change) -> Stored<Result<Step, NoStep>> {
        Ok(lock(&self.hub).change_channel(realm, &change))
    }

    async fn channels(&self, realm: &Realm, ids: &[ChannelId]) -> Stored<Vec<ChannelRecord>> {
        let channels = &lock(&self.hub).channels;
        Ok(page_of(ids, |&id| Some(channels.get(realm, id)?.record.clone())))
    }

    async fn channel_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        whose: Whose,
        limit: usize,
    ) -> Stored<Vec<ChannelId>> {
        let tables = lock(&self.hub);
        let among = match &whose {
            Whose::Anyone => None,
            Whose::Participant(agent) | Whose::Speaker(agent) => Some(slice::from_ref(agent)),
        };
        let joined =
            tables.identities.bound(realm, endpoint, among).into_iter().flat_map(|i| &i.channels);
        let records = joined.filter_map(|&id| Some(&tables.channels.get(realm, id)?.record));
        let wanted = records.filter(|record| match whose {
            Whose::Speaker(agent) => record.speaker() == Some(agent),
            _ => true,
        });
        let ranked: BTreeSet<_> =
            wanted.map(|record| (record.ended_at().is_some(), record.id())).collect();
        Ok(ranked.into_iter().map(|(_, id)| id).take(limit).collect())
    }

    async fn log(
        &self,
        realm: &Realm,
        channel: ChannelId,
        positions: RangeInclusive<u64>,
    ) -> Stored<Vec<Placed>> {
        let channels = &lock(&self.hub).channels;
        let log = channels.get(realm, channel).map_or(&[][..], |found| &found.log);
        Ok(page(positions.map_while(|position| log.get(usize::try_from(position).ok()?))))
    }

    async fn caused(
        &self,
        realm: &Realm,
        channel: ChannelId,
        cause: Digest,
    ) -> Stored<Option<Arc<Envelope>>> {
        let channels = &lock(&self.hub).channels;
        Ok(channels.get(realm, channel).and_then(|found| found.causes.get(&cause).cloned()))
    }

    async fn owed(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        recipient: AgentId,
        after: u64,
    ) -> Stored<Vec<Placed>> {
        let identities = &lock(&self.hub).identities;
        let bound = identities.bound(realm, endpoint, Some(&[recipient]));
        Ok(page(bound.into_iter().flat_map(|identity| identity.inbox.after(after))))
    }

    async fn change_task(&self, realm: &Realm, change: TaskChange) -> Decided<()> {
        Ok(lock(&self.hub).change_task(realm, &change))
    }

    async fn tasks(&self, realm: &Realm, ids: &[TaskId]) -> Stored<Vec<TaskRecord>> {
        let tasks = &lock(&self.hub).tasks;
        Ok(page_of(ids, |id| Some(tasks.get(realm, id)?.record.clone())))
    }

    async fn task_ids(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        query: &TaskQuery,
        limit: usize,
    ) -> Stored<Vec<TaskId>> {
        Ok(lock(&self.hub).task_ids(realm, endpoint, query, limit))
    }

    async fn checkpoint(
        &self,
        realm: &Realm,
        id: &TaskId,
    ) -> Stored<Option<(TaskRecord, Option<Object>)>> {
        let tasks = &lock(&self.hub).tasks;
        Ok(tasks.get(realm, id).map(|found| (found.record.clone(), found.checkpoint.clone())))
    }
}

#[async_trait]
impl HubUpkeep for MemoryStore {
    async fn settle(&self, receipts: Vec<Receipt>) -> Stored<()> {
        let identities = &mut lock(&self.hub).identities;
        receipts.into_iter().for_each(|receipt| identities.settle(receipt));
        Ok(())
    }

    async fn release(&self, endpoints: Vec<EndpointId>) -> Stored<()> {
        let identities = &mut lock(&self.hub).identities;
        endpoints.into_iter().for_each(|endpoint| identities.release(endpoint));
        Ok(())
    }

    async fn waiting(&self, endpoints: RangeInclusive<EndpointId>) -> Stored<Vec<Binding>> {
        let identities = &lock(&self.hub).identities;
        let waiting = identities.within(endpoints).filter(|found| !found.inbox.owed.is_empty());
        Ok(waiting.filter_map(|found| found.binding()).collect())
    }

    async fn owed_at(&self, endpoint: EndpointId) -> Stored<Vec<(Name, AgentId)>> {
        let identities = &lock(&self.hub).identities;
        let owed = identities.within(endpoint..=endpoint).filter(|it| !it.inbox.owed.is_empty());
        Ok(owed.map(|found| (found.member.owner.tenant().clone(), found.member.id)).collect())
    }

    async fn due_channels(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, ChannelId)>> {
        Ok(lock(&self.hub).channels.due.until(now).take(limit).cloned().collect())
    }

    async fn due_tasks(&self, now: Timestamp, limit: usize) -> Stored<Vec<(Name, TaskId)>> {
        Ok(lock(&self.hub).tasks.due.until(now).take(limit).cloned().collect())
    }

    async fn deserted_channels(&self, limit: usize) -> Stored<Vec<(Name, ChannelId)>> {
        Ok(lock(&self.hub).deserted_channels().take(limit).collect())
    }

    async fn unowned_tasks(
        &self,
        after: Option<(Name, TaskId)>,
        limit: usize,
    ) -> Stored<Vec<(Name, TaskId)>> {
        let tables = lock(&self.hub);
        let later =
            BTreeSet::from_iter(tables.unowned_tasks().filter(|key| after.as_ref() < Some(key)));
        Ok(later.into_iter().take(limit).cloned().collect())
    }

    async fn forget_task(&self, tenant: &Name, id: &TaskId) -> Stored<()> {
        lock(&self.hub).tasks.remove(tenant, id);
        Ok(())
    }

    async fn purge(&self, before: Timestamp) -> Stored<bool> {
        let mut tables = lock(&self.hub);
        tables.purge_channels(before);
        tables.tasks.purge(before);
        tables.identities.forget_observations(before);
        Ok(false)
    }

    async fn erase_from_hub(&self, person: &Principal) -> Stored<Erased> {
        let mut tables = lock(&self.hub);
        Ok(Erased {
            identities: tables.identities.erase(&person.person()),
            tasks: tables.tasks.erase(person),
            posts: tables.erase_posts(person),
        })
    }
}

fn page_of<Id: Ord, T>(ids: &[Id], get: impl Fn(&Id) -> Option<T>) -> Vec<T> {
    BTreeSet::from_iter(ids).into_iter().filter_map(get).take(RECORDS_PER_PAGE).collect()
}

fn page<'a>(envelopes: impl Iterator<Item = &'a Placed>) -> Vec<Placed> {
    let mut bytes = 0;
    let fits = |next: &&Placed| {
        let has_room = bytes < PAGE_BYTES;
        bytes += next.size;
        has_room
    };
    envelopes.take(PAGE_ENVELOPES).take_while(fits).cloned().collect()
}

/// An index by time of things that each belong to a tenant.
struct Schedule<Id>(BTreeSet<(Timestamp, (Name, Id))>);

impl<Id> Default for Schedule<Id> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<Id: Ord + Clone> Schedule<Id> {
    fn shift(&mut self, tenant: &Name, id: &Id, from: Option<Timestamp>, to: Option<Timestamp>) {
        if from == to {
            return;
        }
        let entry = |at| (at, (tenant.clone(), id.clone()));
        if let Some(from) = from {
            self.0.remove(&entry(from));
        }
        self.0.extend(to.map(entry));
    }

    fn until(&self, now: Timestamp) -> impl Iterator<Item = &(Name, Id)> {
        self.0.iter().take_while(move |(at, _)| *at <= now).map(|(_, key)| key)
    }

    fn pop_before(&mut self, time: Timestamp) -> Option<(Name, Id)> {
        self.0.first().filter(|(at, _)| *at < time)?;
        self.0.pop_first().map(|(_, key)| key)
    }
}
