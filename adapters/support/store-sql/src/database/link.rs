//! One borrowed connection, and what its errors mean.

use std::{sync::Arc, time::Duration};

use partywall_core::{lock::lock, offload, store::StoreError};
use tokio::time::{Instant, timeout};

use super::{
    Dialect, Fault, Query, Row,
    pool::{Borrowed, Pool},
    sharing::Access,
};

/// How long a statement may take before the database counts as unreachable. Postgres is told to
/// give up a second sooner, so that it does not go on alone.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long to go on skipping pooled connections that turn out to be dead.
const STALE_RETRY: Duration = Duration::from_millis(500);

/// A connection from a pool. Unless it is known to be idle and outside a transaction at the end, it
/// is closed and never returned.
pub(crate) struct Link(Borrowed);

impl Link {
    /// Borrows a connection and begins a transaction.
    pub(super) async fn begin(
        pool: &Arc<Pool>,
        access: Option<&Access>,
    ) -> Result<Self, StoreError> {
        Ok(Self::open(pool, access, None).await?.0)
    }

    /// Runs one statement that changes nothing.
    pub(super) async fn read(
        pool: &Arc<Pool>,
        access: Option<&Access>,
        query: &Query,
    ) -> Result<Vec<Row>, StoreError> {
        let (link, rows) = Self::open(pool, access, Some(query)).await?;
        link.give_back();
        Ok(rows)
    }

    /// The first statement must be safe to repeat: after the database restarts, the pool holds dead
    /// connections, and only using them tells.
    async fn open(
        pool: &Arc<Pool>,
        access: Option<&Access>,
        first: Option<&Query>,
    ) -> Result<(Self, Vec<Row>), StoreError> {
        let give_up = Instant::now() + STALE_RETRY;
        loop {
            let mut link = Self(pool.borrow().await?);
            access.inspect(|access| access.begin());
            let outcome = match first {
                Some(query) => link.fetch(query.clone()).await,
                None => link.control(pool.dialect.begin).await.map(|()| Vec::new()),
            };
            match outcome {
                Err(StoreError::Unavailable(_)) if Instant::now() < give_up => {}
                outcome => return outcome.map(|rows| (link, rows)),
            }
        }
    }

    pub(crate) fn dialect(&self) -> &'static Dialect {
        self.0.pool.dialect
    }

    /// Runs a statement. To learn what a write touched, give it a `RETURNING` clause.
    pub(crate) async fn fetch(&mut self, query: Query) -> Result<Vec<Row>, StoreError> {
        let connection = &mut self.0.connection;
        let rows = offload(query.bytes(), || connection.fetch(query));
        let outcome = timeout(STATEMENT_TIMEOUT, rows).await;
        self.judge(outcome.unwrap_or_else(|elapsed| Err(Fault::Away(elapsed.into()))))
    }

    /// Runs a `SELECT`, and holds its rows until the transaction ends.
    pub(crate) async fn lock(&mut self, select: Query) -> Result<Vec<Row>, StoreError> {
        self.fetch(select.push(self.dialect().for_update)).await
    }

    pub(crate) async fn run(&mut self, statements: Vec<Query>) -> Result<(), StoreError> {
        for statement in statements {
            self.fetch(statement).await?;
        }
        Ok(())
    }

    /// Runs writes of which none needs to see another's changes, and no two change one row.
    pub(crate) async fn write_together(
        &mut self,
        mut writes: Vec<Query>,
    ) -> Result<(), StoreError> {
        if self.dialect().joins_writes && writes.len() > 1 {
            writes = vec![Query::joined(writes)];
        }
        self.run(writes).await
    }

    /// Runs a script for as long as it takes.
    pub(super) async fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        let outcome =
            self.0.connection.script(sql.replace("{text}", self.0.pool.dialect.text)).await;
        self.judge(outcome)
    }

    /// Commits if `outcome` is good, else rolls back.
    pub(super) async fn finish<T>(
        mut self,
        outcome: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if !matches!(outcome, Err(StoreError::Unavailable(_))) {
            let ended = self.control(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
            if ended.is_ok() {
                self.give_back();
            }
            return outcome.and_then(|value| ended.map(|()| value));
        }
        outcome
    }

    fn give_back(mut self) {
        self.0.connection.shrink();
        self.0.give_back();
    }

    async fn control(&mut self, sql: &'static str) -> Result<(), StoreError> {
        let outcome = timeout(STATEMENT_TIMEOUT, self.script(sql)).await;
        outcome.unwrap_or_else(|elapsed| self.judge(Err(Fault::Away(elapsed.into()))))
    }

    fn judge<T>(&self, outcome: Result<T, Fault>) -> Result<T, StoreError> {
        let health = &self.0.pool.health;
        outcome.map_err(|fault| {
            let cause = match fault {
                Fault::Refused(cause) => return StoreError::Failed(cause),
                Fault::Away(cause) => cause,
                Fault::Full(cause) => {
                    *lock(&health.full_at) = Some(Instant::now());
                    cause
                }
            };
            health.note_outage();
            StoreError::Unavailable(cause)
        })
    }
}
