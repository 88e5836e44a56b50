//! Turns that a caller waits for on one request, and conversations that are sent again with each.

use partywall_core::{conversation::Replay, sessions::Call};

use super::*;

on_every_store!(
    of_two_replays_at_once_one_goes_on_and_the_other_begins_anew,
    a_long_import_is_history_and_a_reply_that_was_stopped_goes_on,
    a_message_right_after_a_stop_goes_on_though_no_word_was_said,
    a_repeated_answer_to_a_question_joins_the_first,
    a_new_title_outlasts_the_next_turn,
);

fn after(earlier: &[(&str, &str)], text: &str) -> Submission {
    let earlier = earlier.iter().map(|(said, reply)| (vec![Part::text(*said)], (*reply).into()));
    Submission::new(Message::new("m", vec![Part::text(text)])).replaying(Replay(earlier.collect()))
}

/// Returns its conversation.
async fn heard_out(mut call: Call) -> String {
    while soon(call.next()).await.unwrap().is_some() {}
    call.task().context_id.clone()
}

async fn of_two_replays_at_once_one_goes_on_and_the_other_begins_anew(storage: &Storage) {
    let (one, two) = (Replica::start(storage).await, Replica::start(storage).await);
    let (here, there) = (one.caller("alice").await, two.caller("alice").await);
    let first = here.call(after(&[], "hi")).await.unwrap();
    one.agent.turn().await.reply("hello\n");
    let conversation = heard_out(first).await;

    let again = || after(&[("hi", "hello")], "more");
    let (left, right) = tokio::join!(here.call(again()), there.call(again()));
    let calls = [left.unwrap(), right.unwrap()];
    assert_eq!(calls.iter().filter(|call| call.task().context_id == conversation).count(), 1);
    for replica in [one, two] {
        let earlier = replica.agent.turn().await.history().latest().await.unwrap().unwrap();
        assert_eq!(
            (earlier.reply().trim(), &*earlier.message.as_ref().unwrap().text()),
            ("hello", "hi")
        );
    }
}

async fn a_long_import_is_history_and_a_reply_that_was_stopped_goes_on(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let (alice, mut earlier) = (replica.caller("alice").await, vec![("ping", "pong\0"); 1200]);
    let mut call = alice.call(after(&earlier, "count")).await.unwrap();
    let turn = replica.agent.turn().await;
    let (mut history, mut count) = (turn.history(), 0);
    while history.earliest().await.unwrap().is_some() {
        count += 1;
    }
    assert_eq!(count, 1200);

    turn.say("one, two").unwrap();
    soon(call.next()).await.unwrap();
    let task = call.task().clone();
    drop(call);
    eventually(async || state(&alice, task.id).await == State::Canceled).await;
    for (kept, goes_on) in [("three", false), ("one,", true)] {
        earlier.push(("count", kept));
        assert_eq!(
            alice.call(after(&earlier, "on")).await.unwrap().task().context_id == task.context_id,
            goes_on
        );
        earlier.pop();
    }
}

async fn a_message_right_after_a_stop_goes_on_though_no_word_was_said(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let alice = replica.caller("alice").await;
    let call = alice.call(after(&[], "dig")).await.unwrap();
    let (_turn, conversation) = (replica.agent.turn().await, call.task().context_id.clone());
    drop(call);
    let next = alice.call(after(&[("dig", "")], "there")).await.unwrap();
    assert_eq!(next.task().context_id, conversation);
}

async fn a_repeated_answer_to_a_question_joins_the_first(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let alice = replica.caller("alice").await;
    for (first, is_replayed) in [("book", true), ("reserve", false)] {
        let call = alice.call(after(&[], first)).await.unwrap();
        let task = call.task().clone();
        replica.agent.turn().await.end(Ending::NeedsInput(vec![Part::text("where?")]));
        let session = alice.session(&heard_out(call).await).await.unwrap();
        let answer = || match is_replayed {
            true => after(&[(first, "where?")], "Paris").deduplicated(true),
            false => Submission::new(Message::new("a", vec![Part::text("Paris")]))
                .deduplicated(true)
                .prompting(&session),
        };
        let call = alice.call(answer()).await.unwrap();
        replica.agent.turn().await.reply("booked");
        heard_out(call).await;
        let again = alice.call(answer()).await.unwrap();
        assert_eq!((again.task().id, again.task().turn), (task.id, 2));
    }
}

async fn a_new_title_outlasts_the_next_turn(storage: &Storage) {
    let replica = Replica::start(storage).await;
    let (alice, bob) = (replica.caller("alice").await, replica.caller("bob").await);
    send(&alice, "first").await;
    assert!(matches!(bob.rename_session("c", "His").await, Err(Error::SessionNotFound)));
    assert!(matches!(alice.rename_session("c", " ").await, Err(Error::Invalid(_))));
    let (renamed, _) =
        tokio::join!(alice.rename_session("c", " Her\nplans "), send(&alice, "second"));
    renamed.unwrap();
    assert_eq!(alice.session("c").await.unwrap().title.unwrap(), "Her plans");
}
