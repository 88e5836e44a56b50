//! What the doors share whose callers wait for a whole turn on one request.

use axum::http::{HeaderMap, StatusCode};
use partywall_core::task::Task;
use url::{Url, form_urlencoded::Serializer};

use crate::Denial;

/// What a client or a proxy has marked a request with, so that a repeat of it joins the first.
pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Denial> {
    let Some(key) = headers.get("idempotency-key").filter(|key| !key.is_empty()) else {
        return Ok(None);
    };
    let unfit = || {
        Denial::new(StatusCode::BAD_REQUEST, "Idempotency-Key may be up to 256 ASCII characters.")
    };
    key.to_str().ok().filter(|key| key.len() <= 256).map(Some).ok_or_else(unfit)
}

/// Where the console at this URL shows a task's conversation.
pub fn console_link(console: &Url, task: &Task) -> String {
    let fields = [("agent", &task.agent), ("conversation", &task.context_id)];
    let place = Serializer::new(String::new()).extend_pairs(fields).finish();
    format!("{}/#{place}", console.as_str().trim_end_matches('/'))
}
