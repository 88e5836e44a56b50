//! Sealed secrets.

use std::time::Duration;

use partywall_core::{
    async_trait,
    identity::Principal,
    store::{Secret, Secrets, StoreError},
};
use uuid::Uuid;

use crate::{
    SqlStore,
    database::{By, Query, Row},
    sessions::owner_columns,
};

#[async_trait]
impl Secrets for SqlStore {
    async fn put_secret(&self, secret: &Secret, life: Duration) -> Result<(), StoreError> {
        let [tenant, subject, actor] = owner_columns(&secret.owner);
        let put = Query::new(
            "INSERT INTO secrets VALUES (?, ?, ?, ?, ?, {now} + ?, 0) ON CONFLICT (key) DO UPDATE
             SET sealed = excluded.sealed, expires_at = excluded.expires_at, claimed_until = 0",
        );
        let put = put
            .bind(secret.key)
            .bind(tenant)
            .bind(subject)
            .bind(actor)
            .bind(&*secret.sealed)
            .bind(life);
        self.database.write(By::Subject(&secret.owner), vec![put]).await
    }

    async fn secret(&self, key: Uuid) -> Result<Option<Secret>, StoreError> {
        let find = "SELECT tenant, subject, actor, sealed FROM secrets WHERE key = ? AND expires_at + 0 > {now}";
        let read = |row: &Row| {
            Ok(Secret { key, owner: row.owner(&row.name(0)?, 1)?, sealed: row.text(3)?.into() })
        };
        self.database
            .read(By::Upkeep, Query::new(find).bind(key))
            .await?
            .first()
            .map(read)
            .transpose()
    }

    async fn claim_secret(&self, read: &Secret, term: Duration) -> Result<bool, StoreError> {
        let claim = Query::new(
            "UPDATE secrets SET claimed_until = {now} + ? WHERE claimed_until <= {now} AND",
        );
        let claim = claim.bind(term).append(unchanged(read)).push("RETURNING 1");
        let claimed =
            self.database.transact(By::Subject(&read.owner), |link| Box::pin(link.fetch(claim)));
        Ok(!claimed.await?.is_empty())
    }

    async fn replace_secret(
        &self,
        read: &Secret,
        sealed: &str,
        life: Duration,
    ) -> Result<(), StoreError> {
        let replace = Query::new(
            "UPDATE secrets SET sealed = ?, expires_at = {now} + ?, claimed_until = 0 WHERE",
        );
        let replace = replace.bind(sealed).bind(life).append(unchanged(read));
        self.database.write(By::Subject(&read.owner), vec![replace]).await
    }

    async fn remove_secret(&self, owner: &Principal, key: Uuid) -> Result<(), StoreError> {
        let remove = Query::new("DELETE FROM secrets WHERE key = ?").bind(key);
        self.database.write(By::Subject(owner), vec![remove]).await
    }
}

fn unchanged(read: &Secret) -> Query {
    Query::new("key = ? AND sealed = ?").bind(read.key).bind(&*read.sealed)
}
