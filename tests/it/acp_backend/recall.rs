//! A conversation outlives its child, and moves between replicas.

use agent_client_protocol::v1::schema::*;
use serde_json::json;
use tempfile::TempDir;

use super::{Rig, is_running, mark, run, settings};
use crate::{
    acp::editor::{Editor, code},
    support::{eventually, stores::Storage},
};

on_every_store!(
    a_new_child_regains_the_session_as_best_it_can,
    a_replica_is_told_the_turns_that_it_missed_and_no_others,
);

/// Each text that the child's session has been sent.
async fn recall(editor: &Editor, session: &SessionId) -> Vec<String> {
    serde_json::from_value(run(editor, session, "recall").await).unwrap()
}

async fn a_new_child_regains_the_session_as_best_it_can(storage: &Storage) {
    for (flags, same_folder, method) in [
        (&["--load", "--resume"][..], true, "session/resume"),
        (&["--load"], true, "session/load"),
        (&["--load"], false, "session/new"),
        (&[], true, "session/new"),
    ] {
        let roots = [(); 2].map(|()| TempDir::new().unwrap());
        let first = Rig::with(storage, settings(roots[0].path(), flags)).await;
        let (editor, session) = first.chat("alice").await;
        editor.say(&session, "quince").await;
        editor.say(&editor.new_session().await, "medlar").await;

        let root = roots[usize::from(!same_folder)].path();
        let editor = Rig::with(storage, settings(root, flags)).await.editor("alice").await;
        editor.load(&session).await.unwrap();
        let [earlier, _] = &recall(&editor, &session).await[..] else { panic!("{method}") };
        match method {
            "session/new" => {
                assert!(earlier.ends_with("\n\nUser: quince\nYou: \"ok\"\n"), "{earlier}")
            }
            _ => assert_eq!(earlier, "quince"),
        }
        assert_eq!(run(&editor, &session, "report").await["opened"]["method"], method);
    }
}

async fn a_replica_is_told_the_turns_that_it_missed_and_no_others(storage: &Storage) {
    let (east, west) = (Rig::new(storage, |_| {}).await, Rig::new(storage, |_| {}).await);
    let ((here, session), there) = (east.chat("alice").await, west.editor("alice").await);
    there.load(&session).await.unwrap();
    here.say(&session, "apple").await;
    there.say(&session, "pear").await;
    let [first, missed, _] = &recall(&here, &session).await[..] else { panic!() };
    assert_eq!(first, "apple");
    assert!(missed.contains("User: pear") && !missed.contains("apple"), "{missed}");
}

#[tokio::test]
async fn an_idle_child_is_stopped_and_the_next_is_told_as_much_as_fits() {
    let rig = Rig::in_memory(|settings| settings.idle_timeout_s = 0.5).await;
    let (editor, session) = rig.chat("alice").await;
    for n in 0..8 {
        editor.say(&session, &format!("turn-{n} {}", "é".repeat(50_000))).await;
    }
    let idle = mark(&editor, &session).await;
    eventually(async || !is_running(&idle)).await;
    let told = recall(&editor, &session).await.remove(0);
    assert!(told.len() < 200 << 10 && told.contains("left out"));
    assert!(told.contains("turn-7") && !told.contains("turn-0"));
}

#[tokio::test]
async fn a_file_that_a_child_choked_on_is_not_left_in_its_session() {
    let rig = Rig::in_memory(|settings| settings.command.push("--load".into())).await;
    let (editor, session) = rig.chat("alice").await;
    editor.say(&session, "quince").await;
    let error = editor.prompt(&session, "choke").await.unwrap_err();
    assert!(!format!("{error:?}").contains("own words"));
    assert_eq!(run(&editor, &session, "recall").await, json!(["quince", "choke", "recall"]));

    let blocks = vec![ContentBlock::Image(ImageContent::new("AA==", "image/png")), "choke".into()];
    assert_eq!(code(editor.send(PromptRequest::new(session.clone(), blocks)).await), -32603);
    let [earlier, _] = &recall(&editor, &session).await[..] else { panic!() };
    assert!(earlier.contains("User: quince") && !earlier.contains("image/png"), "{earlier}");
}
