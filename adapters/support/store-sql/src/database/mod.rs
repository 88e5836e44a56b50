//! A migrated SQL database, behind two operations: read, and transact.

mod batcher;
mod driver;
mod link;
mod query;
mod schema;
mod values;

use std::{future::pending, sync::Arc, time::Duration};

pub(crate) use batcher::{Batched, Batcher};
pub(crate) use driver::Connector;
pub use driver::Driver;
use futures_util::future::BoxFuture;
pub(crate) use link::Link;
use partywall_core::store::{StoreError, timed};
pub(crate) use query::Query;
pub use schema::NewerSchema;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use values::{Param, Row, json};

/// How long a call made during start-up waits for the migrations.
const MIGRATION_WAIT: Duration = Duration::from_secs(2);

/// All that differs between the engines' SQL.
#[doc(hidden)]
pub struct Dialect {
    /// The database's clock, in microseconds since the epoch.
    pub now: &'static str,
    /// A text type that compares and sorts by bytes.
    pub text: &'static str,
    /// The hidden column that says where a row is.
    pub row_id: &'static str,
    /// Whether writes can be the parts of a `WITH`, and so share a round trip.
    pub joins_writes: bool,
    /// Starts a transaction that will write.
    pub begin: &'static str,
    /// Ends a `SELECT` whose rows the transaction is about to change.
    pub for_update: &'static str,
    /// Runs first in a migration's transaction, and keeps other migrators out until it ends.
    pub prepare_migration: &'static str,
    /// Whether an error code means "not now" and not "never".
    pub is_transient: fn(&str) -> bool,
}

#[derive(Clone)]
pub(crate) struct Database {
    readers: Arc<dyn Connector>,
    writers: Arc<dyn Connector>,
    pub(crate) dialect: &'static Dialect,
    verdict: watch::Receiver<schema::Verdict>,
    _migrating: Arc<AbortOnDropHandle<()>>,
}

impl Database {
    pub(crate) fn new(
        readers: Arc<dyn Connector>,
        writers: Arc<dyn Connector>,
        dialect: &'static Dialect,
    ) -> Self {
        let (judge, verdict) = watch::channel(None);
        let migrating = tokio::spawn(schema::keep_migrating(writers.clone(), dialect, judge));
        let _migrating = Arc::new(AbortOnDropHandle::new(migrating));
        Self { readers, writers, dialect, verdict, _migrating }
    }

    /// Runs one statement that changes nothing, and so sees one moment.
    pub(crate) async fn read(&self, query: Query) -> Result<Vec<Row>, StoreError> {
        self.require_schema().await?;
        let (readers, dialect) = (self.readers.clone(), self.dialect);
        let rows = async move { Ok(Link::open(&*readers, dialect, Some(&query)).await?.1) };
        uninterrupted("read", rows).await
    }

    /// Runs `work` in one transaction, committed if it returns `Ok`.
    pub(crate) async fn transact<T, F>(&self, work: F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: FnOnce(&mut Link) -> BoxFuture<'_, Result<T, StoreError>> + Send + 'static,
    {
        self.require_schema().await?;
        let (writers, dialect) = (self.writers.clone(), self.dialect);
        uninterrupted("write", async move {
            let (mut link, _) = Link::open(&*writers, dialect, None).await?;
            let outcome = work(&mut link).await;
            link.finish(outcome).await
        })
        .await
    }

    pub(crate) async fn migrated(&self) -> Result<(), NewerSchema> {
        let mut verdict = self.verdict.clone();
        let reached = verdict.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        let Some(outcome) = reached else { return pending().await };
        outcome
    }

    async fn require_schema(&self) -> Result<(), StoreError> {
        match timeout(MIGRATION_WAIT, self.migrated()).await {
            Ok(outcome) => outcome.map_err(|newer| StoreError::Unavailable(newer.into())),
            Err(_) => Err(StoreError::Unavailable("it has not been migrated yet".into())),
        }
    }
}

/// Runs in a task of its own, so that a caller who hangs up cannot leave a connection halfway
/// through a statement or a transaction.
async fn uninterrupted<T: Send + 'static>(
    kind: &'static str,
    work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::spawn(timed(kind, work)).await.map_err(|error| StoreError::Failed(error.into()))?
}
