//! `kind = "a2a"`, in front of our own door and of scripted agents.

use std::{convert::Infallible, future::ready};

use axum::{
    Json,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use futures_util::{StreamExt, stream};
use partywall_agent_a2a::A2aAgent;
use partywall_core::{
    agent::{ArtifactChunk, Ending},
    content::{Artifact, Content, Part},
    task::StopReason,
};

use super::{
    stub::{Received, Stub},
    *,
};
use crate::support::eventually;

const ORIGIN: &str = "https://ss7172.github.io/graph-agents-cli/a2a/ext/origin/v1";
const REMOTE_TASK: &str = "remote-task-1";

on_every_store!(
    a_question_is_answered_through_another_replica,
    a_remote_task_is_followed_again_and_not_cancelled
);

fn agent(url: &str, mut settings: Value) -> A2aAgent {
    (settings["url"], settings["token"]) = (url.into(), "gateway".into());
    A2aAgent::new(&serde_json::from_value(settings).unwrap()).unwrap()
}

async fn front(agent: A2aAgent) -> Door {
    Door::with(&Storage::memory().await, Arc::new(agent), gate()).await
}

/// A remote agent with this card, which is given each call's method.
async fn scripted(card: Value, mut answer: impl FnMut(&str) -> Response + Send + 'static) -> Stub {
    let answer = move |Received { body, .. }: &Received| match body["method"].as_str() {
        Some(method) => answer(method),
        None => Json(&card).into_response(),
    };
    Stub::new(answer).await
}

fn card(url: &str) -> Value {
    json!({
        "supportedInterfaces": [
            { "url": "/grpc", "protocolBinding": "GRPC", "protocolVersion": "1.0" },
            { "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": "t" },
        ],
        "capabilities": { "streaming": true, "extensions": [{ "uri": ORIGIN }] },
        "skills": [{ "id": "bill", "name": "Billing", "description": "Bills.", "tags": [] }],
    })
}

fn result(result: Value) -> Response {
    Json(json!({ "jsonrpc": "2.0", "id": 1, "result": result })).into_response()
}

fn done() -> Response {
    result(json!({ "message": { "messageId": "m", "parts": [{ "text": "done" }, { "data": 7 }] } }))
}

/// A task whose one artifact, named after it, has this text.
fn task(state: &str, text: &str) -> Value {
    let artifact =
        json!({ "artifactId": format!("{REMOTE_TASK}-out"), "parts": [{ "text": text }] });
    json!({ "id": REMOTE_TASK, "status": { "state": state }, "artifacts": [artifact] })
}

/// A stream that shows a working task, and then this, or else nothing for ever.
fn begun(then: Option<&str>) -> Response {
    let first = json!({ "result": { "task": task("TASK_STATE_WORKING", "so far") } });
    let body = stream::once(ready(Ok::<_, Infallible>(format!(
        "data: {first}\r\n\r\n{}",
        then.unwrap_or_default()
    ))));
    Body::from_stream(body.chain(stream::pending().take(usize::from(then.is_none()))))
        .into_response()
}

async fn a_question_is_answered_through_another_replica(storage: &Storage) {
    let (remote, puppet) = Door::open(&Storage::memory().await).await;
    let replica = || Door::with(storage, Arc::new(agent(&remote.url(), json!({}))), gate());
    let (first, second) = (replica().await, replica().await);
    let (here, there) = (first.user("alice"), second.user("alice"));
    let file = Artifact::new("file", vec![Part::new(Content::Bytes(vec![0, 1]))]);

    let (asked, (remote_task, session)) = tokio::join!(here.send(hello()), async {
        let turn = puppet.turn().await;
        let ids = (turn.task(), turn.session());
        turn.say("one ").unwrap();
        turn.emit(ArtifactChunk::from(file)).unwrap();
        turn.end(Ending::NeedsInput(vec![Part::text("Which?")]));
        ids
    });
    assert_eq!(asked["status"]["message"]["parts"], json!([{ "text": "Which?" }]));

    let (ended, ()) = tokio::join!(there.send(message(json!({ "taskId": asked["id"] }))), async {
        let turn = puppet.turn().await;
        assert_eq!(turn.task(), remote_task);
        turn.reply("two");
    });
    assert_eq!((state(&ended), reply(&ended)), ("COMPLETED", &json!("one two")));
    assert_eq!(
        ended["artifacts"][1],
        json!({ "artifactId": "file", "parts": [{ "raw": "AAE=" }] })
    );
    assert!(!ended.to_string().contains(&remote_task.to_string()));

    let next = here.send(message(json!({ "contextId": asked["contextId"] })));
    let (rejected, ()) = tokio::join!(next, async {
        let turn = puppet.turn().await;
        assert!(turn.session() == session && turn.task() != remote_task);
        turn.end(Ending::Rejected(vec![Part::text("No.")]));
    });
    assert_eq!(state(&rejected), "REJECTED");
}

#[tokio::test]
async fn a_cancel_stops_the_remote_task() {
    let (remote, puppet) = Door::open(&Storage::memory().await).await;
    let door = front(agent(&remote.url(), json!({}))).await;
    let task = door.user("alice").start(hello()).await;
    let turn = puppet.turn().await;
    door.user("alice").call("CancelTask", json!({ "id": task["id"] })).await;
    soon(turn.dropped.raised()).await;
}

#[tokio::test]
async fn no_id_that_a_caller_chose_is_forwarded() {
    let remote = scripted(card("/rpc"), |_| done()).await;
    let door = front(agent(remote.url(), json!({}))).await;
    let chosen = json!({ "messageId": "m", "contextId": "chosen", "referenceTaskIds": ["chosen"] });
    for who in ["alice", "alice@globex"] {
        let task = door.user(who).send(message(chosen.clone())).await;
        assert_eq!(
            (reply(&task), &task["artifacts"][1]["parts"]),
            (&json!("done"), &json!([{ "data": 7 }]))
        );
    }
    let posts = remote.posts();
    let [one, other] = [0, 1].map(|n| &posts[n].body["params"]["message"]);
    assert!(one["contextId"] != other["contextId"] && one["messageId"] != other["messageId"]);
    assert!(one["messageId"].as_str().unwrap().starts_with("m."));
    assert_eq!((&*posts[0].path, &posts[0].body["params"]["tenant"]), ("/rpc", &json!("t")));
    assert!(!["chosen", "alice"].iter().any(|word| format!("{posts:?}").contains(word)));

    let own_card = door.user("alice").request(Method::GET, "/.well-known/agent-card.json");
    assert_eq!(answer(own_card).await.1["skills"][0]["name"], "Billing");
}

#[tokio::test]
async fn credentials_and_names_go_to_the_configured_origin_alone() {
    let own = scripted(card("/rpc"), |_| done()).await;
    let pointer = scripted(card(&format!("{}/rpc", own.url())), |_| done()).await;
    for url in [own.url(), pointer.url()] {
        let agent = agent(url, json!({ "principal_headers": true, "headers": { "x-key": "k" } }));
        let door = front(agent).await;
        let task = door.user("concierge for alice").send(hello()).await;
        door.user("alice").send(message(json!({ "contextId": task["contextId"] }))).await;
    }
    let told = |post: &Received| {
        let names = ["authorization", "x-key", "x-user", "x-actor"].into_iter();
        Vec::from_iter(names.filter_map(|name| post.headers.get(name)?.to_str().ok())).join(" ")
    };
    let owner = "Bearer gateway k alice concierge";
    assert_eq!(Vec::from_iter(own.posts().iter().map(told)), [owner, owner, "", ""]);
    let advice = agent(pointer.url(), json!({})).check().await.unwrap_err().to_string();
    assert!(advice.contains("another origin"), "{advice}");
}

#[tokio::test]
async fn only_the_persons_words_go_as_the_origin() {
    let relayed = json!({ ORIGIN: { "origin": { "text": "hers", "hops": 2 } } });
    let words = |text, hops| json!({ "text": text, "truncated": false, "hops": hops });
    for (who, metadata, forwards, expected) in [
        ("alice", &relayed, true, words("hello", 1)),
        ("concierge for alice", &relayed, true, words("hers", 3)),
        ("concierge for alice", &Value::Null, true, Value::Null),
        ("alice", &relayed, false, Value::Null),
    ] {
        let remote = scripted(card("/rpc"), |_| done()).await;
        let door = front(agent(remote.url(), json!({})).forward_origin(forwards)).await;
        let task = door.user(who).send(message(json!({ "metadata": metadata }))).await;
        let sent = remote.posts().remove(0).body;
        assert_eq!(sent["params"]["message"]["metadata"][ORIGIN]["origin"], expected, "{who}");
        assert!(!task.to_string().contains("hers"));
    }
}

#[tokio::test]
async fn a_0_3_agent_that_cannot_stream_is_polled() {
    let mut answers = [
        Some(task("submitted", "")),
        Some(task("working", "one")),
        None,
        Some(task("completed", "one two")),
    ]
    .into_iter();
    let remote = scripted(json!({ "url": "/", "protocolVersion": "0.3.0" }), move |_| {
        answers.next().unwrap().map_or(StatusCode::BAD_GATEWAY.into_response(), |mut task| {
            task["kind"] = "task".into();
            result(task)
        })
    })
    .await;
    let task = front(agent(remote.url(), json!({}))).await.user("alice").send(hello()).await;
    assert_eq!((state(&task), reply(&task)), ("COMPLETED", &json!("one two")));
    assert!(!task.to_string().contains(REMOTE_TASK));
    let sent = remote.posts().remove(0).body;
    assert_eq!(sent["method"], "message/send");
    assert_eq!(sent["params"]["configuration"]["blocking"], false);
}

#[tokio::test]
async fn a_stream_that_stops_early_is_finished_by_polling() {
    let remote = scripted(card("/rpc"), |method| match method {
        "GetTask" => result(task("TASK_STATE_COMPLETED", "so far, so good")),
        _ => begun(Some("")),
    })
    .await;
    let task = front(agent(remote.url(), json!({}))).await.user("alice").send(hello()).await;
    assert_eq!((state(&task), reply(&task)), ("COMPLETED", &json!("so far, so good")));
}

#[tokio::test]
async fn whatever_goes_wrong_fails_that_task_with_a_reference() {
    type Case = (fn() -> Response, bool);
    let cases: [Case; 9] = [
        (|| (StatusCode::INTERNAL_SERVER_ERROR, "private").into_response(), false),
        (|| Redirect::temporary("/private").into_response(), false),
        (|| "<html>private</html>".into_response(), false),
        (|| ().into_response(), false),
        (
            || Json(json!({ "error": { "code": -32603, "message": "private" } })).into_response(),
            false,
        ),
        (|| result(json!({ "task": task("private", "") })), false),
        (|| result(json!({ "task": task("TASK_STATE_FAILED", "so far") })), false),
        (|| begun(Some("data: private\n\n")), true),
        (|| begun(None), true),
    ];
    for (n, (wrong, had_begun)) in cases.into_iter().enumerate() {
        let mut first = Some(wrong);
        let remote = scripted(card("/rpc"), move |_| first.take().unwrap_or(done)()).await;
        let door = front(agent(remote.url(), json!({ "silence_timeout_s": 2 }))).await;
        let task = door.user("alice").send(hello()).await;
        assert_eq!(code(&task), "run_failed", "case {n}");
        assert!(task.to_string().contains("Reference: ") && !task.to_string().contains("private"));
        if had_begun {
            assert_eq!(reply(&task), "so far");
            assert_eq!(remote.posts()[1].body["method"], "CancelTask");
        }
        assert_eq!(state(&door.user("alice").send(hello()).await), "COMPLETED");
    }
}

#[tokio::test]
async fn a_check_tries_the_card_and_the_endpoint() {
    let (remote, _puppet) = Door::open(&Storage::memory().await).await;
    agent(&remote.url(), json!({})).check().await.unwrap();
    let refusing =
        scripted(card("/rpc"), |_| (StatusCode::UNAUTHORIZED, "bad: gateway").into_response());
    let (refusing, grpc) = (refusing.await, scripted(json!({}), |_| done()).await);
    for (url, expected) in [(refusing.url(), "bad: (hidden)"), (grpc.url(), "offers no JSON-RPC")] {
        let advice = agent(url, json!({})).check().await.unwrap_err().to_string();
        assert!(advice.contains(expected), "{advice}");
    }
}

#[tokio::test]
async fn a_closing_remark_is_the_reply_only_of_an_agent_that_gave_no_other() {
    for (made, expected) in
        [(json!({ "text": "You owe 42." }), "You owe 42."), (json!({ "data": {} }), "Finished.")]
    {
        let mut ended = task("TASK_STATE_COMPLETED", "You owe 42.");
        ended["status"]["message"] =
            json!({ "messageId": "m", "parts": [{ "text": "Finished." }] });
        ended["artifacts"][0]["parts"] = json!([made]);
        let remote = scripted(card("/"), move |_| result(json!({ "task": ended }))).await;
        let shown = front(agent(remote.url(), json!({}))).await.user("alice").send(hello()).await;
        assert_eq!(reply(&shown), expected);
    }
}

#[tokio::test]
async fn a_reply_that_is_not_whole_says_why_through_both_doors() {
    let (remote, puppet) = Door::open(&Storage::memory().await).await;
    let door = front(agent(&remote.url(), json!({}))).await;
    for (text, reason, named) in [
        ("whole", StopReason::Finished, Value::Null),
        ("half", StopReason::MaxTokens, json!("max_tokens")),
        ("", StopReason::Filtered, json!("refusal")),
        ("", StopReason::Finished, json!("empty")),
    ] {
        let alice = door.user("alice");
        let (ended, ()) = tokio::join!(alice.send(hello()), async {
            let turn = puppet.turn().await;
            turn.say(text).unwrap();
            turn.end(Ending::Done(reason));
        });
        let said = &ended["status"]["message"];
        assert_eq!((state(&ended), &said["metadata"]["stopReason"]), ("COMPLETED", &named));
        assert_eq!(said["parts"][0]["text"].is_string(), named.is_string());
        assert_eq!(reply(&ended).as_str().unwrap_or_default(), text);
    }
}

#[tokio::test]
async fn cancelling_a_question_cancels_the_remote_one() {
    let (remote, puppet) = Door::open(&Storage::memory().await).await;
    let door = front(agent(&remote.url(), json!({}))).await;
    let alice = door.user("alice");
    let (asked, theirs) = tokio::join!(alice.send(hello()), async {
        let turn = puppet.turn().await;
        let task = turn.task();
        turn.end(Ending::NeedsInput(vec![Part::text("Which?")]));
        json!({ "id": task })
    });
    let gateway = remote.user("gateway");
    assert_eq!(state(&gateway.call("GetTask", theirs.clone()).await), "INPUT_REQUIRED");
    alice.call("CancelTask", json!({ "id": asked["id"] })).await;
    assert_eq!(state(&gateway.call("GetTask", theirs).await), "CANCELED");
}

async fn a_remote_task_is_followed_again_and_not_cancelled(storage: &Storage) {
    let (remote, puppet) = Door::open(&Storage::memory().await).await;
    let leaving = Sessions::builder(storage.open().await.sessions());
    let leaving = leaving.agent("agent", Arc::new(agent(&remote.url(), json!({})))).start();
    let door = |url: &str| {
        A2aDoor::new(leaving.clone(), Entrance::new(gate()), url.parse().unwrap()).into_router()
    };
    let first = Door(listen(door).await);
    let (task, turn) = (first.user("alice").start(hello()).await, puppet.turn().await);
    let text = |task: Value| task["artifacts"][0]["parts"][0]["text"].clone();
    turn.say("one ").unwrap();
    eventually(async || {
        first
            .user("alice")
            .call("ListTasks", json!({ "includeArtifacts": true }))
            .await
            .to_string()
            .contains("one ")
    })
    .await;
    leaving.drain(Default::default()).await;

    turn.say("two ").unwrap();
    let second = Door::with(storage, Arc::new(agent(&remote.url(), json!({}))), gate()).await;
    turn.reply("three");
    let alice = second.user("alice");
    eventually(async || state(&alice.get(&task).await) == "COMPLETED").await;
    assert_eq!(text(alice.get(&task).await), "one two three");
    assert_eq!(remote.user("gateway").count().await, 1);
}

#[tokio::test]
async fn an_agent_that_comes_back_later_than_its_turn_is_waited_for() {
    let (storage, mut cards) = (Storage::memory().await, 0);
    let remote = Stub::new(move |Received { body, .. }| {
        cards += usize::from(body.is_null());
        match (body["method"].as_str(), cards) {
            (None, 2) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            (None, _) => Json(card("/rpc")).into_response(),
            (Some("GetTask"), 1) => result(task("TASK_STATE_WORKING", "begun")),
            (Some("GetTask"), _) => result(task("TASK_STATE_COMPLETED", "whole")),
            _ => begun(Some("")),
        }
    })
    .await;
    let leaving = Sessions::builder(storage.open().await.sessions());
    let leaving = leaving.agent("agent", Arc::new(agent(remote.url(), json!({})))).start();
    let door = |url: &str| {
        A2aDoor::new(leaving.clone(), Entrance::new(gate()), url.parse().unwrap()).into_router()
    };
    let task = Door(listen(door).await).user("alice").start(hello()).await;
    remote.at_least(2).await;
    leaving.drain(Default::default()).await;

    let second = Door::with(&storage, Arc::new(agent(remote.url(), json!({}))), gate()).await;
    eventually(async || state(&second.user("alice").get(&task).await) == "COMPLETED").await;
}
