//! `[store]`, and opening the store that it names.

use std::{fmt, future::pending, num::NonZeroU64, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use partywall_core::{
    hub::store::HubStore,
    store::{Secrets, SessionStore},
};
use partywall_store_memory::MemoryStore;
use partywall_store_postgres::{NewerSchema, SqlStore};
use serde::Deserialize;

use crate::{
    files::data_folder,
    setting::{Node, SettingError},
};

#[derive(Clone)]
pub(crate) enum Location {
    Memory,
    Sqlite(PathBuf),
    Postgres(String),
}

#[derive(Deserialize)]
struct Section {
    url: Option<String>,
    lease_ttl_s: Option<NonZeroU64>,
}

/// Where the store is, and how long its leases last if that is set.
pub(crate) fn read(node: &Node) -> Result<(Location, Option<Duration>), SettingError> {
    let Section { url, lease_ttl_s } = node.read()?;
    let location = Location::read(&node.at("url"), url.as_deref().map(str::trim))?;
    Ok((location, lease_ttl_s.map(|seconds| Duration::from_secs(seconds.get()))))
}

impl Location {
    fn read(node: &Node, url: Option<&str>) -> Result<Self, SettingError> {
        let Some(url) = url else {
            let folder = data_folder().map_err(|error| node.error(error))?;
            return Ok(Self::Sqlite(folder.join("partywall.db")));
        };
        match url.split_once("://") {
            None if url == "memory" => Ok(Self::Memory),
            Some(("sqlite", path)) if !path.is_empty() => Ok(Self::Sqlite(node.resolve(path))),
            Some(("postgres" | "postgresql", _)) => {
                match partywall_store_postgres::check_url(url) {
                    Ok(()) => Ok(Self::Postgres(url.to_owned())),
                    Err(error) => Err(node.error(anyhow::Error::from(error).root_cause())),
                }
            }
            _ => Err(node.error("expected memory, sqlite://FILE or postgres://USER@HOST/DATABASE")),
        }
    }

    /// Returns at once: a database is reached and migrated in the background.
    pub(crate) fn open(&self) -> anyhow::Result<Store> {
        let store = match self {
            Self::Memory => return Ok(Store::new(Arc::new(MemoryStore::new()), None)),
            Self::Sqlite(path) => partywall_store_sqlite::open(path).map_err(anyhow::Error::from),
            Self::Postgres(url) => partywall_store_postgres::connect(url).map_err(Into::into),
        };
        let store = Arc::new(store.with_context(|| format!("store.url: cannot open {self}"))?);
        Ok(Store::new(store.clone(), Some(store)))
    }

    /// After a clean stop, people take a copy of SQLite's one file for a backup.
    pub(crate) async fn leave_whole(&self) {
        if let Self::Sqlite(path) = self
            && let Err(error) = partywall_store_sqlite::checkpoint(path).await
        {
            tracing::warn!(%error, "the latest commits are only in the store's -wal file");
        }
    }
}

/// Safe to print: a database's URL may hold a password, so it is left out.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memory (lost on exit)"),
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(_) => f.write_str("Postgres"),
        }
    }
}

/// One store, under each of its ports.
pub(crate) struct Store {
    pub(crate) sessions: Arc<dyn SessionStore>,
    pub(crate) hub: Arc<dyn HubStore>,
    pub(crate) secrets: Arc<dyn Secrets>,
    sql: Option<Arc<SqlStore>>,
}

impl Store {
    fn new(store: Arc<impl SessionStore + HubStore + Secrets>, sql: Option<Arc<SqlStore>>) -> Self {
        Self { sessions: store.clone(), hub: store.clone(), secrets: store, sql }
    }

    /// Waits until the store is migrated.
    pub(crate) async fn migrated(&self) -> Result<(), NewerSchema> {
        let Some(store) = &self.sql else { return Ok(()) };
        store.migrated().await
    }

    /// Returns only if the store turns out to belong to a later release.
    pub(crate) async fn refused(&self) -> NewerSchema {
        match self.migrated().await {
            Ok(()) => pending().await,
            Err(newer) => newer,
        }
    }
}
