//! Approvals, as a client sees them.

use partywall_core::{
    agent::{Ending, ToolCall},
    content::Part,
    task::ApprovalRequest,
};

use super::*;
use crate::support::PATIENCE;

on_every_store!(the_person_answers_for_her_actor_on_another_replica);

/// A task of `user`'s that waits for an approval, and the approval's id.
async fn waiting(user: &User, agent: &Puppet) -> (Value, Value) {
    let mut call = ToolCall::new("1", "pay");
    call.arguments = Some(json!({ "cents": u64::MAX }));
    let asks = Ending::NeedsApproval(Box::new(ApprovalRequest::new(call, PATIENCE * 10)));
    let (task, ()) = tokio::join!(user.send(hello()), async { agent.turn().await.end(asks) });
    let id = task["status"]["message"]["parts"][1]["data"]["approval"]["approval_id"].clone();
    (task, id)
}

/// An answer, sent on the task or on its context.
fn answering(on: &str, task: &Value, data: Value) -> Value {
    let named = if on == "taskId" { &task["id"] } else { &task["contextId"] };
    message(json!({ on: named, "parts": [{ "data": data }] }))
}

async fn the_person_answers_for_her_actor_on_another_replica(storage: &Storage) {
    let ((first, asker), (second, resumer)) =
        (Door::open(storage).await, Door::open(storage).await);
    let (actor, alice) = (first.user("concierge for alice"), second.user("alice"));
    let (task, id) = waiting(&actor, &asker).await;
    let approve = |on| answering(on, &task, json!({ "approval_id": id, "decision": "approve" }));

    assert_eq!(code(&actor.send(approve("taskId")).await), "approval_direct_only");
    assert_eq!(code(&second.user("bob").send(approve("contextId")).await), "forbidden");
    assert_eq!(alice.error("SendMessage", approve("taskId")).await, -32001);
    let (hers, ()) = tokio::join!(alice.send(approve("contextId")), async {
        let turn = resumer.turn().await;
        assert!(turn.resumption().unwrap().answer.as_ref().unwrap().decision.approved);
        turn.reply("paid");
    });
    for task in [hers, actor.get(&task).await] {
        assert_eq!((state(&task), reply(&task)), ("COMPLETED", &json!("paid")));
    }
    assert_eq!(code(&alice.send(approve("contextId")).await), "approval_not_pending");
}

#[tokio::test]
async fn only_a_whole_answer_to_that_approval_counts() {
    let (door, agent) = Door::open(&Storage::memory().await).await;
    let alice = door.user("alice");
    let (task, id) = waiting(&alice, &agent).await;
    let request = &task["status"]["message"]["parts"][1]["data"];
    assert_eq!((state(&task), &request["type"]), ("INPUT_REQUIRED", &json!("approval_request")));
    let exact: Value = serde_json::from_str(request["approval_json"].as_str().unwrap()).unwrap();
    assert_eq!(
        (&exact, &exact[0]["arguments"]["cents"]),
        (&request["approvals"], &json!(u64::MAX))
    );

    let answer = |id: &Value, decision: Value| {
        answering(
            "taskId",
            &task,
            json!({ "approval_id": id, "decision": decision, "comment": "no" }),
        )
    };
    for malformed in [json!("Approve"), json!(true), Value::Null] {
        assert_eq!(alice.error("SendMessage", answer(&id, malformed)).await, -32602);
    }
    for (params, expected) in [
        (message(json!({ "taskId": task["id"] })), "approval_pending"),
        (answer(&json!("another"), json!("approve")), "approval_not_pending"),
    ] {
        let again = alice.send(params).await;
        assert_eq!(code(&again), expected);
        assert_eq!(again["status"]["message"]["parts"][1]["data"], *request);
    }
    alice.start(answer(&id, json!("reject"))).await;
    let decision =
        agent.turn().await.resumption().unwrap().answer.as_ref().unwrap().decision.clone();
    assert_eq!((decision.approved, decision.comment.as_deref()), (false, Some("no")));
}

/// A remote agent's approval reaches us as a question, and the answer goes back as a message.
#[tokio::test]
async fn an_actor_cannot_answer_an_approval_that_was_put_as_a_question() {
    let (door, agent) = Door::open(&Storage::memory().await).await;
    for (who, expected) in [("concierge for alice", "INPUT_REQUIRED"), ("alice", "WORKING")] {
        let user = door.user(who);
        let asks = Ending::NeedsInput(vec![Part::text("May I?")]);
        let (task, ()) = tokio::join!(user.send(hello()), async { agent.turn().await.end(asks) });
        let approve = json!({ "approval_id": "theirs", "decision": "approve" });
        assert_eq!(state(&user.start(answering("taskId", &task, approve)).await), expected);
    }
}
