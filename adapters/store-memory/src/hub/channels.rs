//! Channels and their logs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use partywall_core::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, Envelope, EnvelopeId,
        store::{Change, ChannelRecord, Digest, Facts, Member, NoStep, Placed, Realm, Step},
    },
    identity::{Name, Principal},
};

use uuid::Uuid;

use super::{Schedule, Tables};

#[derive(Default)]
pub(super) struct Channels {
    by_id: HashMap<ChannelId, Channel>,
    pub(super) due: Schedule<ChannelId>,
    ended: Schedule<ChannelId>,
    /// The live ones, by tenant and by the subject who made them.
    by_author: BTreeSet<(Name, Option<Name>, ChannelId)>,
}

pub(super) struct Channel {
    tenant: Name,
    made_by: Option<Name>,
    pub(super) record: ChannelRecord,
    pub(super) log: Vec<Placed>,
    /// Who posted each envelope of the log.
    authors: Vec<Option<Name>>,
    keys: HashMap<Digest, EnvelopeId>,
    pub(super) causes: HashMap<Digest, Arc<Envelope>>,
}

impl Channels {
    pub(super) fn get(&self, realm: &Realm, id: ChannelId) -> Option<&Channel> {
        self.by_id.get(&id).filter(|found| found.tenant == *realm.tenant())
    }

    pub(super) fn live_of(&self, realm: &Realm, subject: &Name) -> usize {
        let key = |id: Uuid| (realm.tenant().clone(), Some(subject.clone()), id.into());
        self.by_author.range(key(Uuid::nil())..=key(Uuid::max())).count()
    }

    fn live(&self, id: ChannelId) -> Option<&ChannelRecord> {
        self.by_id.get(&id).map(|found| &found.record).filter(|record| record.ended_at().is_none())
    }

    fn write(&mut self, tenant: &Name, step: &Step) {
        let (id, record) = (step.channel.id(), &step.channel);
        let before = self.by_id.get(&id).map(|found| &found.record);
        self.due.shift(tenant, &id, before.and_then(ChannelRecord::due_at), record.due_at());
        self.ended.shift(tenant, &id, before.and_then(ChannelRecord::ended_at), record.ended_at());
        let channel = self.by_id.entry(id).or_insert_with(|| {
            let (log, authors, keys, causes) = Default::default();
            let creator = step.members.iter().find(|member| member.id == record.creator());
            let made_by = creator.map(|creator| creator.owner.subject().clone());
            self.by_author.insert((tenant.clone(), made_by.clone(), id));
            Channel {
                tenant: tenant.clone(),
                made_by,
                record: record.clone(),
                log,
                authors,
                keys,
                causes,
            }
        });
        if step.ends {
            self.by_author.remove(&(tenant.clone(), channel.made_by.clone(), id));
        }
        channel.record = record.clone();
        for entry in &step.entries {
            let envelope = &entry.logged.envelope;
            channel.keys.extend(Digest::of_key(envelope).map(|key| (key, envelope.envelope_id)));
            channel
                .causes
                .extend(Digest::of_cause(envelope).map(|cause| (cause, envelope.clone())));
            channel.log.push(entry.logged.clone());
            channel.authors.push(entry.author.clone());
        }
    }
}

impl Tables {
    pub(super) fn change_channel(
        &mut self,
        realm: &Realm,
        change: &Change,
    ) -> Result<Step, NoStep> {
        let step = change.decide(self.facts(realm, change))?;
        self.channels.write(realm.tenant(), &step);
        for member in &step.members {
            let Some(identity) = self.identities.get_mut(realm, member.id) else { continue };
            identity.member.tally = member.tally;
            identity.channels.extend(change.creator().map(|_| change.channel()));
        }
        for entry in &step.entries {
            for owed in &entry.owed {
                if let Some(recipient) = self.identities.get_mut(realm, owed.recipient) {
                    recipient.inbox.owe(entry.logged.at(owed.number));
                }
            }
        }
        if let Some(task) = &step.task {
            self.tasks.write(realm, task.clone());
        }
        if let Some(now) = step.channel.ended_at().filter(|_| step.ends) {
            self.tasks.abandon(realm, change.channel(), now);
        }
        Ok(step)
    }

    pub(super) fn deserted_channels(&self) -> impl Iterator<Item = (Name, ChannelId)> {
        let is_deserted = |record: &ChannelRecord| {
            !record.participants().iter().any(|id| self.identities.has(*id))
        };
        let live = self.channels.by_author.iter();
        let deserted =
            live.filter(move |(.., id)| self.channels.live(*id).is_some_and(is_deserted));
        deserted.map(|(tenant, _, id)| (tenant.clone(), *id))
    }

    pub(super) fn purge_channels(&mut self, before: Timestamp) {
        while let Some((_, id)) = self.channels.ended.pop_before(before) {
            let Some(channel) = self.channels.by_id.remove(&id) else { continue };
            let participants = channel.record.participants();
            participants.iter().for_each(|&participant| self.identities.withdraw(participant, id));
            for logged in &channel.log {
                self.identities.call_off(participants, &logged.envelope);
            }
        }
    }

    pub(super) fn erase_posts(&mut self, person: &Principal) -> usize {
        let mut stubs = 0;
        for channel in self.channels.by_id.values_mut().filter(|it| it.tenant == *person.tenant()) {
            let posts = channel.log.iter_mut().zip(&mut channel.authors);
            for (logged, author) in
                posts.filter(|(_, author)| author.as_ref() == Some(person.subject()))
            {
                *author = None;
                let id = logged.envelope.envelope_id;
                channel.keys.retain(|_, posted| *posted != id);
                channel.causes.retain(|_, caused| caused.envelope_id != id);
                if let Some(stub) = logged.envelope.erased() {
                    self.identities.call_off(channel.record.participants(), &stub);
                    logged.envelope = stub.into();
                    stubs += 1;
                }
            }
        }
        stubs
    }

    fn facts(&self, realm: &Realm, change: &Change) -> Facts {
        let channel = self.channels.get(realm, change.channel());
        let involved = change.involved(channel.map(|found| &found.record));
        let creator = change.creator().and_then(|creator| self.identities.get(realm, creator));
        let capped = creator.filter(|found| found.member.rule.limits.max_concurrent_channels != 0);
        let live_channels = capped.map_or(0, |creator| {
            let live = creator.channels.iter().filter_map(|&id| self.channels.live(id));
            live.filter(|record| record.creator() == creator.member.id).count() as u64
        });
        Facts {
            channel: channel.map(|found| found.record.clone()),
            members: involved.into_iter().filter_map(|id| self.counted_member(realm, id)).collect(),
            repeated: change.key().and_then(|key| channel?.keys.get(&key).copied()),
            task: change.task().and_then(|id| Some(self.tasks.get(realm, id)?.record.clone())),
            live_channels,
        }
    }

    fn counted_member(&self, realm: &Realm, id: AgentId) -> Option<Member> {
        let identity = self.identities.get(realm, id)?;
        let mut member = identity.member.clone();
        if member.may_overflow(1) {
            let content = identity.inbox.after(0).filter(|owed| owed.envelope.is_content());
            let pending = content.filter_map(|owed| self.channels.live(owed.envelope.channel_id));
            member.tally.pending = pending.count() as u64;
        }
        Some(member)
    }
}
