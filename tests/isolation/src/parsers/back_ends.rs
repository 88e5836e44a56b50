//! Whatever a model server or a remote agent answers, the task settles and the next one runs.

use std::sync::Arc;

use partywall_agent_a2a::{self as remote, A2aAgent, client::Client};
use partywall_agent_model::{self as model, ModelAgent};
use partywall_core::{
    agent::Agent,
    content::{Message, Part},
    identity::{Credential, Gate, Principal},
    sessions::{Sessions, Submission},
    task::Stage,
};
use partywall_store_memory::MemoryStore;
use serde_json::{Value, json};

use super::{damage, robustness::withstands, stub::Stub};

const CASES: usize = 150;
const REPLY: &str = "Olé 🦀";

fn event(data: &str) -> String {
    format!("event: message\r\ndata: {data}\r\n\r\n")
}

fn stream(events: &[Value]) -> String {
    events.iter().map(|data| event(&data.to_string())).collect()
}

/// In each turn, `agent` first hears these events from `stub`, and then its usual answer.
async fn withstands_events(agent: impl Agent, stub: &Stub, events: &[Value]) {
    let sessions = Sessions::builder(Arc::new(MemoryStore::new()));
    let sessions = sessions.agent("far", Arc::new(agent)).start();
    let user = Gate::new(Principal::local()).admit(Credential::default()).await.unwrap();
    let caller = sessions.caller(&user, "far").unwrap();
    withstands(&stream(events), (CASES, damage::series(events, event)), async |answer| {
        stub.answer_next(answer);
        let submission = Submission::new(Message::new("m", vec![Part::text("hi")]));
        let view = caller.submit(submission).await.unwrap().settled().await.unwrap();
        view.state().stage() == Stage::Completed && view.reply().starts_with(REPLY)
    })
    .await;
}

#[tokio::test]
async fn an_openai_stream() {
    let delta = |delta| json!({ "choices": [{ "delta": delta }] });
    let call = |call| delta(json!({ "tool_calls": [call] }));
    let details = json!([{ "type": "reasoning.text", "index": 0, "text": "hm" }]);
    let events = [
        delta(json!({ "reasoning_content": "hm", "reasoning_details": details })),
        delta(json!({ "content": "<think>é</thi" })),
        delta(json!({ "content": format!("nk>{REPLY}") })),
        call(json!({ "index": 0, "id": "c", "function": { "name": "f", "arguments": "{\"n\":" } })),
        call(json!({ "index": 0, "function": { "arguments": "1}" } })),
        json!({ "choices": [{ "finish_reason": "tool_calls" }] }),
        json!({ "usage": { "prompt_tokens": 1, "completion_tokens": 2 } }),
    ];
    let ending =
        json!({ "choices": [{ "finish_reason": "stop" }], "usage": { "prompt_tokens": 1 } });
    let stub = Stub::serve(&stream(&[ending])).await;
    let agent = ModelAgent::openai(model::Settings::new(&stub.url, "m")).unwrap();
    withstands_events(agent, &stub, &events).await;
}

#[tokio::test]
async fn an_anthropic_stream() {
    let start =
        |at, block| json!({ "type": "content_block_start", "index": at, "content_block": block });
    let delta = |at, delta| json!({ "type": "content_block_delta", "index": at, "delta": delta });
    let ending = |reason| {
        let (delta, usage) = (json!({ "stop_reason": reason }), json!({ "output_tokens": 2 }));
        json!({ "type": "message_delta", "delta": delta, "usage": usage })
    };
    let events = [
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 1 } } }),
        start(0, json!({ "type": "thinking", "thinking": "hm" })),
        delta(0, json!({ "signature": "c2ln" })),
        start(1, json!({ "type": "text", "text": "" })),
        delta(1, json!({ "text": REPLY })),
        start(2, json!({ "type": "tool_use", "id": "c", "name": "f", "input": {} })),
        delta(2, json!({ "partial_json": "{\"n\":1}" })),
        json!({ "type": "content_block_stop", "index": 2 }),
        ending("tool_use"),
        json!({ "type": "message_stop" }),
    ];
    let stub = Stub::serve(&stream(&[ending("end_turn")])).await;
    let agent = ModelAgent::anthropic(model::Settings::new(&stub.url, "m")).unwrap();
    withstands_events(agent, &stub, &events).await;
}

