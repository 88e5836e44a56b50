//! A fixed number of connections, opened when they are first needed.
//!
//! sqlx's pool would do for Postgres, but that it makes a round trip whenever a connection comes back, and cannot
//! let go of all at once when the primary changes.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use partywall_core::{lock::lock, store::StoreError};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use super::{
    Dialect,
    driver::{Connection, Connector},
};

/// How long to wait for a connection that is in use.
const PATIENCE: Duration = Duration::from_secs(4);

/// A firewall may have forgotten a connection that was idle for longer.
const LONGEST_IDLE: Duration = Duration::from_secs(240);

pub(super) struct Pool {
    pub(super) dialect: &'static Dialect,
    pub(super) health: Arc<Health>,
    connector: Arc<dyn Connector>,
    free: Arc<Semaphore>,
    /// The last to come back is the first to go out.
    idle: Mutex<Vec<Idle>>,
}

/// What the pools of one database have seen go wrong.
#[derive(Default)]
pub(super) struct Health {
    /// How many statements have found the database away. A connection from before the last of them
    /// may be dead too, or lead to a former primary, and is not used again.
    outages: AtomicU64,
    /// When a write last found no room.
    pub(super) full_at: Mutex<Option<Instant>>,
}

struct Idle {
    connection: Box<dyn Connection>,
    outages: u64,
    since: Instant,
}

/// A connection that is in use. It is closed unless it is [given back](Self::give_back).
pub(super) struct Borrowed {
    pub(super) connection: Box<dyn Connection>,
    pub(super) pool: Arc<Pool>,
    outages: u64,
    _permit: OwnedSemaphorePermit,
}

impl Health {
    pub(super) fn outages(&self) -> u64 {
        self.outages.load(Relaxed)
    }

    pub(super) fn note_outage(&self) {
        self.outages.fetch_add(1, Relaxed);
    }
}

impl Pool {
    pub(super) fn new(
        connector: Arc<dyn Connector>,
        size: usize,
        dialect: &'static Dialect,
        health: Arc<Health>,
    ) -> Arc<Self> {
        let free = Arc::new(Semaphore::new(size));
        Arc::new(Self { dialect, health, connector, free, idle: Mutex::default() })
    }

    pub(super) async fn borrow(self: &Arc<Self>) -> Result<Borrowed, StoreError> {
        let permit = timeout(PATIENCE, self.free.clone().acquire_owned()).await;
        let all_busy = || StoreError::Unavailable("every connection stayed busy".into());
        let _permit = permit.ok().and_then(Result::ok).ok_or_else(all_busy)?;
        let outages = self.health.outages();
        let connection = match self.take_idle(outages) {
            Some(connection) => connection,
            None => self.connector.connect().await.map_err(|error| {
                self.health.note_outage();
                StoreError::Unavailable(error)
            })?,
        };
        Ok(Borrowed { connection, pool: self.clone(), outages, _permit })
    }

    fn take_idle(&self, outages: u64) -> Option<Box<dyn Connection>> {
        let mut idle = lock(&self.idle);
        idle.retain(|it| it.outages == outages && it.since.elapsed() < LONGEST_IDLE);
        idle.pop().map(|it| it.connection)
    }
}

impl Borrowed {
    pub(super) fn give_back(self) {
        let Self { connection, pool, outages, _permit } = self;
        lock(&pool.idle).push(Idle { connection, outages, since: Instant::now() });
    }
}
