//! Writes are conditional, and logs are appended to.

use std::pin::pin;

use futures_util::future::join_all;
use partywall_core::{content::Content, store::Fingerprint};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::*;

on_every_store!(
    fields_that_a_later_release_stored_are_written_back,
    what_is_written_comes_back_exactly,
    a_log_is_read_from_a_position_and_a_history_by_turn,
    of_writers_who_saw_the_same_thing_exactly_one_wins,
    a_repeat_leaves_no_session_behind,
    a_deleted_sessions_id_is_free_and_inherits_nothing,
    a_session_that_has_moved_on_is_not_deleted,
    calls_that_are_dropped_halfway_leave_nothing_half_done,
);

async fn what_is_written_comes_back_exactly(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let nested = (0..126).fold(Value::Null, |inner, _| json!([inner]));
    let numbers = json!([u64::MAX, i64::MIN, 42, 0.1, 1e300, 9_007_199_254_740_993_u64]);
    let parts = vec![
        Part::text("\\u0000 ' \" ? $1 {now} % 🦀"),
        Part::new(Content::Data(json!({ "nested": nested, "numbers": numbers }))),
        Part::new(Content::Bytes((0..=255).collect())),
    ];
    let task = alice.commit(alice.opening("c", LEASED)).await;
    let write = Write::new(
        &alice.permit(),
        task,
        vec![Event::Message(Message::new("?", parts).into())],
        LEASED,
    );
    assert!(alice.applies(&write).await);

    let reopened = Client::new(storage, "alice").await;
    let stored = reopened.read(&write.task).await.unwrap();
    assert_eq!((&stored.task, &stored.log[2..]), (&write.task, &write.events[..]));
}

async fn a_log_is_read_from_a_position_and_a_history_by_turn(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let first = alice.commit(alice.opening("c", LEASED)).await;
    let session = alice.standing("c").await.session;
    let second = alice.commit(alice.saying(session, "queued", State::Submitted, LEASED)).await;
    let halfway = alice.commit(alice.appending(&first, "one ", LEASED)).await;
    let first = alice.commit(alice.appending(&halfway, "two", LEASED)).await;

    let since = async |position| {
        alice.store.task(&alice.scope, AGENT, first.id, position).await.unwrap().unwrap()
    };
    assert_eq!(since(Position::START).await.reply(), "one two");
    assert_eq!(since(halfway.log_end).await.reply(), "two");
    assert_eq!(since(Position::END).await, TaskView::new(first.clone(), Vec::new()));
    assert_eq!(alice.read(&second).await.unwrap().log.len(), 2);

    let turns =
        |history: Vec<(u64, Event)>| Vec::from_iter(history.into_iter().map(|(turn, _)| turn));
    assert_eq!(turns(alice.history(&first).await), [1, 1, 1, 1, 2, 2]);
    assert_eq!(
        turns(
            alice
                .store
                .history(&alice.scope, first.key.session, 1..2, Order::OldestFirst)
                .await
                .unwrap()
        ),
        [1; 4]
    );
    assert_eq!(alice.standing("c").await.places, [(&first).into(), (&second).into()]);

    alice.commit(alice.entering(&first, DONE, Timer::Never)).await;
    assert_eq!(alice.standing("c").await.places, [(&second).into()]);
}

async fn of_writers_who_saw_the_same_thing_exactly_one_wins(storage: &Storage) {
    let replicas = [Client::new(storage, "alice").await, Client::new(storage, "alice").await];
    let race = async |write: &dyn Fn(&Client) -> Write| {
        let writes =
            Vec::from_iter(replicas.iter().cycle().take(8).map(|client| (client, write(client))));
        let applied = join_all(writes.iter().map(|(client, write)| client.applies(write))).await;
        let mut winners = writes.into_iter().zip(applied).filter(|(_, applied)| *applied);
        let ((_, winner), _) = winners.next().expect("nobody won");
        assert!(winners.next().is_none(), "two won");
        winner.task
    };

    let task = race(&|client| client.opening("contested", LEASED)).await;
    let ended = race(&|client| client.entering(&task, State::Canceled, Timer::Never)).await;
    let session = replicas[0].standing("contested").await.session;
    race(&|client| client.saying(session.clone(), "next", State::Working, LEASED)).await;

    assert_eq!(replicas[1].read(&task).await.unwrap().task, ended);
    assert_eq!(replicas[1].history(&task).await.len(), 5, "a loser left events behind");
}

