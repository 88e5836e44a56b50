//! Approvals, as permission requests.

use agent_client_protocol::v1::schema::*;
use partywall_acp_stdio::Access;
use partywall_core::{Signal, identity::Gate, task::Decision};
use serde_json::json;

use super::{AGENT, Rig, editor::Editor, handshake::Revocable};
use crate::support::{eventually, stores::Storage};

on_every_store!(
    only_an_offered_option_from_the_prompting_editor_approves,
    an_approval_with_no_process_behind_it_offers_allow_and_reject,
    an_actor_is_not_asked_and_the_person_answers_elsewhere,
    a_standing_grant_is_not_offered_in_an_actors_session,
    a_cancel_does_not_wait_for_the_answer,
);

/// Answers, as alice at another door, the approval that her latest task waits for.
async fn approve(rig: &Rig) {
    eventually(async || rig.tasks("alice").await.iter().any(|v| v.task.approval().is_some())).await;
    let task = rig.tasks("alice").await.remove(0).task;
    let decision = Decision::new(task.approval().unwrap().id, true);
    rig.caller("alice").await.decide(task.id, decision).await.unwrap();
}

async fn only_an_offered_option_from_the_prompting_editor_approves(storage: &Storage) {
    let rig = Rig::new(storage).await;
    let (editor, other) = (rig.editor("alice").await, rig.editor("alice").await);
    let session = editor.new_session().await;
    other.load(&session).await.unwrap();
    for (option, outcome) in [
        (Some("once"), r#"true Some("once")"#),
        (Some("always"), r#"true Some("always")"#),
        (Some("no"), r#"false Some("no")"#),
        (Some("never offered"), "false None"),
        (None, "false None"),
    ] {
        let turn = editor.prompt(&session, "ask");
        let question = editor.question().await;
        assert_eq!(question.request.session_id, session);
        assert_eq!(question.request.tool_call.fields.raw_input, Some(json!({"path": "build"})));
        match option {
            Some(option) => question.choose(option),
            None => question.responder.respond_with_internal_error("no").unwrap(),
        }
        assert_eq!(turn.await.unwrap(), StopReason::EndTurn);
        assert_eq!(editor.take_reply(), outcome);
    }
    assert!(other.was_never_asked().await);
}

async fn an_approval_with_no_process_behind_it_offers_allow_and_reject(storage: &Storage) {
    let editor = Rig::new(storage).await.editor("alice").await;
    let session = editor.new_session().await;
    for (option, outcome) in [("allow", "true"), ("reject", "false")] {
        let turn = editor.prompt(&session, "park");
        let question = editor.question().await;
        assert_eq!(question.kinds(), json!(["allow_once", "reject_once"]));
        question.choose(option);
        assert_eq!(turn.await.unwrap(), StopReason::EndTurn);
        assert_eq!(editor.take_reply(), outcome);
    }
}

async fn an_actor_is_not_asked_and_the_person_answers_elsewhere(storage: &Storage) {
    let concierge = Rig::new(storage).await.editor("concierge for alice").await;
    let turn = concierge.prompt(&concierge.new_session().await, "ask");
    approve(&Rig::new(storage).await).await;
    assert_eq!(turn.await.unwrap(), StopReason::EndTurn);
    assert_eq!(concierge.take_reply(), "true None");
    assert!(concierge.was_never_asked().await);
}

async fn a_standing_grant_is_not_offered_in_an_actors_session(storage: &Storage) {
    let rig = Rig::new(storage).await;
    let session = rig.editor("concierge for alice").await.new_session().await;
    let alice = rig.editor("alice").await;
    alice.load(&session).await.unwrap();
    let turn = alice.prompt(&session, "ask");
    let question = alice.question().await;
    assert_eq!(question.kinds(), json!(["allow_once", "reject_once"]));
    question.choose("always");
    turn.await.unwrap();
    assert_eq!(alice.take_reply(), "false None");
}

async fn a_cancel_does_not_wait_for_the_answer(storage: &Storage) {
    let editor = Rig::new(storage).await.editor("alice").await;
    let session = editor.new_session().await;
    for command in ["ask", "park"] {
        let turn = editor.prompt(&session, command);
        let question = editor.question().await;
        editor.cancel(&session);
        assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
        question.choose("once");

        let turn = editor.prompt(&session, command);
        let cancelled = RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled);
        editor.question().await.responder.respond(cancelled).unwrap();
        assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
    }
    assert_eq!(editor.take_reply(), "");
}

#[tokio::test]
async fn the_first_answer_wins_and_the_editors_question_is_withdrawn() {
    let rig = Rig::in_memory().await;
    let editor = rig.editor("alice").await;
    let turn = editor.prompt(&editor.new_session().await, "ask");
    let question = editor.question().await;
    approve(&rig).await;
    assert_eq!(turn.await.unwrap(), StopReason::EndTurn);
    assert_eq!(editor.take_reply(), "true None");
    assert!(question.responder.cancellation().is_cancelled());
}

#[tokio::test]
async fn a_lapsed_credential_approves_nothing_until_it_is_renewed() {
    for (renewed, outcome) in [
        (false, (StopReason::Cancelled, "")),
        (true, (StopReason::EndTurn, r#"true Some("once")"#)),
    ] {
        let (rig, revoked) = (Rig::in_memory().await, Signal::new());
        let gate = Gate::new(Revocable(revoked.clone()));
        let editor = Editor::open(&rig.door, AGENT, Access::Token(gate)).await;
        editor.sign_in("old").await.unwrap();
        let turn = editor.prompt(&editor.new_session().await, "ask");
        let question = editor.question().await;
        revoked.raise();
        if renewed {
            editor.sign_in("fresh").await.unwrap();
        }
        question.choose("once");
        assert_eq!((turn.await.unwrap(), &*editor.take_reply()), outcome);
    }
}
