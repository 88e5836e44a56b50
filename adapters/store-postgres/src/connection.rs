//! Runs the store's statements through sqlx.

use futures_util::future::BoxFuture;
use partywall_core::BoxError;
use partywall_store_sql::{Argument, Columns, Connection, Fault, Param, Query, Row};
use sqlx::{
    Arguments, AssertSqlSafe, Connection as _, Executor, PgConnection, Row as _,
    postgres::{PgArguments, PgRow},
};
use uuid::Uuid;

const NOW: &str = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint";

/// Lost connections, deadlocks, exhausted resources, shutdowns, and a primary turned standby.
const TRANSIENT: [&str; 6] = ["08", "40", "53", "57", "25006", "25P03"];
const DISK_FULL: &str = "53100";

pub(crate) struct Open(pub(crate) PgConnection);

impl Connection for Open {
    fn fetch(&mut self, query: Query) -> BoxFuture<'_, Result<Vec<Row>, Fault>> {
        let ((sql, given), mut arguments) = (query.with_arrays(NOW), PgArguments::default());
        let bound = given.into_iter().try_for_each(|argument| bind(&mut arguments, argument));
        Box::pin(async {
            bound.map_err(Fault::Refused)?;
            let rows = self.0.fetch_all(sqlx::query_with(AssertSqlSafe(sql), arguments)).await;
            Ok(rows.map_err(fault)?.into_iter().map(|row| Row::new(Values(row))).collect())
        })
    }

    fn script(&mut self, sql: String) -> BoxFuture<'_, Result<(), Fault>> {
        let done = self.0.execute(sqlx::raw_sql(AssertSqlSafe(sql)));
        Box::pin(async { done.await.map(drop).map_err(fault) })
    }

    fn shrink(&mut self) {
        self.0.shrink_buffers();
    }
}

fn bind(arguments: &mut PgArguments, argument: Argument) -> Result<(), BoxError> {
    macro_rules! add {
        ($($kind:ident),+) => {
            match argument {
                $(Argument::Value(Param::$kind(value)) => arguments.add(value),)+
                Argument::Array(values) => match values.first().ok_or("an empty array has no type")? {$(
                    Param::$kind(_) => {
                        let values = values.into_iter().map(|value| match value {
                            Param::$kind(value) => Ok(value),
                            _ => Err("an array holds values of two types"),
                        });
                        arguments.add(values.collect::<Result<Vec<_>, _>>()?)
                    }
                )+},
            }
        };
    }
    add!(Int, Text, Bytes, Uuid)
}

fn fault(error: sqlx::Error) -> Fault {
    let kind = match error.as_database_error().and_then(|error| error.code()).as_deref() {
        Some(DISK_FULL) => Fault::Full,
        Some(code) if TRANSIENT.iter().any(|class| code.starts_with(class)) => Fault::Away,
        None if matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_)) => Fault::Away,
        _ => Fault::Refused,
    };
    kind(error.into())
}

struct Values(PgRow);

impl Columns for Values {
    fn int(&self, index: usize) -> Result<Option<i64>, BoxError> {
        Ok(self.0.try_get(index)?)
    }

    fn text(&self, index: usize) -> Result<Option<&str>, BoxError> {
        Ok(self.0.try_get(index)?)
    }

    fn uuid(&self, index: usize) -> Result<Uuid, BoxError> {
        Ok(self.0.try_get(index)?)
    }
}
