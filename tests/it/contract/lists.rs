//! Lists: one order over every owner within reach, a page at a time.

use partywall_core::{
    ambient::Timestamp,
    store::{SessionQuery, TASK_PAGE_BYTES},
    task::{Failure, Stage},
};

use super::*;

on_every_store!(
    a_walk_meets_each_task_once_even_as_they_change,
    filters_narrow_the_page_and_the_total,
    a_refusal_is_listed_under_the_context_that_it_names_for_its_sender_alone,
    a_page_ends_at_a_size_and_always_has_a_task,
    history_comes_in_whole_turns_from_either_end,
    sessions_come_latest_activity_first,
    deleting_a_session_leaves_the_others_listed_on_one_last_page,
);

async fn listed(client: &Client, query: &TaskQuery) -> (Vec<TaskId>, u64) {
    let page = client.store.tasks(&client.scope, AGENT, query).await.unwrap();
    (page.tasks.iter().map(|view| view.task.id).collect(), page.total.unwrap())
}

async fn a_walk_meets_each_task_once_even_as_they_change(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let mut tasks = Vec::new();
    for (number, who) in
        (0..9).zip(["alice", "concierge for alice", "billing for alice"].iter().cycle())
    {
        let client = alice.and(who).await;
        let mut write = client.opening(&number.to_string(), LEASED);
        // Shared times, so that the id has to break ties.
        write.task.status.at = Timestamp::from_micros(number / 4);
        tasks.push(client.commit(write).await);
    }
    tasks.sort_by_key(|task| std::cmp::Reverse((task.status.at, task.id)));

    let (mut query, mut met) = (counted(2), Vec::new());
    loop {
        let page = alice.store.tasks(&alice.scope, AGENT, &query).await.unwrap();
        assert_eq!(page.total, Some(9));
        met.extend(page.tasks.iter().map(|view| view.task.clone()));
        // The task that the cursor was taken from moves to the front.
        alice.commit(alice.entering(met.last().unwrap(), DONE, Timer::Never)).await;
        query.after = page.next;
        if page.next.is_none() {
            break;
        }
    }
    assert_eq!(met, tasks);
}

async fn filters_narrow_the_page_and_the_total(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let old = alice.commit(alice.opening("a", LEASED)).await;
    let done = alice
        .commit(alice.saying(alice.standing("a").await.session, "x", DONE, Timer::Never))
        .await;
    let new = alice.commit(alice.opening("b", LEASED)).await;
    let query = |narrow: &dyn Fn(&mut TaskQuery)| {
        let mut query = counted(1);
        narrow(&mut query);
        query
    };

    assert_eq!(listed(&alice, &query(&|_| ())).await, (vec![new.id], 3));
    assert_eq!(
        listed(&alice, &query(&|q| q.context_id = Some("a".into()))).await,
        (vec![done.id], 2)
    );
    assert_eq!(listed(&alice, &query(&|q| q.context_id = Some("%".into()))).await, (vec![], 0));
    assert_eq!(
        listed(&alice, &query(&|q| q.stage = Some(Stage::Completed))).await,
        (vec![done.id], 1)
    );
    assert_eq!(
        listed(&alice, &query(&|q| q.since = Some(done.status.at))).await,
        (vec![new.id], 2)
    );
    assert_eq!(
        listed(&alice, &query(&|q| q.after = Some((&done).into()))).await,
        (vec![old.id], 3)
    );

    for (with_logs, events) in [(false, 0), (true, 2)] {
        let page =
            alice.store.tasks(&alice.scope, AGENT, &query(&|q| q.with_logs = with_logs)).await;
        assert_eq!(page.unwrap().tasks[0].log.len(), events);
    }
    assert_eq!(
        alice.store.tasks(&alice.scope, "other", &query(&|_| ())).await.unwrap().total,
        Some(0)
    );
}

async fn a_refusal_is_listed_under_the_context_that_it_names_for_its_sender_alone(
    storage: &Storage,
) {
    let alice = Client::new(storage, "alice").await;
    let (bob, hers) = (alice.and("bob").await, alice.commit(alice.opening("c", LEASED)).await);
    let born = Status::new(State::Submitted, bob.clock.now());
    let task = Task::new(
        TaskId(Uuid::new_v4()),
        bob.scope.principal().clone(),
        &bob.new_session("c"),
        born,
    );
    let his =
        bob.commit(bob.entering(&task, State::Failed(Failure::interrupted()), Timer::Never)).await;

    let mut query = counted(9);
    query.context_id = Some("c".into());
    assert_eq!(listed(&alice, &query).await, (vec![hers.id], 1));
    assert_eq!(listed(&bob, &query).await, (vec![his.id], 1));
    assert_eq!(listed(&alice.and("bob@acme").await, &query).await, (vec![], 0));
}

