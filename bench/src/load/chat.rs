//! Streamed chat completions, in front of a stand-in model.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{
    WORKERS,
    a2a_client::{Client, each_event},
    model,
};
use crate::{
    figures::{Figures, millis, percentile},
    meter::{measure, patiently},
    server::Site,
};

pub(crate) const FIRST_CHUNK: &str = "ms added to the first chunk";

const CHUNKS: usize = 20;
/// Enough that each chunk arrives by itself.
const PAUSE: Duration = Duration::from_millis(5);
const LONE_REPLIES: usize = 30;

/// The delay is that of a caller who has the server to herself, less that of asking the model.
pub(crate) async fn replies(site: &Site<'_>) -> anyhow::Result<Figures> {
    let model = model::install(site, WORKERS)?;
    let server = site.serve().await?;
    let mut clients = Client::several(site, 0..WORKERS).await?;
    let path = "/v1/chat/completions";
    let figures = measure(server.watched, &mut clients, async |client| {
        reply(client, path, CHUNKS, PAUSE).await.map(drop)
    });
    let figures = figures.await?;
    let through = first_chunk(&mut Client::connect(site, 0).await?, path).await?;
    let direct = first_chunk(&mut Client::at(model, None).await?, "/chat/completions").await?;
    Ok(figures.and(through - direct, FIRST_CHUNK))
}

async fn first_chunk(client: &mut Client, path: &str) -> anyhow::Result<f64> {
    let mut waits = Vec::new();
    for _ in 0..LONE_REPLIES {
        waits.push(millis(patiently(reply(client, path, 2, PAUSE)).await?));
        // What a server does after one reply is not the next one's delay.
        tokio::time::sleep(4 * PAUSE).await;
    }
    Ok(percentile(waits, 50))
}

/// Returns how long its first text took to come.
async fn reply(
    client: &mut Client,
    path: &str,
    chunks: usize,
    pause: Duration,
) -> anyhow::Result<Duration> {
    let messages = [json!({ "role": "user", "content": model::prompt(chunks, pause) })];
    let request = json!({ "model": "bench", "stream": true, "messages": messages });
    let (began, mut first, mut bytes, mut is_done) = (Instant::now(), None, 0, false);
    let response = client.exchange(path, "1.0", request.to_string().into()).await?;
    ensure!(response.status() == 200, "{path} got {}", response.status());
    each_event(response.into_body(), |event| {
        is_done = event.trim() == "[DONE]";
        if !is_done {
            let event: Value = serde_json::from_str(event)?;
            bytes += event["choices"][0]["delta"]["content"].as_str().map_or(0, str::len);
            first = first.or((bytes > 0).then(|| began.elapsed()));
        }
        Ok(())
    })
    .await?;
    ensure!(is_done && bytes == chunks * model::CHUNK_BYTES, "the reply ended after {bytes} bytes");
    first.context("it had no text")
}
