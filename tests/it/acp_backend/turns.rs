//! Whose child takes a turn, what it is told, and how the turn ends.

use std::time::Duration;

use agent_client_protocol::v1::schema::*;
use partywall_acp_stdio::Access;
use partywall_agent_acp::{AcpAgent, Settings};
use partywall_core::agent::Agent;
use serde_json::json;
use tempfile::TempDir;

use super::{AGENT, Rig, agent, is_running, mark, run, settings};
use crate::{
    acp::editor::{CWD, Editor, code, kinds},
    child::host,
    support::{eventually, people::scope, soon},
};

#[tokio::test]
async fn each_owner_key_has_a_child_and_a_folder_that_no_other_reaches() {
    let rig = Rig::in_memory(|_| {}).await;
    let (alice, hers) = rig.chat("alice").await;
    let report = run(&alice, &hers, "report").await;
    let note = format!("{}/note", report["opened"]["params"]["cwd"].as_str().unwrap());
    assert_eq!(run(&alice, &hers, &format!("write {note}")).await, true);
    assert_eq!(run(&alice, &alice.new_session().await, &format!("read {note}")).await, true);

    for who in ["bob", "concierge for alice", "alice@globex"] {
        let (other, theirs) = rig.chat(who).await;
        assert_ne!(mark(&other, &theirs).await, report["mark"]);
        for command in ["read", "write"] {
            assert_eq!(run(&other, &theirs, &format!("{command} {note}")).await, false, "{who}");
        }
    }
}

#[tokio::test]
async fn the_person_speaks_to_her_actors_child_in_its_session() {
    let rig = Rig::in_memory(|_| {}).await;
    let ((concierge, session), alice) =
        (rig.chat("concierge for alice").await, rig.editor("alice").await);
    alice.load(&session).await.unwrap();
    assert_eq!(mark(&alice, &session).await, mark(&concierge, &session).await);
}

#[tokio::test]
async fn a_child_is_offered_nothing_but_the_launchers_own_project() {
    let rig = Rig::in_memory(|_| {}).await;
    let tool = McpServer::Stdio(McpServerStdio::new("tool", "/bin/tool"));
    let open = async |access| {
        let editor = Editor::open(&rig.door, AGENT, access).await;
        let opened = editor.send(NewSessionRequest::new(CWD).mcp_servers(vec![tool.clone()]));
        let session = opened.await.unwrap().session_id;
        assert_eq!(editor.say(&session, "peek").await, "-32601");
        run(&editor, &session, "report").await
    };
    let local = open(Access::Launcher(scope("local").await)).await;
    assert_eq!(local["opened"]["params"], json!({"cwd": CWD, "mcpServers": [tool]}));
    let remote = open(Access::Admitted(scope("local").await)).await;
    assert_ne!(remote["opened"]["params"]["cwd"], CWD);
    assert_eq!(remote["opened"]["params"]["mcpServers"], json!([]));
    assert!(!remote["hello"]["clientCapabilities"].to_string().contains("true"));
}

#[tokio::test]
async fn all_that_a_child_does_is_passed_on_within_the_replys_limit() {
    let rig = Rig::in_memory(|_| {}).await;
    let (editor, session) = rig.chat("alice").await;
    assert_eq!(editor.prompt(&session, "work").await.unwrap(), StopReason::EndTurn);
    let updates = editor.take_updates();
    let mut told = kinds(&updates);
    told.dedup();
    assert_eq!(
        told,
        ["agent_thought_chunk", "plan", "tool_call", "tool_call_update", "agent_message_chunk"]
    );
    let [.., call, picture, _] = &updates[..] else { panic!() };
    assert_eq!((&call["title"], &call["status"]), (&json!("make"), &json!("completed")));
    assert_eq!(call["content"][0]["content"]["text"].as_str().unwrap().len(), 400_000);
    assert_eq!(picture["content"]["type"], "image");

    assert_eq!(editor.prompt(&session, "late").await.unwrap(), StopReason::MaxTokens);
    assert_eq!(editor.take_reply(), "afterthought");
}

#[tokio::test]
async fn a_crash_fails_that_childs_turns_and_nothing_else() {
    let rig = Rig::in_memory(|_| {}).await;
    let ((alice, idle), (bob, his)) = (rig.chat("alice").await, rig.chat("bob").await);
    let before = mark(&alice, &idle).await;
    let (waiting, spared) =
        (alice.prompt(&alice.new_session().await, "ask"), bob.prompt(&his, "hang"));
    let _unanswered = alice.question().await;
    bob.hears("hanging").await;

    assert_eq!(code(alice.prompt(&alice.new_session().await, "crash").await), -32603);
    assert_eq!(code(waiting.await), -32603);
    assert_ne!(mark(&alice, &idle).await, before);
    bob.cancel(&his);
    assert_eq!(spared.await.unwrap(), StopReason::Cancelled);
}

