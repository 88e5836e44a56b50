//! Identities, their bindings and their inboxes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::{
        Bound::{Excluded, Unbounded},
        Range, RangeInclusive,
    },
};

use partywall_core::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, EndpointId, Envelope, EnvelopeId, HubError, TaskId,
        store::{After, Binding, Member, MemberEdit, Placed, Profile, Realm, Receipt, ResumeEdit},
    },
    identity::{Name, Principal},
};

#[derive(Default)]
pub(super) struct Identities {
    by_id: HashMap<AgentId, Box<Identity>>,
    by_name: BTreeMap<(Name, String), AgentId>,
    by_age: BTreeSet<(Name, AgentId)>,
    by_endpoint: BTreeSet<(EndpointId, AgentId)>,
    by_person: BTreeSet<(Principal, AgentId)>,
}

pub(super) struct Identity {
    pub(super) member: Member,
    pub(super) profile: Profile,
    pub(super) skill: Option<String>,
    pub(super) inbox: Inbox,
    pub(super) channels: HashSet<ChannelId>,
    observed: HashMap<TaskId, Timestamp>,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) owed: BTreeMap<u64, Placed>,
    numbers: HashMap<(ChannelId, EnvelopeId), u64>,
}

impl Identities {
    pub(super) fn get(&self, realm: &Realm, id: AgentId) -> Option<&Identity> {
        self.by_id.get(&id).map(Box::as_ref).filter(|found| found.is_in(realm))
    }

    pub(super) fn get_mut(&mut self, realm: &Realm, id: AgentId) -> Option<&mut Identity> {
        self.by_id.get_mut(&id).map(Box::as_mut).filter(|found| found.is_in(realm))
    }

    pub(super) fn has(&self, id: AgentId) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(super) fn named(&self, realm: &Realm, name: &Name) -> Option<&Identity> {
        self.get(realm, *self.by_name.get(&(realm.tenant().clone(), name.to_string()))?)
    }

    pub(super) fn owned_by(&self, realm: &Realm, subject: &Name, except: Range<&str>) -> usize {
        let person = Principal::new(subject.clone()).with_tenant(realm.tenant().clone());
        let names =
            self.of(&person).filter_map(|id| Some(self.by_id.get(&id)?.member.name.as_str()));
        names.filter(|name| !except.contains(name)).count()
    }

    pub(super) fn bound(
        &self,
        realm: &Realm,
        endpoint: EndpointId,
        among: Option<&[AgentId]>,
    ) -> Vec<&Identity> {
        let Some(among) = among else {
            return self.within(endpoint..=endpoint).filter(|found| found.is_in(realm)).collect();
        };
        let listed = among.iter().filter_map(|&id| self.get(realm, id));
        listed.filter(|found| found.member.endpoint == Some(endpoint)).collect()
    }

    pub(super) fn within(
        &self,
        endpoints: RangeInclusive<EndpointId>,
    ) -> impl Iterator<Item = &Identity> {
        let from_first = self.by_endpoint.range((*endpoints.start(), AgentId::default())..);
        let within = from_first.take_while(move |(endpoint, _)| endpoints.contains(endpoint));
        within.filter_map(|(_, id)| self.by_id.get(id).map(Box::as_ref))
    }

    pub(super) fn page(&self, realm: &Realm, after: After, limit: usize) -> Vec<Profile> {
        let tenant = realm.tenant().clone();
        let ids: Box<dyn Iterator<Item = &AgentId>> = match after {
            After::Id(id) => {
                Box::new(self.by_age.range((Excluded((tenant, id)), Unbounded)).map(|(_, id)| id))
            }
            After::Name(name) => Box::new(
                self.by_name.range((Excluded((tenant, name)), Unbounded)).map(|(_, id)| id),
            ),
        };
        ids.map_while(|&id| Some(self.get(realm, id)?.profile.clone())).take(limit).collect()
    }

    pub(super) fn insert(
        &mut self,
        realm: &Realm,
        member: Member,
        profile: Profile,
        skill: Option<String>,
    ) -> bool {
        if self.named(realm, &member.name).is_some() {
            return false;
        }
        let id = member.id;
        self.by_name.insert((realm.tenant().clone(), member.name.to_string()), id);
        self.by_age.insert((realm.tenant().clone(), id));
        self.by_person.insert((member.owner.person(), id));
        self.rebind(id, None, member.endpoint);
        let (inbox, channels, observed) = Default::default();
        self.by_id
            .insert(id, Box::new(Identity { member, profile, skill, inbox, channels, observed }));
        true
    }

