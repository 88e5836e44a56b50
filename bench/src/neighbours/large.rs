//! Loads of large messages, large answers and JSON of many small values.

use std::{net::TcpListener, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, time::sleep};
use tokio_tungstenite::{
    client_async,
    tungstenite::{ClientRequestBuilder, Message},
};
use uuid::Uuid;

use super::{Endless, HOSTILE, Stage, model};
use crate::load::{a2a_client::Client, connect};

/// With the rest of its request, just within the door's limit.
const LARGE_BYTES: usize = (8 << 20) - 1000;

/// As many as fit in a request, which is too many, and nearly as many as are allowed.
pub(super) const DENSE_OBJECTS: [usize; 2] = [LARGE_BYTES / 7, 83_000];

pub(super) fn dense(objects: usize) -> String {
    format!("[{}0]", r#"{"":0},"#.repeat(objects))
}

fn large() -> String {
    format!("\"{}\"", "x".repeat(LARGE_BYTES))
}

/// A request to send `text`, with the JSON `data` as metadata that its answer leaves out.
pub(super) fn message(text: &str, data: &str, waits: bool) -> Bytes {
    let message = json!({
        "messageId": Uuid::new_v4(), "role": "ROLE_USER", "parts": [{ "text": text }], "metadata": { "data": "@" },
    });
    let configuration = json!({ "historyLength": 0, "returnImmediately": !waits });
    let request =
        request("SendMessage", json!({ "message": message, "configuration": configuration }));
    request.replacen(r#""@""#, data, 1).into()
}

pub(super) fn request(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

/// The start of the answer, or `None` if a limit refused it. The server may then hang up at once.
pub(super) async fn try_call(
    stage: &Stage<'_>,
    agent: &str,
    version: &str,
    body: Bytes,
) -> anyhow::Result<Option<Value>> {
    let mut client = Client::connect(stage.site, HOSTILE).await?;
    let Ok(response) = client.exchange(&format!("/a2a/{agent}"), version, body).await else {
        return Ok(None);
    };
    let (status, mut body, mut start) = (response.status().as_u16(), response.into_body(), None);
    while let Some(Ok(frame)) = body.frame().await {
        start = start.or(frame.into_data().ok());
    }
    ensure!([200, 413, 429].contains(&status), "it got {status}: {start:?}");
    // Only a short answer is read as JSON.
    let answer: Value =
        start.and_then(|start| serde_json::from_slice(&start).ok()).unwrap_or_default();
    ensure!(answer["error"].is_null(), "it got {answer}");
    Ok((status == 200).then_some(answer))
}

async fn store_large_tasks(stage: &Stage<'_>, count: usize) -> anyhow::Result<()> {
    let data = large();
    for _ in 0..count {
        try_call(stage, "bench", "1.0", message("hello", &data, true))
            .await?
            .context("a task was refused")?;
    }
    Ok(())
}

pub(super) async fn abandoned_lists(stage: &Stage<'_>) -> Endless {
    store_large_tasks(stage, 20).await?;
    let token = stage.site.token(HOSTILE).unwrap_or_default();
    let head = format!(
        "GET /a2a/bench/tasks HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n\r\n"
    );
    stage
        .repeat(0..stage.workers, async |_| {
            let mut socket = connect(stage.site.address).await?;
            socket.write_all(head.as_bytes()).await?;
            sleep(Duration::from_millis(200)).await;
            Ok(())
        })
        .await
}

pub(super) async fn pages(stage: &Stage<'_>) -> Endless {
    store_large_tasks(stage, 100).await?;
    let list = Bytes::from(request("ListTasks", json!({ "pageSize": 100 })));
    stage
        .repeat(0..stage.workers, async |_| {
            try_call(stage, "bench", "1.0", list.clone()).await.map(drop)
        })
        .await
}

pub(super) async fn dense_messages(stage: &Stage<'_>) -> Endless {
    let data = DENSE_OBJECTS.map(dense);
    stage
        .repeat(0..stage.workers, async |worker| {
            try_call(stage, "bench", "1.0", message("hello", &data[*worker % 2], true))
                .await
                .map(drop)
        })
        .await
}

pub(super) async fn dense_initialize(stage: &Stage<'_>) -> Endless {
    let initialize =
        request("initialize", json!({ "protocolVersion": 1, "_meta": { "data": "@" } }));
    let messages =
        DENSE_OBJECTS.map(|count| Message::text(initialize.replacen(r#""@""#, &dense(count), 1)));
    let bearer = format!("Bearer {}", stage.site.token(HOSTILE).unwrap_or_default());
    let upgrade =
        ClientRequestBuilder::new("ws://x/acp/bench".parse()?).with_header("authorization", bearer);
    stage
        .repeat(0..stage.workers, async |worker| {
            let (mut socket, _) =
                client_async(upgrade.clone(), connect(stage.site.address).await?).await?;
            // Past her limit, the server hangs up.
            if socket.send(messages[*worker % 2].clone()).await.is_ok() {
                socket.next().await;
            }
            Ok(())
        })
        .await
}

pub(super) async fn dense_model_events(stage: &Stage<'_>) -> Endless {
    stage
        .repeat(0..stage.workers, async |worker| {
            try_call(stage, "model", "1.0", message(model::DENSE[*worker % 2], "0", true))
                .await
                .map(drop)
        })
        .await
}

/// In A2A 0.3, where each notification holds the whole task.
pub(super) async fn silent_webhooks(stage: &Stage<'_>) -> Endless {
    let (receiver, data) = (TcpListener::bind("127.0.0.1:0")?, large());
    let url = format!("http://{}", receiver.local_addr()?);
    stage.repeat(0..stage.workers, async |_| {
        let sent = try_call(stage, "model", "1.0", message(model::SILENT, &data, false)).await?;
        let Some(id) = sent.map(|mut sent| sent["result"]["task"]["id"].take()) else { return Ok(()) };
        for hook in 0..10 {
            let config = json!({ "taskId": id, "pushNotificationConfig": { "id": hook.to_string(), "url": url } });
            try_call(stage, "model", "0.3", request("tasks/pushNotificationConfig/set", config).into()).await?;
        }
        try_call(stage, "model", "1.0", request("CancelTask", json!({ "id": id })).into()).await.map(drop)
    })
    .await
}
