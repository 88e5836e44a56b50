//! Whose connection a tool runs on, and what happens when it goes bad.

use std::time::Duration;

use partywall_core::{agent::Agent, sessions::Sessions};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Chat, DONE, has_failed,
    mcp::Mcp,
    rig::{Provider::OpenAi, Rig, assert_begin},
    script::Answer,
};
use crate::{child::is_running, support::eventually};

/// For each tool, a call of it and then a reply.
fn turns(tools: &[&str]) -> Vec<Answer> {
    tools.iter().flat_map(|tool| [OpenAi.calling(&[(tool, "")]), OpenAi.saying("ok")]).collect()
}

async fn turn(sessions: &Sessions, who: &str, context: &str) {
    assert_eq!(Chat::at(sessions, who, context).await.say("go").await.state(), &DONE);
}

fn on_stdio(work_root: &TempDir) -> Value {
    let command = ["sh", "-c", include_str!("fixtures/tool-server.sh")];
    let server = json!({"command": command, "allow": ["*"], "call_timeout_s": 2});
    json!({"work_root": work_root.path(), "tools": {"shell": server}})
}

fn sent(rig: &Rig, header: &str) -> Vec<String> {
    let calls = rig.mcp.heard("tools/call");
    let values = calls.iter().map(|(headers, _)| headers.get(header));
    values.map(|value| value.map_or("", |value| value.to_str().unwrap()).into()).collect()
}

#[tokio::test]
async fn each_owner_key_has_its_own_connection_and_is_named_on_it() {
    let extra =
        json!({"files": {"principal_headers": true, "token": "t-1", "headers": {"X-Actor": "x"}}});
    let rig = Rig::new(OpenAi, turns(&["read"; 5]), extra).await;
    let sessions = rig.sessions();
    let speakers = [
        ("alice", "a"),
        ("bot for alice", "b"),
        ("alice", "b"),
        ("alice@globex", "c"),
        ("al é%", "d"),
    ];
    for (who, context) in speakers {
        turn(&sessions, who, context).await;
    }
    let ids = sent(&rig, "mcp-session-id");
    let first_use: Vec<_> =
        ids.iter().map(|id| ids.iter().position(|i| i == id).unwrap()).collect();
    assert_eq!(first_use, [0, 1, 1, 3, 4]);
    assert_eq!(sent(&rig, "x-user"), ["alice", "alice", "alice", "alice", "al%20%C3%A9%25"]);
    assert_eq!(sent(&rig, "x-actor"), ["", "bot", "bot", "", ""]);
    assert_eq!(sent(&rig, "x-tenant")[2..4], ["default", "globex"]);
    assert_eq!(sent(&rig, "authorization"), ["Bearer t-1"; 5]);
}

#[tokio::test]
async fn a_shared_server_has_one_connection_and_is_told_of_nobody() {
    let rig = Rig::new(OpenAi, turns(&["read"; 2]), json!({"files": {"shared": true}})).await;
    let sessions = rig.sessions();
    turn(&sessions, "alice", "a").await;
    turn(&sessions, "bob", "b").await;
    assert_eq!(rig.mcp.heard("initialize").len(), 1);
    assert_eq!(sent(&rig, "x-user"), ["", ""]);
}

#[tokio::test]
async fn a_server_that_restarted_is_connected_to_again() {
    let rig = Rig::new(OpenAi, turns(&["read"; 2]), json!({})).await;
    let sessions = rig.sessions();
    turn(&sessions, "alice", "a").await;
    rig.mcp.restart();
    turn(&sessions, "alice", "a").await;
    assert_eq!(rig.results(), ["read ran"; 2]);
    assert_eq!((rig.mcp.heard("initialize").len(), rig.mcp.ran().len()), (2, 2));
}

#[tokio::test]
async fn a_server_with_no_handshake_works() {
    let mcp = Mcp::offering(&["read"]).await.without_handshake();
    let extra = json!({"tools": {"new": {"url": mcp.url, "allow": ["*"]}}});
    let rig = Rig::new(OpenAi, turns(&["read"]), extra).await;
    turn(&rig.sessions(), "alice", "a").await;
    assert_eq!(rig.results(), ["read ran"]);
}

