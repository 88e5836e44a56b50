//! Many users, each streaming from a slow model.

use std::time::Duration;

use anyhow::ensure;
use tokio::{task::JoinSet, time::sleep};

use crate::load::model;
use crate::{
    figures::{EACH, Figures, percentile},
    load::a2a_client::Client,
    meter::patiently,
    server::Site,
    usage::Usage,
};

const CHUNKS: usize = 20;
const PAUSE: Duration = Duration::from_secs(1);

/// The users arrive evenly over this time, and so are all there for a while afterwards.
const ARRIVALS: Duration = Duration::from_secs(10);

/// A chunk's delay is from the model's writing it to its user's reading it.
pub(crate) async fn slow(site: &Site<'_>, users: usize) -> anyhow::Result<Figures> {
    model::install(site, users)?;
    let server = site.serve().await?;
    let before = Usage::of(server.watched.server)?;
    let (mut streams, began) = (JoinSet::new(), tokio::time::Instant::now());
    for user in 0..users {
        tokio::time::sleep_until(began + ARRIVALS.mul_f64(user as f64 / users as f64)).await;
        let mut client = Client::connect(site, user).await?;
        streams.spawn(async move {
            let (prompt, mut delays) = (model::prompt(CHUNKS, PAUSE), Vec::new());
            client.stream(&prompt, |text| delays.extend(model::ages(text))).await?;
            ensure!(delays.len() == CHUNKS, "{} of {CHUNKS} chunks came", delays.len());
            Ok(delays)
        });
    }
    sleep(5 * PAUSE).await;
    let during = Usage::of(server.watched.server)?;
    let ended = async { streams.join_all().await.into_iter().collect::<anyhow::Result<Vec<_>>>() };
    let delays = patiently(ended).await?.concat();
    let cpu = Usage::of(server.watched.server)?.cpu_micros - before.cpu_micros;
    Ok(Figures::default()
        .and((during.kib - before.kib) / users as f64, EACH)
        .and(cpu / delays.len() as f64, "µs of CPU a chunk")
        .and(percentile(delays.clone(), 50), "ms of delay")
        .and(percentile(delays, 99), "ms at p99"))
}
