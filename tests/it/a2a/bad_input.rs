//! Whatever is sent, the answer is a clear error or the same thing back.

use reqwest::Body;

use super::*;

on_every_store!(nul_is_replaced_everywhere, values_come_back_exactly, odd_ids_name_nothing);

async fn nul_is_replaced_everywhere(storage: &Storage) {
    let (door, agent) = Door::open(storage).await;
    let alice = door.user("alice");
    let sent = |nul: &str| {
        let parts = json!([{ "text": format!("a{nul} \\u0000") }, { "data": { nul: [nul] } }]);
        json!({ "messageId": nul, "parts": parts, "metadata": { nul: nul } })
    };
    let (task, ()) =
        tokio::join!(alice.send(message(sent("\0"))), async { agent.turn().await.reply("b\0") });
    assert_eq!(alice.get(&task).await, task);
    for (field, expected) in sent("\u{fffd}").as_object().unwrap() {
        assert_eq!(task["history"][0][field], *expected);
    }
    assert_eq!(reply(&task), "b\u{fffd}");

    let refusal = alice.send(message(json!({ "contextId": "c\0" }))).await;
    assert_eq!(code(&refusal), "invalid_context_id");
    let listed = alice.call("ListTasks", json!({ "contextId": "c\0" })).await;
    assert_eq!(listed["tasks"][0]["contextId"], "c\u{fffd}");

    let config = json!({ "taskId": task["id"], "id": "\0", "url": "http://127.0.0.1:9/" });
    let created = alice.call("CreateTaskPushNotificationConfig", config.clone()).await;
    assert_eq!(created["id"], "\u{fffd}");
    assert_eq!(alice.call("GetTaskPushNotificationConfig", config).await, created);
}

async fn values_come_back_exactly(storage: &Storage) {
    let (door, _agent) = Door::open(storage).await;
    let numbers = json!({ "n": [u64::MAX, i64::MIN, (1_u64 << 53) + 1, 42, 42.0, 0.1, 1e300] });
    let deep = (0..110).fold(json!("🦀"), |inner, _| json!([inner]));
    let parts = json!([{ "data": numbers }, { "data": deep }, { "data": null }]);
    let task =
        door.user("alice").start(message(json!({ "parts": parts, "metadata": numbers }))).await;

    let (other, _) = Door::open(storage).await;
    let stored = other.user("alice").get(&task).await;
    assert_eq!(stored["history"][0]["parts"].to_string(), parts.to_string());
    assert_eq!(stored["history"][0]["metadata"].to_string(), numbers.to_string());
}

async fn odd_ids_name_nothing(storage: &Storage) {
    let (door, _agent) = Door::open(storage).await;
    let alice = door.user("alice");
    let task = alice.start(hello()).await;
    let id = task["id"].as_str().unwrap();
    let near = [id.to_uppercase(), id.replace('-', ""), format!("{id}\n"), format!("{id}\0")];
    for odd in near
        .into_iter()
        .chain(["%", "' OR 1=1", "../.."].map(Into::into))
        .chain(["é".repeat(99_999)])
    {
        for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
            assert_eq!(alice.error(method, json!({ "id": odd })).await, -32001);
        }
        assert_eq!(alice.error("SendMessage", message(json!({ "taskId": odd }))).await, -32001);
    }
    for path in ["/tasks/%00", "/tasks/%ff", "/tasks/a%2Fb", "/tasks/:subscribe:subscribe"] {
        let (status, body) = answer(alice.request(Method::GET, path)).await;
        assert_eq!(
            (status, &body["error"]["details"][0]["reason"]),
            (404, &json!("TASK_NOT_FOUND"))
        );
    }
    assert_eq!(state(&alice.get(&task).await), "WORKING");
}

