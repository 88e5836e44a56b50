//! Changes to channels. Any number share one transaction, and plain posts cost it the same few
//! statements however many there are.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use partywall_core::{
    async_trait,
    hub::{
        AgentId, ChannelId, EnvelopeId, HubError,
        store::{
            Change, ChannelRecord, Digest, Entry, Facts, Member, Placed, Realm, Step, Stored, Tally,
        },
    },
    identity::Name,
};

use super::{
    rows::{self, CHANNEL, MEMBER, ROWS, first, for_rows},
    run, tasks,
};
use crate::database::{Batched, Link, Param, Query, json};

pub(crate) struct ChannelWrite {
    pub(super) realm: Realm,
    pub(super) change: Change,
}

#[async_trait]
impl Batched for ChannelWrite {
    type Key = ChannelId;
    type Outcome = Result<Step, HubError>;

    fn key(&self) -> ChannelId {
        self.change.channel()
    }

    /// Decides each change in turn and writes the steps. No two may be of one channel.
    async fn apply(link: &mut Link, batch: &[Arc<Self>]) -> Stored<Vec<Self::Outcome>> {
        let mut locked = Locked::take(link, batch).await?;
        let (mut outcomes, mut writes) = (Vec::new(), Writes::default());
        for item in batch {
            let facts = locked.facts(link, item).await?;
            let outcome = item.change.decide(facts);
            if let Ok(step) = &outcome {
                writes.add(step, item, &mut locked.members)?;
                write_rare_parts(link, step, item).await?;
            }
            outcomes.push(outcome);
        }
        link.write_together(writes.into_statements()).await.map(|()| outcomes)
    }
}

/// The rows that a batch holds, of whichever tenants. Each change sees only those of its own.
#[derive(Default)]
struct Locked {
    channels: HashMap<(Name, ChannelId), ChannelRecord>,
    members: HashMap<AgentId, Member>,
    repeated: HashMap<ChannelId, EnvelopeId>,
}

impl Locked {
    async fn take(link: &mut Link, batch: &[Arc<ChannelWrite>]) -> Stored<Self> {
        let mut locked = Self::default();
        for query in in_id_order(CHANNEL, batch.iter().map(|item| item.change.channel())) {
            for row in link.lock(query).await? {
                let channel = rows::channel(&row)?;
                locked.channels.insert((rows::parsed(&row, 2)?, channel.id()), channel);
            }
        }
        let involved = batch.iter().flat_map(|item| item.change.involved(locked.channel(item)));
        for query in in_id_order(MEMBER, involved) {
            let members = rows::all(link.lock(query).await?, rows::member)?;
            locked.members.extend(members.into_iter().map(|member| (member.id, member)));
        }
        locked.recount(link, batch.len() as u64).await?;
        locked.find_repeats(link, batch).await?;
        Ok(locked)
    }

    async fn recount(&mut self, link: &mut Link, posts: u64) -> Stored<()> {
        let doubtful = self.members.values().filter(|member| member.may_overflow(posts));
        let count = "SELECT agent, (
                SELECT count(*) FROM hub_owed JOIN hub_channels ON id = channel
                WHERE recipient = agent AND is_content = 1 AND ended_at IS NULL
            ) FROM doubtful";
        for query in for_rows("doubtful (agent)", doubtful.map(|it| [it.id.into()]), count) {
            for row in link.fetch(query).await? {
                let (id, pending) = (row.uuid(0)?.into(), row.int(1)?);
                self.members.entry(id).and_modify(|member| member.tally.pending = pending);
            }
        }
        Ok(())
    }

    async fn find_repeats(&mut self, link: &mut Link, batch: &[Arc<ChannelWrite>]) -> Stored<()> {
        let keys = Vec::from_iter(batch.iter().filter_map(|item| item.change.key()));
        if !keys.is_empty() {
            let find = Query::new("SELECT channel, id FROM hub_envelopes WHERE idempotency");
            for row in link.fetch(find.among(keys.iter().map(Digest::as_bytes))).await? {
                self.repeated.insert(row.uuid(0)?.into(), row.uuid(1)?.into());
            }
        }
        Ok(())
    }

    fn channel(&self, item: &ChannelWrite) -> Option<&ChannelRecord> {
        self.channels.get(&(item.realm.tenant().clone(), item.change.channel()))
    }

    async fn facts(&self, link: &mut Link, item: &ChannelWrite) -> Stored<Facts> {
        let (ChannelWrite { realm, change }, channel) = (item, self.channel(item));
        let member =
            |id| self.members.get(&id).filter(|member| member.owner.tenant() == realm.tenant());
        let members = change.involved(channel).into_iter().filter_map(member).cloned().collect();
        let repeated = channel.and_then(|channel| self.repeated.get(&channel.id()).copied());
        let mut facts = Facts { channel: channel.cloned(), members, repeated, ..Facts::default() };
        if let Some(id) = change.task() {
            facts.task = tasks::locked(link, realm, id).await?;
        }
        let creator = change.creator().and_then(member);
        if let Some(capped) = creator.filter(|it| it.rule.limits.max_concurrent_channels != 0) {
            let live = "SELECT count(*) FROM hub_channels WHERE creator = ? AND ended_at IS NULL";
            let counted = link.fetch(Query::new(live).bind(capped.id)).await?;
            facts.live_channels = first(counted, |row| row.int(0))?.unwrap_or(0);
        }
        Ok(facts)
    }
}

