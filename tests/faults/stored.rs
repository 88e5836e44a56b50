//! What is really in the database, read past the replicas.

use std::{collections::HashMap, time::Duration};

use partywall_core::{
    store::{SessionStore, TaskQuery},
    task::{Event, Stage, TaskId, TaskView},
};
use serde_json::Value;
use sqlx::{Connection, PgConnection};
use tokio::time::{Instant, sleep};

use crate::{
    checker::NOTE,
    cluster::Cluster,
    support::{PATIENCE, people::scope},
    traffic::USERS,
};

#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub(crate) tasks: Vec<StoredTask>,
    /// The channel's notes, in log order.
    pub(crate) log: Vec<StoredNote>,
    /// How often the model was asked each marker.
    pub(crate) runs: HashMap<String, usize>,
    pub(crate) open_transactions: i64,
}

#[derive(Clone)]
pub(crate) struct StoredTask {
    pub(crate) id: TaskId,
    pub(crate) marker: String,
    /// Every ending in its log.
    pub(crate) endings: Vec<Stage>,
    pub(crate) reply: String,
    pub(crate) take_ups: usize,
}

#[derive(Clone)]
pub(crate) struct StoredNote {
    pub(crate) id: String,
    pub(crate) sender: String,
}

impl Stored {
    /// Gives recovery its time first. What is still unfinished then is for the checker to report.
    pub(crate) async fn once_quiet(cluster: &Cluster) -> Self {
        let mut database = PgConnection::connect(cluster.database.as_str()).await.unwrap();
        let (give_up, leased) =
            (Instant::now() + PATIENCE, "SELECT count(*) FROM tasks WHERE lease_until IS NOT NULL");
        while count(&mut database, leased).await > 0 && Instant::now() < give_up {
            sleep(Duration::from_millis(200)).await;
        }
        let records = sqlx::query_scalar("SELECT record FROM hub_envelopes ORDER BY place");
        let records: Vec<String> = records.fetch_all(&mut database).await.unwrap();
        let envelopes = records.iter().map(|record| serde_json::from_str::<Value>(record).unwrap());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let notes = envelopes.filter(|envelope| envelope["event_type"] == NOTE);
        let log = notes
            .map(|it| StoredNote { id: text(&it["envelope_id"]), sender: text(&it["sender_id"]) });

        // Sweeps open transactions all the time; one that was left open is there at every look.
        let open = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND state LIKE 'idle in transaction%'";
        let mut open_transactions = i64::MAX;
        for _ in 0..5 {
            open_transactions = open_transactions.min(count(&mut database, open).await);
            sleep(Duration::from_millis(50)).await;
        }
        Self {
            tasks: tasks(cluster).await,
            log: log.collect(),
            runs: cluster.model.asked(),
            open_transactions,
        }
    }
}

async fn count(database: &mut PgConnection, sql: &'static str) -> i64 {
    sqlx::query_scalar(sql).fetch_one(database).await.unwrap()
}

async fn tasks(cluster: &Cluster) -> Vec<StoredTask> {
    let store = partywall_store_postgres::connect(cluster.database.as_str()).unwrap();
    store.migrated().await.unwrap();
    let mut tasks = Vec::new();
    for user in USERS {
        let (scope, mut query) = (scope(user).await, TaskQuery::first(1000));
        query.with_logs = true;
        loop {
            let page = store.tasks(&scope, "model", &query).await.unwrap();
            tasks.extend(page.tasks.iter().map(summarise));
            query.after = page.next;
            if page.next.is_none() {
                break;
            }
        }
    }
    tasks
}

fn summarise(view: &TaskView) -> StoredTask {
    let Event::Message(message) = &view.log[0] else {
        unreachable!("a log opens with its message")
    };
    let endings = view.log.iter().filter_map(Event::state).filter(|state| state.has_ended());
    let endings = endings.map(|state| state.stage()).collect();
    StoredTask {
        id: view.task.id,
        marker: message.text(),
        endings,
        reply: view.reply().into_owned(),
        take_ups: view.log.iter().filter(|event| matches!(event, Event::Withdrawn(_))).count(),
    }
}
