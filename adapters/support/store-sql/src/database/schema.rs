//! Migrations: numbered, forward only, and safe when several processes start together.

use std::{sync::Arc, time::Duration};

use partywall_core::{Incident, store::StoreError};
use tokio::{sync::watch, time::sleep};

use super::{Link, Query, pool::Pool};

/// Append only. A released migration is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_sessions.sql"),
    include_str!("../../migrations/0002_hub.sql"),
    include_str!("../../migrations/0003_fair_use.sql"),
    include_str!("../../migrations/0004_holders.sql"),
    include_str!("../../migrations/0005_company.sql"),
    include_str!("../../migrations/0006_connections.sql"),
    include_str!("../../migrations/0007_replays.sql"),
    include_str!("../../migrations/0008_lists.sql"),
];

const RETRY: Duration = Duration::from_secs(1);

/// The database was migrated by a later release than this one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the database has schema version {found}, and this release knows only up to {}: \
     upgrade partywall",
    MIGRATIONS.len()
)]
pub struct NewerSchema {
    found: usize,
}

/// `None` until the database has been reached.
pub(super) type Verdict = Option<Result<(), NewerSchema>>;

/// Tries until the database answers.
pub(super) async fn keep_migrating(pool: Arc<Pool>, verdict: watch::Sender<Verdict>) {
    let found = loop {
        match migrate(&pool).await {
            Ok(found) => break found,
            Err(error) => Incident::report("cannot migrate the store yet; retrying", &error),
        };
        sleep(RETRY).await;
    };
    let known = found <= MIGRATIONS.len();
    verdict.send_replace(Some(if known { Ok(()) } else { Err(NewerSchema { found }) }));
}

/// Applies what is missing, all or nothing, and returns the version that it found.
async fn migrate(pool: &Arc<Pool>) -> Result<usize, StoreError> {
    let mut link = Link::begin(pool, None).await?;
    let outcome = apply_missing(&mut link).await;
    link.finish(outcome).await
}

async fn apply_missing(link: &mut Link) -> Result<usize, StoreError> {
    link.script(link.dialect().prepare_migration).await?;
    link.script("CREATE TABLE IF NOT EXISTS schema_versions (version bigint PRIMARY KEY)").await?;
    let applied = link.fetch(Query::new("SELECT version FROM schema_versions")).await?.len();
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(applied) {
        link.script(migration).await?;
        link.fetch(Query::new("INSERT INTO schema_versions VALUES (?)").bind(index + 1)).await?;
    }
    Ok(applied)
}
