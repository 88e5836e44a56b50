//! Statements, and how each engine is given one that covers many rows.

use std::time::Duration;

use super::{Dialect, Param};

/// SQL with `?` for each parameter and `{now}` for the database's clock, in microseconds.
///
/// The text can only be made of literals, so nothing from outside ever becomes SQL.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Query {
    sql: String,
    slots: Vec<Slot>,
}

/// What a `?` stands for.
#[derive(Clone)]
enum Slot {
    Value(Param),
    Among(Vec<Param>),
    /// Rows of this many values, one after another.
    Rows(usize, Vec<Param>),
}

/// What is sent for one placeholder.
#[doc(hidden)]
pub enum Argument {
    Value(Param),
    /// Values of one type.
    Array(Vec<Param>),
}

impl Query {
    pub(crate) fn new(sql: &'static str) -> Self {
        Self::default().push(sql)
    }

    /// Starts a statement with `WITH name (columns) AS (these rows)`. There must be a row.
    ///
    /// A table that is joined to them also says `column {is_key}`: that the column has one of the
    /// values of their first. A plan that Postgres made while the table was empty would otherwise
    /// go on reading all of it.
    pub(crate) fn with_rows<const N: usize>(
        name_and_columns: &'static str,
        rows: impl IntoIterator<Item = [Param; N]>,
    ) -> Self {
        let rows = Slot::Rows(N, rows.into_iter().flatten().collect());
        Self::new("WITH").push(name_and_columns).push("AS (?)").fill(rows)
    }

    /// The same, if there is a row.
    pub(crate) fn with_any_rows<const N: usize>(
        name_and_columns: &'static str,
        rows: Vec<[Param; N]>,
    ) -> Option<Self> {
        (!rows.is_empty()).then(|| Self::with_rows(name_and_columns, rows))
    }

    pub(crate) fn push(mut self, sql: &'static str) -> Self {
        self.sql.extend([sql, " "]);
        self
    }

    pub(crate) fn append(mut self, other: Self) -> Self {
        self.sql.push_str(&other.sql);
        self.slots.extend(other.slots);
        self
    }

    /// Gives the next `?` its value.
    pub(crate) fn bind(self, value: impl Into<Param>) -> Self {
        self.fill(Slot::Value(value.into()))
    }

    /// Adds a clause with one `?` if there is a value for it.
    pub(crate) fn push_some(self, sql: &'static str, value: Option<impl Into<Param>>) -> Self {
        match value {
            Some(value) => self.push(sql).bind(value),
            None => self,
        }
    }

    /// Adds one row, as `(?, ?, …)`. There must be a value.
    pub(crate) fn row(mut self, values: impl IntoIterator<Item = Param>) -> Self {
        for (index, value) in values.into_iter().enumerate() {
            self = self.push(if index == 0 { "(?" } else { ",?" }).bind(value);
        }
        self.push(")")
    }

    /// Adds that what comes before is one of these values. There must be one.
    pub(crate) fn among(self, values: impl IntoIterator<Item = impl Into<Param>>) -> Self {
        self.push("?").fill(Slot::Among(values.into_iter().map(Into::into).collect()))
    }

    /// Joins, to each row so far, the rows of `table` that one of its indexes finds by `key`.
    pub(crate) fn look_up(
        self,
        dialect: &Dialect,
        (table, alias): (&'static str, &'static str),
        key: &'static str,
    ) -> Self {
        let pieces: &[_] = match dialect.needs_lateral {
            true => {
                &["LATERAL (SELECT * FROM", table, "AS", alias, "WHERE", key, "OFFSET 0) AS", alias]
            }
            false => &[table, "AS", alias, "ON", key],
        };
        pieces.iter().copied().fold(self.push("CROSS JOIN"), Self::push)
    }

    /// This condition, in a form for which a planner considers no index.
    pub(crate) fn unindexed(self) -> Self {
        Self::new("coalesce(").append(self).push(", false)")
    }

    /// The length of its values.
    pub(super) fn bytes(&self) -> usize {
        let of = |slot: &Slot| match slot {
            Slot::Value(value) => value.bytes(),
            Slot::Among(values) | Slot::Rows(_, values) => values.iter().map(Param::bytes).sum(),
        };
        self.slots.iter().map(of).sum()
    }

