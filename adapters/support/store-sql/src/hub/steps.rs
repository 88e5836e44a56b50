//! Changes to channels. Any number share one transaction, and plain posts cost it the same few
//! statements however many there are. A change is left for a transaction of its own if its channel is
//! large, or if it has many inbox entries to count or any task to read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use partywall_core::{
    async_trait,
    hub::{
        AgentId, ChannelId, EnvelopeId,
        store::{
            Change, ChannelRecord, Digest, Entry, Facts, Member, NoStep, Placed, Realm, Step,
            Stored, Tally,
        },
    },
    identity::Name,
    offload,
};
use uuid::Uuid;

use super::{
    rows::{self, MEMBER, ROWS, first, for_rows},
    tasks,
};
use crate::database::{Batched, By, Database, Link, Param, Query, json};

/// The most that a channel in a shared transaction takes: some 200 participants, or a small workflow.
const SMALL_CHANNEL_BYTES: usize = 8 << 10;

/// The most inbox entries that a shared transaction counts for one change.
const SMALL_RECOUNT: u64 = 2048;

pub(crate) struct ChannelWrite {
    pub(super) realm: Realm,
    pub(super) change: Change,
}

#[async_trait]
impl Batched for ChannelWrite {
    type Outcome = Result<Step, NoStep>;

    fn key(&self) -> Option<Uuid> {
        Some(self.change.channel().into())
    }

    fn by(&self) -> By<'_> {
        By::from(&self.realm)
    }

    fn bytes(&self) -> usize {
        self.change.weight()
    }

    async fn run(
        database: &Database,
        by: By<'_>,
        batch: Vec<Arc<Self>>,
        is_shared: bool,
    ) -> Stored<Vec<Option<Self::Outcome>>> {
        database.transact(by, move |link| Box::pin(apply(link, batch, is_shared))).await
    }
}

/// Decides each change in turn and writes the steps. No two may be of one channel.
async fn apply(
    link: &mut Link,
    batch: Vec<Arc<ChannelWrite>>,
    is_shared: bool,
) -> Stored<Vec<Option<Result<Step, NoStep>>>> {
    let mut locked = Locked::take(link, &batch, is_shared).await?;
    let (mut outcomes, mut writes) = (Vec::new(), Writes::default());
    for item in &batch {
        let (realm, id) = (&item.realm, item.change.channel());
        if locked.large.contains(&id) || is_shared && item.change.task().is_some() {
            outcomes.push(None);
            continue;
        }
        let facts = locked.facts(link, item).await?;
        let outcome = offload(if is_shared { 0 } else { usize::MAX }, || item.change.decide(facts));
        if let Ok(step) = &outcome {
            let abandons = step.ends && tasks::has_live(link, realm, id).await?;
            if abandons && is_shared {
                outcomes.push(None);
                continue;
            }
            writes.add(step, item, &mut locked.members)?;
            write_rare_parts(link, step, item, abandons).await?;
        }
        outcomes.push(Some(outcome));
    }
    link.write_together(writes.into_statements()).await.map(|()| outcomes)
}

/// The rows that a batch holds, of whichever tenants. Each change sees only those of its own.
#[derive(Default)]
struct Locked {
    channels: HashMap<(Name, ChannelId), ChannelRecord>,
    /// The channels whose changes are passed over.
    large: HashSet<ChannelId>,
    members: HashMap<AgentId, Member>,
    repeated: HashMap<ChannelId, EnvelopeId>,
}

impl Locked {
    async fn take(link: &mut Link, batch: &[Arc<ChannelWrite>], is_shared: bool) -> Stored<Self> {
        let mut locked = Self::default();
        locked
            .take_channels(link, batch, if is_shared { SMALL_CHANNEL_BYTES } else { usize::MAX })
            .await?;
        let involved = batch.iter().flat_map(|item| item.change.involved(locked.channel(item)));
        for query in in_id_order(&Query::new(MEMBER), involved) {
            let members = rows::members(&link.lock(query).await?)?;
            locked.members.extend(members.into_iter().map(|member| (member.id, member)));
        }
        locked.recount(link, batch, if is_shared { SMALL_RECOUNT } else { u64::MAX }).await?;
        locked.find_repeats(link, batch).await?;
        Ok(locked)
    }

    async fn take_channels(
        &mut self,
        link: &mut Link,
        batch: &[Arc<ChannelWrite>],
        most: usize,
    ) -> Stored<()> {
        let select = Query::new(
            "SELECT CASE WHEN octet_length(terms) + octet_length(course) <= ? THEN terms END,
                CASE WHEN octet_length(course) <= ? THEN course END, tenant, id FROM hub_channels",
        );
        for query in in_id_order(
            &select.bind(most).bind(most),
            batch.iter().map(|item| item.change.channel()),
        ) {
            for row in link.lock(query).await? {
                let id = row.uuid(3)?.into();
                match row.maybe_text(0)? {
                    Some(_) => {
                        _ = self.channels.insert((rows::parsed(&row, 2)?, id), rows::channel(&row)?)
                    }
                    None => _ = self.large.insert(id),
                }
            }
        }
        Ok(())
    }

    async fn recount(
        &mut self,
        link: &mut Link,
        batch: &[Arc<ChannelWrite>],
        most: u64,
    ) -> Stored<()> {
        let (posts, mut doubtful) = (batch.len() as u64, BTreeSet::new());
        for item in batch {
            let involved = item.change.involved(self.channel(item));
            let members = involved.iter().filter_map(|id| self.members.get(id));
            let members = members.filter(|member| member.may_overflow(posts));
            if members.clone().map(|member| member.tally.pending).sum::<u64>() > most {
                self.large.insert(item.change.channel());
            } else {
                doubtful.extend(members.map(|member| member.id));
            }
        }
        let count = "SELECT agent, (
                SELECT count(*) FROM hub_owed JOIN hub_channels ON id = channel
                WHERE recipient = agent AND is_content = 1 AND ended_at IS NULL
            ) FROM doubtful";
        for query in for_rows("doubtful (agent)", doubtful.into_iter().map(|id| [id.into()]), count)
        {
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
    select: &Query,
    ids: impl Iterator<Item = Id>,
) -> Vec<Query> {
    let ids = Vec::from_iter(ids.collect::<BTreeSet<_>>());
    let statement = |ids: &[Id]| select.clone().push("WHERE id").among(ids.iter().copied());
    ids.chunks(ROWS).map(|ids| statement(ids).push("ORDER BY id")).collect()
}

/// What a plain post never needs is written at once, so that the next change sees it.
async fn write_rare_parts(
    link: &mut Link,
    step: &Step,
    item: &ChannelWrite,
    abandons: bool,
) -> Stored<()> {
    let (realm, channel) = (&item.realm, &step.channel);
    if let Some(creator) = item.change.creator() {
        let author = step.members.iter().find(|it| it.id == creator).map(|it| it.owner.subject());
        let fixed = [channel.id().into(), realm.tenant().into(), creator.into()];
        let values = fixed
            .into_iter()
            .chain(progress(channel)?)
            .chain([json(&channel.terms)?, author.into()]);
        let insert = Query::new("INSERT INTO hub_channels VALUES").row(values);
        link.fetch(insert).await?;
        let seats = channel.participants().iter().map(|&agent| [agent.into(), channel.id().into()]);
        let seat = "INSERT INTO hub_participants SELECT * FROM seats";
        link.run(for_rows("seats (agent, channel)", seats, seat)).await?;
    }
    if let Some(task) = &step.task {
        tasks::update(link, realm, task).await?;
    }
    match channel.ended_at().filter(|_| abandons) {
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