/// Rows are locked in one order on every replica, so that batches cannot deadlock.
fn in_id_order<Id: Ord + Copy + Into<Param>>(
    select: &'static str,
    ids: impl Iterator<Item = Id>,
) -> Vec<Query> {
    let ids = Vec::from_iter(ids.collect::<BTreeSet<_>>());
    let statement = |ids: &[Id]| Query::new(select).push("WHERE id").among(ids.iter().copied());
    ids.chunks(ROWS).map(|ids| statement(ids).push("ORDER BY id")).collect()
}

/// What a plain post never needs is written at once, so that the next change sees it.
async fn write_rare_parts(link: &mut Link, step: &Step, item: &ChannelWrite) -> Stored<()> {
    let (realm, channel) = (&item.realm, &step.channel);
    if let Some(creator) = item.change.creator() {
        let fixed = [channel.id().into(), realm.tenant().into(), creator.into()];
        let values = fixed.into_iter().chain(progress(channel)?).chain([json(&channel.terms)?]);
        let insert = Query::new("INSERT INTO hub_channels VALUES").row(values);
        link.fetch(insert).await?;
        let seats = channel.participants().iter().map(|&agent| [agent.into(), channel.id().into()]);
        let seat = "INSERT INTO hub_participants SELECT * FROM seats";
        run(link, for_rows("seats (agent, channel)", seats, seat)).await?;
    }
    if let Some(task) = &step.task {
        tasks::update(link, realm, task).await?;
    }
    match channel.ended_at().filter(|_| step.ends) {
        Some(now) => tasks::abandon(link, realm, channel.id(), now).await,
        None => Ok(()),
    }
}

fn progress(channel: &ChannelRecord) -> Stored<[Param; 4]> {
    let course = json(&channel.course)?;
    Ok([channel.speaker().into(), channel.due_at().into(), channel.ended_at().into(), course])
}

/// The rows that are written together once every change has been decided.
#[derive(Default)]
struct Writes {
    channels: Vec<[Param; 5]>,
    tallies: HashMap<AgentId, Tally>,
    envelopes: Vec<[Param; 8]>,
    owed: Vec<[Param; 7]>,
}

impl Writes {
    fn add(
        &mut self,
        step: &Step,
        item: &ChannelWrite,
        members: &mut HashMap<AgentId, Member>,
    ) -> Stored<()> {
        if item.change.creator().is_none() {
            let [speaker, due_at, ended_at, course] = progress(&step.channel)?;
            self.channels.push([step.channel.id().into(), speaker, due_at, ended_at, course]);
        }
        for moved in &step.members {
            if let Some(member) = members.get_mut(&moved.id).filter(|it| it.tally != moved.tally) {
                member.tally = moved.tally;
                self.tallies.insert(moved.id, moved.tally);
            }
        }
        step.entries.iter().try_for_each(|entry| self.add_entry(entry))
    }

    fn add_entry(&mut self, entry: &Entry) -> Stored<()> {
        let Placed { place, ref envelope, size } = entry.logged;
        let (channel, id) = (envelope.channel_id, envelope.envelope_id);
        let digest = |digest: Option<Digest>| Param::from(digest.as_ref().map(Digest::as_bytes));
        self.envelopes.push([
            channel.into(),
            place.into(),
            id.into(),
            entry.author.as_ref().into(),
            digest(Digest::of_key(envelope)),
            digest(Digest::of_cause(envelope)),
            size.into(),
            json(envelope)?,
        ]);
        self.owed.extend(entry.owed.iter().map(|owed| {
            let (recipient, number, is_content) =
                (owed.recipient.into(), owed.number.into(), envelope.is_content().into());
            [recipient, number, channel.into(), place.into(), id.into(), size.into(), is_content]
        }));
        Ok(())
    }

    fn into_statements(self) -> Vec<Query> {
        let tally = |(id, tally): (AgentId, Tally)| {
            [id.into(), tally.inbox_end.into(), tally.pending.into(), tally.refilled_at.into()]
        };
        let channels = for_rows(
            "n (id, speaker, due_at, ended_at, course)",
            self.channels,
            "UPDATE hub_channels
            SET speaker = n.speaker, due_at = n.due_at, ended_at = n.ended_at, course = n.course
            FROM n WHERE hub_channels.id {is_key} AND hub_channels.id = n.id",
        );
        let tallies = for_rows(
            "n (id, inbox_end, pending, refilled_at)",
            self.tallies.into_iter().map(tally),
            "UPDATE hub_identities
            SET inbox_end = n.inbox_end, pending = n.pending, refilled_at = n.refilled_at
            FROM n WHERE hub_identities.id {is_key} AND hub_identities.id = n.id",
        );
        let envelopes = for_rows(
            "n (channel, place, id, author, idempotency, cause, size, record)",
            self.envelopes,
            "INSERT INTO hub_envelopes SELECT * FROM n",
        );
        let owed = for_rows(
            "n (recipient, number, channel, place, envelope, size, is_content)",
            self.owed,
            "INSERT INTO hub_owed SELECT * FROM n",
        );
        [channels, tallies, envelopes, owed].into_iter().flatten().collect()
    }
}