    pub(super) fn remove(&mut self, id: AgentId) {
        let Some(member) = self.by_id.remove(&id).map(|found| found.member) else { return };
        self.by_name.remove(&(member.owner.tenant().clone(), member.name.to_string()));
        self.by_age.remove(&(member.owner.tenant().clone(), id));
        self.by_person.remove(&(member.owner.person(), id));
        self.rebind(id, member.endpoint, None);
    }

    pub(super) fn erase(&mut self, person: &Principal) -> usize {
        let hers = Vec::from_iter(self.of(person));
        hers.iter().for_each(|id| self.remove(*id));
        hers.len()
    }

    fn of(&self, person: &Principal) -> impl Iterator<Item = AgentId> {
        let from_hers = self.by_person.range((person.clone(), AgentId::default())..);
        from_hers.take_while(move |(owner, _)| owner == person).map(|(_, id)| *id)
    }

    pub(super) fn edit(&mut self, realm: &Realm, id: AgentId, edit: MemberEdit) -> Option<Member> {
        let member = &mut self.get_mut(realm, id)?.member;
        let before = member.clone();
        edit(member);
        let endpoint = member.endpoint;
        self.rebind(id, before.endpoint, endpoint);
        Some(before)
    }

    pub(super) fn settle(&mut self, receipt: Receipt) {
        let Some(found) = self.by_id.get_mut(&receipt.recipient) else { return };
        if found.member.endpoint == Some(receipt.endpoint) {
            found.inbox.settle(receipt.channel, receipt.envelope);
        }
    }

    pub(super) fn release(&mut self, endpoint: EndpointId) {
        let bound: Vec<_> = self.within(endpoint..=endpoint).map(|found| found.member.id).collect();
        for id in bound {
            self.rebind(id, Some(endpoint), None);
            self.by_id.entry(id).and_modify(|found| found.member.endpoint = None);
        }
    }

    /// Forgets that an identity was in a channel.
    pub(super) fn withdraw(&mut self, id: AgentId, channel: ChannelId) {
        self.by_id.entry(id).and_modify(|found| _ = found.channels.remove(&channel));
    }

    /// None of `participants` is owed this any more.
    pub(super) fn call_off(&mut self, participants: &[AgentId], envelope: &Envelope) {
        for &id in participants {
            let Some(found) = self.by_id.get_mut(&id) else { continue };
            found.inbox.settle(envelope.channel_id, envelope.envelope_id);
        }
    }

    pub(super) fn forget_observations(&mut self, before: Timestamp) {
        self.by_id.values_mut().for_each(|found| found.observed.retain(|_, at| *at >= before));
    }

    fn rebind(&mut self, id: AgentId, from: Option<EndpointId>, to: Option<EndpointId>) {
        if let Some(from) = from {
            self.by_endpoint.remove(&(from, id));
        }
        self.by_endpoint.extend(to.map(|to| (to, id)));
    }
}

impl Identity {
    pub(super) fn binding(&self) -> Option<Binding> {
        let Member { id, endpoint, tally, .. } = self.member;
        Some(Binding { agent: id, endpoint: endpoint?, inbox_end: tally.inbox_end })
    }

    pub(super) fn edit_resume(
        &mut self,
        once: Option<(TaskId, Timestamp)>,
        edit: ResumeEdit,
    ) -> Result<(), HubError> {
        if once.as_ref().is_some_and(|(task, _)| self.observed.contains_key(task)) {
            return Ok(());
        }
        let mut resume = self.profile.resume.clone();
        edit(&mut resume)?;
        self.profile.resume = resume;
        self.observed.extend(once);
        Ok(())
    }

    fn is_in(&self, realm: &Realm) -> bool {
        self.member.owner.tenant() == realm.tenant()
    }
}

impl Inbox {
    pub(super) fn owe(&mut self, owed: Placed) {
        self.numbers.insert((owed.envelope.channel_id, owed.envelope.envelope_id), owed.place);
        self.owed.insert(owed.place, owed);
    }

    pub(super) fn after(&self, number: u64) -> impl Iterator<Item = &Placed> {
        self.owed.range((Excluded(number), Unbounded)).map(|(_, owed)| owed)
    }

    fn settle(&mut self, channel: ChannelId, envelope: EnvelopeId) {
        if let Some(number) = self.numbers.remove(&(channel, envelope)) {
            self.owed.remove(&number);
        }
    }
}
