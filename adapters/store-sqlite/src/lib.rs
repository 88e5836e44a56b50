//! partywall's store in one SQLite file, which several processes on one machine can share.
//!
//! ```no_run
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let store = partywall_store_sqlite::open("partywall.db")?;
//! store.migrated().await?;
//! # Ok(()) }
//! ```

mod connection;

use std::{fs, io, path::Path, sync::Arc};

use connection::{File, PATIENCE, existing};
use partywall_core::{BoxError, store::Wakeups};
use partywall_store_sql::{Connections, Dialect};
pub use partywall_store_sql::{NewerSchema, SqlStore};
use tokio::task::spawn_blocking;

const SQLITE: Dialect = Dialect {
    text: "text",
    row_id: "rowid",
    joins_writes: false,
    needs_lateral: false,
    // This takes the file's one write lock, which leaves nothing else to lock.
    begin: "BEGIN IMMEDIATE",
    for_update: "",
    skip_locked: "",
    prepare_migration: "",
};

const READER: &str = "PRAGMA temp_store = memory; PRAGMA query_only = on";

/// Each checkpoint copies the busy pages again, so they come a quarter as often as by default.
const WRITER: &str =
    "PRAGMA temp_store = memory; PRAGMA journal_mode = wal; PRAGMA synchronous = full;
    PRAGMA wal_autocheckpoint = 4000";

/// Opens the store, creating the file and its folder if need be, for their owner alone to read.
/// It migrates in the background. Call it inside a Tokio runtime.
pub fn open(path: impl AsRef<Path>) -> io::Result<SqlStore> {
    // SQLite gives some relative names, such as ":memory:", meanings of their own.
    let path = std::path::absolute(path)?;
    create_private(&path)?;
    let connections = Connections {
        readers: (Arc::new(File { path: path.clone(), pragmas: READER }), 4),
        writers: (Arc::new(File { path, pragmas: WRITER }), 1),
        for_liveness: 1,
        liveness_writes: false,
    };
    Ok(SqlStore::new(connections, &SQLITE, Wakeups::default()))
}

/// Whether the file holds a store. Unlike [`open`], this makes and changes nothing.
pub async fn is_store(path: impl AsRef<Path>) -> Result<bool, BoxError> {
    let tables =
        "SELECT count(*) = 2 FROM sqlite_master WHERE name IN ('schema_versions', 'segments')";
    ask(path.as_ref(), "", tables).await
}

/// Writes the file afresh and empties its log, so that neither holds anything that was deleted.
/// Other processes' writes wait meanwhile.
pub async fn rewrite(path: impl AsRef<Path>) -> Result<(), BoxError> {
    let is_busy = ask(path.as_ref(), "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)").await?;
    if is_busy { Err("another process kept the log in use".into()) } else { Ok(()) }
}

/// Copies what is in the file's log into the file, as far as it can without waiting for anyone.
pub async fn checkpoint(path: impl AsRef<Path>) -> Result<(), BoxError> {
    ask(path.as_ref(), "", "PRAGMA wal_checkpoint(PASSIVE)").await.map(drop)
}

/// Runs `script` on a connection of its own, and then a `question` that is answered yes or no.
async fn ask(path: &Path, script: &'static str, question: &'static str) -> Result<bool, BoxError> {
    let path = std::path::absolute(path)?;
    let answer = spawn_blocking(move || {
        let connection = existing(&path, PATIENCE * 4)?;
        connection.execute_batch(script)?;
        connection.query_row(question, [], |row| row.get(0))
    });
    Ok(answer.await??)
}

/// SQLite gives its log and shared-memory files the mode of the database.
fn create_private(path: &Path) -> io::Result<()> {
    let mut folder = fs::DirBuilder::new();
    let mut file = fs::OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    if let Some(parent) = path.parent() {
        folder.recursive(true).create(parent)?;
    }
    // Closing any descriptor of a file drops the process's locks on it, so one that exists,
    // which another store in this process may be using, is never opened here.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Ok(()),
    }
}
