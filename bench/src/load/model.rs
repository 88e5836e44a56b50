//! A model server whose replies are as long and as slow as the prompt asks.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::LazyLock,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    response::{IntoResponse, Sse, sse::Event},
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpSocket, time::sleep};

use crate::{figures::millis, server::Site};

pub(crate) const CHUNK_BYTES: usize = 100;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Starts a model, and makes it the site's agent.
pub(crate) fn install(site: &Site<'_>, users: usize) -> anyhow::Result<SocketAddr> {
    let address = start(Router::new().route("/chat/completions", post(complete)))?;
    site.offer_model(users, address).map(|()| address)
}

/// Serves a model's routes.
pub(crate) fn start(routes: Router) -> anyhow::Result<SocketAddr> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let address = socket.local_addr()?;
    let listener = socket.listen(4096)?.tap_io(|socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

/// Those of an agent that calls the model at this address.
pub(crate) fn settings(address: SocketAddr) -> String {
    format!("kind = 'openai'\nbase_url = 'http://{address}'\nmodel = 'm'")
}

/// Asks for this many chunks, with a pause before each.
pub(crate) fn prompt(chunks: usize, pause: Duration) -> String {
    json!([chunks, pause]).to_string()
}

/// How many milliseconds ago the model wrote each chunk of this text.
pub(crate) fn ages(text: &str) -> impl Iterator<Item = f64> {
    let now = millis(EPOCH.elapsed());
    text.split_whitespace().map(move |written| now - written.parse().unwrap_or(f64::NAN))
}

async fn complete(Json(request): Json<Value>) -> impl IntoResponse {
    let prompt = request["messages"].as_array().and_then(|all| all.last()?["content"].as_str());
    let asked = prompt.and_then(|prompt| serde_json::from_str(prompt).ok());
    let (chunks, pause): (usize, Duration) = asked.unwrap_or_default();
    let chunk = move |_| async move {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        let text = format!("{:<CHUNK_BYTES$}", millis(EPOCH.elapsed()));
        event(json!([{ "index": 0, "delta": { "content": text } }]), Value::Null)
    };
    let usage =
        json!({ "prompt_tokens": 9, "completion_tokens": chunks, "total_tokens": chunks + 9 });
    let stop = json!([{ "index": 0, "delta": {}, "finish_reason": "stop" }]);
    let ending = [event(stop, Value::Null), event(json!([]), usage), "[DONE]".into()];
    let data = stream::iter(0..chunks).then(chunk).chain(stream::iter(ending));
    Sse::new(data.map(|data| Ok::<_, Infallible>(Event::default().data(data))))
}

fn event(choices: Value, usage: Value) -> String {
    let kind = "chat.completion.chunk";
    json!({ "id": "c", "object": kind, "created": 1, "model": "m", "choices": choices, "usage": usage }).to_string()
}
