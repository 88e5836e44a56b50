//! What is sent to a chat completions server, and how its replies are read.

use partywall_core::{
    agent::{Output, Usage},
    content::{Content, Part},
    task::{State, StopReason},
};
use serde_json::json;

use super::{
    DONE, openai, outputs,
    script::{Answer, delta, finish},
    thoughts,
};

pub(super) fn file(media_type: &str, bytes: &str) -> Part {
    let mut part = Part::new(Content::Bytes(bytes.into()));
    part.media_type = Some(media_type.into());
    part
}

#[tokio::test]
async fn a_request_holds_the_settings_and_the_history() {
    let extra = json!({
        "api_key": "sk-1", "instructions": "Be brief.", "headers": {"X-Title": "Wall"},
        "body": {"temperature": 0.5}, "omit": ["stream_options"],
    });
    let (script, chat) = openai([Answer::saying("one"), Answer::saying("two")], extra).await;
    assert_eq!(chat.say("first").await.reply(), "one");
    assert_eq!(chat.say("second").await.state(), &DONE);

    let asked = &script.asked()[1];
    assert_eq!(asked.path, "/v1/chat/completions");
    assert_eq!(asked.headers["authorization"], "Bearer sk-1");
    assert_eq!(asked.headers["x-title"], "Wall");
    let messages = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "first"},
        {"role": "assistant", "content": "one"},
        {"role": "user", "content": "second"},
    ]);
    let body = json!({"model": "tiny", "messages": messages, "stream": true, "temperature": 0.5});
    assert_eq!(asked.body, body);
}

#[tokio::test]
async fn files_go_inline_if_they_can_and_are_named_if_not() {
    let (script, chat) = openai([Answer::saying("seen")], json!({})).await;
    let kinds = ["image/png", "text/csv", "image/tiff", "application/pdf"];
    chat.send(kinds.map(|media_type| file(media_type, "a,b")).into()).await;
    let pdf = json!({"filename": "document.pdf", "file_data": "data:application/pdf;base64,YSxi"});
    let expected = json!([
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,YSxi"}},
        {"type": "text", "text": "[attachment: text/csv, 3 bytes]\na,b"},
        {"type": "text", "text": "[attachment: image/tiff, 3 bytes]"},
        {"type": "file", "file": pdf},
    ]);
    assert_eq!(script.messages()[0]["content"], expected);
}

#[tokio::test]
async fn reasoning_and_usage_are_carried_outside_the_reply() {
    let answer = Answer::events(&[
        delta(json!({"reasoning_content": "Hm"})),
        delta(json!({"reasoning": "m.", "content": ""})),
        delta(json!({"content": "Yes."})),
        finish("stop"),
        json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}),
    ]);
    let view = openai([answer], json!({})).await.1.say("Well?").await;
    assert_eq!((&*view.reply(), &*thoughts(&view)), ("Yes.", "Hmm."));
    assert!(outputs(&view).any(|output| *output == Output::Usage(Usage::new(7, 3))));
}

#[tokio::test]
async fn a_reply_is_read_however_it_is_framed() {
    let (text, stop) = (delta(json!({"content": "né 🦀"})), finish("stop"));
    let whole = json!({"choices": [{"message": {"content": "né 🦀"}}]});
    let note = json!({"id": "", "choices": [{"delta": null, "content_filter_results": {}}]});
    let parts = json!([{"thinking": [{"text": "Hm."}]}, {"type": "text", "text": "né 🦀"}]);
    let framings = [
        ("split anywhere", Answer::saying("né 🦀").dribbled()),
        ("CRLF", Answer::stream(&format!("data: {text}\r\n\r\ndata: [DONE]\r\n\r\n"))),
        ("CR", Answer::stream(&format!("data:{text}\r\rdata:[DONE]\r\r"))),
        ("comments", Answer::stream(&format!(": hi\n\ndata:\n\ndata: {text}\n\ndata: {stop}\n\n"))),
        ("no last blank line", Answer::stream(&format!("data: {text}\n\ndata: [DONE]"))),
        (
            "no choices",
            Answer::events(&[json!({"choices": []}), json!({}), text.clone(), stop.clone()]),
        ),
        ("a filter's notes", Answer::events(&[text.clone(), note.clone(), stop.clone(), note])),
        ("parts", Answer::events(&[delta(json!({"content": parts})), stop.clone()])),
        ("reasoning in tags", Answer::saying("<think>Hm.</think>\n\nné 🦀")),
        ("left open", Answer::saying("né 🦀").held()),
        (
            "junk at the end",
            Answer::stream(&format!("data: {text}\n\ndata: {stop}\n\ndata: ?\n\n")),
        ),
        ("not streamed", Answer::json(200, &whole)),
        (
            "labelled as JSON",
            Answer::http(
                200,
                "content-type: application/json",
                &format!("data: {text}\n\ndata: {stop}\n\n"),
            ),
        ),
    ];
    for (framing, answer) in framings {
        let view = openai([answer], json!({})).await.1.say("hi").await;
        assert_eq!((view.state(), &*view.reply()), (&DONE, "né 🦀"), "{framing}");
    }
}

#[tokio::test]
async fn a_limit_or_a_filter_is_the_stop_reason() {
    for (reason, stop) in [
        ("length", StopReason::MaxTokens),
        ("content_filter", StopReason::Filtered),
        ("eos", StopReason::Finished),
    ] {
        let view =
            openai([Answer::events(&[delta(json!({"content": "So"})), finish(reason)])], json!({}))
                .await
                .1
                .say("hi")
                .await;
        assert_eq!(view.state(), &State::Completed(stop));
    }
}

#[tokio::test]
async fn past_the_budget_the_oldest_whole_turns_make_room_for_several_more() {
    let answers = vec![Answer::saying(&"r".repeat(30)); 10];
    let (script, chat) = openai(answers, json!({"context_budget_tokens": 110})).await;
    let mut initials = Vec::new();
    for (letter, length) in "abcdefghij".chars().zip([30; 9].into_iter().chain([3000])) {
        chat.say(&letter.to_string().repeat(length)).await;
        let messages = script.messages();
        let said = messages.as_array().unwrap().iter().step_by(2);
        initials.push(String::from_iter(said.map(|m| &m["content"].as_str().unwrap()[..1])));
    }
    assert_eq!(initials[5..], ["abcdef", "efg", "efgh", "efghi", "j"]);
}

#[tokio::test]
async fn half_a_surrogate_pair_fails_nothing() {
    let half = r#"data: {"choices": [{"delta": {"content": "a\ud83c"}, "finish_reason": "stop"}]}"#;
    let view = openai([Answer::stream(half)], json!({})).await.1.say("hi").await;
    assert_eq!((view.state(), &*view.reply()), (&DONE, "a\u{fffd}"));
}