async fn a_repeat_leaves_no_session_behind(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let writes = ["a", "b", "c"].map(|context_id| {
        let mut write = alice.opening(context_id, LEASED);
        write.fingerprint = Some(Fingerprint([1; 32]));
        write
    });
    let applied = join_all(writes.iter().map(|write| alice.applies(write))).await;
    assert_eq!(applied.iter().filter(|applied| **applied).count(), 1);

    let first = alice.store.repeated(&alice.scope, Fingerprint([1; 32])).await.unwrap();
    for (write, applied) in writes.iter().zip(applied) {
        assert_eq!(alice.lookup(&write.task.context_id).await != Lookup::Free, applied);
        assert_eq!(first == Some(write.task.id), applied);
    }
}

async fn a_deleted_sessions_id_is_free_and_inherits_nothing(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let bob = alice.and("bob").await;
    let task = alice.commit(alice.opening("plans", LEASED)).await;
    alice.store.remember(&alice.permit(), task.key.session, &json!("remote"), None).await.unwrap();
    let mut refusal = bob.opening("plans", Timer::Never);
    assert!(!bob.applies(&refusal).await);
    refusal.claim = None;
    let refusal = bob.commit(refusal).await;

    let session = alice.standing("plans").await.session;
    assert!(alice.store.delete_session(&alice.permit(), &session, &alice.entry()).await.unwrap());
    assert!(alice.read(&task).await.is_none() && bob.read(&refusal).await.is_some());

    let successor = bob.new_session("plans");
    assert!(bob.store.open_session(&bob.permit(), &successor).await.unwrap());
    assert!(!alice.applies(&alice.appending(&task, "late", LEASED)).await);
    assert!(!alice.applies(&alice.saying(session, "late", State::Working, LEASED)).await);
    assert_eq!(bob.standing("plans").await, Standing::new(successor, Vec::new(), None));
}

async fn a_session_that_has_moved_on_is_not_deleted(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let task = alice.commit(alice.opening("c", LEASED)).await;
    let seen = alice.standing("c").await.session;
    alice.commit(alice.saying(seen.clone(), "more", State::Submitted, LEASED)).await;
    assert!(!alice.store.delete_session(&alice.permit(), &seen, &alice.entry()).await.unwrap());
    assert!(alice.read(&task).await.is_some());
}

async fn calls_that_are_dropped_halfway_leave_nothing_half_done(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let writes = Vec::from_iter((0..300).map(|number| alice.opening(&number.to_string(), LEASED)));
    for (number, write) in writes.iter().enumerate() {
        // Lists of many shapes, so that some are dropped while they are being prepared.
        let keys = vec![write.task.holding().unwrap(); number % 200 + 1];
        let mut calls = pin!(async {
            tokio::join!(
                alice.applies(write),
                alice.read(&write.task),
                alice.store.renew(&keys, HOUR)
            )
        });
        for _ in 0..number % 7 + 1 {
            if timeout(Duration::from_micros(100), &mut calls).await.is_ok() {
                break;
            }
        }
    }
    // Writes keep their order, so once this one is in, so are those that were taken.
    alice.commit(alice.opening("last", LEASED)).await;
    for write in &writes {
        let whole = alice.read(&write.task).await.map(|view| (view.task, view.log));
        let is_stored = alice.lookup(&write.task.context_id).await != Lookup::Free;
        assert_eq!(whole, is_stored.then(|| (write.task.clone(), write.events.clone())));
    }
}

async fn fields_that_a_later_release_stored_are_written_back(storage: &Storage) {
    let (alice, later) = (Client::new(storage, "alice").await, json!({ "deep": [u64::MAX, 0.1] }));
    let mut session = json!(alice.new_session("c"));
    session["later"] = later.clone();
    let mut write =
        alice.saying(serde_json::from_value(session).unwrap(), "one", State::Working, LEASED);
    write.task = with(&write.task, "later", later.clone());
    write.task = with(&write.task, "hooks", json!([{ "id": "h", "settings": {}, "later": later }]));
    let task = alice.read(&alice.commit(write).await).await.unwrap().task;

    alice.commit(alice.entering(&task, DONE, Timer::Never)).await;
    alice.commit(alice.saying(alice.standing("c").await.session, "two", DONE, Timer::Never)).await;
    let (task, session) =
        (json!(alice.read(&task).await.unwrap().task), json!(alice.standing("c").await.session));
    assert_eq!([&task["later"], &task["hooks"][0]["later"], &session["later"]], [&later; 3]);
}
