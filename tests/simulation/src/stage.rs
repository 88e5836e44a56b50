//! What all parts of one simulation share: time, chance, the store and the ledger.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use partywall_core::{
    ambient::{Clock, IdSource, Timestamp},
    lock::lock,
};
use partywall_store_memory::MemoryStore;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::{ledger::Ledger, process::Reach};

pub(crate) const REPLICAS: usize = 3;
pub(crate) const LEASE: Duration = Duration::from_secs(4);

/// The start of 2026.
const EPOCH: Timestamp = Timestamp::from_micros(1_767_225_600_000_000);

pub(crate) struct Stage {
    pub(crate) time: Arc<Time>,
    pub(crate) store: Arc<MemoryStore>,
    /// Where callers run, and whatever else no fault stops.
    pub(crate) outside: Handle,
    pub(crate) replicas: Mutex<[Option<Reach>; REPLICAS]>,
    is_calm: AtomicBool,
    dice: Mutex<StdRng>,
    ledger: Mutex<Ledger>,
}

/// The true time, which is the store's.
#[derive(Default)]
pub(crate) struct Time(AtomicI64);

impl Time {
    pub(crate) fn elapsed(&self) -> Duration {
        self.now().since(EPOCH)
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_micros().try_into().unwrap(), Relaxed);
    }
}

impl Clock for Time {
    fn now(&self) -> Timestamp {
        Timestamp::from_micros(EPOCH.as_micros() + self.0.load(Relaxed))
    }
}

impl Stage {
    pub(crate) fn new(seed: u64, outside: Handle) -> Self {
        let time = Arc::<Time>::default();
        Self {
            store: Arc::new(MemoryStore::with_clock(time.clone())),
            ledger: Ledger::new(time.clone()).into(),
            dice: StdRng::seed_from_u64(seed).into(),
            replicas: Mutex::default(),
            is_calm: false.into(),
            time,
            outside,
        }
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// From now on there are no faults, and callers begin nothing new.
    pub(crate) fn calm_down(&self) {
        self.is_calm.store(true, Relaxed);
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    pub(crate) fn below(&self, limit: usize) -> usize {
        lock(&self.dice).random_range(0..limit)
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(lock(&self.dice).random_range(range))
    }
}

impl IdSource for Stage {
    fn next(&self) -> Uuid {
        uuid::Builder::from_random_bytes(lock(&self.dice).random()).into_uuid()
    }
}
