//! A child's modes, options, commands and usage, at an editor.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    LoadSessionRequest, NewSessionRequest, SessionId, SetSessionConfigOptionRequest,
    SetSessionModeRequest, StopReason,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Rig, run, settings};
use crate::{
    acp::editor::{CWD, Editor, code},
    support::{eventually, stores::Storage},
};

on_every_store!(what_she_chose_holds_in_a_new_child_at_another_replica);

async fn rig(storage: &Storage, work_root: &Path, mode: Option<&str>) -> Rig {
    let mut settings = settings(work_root, &["--controls"]);
    settings.mode = mode.map(Into::into);
    Rig::with(storage, settings).await
}

async fn set_mode(editor: &Editor, session: &SessionId, mode: &'static str) -> Result<(), i32> {
    let outcome = editor.send(SetSessionModeRequest::new(session.clone(), mode)).await;
    outcome.map(drop).map_err(|error| error.code.into())
}

fn told(updates: &[Value], kind: &str) -> Value {
    updates.iter().rfind(|update| update["sessionUpdate"] == kind).cloned().unwrap_or_default()
}

#[tokio::test]
async fn a_new_session_has_its_modes_options_and_commands_before_any_prompt() {
    let folder = TempDir::new().unwrap();
    let rig = rig(&Storage::memory().await, folder.path(), Some("plan")).await;
    let editor = rig.editor("alice").await;
    let opened = editor.send(NewSessionRequest::new(CWD)).await.unwrap();
    assert_eq!(json!(opened.modes)["currentModeId"], "plan");
    assert_eq!(json!(opened.config_options)[0]["currentValue"], "small");
    editor.settle().await;
    let commands = told(&editor.take_updates(), "available_commands_update");
    assert_eq!(commands["availableCommands"][0]["name"], "review");
    assert_eq!(run(&editor, &opened.session_id, "settings").await, json!(["plan", null]));
}

#[tokio::test]
async fn a_mode_that_the_child_lacks_fails_the_turn_where_it_would_run_in_another() {
    let folder = TempDir::new().unwrap();
    let rig = rig(&Storage::memory().await, folder.path(), Some("careful")).await;
    let (editor, session) = rig.chat("alice").await;
    assert_eq!(code(editor.prompt(&session, "settings").await), -32603);
}

#[tokio::test]
async fn the_editor_hears_of_a_childs_own_change_and_of_its_usage() {
    let folder = TempDir::new().unwrap();
    let rig = rig(&Storage::memory().await, folder.path(), None).await;
    let (editor, session) = rig.chat("alice").await;
    editor.prompt(&session, "mode plan").await.unwrap();
    let updates = editor.take_updates();
    assert_eq!(told(&updates, "current_mode_update")["currentModeId"], "plan");
    let usage = told(&updates, "usage_update");
    assert_eq!(
        json!([usage["used"], usage["size"], usage["cost"]["amount"]]),
        json!([53, 200, 0.5])
    );
    assert_eq!(run(&editor, &session, "settings").await[0], "plan");
}

#[tokio::test]
async fn only_the_person_changes_a_mode_and_only_to_one_that_is_offered() {
    let folder = TempDir::new().unwrap();
    let rig = rig(&Storage::memory().await, folder.path(), None).await;
    let (actor, session) = rig.chat("concierge for alice").await;
    assert_eq!(set_mode(&actor, &session, "free").await, Err(-32600));
    let model = SetSessionConfigOptionRequest::new(session.clone(), "model", "large");
    assert_eq!(code(actor.send(model).await), -32600);
    run(&actor, &session, "mode free").await;
    assert_eq!(
        run(&actor, &session, "settings").await[0],
        "ask",
        "what it got by a prompt is undone"
    );

    let (alice, bob) = (rig.editor("alice").await, rig.editor("bob").await);
    assert_eq!(set_mode(&bob, &session, "free").await, Err(-32002));
    alice.load(&session).await.unwrap();
    assert_eq!(set_mode(&alice, &session, "unheard of").await, Err(-32602));
    assert_eq!(set_mode(&alice, &session, "free").await, Ok(()));
    assert_eq!(run(&actor, &session, "settings").await[0], "free");
}

async fn what_she_chose_holds_in_a_new_child_at_another_replica(storage: &Storage) {
    let folder = TempDir::new().unwrap();
    let (east, west) =
        (rig(storage, folder.path(), None).await, rig(storage, folder.path(), None).await);
    let ((here, session), there) = (east.chat("alice").await, west.editor("alice").await);
    set_mode(&here, &session, "free").await.unwrap();
    here.send(SetSessionConfigOptionRequest::new(session.clone(), "model", "large")).await.unwrap();
    let loaded = there.send(LoadSessionRequest::new(session.clone(), CWD)).await.unwrap();
    assert_eq!(json!(loaded.modes)["currentModeId"], "free");
    assert_eq!(run(&there, &session, "settings").await, json!(["free", "large"]));

    let turn = there.prompt(&session, "hang");
    there.hears("hanging").await;
    assert_eq!(set_mode(&here, &session, "ask").await, Err(-32600), "its turn runs elsewhere");
    assert_eq!(set_mode(&there, &session, "plan").await, Ok(()));
    there.cancel(&session);
    turn.await.unwrap();
    assert_eq!(run(&here, &session, "settings").await, json!(["plan", "large"]));
}

#[tokio::test]
async fn a_change_that_the_child_is_too_busy_for_holds_up_no_cancel() {
    let folder = TempDir::new().unwrap();
    let rig = rig(&Storage::memory().await, folder.path(), None).await;
    let (editor, session) = rig.chat("alice").await;
    let hers = run(&editor, &session, "sh pwd").await;
    let busy = Path::new(hers["output"].as_str().unwrap().trim()).join("busy");
    let turn = editor.prompt(&session, "sh touch busy; sleep 100");
    eventually(async || busy.exists()).await;
    let _change = editor.send(SetSessionModeRequest::new(session.clone(), "plan"));
    editor.cancel(&session);
    assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
}