#[tokio::test]
async fn a_body_that_is_no_request_is_told_so() {
    let (door, _agent) = Door::open(&Storage::memory().await).await;
    let alice = door.user("alice");
    let call = |rest: &str| format!(r#"{{"jsonrpc": "2.0", "method": "GetTask", {rest}}}"#);
    let nested = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (body, expected) in [
        (String::new(), -32700),
        (r#"{"jsonrpc": "2.0", "secret"#.into(), -32700),
        (call(r#""id": 1"#) + "{}", -32700),
        (call(r#""id": 1, "params": {"id": "\ud800"}"#), -32700),
        (call(&format!(r#""id": 1, "params": {nested}"#)), -32700),
        (call(&format!(r#""id": {nested}"#)), -32600),
        (format!("[{}]", call(r#""id": 1"#)), -32600),
        ("\"secret\"".into(), -32600),
        (call(r#""id": null"#), -32600),
        (call(r#""id": 1, "params": ["secret"]"#), -32602),
        (call(r#""id": 1, "params": {"id": ["secret"]}"#), -32602),
        (call(r#""id": 1, "params": {"id": "secret"}"#), -32001),
    ] {
        let (status, reply) = answer(alice.request(Method::POST, "").body(body)).await;
        assert_eq!((status, reply["error"]["code"].as_i64()), (200, Some(expected)), "{reply}");
        assert!(!reply.to_string().contains("secret"));
    }
    for body in [b"{".to_vec(), b"[]".to_vec(), b"{\"a\": \"\xff\"}".to_vec(), nested.into()] {
        assert_eq!(answer(alice.request(Method::POST, "/message:send").body(body)).await.0, 400);
    }
    let form = alice.request(Method::POST, "/message:send").header("content-type", "text/plain");
    assert_eq!(answer(form.body(hello().to_string())).await.0, 400);
    assert_eq!(answer(alice.request(Method::PUT, "/tasks")).await.0, 404);
    assert_eq!(answer(alice.request(Method::GET, "")).await.0, 405);
    assert_eq!(alice.count().await, 0);
}

#[tokio::test]
async fn a_body_may_reach_the_limit_but_not_pass_it() {
    let (door, _agent) = Door::open(&Storage::memory().await).await;
    let padded = |size: usize| {
        let call = r#"{"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}"#;
        call.to_owned() + &" ".repeat(size - call.len())
    };
    let post = || door.user("alice").request(Method::POST, "");
    assert_eq!(answer(post().body(padded(8 << 20))).await.1["result"]["totalSize"], 0);

    // Neither body ever ends, so only a refusal can end the request.
    let unfinished = |start: String| {
        let start = futures_util::stream::iter([Ok::<_, std::io::Error>(start)]);
        Body::wrap_stream(futures_util::StreamExt::chain(start, futures_util::stream::pending()))
    };
    let declared = post().header("content-length", 1_u64 << 40).body(unfinished("{".into()));
    for request in [declared, post().body(unfinished(padded((8 << 20) + 1)))] {
        let (status, body) = answer(request).await;
        assert_eq!(status, 413);
        assert!(body["detail"].as_str().unwrap().contains("a2a.max_body_bytes"));
    }
}

#[tokio::test]
async fn a_wrong_field_is_named_and_makes_no_task() {
    let (door, _agent) = Door::open(&Storage::memory().await).await;
    let alice = door.user("alice");
    for (field, value) in [
        ("messageId", json!("x".repeat(257))),
        ("messageId", json!(7)),
        ("role", json!(0)),
        ("parts", json!("secret")),
        ("parts", json!([{ "text": "secret", "url": "secret" }])),
        ("metadata", json!(["secret"])),
        ("referenceTaskIds", json!([1])),
    ] {
        let (_, reply) = answer(alice.rpc("SendMessage", message(json!({ field: value })))).await;
        let said = reply["error"]["message"].as_str().unwrap();
        assert!(said.contains(field) && !said.contains("secret"), "{said}");
    }
    assert_eq!(alice.count().await, 0);
    alice.start(message(json!({ "messageId": "🦀".repeat(256) }))).await;
}

#[tokio::test]
async fn the_credential_is_checked_before_the_path() {
    let (door, _agent) = Door::open(&Storage::memory().await).await;
    for path in ["", "x", "/tasks", "/nowhere", "/.well-known/agent-card.json"] {
        assert_eq!(answer(door.user("nobody").request(Method::GET, path)).await.0, 401, "{path}");
    }
    assert_eq!(answer(door.user("alice").request(Method::GET, "x/tasks")).await.0, 404);
}
