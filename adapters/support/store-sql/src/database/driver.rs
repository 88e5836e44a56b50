//! Hides which sqlx driver is underneath, so that everything above is written once.

use futures_util::future::BoxFuture;
use sqlx::{
    Arguments, AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Pool,
    Type, error::BoxDynError, pool::PoolConnection,
};
use uuid::Uuid;

use super::{
    query::{Argument, Query},
    values::{Columns, Param, Row},
};

type Outcome<'a, T> = BoxFuture<'a, sqlx::Result<T>>;
type BindArray<DB> = fn(&mut <DB as Database>::Arguments, Vec<Param>) -> Result<(), BoxDynError>;

/// A pool of connections, whatever its driver.
pub trait Connector: Send + Sync + 'static {
    fn acquire(&self) -> Outcome<'_, Box<dyn Connection>>;
}

pub trait Connection: Send {
    /// `now` is the engine's expression for its clock.
    fn fetch(&mut self, query: Query, now: &str) -> Outcome<'_, Vec<Row>>;

    /// Runs statements that have no parameters, in one round trip.
    fn script(&mut self, sql: String) -> Outcome<'_, ()>;

    /// Closes the connection when it is dropped, so that nobody else is given it.
    fn discard(&mut self);
}

/// A sqlx pool, or a connection from it, and how it takes many values.
#[doc(hidden)]
pub struct Driver<DB: Database, T = Pool<DB>> {
    held: T,
    arrays: Option<BindArray<DB>>,
}

impl<DB: Database> Driver<DB> {
    /// For an engine whose parameters are `?`, each for one value.
    pub fn new(pool: Pool<DB>) -> Self {
        Self { held: pool, arrays: None }
    }

    /// For an engine whose parameters are numbered, and may be arrays.
    pub fn with_arrays(pool: Pool<DB>) -> Self
    where
        for<'q> Vec<Option<i64>>: Encode<'q, DB> + Type<DB>,
        for<'q> Vec<Option<String>>: Encode<'q, DB> + Type<DB>,
        for<'q> Vec<Option<Vec<u8>>>: Encode<'q, DB> + Type<DB>,
        for<'q> Vec<Option<Uuid>>: Encode<'q, DB> + Type<DB>,
    {
        let bind: BindArray<DB> = |arguments, values| {
            macro_rules! add {
                ($($kind:ident),+) => {
                    match values.first().ok_or("an empty array has no type")? {$(
                        Param::$kind(_) => {
                            let values = values.into_iter().map(|value| match value {
                                Param::$kind(value) => Ok(value),
                                _ => Err("an array holds values of two types"),
                            });
                            arguments.add(values.collect::<Result<Vec<_>, _>>()?)
                        }
                    )+}
                };
            }
            add!(Int, Text, Bytes, Uuid)
        };
        Self { held: pool, arrays: Some(bind) }
    }
}

impl<DB: Database> Connector for Driver<DB>
where
    Driver<DB, PoolConnection<DB>>: Connection,
{
    fn acquire(&self) -> Outcome<'_, Box<dyn Connection>> {
        Box::pin(async {
            let connection = Driver { held: self.held.acquire().await?, arrays: self.arrays };
            Ok(Box::new(connection) as Box<dyn Connection>)
        })
    }
}

impl<DB: Database> Connection for Driver<DB, PoolConnection<DB>>
where
    DB::Arguments: IntoArguments<DB>,
    DB::Row: Columns,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'q> Option<i64>: Encode<'q, DB> + Type<DB>,
    for<'q> Option<String>: Encode<'q, DB> + Type<DB>,
    for<'q> Option<Vec<u8>>: Encode<'q, DB> + Type<DB>,
    for<'q> Option<Uuid>: Encode<'q, DB> + Type<DB>,
{
    fn fetch(&mut self, query: Query, now: &str) -> Outcome<'_, Vec<Row>> {
        let (sql, given) =
            if self.arrays.is_some() { query.with_arrays(now) } else { query.spelled_out(now) };
        let mut arguments = DB::Arguments::default();
        let bound = given.into_iter().try_for_each(|argument| match argument {
            Argument::Value(Param::Int(value)) => arguments.add(value),
            Argument::Value(Param::Text(value)) => arguments.add(value),
            Argument::Value(Param::Bytes(value)) => arguments.add(value),
            Argument::Value(Param::Uuid(value)) => arguments.add(value),
            Argument::Array(values) => {
                self.arrays.ok_or("it has no arrays")?(&mut arguments, values)
            }
        });
        let statement = sqlx::query_with(AssertSqlSafe(sql), arguments);
        let rows =
            bound.map(|()| (&mut *self.held).fetch_all(statement)).map_err(sqlx::Error::Encode);
        Box::pin(async { Ok(rows?.await?.into_iter().map(|row| Row(Box::new(row))).collect()) })
    }

    fn script(&mut self, sql: String) -> Outcome<'_, ()> {
        let done = (&mut *self.held).execute(sqlx::raw_sql(AssertSqlSafe(sql)));
        Box::pin(async { done.await.map(drop) })
    }

    fn discard(&mut self) {
        self.held.close_on_drop();
    }
}

impl<R: sqlx::Row> Columns for R
where
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r str: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> Uuid: Decode<'r, R::Database> + Type<R::Database>,
{
    fn int(&self, index: usize) -> sqlx::Result<Option<i64>> {
        self.try_get(index)
    }

    fn text(&self, index: usize) -> sqlx::Result<Option<&str>> {
        self.try_get(index)
    }

    fn uuid(&self, index: usize) -> sqlx::Result<Uuid> {
        self.try_get(index)
    }
}
