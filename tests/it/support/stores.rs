//! A fresh store of each kind, and the macros that run a case on them.

use std::{env, sync::Arc};

use partywall_core::store::SessionStore;
use partywall_store_memory::MemoryStore;
use partywall_store_postgres::SqlStore;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;
use url::Url;
use uuid::Uuid;

use super::soon;

/// Runs each `async fn case(&Storage)` on the stores named, as `<store>::<case>`.
macro_rules! on_stores {
    ([$($store:ident),+]: $cases:tt) => { $(on_stores!(@store $store $cases);)+ };
    (@store postgres $cases:tt) => {
        on_stores!(@module postgres, ignore = "needs Postgres: run `cargo xtask test-matrix`", $cases);
    };
    (@store $store:ident $cases:tt) => { on_stores!(@module $store, cfg(test), $cases); };
    (@module $store:ident, $attribute:meta, [$($case:ident),+ $(,)?]) => {
        mod $store { $(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[$attribute]
            async fn $case() {
                let storage = crate::support::stores::Storage::$store().await;
                super::$case(&storage).await;
                storage.remove().await;
            }
        )+ }
    };
}

macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => { on_stores!([memory, sqlite, postgres]: [$($case),+]); };
}

/// An empty place to keep things, which can be opened any number of times.
pub(crate) enum Storage {
    Memory(Arc<MemoryStore>),
    Sqlite(TempDir),
    Postgres(Url),
}

/// One process's view of a [`Storage`].
pub(crate) enum Opened {
    Memory(Arc<MemoryStore>),
    Sql(Arc<SqlStore>),
}

impl Opened {
    pub(crate) fn sessions(&self) -> Arc<dyn SessionStore> {
        match self {
            Self::Memory(store) => store.clone(),
            Self::Sql(store) => store.clone(),
        }
    }
}

impl Storage {
    pub(crate) async fn memory() -> Self {
        Self::Memory(Arc::default())
    }

    pub(crate) async fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(crate) async fn postgres() -> Self {
        Self::Postgres(create_database().await)
    }

    /// The value for `store.url`.
    pub(crate) fn url(&self) -> String {
        match self {
            Self::Memory(_) => "memory".into(),
            Self::Sqlite(folder) => format!("sqlite://{}/partywall.db", folder.path().display()),
            Self::Postgres(url) => url.to_string(),
        }
    }

    /// Opens it as one more replica would.
    pub(crate) async fn open(&self) -> Opened {
        let store = match self {
            Self::Memory(store) => return Opened::Memory(store.clone()),
            Self::Sqlite(folder) => {
                partywall_store_sqlite::open(folder.path().join("partywall.db")).unwrap()
            }
            Self::Postgres(url) => partywall_store_postgres::connect(url.as_str()).unwrap(),
        };
        soon(store.migrated()).await.unwrap();
        Opened::Sql(Arc::new(store))
    }

    /// Runs SQL behind the store's back.
    pub(crate) async fn alter(&self, statement: &str) {
        if let Self::Postgres(url) = self {
            return execute(url, statement.into()).await;
        }
        let mut file = SqliteConnection::connect(&self.url()).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut file).await.unwrap();
    }

    /// Not a destructor, so that a failed case leaves its database to be looked at.
    pub(crate) async fn remove(self) {
        if let Self::Postgres(url) = self {
            execute(&admin_url(), format!("DROP DATABASE {} WITH (FORCE)", &url.path()[1..])).await;
        }
    }
}

pub(crate) async fn create_database() -> Url {
    let (mut url, name) = (admin_url(), format!("partywall_test_{}", Uuid::new_v4().simple()));
    execute(&url, format!("CREATE DATABASE {name}")).await;
    url.set_path(&name);
    url
}

pub(crate) fn admin_url() -> Url {
    env::var("DATABASE_URL").expect("DATABASE_URL must name a Postgres server").parse().unwrap()
}

pub(crate) async fn execute(database: &Url, statement: String) {
    let mut connection = PgConnection::connect(database.as_str()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
}
