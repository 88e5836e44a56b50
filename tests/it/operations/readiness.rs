//! A replica is ready only while its store takes writes.

use sqlx::{Connection, Executor, SqliteConnection};

use crate::support::{
    eventually,
    program::{Home, Server},
    stores::{Storage, admin_url, execute},
};

on_stores!([sqlite, postgres]: [a_store_that_only_reads_is_not_ready]);

async fn becomes(server: &Server, status: u16) {
    eventually(async || server.status("/readyz").await == Some(status)).await;
}

async fn a_store_that_only_reads_is_not_ready(storage: &Storage) {
    let home = Home::configured("auth.policy = 'header'");
    let server = home.serve(&["--store", &storage.url()]).await;
    becomes(&server, 200).await;
    if let Storage::Postgres(url) = storage {
        let name = &url.path()[1..];
        for (read_only, status) in [("on", 503), ("off", 200)] {
            let set =
                format!("ALTER DATABASE {name} SET default_transaction_read_only = {read_only}");
            let end = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
            );
            execute(&admin_url(), set).await;
            execute(&admin_url(), end).await;
            becomes(&server, status).await;
        }
        return;
    }
    let mut other = SqliteConnection::connect(&storage.url()).await.unwrap();
    for (statement, status) in [("BEGIN IMMEDIATE", 503), ("ROLLBACK", 200)] {
        other.execute(statement).await.unwrap();
        becomes(&server, status).await;
    }
}
