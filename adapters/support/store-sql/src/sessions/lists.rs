//! Pages of tasks, and their totals. Each filter has an index, or finds its tasks through their session.

use partywall_core::{
    Weigh,
    identity::Principal,
    store::{StoreError, TASK_PAGE_BYTES, TaskPage, TaskQuery},
    task::{Position, Stage},
};

use super::{
    below, counts,
    reach::visible_to,
    views::{self, Unparsed, Wanted},
};
use crate::database::{Dialect, Query, Reader};

/// A list's first statement reads only tasks up to this size, and measures the rest.
const SMALL_BYTES: usize = TASK_PAGE_BYTES / 128;

// A planner matches a partial index only to its literal condition.
const UNDER_WAY: &str = "AND lease_until IS NOT NULL";
const WAITING: &str = "AND state = 'input-required'";
const UNSUCCESSFUL: &str = "AND state IN ('failed', 'canceled', 'rejected')";

pub(super) struct List<'a> {
    pub(super) dialect: &'static Dialect,
    pub(super) caller: &'a Principal,
    pub(super) agent: &'a str,
    pub(super) query: &'a TaskQuery,
}

impl List<'_> {
    pub(super) async fn read(&self, reader: &Reader) -> Result<TaskPage, StoreError> {
        let (mut page, query) = (self.page(reader).await?, self.query);
        page.total = match query.with_total {
            false => None,
            true if page.next.or(query.after).is_none() && query.limit > 0 => {
                Some(page.tasks.len() as u64)
            }
            true => {
                let total = reader.read(Query::new("SELECT").append(self.total())).await?;
                // Never below zero, even if rows were added or deleted behind the counts' back.
                let total = total.first().map(|row| row.int::<i64>(0)).transpose()?;
                total.map(|total| u64::try_from(total).unwrap_or_default())
            }
        };
        Ok(page)
    }

    /// As many of the first `limit` tasks as fit, latest status first.
    async fn page(&self, reader: &Reader) -> Result<TaskPage, StoreError> {
        let TaskQuery { after, limit, with_logs, .. } = *self.query;
        let since = if with_logs { Position::START } else { Position::END };
        let read = |ids, most_bytes| {
            let wanted =
                Wanted { ids, is_hers: self.hers(), with_logs, most_bytes, most_writes: u64::MAX };
            reader.read(wanted.statement(self.dialect))
        };
        let first =
            Query::new("WITH w (n, task, since) AS (SELECT CAST(0 AS bigint), id, ?").bind(since.0);
        let first = below(first.append(self.matching()), "AND (status_at, id) < (?, ?)", after)
            .push("ORDER BY status_at DESC, id DESC LIMIT ?)")
            .bind(limit.saturating_add(1));
        let rows = read(first, SMALL_BYTES).await?;
        let (listed, mut size) = (views::group(&rows)?, 0);
        let fits = |task: &&Unparsed| {
            let has_room = size < TASK_PAGE_BYTES;
            size += task.size;
            has_room
        };
        let fitting = Vec::from_iter(listed.iter().take(limit).take_while(fits));
        let large = fitting.iter().filter(|it| !it.is_whole());
        let large = large.map(|it| [0_u64.into(), it.place.id.into(), since.0.into()]).collect();
        let large = match Query::with_any_rows("w (n, task, since)", large) {
            Some(ids) => Some(read(ids, usize::MAX).await?),
            None => None,
        };
        let large = views::group(large.as_deref().unwrap_or_default())?;

        let (mut views, mut weight, mut passed) = (Vec::new(), 0, 0);
        while let Some(&task) = fitting.get(passed).filter(|_| weight < TASK_PAGE_BYTES) {
            passed += 1;
            // A large one whose status has changed meanwhile now belongs before this page.
            let whole = if task.is_whole() {
                Some(task)
            } else {
                large.iter().find(|it| it.place == task.place)
            };
            if let Some(view) = whole.map(Unparsed::parse).transpose()? {
                weight += view.weight();
                views.push(view);
            }
        }
        let last = listed[..passed].last().map(|last| last.place);
        Ok(TaskPage::new(views, None, last.filter(|_| passed < listed.len())))
    }

    /// Most tasks are completed, so those are counted as all less the others.
    fn total(&self) -> Query {
        let count = |tasks| Query::new("(SELECT count(*)").append(tasks).push(")");
        let hers = |condition| Query::new("FROM tasks WHERE").append(self.hers()).push(condition);
        let TaskQuery { context_id, stage, since, .. } = self.query;
        let (counted, all) = (count(self.matching()), counts::of(self.caller, self.agent));
        let kept = match (all, context_id, stage) {
            (Some(all), None, None) => all,
            (Some(all), None, Some(Stage::Completed)) => {
                // The order steers the planner to her own leases.
                let running = Query::new("FROM (SELECT 1").append(hers(UNDER_WAY)).push(
                    "AND state IN ('submitted', 'working', 'auth-required') ORDER BY status_at) AS running",
                );
                let others = [running, hers(WAITING), hers(UNSUCCESSFUL)].map(count);
                others.into_iter().fold(all, |rest, others| rest.push("-").append(others))
            }
            _ => return counted,
        };
        let Some(since) = since else { return kept };
        let oldest = Query::new("CASE WHEN (SELECT status_at")
            .append(hers("ORDER BY status_at LIMIT 1) < ? THEN"));
        oldest.bind(*since).append(counted).push("ELSE").append(kept).push("END")
    }

    /// The `FROM` and `WHERE` of all that match.
    fn matching(&self) -> Query {
        let TaskQuery { context_id, stage, since, .. } = self.query;
        let (context_id, index) = (context_id.as_deref(), index_of(*stage));
        let filters = (self.hers().push(index))
            .push_some("AND state = ?", stage.filter(|_| index != WAITING).map(Stage::as_str))
            .push_some("AND status_at >= ?", *since)
            .push_some("AND context_id = ?", context_id);
        let Some(context_id) = context_id.filter(|_| index.is_empty()) else {
            return Query::new("FROM tasks WHERE").append(filters);
        };
        // A refusal names a context, but is in no session.
        let keys = Query::new(
            "FROM (SELECT key FROM sessions WHERE tenant || '' = ? AND context_id = ?
                   UNION SELECT session FROM tasks WHERE first_turn = 0 AND context_id = ? AND subject = ?) AS named",
        );
        let keys = keys
            .bind(self.caller.tenant())
            .bind(context_id)
            .bind(context_id)
            .bind(self.caller.subject());
        keys.look_up(self.dialect, ("tasks", "t"), "t.session = named.key")
            .push("WHERE")
            .append(filters.unindexed())
    }

    fn hers(&self) -> Query {
        visible_to(self.caller).push("AND agent = ?").bind(self.agent)
    }
}

/// The condition of the index that has the tasks at this stage, if one does.
fn index_of(stage: Option<Stage>) -> &'static str {
    match stage {
        Some(Stage::InputRequired) => WAITING,
        Some(Stage::Submitted | Stage::Working | Stage::AuthRequired) => UNDER_WAY,
        Some(Stage::Failed | Stage::Canceled | Stage::Rejected) => UNSUCCESSFUL,
        _ => "",
    }
}
