//! An echo agent over A2A.

use anyhow::ensure;
use serde_json::json;

use super::{WORKERS, a2a_client::Client};
use crate::{
    figures::Figures,
    meter::{measure, repeat},
    server::Site,
};

pub(crate) async fn send(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    measure(server.watched, &mut Client::several(site, 0..WORKERS).await?, echo).await
}

pub(crate) async fn stream(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    measure(server.watched, &mut Client::several(site, 0..WORKERS).await?, async |client| {
        let (text, mut said) = (super::text(), String::new());
        client.stream(&text, |piece| said += piece).await?;
        ensure!(said == text, "sent {text}, and got {said}");
        Ok(())
    })
    .await
}

pub(crate) async fn get(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    let mut workers = Vec::new();
    for mut client in Client::several(site, 0..WORKERS).await? {
        let mut tasks = Vec::new();
        for _ in 0..8 {
            tasks.push(client.echo().await?);
        }
        workers.push((client, tasks));
    }
    measure(server.watched, &mut workers, async |(client, tasks)| {
        tasks.rotate_left(1);
        client.get(&tasks[0]).await
    })
    .await
}

/// The first page of one user's tasks.
pub(crate) async fn list(site: &Site<'_>, tasks: usize) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    let mut clients = Client::several(site, [0; WORKERS]).await?;
    repeat(tasks, &mut clients, echo).await?;
    measure(server.watched, &mut clients[..4], async |client| {
        client.list_of(tasks, json!({})).await
    })
    .await
}

pub(crate) async fn echo(client: &mut Client) -> anyhow::Result<()> {
    client.echo().await.map(drop)
}
