//! A model in each API that refuses what the real ones do, and ends a turn as its message says.
//!
//! A message's first word is an order. Some words are refused wherever they stand in a request.

use std::{
    future::pending,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::script::{delta, finish};

/// How many bytes of messages fit.
pub(super) const CONTEXT: usize = 12_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Api {
    Chat,
    Responses,
    Messages,
}

pub(super) struct Strict {
    pub(super) base_url: String,
    asked: Arc<Mutex<Vec<Value>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Strict {
    pub(super) async fn serve() -> Self {
        let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new().route("/v1/{*api}", post(answer)).with_state(Arc::clone(&asked));
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { base_url, asked, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The requests since this was last called.
    pub(super) fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

/// A piece of a request, in no API's terms.
#[derive(Debug, Hash, PartialEq)]
enum Piece {
    User(String),
    Said(String),
    Call(String),
    Result(String),
    Signature(String),
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn pieces(item: &Value, role: &Value) -> Vec<Piece> {
    let (role, text) = (item.get("role").unwrap_or(role), |key: &str| {
        item[key].as_str().unwrap_or_default().to_owned()
    });
    let words = |words| if role == "user" { Piece::User(words) } else { Piece::Said(words) };
    let own = match item["type"].as_str() {
        _ if role == "system" => None,
        _ if role == "tool" => Some(Piece::Result(text("tool_call_id"))),
        Some("text" | "input_text" | "output_text") => Some(words(text("text"))),
        Some("tool_use" | "function") => Some(Piece::Call(text("id"))),
        Some("function_call") => Some(Piece::Call(text("call_id"))),
        Some("tool_result") => Some(Piece::Result(text("tool_use_id"))),
        Some("function_call_output") => Some(Piece::Result(text("call_id"))),
        Some("thinking") => Some(Piece::Signature(text("signature"))),
        Some("reasoning") => Some(Piece::Signature(text("encrypted_content"))),
        _ => (item["content"].is_string()
            && (item["tool_calls"].is_null() || item["content"] != ""))
            .then(|| words(text("content"))),
    };
    own.into_iter()
        .chain(
            list(&item["content"])
                .chain(list(&item["tool_calls"]))
                .flat_map(|inner| pieces(inner, role)),
        )
        .collect()
}

/// A signature holds only after the same model, instructions, tools and conversation.
fn signature(body: &Value, before: &[Piece]) -> String {
    let mut hasher = DefaultHasher::new();
    ["model", "system", "instructions", "tools"].map(|key| body[key].to_string()).hash(&mut hasher);
    before
        .iter()
        .filter(|piece| !matches!(piece, Piece::Signature(_)))
        .for_each(|piece| piece.hash(&mut hasher));
    hasher.finish().to_string()
}

/// What no request of ours may ever be refused for.
fn malformation(api: Api, body: &Value, all: &[Piece]) -> Option<String> {
    let (mut open, mut is_users_turn) = (Vec::new(), true);
    for piece in all {
        let fits = match piece {
            Piece::User(text) => {
                std::mem::take(&mut is_users_turn) && open.is_empty() && !text.trim().is_empty()
            }
            Piece::Said(text) => {
                !std::mem::replace(&mut is_users_turn, true)
                    && open.is_empty()
                    && !text.trim().is_empty()
            }
            Piece::Call(id) => {
                open.push(id);
                is_users_turn = false;
                !id.is_empty()
            }
            Piece::Result(id) => open.pop() == Some(id),
            Piece::Signature(_) => !is_users_turn,
        };
        if !fits {
            return Some(format!("{piece:?} is out of place in {all:?}"));
        }
    }
    let tools = body["tools"].to_string();
    let is_odd =
        tools.contains("anyOf") || tools.matches("array").count() > tools.matches("items").count();
    (is_odd || (api == Api::Responses && body["store"] != false) || !open.is_empty())
        .then(|| body.to_string())
}

async fn answer(
    State(asked): State<Arc<Mutex<Vec<Value>>>>,
    Path(path): Path<String>,
    Json(body): Json<Value>,
) -> Response {
    let api = match &*path {
        "messages" => Api::Messages,
        "responses" => Api::Responses,
        _ => Api::Chat,
    };
    asked.lock().unwrap().push(body.clone());
    let messages = body.get("input").unwrap_or(&body["messages"]);
    let (all, whole) = (
        Vec::from_iter(list(messages).flat_map(|item| pieces(item, &Value::Null))),
        messages.to_string(),
    );
    let refuse = |status: u16, message: &str| {
        // So long a wait is not waited for, which keeps the test quick.
        (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", "999")],
            Json(json!({"error": {"message": message}})),
        )
            .into_response()
    };
    if let Some(fault) = malformation(api, &body, &all) {
        // No remedy applies to this status, so the turn fails and the test with it.
        eprintln!("{fault}");
        return refuse(418, "malformed");
    }
    let is_stale = |(at, piece): (usize, &Piece)| matches!(piece, Piece::Signature(given) if *given != signature(&body, &all[..at]));
    match () {
        () if all.iter().enumerate().any(is_stale) => {
            return refuse(400, "Invalid `signature` in `thinking` block");
        }
        () if whole.len() > CONTEXT => return refuse(400, "prompt is too long"),
        () if whole.contains("corrupt") => return refuse(400, "Could not process image"),
        () if whole.contains("poison") => return refuse(500, "failed to load image"),
        () => {}
    }
    let at = all.iter().rposition(|piece| matches!(piece, Piece::User(_))).unwrap();
    let (Piece::User(message), has_called) = (&all[at], at + 1 < all.len()) else { unreachable!() };
    let echo = format!("you said: {message}");
    let (text, calls, end) = match message.split(' ').next().unwrap() {
        _ if whole.contains("nightshade") => ("First", true, End::Refusal),
        "overload" => return refuse(503, "overloaded"),
        "hang" => pending().await,
        "stumble" if has_called => return refuse(503, "overloaded"),
        "call" if has_called => (&*echo, false, End::Finished),
        "call" | "stumble" | "loop" => ("", true, End::Finished),
        "cut" => ("half", true, End::Length),
        "empty" => ("", false, End::Finished),
        "odd" => ("half", false, End::Unknown),
        "break" => ("half", true, End::Error),
        "stop" => ("half", true, End::Nothing),
        _ => (&*echo, false, End::Finished),
    };
    let events =
        events(api, &signature(&body, &all), text, calls.then(|| Uuid::new_v4().to_string()), end);
    String::from_iter(events.iter().map(|event| format!("data: {event}\n\n"))).into_response()
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Finished,
    Length,
    Refusal,
    Unknown,
    Error,
    Nothing,
}

fn events(api: Api, signature: &str, text: &str, call: Option<String>, end: End) -> Vec<Value> {
    let reason =
        |known: [&'static str; 3]| known.get(end as usize).copied().unwrap_or("network_error");
    let text = Some(text).filter(|text| !text.is_empty());
    let (mut events, last): (Vec<_>, _) = match api {
        Api::Chat => {
            let call = call.map(|id| json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": "read", "arguments": "{}"}}]}));
            (
                text.map(|text| json!({"content": text}))
                    .into_iter()
                    .chain(call)
                    .map(delta)
                    .collect(),
                finish(reason(["stop", "length", "content_filter"])),
            )
        }
        Api::Messages => {
            let thought = json!({"type": "thinking", "thinking": "", "signature": signature});
            let call =
                call.map(|id| json!({"type": "tool_use", "id": id, "name": "read", "input": {}}));
            let blocks = [thought]
                .into_iter()
                .chain(text.map(|text| json!({"type": "text", "text": text})))
                .chain(call);
            let both = |block| {
                [
                    json!({"type": "content_block_start", "content_block": block}),
                    json!({"type": "content_block_stop"}),
                ]
            };
            (
                blocks.flat_map(both).collect(),
                json!({"type": "message_delta", "delta": {"stop_reason": reason(["end_turn", "max_tokens", "refusal"])}}),
            )
        }
        Api::Responses => {
            let thought = json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": signature});
            let said = text.map(|text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
            let call = call.map(|id| json!({"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"}));
            let done = [thought]
                .into_iter()
                .chain(said)
                .chain(call)
                .map(|item| json!({"type": "response.output_item.done", "item": item}));
            let status = if end == End::Finished { "completed" } else { "incomplete" };
            let response = json!({"status": status, "error": null, "incomplete_details": {"reason": reason(["", "max_output_tokens", "content_filter"])}});
            let streamed =
                text.map(|text| json!({"type": "response.output_text.delta", "delta": text}));
            (
                streamed.into_iter().chain(done).collect(),
                json!({"type": format!("response.{status}"), "response": response}),
            )
        }
    };
    events.extend(match end {
        End::Error => {
            Some(json!({"type": "error", "error": {"type": "api_error", "message": "gone"}}))
        }
        End::Nothing => None,
        _ => Some(last),
    });
    events
}
