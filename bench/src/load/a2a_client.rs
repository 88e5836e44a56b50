//! A2A 1.0 JSON-RPC on one kept connection.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::server::Site;

const COMPLETED: &str = "TASK_STATE_COMPLETED";
pub(crate) const PAGE: usize = 20;

pub(crate) struct Client {
    sender: http1::SendRequest<Full<Bytes>>,
    pub(crate) token: Option<String>,
    /// Where its messages go. With none, each opens a session.
    pub(crate) context: Option<String>,
}

/// A task's id, and what its agent said.
pub(crate) type Done = (String, String);

impl Client {
    pub(crate) async fn connect(site: &Site<'_>, user: usize) -> anyhow::Result<Self> {
        Self::at(site.address, site.token(user)).await
    }

    pub(crate) async fn at(address: SocketAddr, token: Option<String>) -> anyhow::Result<Self> {
        let socket = TokioIo::new(super::connect(address).await?);
        let (sender, connection) = http1::handshake(socket).await?;
        tokio::spawn(connection);
        Ok(Self { sender, token, context: None })
    }

    /// A client for each of these users.
    pub(crate) async fn several(
        site: &Site<'_>,
        users: impl IntoIterator<Item = usize>,
    ) -> anyhow::Result<Vec<Self>> {
        let mut clients = Vec::new();
        for user in users {
            clients.push(Self::connect(site, user).await?);
        }
        Ok(clients)
    }

    pub(crate) async fn send(&mut self, text: &str) -> anyhow::Result<Done> {
        done(&self.call("SendMessage", self.message(text)).await?["task"])
    }

    pub(crate) async fn echo(&mut self) -> anyhow::Result<Done> {
        let text = super::text();
        let (id, said) = self.send(&text).await?;
        ensure!(said == text, "sent {text}, and got {said}");
        Ok((id, said))
    }

    pub(crate) async fn get(&mut self, task: &Done) -> anyhow::Result<()> {
        let found = done(&self.call("GetTask", json!({ "id": task.0 })).await?)?;
        ensure!(found == *task, "asked for {task:?}, and got {found:?}");
        Ok(())
    }

    /// The first page of all her tasks, which must be full.
    pub(crate) async fn list(&mut self) -> anyhow::Result<Value> {
        self.page(PAGE, json!({})).await
    }

    /// The first page of those that pass a filter, which must be this many.
    pub(crate) async fn list_of(&mut self, total: usize, filter: Value) -> anyhow::Result<()> {
        let told = self.page(total.min(PAGE), filter).await?["totalSize"].take();
        ensure!(told == total, "a list of {total} tasks was said to have {told}");
        Ok(())
    }

    async fn page(&mut self, length: usize, mut filter: Value) -> anyhow::Result<Value> {
        filter["pageSize"] = PAGE.into();
        let page = self.call("ListTasks", filter).await?;
        let tasks = items(&page["tasks"]).filter(|task| task["id"].is_string()).count();
        ensure!(tasks == length, "the page has {tasks} tasks, not {length}");
        Ok(page)
    }

    /// Hands over each piece of the reply as it comes. The last event must be its completion.
    pub(crate) async fn stream(
        &mut self,
        text: &str,
        mut hear: impl FnMut(&str),
    ) -> anyhow::Result<()> {
        let (body, mut last) =
            (self.post("SendStreamingMessage", self.message(text)).await?, Value::Null);
        each_event(body, |event| {
            last = result(event.as_bytes())?;
            let artifacts = items(&last["task"]["artifacts"]);
            artifacts
                .chain([&last["artifactUpdate"]["artifact"]])
                .flat_map(texts)
                .for_each(&mut hear);
            Ok(())
        })
        .await?;
        let is_completion = |name| last[name]["status"]["state"] == COMPLETED;
        ensure!(["task", "statusUpdate"].into_iter().any(is_completion), "it ended on {last}");
        Ok(())
    }

    fn message(&self, text: &str) -> Value {
        let mut message = json!({ "messageId": Uuid::new_v4(), "role": "ROLE_USER", "parts": [{ "text": text }] });
        if let Some(context) = &self.context {
            message["contextId"] = context.as_str().into();
        }
        json!({ "message": message })
    }

    async fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        result(&self.post(method, params).await?.collect().await?.to_bytes())
    }

    async fn post(&mut self, method: &str, params: Value) -> anyhow::Result<Incoming> {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let response = self.exchange("/a2a/bench", "1.0", body.to_string().into()).await?;
        ensure!(response.status() == 200, "{method} got {}", response.status());
        Ok(response.into_body())
    }

    /// Posts any JSON to any path, in this version of A2A.
    pub(crate) async fn exchange(
        &mut self,
        path: &str,
        version: &str,
        body: Bytes,
    ) -> anyhow::Result<Response<Incoming>> {
        let mut request = Request::post(path)
            .header("host", "127.0.0.1")
            .header("content-type", "application/json")
            .header("a2a-version", version);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        self.sender.ready().await?;
        Ok(self.sender.send_request(request.body(body.into())?).await?)
    }
}

/// Hands over the data of each server-sent event as it comes.
pub(crate) async fn each_event(
    mut body: Incoming,
    mut hear: impl FnMut(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut unread = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        unread.extend_from_slice(&data);
        let Some(end) = data.iter().rposition(|byte| *byte == b'\n') else { continue };
        let lines = Vec::from_iter(unread.drain(..unread.len() - data.len() + end));
        let mut events = str::from_utf8(&lines)?.lines().filter_map(|it| it.strip_prefix("data:"));
        events.try_for_each(&mut hear)?;
    }
    Ok(())
}

fn result(reply: &[u8]) -> anyhow::Result<Value> {
    let mut reply: Value = serde_json::from_slice(reply)?;
    ensure!(reply["id"] == 1 && reply["result"].is_object(), "not a result: {reply}");
    Ok(reply["result"].take())
}

fn done(task: &Value) -> anyhow::Result<Done> {
    ensure!(task["status"]["state"] == COMPLETED, "not a completed task: {task}");
    let id = task["id"].as_str().context("a task has no id")?;
    Ok((id.to_owned(), items(&task["artifacts"]).flat_map(texts).collect()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(artifact: &Value) -> impl Iterator<Item = &str> {
    items(&artifact["parts"]).filter_map(|part| part["text"].as_str())
}
