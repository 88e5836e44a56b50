//! What the doors share whose callers wait for a whole turn on one request.

use axum::http::HeaderMap;
use partywall_core::task::Task;
use url::{Url, form_urlencoded::Serializer};

const MAX_KEY_BYTES: usize = 255;

/// What a client or a proxy has marked a request with, so that a repeat of it joins the first.
pub fn idempotency_key(headers: &HeaderMap) -> Option<&str> {
    headers
        .get("idempotency-key")?
        .to_str()
        .ok()
        .filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()))
}

/// Where the console at this URL shows a task's conversation.
pub fn console_link(console: &Url, task: &Task) -> String {
    let fields = [("agent", &task.agent), ("conversation", &task.context_id)];
    let place = Serializer::new(String::new()).extend_pairs(fields).finish();
    format!("{}/#{place}", console.as_str().trim_end_matches('/'))
}
