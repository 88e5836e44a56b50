//! partywall's store ports in SQL, written once for Postgres and SQLite.
//!
//! Get a [`SqlStore`] from `partywall-store-postgres` or `partywall-store-sqlite`. One store
//! serves both services:
//!
//! ```
//! use std::sync::Arc;
//!
//! use partywall_core::{hub::Hub, sessions::Sessions};
//! use partywall_store_sql::{NewerSchema, SqlStore};
//!
//! async fn start(store: Arc<SqlStore>) -> Result<(Sessions, Hub), NewerSchema> {
//!     store.migrated().await?;
//!     Ok((Sessions::builder(store.clone()).start(), Hub::builder(store).start()))
//! }
//! ```
//!
//! The hooks through which those two crates supply their engines are hidden, and may change in any
//! release.

mod database;
mod hub;
mod records;
mod secrets;
mod sessions;

pub use database::{
    Argument, Columns, Connection, Connections, Connector, Dialect, Fault, NewerSchema, Param,
    Query, Row,
};
use database::{Batcher, Database, Readiness};
use partywall_core::{
    async_trait,
    store::{Store, StoreError, Wakeups},
};

/// Every store port, on a SQL database.
///
/// It connects and migrates in the background, and keeps trying. Until it has, every call
/// fails with [`StoreError::Unavailable`].
pub struct SqlStore {
    database: Database,
    task_reads: Batcher<sessions::TaskRead>,
    task_writes: Batcher<sessions::TaskWrite>,
    channel_writes: Batcher<hub::ChannelWrite>,
    charges: Batcher<records::ChargeWrite>,
    readiness: Readiness,
    wakeups: Wakeups,
}

impl SqlStore {
    /// For the engine crates.
    #[doc(hidden)]
    pub fn new(connections: Connections, dialect: &'static Dialect, wakeups: Wakeups) -> Self {
        let database = Database::new(connections, dialect);
        Self {
            task_reads: Batcher::start(database.clone()),
            task_writes: Batcher::start(database.clone()),
            channel_writes: Batcher::start(database.clone()),
            charges: Batcher::start(database.clone()),
            database,
            readiness: Readiness::default(),
            wakeups,
        }
    }

    /// Waits until the database has been reached and migrated, however long that takes.
    pub async fn migrated(&self) -> Result<(), NewerSchema> {
        self.database.migrated().await
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn ping(&self) -> Result<(), StoreError> {
        self.readiness.check(&self.database).await
    }

    fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }
}
