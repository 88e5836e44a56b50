//! Running the real program: limits, reloading, retention, erasure, logs and proxies.

mod erasure;
mod limits;
mod logs;
mod readiness;
mod reload;
mod tokens;

use std::fs;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{self, Message, client::IntoClientRequest},
};

use crate::support::{
    people::principal,
    program::{Home, Server, message},
    soon,
};

const EVERYONE: [&str; 4] = ["alice", "concierge for alice", "bob", "alice@globex"];

/// A configuration that lists these people, each with her name as her token.
fn listing(people: &[&str], settings: &str) -> String {
    let entry = |who: &&str| {
        let it = principal(who);
        let actor = it.actor().map(|actor| format!("actor = {actor:?}")).unwrap_or_default();
        let (subject, tenant) = (it.subject(), it.tenant());
        format!(
            "[[auth.tokens]]\ntoken = {who:?}\nsubject = {subject:?}\ntenant = {tenant:?}\n{actor}\n"
        )
    };
    format!(
        "{settings}\n[auth]\nallowed_actors = ['*']\n{}",
        String::from_iter(people.iter().map(entry))
    )
}

async fn serve(settings: &str) -> (Home, Server) {
    let home = Home::configured(&listing(&EVERYONE, settings));
    let server = home.serve(&["--store", "memory"]).await;
    (home, server)
}

fn save(home: &Home, text: &str) {
    fs::write(home.path("partywall.toml"), text).unwrap();
}

async fn call(server: &Server, who: &str, method: &str, params: Value) -> (u16, Value) {
    server.call(&[("authorization", &format!("Bearer {who}"))], "echo", method, params).await
}

/// Sends a message, and returns its task.
async fn send(server: &Server, who: &str, text: &str) -> Value {
    let (_, mut answer) = call(server, who, "SendMessage", message(text)).await;
    assert!(answer["result"]["task"].is_object(), "{answer}");
    answer["result"]["task"].take()
}

async fn finds(server: &Server, who: &str, task: &Value) -> bool {
    call(server, who, "GetTask", json!({"id": task["id"]})).await.1["result"].is_object()
}

struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    /// Upgrades, or gives the status that refused it.
    async fn open(server: &Server, path: &str, who: Option<&str>) -> Result<Self, u16> {
        let url = format!("{}{path}", server.url.replacen("http", "ws", 1));
        let mut request = url.into_client_request().unwrap();
        let header = |who| {
            (
                "authorization".parse::<axum::http::HeaderName>().unwrap(),
                format!("Bearer {who}").parse::<axum::http::HeaderValue>().unwrap(),
            )
        };
        request.headers_mut().extend(who.map(header));
        match soon(connect_async(request)).await {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(tungstenite::Error::Http(response)) => Err(response.status().as_u16()),
            Err(other) => panic!("{other}"),
        }
    }

    /// The next message, or `None` once the server has hung up.
    async fn next(&mut self) -> Option<Value> {
        match soon(self.0.next()).await? {
            Ok(Message::Text(text)) => Some(text.parse().unwrap()),
            _ => None,
        }
    }

    async fn ask(&mut self, frame: Value) -> Option<Value> {
        self.0.send(Message::text(frame.to_string())).await.ok()?;
        self.next().await
    }

    async fn hub_answers(&mut self) -> bool {
        self.ask(json!({"kind": "ping"})).await.is_some()
    }
}
