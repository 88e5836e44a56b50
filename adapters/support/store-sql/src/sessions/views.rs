//! Reads tasks together with their logs, in one statement so that the two agree.

use partywall_core::{
    store::StoreError,
    task::{Event, Position, TaskView},
};

use crate::database::{Database, Query};

/// The tasks that `selection` picks, latest status first, each with its events after `since`.
/// The selection is what follows `WHERE` in a query of `tasks`.
pub(super) async fn read(
    database: &Database,
    selection: Query,
    since: Position,
) -> Result<Vec<TaskView>, StoreError> {
    let query = Query::new(
        "SELECT t.session, t.first_turn, t.record, s.events FROM (SELECT * FROM tasks WHERE",
    )
    .append(selection)
    .push(
        ") AS t LEFT JOIN segments AS s
               ON s.session = t.session AND s.turn BETWEEN t.first_turn AND t.turn
              AND s.first_turn = t.first_turn AND s.log_end > ?
             ORDER BY t.status_at DESC, t.id DESC, t.session, s.log_end",
    )
    .bind(since.0);
    let mut views: Vec<TaskView> = Vec::new();
    for row in database.read(query).await? {
        let key = (row.uuid(0)?, row.int(1)?);
        let events: Vec<Event> = row.maybe_json(3)?.unwrap_or_default();
        match views.last_mut() {
            Some(view) if (view.task.key.session.0, view.task.key.first_turn) == key => {
                view.log.extend(events);
            }
            _ => views.push(TaskView::new(row.json(2)?, events)),
        }
    }
    Ok(views)
}
