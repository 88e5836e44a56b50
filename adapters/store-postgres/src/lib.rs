//! partywall's store on Postgres. Any number of replicas can share one database.
//!
//! ```no_run
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let store = partywall_store_postgres::connect("postgres://partywall@localhost/partywall")?;
//! store.migrated().await?;
//! # Ok(()) }
//! ```

mod connection;
mod hosts;
mod relay;
mod url;

use std::sync::Arc;

use hosts::Hosts;
use partywall_core::{BoxError, store::StoreError};
use partywall_store_sql::{Connections, Dialect};
pub use partywall_store_sql::{NewerSchema, SqlStore};

const POSTGRES: Dialect = Dialect {
    text: "text COLLATE \"C\"",
    row_id: "ctid",
    joins_writes: true,
    needs_lateral: true,
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
    for_update: "FOR UPDATE",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    // The key is "partywal" in ASCII.
    prepare_migration: "SET LOCAL client_min_messages = warning; SET LOCAL statement_timeout = 0; \
                        SELECT pg_advisory_xact_lock(8097879449568502124)",
};

/// Opens the store at a `postgres://` URL, which may list several hosts. Only a malformed URL is an
/// error: the store connects and migrates in the background. Call it inside a Tokio runtime.
pub fn connect(url: &str) -> Result<SqlStore, StoreError> {
    let hosts = Arc::new(Hosts::new(url::read(url).map_err(StoreError::Failed)?));
    url::warn_of_unused_parameters(url);
    // With the relay's two, that is 16.
    let connections = Connections {
        readers: (hosts.clone(), 8),
        writers: (hosts.clone(), 4),
        for_liveness: 2,
        liveness_writes: true,
    };
    Ok(SqlStore::new(connections, &POSTGRES, relay::start(hosts)))
}

/// Checks that [`connect`] would accept the URL, without connecting.
pub fn check_url(url: &str) -> Result<(), StoreError> {
    url::read(url).map(drop).map_err(StoreError::Failed)
}

/// Whether the database holds a store. Unlike [`connect`], this changes nothing.
pub async fn is_store(url: &str) -> Result<bool, BoxError> {
    let tables =
        "SELECT to_regclass('schema_versions') IS NOT NULL AND to_regclass('segments') IS NOT NULL";
    let (_, mut connection) = Hosts::new(url::read(url)?).primary().await?;
    Ok(sqlx::query_scalar(tables).fetch_one(&mut connection).await?)
}
