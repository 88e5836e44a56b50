//! Whoever is at a limit gets a refusal that names it, and nobody else notices.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{Socket, call, send, serve};
use crate::support::{
    eventually,
    program::{Home, Server, http, message},
    soon,
};

/// A server whose agent never answers.
async fn stuck(limit: &str) -> (Home, Server, TcpListener) {
    let model = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = model.local_addr().unwrap();
    let agent =
        format!("[agents.echo]\nkind = 'openai'\nmodel = 'm'\nbase_url = 'http://{address}'");
    let (home, server) = serve(&format!("limits.{limit}\n{agent}")).await;
    (home, server, model)
}

#[tokio::test]
async fn a_subject_has_one_rate_over_her_actors_and_all_doors() {
    let (_home, server) = serve("limits.requests_per_minute = 2").await;
    send(&server, "alice", "one").await;
    assert!(Socket::open(&server, "/hub", Some("concierge for alice")).await.is_ok());

    let refused = http().get(format!("{}/a2a/echo/tasks", server.url)).bearer_auth("alice");
    let refused = refused.send().await.unwrap();
    let wait: u64 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(refused.status() == 429 && (2..=30).contains(&wait), "{refused:?}");
    assert!(refused.text().await.unwrap().contains("limits.requests_per_minute"));
    for door in ["/hub", "/acp/echo"] {
        assert_eq!(Socket::open(&server, door, Some("alice")).await.err(), Some(429), "{door}");
    }
    send(&server, "bob", "one").await;
    send(&server, "alice@globex", "one").await;
}

#[tokio::test]
async fn a_subject_at_her_limit_of_tasks_has_room_again_once_one_ends() {
    let (_home, server, _model) = stuck("tasks_per_subject = 1").await;
    let start = async |who| {
        let mut params = message("wait");
        params["configuration"] = json!({"returnImmediately": true});
        call(&server, who, "SendMessage", params).await
    };
    let (_, first) = start("alice").await;
    let (status, refusal) = start("concierge for alice").await;
    assert!(status == 429 && refusal.to_string().contains("limits.tasks_per_subject"), "{refusal}");
    assert_eq!(start("bob").await.0, 200);
    call(&server, "alice", "CancelTask", json!({"id": first["result"]["task"]["id"]})).await;
    assert_eq!(start("concierge for alice").await.0, 200);
}

#[tokio::test]
async fn a_subject_has_one_limit_of_connections_over_all_doors() {
    let (_home, server, _model) = stuck("connections_per_subject = 1").await;
    let stream = http().post(format!("{}/a2a/echo/message:stream", server.url));
    let stream = stream.bearer_auth("alice").json(&message("wait")).send().await.unwrap();
    assert_eq!(stream.status(), 200);

    let (status, refusal) = call(&server, "concierge for alice", "ListTasks", json!({})).await;
    assert!(status == 429 && refusal.to_string().contains("connections_per_subject"), "{refusal}");
    for door in ["/hub", "/acp/echo"] {
        assert_eq!(Socket::open(&server, door, Some("alice")).await.err(), Some(429), "{door}");
    }
    assert_eq!(call(&server, "bob", "ListTasks", json!({})).await.0, 200);
    drop(stream);
    eventually(async || Socket::open(&server, "/hub", Some("alice")).await.is_ok()).await;
}

