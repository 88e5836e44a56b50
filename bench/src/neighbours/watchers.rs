//! Consoles and streams that are left open on a large account.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use http_body_util::BodyExt;
use serde_json::json;
use sqlx::{Connection, PgConnection, raw_sql};
use tokio::{task::JoinSet, time::sleep};

use super::{
    Endless, HOSTILE, Stage, configure,
    large::{message, request, try_call},
    model,
};
use crate::{
    figures::{Figures, percentile},
    load::{WORKERS, a2a, a2a_client::Client},
    meter::repeat,
    server::Site,
    usage::Usage,
};

pub(crate) const SHARE_OF_CORE: &str = "% of a core";

const TASKS: usize = 100_000;
const IDLE: usize = 1000;
const OVERVIEW: &str = "/console/calls/overview";

/// She also keeps sending, so that every console always has something to read again.
pub(super) async fn consoles(stage: &Stage<'_>) -> Endless {
    fill(stage.site).await?;
    let mut open = JoinSet::new();
    watch(stage.site, stage.workers, OVERVIEW, "{}", &mut open).await?;
    stage
        .repeat([(Client::connect(stage.site, HOSTILE).await?, open)], async |(client, open)| {
            sleep(Duration::from_millis(100)).await;
            ensure!(open.try_join_next().is_none(), "a console was closed");
            a2a::echo(client).await
        })
        .await
}

/// Half are consoles, and half follow a task whose model is silent. The figure is the median of five
/// spells, with Postgres's time in it.
pub(crate) async fn idle(site: &Site<'_>) -> anyhow::Result<Figures> {
    configure(site, &format!("[limits]\nconnections_per_subject = {}", 2 * IDLE))?;
    let server = site.serve().await?;
    fill(site).await?;
    if server.watched.database.is_some() {
        // Autovacuum would do this during the spells, and it is the filling's cost.
        raw_sql("VACUUM ANALYZE").execute(&mut PgConnection::connect(&site.store).await?).await?;
    }
    let sent =
        try_call(&Stage::new(site, 1), "model", "1.0", message(model::SILENT, "0", false)).await?;
    let id = &sent.context("it was refused")?["result"]["task"]["id"];
    let mut open = JoinSet::new();
    watch(site, IDLE / 2, OVERVIEW, "{}", &mut open).await?;
    watch(
        site,
        IDLE / 2,
        "/a2a/model",
        &request("SubscribeToTask", json!({ "id": id })),
        &mut open,
    )
    .await?;

    let processes = [Some(server.watched.server), server.watched.database].into_iter().flatten();
    let cpu_micros =
        || processes.clone().map(|id| Ok(Usage::of(id)?.cpu_micros)).sum::<anyhow::Result<f64>>();
    let mut shares = Vec::new();
    for _ in 0..5 {
        let (before, began) = (cpu_micros()?, Instant::now());
        sleep(Duration::from_secs(4)).await;
        shares.push((cpu_micros()? - before) / began.elapsed().as_secs_f64() / 1e4);
    }
    ensure!(open.try_join_next().is_none(), "a stream was closed");
    Ok(Figures::default().and(percentile(shares, 50), SHARE_OF_CORE))
}

async fn fill(site: &Site<'_>) -> anyhow::Result<()> {
    repeat(TASKS, &mut Client::several(site, [HOSTILE; WORKERS]).await?, a2a::echo).await
}

/// Opens streams, each of which is read until it ends.
async fn watch(
    site: &Site<'_>,
    count: usize,
    path: &str,
    body: &str,
    open: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    for _ in 0..count {
        let mut client = Client::connect(site, HOSTILE).await?;
        let response = client.exchange(path, "1.0", body.to_owned().into()).await?;
        ensure!(response.status() == 200, "{path} got {}", response.status());
        let mut events = response.into_body();
        open.spawn(async move { while let Some(Ok(_)) = events.frame().await {} });
    }
    Ok(())
}
