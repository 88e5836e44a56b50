//! Sealed secrets.

use std::time::Duration;

use partywall_core::{
    async_trait,
    audit::Entry,
    connection::ConnectionId,
    identity::{Principal, Scope},
    store::{Secret, Secrets, StoreError},
};
use uuid::Uuid;

use crate::{
    SqlStore,
    database::{By, Query, Row},
    records::rows,
    sessions::{owner_columns, reached_by},
};

const COLUMNS: &str = "SELECT tenant, subject, actor, key, connection, sealed FROM secrets WHERE expires_at + 0 > {now} AND";

#[async_trait]
impl Secrets for SqlStore {
    async fn put_secret(
        &self,
        secret: &Secret,
        life: Duration,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError> {
        let [tenant, subject, actor] = owner_columns(&secret.owner);
        let put = Query::new(
            "INSERT INTO secrets VALUES (?, ?, ?, ?, ?, {now} + ?, 0, ?) ON CONFLICT (key) DO UPDATE
             SET sealed = excluded.sealed, expires_at = excluded.expires_at, claimed_until = 0",
        );
        let put = put
            .bind(secret.key)
            .bind(tenant)
            .bind(subject)
            .bind(actor)
            .bind(&*secret.sealed)
            .bind(life)
            .bind(secret.connection.as_deref());
        self.database.write(By::Subject(&secret.owner), audited(put, entry)?).await
    }

    async fn connections(&self, scope: &Scope) -> Result<Vec<ConnectionId>, StoreError> {
        let find = Query::new(COLUMNS)
            .push("connection IS NOT NULL AND")
            .append(reached_by(scope.principal()));
        let id =
            |it: Secret| ConnectionId { owner: it.owner, name: it.connection.unwrap_or_default() };
        self.database.read(scope, find).await?.iter().map(|row| secret(row).map(id)).collect()
    }

    async fn secrets_after(&self, key: Uuid, limit: usize) -> Result<Vec<Secret>, StoreError> {
        let find = Query::new(COLUMNS).push("key > ? ORDER BY key LIMIT ?").bind(key).bind(limit);
        self.database.read(By::Upkeep, find).await?.iter().map(secret).collect()
    }

    async fn secret(&self, key: Uuid) -> Result<Option<Secret>, StoreError> {
        let find = Query::new(COLUMNS).push("key = ?").bind(key);
        self.database.read(By::Upkeep, find).await?.first().map(secret).transpose()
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
        life: Option<Duration>,
    ) -> Result<(), StoreError> {
        let replace = Query::new("UPDATE secrets SET sealed = ?, claimed_until = 0").bind(sealed);
        let replace = replace
            .push_some(", expires_at = {now} + ?", life)
            .push("WHERE")
            .append(unchanged(read));
        self.database.write(By::Subject(&read.owner), vec![replace]).await
    }

    async fn remove_secret(
        &self,
        owner: &Principal,
        key: Uuid,
        entry: Option<&Entry>,
    ) -> Result<(), StoreError> {
        let remove = Query::new("DELETE FROM secrets WHERE key = ?").bind(key);
        self.database.write(By::Subject(owner), audited(remove, entry)?).await
    }
}

fn unchanged(read: &Secret) -> Query {
    Query::new("key = ? AND sealed = ?").bind(read.key).bind(&*read.sealed)
}

fn audited(change: Query, entry: Option<&Entry>) -> Result<Vec<Query>, StoreError> {
    Ok([change].into_iter().chain(rows::audit(entry.map(rows::entry).transpose()?)).collect())
}

fn secret(row: &Row) -> Result<Secret, StoreError> {
    Ok(Secret {
        owner: row.owner(&row.name(0)?, 1)?,
        key: row.uuid(3)?,
        connection: row.maybe_text(4)?.map(Into::into),
        sealed: row.text(5)?.into(),
    })
}
