//! A connection on a thread of its own, which hands over each statement's rows at once.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use partywall_core::BoxError;
use partywall_store_sql::{Columns, Connection, Connector, Fault, Param, Query, Row};
use rusqlite::{
    ErrorCode, OpenFlags, params_from_iter,
    types::{ToSqlOutput, Value, ValueRef},
};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

/// How many steps a statement takes between looks at whether it is still wanted.
const STEPS: i32 = 10_000;

/// A statement is prepared once for each number of rows that it is given.
const STATEMENTS: usize = 512;

/// How long to wait for another process's write lock.
pub(crate) const PATIENCE: Duration = Duration::from_secs(4);

/// A file, and the settings of each connection to it.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) pragmas: &'static str,
}

type Job = Box<dyn FnOnce(&rusqlite::Connection) + Send>;

struct Open(mpsc::Sender<Job>);

/// It never makes the file.
pub(crate) fn existing(path: &Path, patience: Duration) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(patience).map(|()| connection)
}

impl Connector for File {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, BoxError>> {
        let (jobs, mut queued) = mpsc::channel::<Job>(1);
        let (opened, outcome) = oneshot::channel::<rusqlite::Result<()>>();
        let (path, pragmas, held) = (self.path.clone(), self.pragmas, jobs.downgrade());
        let open = move || {
            let mut connection = existing(&path, PATIENCE)?;
            connection.set_prepared_statement_cache_capacity(STATEMENTS);
            connection.progress_handler(STEPS, Some(move || held.strong_count() == 0))?;
            connection.execute_batch(pragmas).map(|()| connection)
        };
        let serve = move || match open() {
            Err(error) => _ = opened.send(Err(error)),
            Ok(connection) => {
                _ = opened.send(Ok(()));
                while let Some(job) = queued.blocking_recv() {
                    job(&connection);
                }
            }
        };
        Box::pin(async {
            thread::Builder::new().name("sqlite".into()).spawn(serve)?;
            outcome.await??;
            Ok(Box::new(Open(jobs)) as _)
        })
    }
}

impl Open {
    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<'static, Result<T, Fault>> {
        let (reply, outcome) = oneshot::channel();
        _ = self.0.try_send(Box::new(move |connection| _ = reply.send(job(connection))));
        Box::pin(async { outcome.await.map_err(|gone| Fault::Away(gone.into()))?.map_err(fault) })
    }
}

impl Connection for Open {
    fn fetch(&mut self, query: Query) -> BoxFuture<'_, Result<Vec<Row>, Fault>> {
        self.run(|connection| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let (sql, params) = query.spelled_out(now);
            let mut statement = connection.prepare_cached(&sql)?;
            let width = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                let values = (0..width).map(|index| row.get(index));
                Ok(Row::new(Values(values.collect::<rusqlite::Result<_>>()?)))
            };
            let params = params.iter().map(value).map(ToSqlOutput::Borrowed);
            statement.query_map(params_from_iter(params), read)?.collect()
        })
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, Result<(), Fault>> {
        self.run(move |connection| connection.execute_batch(&sql))
    }
}

fn value(param: &Param) -> ValueRef<'_> {
    match param {
        Param::Int(Some(int)) => ValueRef::Integer(*int),
        Param::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
        Param::Bytes(Some(bytes)) => ValueRef::Blob(bytes),
        Param::Uuid(Some(id)) => ValueRef::Blob(id.as_bytes()),
        _ => ValueRef::Null,
    }
}

fn fault(error: rusqlite::Error) -> Fault {
    use ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, ReadOnly, SystemIoFailure};
    let kind = match error.sqlite_error_code() {
        Some(DiskFull) => Fault::Full,
        Some(DatabaseBusy | DatabaseLocked | ReadOnly | SystemIoFailure) => Fault::Away,
        _ => Fault::Refused,
    };
    kind(error.into())
}

struct Values(Vec<Value>);

impl Values {
    fn at(&self, index: usize) -> Result<&Value, BoxError> {
        Ok(self.0.get(index).ok_or("there is no such column")?)
    }
}

impl Columns for Values {
    fn int(&self, index: usize) -> Result<Option<i64>, BoxError> {
        Ok(ValueRef::from(self.at(index)?).as_i64_or_null()?)
    }

    fn text(&self, index: usize) -> Result<Option<&str>, BoxError> {
        match self.at(index)? {
            Value::Text(text) => Ok(Some(text)),
            Value::Null => Ok(None),
            _ => Err("a column is not text".into()),
        }
    }

    fn uuid(&self, index: usize) -> Result<Uuid, BoxError> {
        Ok(Uuid::from_slice(ValueRef::from(self.at(index)?).as_blob()?)?)
    }
}
