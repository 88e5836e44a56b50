//! partywall's store in memory. It keeps every rule of the durable stores, and nothing across
//! a restart.
//!
//! ```
//! let store = std::sync::Arc::new(partywall_store_memory::MemoryStore::new());
//! ```

mod hub;
mod sessions;

use std::sync::{Arc, Mutex};

use partywall_core::{
    ambient::{Clock, SystemClock},
    async_trait,
    store::{Store, StoreError, Wakeups},
};

/// Every store port, in this process's memory.
pub struct MemoryStore {
    sessions: Mutex<sessions::Tables>,
    hub: Mutex<hub::Tables>,
    clock: Arc<dyn Clock>,
    wakeups: Wakeups,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::with_clock(Arc::new(SystemClock::default()))
    }

    /// An empty store whose leases and expiries follow `clock`.
    pub fn with_clock(clock: Arc<dyn Clock>) -> Self {
        let (sessions, hub, wakeups) = Default::default();
        Self { sessions, hub, clock, wakeups }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn ping(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }
}
