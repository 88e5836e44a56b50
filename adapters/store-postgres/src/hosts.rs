//! Finding the primary among the hosts of a URL.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::BoxFuture;
use partywall_core::BoxError;
use partywall_store_sql::{Connection, Connector};
use sqlx::{ConnectOptions, PgConnection, Row, postgres::PgConnectOptions};
use tokio::time::{Instant, sleep, timeout};

use crate::connection::Open;

/// How long one host has to answer.
const CONNECT: Duration = Duration::from_secs(3);

/// How long to go on trying while no host is a primary, which rides out a quick restart.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// These are set here and not at start-up, where a pooler would refuse them.
///
/// A statement is stopped before the store would give up on it, and soon after its connection is
/// closed. Postgres has had that last setting since 14, though not on Windows. A replica that freezes
/// mid-transaction must not keep its locks.
///
/// Every statement is planned once, and has an index, which a plan made while its table was small would
/// otherwise pass over. A bitmap scan would visit every ended task again each second, until the next vacuum.
const PREPARE: &str =
    "SET statement_timeout = '4s'; SET idle_in_transaction_session_timeout = '3s';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SELECT set_config(name, '250', false) FROM pg_settings
    WHERE name = 'client_connection_check_interval' AND version() !~ 'Visual C|mingw';
    SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";

pub(crate) struct Hosts {
    all: Vec<PgConnectOptions>,
    /// The one to try first.
    last_primary: AtomicUsize,
}

impl Hosts {
    pub(crate) fn new(all: Vec<PgConnectOptions>) -> Self {
        Self { all, last_primary: AtomicUsize::new(0) }
    }

    /// A connection to the host that takes writes, or else to a primary that has been made read-only.
    /// Never to a standby, which may not yet have what was acknowledged.
    pub(crate) async fn primary(&self) -> Result<(&PgConnectOptions, PgConnection), BoxError> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            match self.try_each().await {
                Err(_) if Instant::now() < give_up => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    async fn try_each(&self) -> Result<(&PgConnectOptions, PgConnection), BoxError> {
        let (mut read_only, mut failures) = (None, Vec::new());
        let hosts = self.all.iter().enumerate().cycle().skip(self.last_primary.load(Relaxed));
        for (index, host) in hosts.take(self.all.len()) {
            match timeout(CONNECT, open(host)).await.unwrap_or_else(|_| Err("no answer".into())) {
                Ok((connection, true)) => read_only = read_only.or(Some((host, connection))),
                Ok((connection, false)) => {
                    self.last_primary.store(index, Relaxed);
                    return Ok((host, connection));
                }
                Err(error) => {
                    failures.push(format!("{}:{}: {error}", host.get_host(), host.get_port()))
                }
            }
        }
        read_only.ok_or_else(|| failures.join("; ").into())
    }
}

/// Also says whether it is read-only.
async fn open(host: &PgConnectOptions) -> Result<(PgConnection, bool), BoxError> {
    let mut connection = host.connect().await?;
    let row = sqlx::raw_sql(PREPARE).fetch_all(&mut connection).await?.pop().ok_or("no row")?;
    if row.try_get(0)? { Err("it is a standby".into()) } else { Ok((connection, row.try_get(1)?)) }
}

impl Connector for Hosts {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, BoxError>> {
        Box::pin(async { Ok(Box::new(Open(self.primary().await?.1)) as _) })
    }
}
