//! Whatever a scope does not reach is as absent as what never existed.

use partywall_core::store::{Fingerprint, SessionQuery};

use super::*;

on_every_store!(
    reads_that_arrive_together_are_each_answered_for_their_own_caller,
    only_the_owner_and_the_person_read_anything,
    only_the_owner_and_the_person_change_anything,
    a_write_cannot_pass_off_a_stored_row_as_its_own,
    one_id_under_two_owners_is_two_tasks,
    the_longest_names_fit,
    erasing_a_person_takes_her_actors_and_nobody_else,
);

const OWNER: &str = "concierge for alice";
const INSIDERS: [&str; 2] = [OWNER, "alice"];
const STRANGERS: [&str; 12] = [
    "billing for alice",
    "Concierge for alice",
    "conc% for alice",
    "concierge for bob",
    "alice for bob",
    "concierge",
    "Alice",
    "alic",
    "alic_",
    "%",
    "alice@globex",
    "concierge for alice@globex",
];

fn everyone() -> impl Iterator<Item = (&'static str, bool)> {
    STRANGERS.map(|who| (who, false)).into_iter().chain(INSIDERS.map(|who| (who, true)))
}

async fn only_the_owner_and_the_person_read_anything(storage: &Storage) {
    let owner = Client::new(storage, OWNER).await;
    let mut write = owner.opening("plans", LEASED);
    write.fingerprint = Some(Fingerprint([7; 32]));
    let task = owner.commit(write).await;

    for (who, reaches) in everyone() {
        let reader = owner.and(who).await;
        let Client { store, scope, .. } = &reader;
        let tasks = store.tasks(scope, AGENT, &counted(9)).await.unwrap();
        let total = store.tasks(scope, AGENT, &counted(0)).await.unwrap();
        let sessions = store.sessions(scope, AGENT, &SessionQuery::first(9)).await.unwrap();
        let seen = [
            reader.read(&task).await.is_some(),
            store.repeated(scope, Fingerprint([7; 32])).await.unwrap().is_some(),
            !tasks.tasks.is_empty(),
            tasks.total.unwrap() > 0,
            total.total.unwrap() > 0,
            !sessions.sessions.is_empty(),
            !reader.history(&task).await.is_empty(),
        ];
        assert_eq!(seen, [reaches; 7], "{who}");
        match reader.lookup("plans").await {
            Lookup::Reached(_) => assert!(reaches, "{who}"),
            Lookup::Free => assert!(who.ends_with("@globex"), "{who}"),
            Lookup::Taken => assert!(!reaches && !who.ends_with("@globex"), "{who}"),
            other => panic!("{other:?}"),
        }
    }
    let elsewhere = owner.store.task(&owner.scope, "other", task.id, Position::START).await;
    assert_eq!(elsewhere.unwrap(), None);
}

async fn only_the_owner_and_the_person_change_anything(storage: &Storage) {
    let owner = Client::new(storage, OWNER).await;
    for (number, (who, reaches)) in everyone().enumerate() {
        let context_id = number.to_string();
        let task = owner.commit(owner.opening(&context_id, LEASED)).await;
        let session = async || owner.standing(&context_id).await.session;
        let writer = owner.and(who).await;
        let store = &writer.store;

        assert_eq!(
            store.remember(&writer.permit(), task.key.session, &json!(1), None).await.unwrap(),
            reaches
        );
        let changed = [
            owner.standing(&context_id).await.memo.is_some(),
            writer.applies(&writer.entering(&task, State::Canceled, Timer::Never)).await,
            writer.applies(&writer.saying(session().await, "mine", State::Working, LEASED)).await,
            store
                .delete_session(&writer.permit(), &session().await, &writer.entry())
                .await
                .unwrap(),
        ];
        assert_eq!(changed, [reaches; 4], "{who}");

        let in_anothers_name = owner.new_session(&format!("{number}-new"));
        assert_eq!(
            store.open_session(&writer.permit(), &in_anothers_name).await.unwrap(),
            who == OWNER,
            "{who}"
        );
    }
}

async fn a_write_cannot_pass_off_a_stored_row_as_its_own(storage: &Storage) {
    let owner = Client::new(storage, OWNER).await;
    let task = owner.commit(owner.opening("plans", LEASED)).await;
    let session = owner.standing("plans").await.session;
    for who in STRANGERS {
        let forger = owner.and(who).await;
        let (mut task, mut session) = (task.clone(), session.clone());
        (task.owner, session.owner) =
            (forger.scope.principal().clone(), forger.scope.principal().clone());
        assert!(!forger.applies(&forger.appending(&task, "forged", LEASED)).await, "{who}");
        assert!(
            !forger
                .store
                .delete_session(&forger.permit(), &session, &forger.entry())
                .await
                .unwrap(),
            "{who}"
        );
        assert!(
            !forger.applies(&forger.saying(session, "forged", State::Working, LEASED)).await,
            "{who}"
        );
    }
    assert!(owner.applies(&owner.appending(&task, "true", LEASED)).await);
}

