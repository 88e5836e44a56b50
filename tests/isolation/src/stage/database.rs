//! Going behind a SQL store's back.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection, query_scalar, raw_sql};

use crate::stores::Storage;

/// A database's clock cannot be set forward, so its tasks' expiries are set back.
pub(super) async fn age_tasks(storage: &Storage, by: Duration) {
    if !matches!(storage, Storage::Memory(_)) {
        storage
            .alter(&format!("UPDATE tasks SET expires_at = expires_at - {}", by.as_micros()))
            .await;
    }
}

pub(super) async fn dump(storage: &Storage) -> Option<String> {
    match storage {
        Storage::Memory(_) => None,
        Storage::Sqlite(_) => Some(dump_sqlite(&storage.url()).await.unwrap()),
        Storage::Postgres(_) => Some(dump_postgres(&storage.url()).await.unwrap()),
    }
}

async fn dump_sqlite(url: &str) -> sqlx::Result<String> {
    let (mut database, mut dump) = (SqliteConnection::connect(url).await?, Vec::new());
    let tables = query_scalar::<_, String>("SELECT name FROM sqlite_master WHERE type = 'table'");
    for table in tables.fetch_all(&mut database).await? {
        let rows = raw_sql(AssertSqlSafe(format!("SELECT * FROM {table}")));
        for row in rows.fetch_all(&mut database).await? {
            for column in 0..row.len() {
                dump.extend(
                    row.try_get_unchecked::<Option<Vec<u8>>, _>(column)?.unwrap_or_default(),
                );
            }
        }
    }
    Ok(String::from_utf8_lossy(&dump).into_owned())
}

async fn dump_postgres(url: &str) -> sqlx::Result<String> {
    let (mut database, mut dump) = (PgConnection::connect(url).await?, String::new());
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'";
    for table in query_scalar::<_, String>(tables).fetch_all(&mut database).await? {
        let rows = AssertSqlSafe(format!("SELECT whole::text FROM {table} AS whole"));
        dump.extend(query_scalar::<_, String>(rows).fetch_all(&mut database).await?);
    }
    Ok(dump)
}
