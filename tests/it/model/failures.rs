//! Retries, timeouts, cancels and broken streams.

use std::time::Duration;

use partywall_agent_model::ModelAgent;
use partywall_core::{agent::Agent, content::Part, task::State};
use serde_json::json;

use super::{
    DONE, has_failed, openai,
    script::{Answer, Script, delta, finish},
    settings,
};
use crate::support::eventually;

fn status(status: u16) -> Answer {
    Answer::json(status, &json!({"error": {"message": "not now"}}))
}

#[tokio::test]
async fn a_transient_failure_is_tried_again_three_times() {
    let failures = [status(429), Answer::default(), status(503)];
    let (script, chat) =
        openai(failures.into_iter().chain([Answer::saying("ok")]), json!({})).await;
    assert_eq!(chat.say("hi").await.reply(), "ok");
    assert_eq!(script.asked().len(), 4);
}

#[tokio::test]
async fn a_fourth_failure_is_final() {
    let (script, chat) = openai(vec![status(500); 5], json!({})).await;
    assert!(has_failed(&chat.say("hi").await));
    assert_eq!(script.asked().len(), 4);
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let (script, chat) =
        openai([Answer::http(429, "retry-after: 1", ""), Answer::saying("ok")], json!({})).await;
    assert_eq!(chat.say("hi").await.state(), &DONE);
    let asked = script.asked();
    assert!(asked[1].at - asked[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_refusal_a_redirect_or_a_long_wait_is_not_tried_again() {
    for (answer, first) in [
        (status(400), "again"),
        (Answer::http(307, "location: /v1/elsewhere", ""), "again"),
        (Answer::http(429, "retry-after: 3600", ""), "hi"),
        (Answer::http(503, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT", ""), "hi"),
        (Answer::json(200, &json!({"error": "no such model"})), "again"),
    ] {
        let (script, chat) = openai([answer, Answer::saying("ok")], json!({})).await;
        assert!(has_failed(&chat.say("hi").await));
        assert_eq!(script.asked().len(), 1);
        assert_eq!(chat.say("again").await.reply(), "ok");
        assert_eq!(script.messages()[0], json!({"role": "user", "content": first}));
    }
}

#[tokio::test]
async fn a_stream_that_breaks_fails_and_keeps_what_came() {
    let begun = || delta(json!({"content": "half"}));
    let then = |rest: &str| Answer::stream(&format!("data: {}\n\n{rest}", begun()));
    let error = json!({"error": {"code": 503, "message": "overloaded"}});
    for (how, answer) in [
        ("stops", Answer::events(&[begun()])),
        ("falls silent", Answer::events(&[begun()]).held()),
        ("reports an error", Answer::events(&[begun(), error, finish("stop")])),
        ("has an error field", then("error: {\"message\": \"too long\"}\n\ndata: [DONE]\n\n")),
        ("has an error event", then("event: error\ndata: {}\n\ndata: [DONE]\n\n")),
        ("has a bare error", then("{\"error\": \"no memory\"}\n\ndata: [DONE]\n\n")),
        ("ends in error", Answer::events(&[begun(), finish("error")])),
        ("is not JSON", then("data: {\"ch\n\n")),
        ("has no end", then(&"x".repeat(65 << 20)).held()),
    ] {
        let silence = if how == "falls silent" { 0.5 } else { 300.0 };
        let (script, chat) = openai([answer], json!({"silence_timeout_s": silence})).await;
        let view = chat.say("hi").await;
        assert!(has_failed(&view), "{how}");
        assert_eq!((&*view.reply(), script.asked().len()), ("half", 1), "{how}");
    }
}

#[tokio::test]
async fn a_cancel_hangs_up_and_leaves_the_roles_alternating() {
    let (script, chat) = openai([Answer::default().held(), Answer::saying("ok")], json!({})).await;
    let task = chat.begin(vec![Part::text("slow")]).await.view.task.id;
    eventually(async || script.asked().len() == 1).await;
    assert_eq!(chat.caller.cancel(task).await.unwrap().view.state(), &State::Canceled);
    eventually(async || script.hangups() == 1).await;
    chat.say("next").await;
    assert_eq!(script.messages()[1], json!({"role": "assistant", "content": "(no reply)"}));
}

#[tokio::test]
async fn a_check_says_what_to_fix_and_never_the_key() {
    let refusal = json!({"error": {"message": "Bad key sk-5150", "input": "what was said"}});
    let script = Script::serve([Answer::json(401, &refusal), Answer::saying("OK").held()]).await;
    let agent = ModelAgent::openai(settings(&script, json!({"api_key": "sk-5150"}))).unwrap();
    assert_eq!(
        agent.check().await.unwrap_err().to_string(),
        "the model server answered 401 Unauthorized (check the API key): Bad key (hidden)"
    );
    agent.check().await.unwrap();
}

#[tokio::test]
async fn a_failed_message_goes_only_if_the_server_fails_with_it_and_answers_without() {
    let (down, ok) = (|| Answer::http(502, "retry-after: 3600", ""), || Answer::saying("ok"));
    for (answers, first) in [
        (vec![down(), down(), ok(), ok()], "hi"),
        (vec![down(), down(), ok(), down(), ok()], "again"),
    ] {
        let (script, chat) = openai(answers, json!({})).await;
        assert!(has_failed(&chat.say("hi").await));
        assert_eq!(chat.say("again").await.reply(), "ok");
        assert_eq!(script.messages()[0]["content"], first);
    }
}
