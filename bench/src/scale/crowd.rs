//! A store that holds many owners' tasks.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde_json::json;
use sqlx::{Connection, PgConnection, SqliteConnection};
use tokio::time::sleep;

use crate::{
    figures::{Figures, MEMORY, START, millis},
    load::{WORKERS, a2a_client::Client},
    meter::{measure, repeat},
    server::{Server, Site},
    usage::Usage,
};

const TASKS_EACH: usize = 100;
const LONGEST_SWEEP: Duration = Duration::from_secs(900);

/// Fills the store through the door, and then gets, lists, restarts and sweeps.
pub(crate) async fn crowd(site: &Site<'_>, owners: usize) -> anyhow::Result<Figures> {
    site.configure(owners, "kind = 'echo'")?;
    let mut server = site.serve().await?;
    let mut clients = Client::several(site, [0; 2 * WORKERS]).await?;
    let count = Cell::new(0);
    // A prime stride takes the owners, and their tasks, in a scattered order.
    let next = |among: usize| count.replace(count.get() + 1) * 7919 % among;

    let (tasks, began) = (RefCell::new(Vec::new()), Instant::now());
    repeat(owners * TASKS_EACH, &mut clients, async |client| {
        let owner = next(owners);
        client.token = site.token(owner);
        client.echo().await.map(|task| tasks.borrow_mut().push((owner, task)))
    })
    .await?;
    let tasks = tasks.into_inner();
    let filled = tasks.len() as f64 / began.elapsed().as_secs_f64();

    let gets = measure(server.watched, &mut clients[..WORKERS], async |client| {
        let (owner, task) = &tasks[next(tasks.len())];
        client.token = site.token(*owner);
        client.get(task).await
    });
    let get = gets.await?.all_cpu().context("no figure")?;
    let lists = measure(server.watched, &mut clients[..WORKERS], async |client| {
        client.token = site.token(next(owners));
        client.list_of(TASKS_EACH, json!({})).await
    });
    let figures = Figures::default()
        .and(filled, "sends/s")
        .and(get, "µs of CPU a get")
        .and(lists.await?.all_cpu().context("no figure")?, "µs a list")
        .and(Usage::of(server.watched.server)?.mib(), MEMORY);
    if site.server == Server::Memory {
        return Ok(figures);
    }

    server.child.kill().await?;
    has_rows(site, "UPDATE tasks SET expires_at = 0").await?;
    let began = Instant::now();
    let _server = site.serve().await?;
    let started = began.elapsed();
    while has_rows(site, "SELECT 1 FROM tasks WHERE expires_at = 0 LIMIT 1").await? {
        ensure!(began.elapsed() < LONGEST_SWEEP, "the sweep took over {LONGEST_SWEEP:?}");
        sleep(began.elapsed() / 50).await;
    }
    let swept = tasks.len() as f64 / began.elapsed().as_secs_f64();
    Ok(figures.and(millis(started), START).and(swept, "swept/s"))
}

async fn has_rows(site: &Site<'_>, sql: &'static str) -> sqlx::Result<bool> {
    let statement = sqlx::raw_sql(sql);
    Ok(match site.server {
        Server::Sqlite => !statement
            .fetch_all(&mut SqliteConnection::connect(&site.store).await?)
            .await?
            .is_empty(),
        _ => !statement.fetch_all(&mut PgConnection::connect(&site.store).await?).await?.is_empty(),
    })
}
