//! Reads tasks together with their logs, in one statement so that the two agree.

use std::cmp::Reverse;

use partywall_core::{
    ambient::Timestamp,
    store::{Cursor, StoreError},
    task::{Event, TaskView},
};

use crate::database::{Dialect, Query, Row};

const IN_LOG: &str = "s.session = t.session AND s.turn BETWEEN t.first_turn AND t.turn
                      AND s.log_end > since AND s.first_turn = t.first_turn";

/// Which tasks to read.
pub(super) struct Wanted {
    /// A `WITH w` that has an id as `task`, a number for it as `n`, and where its log starts as `since`.
    pub(super) ids: Query,
    /// Whether the task with that id may be read.
    pub(super) is_hers: Query,
    pub(super) with_logs: bool,
    /// A larger task is only measured.
    pub(super) most_bytes: usize,
    /// One that has been written more often is not even that, since each write may have a segment.
    pub(super) most_writes: u64,
}

/// One task's rows: its record, unless that was not read, and then its segments in order.
pub(super) struct Unparsed<'a> {
    pub(super) n: usize,
    pub(super) place: Cursor,
    pub(super) size: usize,
    record: &'a Row,
    segments: Vec<&'a Row>,
}

impl Wanted {
    /// The record has a row of its own, since a join would repeat it beside each segment.
    pub(super) fn statement(self, dialect: &Dialect) -> Query {
        let mut size = Query::new("CAST(octet_length(record) AS bigint)");
        if self.with_logs {
            let log = "+ (SELECT coalesce(sum(octet_length(events)), 0) FROM segments AS s WHERE";
            size = size.push(log).push(IN_LOG).push(")");
        }
        let found = self.ids.push(
            ", found AS MATERIALIZED (
                SELECT n, since, session, first_turn, turn, status_at, id,
                    CASE WHEN octet_length(record) <= ? THEN record END AS record,
                    CASE WHEN revision <= ? THEN",
        );
        let found = found
            .bind(self.most_bytes)
            .bind(self.most_writes)
            .append(size)
            .push("END AS size FROM w");
        let tasks = found
            .look_up(dialect, ("tasks", "t"), "t.id = w.task")
            .push("WHERE")
            .append(self.is_hers.unindexed())
            .push(") SELECT n, status_at, id, CAST(-1 AS bigint), size, CASE WHEN size <= ? THEN record END FROM found")
            .bind(self.most_bytes);
        if !self.with_logs {
            return tasks;
        }
        tasks
            .push("UNION ALL SELECT n, status_at, id, log_end, size, events FROM found AS t")
            .look_up(dialect, ("segments", "s"), IN_LOG)
            .push("WHERE size <= ?")
            .bind(self.most_bytes)
    }
}

/// By number, and then latest status first. A database would copy each large value in order to sort it.
pub(super) fn group(rows: &[Row]) -> Result<Vec<Unparsed<'_>>, StoreError> {
    let order = |row: &Row| -> Result<(usize, Reverse<Cursor>, i64), StoreError> {
        let place = Cursor::new(Timestamp::from_micros(row.int(1)?), row.uuid(2)?);
        Ok((row.int(0)?, Reverse(place), row.int(3)?))
    };
    let mut rows =
        rows.iter().map(|row| Ok((order(row)?, row))).collect::<Result<Vec<_>, StoreError>>()?;
    rows.sort_unstable_by_key(|(order, _)| *order);
    let mut tasks: Vec<Unparsed> = Vec::new();
    for ((n, Reverse(place), log_end), row) in rows {
        match tasks.last_mut() {
            Some(task) if log_end >= 0 => task.segments.push(row),
            _ => {
                let size = row.maybe_int(4)?.unwrap_or_default();
                tasks.push(Unparsed { n, place, size, record: row, segments: Vec::new() });
            }
        }
    }
    Ok(tasks)
}

impl Unparsed<'_> {
    pub(super) fn is_whole(&self) -> bool {
        !matches!(self.record.maybe_text(5), Ok(None))
    }

    pub(super) fn parse(&self) -> Result<TaskView, StoreError> {
        let mut log = Vec::new();
        for segment in &self.segments {
            log.extend(segment.json::<Vec<Event>>(5)?);
        }
        Ok(TaskView::new(self.record.json(5)?, log))
    }
}
