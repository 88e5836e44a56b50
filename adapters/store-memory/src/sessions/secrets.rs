//! Sealed secrets.

use std::{ops::Bound, time::Duration};

use partywall_core::{
    async_trait,
    audit::Entry,
    connection::ConnectionId,
    identity::{Principal, Scope},
    store::{Secret, Secrets, StoreError},
};
use uuid::Uuid;

use super::records::SecretRow;
use crate::MemoryStore;

#[async_trait]
impl Secrets for MemoryStore {
    async fn put_secret(
        &self,
        secret: &Secret,
        life: Duration,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        let row =
            SecretRow { secret: secret.clone(), expires_at: now.plus(life), claimed_until: now };
        tables.records.secrets.retain(|_, row| row.expires_at > now);
        tables.records.secrets.insert(secret.key, row);
        tables.records.audit.extend(entry.cloned());
        Ok(())
    }

    async fn connections(&self, scope: &Scope) -> Result<Vec<ConnectionId>, StoreError> {
        let (tables, now) = self.session_tables();
        let is_hers =
            |row: &&SecretRow| row.expires_at > now && scope.principal().reaches(&row.secret.owner);
        let id = |it: &Secret| {
            Some(ConnectionId { owner: it.owner.clone(), name: it.connection.clone()? })
        };
        Ok(tables
            .records
            .secrets
            .values()
            .filter(is_hers)
            .filter_map(|row| id(&row.secret))
            .collect())
    }

    async fn secrets_after(&self, key: Uuid, limit: usize) -> Result<Vec<Secret>, StoreError> {
        let (tables, now) = self.session_tables();
        let rows = tables.records.secrets.range((Bound::Excluded(key), Bound::Unbounded));
        let live = rows.map(|(_, row)| row).filter(|row| row.expires_at > now);
        Ok(live.take(limit).map(|row| row.secret.clone()).collect())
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
        life: Option<Duration>,
    ) -> Result<(), StoreError> {
        let (mut tables, now) = self.session_tables();
        if let Some(row) =
            tables.records.secrets.get_mut(&read.key).filter(|row| row.secret == *read)
        {
            (row.secret.sealed, row.expires_at, row.claimed_until) =
                (sealed.into(), life.map_or(row.expires_at, |life| now.plus(life)), now);
        }
        Ok(())
    }

    async fn remove_secret(
        &self,
        _: &Principal,
        key: Uuid,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError> {
        let (mut tables, _) = self.session_tables();
        tables.records.secrets.remove(&key);
        tables.records.audit.extend(entry.cloned());
        Ok(())
    }
}
