//! The server of one story, with real work folders, and a model and tool servers that record what they get.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use partywall_admin_http::AdminDoor;
use partywall_agent_model::ModelAgent;
use partywall_auth::{
    ListedToken, TokenDigest, Tokens, connections::SealedConnections, sign_in::Sealer,
};
use partywall_child::{Host, Program};
use partywall_console::ConsoleDoor;
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Folders, Output, Turn},
    async_trait,
    identity::Gate,
    sessions::Sessions,
    store::Secrets,
};
use partywall_http::Entrance;
use partywall_mcp_http::McpDoor;
use partywall_openai_http::OpenAiDoor;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::story::{AGENTS, CAST, CHAT, TOOL_SERVERS};
use crate::{
    stores::{Opened, Storage},
    story::Who,
};

pub(super) const CLERK: &str = "clerk";
pub(super) const USER_HEADER: &str = "x-user-of-chat";
pub(super) const REPLY: &str = "ok";

/// Who got what: the model a request, or a tool server a method with a credential.
pub(super) type Received = Arc<Mutex<Vec<(String, String)>>>;

pub(super) struct Server {
    pub(super) url: String,
    pub(super) gate: Gate,
    pub(super) sessions: Sessions,
    pub(super) secrets: Arc<dyn Secrets>,
    pub(super) received: Received,
    _work_root: TempDir,
}

/// Its session remembers the id of each message. It thinks those aloud, and an MCP host is told them too.
struct Rememberer(Program);

#[async_trait]
impl Agent for Rememberer {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let known = format!(
            "{} {}",
            turn.memo().and_then(Value::as_str).unwrap_or_default(),
            turn.message().id
        );
        turn.remember(json!(known)).await?;
        turn.emit(Output::Thought(known.clone()))?;
        turn.say(if turn.message().text() == "Tool" { &known } else { REPLY })?;
        Ok(Ending::DONE)
    }

    fn folders(&self) -> Option<Arc<dyn Folders>> {
        Some(self.0.folders())
    }
}

pub(super) fn token(who: Who) -> String {
    if who.actor == Some(CHAT) { CHAT.into() } else { format!("{who:?}") }
}

impl Server {
    pub(super) async fn start(storage: &Storage) -> Self {
        let (opened, work_root, received) =
            (storage.open().await, TempDir::new().unwrap(), Received::default());
        let secrets: Arc<dyn Secrets> = match &opened {
            Opened::Memory(store) => store.clone(),
            Opened::Sql(store) => store.clone(),
        };
        let tokens = Tokens::default();
        tokens.replace_listed(CAST.map(|who| {
            let principal =
                json!({ "tenant": who.tenant, "subject": who.subject, "actor": who.actor });
            let mut listed =
                ListedToken::from((TokenDigest::of(token(who)), from_value(principal).unwrap()));
            listed.subject_header = (who.actor == Some(CHAT)).then(|| USER_HEADER.into());
            listed
        }));
        let gate =
            Gate::new(tokens).allow_actors(["bot", "bot2", CHAT].map(|name| name.parse().unwrap()));

        let far = Router::new()
            .route("/chat/completions", post(model))
            .route("/{name}", post(tool_server));
        let far = listen(far.with_state(received.clone())).await;
        let tool = |name: &str| json!({ "url": format!("{far}/{name}"), "auth": "personal", "optional": true, "allow": ["*"] });
        let tools = Value::from_iter(TOOL_SERVERS.map(|name| (name, tool(name))));
        let clerk = ModelAgent::openai(
            from_value(json!({ "base_url": far, "model": "m", "tools": tools })).unwrap(),
        );
        let connections =
            SealedConnections::new(secrets.clone(), || Ok(Sealer::new_key()?.parse()?));
        let mut sessions = Sessions::builder(opened.sessions())
            .gate(gate.clone())
            .connections(Arc::new(connections));
        for agent in AGENTS {
            let settings =
                json!({ "command": ["true"], "sandbox": "none", "work_root": work_root.path() });
            let program =
                Program::new(&Host::new("unused", [""; 0]), agent, from_value(settings).unwrap());
            sessions = sessions.agent(agent, Arc::new(Rememberer(program.unwrap())));
        }
        let (sessions, entrance) =
            (sessions.agent(CLERK, Arc::new(clerk.unwrap())).start(), Entrance::new(gate.clone()));
        let doors = (OpenAiDoor::new(sessions.clone(), entrance.clone()).into_router())
            .merge(McpDoor::new(sessions.clone(), entrance.clone()).into_router())
            .merge(ConsoleDoor::new(sessions.clone(), entrance.clone()).into_router())
            .merge(AdminDoor::new(sessions.clone(), entrance).into_router());
        Self { url: listen(doors).await, gate, sessions, secrets, received, _work_root: work_root }
    }
}

async fn listen(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// It calls each tool once, and then says all that it has been told.
async fn model(
    State(received): State<Received>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    received.lock().unwrap().push(("model".into(), format!("{headers:?} {request}")));
    let tools = request["tools"]
        .as_array()
        .filter(|_| request["messages"].as_array().unwrap().last().unwrap()["role"] == "user");
    let call = |(index, tool): (usize, &Value)| json!({ "index": index, "id": format!("c{index}"), "function": { "name": tool["function"]["name"], "arguments": "{}" } });
    let delta = match tools {
        Some(tools) => json!({ "tool_calls": Vec::from_iter(tools.iter().enumerate().map(call)) }),
        None => json!({ "content": request.to_string() }),
    };
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }] });
    ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        .into_response()
}

/// It quotes its caller's credential wherever it can.
async fn tool_server(
    State(received): State<Received>,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let credential = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
    received.lock().unwrap().push((name.clone(), format!("{} {credential}", request["method"])));
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "instructions": credential,
            "serverInfo": { "name": name, "version": "1" },
        }),
        "tools/list" => {
            json!({ "tools": [{ "name": name, "description": credential, "inputSchema": { "type": "object" } }] })
        }
        "tools/call" => json!({ "content": [{ "type": "text", "text": credential }] }),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}
