//! What operators see and do. No statement here reads a task's record or its log.

use partywall_core::{
    access::Mandate,
    ambient::Timestamp,
    async_trait,
    audit::Entry,
    store::{Days, Grouping, Oversight, Selection, StoreError, UsageKey, Work},
    task::{Stage, TaskId},
    usage::{Day, Spend},
};

use super::{
    accounts::hold_person,
    rows::{self, SUMS},
};
use crate::{
    SqlStore,
    database::{By, Query, Row},
    sessions::below,
};

const UNFINISHED: [Stage; 4] =
    [Stage::Submitted, Stage::Working, Stage::InputRequired, Stage::AuthRequired];

#[async_trait]
impl Oversight for SqlStore {
    async fn work(
        &self,
        mandate: &Mandate,
        id: Option<TaskId>,
        selection: &Selection,
    ) -> Result<Vec<Work>, StoreError> {
        // Each half has a partial index. A question holds no lease.
        let half = |condition| {
            Query::new("SELECT subject, actor, agent, state, id, coalesce(started_at, status_at) AS at FROM tasks WHERE")
                .append(selected(mandate, selection))
                .push(condition)
        };
        let all = Query::new("SELECT * FROM (")
            .append(half("AND lease_until IS NOT NULL UNION"))
            .append(half(
                "AND state = 'input-required' AND (expires_at IS NULL OR expires_at > {now})",
            ))
            .push(") AS unfinished WHERE true")
            .push_some("AND id = ?", id.map(|id| id.0));
        let read = |row: &Row| {
            let state = row.text(3)?;
            Ok(Work {
                id: TaskId(row.uuid(4)?),
                owner: row.owner(mandate.tenant(), 0)?,
                agent: row.text(2)?.into(),
                stage: UNFINISHED
                    .into_iter()
                    .find(|it| it.as_str() == state)
                    .unwrap_or(Stage::Working),
                started_at: Timestamp::from_micros(row.int(5)?),
            })
        };
        self.database.read(by(mandate), page(all, selection)).await?.iter().map(read).collect()
    }

    async fn usage(
        &self,
        mandate: &Mandate,
        grouping: Grouping,
        days: Days,
    ) -> Result<Vec<(UsageKey, Spend)>, StoreError> {
        let column = match grouping {
            Grouping::Subject => "subject",
            Grouping::Group => "group_names",
            Grouping::Agent => "agent",
            Grouping::Day => "day",
        };
        let sums = Query::new("SELECT").push(column).push(",").push(SUMS).push("FROM usage WHERE");
        let sums = sums
            .append(in_tenant(mandate))
            .append(rows::on_days(days))
            .push("GROUP BY")
            .push(column);
        let read = |row: &Row| {
            let key = match grouping {
                Grouping::Subject | Grouping::Agent => UsageKey::Name(row.text(0)?.into()),
                Grouping::Group => UsageKey::Groups(row.json(0)?),
                Grouping::Day => UsageKey::Day(Day(row.int(0)?)),
            };
            Ok((key, rows::spend(row, 1)?))
        };
        self.database.read(by(mandate), sums).await?.iter().map(read).collect()
    }

    async fn audit(
        &self,
        mandate: &Mandate,
        selection: &Selection,
    ) -> Result<Vec<Entry>, StoreError> {
        let all = Query::new(
            "SELECT subject, actor, by_subject, by_actor, at, id, deed FROM audit WHERE",
        );
        let read = |row: &Row| {
            Ok(Entry {
                id: row.uuid(5)?,
                at: Timestamp::from_micros(row.int(4)?),
                owner: row.owner(mandate.tenant(), 0)?,
                by: row.maybe_text(2)?.map(|_| row.owner(mandate.tenant(), 2)).transpose()?,
                deed: row.json(6)?,
            })
        };
        let entries = page(all.append(selected(mandate, selection)), selection);
        self.database.read(by(mandate), entries).await?.iter().map(read).collect()
    }

    async fn set_suspended(
        &self,
        mandate: &Mandate,
        is_suspended: bool,
        entry: &Entry,
    ) -> Result<(), StoreError> {
        let person = entry.owner.person().with_tenant(mandate.tenant().clone());
        let known = hold_person(&person);
        let change = Query::new("UPDATE people SET suspended_at = ?, suspended_by = ? WHERE")
            .bind(is_suspended.then_some(entry.at))
            .bind(is_suspended.then_some(mandate.operator().subject()))
            .append(rows::of_person(&person))
            .push(if is_suspended {
                "AND suspended_at IS NULL"
            } else {
                "AND suspended_at IS NOT NULL"
            })
            .push("RETURNING 1");
        let entry = rows::audit([rows::entry(entry)?]);
        let changing = self.database.transact(by(mandate), |link| {
            Box::pin(async move {
                link.fetch(known).await?;
                let has_changed = !link.fetch(change).await?.is_empty();
                link.run(Vec::from_iter(entry.filter(|_| has_changed))).await
            })
        });
        changing.await
    }
}

fn by(mandate: &Mandate) -> By<'_> {
    By::Subject(mandate.operator())
}

/// The condition that a mandate covers a row. Every query gets it from here.
fn in_tenant(mandate: &Mandate) -> Query {
    Query::new("tenant = ?").bind(mandate.tenant())
}

fn selected(mandate: &Mandate, selection: &Selection) -> Query {
    in_tenant(mandate).push_some("AND subject = ?", selection.subject.as_ref())
}

fn page(all: Query, selection: &Selection) -> Query {
    below(all, "AND (at, id) < (?, ?)", selection.after)
        .push("ORDER BY at DESC, id DESC LIMIT ?")
        .bind(selection.limit)
}
