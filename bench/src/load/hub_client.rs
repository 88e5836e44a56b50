//! One registered agent on a hub connection of its own.

use anyhow::{Context, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};
use uuid::Uuid;

use crate::server::Site;

pub(crate) const TEXT: &str = "ag2.msg.text";

pub(crate) struct Agent {
    socket: WebSocketStream<TcpStream>,
    pub(crate) id: Value,
    /// Whether it acknowledges each delivery, as a real client does, and expects none but those it waits for.
    pub(crate) is_attentive: bool,
    requests: u64,
}

impl Agent {
    pub(crate) async fn register(
        site: &Site<'_>,
        user: usize,
        rule: &Value,
    ) -> anyhow::Result<Self> {
        Self::named(site, user, "", rule).await
    }

    pub(crate) async fn named(
        site: &Site<'_>,
        user: usize,
        name_start: &str,
        rule: &Value,
    ) -> anyhow::Result<Self> {
        let (url, socket) = (format!("ws://{}/hub", site.address), super::connect(site.address));
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let (socket, _) = client_async_with_config(url, socket.await?, Some(config)).await?;
        let mut agent = Self { socket, id: Value::Null, is_attentive: true, requests: 0 };
        let mut passport = json!({ "name": format!("{name_start}{}", Uuid::new_v4()) });
        if let Some(token) = site.token(user) {
            passport["auth"] = json!({ "scheme": "api_key", "claim": { "token": token } });
        }
        let params = json!({ "passport": passport, "resume": {}, "skill_md": null, "rule": rule });
        agent.id = agent.request("register", params).await?["agent_id"].take();
        Ok(agent)
    }

    pub(crate) async fn request(&mut self, op: &str, params: Value) -> anyhow::Result<Value> {
        let mut response = self.attempt(op, params).await?;
        ensure!(response["ok"] == true, "{op} failed: {response}");
        Ok(response["result"].take())
    }

    /// The whole response, which may be a refusal.
    pub(crate) async fn attempt(&mut self, op: &str, params: Value) -> anyhow::Result<Value> {
        self.requests += 1;
        let id = self.requests.to_string();
        self.send(json!({ "kind": "request", "request_id": id, "op": op, "params": params }))
            .await?;
        loop {
            let frame = self.next().await?;
            let is_text = frame["envelope"]["event_type"] == TEXT;
            ensure!(!(is_text && self.is_attentive), "an unexpected delivery: {frame}");
            if frame["kind"] == "response" {
                ensure!(frame["request_id"] == id, "another request's response: {frame}");
                return Ok(frame);
            }
        }
    }

    /// Returns the envelope's id.
    pub(crate) async fn post(&mut self, mut envelope: Value) -> anyhow::Result<Value> {
        (envelope["sender_id"], envelope["audience"]) = (self.id.clone(), Value::Null);
        self.request("post_envelope", json!({ "envelope": envelope })).await
    }

    pub(crate) async fn receive(&mut self, event_type: &str) -> anyhow::Result<Value> {
        loop {
            let mut frame = self.next().await?;
            if frame["kind"] == "notify" && frame["envelope"]["event_type"] == event_type {
                return Ok(frame["envelope"].take());
            }
        }
    }

    pub(crate) async fn accept_invite(&mut self) -> anyhow::Result<()> {
        let invite = self.receive("ag2.channel.invite").await?;
        let acceptance = json!({
            "channel_id": invite["channel_id"],
            "event_type": "ag2.channel.invite.ack",
            "event_data": { "channel_id": invite["channel_id"] },
            "causation_id": invite["envelope_id"],
        });
        self.post(acceptance).await.map(drop)
    }

    pub(crate) async fn ping(&mut self) -> anyhow::Result<()> {
        self.send(json!({ "kind": "ping" })).await?;
        while self.next().await?["kind"] != "pong" {}
        Ok(())
    }

    async fn send(&mut self, frame: Value) -> anyhow::Result<()> {
        Ok(self.socket.send(Message::text(frame.to_string())).await?)
    }

    async fn next(&mut self) -> anyhow::Result<Value> {
        loop {
            let frame: Value = match self.socket.next().await.context("the hub hung up")?? {
                Message::Text(text) => serde_json::from_str(&text)?,
                Message::Close(reason) => bail!("the hub hung up: {reason:?}"),
                _ => continue,
            };
            ensure!(frame["kind"] != "error", "{frame}");
            if frame["kind"] == "notify" && self.is_attentive {
                ensure!(frame["recipient_id"] == self.id, "another agent's delivery: {frame}");
                let receipt = json!({
                    "kind": "receipt",
                    "status": "ack",
                    "recipient_id": self.id,
                    "envelope_id": frame["envelope"]["envelope_id"],
                    "channel_id": frame["envelope"]["channel_id"],
                });
                self.send(receipt).await?;
            }
            return Ok(frame);
        }
    }
}
