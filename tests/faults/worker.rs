//! A model that speaks and calls a tool step after step, and the MCP server of that tool.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

/// Each but the last ends in a call.
pub(crate) const STEPS: usize = 12;
const WORDS: u32 = 4;

#[derive(Clone)]
pub(crate) struct Worker {
    pub(crate) url: String,
    /// How long a step's words take, and its call.
    pace: Duration,
    /// How often the tool was called with each argument.
    pub(crate) calls: Arc<Mutex<HashMap<String, usize>>>,
}

fn words(marker: &str, step: usize) -> impl Iterator<Item = String> {
    (0..WORDS).map(move |word| format!("{marker}.{step}.{word} "))
}

pub(crate) fn whole_reply(marker: &str) -> String {
    Vec::from_iter((0..STEPS).map(|step| String::from_iter(words(marker, step)))).join("\n\n")
}

impl Worker {
    pub(crate) async fn start(pace: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let worker = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            pace,
            calls: Arc::default(),
        };
        let routes = Router::new()
            .route("/chat/completions", post(complete))
            .route("/mcp", post(serve_tool));
        tokio::spawn(axum::serve(listener, routes.with_state(worker.clone())).into_future());
        worker
    }
}

async fn complete(State(worker): State<Worker>, Json(request): Json<Value>) -> impl IntoResponse {
    let messages = request["messages"].as_array().unwrap();
    let mut turn = messages.rsplit(|message| message["role"] == "user");
    let step = turn.next().unwrap().iter().filter(|message| message["role"] == "tool").count();
    let marker = messages.iter().rfind(|message| message["role"] == "user").unwrap()["content"]
        .as_str()
        .unwrap();
    let function = json!({ "name": request["tools"][0]["function"]["name"], "arguments": json!({ "what": format!("{marker}.{step}") }).to_string() });
    let call = json!({ "tool_calls": [{ "index": 0, "id": format!("call{step}"), "function": function }] });
    let deltas = words(marker, step)
        .map(|word| json!({ "content": word }))
        .chain((step + 1 < STEPS).then_some(call));
    let events = deltas
        .map(|delta| json!({ "choices": [{ "delta": delta }] }).to_string())
        .chain(["[DONE]".into()]);
    Sse::new(stream::iter(Vec::from_iter(events)).then(move |data| async move {
        sleep(worker.pace / (WORDS + 1)).await;
        Ok::<_, Infallible>(Event::default().data(data))
    }))
}

async fn serve_tool(State(worker): State<Worker>, Json(request): Json<Value>) -> Response {
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "worker", "version": "1" },
        }),
        "tools/list" => {
            json!({ "tools": [{ "name": "work", "inputSchema": { "type": "object" } }] })
        }
        "tools/call" => {
            let what = request["params"]["arguments"]["what"].as_str().unwrap();
            *worker.calls.lock().unwrap().entry(what.into()).or_default() += 1;
            sleep(worker.pace).await;
            json!({ "content": [{ "type": "text", "text": "done" }] })
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}
