//! What is sent to a Messages server, and how its replies are read.

use partywall_core::{
    agent::{Output, Usage},
    content::Part,
    task::{State, StopReason},
};
use serde_json::{Value, json};

use super::{
    DONE, has_failed,
    openai::file,
    outputs,
    rig::{Provider::Anthropic, Rig},
    script::Answer,
    thoughts,
};

/// A block as it starts, then its deltas.
type Block = Vec<Value>;

pub(super) fn text(text: &str) -> Block {
    vec![json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text})]
}

pub(super) fn call(id: &str, name: &str, input: &str) -> Block {
    let (head, tail) = input.split_at(input.len() / 2);
    let piece = |text| json!({"type": "input_json_delta", "partial_json": text});
    vec![json!({"type": "tool_use", "id": id, "name": name, "input": {}}), piece(head), piece(tail)]
}

fn thinking(thought: &str, signature: &str) -> Block {
    vec![
        json!({"type": "thinking", "thinking": ""}),
        json!({"type": "thinking_delta", "thinking": thought}),
        json!({"type": "signature_delta", "signature": signature}),
    ]
}

fn begun(blocks: &[Block]) -> Vec<Value> {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, block) in blocks.iter().enumerate() {
        events.push(
            json!({"type": "content_block_start", "index": index, "content_block": block[0]}),
        );
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(block[1..].iter().map(delta));
        events.extend([
            json!({"type": "ping"}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    events
}

pub(super) fn message(blocks: &[Block], stop: &str) -> Answer {
    let usage = json!({"input_tokens": null, "output_tokens": 9});
    let ending = json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage});
    Answer::events(&[begun(blocks), vec![ending, json!({"type": "message_stop"})]].concat())
}

async fn rig(answers: Vec<Answer>) -> Rig {
    Rig::new(Anthropic, answers, json!({})).await
}

#[tokio::test]
async fn a_request_holds_the_settings_the_tools_and_the_files() {
    let extra = json!({"api_key": "sk-1", "instructions": "Be brief.", "body": {"max_tokens": 99}});
    let rig = Rig::new(Anthropic, vec![Anthropic.saying("seen")], extra).await;
    let parts = vec![Part::text(" "), file("image/png", "a,b"), file("application/pdf", "a,b")];
    let view = rig.chat().await.send(parts).await;
    assert_eq!((view.state(), &*view.reply()), (&DONE, "seen"));
    assert!(outputs(&view).any(|output| *output == Output::Usage(Usage::new(25, 9).cached(20))));

    let asked = &rig.script.asked()[0];
    assert_eq!(asked.path, "/v1/messages");
    assert_eq!(asked.headers["x-api-key"], "sk-1");
    assert_eq!(asked.headers["anthropic-version"], "2023-06-01");
    let mark = json!({"type": "ephemeral"});
    let source = |kind| json!({"type": "base64", "media_type": kind, "data": "YSxi"});
    let content = json!([
        {"type": "image", "source": source("image/png")},
        {"type": "document", "source": source("application/pdf"), "cache_control": mark},
    ]);
    let schema = json!({"type": "object", "properties": {}});
    let tool = |name| json!({"name": name, "description": "", "input_schema": schema});
    let body = json!({
        "model": "tiny", "max_tokens": 99, "stream": true,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [{"role": "user", "content": content}], "tools": [tool("read"), tool("write")],
    });
    assert_eq!(asked.body, body);
}

#[tokio::test]
async fn signed_thinking_goes_back_unchanged_and_in_its_place() {
    let redacted = json!({"type": "redacted_thinking", "data": "xyz"});
    let first = [
        thinking("Hm.", "sig-1"),
        text("Looking."),
        vec![redacted.clone()],
        call("t1", "read", ""),
    ];
    let second = [thinking("Ah.", "sig-2"), thinking("Unsigned.", ""), text("Found.")];
    let answers =
        vec![message(&first, "tool_use"), message(&second, "end_turn"), Anthropic.saying("ok")];
    let rig = rig(answers).await;
    let chat = rig.chat().await;
    let view = chat.say("look").await;
    assert_eq!((&*view.reply(), &*thoughts(&view)), ("Looking.\n\nFound.", "Hm.Ah.Unsigned."));
    chat.say("thanks").await;

    let signed =
        |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
    let said = |text| json!({"type": "text", "text": text});
    let call = json!({"type": "tool_use", "id": "t1", "name": "read", "input": {}});
    let result = json!({
        "type": "tool_result", "tool_use_id": "t1", "content": "read ran", "is_error": false,
        "cache_control": {"type": "ephemeral"},
    });
    let messages = rig.script.messages();
    assert_eq!(
        messages[1]["content"],
        json!([signed("Hm.", "sig-1"), said("Looking."), redacted, call])
    );
    assert_eq!(messages[2]["content"], json!([result]));
    assert_eq!(messages[3]["content"], json!([signed("Ah.", "sig-2"), said("Found.")]));
    assert_eq!(rig.script.asked()[1].body["messages"][1], messages[1]);
}

#[tokio::test]
async fn a_limit_or_a_refusal_is_the_stop_reason() {
    for (reason, stop) in [
        ("max_tokens", StopReason::MaxTokens),
        ("model_context_window_exceeded", StopReason::MaxTokens),
        ("refusal", StopReason::Filtered),
        ("stop_sequence", StopReason::Finished),
    ] {
        let view = rig(vec![message(&[text("So")], reason)]).await.chat().await.say("hi").await;
        assert_eq!(view.state(), &State::Completed(stop));
    }
}

#[tokio::test]
async fn overload_is_tried_again_only_before_the_reply_begins() {
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    let half = begun(&[text("half"), call("t1", "read", "{}")]);
    let broken = Answer::events(&[half.clone(), vec![overloaded.clone()]].concat());
    let rig = rig(vec![
        Answer::json(529, &overloaded),
        Answer::events(&[begun(&[]), vec![overloaded]].concat()),
        broken,
        Answer::events(&half),
    ])
    .await;
    let chat = rig.chat().await;
    for requests in [3, 4] {
        let view = chat.say("hi").await;
        assert!(has_failed(&view) && rig.mcp.ran().is_empty());
        assert_eq!((&*view.reply(), rig.script.asked().len()), ("half", requests));
    }
}

#[tokio::test]
async fn a_whole_message_is_read_too() {
    let content = json!([{"type": "tool_use", "id": "t1", "name": "read", "input": {"n": 1}}]);
    let whole = Answer::json(200, &json!({"type": "message", "content": content}));
    let rig = rig(vec![whole, Anthropic.saying("né 🦀").dribbled()]).await;
    assert_eq!(rig.chat().await.say("hi").await.reply(), "né 🦀");
    assert_eq!(rig.mcp.heard("tools/call")[0].1["arguments"], json!({"n": 1}));
}
