//! The store ports.
//!
//! The store is the truth. A wake-up is only a hint to look at it, and every waiter also polls,
//! so a lost hint costs time and nothing else.
//!
//! [`Guard`], [`Timer`] and [`Claim`] are exhaustive on purpose: a store must obey every variant.

mod accounts;
mod deliveries;
mod oversight;
mod page;
mod secrets;
mod sessions;
mod transcript;
mod wakeups;
mod write;

pub use accounts::{Accounts, Days};
use async_trait::async_trait;
pub use deliveries::{Deliveries, Delivery};
pub use oversight::{Grouping, Oversight, Selection, Suspension, UsageKey, Work};
pub use page::{
    Cursor, HISTORY_PAGE_BYTES, Order, SessionPage, SessionQuery, TASK_PAGE_BYTES, TaskPage,
    TaskQuery,
};
pub use secrets::{Secret, Secrets};
pub use sessions::{Erased, SessionStore, Upkeep};
pub use transcript::Transcript;
pub(crate) use wakeups::Watch;
pub use wakeups::{Topic, Wakeups};
pub use write::{Claim, Guard, Timer, Write};

use crate::{BoxError, quota::OverQuota};
pub use crate::{access::staff::Sighting, content::Fingerprint};

/// The base of every store port.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Succeeds while the store is migrated and takes writes.
    async fn ping(&self) -> Result<(), StoreError>;

    /// Carries hints between everyone who shares this store.
    fn wakeups(&self) -> &Wakeups;
}

/// A store could not do what was asked. The cause is for the log, never for a caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It cannot be reached now. A write may or may not have been applied.
    #[error("the store is unavailable")]
    Unavailable(#[source] BoxError),
    /// It answered with an error, or with something that makes no sense.
    #[error("the store failed")]
    Failed(#[source] BoxError),
    /// What it read would take the reader's subject past her limit. This is safe to show.
    #[error(transparent)]
    OverQuota(#[from] OverQuota),
}

/// Times one call that a store makes to its database.
#[doc(hidden)]
pub async fn timed<T>(
    kind: &'static str,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let began = tokio::time::Instant::now();
    let result = call.await;
    let outcome = match &result {
        Ok(_) => "ok",
        Err(StoreError::Unavailable(_)) => "unavailable",
        Err(_) => "failed",
    };
    metrics::histogram!("partywall_store_seconds", "kind" => kind, "outcome" => outcome)
        .record(began.elapsed());
    result
}
