//! How many tasks each owner has with each agent, kept so that a list need not count them.
//!
//! A transaction changes these rows last, and in the order of their keys.

use std::collections::BTreeMap;

use partywall_core::{
    identity::{Name, Principal},
    store::StoreError,
};

use super::reach::reached_by;
use crate::database::{Link, Query, Row};

/// An index has no room for three whole names, so actors that agree this far share a count.
const ACTOR_CHARS: usize = 100;

/// What a `DELETE FROM tasks` returns first, for [`subtract`].
pub(super) const COLUMNS: &str = "tenant, subject, agent, actor";

/// The key of the count that a task is in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Counted([String; 4]);

impl Counted {
    pub(super) fn new(owner: &Principal, agent: &str) -> Self {
        let actor = owner.actor().map_or("", Name::as_str);
        Self::of([owner.tenant().as_str(), owner.subject().as_str(), agent, actor])
    }

    fn of([tenant, subject, agent, actor]: [&str; 4]) -> Self {
        Self([
            tenant.into(),
            subject.into(),
            agent.into(),
            actor.chars().take(ACTOR_CHARS).collect(),
        ])
    }
}

/// An expression for how many unexpired tasks `caller` reaches, unless her count is shared.
pub(super) fn of(caller: &Principal, agent: &str) -> Option<Query> {
    if caller.actor().is_some_and(|actor| actor.as_str().chars().count() >= ACTOR_CHARS) {
        return None;
    }
    let hers = || reached_by(caller).push("AND agent = ?").bind(agent);
    let stored =
        Query::new("(SELECT CAST(coalesce(sum(tasks), 0) AS bigint) FROM task_counts WHERE");
    // The order steers the planner to the index that has it.
    let unswept =
        Query::new("(SELECT count(*) FROM (SELECT 1 FROM tasks WHERE").append(hers()).push(
            "AND coalesce(expires_at, -1) >= 0 AND coalesce(expires_at, -1) <= {now}
         ORDER BY coalesce(expires_at, -1)) AS expired)",
        );
    Some(stored.append(hers()).push(") -").append(unswept))
}

/// The statement that counts these new tasks, if there are any.
pub(super) fn add<'a>(tasks: impl Iterator<Item = &'a Counted>) -> Option<Query> {
    Some(by_key(tasks, 1)?.push(CHANGE))
}

/// Takes deleted tasks from their counts. One that reaches zero goes, since it has her name. So does one
/// whose last task has gone, which sets right any that a process of 0.1 or an operator's SQL has put out.
pub(super) async fn subtract(link: &mut Link, deleted: &[Row]) -> Result<(), StoreError> {
    let read =
        |row: &Row| Ok(Counted::of([row.text(0)?, row.text(1)?, row.text(2)?, row.text(3)?]));
    let deleted = deleted.iter().map(read).collect::<Result<Vec<_>, StoreError>>()?;
    let Some(changes) = by_key(deleted.iter(), -1) else { return Ok(()) };
    let row_id = link.dialect().row_id;
    let emptied = changes.clone().push("DELETE FROM task_counts WHERE").push(row_id);
    let emptied = emptied.push("IN (SELECT (SELECT").push(row_id).push(
        "FROM task_counts AS c WHERE c.tenant = w.tenant AND c.subject = w.subject
            AND c.agent = w.agent AND c.actor = w.actor AND (c.tasks <= 0 OR (
                SELECT status_at FROM tasks AS t
                WHERE t.tenant = w.tenant AND t.subject = w.subject AND t.agent = w.agent
                ORDER BY status_at DESC LIMIT 1) IS NULL)) FROM w)",
    );
    link.run(vec![changes.push(CHANGE), emptied]).await
}

const CHANGE: &str = "INSERT INTO task_counts SELECT * FROM w WHERE true
    ON CONFLICT (tenant, subject, agent, actor) DO UPDATE SET tasks = task_counts.tasks + excluded.tasks";

fn by_key<'a>(tasks: impl Iterator<Item = &'a Counted>, each: i64) -> Option<Query> {
    let mut sums = BTreeMap::<_, i64>::new();
    tasks.for_each(|key| *sums.entry(key).or_default() += each);
    let row = |(Counted(key), sum): (&Counted, i64)| {
        let [tenant, subject, agent, actor] = key.clone().map(Into::into);
        [tenant, subject, agent, actor, sum.into()]
    };
    Query::with_any_rows(
        "w (tenant, subject, agent, actor, tasks)",
        sums.into_iter().map(row).collect(),
    )
}
