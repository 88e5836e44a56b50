//! The port for what must be kept secret, and be there on every replica.

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::StoreError;
use crate::{access::Scope, audit::Entry, connection::ConnectionId, principal::Principal};

/// A secret, sealed before it gets here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// What it is found by.
    pub key: Uuid,
    /// Whose it is. Erasing her erases it.
    pub owner: Principal,
    /// The name of the connection that it is, if it is one.
    pub connection: Option<String>,
    /// What only the server's key opens.
    pub sealed: String,
}

/// A secret that has expired is as absent as one that never was. To change one is to name it as it
/// was read, so that a removal or a later change always wins.
#[async_trait]
pub trait Secrets: Send + Sync + 'static {
    /// Keeps a secret for `life`, in place of any with its key. The entry is stored with it.
    async fn put_secret(
        &self,
        secret: &Secret,
        life: Duration,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError>;

    /// The connections that the scope reaches, in no order.
    async fn connections(&self, scope: &Scope) -> Result<Vec<ConnectionId>, StoreError>;

    /// For upkeep: up to `limit` secrets of anyone's whose keys come after this one, in that order.
    async fn secrets_after(&self, key: Uuid, limit: usize) -> Result<Vec<Secret>, StoreError>;

    /// The secret with this key.
    async fn secret(&self, key: Uuid) -> Result<Option<Secret>, StoreError>;

    /// Takes the sole right to renew a secret for `term`, unless it has changed or another has that.
    async fn claim_secret(&self, read: &Secret, term: Duration) -> Result<bool, StoreError>;

    /// Replaces a secret unless it has changed, and ends any claim. With `life`, it is kept that long from now.
    async fn replace_secret(
        &self,
        read: &Secret,
        sealed: &str,
        life: Option<Duration>,
    ) -> Result<(), StoreError>;

    /// Removes a secret, if it is there. The entry is stored with that.
    async fn remove_secret(
        &self,
        owner: &Principal,
        key: Uuid,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError>;
}