async fn a_page_ends_at_a_size_and_always_has_a_task(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    for (context_id, bytes) in
        [("a", 9), ("b", 9), ("c", TASK_PAGE_BYTES + 1), ("d", TASK_PAGE_BYTES + 1)]
    {
        let text = "x".repeat(bytes);
        alice.commit(alice.saying(alice.new_session(context_id), &text, DONE, Timer::Never)).await;
    }
    for (with_logs, expected) in [(true, &["d", "c", "ba"][..]), (false, &["dcba"])] {
        let (mut query, mut pages) = (TaskQuery::first(9), Vec::new());
        query.with_logs = with_logs;
        while pages.is_empty() || query.after.is_some() {
            let page = alice.store.tasks(&alice.scope, AGENT, &query).await.unwrap();
            pages.push(String::from_iter(page.tasks.iter().map(|view| &*view.task.context_id)));
            query.after = page.next;
        }
        assert_eq!(pages, expected);
    }
}

async fn history_comes_in_whole_turns_from_either_end(storage: &Storage) {
    let (alice, large) = (Client::new(storage, "alice").await, "x".repeat(1 << 20));
    let first =
        alice.commit(alice.saying(alice.new_session("c"), &large, State::Working, LEASED)).await;
    alice.commit(alice.appending(&first, "more", LEASED)).await;
    alice.commit(alice.saying(alice.standing("c").await.session, &large, DONE, Timer::Never)).await;
    for (order, expected) in [(Order::OldestFirst, &[1, 1, 1][..]), (Order::NewestFirst, &[2, 2])] {
        let page = alice.store.history(&alice.scope, first.key.session, 0..9, order).await.unwrap();
        assert_eq!(Vec::from_iter(page.into_iter().map(|(turn, _)| turn)), expected);
    }
}

async fn sessions_come_latest_activity_first(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let concierge = alice.and("concierge for alice").await;
    alice.commit(alice.opening("revived", LEASED)).await;
    concierge.commit(concierge.opening("delegated", LEASED)).await;
    let mut labelled = alice.new_session("labelled");
    labelled.cwd = "C:\\work".into();
    assert!(alice.store.open_session(&alice.permit(), &labelled).await.unwrap());
    assert!(
        !alice.store.open_session(&alice.permit(), &alice.new_session("labelled")).await.unwrap()
    );
    alice
        .commit(alice.saying(alice.standing("revived").await.session, "x", DONE, Timer::Never))
        .await;

    let mut query = SessionQuery::first(2);
    let first = alice.store.sessions(&alice.scope, AGENT, &query).await.unwrap();
    query.after = first.next;
    let second = alice.store.sessions(&alice.scope, AGENT, &query).await.unwrap();
    let ids =
        first.sessions.iter().chain(&second.sessions).map(|session| session.context_id.as_str());
    assert_eq!(
        (Vec::from_iter(ids), second.next),
        (vec!["revived", "labelled", "delegated"], None)
    );

    (query.after, query.cwd) = (None, Some(labelled.cwd.clone()));
    assert_eq!(
        alice.store.sessions(&alice.scope, AGENT, &query).await.unwrap().sessions,
        [labelled]
    );
    assert_eq!(alice.store.sessions(&alice.scope, "other", &query).await.unwrap().sessions, []);
}

async fn deleting_a_session_leaves_the_others_listed_on_one_last_page(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let kept = alice.commit(alice.opening("kept", LEASED)).await;
    alice.commit(alice.opening("deleted", LEASED)).await;
    let deleted = alice.standing("deleted").await.session;
    assert!(alice.store.delete_session(&alice.permit(), &deleted, &alice.entry()).await.unwrap());

    let page = alice.store.sessions(&alice.scope, AGENT, &SessionQuery::first(1)).await.unwrap();
    assert_eq!((page.sessions, page.next), (vec![alice.standing("kept").await.session], None));
    let page = alice.store.tasks(&alice.scope, AGENT, &TaskQuery::first(1)).await.unwrap();
    assert_eq!((page.tasks[0].task.id, page.next), (kept.id, None));
}
