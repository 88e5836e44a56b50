//! partywall's store on Postgres. Any number of replicas can share one database.
//!
//! ```no_run
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let store = partywall_store_postgres::connect("postgres://partywall@localhost/partywall")?;
//! store.migrated().await?;
//! # Ok(()) }
//! ```

mod hosts;
mod relay;
mod url;

use std::sync::Arc;

use hosts::Hosts;
use partywall_core::{BoxError, store::StoreError};
use partywall_store_sql::{Connections, Dialect};
pub use partywall_store_sql::{NewerSchema, SqlStore};

const POSTGRES: Dialect = Dialect {
    now: "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
    text: "text COLLATE \"C\"",
    row_id: "ctid",
    joins_writes: true,
    // A replica that freezes mid-transaction must not keep its locks. A write is planned once, so
    // a plan made while a table was small must not scan it once it is large.
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED; \
            SET LOCAL idle_in_transaction_session_timeout = '3s'; \
            SET LOCAL plan_cache_mode = force_generic_plan; \
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off",
    for_update: "FOR UPDATE",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    // The key is "partywal" in ASCII.
    prepare_migration: "SET LOCAL client_min_messages = warning; SET LOCAL statement_timeout = 0; \
                        SELECT pg_advisory_xact_lock(8097879449568502124)",
    is_transient,
    is_full: |sqlstate| sqlstate == "53100",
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

/// Lost connections, deadlocks, exhausted resources, shutdowns, and a primary turned standby.
fn is_transient(sqlstate: &str) -> bool {
    ["08", "40", "53", "57", "25006", "25P03"].iter().any(|class| sqlstate.starts_with(class))
}
