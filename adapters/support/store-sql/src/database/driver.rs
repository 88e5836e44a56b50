//! What an engine's crate supplies, so that everything above is written once.

use futures_util::future::BoxFuture;
use partywall_core::BoxError;
use uuid::Uuid;

use super::{Query, Row};

/// Opens connections.
#[doc(hidden)]
pub trait Connector: Send + Sync + 'static {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, BoxError>>;
}

/// Dropping it closes it, and stops any statement that it is running.
#[doc(hidden)]
pub trait Connection: Send {
    fn fetch(&mut self, query: Query) -> BoxFuture<'_, Result<Vec<Row>, Fault>>;

    /// Runs statements that have no parameters, in one round trip.
    fn script(&mut self, sql: String) -> BoxFuture<'_, Result<(), Fault>>;

    /// Frees the buffers that a large value made grow.
    fn shrink(&mut self) {}
}

/// One row's values. Asking for one that is not there, or is of another type, is an error.
#[doc(hidden)]
pub trait Columns: Send + Sync {
    fn int(&self, index: usize) -> Result<Option<i64>, BoxError>;
    fn text(&self, index: usize) -> Result<Option<&str>, BoxError>;
    fn uuid(&self, index: usize) -> Result<Uuid, BoxError>;
}

/// Why a statement failed.
#[doc(hidden)]
pub enum Fault {
    /// The database is busy, read-only or out of reach, and may take it later.
    Away(BoxError),
    /// The same, for want of room.
    Full(BoxError),
    /// It would fail again.
    Refused(BoxError),
}
