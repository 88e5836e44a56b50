//! One borrowed connection, and what its errors mean.

use std::time::Duration;

use partywall_core::store::StoreError;
use tokio::time::{Instant, timeout};

use super::{
    Dialect, Query, Row,
    driver::{Connection, Connector},
};

/// How long a statement may take before the database counts as unreachable.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long to go on skipping pooled connections that turn out to be dead.
const STALE_RETRY: Duration = Duration::from_millis(500);

/// A connection from a pool. One that may be inside a transaction is closed, never returned.
pub(crate) struct Link {
    connection: Box<dyn Connection>,
    dialect: &'static Dialect,
    in_transaction: bool,
}

impl Link {
    /// Borrows a connection and runs `first` on it, which must be safe to repeat: after the
    /// database restarts, the pool holds dead connections, and only using them tells.
    pub(super) async fn open(
        pool: &dyn Connector,
        dialect: &'static Dialect,
        first: Option<&Query>,
    ) -> Result<(Self, Vec<Row>), StoreError> {
        let give_up = Instant::now() + STALE_RETRY;
        loop {
            let connection = pool.acquire().await.map_err(unavailable)?;
            let mut link = Self { connection, dialect, in_transaction: first.is_none() };
            let outcome = match first {
                Some(query) => link.fetch(query.clone()).await,
                None => link.control(dialect.begin).await.map(|()| Vec::new()),
            };
            match outcome {
                Err(StoreError::Unavailable(_)) if Instant::now() < give_up => {}
                outcome => return outcome.map(|rows| (link, rows)),
            }
        }
    }

    /// Runs a statement. To learn what a write touched, give it a `RETURNING` clause.
    pub(crate) async fn fetch(&mut self, query: Query) -> Result<Vec<Row>, StoreError> {
        let rows = self.connection.fetch(query, self.dialect.now);
        let outcome = timeout(STATEMENT_TIMEOUT, rows).await;
        self.judge(outcome.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into()))))
    }

    /// Runs a `SELECT`, and holds its rows until the transaction ends.
    pub(crate) async fn lock(&mut self, select: Query) -> Result<Vec<Row>, StoreError> {
        self.fetch(select.push(self.dialect.for_update)).await
    }

    /// Runs writes of which none needs to see another's changes, and no two change one row.
    pub(crate) async fn write_together(
        &mut self,
        mut writes: Vec<Query>,
    ) -> Result<(), StoreError> {
        if self.dialect.joins_writes && writes.len() > 1 {
            writes = vec![Query::joined(writes)];
        }
        for write in writes {
            self.fetch(write).await?;
        }
        Ok(())
    }

    /// Runs a script for as long as it takes.
    pub(super) async fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        let outcome = self.connection.script(sql.replace("{text}", self.dialect.text)).await;
        self.judge(outcome)
    }

    /// Commits if `outcome` is good, else rolls back.
    pub(super) async fn finish<T>(
        mut self,
        outcome: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if !matches!(outcome, Err(StoreError::Unavailable(_))) {
            let ended = self.control(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
            self.in_transaction = ended.is_err();
            return outcome.and_then(|value| ended.map(|()| value));
        }
        outcome
    }

    async fn control(&mut self, sql: &'static str) -> Result<(), StoreError> {
        timeout(STATEMENT_TIMEOUT, self.script(sql)).await.map_err(unavailable)?
    }

    fn judge<T>(&mut self, outcome: sqlx::Result<T>) -> Result<T, StoreError> {
        outcome.map_err(|error| {
            let transient = match &error {
                sqlx::Error::Database(error) => {
                    error.code().is_some_and(|code| (self.dialect.is_transient)(&code))
                }
                sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::WorkerCrashed => true,
                _ => false,
            };
            if !transient {
                return StoreError::Failed(error.into());
            }
            self.connection.discard();
            unavailable(error)
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.in_transaction {
            self.connection.discard();
        }
    }
}

fn unavailable(cause: impl Into<partywall_core::BoxError>) -> StoreError {
    StoreError::Unavailable(cause.into())
}
