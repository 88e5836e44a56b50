//! Whether the database takes writes, found out by making one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use partywall_core::{lock::lock, store::StoreError};
use tokio::time::Instant;

use super::{By, Database, Link, Query};

/// Anyone may ask, so one answer serves all who do within this long.
const FRESH: Duration = Duration::from_millis(500);

/// A disk that is too full for users' writes may still have room for a probe's.
const FULL: Duration = Duration::from_secs(5);

type Probe = Shared<BoxFuture<'static, Result<(), Arc<StoreError>>>>;

#[derive(Default)]
pub(crate) struct Readiness(Mutex<Option<(Instant, Probe)>>);

impl Readiness {
    pub(crate) async fn check(&self, database: &Database) -> Result<(), StoreError> {
        if lock(&database.health.full_at).is_some_and(|at| at.elapsed() < FULL) {
            return Err(StoreError::Unavailable("it has no room".into()));
        }
        self.latest(database).await.map_err(|cause| StoreError::Unavailable(cause.into()))
    }

    fn latest(&self, database: &Database) -> Probe {
        let mut latest = lock(&self.0);
        latest.take_if(|(began, probe)| began.elapsed() > FRESH && probe.peek().is_some());
        let begin = || {
            let database = database.clone();
            let probe = async move {
                Ok(database.transact(By::Liveness, |link| Box::pin(write(link))).await?)
            };
            let probe = probe.boxed().shared();
            // So that it ends, and goes stale, even if all who asked hang up.
            tokio::spawn(probe.clone());
            (Instant::now(), probe)
        };
        latest.get_or_insert_with(begin).1.clone()
    }
}

/// The first statement changes nothing, but waits for any lock on the table.
async fn write(link: &mut Link) -> Result<(), StoreError> {
    for sql in
        ["DELETE FROM tasks WHERE false", "INSERT INTO probes VALUES (0)", "DELETE FROM probes"]
    {
        link.fetch(Query::new(sql)).await?;
    }
    Ok(())
}