#[tokio::test]
async fn strangers_push_out_only_strangers() {
    let (_home, server) = serve("limits.anonymous_connections = 4").await;
    let mut by_header = Socket::open(&server, "/hub", Some("alice")).await.unwrap();
    let mut by_claim = Socket::open(&server, "/hub", None).await.unwrap();
    let passport = json!({"name": "a", "auth": {"scheme": "api_key", "claim": {"token": "alice"}}});
    let params = json!({"passport": passport, "resume": {}});
    let register =
        json!({"kind": "request", "request_id": "r", "op": "register", "params": params});
    assert_eq!(by_claim.ask(register).await.unwrap()["ok"], true);
    let rpc =
        |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let initialize = rpc("initialize", json!({"protocolVersion": 1}));
    let mut editor = Socket::open(&server, "/acp/echo", None).await.unwrap();
    editor.ask(initialize.clone()).await.unwrap();
    let authenticate =
        rpc("authenticate", json!({"methodId": "token", "_meta": {"token": "alice"}}));
    assert!(editor.ask(authenticate).await.unwrap()["result"].is_object());

    let at_hub = Socket::open(&server, "/hub", None).await.unwrap();
    let at_acp = Socket::open(&server, "/acp/echo", None).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..20 {
        silent.push(TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap());
    }
    send(&server, "bob", "let me in").await;
    assert!(soon(silent[0].read_u8()).await.is_err());
    for mut stranger in [at_hub, at_acp] {
        assert_eq!(stranger.next().await, None);
    }
    assert!(by_header.hub_answers().await && by_claim.hub_answers().await);
    assert!(editor.ask(initialize).await.is_some());
}

#[tokio::test]
async fn a_subject_whose_requests_fill_her_memory_can_still_do_small_things() {
    let (_home, server) = serve("limits.bytes_per_subject = 1000000").await;
    let mut large = message("hello");
    large["message"]["metadata"] = json!({ "data": "x".repeat(200_000) });
    let send_large = async |who| call(&server, who, "SendMessage", large.clone()).await;
    assert_eq!(send_large("alice").await.0, 200);

    let mut unfinished =
        TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    let head = "POST /a2a/echo HTTP/1.1\r\nhost: x\r\nauthorization: Bearer concierge for alice\r\n\
                content-length: 900000\r\n\r\n";
    unfinished.write_all(head.as_bytes()).await.unwrap();
    let list = async |who| call(&server, who, "ListTasks", json!({})).await;
    eventually(async || list("alice").await.0 == 429).await;
    assert!(list("alice").await.1.to_string().contains("limits.bytes_per_subject"));
    let mut hub = Socket::open(&server, "/hub", Some("alice")).await.unwrap();
    let frame =
        json!({ "kind": "request", "request_id": "r", "op": "list_agents", "params": large });
    assert_eq!(hub.ask(frame).await.unwrap()["error_code"], "rate_limited");
    let mut editor = Socket::open(&server, "/acp/echo", Some("alice")).await.unwrap();
    let refusal = editor
        .ask(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": large }))
        .await;
    assert!(refusal.unwrap()["error"].to_string().contains("limits.bytes_per_subject"));
    send(&server, "alice", "a small one").await;
    assert_eq!(send_large("bob").await.0, 200);

    drop(unfinished);
    eventually(async || list("alice").await.0 == 200).await;
}

#[tokio::test]
async fn json_of_too_many_values_is_refused_at_every_door() {
    let (_home, server) = serve("").await;
    for (objects, fits) in [(80_000, true), (90_000, false)] {
        let mut params = message("hello");
        params["message"]["metadata"] = json!({ "data": vec![json!({ "": 0 }); objects] });
        params["protocolVersion"] = 1.into();
        let (status, at_a2a) = call(&server, "alice", "SendMessage", params.clone()).await;
        assert_eq!(status, if fits { 200 } else { 413 });
        let mut editor = Socket::open(&server, "/acp/echo", Some("alice")).await.unwrap();
        let at_acp = editor
            .ask(json!({ "jsonrpc": "2.0", "id": 7, "method": "initialize", "params": params }))
            .await
            .unwrap();
        let mut hub = Socket::open(&server, "/hub", Some("alice")).await.unwrap();
        let frame =
            json!({ "kind": "request", "request_id": "7", "op": "list_agents", "params": params });
        let at_hub = hub.ask(frame).await.unwrap();
        for answer in [at_a2a, at_acp, at_hub] {
            assert_eq!(answer.to_string().contains("over 1000000 values"), !fits);
            assert_eq!(answer["result"].is_null(), !fits);
        }
    }
}
