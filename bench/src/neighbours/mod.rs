//! An ordinary user beside a hostile one, who stays within every default limit.

mod hub;
mod large;
mod model;
mod watchers;

use std::{
    cell::Cell,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use partywall_core::Signal;
use tokio::{runtime, task::spawn_blocking, time::sleep};
pub(crate) use watchers::{SHARE_OF_CORE, idle};

use crate::{
    figures::{Figures, millis, percentile},
    load::{WORKERS, a2a_client::Client},
    meter::patiently,
    server::Site,
    usage::peak_mib,
};

pub(crate) const SLOWDOWN: &str = "times as slow";
pub(crate) const PEAK_MEMORY: &str = "MiB at peak";

const ORDINARY: usize = 0;
const WELL_BEHAVED: usize = 1;
const HOSTILE: usize = 2;

const VISIT: Duration = Duration::from_secs(8);
const BETWEEN_CALLS: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub(crate) enum Hostile {
    AbandonedLists,
    Patterns,
    DenseMessages,
    DenseInitialize,
    DenseModelEvents,
    LargePages,
    SilentWebhooks,
    FullInbox,
    Hoard,
    Consoles,
}

/// A load's view of its run.
struct Stage<'a> {
    site: &'a Site<'a>,
    /// How many things the load does at once.
    workers: usize,
    /// Raised when the load has what it needs in the store.
    prepared: Signal,
    rounds: Cell<usize>,
}

/// A load runs until it is dropped.
type Endless = anyhow::Result<Infallible>;

impl Hostile {
    fn workers(self) -> usize {
        match self {
            Self::AbandonedLists => 60,
            Self::Consoles => 100,
            _ => 8,
        }
    }

    async fn run(self, stage: &Stage<'_>) -> Endless {
        match self {
            Self::AbandonedLists => large::abandoned_lists(stage).await,
            Self::Patterns => hub::patterns(stage).await,
            Self::DenseMessages => large::dense_messages(stage).await,
            Self::DenseInitialize => large::dense_initialize(stage).await,
            Self::DenseModelEvents => large::dense_model_events(stage).await,
            Self::LargePages => large::pages(stage).await,
            Self::SilentWebhooks => large::silent_webhooks(stage).await,
            Self::FullInbox => hub::full_inbox(stage).await,
            Self::Hoard => hub::hoard(stage).await,
            Self::Consoles => watchers::consoles(stage).await,
        }
    }
}

impl<'a> Stage<'a> {
    fn new(site: &'a Site<'a>, workers: usize) -> Self {
        Self { site, workers, prepared: Signal::new(), rounds: Cell::new(0) }
    }

    /// Has each worker do `round` over and over.
    async fn repeat<W>(
        &self,
        workers: impl IntoIterator<Item = W>,
        round: impl AsyncFn(&mut W) -> anyhow::Result<()>,
    ) -> Endless {
        self.prepared.raise();
        let work = async |mut worker| -> Endless {
            loop {
                round(&mut worker).await?;
                self.rounds.set(self.rounds.get() + 1);
            }
        };
        try_join_all(workers.into_iter().map(work)).await?.pop().context("there is no worker")
    }

    async fn clients(&self, user: usize) -> anyhow::Result<Vec<Client>> {
        Client::several(self.site, vec![user; self.workers]).await
    }

    /// The ordinary user's p99 while `load` runs.
    async fn p99_beside(&self, load: impl Future<Output = Endless>) -> anyhow::Result<f64> {
        let visit = async {
            self.prepared.raised().await;
            let (address, token) = (self.site.address, self.site.token(ORDINARY));
            // On a thread of her own, so that the load's client does not delay hers.
            let visit = move || {
                let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(async { ordinary_visit(Client::at(address, token).await?).await })
            };
            spawn_blocking(visit).await?.context("the ordinary user got an error")
        };
        tokio::select! {
            p99 = visit => {
                ensure!(self.rounds.get() > 0, "the load did nothing");
                p99
            }
            Err(error) = load => Err(error.context("the load failed")),
        }
    }
}

/// She sends, gets and lists in turn.
async fn ordinary_visit(mut client: Client) -> anyhow::Result<f64> {
    let mut task = client.echo().await?;
    let (mut latencies, end) = (Vec::new(), Instant::now() + VISIT);
    while Instant::now() < end {
        sleep(BETWEEN_CALLS).await;
        let began = Instant::now();
        match latencies.len() % 3 {
            0 => task = patiently(client.echo()).await?,
            1 => patiently(client.get(&task)).await?,
            _ => _ = patiently(client.list()).await?,
        }
        latencies.push(millis(began.elapsed()));
    }
    Ok(percentile(latencies, 99))
}

/// The well-behaved user does as many things at once, up to 32, each an ordinary message after another.
pub(crate) async fn beside(site: &Site<'_>, load: Hostile) -> anyhow::Result<Figures> {
    configure(site, "")?;
    let server = site.serve().await?;
    let mut ordinary = Client::connect(site, ORDINARY).await?;
    for _ in 0..20 {
        ordinary.echo().await?;
    }
    let stage = Stage::new(site, load.workers().min(WORKERS));
    let busy = stage.repeat(stage.clients(WELL_BEHAVED).await?, crate::load::a2a::echo);
    let usual = stage.p99_beside(busy).await?;
    let stage = Stage::new(site, load.workers());
    let worst = stage.p99_beside(load.run(&stage)).await?;
    Ok(Figures::default()
        .and(usual, "ms at p99 beside a good neighbour")
        .and(worst, "beside this one")
        .and(worst / usual, SLOWDOWN)
        .and(peak_mib(server.watched.server)?, PEAK_MEMORY)
        .and(stage.rounds.get() as f64, "rounds of the load"))
}

fn configure(site: &Site<'_>, more: &str) -> anyhow::Result<()> {
    let model = model::start()?;
    let hooks = "[a2a]\npush_allowed_hosts = ['127.0.0.1']";
    site.configure(
        3,
        &format!("kind = 'echo'\n[agents.model]\n{model}\non_hub = true\n{hooks}\n{more}"),
    )
}
