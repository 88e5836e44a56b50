//! partywall's store on Postgres. Any number of replicas can share one database.
//!
//! ```no_run
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let store = partywall_store_postgres::connect("postgres://partywall@localhost/partywall")?;
//! store.migrated().await?;
//! # Ok(()) }
//! ```

mod relay;

use std::time::Duration;

use partywall_core::{BoxError, store::StoreError};
use partywall_store_sql::{Dialect, Driver};
pub use partywall_store_sql::{NewerSchema, SqlStore};
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgPool, PgPoolOptions},
};
use url::Url;

const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert \
    ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";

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
    // The key is "partywal" in ASCII.
    prepare_migration: "SET LOCAL client_min_messages = warning; \
                        SELECT pg_advisory_xact_lock(8097879449568502124)",
    is_transient,
};

/// Opens the store at a `postgres://` URL. Only a malformed URL is an error: the store connects
/// and migrates in the background. Call it inside a Tokio runtime.
pub fn connect(url: &str) -> Result<SqlStore, StoreError> {
    let options = options(url)?;
    // Writers have a pool of their own, so that no number of readers can starve them.
    let [readers, writers] = [8, 6].map(|size| Driver::with_arrays(pool(&options, size)));
    Ok(SqlStore::new(readers, writers, &POSTGRES, relay::start(pool(&options, 2))))
}

/// Checks that [`connect`] would accept the URL, without connecting.
pub fn check_url(url: &str) -> Result<(), StoreError> {
    options(url).map(drop)
}

/// Whether the database holds a store. Unlike [`connect`], this changes nothing.
pub async fn is_store(url: &str) -> Result<bool, BoxError> {
    let tables =
        "SELECT to_regclass('schema_versions') IS NOT NULL AND to_regclass('segments') IS NOT NULL";
    Ok(sqlx::query_scalar(tables).fetch_one(&mut options(url)?.connect().await?).await?)
}

/// sqlx would log any other parameter with its value, which may be a secret.
fn with_known_parameters(given: &Url) -> Url {
    let is_known = |name: &str| {
        let is_known =
            name.starts_with("options[") || PARAMETERS.split(' ').any(|known| known == name);
        if !is_known {
            tracing::warn!(parameter = name, "a parameter of the store's URL is not used");
        }
        is_known
    };
    let mut url = given.clone();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(given.query_pairs().filter(|(name, _)| is_known(name)));
    url
}

fn options(url: &str) -> Result<PgConnectOptions, StoreError> {
    let url = url.parse().map_err(|e: url::ParseError| StoreError::Failed(e.into()))?;
    let options = PgConnectOptions::from_url(&with_known_parameters(&url))
        .map_err(|e| StoreError::Failed(e.into()))?;
    let name = options.get_application_name().unwrap_or("partywall").to_owned();
    // Poolers refuse start-up parameters that they do not know, and no float is stored.
    let options = options.application_name(&name).extra_float_digits(None);
    Ok(options.statement_cache_capacity(512).disable_statement_logging())
}

fn pool(options: &PgConnectOptions, size: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_secs(3))
        .test_before_acquire(false)
        .connect_lazy_with(options.clone())
}

/// Lost connections, deadlocks, exhausted resources, shutdowns, and a primary turned standby.
fn is_transient(sqlstate: &str) -> bool {
    ["08", "40", "53", "57", "25006", "25P03"].iter().any(|class| sqlstate.starts_with(class))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_that_sqlx_would_log_never_reaches_it() {
        let url =
            "postgres://db/a?sslpassword=secret&sslmode=require&options[x]=y".parse().unwrap();
        assert_eq!(with_known_parameters(&url).query(), Some("sslmode=require&options%5Bx%5D=y"));
    }
}