    /// Writes that do not depend on each other, as the parts of one statement.
    pub(super) fn joined(writes: Vec<Self>) -> Self {
        let mut joined = Self::new("WITH");
        for (index, write) in writes.into_iter().enumerate() {
            joined.sql += &format!("{} part_{index} AS (", if index == 0 { "" } else { "," });
            joined = joined.append(write).push(")");
        }
        joined.push("SELECT WHERE false")
    }

    /// With a `?` for every value, `now` among them. That is the time since the epoch.
    pub fn spelled_out(self, now: Duration) -> (String, Vec<Param>) {
        let marks = |count| format!("({})", vec!["?"; count].join(","));
        let (mut params, mut given) = (Vec::new(), self.slots.into_iter());
        let slots = self.sql.split('?').flat_map(|piece| {
            piece.matches("{now}").map(|_| Slot::Value(now.into())).chain(given.next())
        });
        let timed = Self { slots: slots.collect(), sql: self.sql };
        let sql = timed.render("?", |slot, is_key| {
            *is_key = "NOTNULL".into();
            let (text, values) = match slot {
                Slot::Value(value) => ("?".into(), vec![value]),
                Slot::Among(values) => (format!("IN {}", marks(values.len())), values),
                Slot::Rows(width, values) => {
                    let rows = vec![marks(width); values.len() / width].join(",");
                    (format!("VALUES {rows}"), values)
                }
            };
            params.extend(values);
            text
        });
        (sql, params)
    }

    /// With numbered parameters, and an array for each column. The text is then the same for any
    /// number of rows, so the database prepares and plans it once.
    pub fn with_arrays(self, now: &str) -> (String, Vec<Argument>) {
        let mut arguments = Vec::new();
        let sql = self.render(now, |slot, is_key| {
            let mut mark = |argument| {
                arguments.push(argument);
                format!("${}", arguments.len())
            };
            match slot {
                Slot::Value(value) => mark(Argument::Value(value)),
                Slot::Among(values) => format!("= ANY({})", mark(Argument::Array(values))),
                Slot::Rows(width, values) => {
                    let mut columns = vec![Vec::new(); width];
                    for (at, value) in values.into_iter().enumerate() {
                        columns[at % width].push(value);
                    }
                    let marks = Vec::from_iter(columns.into_iter().map(Argument::Array).map(mark));
                    *is_key = format!("= ANY({})", marks[0]);
                    format!("SELECT * FROM unnest({})", marks.join(","))
                }
            }
        });
        (sql, arguments)
    }

    /// `spell` gives the text of a slot, and may set that of any `{is_key}` after it.
    fn render(self, now: &str, mut spell: impl FnMut(Slot, &mut String) -> String) -> String {
        let (mut sql, mut is_key) = (String::new(), String::new());
        let mut slots = self.slots.into_iter();
        for piece in self.sql.replace("{now}", now).split('?') {
            sql += &piece.replace("{is_key}", &is_key);
            sql.extend(slots.next().map(|slot| spell(slot, &mut is_key)));
        }
        sql
    }

    fn fill(mut self, slot: Slot) -> Self {
        self.slots.push(slot);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(rows: i64) -> Query {
        Query::with_rows("w (n, name)", (0..rows).map(|n| [n.into(), "x".into()]))
            .push("SELECT {now} FROM w WHERE k {is_key} AND name = ? AND n")
            .bind("x")
            .among(0..rows)
    }

    #[test]
    fn with_arrays_the_text_does_not_depend_on_the_number_of_rows() {
        let expected = "WITH w (n, name) AS (SELECT * FROM unnest($1,$2)) \
                        SELECT 7 FROM w WHERE k = ANY($1) AND name = $3 AND n = ANY($4) ";
        assert_eq!([1, 9].map(|rows| query(rows).with_arrays("7").0), [expected; 2]);
    }

    #[test]
    fn spelled_out_there_is_a_mark_for_each_value() {
        let (sql, arguments) = query(2).spelled_out(Duration::from_micros(7));
        let expected = "WITH w (n, name) AS (VALUES (?,?),(?,?)) \
                        SELECT ? FROM w WHERE k NOTNULL AND name = ? AND n IN (?,?) ";
        assert_eq!((&*sql, arguments.len()), (expected, 8));
        assert!(matches!(arguments[4], Param::Int(Some(7))));
    }
}
