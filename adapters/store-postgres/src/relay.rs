//! Carries wake-ups between replicas with `LISTEN` and `NOTIFY`.
//!
//! A transaction that notifies takes a database-wide lock to commit, so hints are sent apart
//! from the writes, in batches. Any of them may be lost: waiters also poll.

use std::{convert::Infallible, sync::Arc, time::Duration};

use partywall_core::{
    BoxError,
    store::{Topic, Wakeups},
};
use sqlx::{
    PgPool,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use uuid::Uuid;

use crate::hosts::Hosts;

const CHANNEL: &str = "partywall";
const BACKLOG: usize = 16_384;
/// A payload holds under 8000 bytes, and a topic takes 33.
const TOPICS_PER_PAYLOAD: usize = 200;
/// The pause that lets hints gather.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);
const RECONNECT: Duration = Duration::from_millis(500);
/// After this much silence the listening connection is tested, for it may have died unheard.
const PROBE_AFTER: Duration = Duration::from_secs(15);

/// Starts relaying, until the returned wake-ups and all their clones are dropped.
pub(crate) fn start(hosts: Arc<Hosts>) -> Wakeups {
    let (outbox, mut announced) = mpsc::channel(BACKLOG);
    let local = Wakeups::default();
    let wakeups = local.relayed(move |topic| _ = outbox.try_send(topic));
    let replica = Uuid::new_v4().simple().to_string();
    tokio::spawn(async move {
        while !announced.is_closed()
            && let Err(error) = relay(&hosts, &replica, &mut announced, &local).await
        {
            tracing::debug!(%error, "not listening for wake-ups; reconnecting");
            sleep(RECONNECT).await;
        }
    });
    wakeups
}

/// Relays through the primary of the moment, until there is nothing more to send or it is lost.
async fn relay(
    hosts: &Hosts,
    replica: &str,
    announced: &mut mpsc::Receiver<Topic>,
    local: &Wakeups,
) -> Result<(), BoxError> {
    let (primary, _) = hosts.primary().await?;
    let pool = PgPoolOptions::new()
        .max_connections(2)
        .acquire_timeout(PROBE_AFTER)
        .connect_lazy_with(primary.clone());
    tokio::select! {
        () = send(&pool, replica, announced) => Ok(()),
        Err(error) = listen(&pool, replica, local) => Err(error.into()),
    }
}

async fn send(pool: &PgPool, replica: &str, announced: &mut mpsc::Receiver<Topic>) {
    let mut topics = Vec::new();
    while announced.recv_many(&mut topics, BACKLOG).await > 0 {
        topics.sort_unstable();
        topics.dedup();
        let payloads: Vec<_> =
            topics.chunks(TOPICS_PER_PAYLOAD).map(|topics| payload(replica, topics)).collect();
        topics.clear();
        let notify = sqlx::query("SELECT pg_notify($1, unnest($2))").bind(CHANNEL).bind(payloads);
        if let Ok(Err(error)) = timeout(PROBE_AFTER, notify.execute(pool)).await {
            tracing::debug!(%error, "wake-ups were not sent");
        }
        sleep(BATCH_INTERVAL).await;
    }
}

fn payload(replica: &str, topics: &[Topic]) -> String {
    topics.iter().fold(replica.to_owned(), |text, topic| text + " " + &topic.simple().to_string())
}

async fn listen(pool: &PgPool, replica: &str, local: &Wakeups) -> sqlx::Result<Infallible> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    local.wake_all();
    loop {
        let Ok(heard) = timeout(PROBE_AFTER, listener.try_recv()).await else {
            let probe = timeout(PROBE_AFTER, sqlx::raw_sql("SELECT 1").execute(&mut listener));
            probe.await.map_err(std::io::Error::from)??;
            continue;
        };
        let notification = heard?.ok_or_else(|| std::io::Error::other("connection lost"))?;
        let mut words = notification.payload().split(' ');
        if words.next() != Some(replica) {
            words.filter_map(|word| word.parse().ok()).for_each(|topic| local.wake(topic));
        }
    }
}
