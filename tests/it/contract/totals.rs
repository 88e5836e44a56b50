//! A list's total, which the SQL stores keep and do not count.

use futures_util::future::join_all;
use partywall_core::{
    ambient::Timestamp,
    task::{Failure, Stage},
};
use sqlx::{Connection, PgConnection, query_scalar};

use super::*;
use crate::support::eventually;

on_every_store!(every_total_is_the_length_of_its_list_after_each_change);

const STAGES: [Stage; 5] =
    [Stage::Completed, Stage::Working, Stage::InputRequired, Stage::Failed, Stage::Canceled];

/// Every filter, on pages of `limit` tasks.
fn queries(limit: usize, midway: Timestamp) -> Vec<TaskQuery> {
    let mut queries = Vec::new();
    for context_id in [None, Some("0-0"), Some("none")] {
        for stage in [None].into_iter().chain(STAGES.map(Some)) {
            for since in [None, Some(Timestamp::from_micros(0)), Some(midway)] {
                let mut query = counted(limit);
                (query.context_id, query.stage, query.since) =
                    (context_id.map(Into::into), stage, since);
                queries.push(query);
            }
        }
    }
    queries
}

/// A page of none has no way to its total but the store's count.
async fn totals(clients: &[Client], midway: Timestamp) -> Vec<u64> {
    let mut unfiltered = Vec::new();
    for Client { store, scope, .. } in clients {
        for (none, all) in queries(0, midway).iter().zip(queries(99, midway)) {
            let listed = store.tasks(scope, AGENT, &all).await.unwrap().tasks.len() as u64;
            let total = store.tasks(scope, AGENT, none).await.unwrap().total;
            assert_eq!(total, Some(listed), "{:?} asks {none:?}", scope.principal());
        }
        unfiltered.extend(store.tasks(scope, AGENT, &counted(0)).await.unwrap().total);
    }
    unfiltered
}

async fn every_total_is_the_length_of_its_list_after_each_change(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    // The two long actors agree for as far as a count tells actors apart.
    let long = |end: &str| format!("{}{end} for alice", "é".repeat(100));
    let (mut clients, mut midway) = (vec![alice.clone()], alice.clock.now());
    for who in ["concierge for alice", &long(""), &long("x"), "bob", "alice@acme"] {
        clients.push(alice.and(who).await);
    }
    let kinds = [
        (DONE, Timer::Never),
        (DONE, Timer::Expiry(HOUR)),
        (DONE, EXPIRED),
        (State::Working, LEASED),
        (State::Asking(Default::default()), Timer::Expiry(HOUR)),
        (State::Failed(Failure::interrupted()), Timer::Never),
        (State::Canceled, EXPIRED),
    ];
    for (number, (state, timer)) in kinds.into_iter().enumerate() {
        midway = if number == 1 { alice.clock.now() } else { midway };
        for (index, client) in clients.iter().enumerate() {
            let write = client.opening(&format!("{index}-{number}"), LEASED);
            let task = client.commit(write.clone()).await;
            assert!(!client.applies(&write).await, "a repeat adds none");
            client.commit(client.entering(&task, state.clone(), timer)).await;
        }
    }
    assert_eq!(totals(&clients, midway).await, [20, 5, 5, 5, 5, 5]);

    alice.store.sweep_tasks().await.unwrap();
    let deleted = alice.standing("1-0").await.session;
    assert!(alice.store.delete_session(&alice.permit(), &deleted, &alice.entry()).await.unwrap());
    assert_eq!(totals(&clients, midway).await, [19, 4, 5, 5, 5, 5]);

    alice.store.erase(alice.scope.principal(), &alice.entry()).await.unwrap();
    alice.commit(alice.opening("0-0", LEASED)).await;
    assert_eq!(totals(&clients, midway).await, [1, 0, 0, 0, 5, 5]);
}

mod drift {
    use super::*;

    on_stores!([sqlite, postgres]: [a_count_that_was_put_out_fails_no_list_and_ends_with_her_last_task]);

    async fn a_count_that_was_put_out_fails_no_list_and_ends_with_her_last_task(storage: &Storage) {
        let alice = Client::new(storage, "alice").await;
        let total =
            async || alice.store.tasks(&alice.scope, AGENT, &counted(0)).await.unwrap().total;
        for (put_out, told) in
            [("UPDATE task_counts SET tasks = 9", 8), ("DELETE FROM task_counts", 0)]
        {
            alice.commit(alice.opening(&told.to_string(), EXPIRED)).await;
            storage.alter(put_out).await;
            assert_eq!(total().await, Some(told));
            alice.store.sweep_tasks().await.unwrap();
            assert_eq!(total().await, Some(0));
        }
        alice.commit(alice.opening("next", LEASED)).await;
        assert_eq!(total().await, Some(1));
    }
}

mod plans {
    use super::*;

    on_stores!([postgres]: [no_list_reads_all_her_tasks_whenever_it_was_planned]);

    const TASKS: usize = 2000;

    /// Each statement is planned while the tables are empty, once they are full, and once they are analysed.
    async fn no_list_reads_all_her_tasks_whenever_it_was_planned(storage: &Storage) {
        let mut database = PgConnection::connect(&storage.url()).await.unwrap();
        let no_analysis = "ALTER TABLE tasks SET (autovacuum_enabled = false)";
        let alice = Client::new(storage, "alice").await;
        sqlx::raw_sql(no_analysis).execute(&mut database).await.unwrap();
        list_in_every_way(&alice, alice.clock.now()).await;
        let write = |number| {
            alice.commit(alice.saying(
                alice.new_session(&format!("0-{number}")),
                "x",
                DONE,
                Timer::Expiry(HOUR),
            ))
        };
        let lately = join_all((0..TASKS).map(write)).await[TASKS - 2].status.at;
        list_in_every_way(&alice, lately).await;
        drop(alice);
        list_in_every_way(&Client::new(storage, "alice").await, lately).await;
        sqlx::raw_sql("ANALYZE").execute(&mut database).await.unwrap();
        list_in_every_way(&Client::new(storage, "alice").await, lately).await;

        // A connection reports what it has read when it closes.
        let others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()";
        let count = async |sql: &'static str| -> i64 {
            let mut database = PgConnection::connect(&storage.url()).await.unwrap();
            query_scalar(sql).fetch_one(&mut database).await.unwrap()
        };
        eventually(async || count(others).await == 2).await;
        let read = count(
            "SELECT ((SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
                   + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables))::bigint",
        );
        let read = usize::try_from(read.await).unwrap();
        assert!((1..TASKS).contains(&read), "{read} rows were read");
    }

    async fn list_in_every_way(client: &Client, lately: Timestamp) {
        client.lookup("0-0").await;
        for mut query in queries(1, lately) {
            query.with_logs = true;
            for view in client.store.tasks(&client.scope, AGENT, &query).await.unwrap().tasks {
                assert_eq!(client.read(&view.task).await, Some(view));
            }
        }
    }
}
