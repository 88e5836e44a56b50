//! However a task ends, it ends once, everyone sees that ending, and the session goes on.

use std::time::Duration;

use futures_util::FutureExt;
use partywall_core::store::{StoreError, TaskQuery, Timer, Write};
use sqlx::{Connection, SqliteConnection};

use super::*;

on_every_store!(
    a_cancel_on_another_replica_drops_the_work,
    a_cancel_that_races_the_end_has_one_outcome,
    a_failing_agent_fails_only_its_task_and_keeps_what_it_said,
    a_run_that_lost_its_lease_is_ended_and_cannot_write,
    a_caller_who_hangs_up_at_once_still_has_her_turn_run,
    deleting_a_session_stops_its_turns,
    draining_lets_turns_end_and_interrupts_those_that_cannot_move,
);

/// Another connection takes the write lock, so that nothing can be renewed or stored.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_run_that_cannot_renew_its_lease_stops_its_agent() {
    let storage = Storage::sqlite().await;
    let replica = Replica::tuned(&storage, |it, _| it.lease_ttl = Duration::from_secs(2)).await;
    let alice = replica.caller("alice").await;
    let (accepted, turn) = (send(&alice, "go").await, replica.agent.turn().await);
    let mut blocker = SqliteConnection::connect(&storage.url()).await.unwrap();
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut blocker).await.unwrap();
    let _ = turn.say("so that a write is under way");

    soon(turn.dropped.raised()).await;
    let cancelled = soon(alice.cancel(turn.task())).await;
    assert!(matches!(cancelled, Err(Error::Store(StoreError::Unavailable(_)))));
    blocker.close().await.unwrap();
    assert!(settled(accepted).await.state().has_ended());
}

async fn a_cancel_on_another_replica_drops_the_work(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let accepted = send(&here.caller("concierge for alice").await, "go").await;
    let (id, turn) = (accepted.view.task.id, here.agent.turn().await);
    for replica in [&here, &there] {
        let stranger = replica.caller("billing for alice").await;
        assert!(matches!(stranger.cancel(id).await, Err(Error::TaskNotFound)));
        stranger.cancel_all(&[id]).await.unwrap();
    }
    turn.say("not stored yet").unwrap();
    assert!(!turn.stopped().is_raised());

    let alice = there.caller("alice").await;
    assert!(!alice.cancel(id).await.unwrap().too_late);
    soon(turn.dropped.raised()).await;
    assert_eq!(rest(accepted.feed).await, ("not stored yet".into(), State::Canceled));
    assert_eq!(alice.task(id).await.unwrap().reply(), "not stored yet");
    assert!(turn.say("more").is_err() && alice.cancel(id).await.unwrap().too_late);
}

async fn a_cancel_that_races_the_end_has_one_outcome(storage: &Storage) {
    let replicas = [Replica::start(storage).await, Replica::start(storage).await];
    let alice = replicas[0].caller("alice").await;
    for canceller in replicas.iter().cycle().take(20) {
        let accepted = send(&alice, "go").await;
        let (id, turn) = (accepted.view.task.id, replicas[0].agent.turn().await);
        let canceller = canceller.caller("alice").await;
        let cancel = tokio::spawn(async move { canceller.cancel(id).await.unwrap() });
        tokio::time::sleep(Duration::from_micros(rand::random_range(0..3000))).await;
        turn.end(Ending::DONE);

        let (cancellation, (_, streamed)) = (cancel.await.unwrap(), rest(accepted.feed).await);
        assert_eq!(
            (cancellation.view.state(), state(&alice, id).await),
            (&streamed, streamed.clone())
        );
        assert_eq!(cancellation.too_late, streamed == DONE);
    }
}