async fn one_id_under_two_owners_is_two_tasks(storage: &Storage) {
    let first = Client::new(storage, OWNER).await;
    let task = first.commit(first.opening("first", LEASED)).await;
    for (number, who) in ["billing for alice", "bob"].into_iter().enumerate() {
        let second = first.and(who).await;
        let mut write = second.opening(&number.to_string(), LEASED);
        write.task.id = task.id;
        let namesake = second.commit(write).await;
        let namesake = second.commit(second.appending(&namesake, who, LEASED)).await;
        assert_eq!(second.read(&namesake).await.unwrap().reply(), who);
    }
    let untouched = first.read(&task).await.unwrap();
    assert_eq!((untouched.reply().into_owned(), untouched.task), (String::new(), task));
}

async fn the_longest_names_fit(storage: &Storage) {
    // Random, so that the database cannot make them fit by compressing them.
    let name = || String::from_iter((0..256).map(|_| rand::random_range('\u{10000}'..'\u{fffff}')));
    let client = Client::new(storage, &format!("{} for {}@{}", name(), name(), name())).await;
    let task = client.commit(client.opening(&"c".repeat(128), LEASED)).await;
    assert_eq!(client.read(&task).await.unwrap().task, task);
}

async fn erasing_a_person_takes_her_actors_and_nobody_else(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let mut made = Vec::new();
    for (number, who) in
        ["alice", OWNER, "alicex", "alice for bob", "alice@globex"].into_iter().enumerate()
    {
        let client = alice.and(who).await;
        let mut refusal = client.opening("refused", Timer::Never);
        refusal.claim = None;
        let tasks = [
            client.commit(client.opening(&number.to_string(), LEASED)).await,
            client.commit(refusal).await,
        ];
        made.push((client, tasks));
    }
    alice.store.erase(alice.scope.principal(), &alice.entry()).await.unwrap();
    for (number, (client, tasks)) in made.iter().enumerate() {
        let kept = [
            client.read(&tasks[0]).await.is_some(),
            client.read(&tasks[1]).await.is_some(),
            client.lookup(&number.to_string()).await != Lookup::Free,
        ];
        assert_eq!(kept, [number >= 2; 3], "{:?}", client.scope);
    }
}

/// The SQL stores answer these with one statement, but for a task that is large or often written.
async fn reads_that_arrive_together_are_each_answered_for_their_own_caller(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let mut owners = vec![alice.clone()];
    for who in ["concierge for alice", "billing for alice", "bob", "alice@acme"] {
        owners.push(alice.and(who).await);
    }
    let mut tasks = Vec::new();
    for (index, owner) in owners.iter().enumerate() {
        let (session, text) =
            (owner.new_session(&index.to_string()), "x".repeat(1 + index % 2 * 99_999));
        let mut task = owner.commit(owner.saying(session, &text, State::Working, LEASED)).await;
        let midway = task.log_end;
        for _ in 0..if index == 0 { 300 } else { 1 } {
            task = owner.commit(owner.appending(&task, "more", LEASED)).await;
        }
        tasks.push((owner.read(&task).await.unwrap(), midway));
    }

    let asks = owners.iter().flat_map(|caller| tasks.iter().map(move |task| (caller, task)));
    let ask = async |(caller, (whole, midway)): (&Client, &(TaskView, Position))| {
        let read = |agent, since| caller.store.task(&caller.scope, agent, whole.task.id, since);
        let (all, rest, elsewhere) = tokio::join!(
            read(AGENT, Position::START),
            read(AGENT, *midway),
            read("other", Position::START)
        );
        let hers = Some(whole).filter(|_| caller.scope.principal().reaches(&whole.task.owner));
        assert_eq!((all.unwrap().as_ref(), elsewhere.unwrap()), (hers, None));
        assert_eq!(rest.unwrap().as_ref().map(|rest| &rest.log[..]), hers.map(|it| &it.log[2..]));
        hers.is_some()
    };
    let answered = futures_util::future::join_all(asks.map(ask)).await;
    assert_eq!(answered.into_iter().filter(|was_found| *was_found).count(), 7);
}
