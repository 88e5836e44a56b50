//! The port for what must be kept secret, and be there on every replica.

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::StoreError;
use crate::principal::Principal;

/// A secret, sealed before it gets here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// What it is found by.
    pub key: Uuid,
    /// Whose it is. Erasing her erases it.
    pub owner: Principal,
    /// What only the server's key opens.
    pub sealed: String,
}

/// A secret that has expired is as absent as one that never was. To change one is to name it as it
/// was read, so that a removal or a later change always wins.
#[async_trait]
pub trait Secrets: Send + Sync + 'static {
    /// Keeps a secret for `life`, in place of any with its key.
    async fn put_secret(&self, secret: &Secret, life: Duration) -> Result<(), StoreError>;

    /// The secret with this key.
    async fn secret(&self, key: Uuid) -> Result<Option<Secret>, StoreError>;

    /// Takes the sole right to renew a secret for `term`, unless it has changed or another has that.
    async fn claim_secret(&self, read: &Secret, term: Duration) -> Result<bool, StoreError>;

    /// Replaces a secret unless it has changed, keeps it for `life`, and ends any claim.
    async fn replace_secret(
        &self,
        read: &Secret,
        sealed: &str,
        life: Duration,
    ) -> Result<(), StoreError>;

    /// Removes a secret, if it is there.
    async fn remove_secret(&self, owner: &Principal, key: Uuid) -> Result<(), StoreError>;
}
