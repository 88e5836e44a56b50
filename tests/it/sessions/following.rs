//! Readers get everything once, wherever they are and whenever they come.

use partywall_core::task::{Hook, Position};

use super::*;

on_every_store!(
    a_subscriber_on_any_replica_gets_the_reply_so_far_and_then_the_rest,
    resuming_from_any_position_gives_exactly_the_rest,
    a_hook_set_elsewhere_does_not_disturb_the_run,
);

async fn a_subscriber_on_any_replica_gets_the_reply_so_far_and_then_the_rest(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let (near, far) =
        (here.caller("concierge for alice").await, there.caller("concierge for alice").await);
    let id = send(&near, "go").await.view.task.id;
    let turn = here.agent.turn().await;
    turn.say("so far").unwrap();
    assert_eq!(near.subscribe(id).await.unwrap().view.reply(), "so far");
    assert!(matches!(here.caller("alice").await.subscribe(id).await, Err(Error::TaskNotFound)));

    // The last chunk before a pause is stored unprompted.
    eventually(async || far.task(id).await.unwrap().reply() == "so far").await;
    let subscribers = [near.subscribe(id).await.unwrap(), far.subscribe(id).await.unwrap()];
    turn.reply(", and\0the rest");
    for subscriber in subscribers {
        assert_eq!(subscriber.view.reply(), "so far");
        assert_eq!(rest(subscriber.feed).await, (", and\u{fffd}the rest".into(), DONE));
    }
    assert!(matches!(far.subscribe(id).await, Err(Error::Ended)));
}

async fn resuming_from_any_position_gives_exactly_the_rest(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let Accepted { view, mut feed, .. } = send(&here.caller("alice").await, "go").await;
    let (turn, chunks) = (here.agent.turn().await, ["é", "tu", "🦀", "!"]);
    let mut positions = vec![view.task.log_end];
    for chunk in chunks {
        turn.say(chunk).unwrap();
        positions.push(soon(feed.next()).await.unwrap().unwrap().position);
    }
    let far = there.caller("alice").await;
    let (_, early) = far.resume(view.task.id, positions[3]).await.unwrap();
    turn.end(Ending::DONE);
    assert_eq!(rest(early).await, ("!".into(), DONE));

    for (seen, position) in positions.into_iter().enumerate() {
        let (_, feed) = far.resume(view.task.id, position).await.unwrap();
        assert_eq!(rest(feed).await, (chunks[seen..].concat(), DONE));
    }
    let (_, mut finished) = far.resume(view.task.id, Position::END).await.unwrap();
    assert_eq!(finished.next().await.unwrap(), None);
}

async fn a_hook_set_elsewhere_does_not_disturb_the_run(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let accepted = send(&here.caller("alice").await, "go").await;
    let (id, far, turn) =
        (accepted.view.task.id, there.caller("alice").await, here.agent.turn().await);
    for number in 0..11 {
        turn.say(number.to_string()).unwrap();
        let set = far.set_hook(id, Hook::new(number.to_string(), Default::default())).await;
        assert_eq!(set.is_ok(), number < 10);
    }
    turn.end(Ending::DONE);
    assert_eq!(rest(accepted.feed).await, ("012345678910".into(), DONE));
    assert_eq!(far.task(id).await.unwrap().reply(), "012345678910");
    assert_eq!(far.hooks(id).await.unwrap().len(), 10);
}

#[tokio::test]
async fn replies_larger_than_her_memory_all_arrive_and_dense_data_is_no_large_reply() {
    let (agent, store) = (Puppet::new(), Storage::memory().await.open().await.sessions());
    let sessions =
        Sessions::builder(store).memory(partywall_core::quota::Memory::per_subject(1 << 20));
    let alice = sessions
        .agent("puppet", agent.clone())
        .start()
        .caller(&scope("alice").await, "puppet")
        .unwrap();
    let mut waiting = tokio::task::JoinSet::new();
    for _ in 0..3 {
        waiting.spawn(settled(alice.submit(saying("hi").in_context(None)).await.unwrap()));
    }
    for _ in 0..3 {
        let turn = agent.turn().await;
        turn.emit(Output::Note(vec![serde_json::json!({ "i": 1 }); 50_000].into())).unwrap();
        turn.reply(&"x".repeat(2 << 20));
    }
    for view in waiting.join_all().await {
        assert_eq!((view.state(), view.reply().len()), (&DONE, 2 << 20));
    }
}