#[tokio::test]
async fn a_server_that_is_down_fails_the_turn_unless_it_is_optional() {
    let work_root = TempDir::new().unwrap();
    for optional in [false, true] {
        let server =
            json!({"command": ["sh", "-c", "echo no key >&2; exit 2"], "optional": optional});
        let extra = json!({"work_root": work_root.path(), "tools": {"broken": server}});
        let rig = Rig::new(OpenAi, vec![OpenAi.saying("ok")], extra).await;
        assert_eq!(has_failed(&rig.chat().await.say("hi").await), !optional);
        let error = rig.agent().check().await.unwrap_err();
        assert_eq!(error.to_string(), r#"the tool server "broken" is not available"#);
        assert!(
            error.source().unwrap().to_string().ends_with(r#"(exit status: 2), saying "no key""#)
        );
    }
}

#[tokio::test]
async fn each_owner_has_her_own_process_and_folder_until_shutdown() {
    let work_root = TempDir::new().unwrap();
    let rig = Rig::new(OpenAi, turns(&["where"; 3]), on_stdio(&work_root)).await;
    let (sessions, mut places) = (rig.sessions(), Vec::new());
    for (who, context) in [("alice", "a"), ("bob", "b"), ("alice", "c")] {
        turn(&sessions, who, context).await;
        let result = rig.results().remove(0);
        places.extend(
            result.split_once(' ').map(|(mark, folder)| (mark.to_owned(), folder.to_owned())),
        );
    }
    assert!(places[0] == places[2] && places[0].0 != places[1].0 && places[0].1 != places[1].1);
    assert!(places.iter().all(|(mark, _)| is_running(mark)));
    sessions.drain(Duration::ZERO).await;
    assert!(!places.iter().any(|(mark, _)| is_running(mark)));
}

#[tokio::test]
async fn a_process_that_crashes_or_freezes_is_replaced() {
    let work_root = TempDir::new().unwrap();
    let call = OpenAi.calling(&["crash", "where", "freeze", "where"].map(|tool| (tool, "")));
    let rig = Rig::new(OpenAi, vec![call, OpenAi.saying("ok")], on_stdio(&work_root)).await;
    let sessions = rig.sessions();
    turn(&sessions, "alice", "a").await;
    let results = rig.results();
    assert_begin(&results, &["The tool failed without", "", "The tool did not answer", ""]);
    let [frozen, fresh] = [1, 3].map(|n| results[n].split_once(' ').unwrap());
    assert!(is_running(fresh.0) && frozen.1 == fresh.1);
    eventually(async || !is_running(frozen.0)).await;
}

#[tokio::test]
async fn a_turn_that_calls_nothing_starts_nothing_and_sees_no_tool_of_anothers_folder() {
    let work_root = TempDir::new().unwrap();
    let script = turns(&["where"]).into_iter().chain([OpenAi.saying("ok"), OpenAi.saying("ok")]);
    let rig = Rig::new(OpenAi, script.collect(), on_stdio(&work_root)).await;
    let sessions = rig.sessions();
    turn(&sessions, "alice", "a").await;
    for (who, is_offered) in [("alice", true), ("bob", false)] {
        turn(&sessions, who, who).await;
        assert_eq!(
            rig.script.asked().pop().unwrap().body["tools"].to_string().contains("again"),
            is_offered,
            "{who}"
        );
    }
    assert_eq!(work_root.path().read_dir().unwrap().count(), 1, "only she has a folder");
}

#[tokio::test]
async fn a_model_is_told_which_limit_stopped_its_tool() {
    let work_root = TempDir::new().unwrap();
    let mut extra = on_stdio(&work_root);
    extra["tools"]["shell"]["memory_mb"] = 50.into();
    extra["tools"]["shell"]["call_timeout_s"] = 20.into();
    let rig = Rig::new(OpenAi, turns(&["hoard"]), extra).await;
    turn(&rig.sessions(), "alice", "a").await;
    assert_begin(
        &rig.results(),
        &["The tool was stopped: it used too much memory (memory_mb = 50)"],
    );
}
