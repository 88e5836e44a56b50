//! A child's permission requests, as approvals.

use agent_client_protocol::v1::schema::StopReason;
use partywall_core::{
    content::{Message, Part},
    sessions::Submission,
    task::Decision,
};
use serde_json::json;

use super::{Rig, run};
use crate::support::{eventually, soon, stores::Storage};

on_every_store!(a_bare_decision_at_another_replica_holds_for_that_call_alone);

async fn a_bare_decision_at_another_replica_holds_for_that_call_alone(storage: &Storage) {
    let (east, west) = (Rig::new(storage, |_| {}).await, Rig::new(storage, |_| {}).await);
    let (here, there) = (east.caller("alice").await, west.caller("alice").await);
    for (approved, option) in [(true, "allow_once"), (false, "reject_once")] {
        let asked = here.submit(Submission::new(Message::new("m", vec![Part::text("ask")]))).await;
        let task = soon(asked.unwrap().settled()).await.unwrap().task;
        let approval = task.approval().unwrap();
        assert_eq!(approval.call.title, "rm 0");
        assert!(approval.call.preview.as_ref().unwrap().ends_with("-old\n+new\n"));
        let decision = Decision::new(approval.id, approved);
        assert!(west.caller("bob").await.decide(task.id, decision.clone()).await.is_err());
        there.decide(task.id, decision).await.unwrap();
        eventually(async || there.task(task.id).await.unwrap().state().has_ended()).await;
        assert_eq!(there.task(task.id).await.unwrap().reply(), option);
    }
}

#[tokio::test]
async fn requests_that_come_together_are_asked_one_at_a_time() {
    let rig = Rig::in_memory(|_| {}).await;
    let (editor, session) = rig.chat("alice").await;
    let turn = editor.prompt(&session, "ask 3");
    for (n, option) in ["allow_always", "never offered", "reject_always"].into_iter().enumerate() {
        let question = editor.question().await;
        assert_eq!(question.request.session_id, session);
        assert_eq!(question.request.tool_call.fields.title, Some(format!("rm {n}")));
        question.choose(option);
    }
    turn.await.unwrap();
    assert_eq!(editor.take_reply(), "allow_always reject_once reject_always");
}

#[tokio::test]
async fn a_cancel_or_the_timeout_answers_every_open_request_as_cancelled() {
    for (timeout, cancels) in [(600.0, true), (0.2, false)] {
        let rig = Rig::in_memory(|settings| settings.approval_timeout_s = timeout).await;
        let (editor, session) = rig.chat("alice").await;
        let turn = editor.prompt(&session, "ask 2");
        if cancels {
            let _unanswered = editor.question().await;
            editor.cancel(&session);
        }
        assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
        let told = json!(["ask 2", "cancelled cancelled", "recall"]);
        assert_eq!(run(&editor, &session, "recall").await, told);
    }
}
