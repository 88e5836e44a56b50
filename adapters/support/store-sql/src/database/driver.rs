//! Hides which sqlx driver is underneath, so that everything above is written once.

use futures_util::future::BoxFuture;
use partywall_core::BoxError;
use sqlx::{
    Arguments, AssertSqlSafe, ColumnIndex, Connection as _, Database, Decode, Encode, Executor,
    IntoArguments, Type, error::BoxDynError,
};
use uuid::Uuid;

use super::{
    query::{Argument, Query},
    values::{Columns, Param, Row},
};

type Outcome<'a, T> = BoxFuture<'a, sqlx::Result<T>>;
type BindArray<DB> = fn(&mut <DB as Database>::Arguments, Vec<Param>) -> Result<(), BoxDynError>;

/// Opens connections, whatever their driver.
#[doc(hidden)]
pub trait Connector: Send + Sync + 'static {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, BoxError>>;
}

/// Dropping it closes it, and stops any statement that it is running.
#[doc(hidden)]
pub trait Connection: Send {
    /// `now` is the engine's expression for its clock.
    fn fetch(&mut self, query: Query, now: &str) -> Outcome<'_, Vec<Row>>;

    /// Runs statements that have no parameters, in one round trip.
    fn script(&mut self, sql: String) -> Outcome<'_, ()>;

    /// Frees the buffers that a large value made grow.
    fn shrink(&mut self);
}

/// A sqlx connection, and how it takes many values.
#[doc(hidden)]
pub struct Driver<DB: Database> {
    _on_close: Box<dyn Send>,
    held: DB::Connection,
    arrays: Option<BindArray<DB>>,
}

impl<DB: Database> Driver<DB> {
    /// For an engine whose parameters are `?`, each for one value. `on_close` is dropped with it.
    pub fn new(held: DB::Connection, on_close: impl Send + 'static) -> Self {
        Self { _on_close: Box::new(on_close), held, arrays: None }
    }

    /// For an engine whose parameters are numbered, and may be arrays.
    pub fn with_arrays(held: DB::Connection) -> Self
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
        Self { arrays: Some(bind), ..Self::new(held, ()) }
    }
}

impl<DB: Database> Connection for Driver<DB>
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
            bound.map(|()| (&mut self.held).fetch_all(statement)).map_err(sqlx::Error::Encode);
        Box::pin(async { Ok(rows?.await?.into_iter().map(|row| Row(Box::new(row))).collect()) })
    }

    fn script(&mut self, sql: String) -> Outcome<'_, ()> {
        let done = (&mut self.held).execute(sqlx::raw_sql(AssertSqlSafe(sql)));
        Box::pin(async { done.await.map(drop) })
    }

    fn shrink(&mut self) {
        self.held.shrink_buffers();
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
