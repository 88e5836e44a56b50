//! A migrated SQL database, behind two operations: read, and transact.

mod batcher;
mod driver;
mod link;
mod pool;
mod query;
mod readiness;
mod schema;
mod sharing;
mod values;

use std::{future::pending, ops::Deref, sync::Arc, time::Duration};

pub(crate) use batcher::{Batched, Batcher};
pub use driver::{Columns, Connection, Connector, Fault};
use futures_util::future::BoxFuture;
pub(crate) use link::Link;
use partywall_core::store::{StoreError, timed};
use pool::{Health, Pool};
pub use query::{Argument, Query};
pub(crate) use readiness::Readiness;
pub use schema::NewerSchema;
pub(crate) use sharing::By;
use sharing::{Access, Sharing};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use values::json;
pub use values::{Param, Row};

/// How long a read goes on once nobody waits for it. Stopping it costs its connection.
const UNWANTED: Duration = Duration::from_millis(50);

/// How long a call made during start-up waits for the migrations.
const MIGRATION_WAIT: Duration = Duration::from_secs(2);

/// All that differs between the engines' SQL.
#[doc(hidden)]
pub struct Dialect {
    /// A text type that compares and sorts by bytes.
    pub text: &'static str,
    /// The hidden column that says where a row is.
    pub row_id: &'static str,
    /// Whether writes can be the parts of a `WITH`, and so share a round trip.
    pub joins_writes: bool,
    /// Whether a join needs `LATERAL` to look its rows up one by one, and not as the planner likes.
    pub needs_lateral: bool,
    /// Starts a transaction that will write.
    pub begin: &'static str,
    /// Ends a `SELECT` whose rows the transaction is about to change.
    pub for_update: &'static str,
    /// The same, but passes over rows that another transaction holds.
    pub skip_locked: &'static str,
    /// Runs first in a migration's transaction, and keeps other migrators out until it ends.
    pub prepare_migration: &'static str,
}

/// How to open connections, and how many to have.
#[doc(hidden)]
pub struct Connections {
    /// For reads. One subject gets a quarter of them, or two if that is more.
    pub readers: (Arc<dyn Connector>, usize),
    /// For transactions. One subject gets one, beside those that all share.
    pub writers: (Arc<dyn Connector>, usize),
    /// How many more there are for leases and readiness.
    pub for_liveness: usize,
    /// Whether those write too. If not, they queue for the writers.
    pub liveness_writes: bool,
}

#[derive(Clone)]
pub(crate) struct Database(Arc<Inner>);

pub(crate) struct Inner {
    readers: Pools,
    writers: Pools,
    sharing: Arc<Sharing>,
    health: Arc<Health>,
    pub(crate) dialect: &'static Dialect,
    verdict: watch::Receiver<schema::Verdict>,
    _migrating: AbortOnDropHandle<()>,
}

struct Pools {
    usual: Arc<Pool>,
    liveness: Arc<Pool>,
}

impl Pools {
    fn of(&self, by: By) -> Arc<Pool> {
        if let By::Liveness = by { self.liveness.clone() } else { self.usual.clone() }
    }
}

impl Deref for Database {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

/// One turn at the readers, for one read or several.
pub(crate) struct Reader {
    pool: Arc<Pool>,
    access: Option<Arc<Access>>,
}

/// What a read returned. Its subject's turn lasts until this is dropped, so that she has only so
/// much unparsed at once. Drop it before asking for another turn.
pub(crate) struct Rows {
    rows: Vec<Row>,
    _access: Option<Arc<Access>>,
}

impl Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.rows
    }
}

impl Reader {
    /// Runs one statement that changes nothing, and so sees one moment. If this is dropped, a short
    /// statement is left to end, and a long one is stopped.
    pub(crate) async fn read(&self, query: Query) -> Result<Rows, StoreError> {
        let (pool, access) = (self.pool.clone(), self.access.clone());
        let (mut reply, rows) = oneshot::channel();
        tokio::spawn(async move {
            let unwanted = async {
                reply.closed().await;
                sleep(UNWANTED).await;
            };
            let rows = tokio::select! {
                biased;
                rows = timed("read", Link::read(&pool, access.as_deref(), &query)) => rows,
                () = unwanted => return,
            };
            _ = reply.send(rows.map(|rows| Rows { rows, _access: access }));
        });
        rows.await.map_err(|panic| StoreError::Failed(panic.into()))?
    }
}

impl Database {
    pub(crate) fn new(connections: Connections, dialect: &'static Dialect) -> Self {
        let Connections { readers, writers, for_liveness, liveness_writes } = connections;
        let health = Arc::<Health>::default();
        let pool = |(connector, size)| Pool::new(connector, size, dialect, health.clone());
        let sharing = Arc::new(Sharing::new((readers.1 / 4).max(2), health.clone()));
        let liveness =
            pool((if liveness_writes { &writers } else { &readers }.0.clone(), for_liveness));
        let (readers, usual) =
            (Pools { usual: pool(readers), liveness: liveness.clone() }, pool(writers));
        let writers =
            Pools { liveness: if liveness_writes { liveness } else { usual.clone() }, usual };

        let (judge, verdict) = watch::channel(None);
        let _migrating = AbortOnDropHandle::new(tokio::spawn(schema::keep_migrating(
            writers.usual.clone(),
            judge,
        )));
        Self(Arc::new(Inner { readers, writers, sharing, health, dialect, verdict, _migrating }))
    }

    /// Waits for a turn at the readers.
    pub(crate) async fn reader<'a>(&self, by: impl Into<By<'a>>) -> Result<Reader, StoreError> {
        let by = by.into();
        self.require_schema().await?;
        Ok(Reader {
            pool: self.readers.of(by),
            access: self.sharing.enter(&self.sharing.reads, by).await?,
        })
    }

    pub(crate) async fn read<'a>(
        &self,
        by: impl Into<By<'a>>,
        query: Query,
    ) -> Result<Rows, StoreError> {
        self.reader(by).await?.read(query).await
    }

    /// Waits for a turn, and runs `work` in one transaction, committed if it returns `Ok`. That runs
    /// in a task of its own, so that a caller who hangs up cannot leave it halfway.
    pub(crate) async fn transact<'a, T, F>(
        &self,
        by: impl Into<By<'a>>,
        work: F,
    ) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: FnOnce(&mut Link) -> BoxFuture<'_, Result<T, StoreError>> + Send + 'static,
    {
        let by = by.into();
        self.require_schema().await?;
        let (pool, access) =
            (self.writers.of(by), self.sharing.enter(&self.sharing.writes, by).await?);
        let transaction = async move {
            let mut link = Link::begin(&pool, access.as_deref()).await?;
            let outcome = work(&mut link).await;
            link.finish(outcome).await
        };
        tokio::spawn(timed("write", transaction))
            .await
            .map_err(|panic| StoreError::Failed(panic.into()))?
    }

    /// Runs statements in one transaction.
    pub(crate) async fn write<'a>(
        &self,
        by: impl Into<By<'a>>,
        statements: Vec<Query>,
    ) -> Result<(), StoreError> {
        self.transact(by, |link| Box::pin(link.run(statements))).await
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