#[tokio::test]
async fn a_child_that_heeds_a_cancel_lives_and_one_that_does_not_is_replaced() {
    for (command, grace, lives) in [("hang", 60.0, true), ("deaf", 0.2, false)] {
        let rig = Rig::in_memory(|settings| settings.cancel_grace_s = grace).await;
        let (editor, session) = rig.chat("alice").await;
        let before = mark(&editor, &session).await;
        let turn = editor.prompt(&session, command);
        editor.hears("hanging").await;
        editor.cancel(&session);
        assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
        assert_eq!(mark(&editor, &session).await == before, lives);
        eventually(async || is_running(&before) == lives).await;
    }
}

#[tokio::test]
async fn a_child_that_falls_silent_fails_its_turn_and_is_told_to_stop() {
    for (command, grace, lives) in [("hang", 60.0, true), ("deaf", 0.2, false)] {
        let rig =
            Rig::in_memory(|it| (it.silence_timeout_s, it.cancel_grace_s) = (2.0, grace)).await;
        let (editor, session) = rig.chat("alice").await;
        let before = mark(&editor, &session).await;
        assert_eq!(code(editor.prompt(&session, command).await), -32603);
        assert_eq!(editor.take_reply(), "hanging");
        assert_eq!(mark(&editor, &session).await == before, lives);
    }
}

#[tokio::test]
async fn waiting_for_the_person_is_not_silence() {
    let rig = Rig::in_memory(|settings| settings.silence_timeout_s = 2.0).await;
    let (editor, session) = rig.chat("alice").await;
    let turn = editor.prompt(&session, "ask");
    let question = editor.question().await;
    let (other, later) = rig.chat("bob").await;
    assert_eq!(code(other.prompt(&later, "hang").await), -32603);
    question.choose("allow_once");
    assert_eq!(turn.await.unwrap(), StopReason::EndTurn);
}

#[tokio::test]
async fn a_child_that_never_opens_a_session_is_replaced() {
    let rig = Rig::in_memory(|settings| {
        settings.command.push("--first-freezes".into());
        settings.start_timeout_s = 1.0;
    })
    .await;
    let (editor, session) = rig.chat("alice").await;
    assert_eq!(code(editor.prompt(&session, "hello").await), -32603);
    eventually(async || editor.prompt(&session, "hello").await.is_ok()).await;
}

#[tokio::test]
async fn at_the_cap_only_an_idle_child_makes_room_and_none_outlives_the_server() {
    let rig =
        Rig::in_memory(|settings| (settings.max_processes, settings.start_timeout_s) = (1, 3.0))
            .await;
    let ((alice, hers), (bob, his)) = (rig.chat("alice").await, rig.chat("bob").await);
    let first = mark(&alice, &hers).await;
    let turn = alice.prompt(&hers, "ask");
    let question = alice.question().await;
    assert!(bob.prompt(&his, "hello").await.unwrap_err().message.contains("max_processes"));
    let waiting = bob.prompt(&his, "hello");
    bob.settle().await;
    question.choose("allow_once");
    turn.await.unwrap();
    waiting.await.unwrap();

    let second = mark(&bob, &his).await;
    assert!(!is_running(&first) && is_running(&second));
    soon(rig.sessions.drain(Duration::ZERO)).await;
    assert!(!is_running(&second));
}

#[tokio::test]
async fn a_check_says_what_to_set() {
    for (flags, method, advice) in [
        (&[][..], None, None),
        (&["--auth"], Some("api-key"), None),
        (&["--auth"], None, Some(r#"`auth_method` to one of ["api-key"]"#)),
        (&["--auth"], Some("browser"), Some("`auth_method`")),
        (&["--broken-shell"], None, Some("It failed.")),
        (&["--mute"], None, Some("`start_timeout_s`")),
    ] {
        let work_root = TempDir::new().unwrap();
        let mut settings = settings(work_root.path(), flags);
        settings.auth_method = method.map(Into::into);
        if flags == ["--mute"] {
            settings.start_timeout_s = 0.1;
        }
        let agent = agent(settings);
        let complaint = soon(agent.check()).await.err().map(|error| error.to_string());
        assert_eq!(complaint.is_some(), advice.is_some(), "{complaint:?}");
        assert!(
            complaint.iter().zip(advice).all(|(said, advice)| said.contains(advice)),
            "{complaint:?}"
        );
        agent.shut_down().await;
    }
}

#[test]
fn a_bad_setting_is_named() {
    let refusal = |settings: serde_json::Value| {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        AcpAgent::new(&host(), AGENT, settings).err().map(|invalid| invalid.to_string())
    };
    assert_eq!(refusal(json!({"command": ["sh"]})), None);
    assert!(refusal(json!({})).unwrap().starts_with("command"));
    for key in [
        "max_processes",
        "idle_timeout_s",
        "start_timeout_s",
        "silence_timeout_s",
        "cancel_grace_s",
        "approval_timeout_s",
    ] {
        assert!(refusal(json!({"command": ["sh"], key: 0})).unwrap().starts_with(key));
    }
}

#[tokio::test]
async fn too_long_a_line_fails_its_turn_and_the_next_one_works() {
    let rig = Rig::in_memory(|_| {}).await;
    let (alice, session) = rig.chat("alice").await;
    assert_eq!(code(alice.prompt(&session, "flood").await), -32603);
    assert_eq!(run(&alice, &session, "hello").await, "ok");
}
