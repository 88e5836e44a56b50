//! A model server that does what the prompt's first word says.

use std::{
    collections::HashSet,
    future::pending,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use axum::{
    Json, Router, body::Bytes, http::header::CONTENT_TYPE, response::IntoResponse, routing::post,
};
use partywall_core::lock::lock;
use serde_json::Value;

use super::large::{DENSE_OBJECTS, dense};

pub(super) const SILENT: &str = "silent";
pub(super) const DENSE: [&str; 2] = ["dense-refused", "dense-allowed"];

/// Whether any other prompt has come twice.
pub(super) static WAS_ASKED_AGAIN: AtomicBool = AtomicBool::new(false);
static ASKED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);

static DENSE_REPLIES: LazyLock<[Bytes; 2]> =
    LazyLock::new(|| DENSE_OBJECTS.map(|count| reply(&dense(count))));

pub(super) fn start() -> anyhow::Result<String> {
    crate::load::model::start(Router::new().route("/chat/completions", post(complete)))
        .map(crate::load::model::settings)
}

async fn complete(Json(request): Json<Value>) -> impl IntoResponse {
    let last = request["messages"].as_array().and_then(|all| all.last()?["content"].as_str());
    let prompt = last.unwrap_or_default();
    let reply = match DENSE.iter().position(|word| *word == prompt) {
        Some(which) => DENSE_REPLIES[which].clone(),
        None if prompt == SILENT => pending().await,
        None => {
            WAS_ASKED_AGAIN.fetch_or(!lock(&ASKED).insert(prompt.into()), Relaxed);
            reply("0")
        }
    };
    ([(CONTENT_TYPE, "text/event-stream")], reply)
}

fn reply(extra: &str) -> Bytes {
    let choice = r#"{"delta":{"content":"hello"},"finish_reason":"stop"}"#;
    format!("data: {{\"choices\":[{choice}],\"extra\":{extra}}}\n\ndata: [DONE]\n\n").into()
}