/// A damaged card may name any host, so these are only read, and their agent is never called.
#[tokio::test]
async fn a_remote_agents_card() {
    let stub = Stub::serve("").await;
    for good in [card("1.0"), card("0.3")] {
        withstands(&good.to_string(), (CASES, damage::body(&good)), async |card| {
            stub.answer_next(card);
            let client = Client::new(&remote::Settings::new(&stub.url)).unwrap();
            client.connect().await.is_ok_and(|connection| connection.card().skills.len() == 1)
        })
        .await;
    }
}

#[tokio::test]
async fn a_remote_agents_replies_in_1_0() {
    let parts =
        json!([{ "raw": "aGk=", "filename": "a.png" }, { "data": { "of": "remote-task" } }]);
    let said = json!({ "messageId": "m", "role": "ROLE_AGENT", "parts": [{ "text": REPLY }] });
    let artifact = json!({ "artifactId": "a", "parts": parts });
    let task =
        |state| json!({ "id": "remote-task", "contextId": "c", "status": { "state": state } });
    let status = json!({ "state": "TASK_STATE_COMPLETED", "message": said });
    let events = [
        json!({ "task": task("TASK_STATE_WORKING") }),
        json!({ "artifactUpdate": { "taskId": "remote-task", "artifact": artifact, "append": true } }),
        json!({ "statusUpdate": { "taskId": "remote-task", "status": status } }),
    ];
    withstands_replies("1.0", events, task("TASK_STATE_FAILED")).await;
}

#[tokio::test]
async fn a_remote_agents_replies_in_0_3() {
    let file = json!({ "kind": "file", "file": { "bytes": "aGk=", "name": "a.png" } });
    let text = json!({ "kind": "text", "text": REPLY });
    let said = json!({ "kind": "message", "messageId": "m", "role": "agent", "parts": [text] });
    let artifact = json!({ "artifactId": "a", "parts": [file] });
    let task = |state| json!({ "kind": "task", "id": "remote-task", "status": { "state": state }, "history": [said] });
    let status = json!({ "state": "completed", "message": said });
    let events = [
        task("working"),
        json!({ "kind": "artifact-update", "taskId": "remote-task", "artifact": artifact }),
        json!({ "kind": "status-update", "taskId": "remote-task", "status": status }),
    ];
    withstands_replies("0.3", events, task("failed")).await;
}

/// `polled` is what the agent shows to whoever lost its stream.
async fn withstands_replies(version: &str, events: [Value; 3], polled: Value) {
    let reply = |result| json!({ "jsonrpc": "2.0", "id": 1, "result": result });
    let stub = Stub::serve(&reply(polled).to_string()).await;
    // A server of its own keeps the card whole, however often it is read again.
    let mut card = card(version);
    let endpoint = if version == "1.0" { "/supportedInterfaces/0/url" } else { "/url" };
    *card.pointer_mut(endpoint).unwrap() = stub.url.as_str().into();
    let settings = remote::Settings::new(Stub::serve(&card.to_string()).await.url);
    withstands_events(A2aAgent::new(&settings).unwrap(), &stub, &events.map(reply)).await;
}

fn card(version: &str) -> Value {
    let mut card = match version {
        "1.0" => json!({ "supportedInterfaces": [
            { "url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": version, "tenant": "t" },
        ] }),
        _ => json!({ "url": "/rpc", "preferredTransport": "JSONRPC" }),
    };
    card["capabilities"] = json!({ "streaming": true, "extensions": [{ "uri": "urn:a" }] });
    card["skills"] = json!([{ "id": "s", "name": "n", "tags": ["t"], "examples": ["e"] }]);
    card
}
