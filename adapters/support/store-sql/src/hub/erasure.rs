//! Erasing one person from the hub, a little at a time so that no post waits long.

use partywall_core::{
    hub::{
        Envelope,
        store::{Erased, Stored},
    },
    identity::Principal,
};
use uuid::Uuid;

use super::{
    identities,
    rows::{ROWS, all},
};
use crate::{
    SqlStore,
    database::{By, Link, Query, Row, json},
};

/// An envelope may take 1 MiB.
const ENVELOPES_AT_ONCE: usize = 32;

impl SqlStore {
    pub(super) async fn erase_in_steps(&self, person: &Principal) -> Stored<Erased> {
        let mut erased = Erased::default();
        let hers = |sql| Query::new(sql).bind(person.tenant()).bind(person.subject());
        // These go first, so that nothing more is posted in her name.
        let identities = hers("SELECT id FROM hub_identities WHERE tenant = ? AND subject = ?");
        for id in all(self.database.read(By::Upkeep, identities).await?, |row| row.uuid(0))? {
            self.database
                .transact(By::Upkeep, move |link| Box::pin(delete_identity(link, id)))
                .await?;
            erased.identities += 1;
        }
        let tasks = hers("DELETE FROM hub_tasks WHERE tenant = ? AND author = ? RETURNING 1");
        erased.tasks =
            self.database.transact(By::Upkeep, |link| Box::pin(link.fetch(tasks))).await?.len();

        let mut after = Uuid::nil();
        loop {
            let page = Query::new("SELECT id FROM hub_channels WHERE tenant = ? AND id > ?");
            let page =
                page.bind(person.tenant()).bind(after).push("ORDER BY id LIMIT ?").bind(ROWS);
            let channels = all(self.database.read(By::Upkeep, page).await?, |row| row.uuid(0))?;
            let Some(last) = channels.last() else { return Ok(erased) };
            after = *last;
            erased.posts += self.stub_envelopes(person, &channels).await?;
        }
    }

    async fn stub_envelopes(&self, person: &Principal, channels: &[Uuid]) -> Stored<usize> {
        let mut stubs = 0;
        loop {
            let hers =
                Query::new("SELECT channel, place, record FROM hub_envelopes WHERE author = ?");
            let hers = hers.bind(person.subject()).push("AND channel").among(channels.to_vec());
            let found = self
                .database
                .read(By::Upkeep, hers.push("LIMIT ?").bind(ENVELOPES_AT_ONCE))
                .await?;
            if found.is_empty() {
                return Ok(stubs);
            }
            let (forgiving, updates): (Vec<_>, Vec<_>) = all(found, stubbing)?.into_iter().unzip();
            stubs += forgiving.iter().flatten().count();
            self.database
                .write(By::Upkeep, forgiving.into_iter().flatten().chain(updates).collect())
                .await?;
        }
    }
}

async fn delete_identity(link: &mut Link, id: Uuid) -> Stored<()> {
    link.fetch(Query::new("DELETE FROM hub_identities WHERE id = ?").bind(id)).await?;
    identities::delete_dependents(link, id.into()).await
}

/// A stub is never delivered, so nobody is owed it any more.
fn stubbing(row: &Row) -> Stored<(Option<Query>, Query)> {
    let (channel, place, envelope) = (row.uuid(0)?, row.int::<u64>(1)?, row.json::<Envelope>(2)?);
    let stub = envelope.erased();
    let update = Query::new(
        "UPDATE hub_envelopes SET author = NULL, idempotency = NULL, cause = NULL, record = ?
        WHERE channel = ? AND place = ?",
    );
    let record = json(stub.as_ref().unwrap_or(&envelope))?;
    let forgive = stub.map(|stub| {
        let owed = Query::new("DELETE FROM hub_owed WHERE channel = ? AND envelope = ?");
        owed.bind(channel).bind(stub.envelope_id)
    });
    Ok((forgive, update.bind(record).bind(channel).bind(place)))
}
