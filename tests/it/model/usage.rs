//! What counts of each request.

use partywall_core::store::Days;

use super::{script::delta, *};
use crate::support::eventually;

/// What one turn of 300 bytes comes to, read and written. With `cancels`, it is cancelled once it has spoken.
async fn counted(answer: Answer, cancels: bool) -> (u64, u64) {
    let script = Script::serve([answer]).await;
    let agent = ModelAgent::openai(settings(&script, json!({}))).unwrap();
    let sessions =
        Sessions::builder(Arc::new(MemoryStore::default())).agent("model", Arc::new(agent)).start();
    let chat = Chat::at(&sessions, "alice", "chat").await;
    let accepted = chat.begin(vec![Part::text("x".repeat(300))]).await;
    if cancels {
        let id = accepted.view.task.id;
        eventually(async || !chat.caller.task(id).await.unwrap().reply().is_empty()).await;
        chat.caller.cancel(id).await.unwrap();
    }
    soon(accepted.settled()).await.unwrap();
    soon(sessions.drain(crate::support::PATIENCE)).await;
    let spend =
        sessions.usage(&scope("alice").await, Days::default()).await.unwrap().unwrap()["model"];
    (spend.input_tokens, spend.output_tokens)
}

#[tokio::test]
async fn what_is_reported_counts_and_the_rest_is_estimated() {
    let text = || delta(json!({ "content": "y".repeat(30) }));
    let usage =
        || json!({ "choices": [], "usage": { "prompt_tokens": 7, "completion_tokens": 2 } });
    let half_a_call = delta(
        json!({ "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "f", "arguments": "z".repeat(600) } }] }),
    );
    for (answer, cancels, expected) in [
        (Answer::events(&[text(), script::finish("stop"), usage()]), false, (7, 2)),
        (Answer::events(&[text(), script::finish("stop")]), false, (100, 10)),
        (
            Answer::stream(&format!("data: {}\n\ndata: {}\n\n", usage(), text())).held(),
            true,
            (7, 10),
        ),
        (
            Answer::stream(&format!("data: {}\n\ndata: {half_a_call}\n\n", text())),
            false,
            (100, 210),
        ),
        (Answer::json(401, &json!({})), false, (0, 0)),
    ] {
        assert_eq!(counted(answer, cancels).await, expected);
    }
}
