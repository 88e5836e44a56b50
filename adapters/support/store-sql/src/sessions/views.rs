//! Reads tasks together with their logs, in one statement so that the two agree.

use std::cmp::Reverse;

use partywall_core::{
    Weigh,
    ambient::Timestamp,
    store::{Cursor, StoreError, TASK_PAGE_BYTES},
    task::{Event, Position, TaskView},
};
use uuid::Uuid;

use crate::database::{Query, Reader, Row};

/// A list's first statement reads only tasks up to this size, and measures the rest.
const SMALL_BYTES: usize = TASK_PAGE_BYTES / 128;

const LOG: &str =
    "segments AS s WHERE s.session = t.session AND s.turn BETWEEN t.first_turn AND t.turn
                   AND s.first_turn = t.first_turn";

/// One task's rows: its record, unless that was too large to read, and then its segments in order.
struct Unparsed<'a> {
    place: Cursor,
    size: usize,
    record: &'a Row,
    segments: Vec<&'a Row>,
}

/// The first task that `selection` picks, with its events after `since`. A selection is what follows
/// `WHERE` in a query of `tasks`.
pub(super) async fn one(
    reader: &Reader,
    selection: Query,
    since: Position,
) -> Result<Option<TaskView>, StoreError> {
    let rows = reader.read(statement(selection, since, false)).await?;
    group(&rows)?.first().map(Unparsed::parse).transpose()
}

/// As many as fit in a page of the first `limit` tasks that `selection` picks, latest status first,
/// and where the next page starts. `by_id` selects among the same tasks, and ends in `id`.
pub(super) async fn page(
    reader: &Reader,
    selection: Query,
    by_id: Query,
    since: Position,
    limit: usize,
) -> Result<(Vec<TaskView>, Option<Cursor>), StoreError> {
    let selection =
        selection.push("ORDER BY status_at DESC, id DESC LIMIT ?").bind(limit.saturating_add(1));
    let rows = reader.read(statement(selection, since, true)).await?;
    let (listed, mut size) = (group(&rows)?, 0);
    let fits = |task: &&Unparsed| {
        let has_room = size < TASK_PAGE_BYTES;
        size += task.size;
        has_room
    };
    let fitting = Vec::from_iter(listed.iter().take(limit).take_while(fits));
    let large =
        Vec::from_iter(fitting.iter().filter(|it| it.size > SMALL_BYTES).map(|it| it.place.id));
    let large = match large.is_empty() {
        true => None,
        false => Some(reader.read(statement(by_id.among(large), since, false)).await?),
    };
    let large = group(large.as_deref().unwrap_or_default())?;

    let (mut views, mut weight, mut passed) = (Vec::new(), 0, 0);
    while let Some(&task) = fitting.get(passed).filter(|_| weight < TASK_PAGE_BYTES) {
        passed += 1;
        // A large one whose status has changed meanwhile now belongs before this page.
        let whole = if task.size > SMALL_BYTES {
            large.iter().find(|it| it.place == task.place)
        } else {
            Some(task)
        };
        if let Some(view) = whole.map(Unparsed::parse).transpose()? {
            weight += view.weight();
            views.push(view);
        }
    }
    let last = listed[..passed].last().map(|last| last.place);
    Ok((views, last.filter(|_| passed < listed.len())))
}

/// The record has a row of its own, since a join would repeat it beside each segment.
fn statement(selection: Query, since: Position, is_measured: bool) -> Query {
    let size = match (is_measured, since) {
        (false, _) => Query::new("CAST(0 AS bigint)"),
        (true, Position::END) => Query::new("CAST(octet_length(record) AS bigint)"),
        (true, _) => {
            Query::new("octet_length(record) + (SELECT coalesce(sum(octet_length(events)), 0) FROM")
                .push(LOG)
                .push(")")
        }
    };
    let tasks = Query::new(
        "WITH t AS MATERIALIZED (
            SELECT session, first_turn, turn, status_at, id, size, CASE WHEN size <= ? THEN record END AS record
            FROM (SELECT *,",
    );
    let tasks = tasks
        .bind(SMALL_BYTES)
        .append(size)
        .push("AS size FROM tasks AS t WHERE")
        .append(selection)
        .push(
            ") AS measured)
        SELECT status_at, id, session, first_turn, CAST(-1 AS bigint), size, record FROM t",
        );
    if since == Position::END {
        return tasks;
    }
    let logs = tasks.push("UNION ALL SELECT status_at, id, t.session, t.first_turn, log_end, size, events FROM t CROSS JOIN");
    logs.push(LOG).push("AND t.record IS NOT NULL AND s.log_end > ?").bind(since.0)
}

/// Sorted here, because a database would copy each large value in order to sort it.
fn group(rows: &[Row]) -> Result<Vec<Unparsed<'_>>, StoreError> {
    let order = |row: &Row| -> Result<(Reverse<Cursor>, Uuid, i64, i64), StoreError> {
        let place = Cursor::new(Timestamp::from_micros(row.int(0)?), row.uuid(1)?);
        Ok((Reverse(place), row.uuid(2)?, row.int(3)?, row.int(4)?))
    };
    let mut rows =
        rows.iter().map(|row| Ok((order(row)?, row))).collect::<Result<Vec<_>, StoreError>>()?;
    rows.sort_unstable_by_key(|(order, _)| *order);
    let mut tasks: Vec<Unparsed> = Vec::new();
    for ((Reverse(place), _, _, log_end), row) in rows {
        match tasks.last_mut() {
            Some(task) if log_end >= 0 => task.segments.push(row),
            _ => {
                tasks.push(Unparsed { place, size: row.int(5)?, record: row, segments: Vec::new() })
            }
        }
    }
    Ok(tasks)
}

impl Unparsed<'_> {
    fn parse(&self) -> Result<TaskView, StoreError> {
        let mut log = Vec::new();
        for segment in &self.segments {
            log.extend(segment.json::<Vec<Event>>(6)?);
        }
        Ok(TaskView::new(self.record.json(6)?, log))
    }
}
