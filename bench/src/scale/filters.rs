//! Each kind of list, for one user who has many tasks.

use anyhow::Context;
use serde_json::json;

use crate::{
    figures::Figures,
    load::{
        WORKERS,
        a2a::echo,
        a2a_client::{Client, PAGE},
    },
    meter::{measure, repeat},
    server::Site,
};

pub(crate) const KINDS: [&str; 6] =
    ["µs for all", "in a context", "completed", "failed", "since lately", "since ever"];

/// The one context is her oldest, so that a scan from the latest would have to pass all the rest.
pub(crate) async fn lists(site: &Site<'_>, tasks: usize) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    let mut clients = Client::several(site, [0; WORKERS]).await?;
    clients[0].context = Some("oldest".into());
    repeat(2 * PAGE, &mut clients[..1], echo).await?;
    clients[0].context = None;
    repeat(tasks - 2 * PAGE, &mut clients, echo).await?;
    let latest = clients[0].list().await?;

    let filters = [
        (json!({}), tasks),
        (json!({ "contextId": "oldest" }), 2 * PAGE),
        (json!({ "status": "TASK_STATE_COMPLETED" }), tasks),
        (json!({ "status": "TASK_STATE_FAILED" }), 0),
        (json!({ "statusTimestampAfter": latest["tasks"][PAGE - 1]["status"]["timestamp"] }), PAGE),
        (json!({ "statusTimestampAfter": "2000-01-01T00:00:00Z" }), tasks),
    ];
    let mut figures = Figures::default();
    for ((filter, total), kind) in filters.into_iter().zip(KINDS) {
        let listed = measure(server.watched, &mut clients[..4], async |client| {
            client.list_of(total, filter.clone()).await
        });
        figures = figures.and(listed.await?.all_cpu().context("no figure")?, kind);
    }
    Ok(figures)
}
