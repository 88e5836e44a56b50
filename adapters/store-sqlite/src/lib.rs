//! partywall's store in one SQLite file, which several processes on one machine can share.
//!
//! ```no_run
//! # async fn example() -> Result<(), partywall_core::BoxError> {
//! let store = partywall_store_sqlite::open("partywall.db")?;
//! store.migrated().await?;
//! # Ok(()) }
//! ```

use std::{fs, io, path::Path, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use partywall_core::{BoxError, store::Wakeups};
use partywall_store_sql::{Connection, Connections, Connector, Dialect, Driver};
pub use partywall_store_sql::{NewerSchema, SqlStore};
use sqlx::{
    ConnectOptions, Sqlite,
    sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous},
};

const SQLITE: Dialect = Dialect {
    now: "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
    text: "text",
    row_id: "rowid",
    joins_writes: false,
    // This takes the file's one write lock, which leaves nothing else to lock.
    begin: "BEGIN IMMEDIATE",
    for_update: "",
    skip_locked: "",
    prepare_migration: "",
    is_transient,
    is_full: |code| code == "13",
};

/// How many steps a statement takes between looks at whether it is still wanted.
const STEPS: i32 = 10_000;

/// How long to wait for another process's write lock.
const PATIENCE: Duration = Duration::from_secs(4);

/// Opens the store, creating the file and its folder if need be, for their owner alone to read.
/// It migrates in the background. Call it inside a Tokio runtime.
pub fn open(path: impl AsRef<Path>) -> io::Result<SqlStore> {
    // SQLite gives some relative names, such as ":memory:", meanings of their own.
    let path = std::path::absolute(path)?;
    create_private(&path)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(PATIENCE)
        .pragma("temp_store", "memory")
        .statement_cache_capacity(512)
        .disable_statement_logging();
    // Each checkpoint copies the busy pages again, so they come a quarter as often as by default.
    let writer = options.clone().journal_mode(SqliteJournalMode::Wal);
    let connections = Connections {
        readers: (Arc::new(File(options.pragma("query_only", "on"))), 4),
        writers: (Arc::new(File(writer.pragma("wal_autocheckpoint", "4000"))), 1),
        for_liveness: 1,
        liveness_writes: false,
    };
    Ok(SqlStore::new(connections, &SQLITE, Wakeups::default()))
}

/// Whether the file holds a store. Unlike [`open`], this makes and changes nothing.
pub async fn is_store(path: impl AsRef<Path>) -> Result<bool, BoxError> {
    let tables =
        "SELECT count(*) = 2 FROM sqlite_master WHERE name IN ('schema_versions', 'segments')";
    Ok(sqlx::query_scalar(tables).fetch_one(&mut existing(path.as_ref()).await?).await?)
}

/// Writes the file afresh and empties its log, so that neither holds anything that was deleted.
/// Other processes' writes wait meanwhile.
pub async fn rewrite(path: impl AsRef<Path>) -> Result<(), BoxError> {
    let mut connection = existing(path.as_ref()).await?;
    sqlx::raw_sql("VACUUM").execute(&mut connection).await?;
    let is_busy: bool =
        sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut connection).await?;
    if is_busy { Err("another process kept the log in use".into()) } else { Ok(()) }
}

async fn existing(path: &Path) -> Result<SqliteConnection, BoxError> {
    let options =
        SqliteConnectOptions::new().filename(std::path::absolute(path)?).busy_timeout(PATIENCE * 4);
    Ok(options.disable_statement_logging().connect().await?)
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

struct File(SqliteConnectOptions);

impl Connector for File {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, BoxError>> {
        Box::pin(async {
            let (mut connection, open) = (self.0.connect().await?, Arc::new(()));
            // A statement runs on a thread of its own, which would not notice the connection close.
            let is_open = Arc::downgrade(&open);
            connection
                .lock_handle()
                .await?
                .set_progress_handler(STEPS, move || is_open.strong_count() > 0);
            Ok(Box::new(Driver::<Sqlite>::new(connection, open)) as _)
        })
    }
}

/// `SQLITE_BUSY`, `SQLITE_LOCKED`, `SQLITE_READONLY`, `SQLITE_IOERR` and `SQLITE_FULL`, with their extended forms.
fn is_transient(code: &str) -> bool {
    code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 5 | 6 | 8 | 10 | 13))
}
