//! What a release has stored must open, whole, in every later one.
//!
//! `v0.1.sql` is a store as 0.1 wrote it, with its clock stopped at [`THEN`]. Never edit it: if a
//! test here fails, users' stores would fail too. A release that stores more adds a dump of its own.

mod hub;
#[expect(dead_code, reason = "they only have to build")]
mod programs;
mod sessions;

use std::{fs, path::Path, sync::Arc};

use partywall_core::ambient::{Clock, Timestamp};
use partywall_store_sqlite::SqlStore;
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use crate::support::stores::{Opened, Storage, execute};

const FOLDER: &str = "../adapters/support/store-sql/migrations";

/// Each migration, with its SHA-256.
const MIGRATIONS: [(&str, &str); 8] = [
    ("0001_sessions.sql", "d2bc0cb5564d71c639f90cde50c6bdbf399063ca82432f949e74dac8ef5ded94"),
    ("0002_hub.sql", "0e16a9b478e531cbc8b93ab95d3526560378372b91fed0c026bb7f5589755baa"),
    ("0003_fair_use.sql", "cffaf01f1ac99567312e016a7bb18d4eeaff6c0d138fc8fc7c5e755a1d0e5e52"),
    ("0004_holders.sql", "e47f658e519c16af9c115950b571b0d00430445d0ea94fdb92d17b3292d43a20"),
    ("0005_company.sql", "22326995ab18ed106dd8fb47bf695d5495ed22727a4a5e6d4d35a23e71eaae28"),
    ("0006_connections.sql", "cab46b4df2574fcb21e52bee0eaad9aa0f72f227786ba5358f66ab9cd4f8f66c"),
    ("0007_replays.sql", "62d42523120fb97da5e580510abe2c9aae34ba7365754a049ef2ab63ca1175cc"),
    ("0008_lists.sql", "443212b12320838c8f6b3dcdb42eb3baaf75a8f1ba49a934335fceae26e41d10"),
];

/// How many of them 0.1 had.
const SCHEMA_VERSION: usize = 2;

/// The start of 2026.
const THEN: Timestamp = Timestamp::from_micros(1_767_225_600_000_000);

struct StoppedClock;

impl Clock for StoppedClock {
    fn now(&self) -> Timestamp {
        THEN
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Fills the storage as 0.1 left it, then opens it, which migrates it.
async fn restore(storage: &Storage) -> Arc<SqlStore> {
    let schema = MIGRATIONS[..SCHEMA_VERSION].iter().map(|(it, _)| read(&format!("{FOLDER}/{it}")));
    let dump = String::from_iter(schema) + &read("it/released/v0.1.sql");
    let spelled = |text, uuid, bytes| {
        dump.replace("{text}", text).replace("{uuid}'", uuid).replace("{bytes}'", bytes)
    };
    match storage {
        Storage::Postgres(url) => execute(url, spelled("text COLLATE \"C\"", "'", "'\\x")).await,
        Storage::Sqlite(folder) => {
            let file = SqliteConnectOptions::new().filename(folder.path().join("partywall.db"));
            let mut file =
                SqliteConnection::connect_with(&file.create_if_missing(true)).await.unwrap();
            let dump = format!("BEGIN; {} COMMIT;", spelled("text", "X'", "X'"));
            sqlx::raw_sql(AssertSqlSafe(dump)).execute(&mut file).await.unwrap();
            file.close().await.unwrap();
        }
        Storage::Memory(_) => panic!("memory outlives no release"),
    }
    let Opened::Sql(store) = storage.open().await else { unreachable!() };
    store
}

#[test]
fn a_released_migration_is_never_edited() {
    for (name, digest) in MIGRATIONS {
        let text = read(&format!("{FOLDER}/{name}")).replace("\r\n", "\n");
        assert_eq!(
            hex::encode(Sha256::digest(text)),
            digest,
            "{name} has run on users' databases. Put it back, and add a new migration instead."
        );
    }
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(FOLDER)).unwrap();
    assert_eq!(files.count(), MIGRATIONS.len(), "List the new migration in MIGRATIONS.");
}
