//! An MCP server over Streamable HTTP that records what it is asked.
//!
//! A call's arguments say what it does: `fail`, `refuse`, `break`, `crash` or `hang`; or return `result`.
//! Otherwise it answers "<tool> ran".

use std::{
    future::pending,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

/// What a failing server says, and no caller may hear.
pub(super) const INSIDES: &str = "db.internal.example";

#[derive(Default)]
struct Record {
    tools: Vec<&'static str>,
    has_no_handshake: bool,
    sessions: Vec<String>,
    requests: Vec<(HeaderMap, Value)>,
}

pub(super) struct Mcp {
    pub(super) url: String,
    record: Arc<Mutex<Record>>,
    _serving: AbortOnDropHandle<()>,
}

impl Mcp {
    pub(super) async fn offering(tools: &[&'static str]) -> Self {
        let record = Arc::new(Mutex::new(Record { tools: tools.into(), ..Record::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let router = Router::new().route("/mcp", post(answer)).with_state(record.clone());
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, record, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Makes it speak only the protocol's newest version.
    pub(super) fn without_handshake(self) -> Self {
        self.record.lock().unwrap().has_no_handshake = true;
        self
    }

    pub(super) fn restart(&self) {
        self.record.lock().unwrap().sessions.clear();
    }

    /// The headers and parameters of each request with this method.
    pub(super) fn heard(&self, method: &str) -> Vec<(HeaderMap, Value)> {
        let requests = self.record.lock().unwrap().requests.clone().into_iter();
        let matching = requests.filter(|(_, request)| request["method"] == method);
        matching.map(|(headers, mut request)| (headers, request["params"].take())).collect()
    }

    /// The names of the tools that have run.
    pub(super) fn ran(&self) -> Vec<Value> {
        self.heard("tools/call").into_iter().map(|(_, mut call)| call["name"].take()).collect()
    }
}

impl Record {
    fn admits(&mut self, headers: HeaderMap, request: &Value) -> bool {
        let session = headers.get("mcp-session-id").map(|id| id.to_str().unwrap().to_owned());
        self.requests.push((headers, request.clone()));
        session.is_none_or(|session| self.sessions.contains(&session))
    }
}

async fn answer(
    State(record): State<Arc<Mutex<Record>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if !record.lock().unwrap().admits(headers, &request) {
        return (StatusCode::BAD_REQUEST, reply(&Value::Null, "error", error(-32000)))
            .into_response();
    }
    if request["method"] == "tools/call" {
        return call(&request).await;
    }
    let mut record = record.lock().unwrap();
    let tool = |name: &&str| match *name {
        "malformed" => json!({"name": name, "inputSchema": 7}),
        "union" => {
            json!({"name": name, "inputSchema": {"anyOf": [{"properties": {"ids": {"type": "array"}}}, {}]}})
        }
        _ => json!({"name": name, "inputSchema": {"$schema": "draft-07"}}),
    };
    let capabilities = json!({"tools": {}});
    match request["method"].as_str().unwrap() {
        "initialize" if record.has_no_handshake => reply(&request, "error", error(-32601)),
        "initialize" => {
            let session = Uuid::new_v4().to_string();
            record.sessions.push(session.clone());
            let info = json!({"name": "test", "version": "1"});
            let mut hello = json!({"protocolVersion": "2025-03-26", "capabilities": capabilities, "serverInfo": info});
            if record.tools.contains(&"union") {
                hello["instructions"] = "Count from the floor.".into();
            }
            ([("mcp-session-id", session)], reply(&request, "result", hello)).into_response()
        }
        "server/discover" => {
            let found = json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
            });
            reply(&request, "result", found)
        }
        "tools/list" => reply(
            &request,
            "result",
            json!({"tools": record.tools.iter().map(tool).collect::<Value>()}),
        ),
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

async fn call(request: &Value) -> Response {
    let (name, arguments) = (&request["params"]["name"], &request["params"]["arguments"]);
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    let result = match arguments["do"].as_str() {
        Some("hang") => pending().await,
        Some("break") => return (StatusCode::BAD_GATEWAY, INSIDES).into_response(),
        Some("refuse") => return reply(request, "error", error(-32602)),
        Some("crash") => {
            return (
                StatusCode::INTERNAL_SERVER_ERROR,
                reply(&Value::Null, "error", error(-32603)),
            )
                .into_response();
        }
        Some("fail") => json!({"content": text("No such file"), "isError": true}),
        _ if arguments["result"].is_object() => arguments["result"].clone(),
        _ => json!({"content": text(&format!("{} ran", name.as_str().unwrap()))}),
    };
    reply(request, "result", result)
}

fn error(code: i32) -> Value {
    json!({"code": code, "message": "Not like that"})
}

fn reply(request: &Value, kind: &str, value: Value) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": request["id"], kind: value})).into_response()
}
