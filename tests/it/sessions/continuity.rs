//! Turns that outlive their process, and agents that are replaced under them.

use std::time::Duration;

use partywall_core::{
    agent::{Agent, Progress, ToolCall},
    identity::Gate,
};

use super::*;
use crate::support::people::{gate, principal};

on_every_store!(
    a_turn_goes_on_from_its_last_call_and_its_queue_follows,
    a_turn_is_handed_over_between_steps_and_its_reader_follows,
    a_barred_actors_turn_ends_without_running,
);

mod altered {
    use super::*;

    on_stores!([postgres]: [
        a_caller_who_waits_is_not_given_withdrawn_text,
        a_record_that_cannot_be_read_holds_up_no_other,
    ]);
}

impl Replica {
    async fn resuming(storage: &Storage, gate: Gate) -> Self {
        let agent = Puppet::resuming(true);
        let builder = Sessions::builder(storage.open().await.sessions()).gate(gate);
        Self { sessions: builder.agent("puppet", agent.clone()).start(), agent }
    }
}

async fn a_turn_goes_on_from_its_last_call_and_its_queue_follows(storage: &Storage) {
    let first = Replica::resuming(storage, gate()).await;
    let alice = first.caller("alice").await;
    let (running, queued) =
        (send(&alice, "pay").await.view.task.id, send(&alice, "next").await.view.task.id);
    let turn = first.agent.turn().await;
    turn.say("Paying. ").unwrap();
    turn.begin_call(&mut ToolCall::new("1", "pay")).await.unwrap();
    turn.say("Half a sent").unwrap();
    first.sessions.drain(Duration::ZERO).await;
    assert!(turn.goes_on_elsewhere() && turn.remember("late".into()).await.is_err());

    let second = Replica::resuming(storage, gate()).await;
    let turn = second.agent.turn().await;
    let [Output::Text(said), Output::ToolCall(call)] = &turn.resumption().unwrap().output[..]
    else {
        panic!("{:?}", turn.resumption())
    };
    assert_eq!((turn.task(), &**said, call.progress), (running, "Paying. ", Progress::Failed));
    assert!(call.result.as_ref().unwrap().to_string().contains("outcome is unknown"));
    turn.reply("It may be paid.");
    let turn = second.agent.turn().await;
    assert!(turn.task() == queued && turn.resumption().is_none());
    assert_eq!(turn.history().latest().await.unwrap().unwrap().reply(), "Paying. It may be paid.");
    assert_eq!(
        second.caller("alice").await.task(running).await.unwrap().reply(),
        "Paying. It may be paid."
    );
}

async fn a_turn_is_handed_over_between_steps_and_its_reader_follows(storage: &Storage) {
    let first = Replica::resuming(storage, gate()).await;
    let accepted = send(&first.caller("alice").await, "work").await;
    let (turn, second) = (first.agent.turn().await, Replica::resuming(storage, gate()).await);
    assert!(!turn.is_leaving());
    let work = async {
        eventually(async || turn.is_leaving()).await;
        turn.end(Ending::HandOver);
        second.agent.turn().await.reply("done");
    };
    let (view, (), ()) =
        tokio::join!(settled(accepted), soon(first.sessions.drain(Duration::MAX)), work);
    assert_eq!((view.state(), &*view.reply()), (&DONE, "done"));
}

async fn a_caller_who_waits_is_not_given_withdrawn_text(storage: &Storage) {
    let replica = Replica::resuming(storage, gate()).await;
    let accepted = send(&replica.caller("alice").await, "look").await;
    let work = async {
        let lost = replica.agent.turn().await;
        lost.say("Let me look.").unwrap();
        lost.flush().await.unwrap();
        storage.alter("UPDATE tasks SET lease_until = status_at").await;
        let _never_stored = lost.emit(ToolCall::new("1", "look"));
        replica.agent.turn().await.reply("Looking.");
    };
    assert_eq!(tokio::join!(settled(accepted), work).0.reply(), "Looking.");
}

async fn a_record_that_cannot_be_read_holds_up_no_other(storage: &Storage) {
    let first = Replica::resuming(storage, gate()).await;
    send(&first.caller("alice").await, "of a later release").await;
    let readable = first.caller("bob").await.submit(saying("work").in_context(None)).await.unwrap();
    first.sessions.drain(Duration::ZERO).await;
    let spoil = "UPDATE tasks SET record = '[]', lease_until = 0 WHERE subject = 'alice'";
    storage.alter(spoil).await;

    let second = Replica::resuming(storage, gate()).await;
    assert_eq!(second.agent.turn().await.task(), readable.view.task.id);
}

async fn a_barred_actors_turn_ends_without_running(storage: &Storage) {
    let first = Replica::resuming(storage, gate()).await;
    let mut tasks = Vec::new();
    for who in ["billing for alice", "concierge for alice"] {
        tasks.push(
            first
                .caller(who)
                .await
                .submit(saying("work").in_context(None))
                .await
                .unwrap()
                .view
                .task
                .id,
        );
    }
    first.sessions.drain(Duration::ZERO).await;

    let second =
        Replica::resuming(storage, gate().allow_actors(["concierge".parse().unwrap()])).await;
    let (alice, turn) = (second.caller("alice").await, second.agent.turn().await);
    assert_eq!(turn.caller(), &principal("concierge for alice"));
    eventually(async || state(&alice, tasks[0]).await.has_ended()).await;
    assert_eq!(failure(&alice.task(tasks[0]).await.unwrap()), FailureCode::Forbidden);
    assert!(second.agent.is_idle().await);
}

#[tokio::test]
async fn a_running_turn_keeps_its_agent_and_the_next_gets_the_new_one() {
    let (replica, new) = (Replica::start(&Storage::memory().await).await, Puppet::new());
    let alice = replica.caller("alice").await;
    let (running, _queued) = (send(&alice, "one").await, send(&alice, "two").await);
    let turn = replica.agent.turn().await;
    for _ in 0..2 {
        replica.sessions.replace_agents([("puppet".into(), new.clone() as Arc<dyn Agent>)]);
    }
    turn.flush().await.unwrap();
    assert!(!replica.agent.was_shut_down.is_raised());
    turn.reply("old");
    assert_eq!(settled(running).await.reply(), "old");
    let second = new.turn().await;
    assert_eq!(second.message().text(), "two");
    soon(replica.agent.was_shut_down.raised()).await;
    assert!(!new.was_shut_down.is_raised());

    let stranded = send(&alice, "three").await;
    replica.sessions.replace_agents([]);
    assert!(matches!(alice.submit(saying("four")).await, Err(Error::Invalid(_))));
    second.reply("new");
    assert_eq!(failure(&settled(stranded).await), FailureCode::Forbidden);
}
