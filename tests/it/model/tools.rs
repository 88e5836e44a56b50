//! The tool loop, for both providers.

use std::sync::Arc;

use partywall_core::{
    agent::Progress,
    store::SessionStore,
    task::{State, StopReason},
};
use partywall_store_memory::MemoryStore;
use serde_json::{Value, json};

use super::{
    Chat, DONE, has_failed,
    mcp::{INSIDES, Mcp},
    rig::{
        PROVIDERS,
        Provider::{Anthropic, OpenAi},
        Rig, assert_begin, calls,
    },
    script::{Answer, delta, finish},
};

fn call_to_read(arguments: &str) -> Value {
    delta(
        json!({"tool_calls": [{"id": "c", "function": {"name": "read", "arguments": arguments}}]}),
    )
}

#[tokio::test]
async fn an_allowed_call_runs_shows_its_progress_and_goes_back() {
    for provider in PROVIDERS {
        let call = provider.calling(&[("read", r#"{"path": "a"}"#)]);
        let rig =
            Rig::new(provider, vec![call.clone(), call, provider.saying("ok")], json!({})).await;
        let view = rig.chat().await.say("look").await;
        assert_eq!((view.state(), &*view.reply()), (&DONE, "ok"));
        assert_eq!(rig.results(), ["read ran"; 2]);
        assert_eq!(rig.mcp.heard("tools/call")[0].1["arguments"], json!({"path": "a"}));

        let shown = calls(&view);
        let progress: Vec<_> = shown[..3].iter().map(|call| call.progress).collect();
        assert_eq!(progress, [Progress::Pending, Progress::Running, Progress::Done]);
        assert_eq!((&*shown[2].title, &shown[2].result), ("read", &Some(json!("read ran"))));
        assert!(shown[0].id == shown[2].id && shown[0].id != shown[3].id);
    }
}

#[tokio::test]
async fn whatever_goes_wrong_with_a_call_goes_back_to_the_model() {
    let (faulty, expected): (Vec<_>, Vec<_>) = [
        (("write", r#"{"path": "#), "The arguments are not a JSON object: EOF"),
        (("no such!", "{}"), r#"There is no tool named "no_such_"."#),
        (("read", r#"{"do": "fail"}"#), "No such file"),
        (("read", r#"{"do": "refuse"}"#), "Not like that"),
        (("read", r#"{"do": "break"}"#), "The tool failed without an answer."),
        (("read", r#"{"do": "hang"}"#), "The tool did not answer in time."),
    ]
    .into_iter()
    .unzip();
    for provider in PROVIDERS {
        let answers = vec![provider.calling(&faulty), provider.saying("ok")];
        let rig = Rig::new(provider, answers, json!({"files": {"call_timeout_s": 2}})).await;
        let view = rig.chat().await.say("try").await;
        assert_eq!(view.state(), &DONE);
        assert_begin(&rig.results(), &expected);
        assert_eq!(rig.mcp.ran(), ["read"; 4]);
        assert!(calls(&view).iter().all(|call| call.progress != Progress::Done));
        assert!(!format!("{view:?}").contains(INSIDES));
    }
}

#[tokio::test]
async fn a_result_becomes_bounded_text() {
    let image = json!({"type": "image", "data": "YQ==", "mimeType": "image/bmp"});
    let resource = json!({"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}});
    let results = [
        json!({"content": [image, resource]}),
        json!({"content": [], "structuredContent": {"n": 1}}),
        json!({"content": []}),
        json!({"content": [{"type": "text", "text": "é".repeat(20)}]}),
    ];
    let arguments = results.map(|result| json!({"result": result}).to_string());
    let call = OpenAi.calling(&arguments.each_ref().map(|arguments| ("read", &**arguments)));
    let extra = json!({"files": {"max_result_bytes": 31}});
    let rig = Rig::new(OpenAi, vec![call, OpenAi.saying("ok")], extra).await;
    rig.chat().await.say("look").await;
    let cut = "é".repeat(15) + "\n[10 more bytes are left out]";
    assert_eq!(rig.results(), ["[image, image/bmp]\ninside", r#"{"n":1}"#, "(no output)", &cut]);
}

#[tokio::test]
async fn past_max_steps_the_turn_stops_and_its_calls_are_remembered() {
    for provider in PROVIDERS {
        let call = provider.calling(&[("read", "")]);
        let answers = vec![call.clone(), call, provider.saying("ok")];
        let rig = Rig::new(provider, answers, json!({"max_steps": 2})).await;
        let chat = rig.chat().await;
        assert_eq!(
            chat.say("loop for ever").await.state(),
            &State::Completed(StopReason::MaxRequests)
        );
        assert_eq!(chat.say("well?").await.reply(), "ok");
        assert_eq!(rig.results(), ["read ran"; 2]);
        assert!(rig.script.messages().to_string().contains("loop for ever"));
    }
}

#[tokio::test]
async fn only_a_complete_reply_runs_its_calls() {
    for (ending, state, runs) in [
        (vec![finish("stop")], Some(DONE), 1),
        (vec![finish("length")], Some(State::Completed(StopReason::MaxTokens)), 0),
        (vec![finish("something new")], Some(DONE), 1),
        (vec![finish("content_filter")], Some(State::Completed(StopReason::Filtered)), 0),
        (vec![finish("error")], None, 0),
        (vec![], None, 0),
    ] {
        let answer = Answer::events(
            &[vec![delta(json!({"content": "So"})), call_to_read("{}")], ending].concat(),
        );
        let rig = Rig::new(OpenAi, vec![answer, OpenAi.saying("ok")], json!({})).await;
        let chat = rig.chat().await;
        let view = chat.say("look").await;
        assert!(state.map_or(has_failed(&view), |state| *view.state() == state));
        chat.say("and?").await;
        assert_eq!((rig.mcp.ran().len(), rig.results().len()), (runs, runs));
    }
}

#[tokio::test]
async fn signatures_and_reasoning_go_back_to_the_provider_that_made_them() {
    let signature = json!({"google": {"thought_signature": "sig-1"}});
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let answer = Answer::events(&[
        delta(json!({"reasoning_content": "H", "reasoning_details": [detail("H", "")]})),
        delta(json!({"reasoning_content": "m", "reasoning_details": [detail("m", "sig-2")]})),
        call_to_read("{}"),
        delta(json!({"tool_calls": [{"extra_content": signature}]})),
        finish("stop"),
    ]);
    let rig =
        Rig::new(OpenAi, vec![answer, OpenAi.saying("one"), OpenAi.saying("two")], json!({})).await;
    let store: Arc<dyn SessionStore> = Arc::new(MemoryStore::default());
    let chat = Chat::at(&rig.replica(store.clone()), "alice", "chat").await;
    chat.say("look").await;
    chat.say("again").await;
    let function = json!({"name": "read", "arguments": "{}"});
    let expected = json!({
        "role": "assistant", "content": "",
        "reasoning_content": "Hm", "reasoning_details": [detail("Hm", "sig-2")],
        "tool_calls": [{"id": "c", "type": "function", "function": function, "extra_content": signature}],
    });
    assert!(rig.script.asked()[1..].iter().all(|asked| asked.body["messages"][1] == expected));

    let other = Rig::new(Anthropic, vec![Anthropic.saying("three")], json!({})).await;
    Chat::at(&other.replica(store), "alice", "chat").await.say("and you?").await;
    assert_eq!(other.results(), ["read ran"]);
    assert!(!other.script.messages().to_string().contains("sig-"));
}

#[tokio::test]
async fn a_tool_keeps_its_name_unless_it_is_shared_or_unfit() {
    let one = Mcp::offering(&["find", "a.b", "a_b"]).await;
    let two = Mcp::offering(&["find", "list"]).await;
    let tools = json!({"one": {"url": one.url, "allow": ["a.*"]}, "two": {"url": two.url, "allow": ["find"]}});
    let call = OpenAi.calling(&[("a_b", ""), ("two__find", ""), ("one__find", "")]);
    let rig = Rig::new(OpenAi, vec![call], json!({"tools": tools})).await;
    let view = rig.chat().await.say("look").await;

    let offered = rig.script.asked()[0].body["tools"].clone();
    let names: Vec<_> =
        offered.as_array().unwrap().iter().map(|t| &t["function"]["name"]).collect();
    assert_eq!(names, ["one__find", "a_b", "a_b_2", "two__find", "list"]);
    assert_eq!([one.ran(), two.ran()], [["a.b"], ["find"]]);
    assert_eq!(view.task.approval().unwrap().call.title, "one__find");
}

#[tokio::test]
async fn a_results_image_and_structure_reach_the_model_in_later_turns_too() {
    let image = json!({"type": "image", "data": "cGl4ZWw=", "mimeType": "image/png"});
    let result = json!({"content": [image], "structuredContent": {"jar": "medlar"}});
    for provider in PROVIDERS {
        let call = provider.calling(&[("read", &json!({"result": result}).to_string())]);
        let rig =
            Rig::new(provider, vec![call, provider.saying("ok"), provider.saying("ok")], json!({}))
                .await;
        let chat = rig.chat().await;
        for text in ["look", "and again?"] {
            chat.say(text).await;
            // Once in the call's arguments, and once in its result.
            let sent = rig.script.messages().to_string();
            assert_eq!(["cGl4ZWw=", "medlar"].map(|it| sent.matches(it).count()), [2, 2], "{sent}");
        }
    }
}

#[tokio::test]
async fn a_tool_that_is_hidden_malformed_or_refused_is_left_out_and_the_rest_work() {
    let mcp = Mcp::offering(&["secret", "malformed", "refused", "read"]).await;
    let refusal = Answer::json(
        400,
        &json!({"error": {"message": "Invalid schema", "param": "tools[0].function.parameters"}}),
    );
    let answers =
        vec![refusal, OpenAi.calling(&[("secret", ""), ("read", "")]), OpenAi.saying("ok")];
    let tools = json!({"files": {"url": mcp.url, "allow": ["*"], "hide": ["sec*"]}});
    let rig = Rig::new(OpenAi, answers, json!({"tools": tools, "instructions": "Be brief."})).await;
    assert_eq!(rig.chat().await.say("look").await.reply(), "ok");
    let body = rig.script.asked().pop().unwrap().body;
    assert_eq!(
        Vec::from_iter(body["tools"].as_array().unwrap().iter().map(|it| &it["function"]["name"])),
        ["read"]
    );
    assert_eq!(mcp.ran(), ["read"]);
}

#[tokio::test]
async fn a_call_whose_error_names_no_request_fails_at_once_and_is_not_repeated() {
    let rig = Rig::new(
        OpenAi,
        vec![OpenAi.calling(&[("read", r#"{"do": "crash"}"#)]), OpenAi.saying("ok")],
        json!({}),
    )
    .await;
    assert_eq!(rig.chat().await.say("pay").await.reply(), "ok");
    assert_eq!(rig.mcp.ran(), ["read"]);
    assert_begin(&rig.results(), &["The tool failed without an answer."]);
}

#[tokio::test]
async fn the_results_in_a_refused_turn_are_not_sent_again() {
    let answers = vec![
        OpenAi.calling(&[("read", "")]),
        Answer::events(&[finish("content_filter")]),
        OpenAi.saying("ok"),
    ];
    let rig = Rig::new(OpenAi, answers, json!({})).await;
    let chat = rig.chat().await;
    chat.say("look").await;
    assert_eq!(rig.results(), ["read ran"]);
    chat.say("and?").await;
    assert_begin(&rig.results(), &["This call has been dealt with"]);
}