async fn a_failing_agent_fails_only_its_task_and_keeps_what_it_said(storage: &Storage) {
    let replica = Replica::tuned(storage, |settings, profile| {
        (settings.max_reply_bytes, profile.turn_timeout) = (10, Duration::from_secs(2));
    })
    .await;
    let alice = replica.caller("alice").await;
    for way in ["error", "panic", "too long", "too slow"] {
        let (accepted, turn) = (send(&alice, way).await, replica.agent.turn().await);
        turn.say("so far").unwrap();
        match way {
            "error" => turn.end_by(|| Err("db7 is down".into())),
            "panic" => turn.end_by(|| panic!("db7 is down")),
            _ => {
                assert!(way == "too slow" || turn.say("and far too much").is_err());
                soon(turn.dropped.raised()).await;
            }
        }
        let stored = alice.task(settled(accepted).await.task.id).await.unwrap();
        assert_eq!(
            (failure(&stored), &*stored.reply()),
            (FailureCode::RunFailed, "so far"),
            "{way}"
        );
        assert!(
            !format!("{stored:?}").contains("db7 is")
                && format!("{stored:?}").contains("Reference")
        );
    }
    let accepted = send(&alice, "well").await;
    replica.agent.turn().await.reply("fine");
    assert_eq!(*settled(accepted).await.state(), DONE);
}

async fn a_run_that_lost_its_lease_is_ended_and_cannot_write(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let alice = here.caller("alice").await;
    let (accepted, turn) = (send(&alice, "doomed").await, here.agent.turn().await);
    let next = send(&there.caller("alice").await, "next").await;

    let lapse = Write::new(
        &alice
            .scope()
            .permit(partywall_core::access::Action::Speak, alice.scope().principal(), &[])
            .unwrap(),
        accepted.view.task.clone(),
        Vec::new(),
        Timer::Lease(Duration::ZERO),
    );
    assert!(storage.open().await.sessions().commit(&lapse).await.unwrap());
    let _ = turn.say("too late");
    turn.end(Ending::DONE);

    let stored = alice.task(settled(accepted).await.task.id).await.unwrap();
    assert_eq!((failure(&stored), &*stored.reply()), (FailureCode::Interrupted, ""));
    there.agent.turn().await.reply("went on");
    assert_eq!(settled(next).await.reply(), "went on");
    assert!(here.agent.is_idle().await, "it was run again");
}

async fn a_caller_who_hangs_up_at_once_still_has_her_turn_run(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let alice = replica.caller("alice").await;
    drop(alice.submit(saying("go")).now_or_never());
    let turn = replica.agent.turn().await;
    let id = turn.task();
    turn.reply("nobody listens");
    eventually(async || state(&alice, id).await == DONE).await;
}

async fn deleting_a_session_stops_its_turns(storage: &Storage) {
    let (here, there) = (Replica::start(storage).await, Replica::start(storage).await);
    let (concierge, alice) =
        (here.caller("concierge for alice").await, there.caller("alice").await);
    let turns = [send(&concierge, "running").await, send(&alice, "queued").await];
    let (running, session) = (here.agent.turn().await, concierge.session("c").await.unwrap());
    assert!(!concierge.delete_session("c").await.unwrap(), "the person has spoken in it");
    assert!(alice.delete_session("c").await.unwrap());

    soon(running.dropped.raised()).await;
    for accepted in turns {
        assert_eq!(rest(accepted.feed).await.1, State::Canceled);
    }
    assert_eq!(alice.tasks(TaskQuery::first(9)).await.unwrap().tasks, []);

    // A later session with the same id is not the one that was attached.
    send(&concierge, "anew").await;
    assert!(matches!(
        concierge.submit(saying("stale").prompting(&session)).await,
        Err(Error::SessionNotFound)
    ));
    assert!(concierge.delete_session("c").await.unwrap() && there.agent.is_idle().await);
}

async fn draining_lets_turns_end_and_interrupts_those_that_cannot_move(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let alice = replica.caller("alice").await;
    let quick = alice.submit(saying("quick").in_context(None)).await.unwrap();
    let quick_turn = replica.agent.turn().await;
    let unfinished = [send(&alice, "slow").await, send(&alice, "queued").await];
    let _slow_turn = replica.agent.turn().await;

    tokio::join!(biased; replica.sessions.drain(Duration::from_secs(1)), async {
        assert!(replica.sessions.ready().await.is_err());
        assert!(matches!(alice.submit(saying("late")).await, Err(Error::Draining)));
        quick_turn.reply("in time");
    });
    assert_eq!(state(&alice, quick.view.task.id).await, DONE);
    let [slow, queued] = unfinished.map(|accepted| accepted.view.task.id);
    assert_eq!(failure(&alice.task(slow).await.unwrap()), FailureCode::Interrupted);
    assert!(state(&alice, queued).await == State::Submitted && replica.agent.is_idle().await);
    assert_eq!(Replica::start(storage).await.agent.turn().await.task(), queued);
}
