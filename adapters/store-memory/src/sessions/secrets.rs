//! Sealed secrets.

use std::time::Duration;

use partywall_core::{
    async_trait,
    identity::Principal,
    store::{Secret, Secrets, StoreError},
};
use uuid::Uuid;

use super::records::SecretRow;
use crate::MemoryStore;

#[async_trait]
impl Secrets for MemoryStore {
    async fn put_secret(&self, secret: &Secret, life: Duration) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        let row =
            SecretRow { secret: secret.clone(), expires_at: now.plus(life), claimed_until: now };
        tables.records.secrets.retain(|_, row| row.expires_at > now);
        tables.records.secrets.insert(secret.key, row);
        Ok(())
    }

    async fn secret(&self, key: Uuid) -> Result<Option<Secret>, StoreError> {
        let (tables, now) = self.session_tables();
        let row = tables.records.secrets.get(&key).filter(|row| row.expires_at > now);
        Ok(row.map(|row| row.secret.clone()))
    }

    async fn claim_secret(&self, read: &Secret, term: Duration) -> Result<bool, StoreError> {
        let (mut tables, now) = self.session_tables();
        let row = tables.records.secrets.get_mut(&read.key);
        let free = row.filter(|row| row.secret == *read && row.claimed_until <= now);
        Ok(free.map(|row| row.claimed_until = now.plus(term)).is_some())
    }

    async fn replace_secret(
        &self,
        read: &Secret,
        sealed: &str,
        life: Duration,
    ) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        if let Some(row) =
            tables.records.secrets.get_mut(&read.key).filter(|row| row.secret == *read)
        {
            (row.secret.sealed, row.expires_at, row.claimed_until) =
                (sealed.into(), now.plus(life), now);
        }
        Ok(())
    }

    async fn remove_secret(&self, _: &Principal, key: Uuid) -> Result<(), StoreError> {
        self.session_tables().0.records.secrets.remove(&key);
        Ok(())
    }
}
