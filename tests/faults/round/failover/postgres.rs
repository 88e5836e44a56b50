use std::time::Duration;

use tokio::{task::block_in_place, time::sleep};
use url::Position;

use crate::{checker, cluster::Cluster, standby::Pair, stored::Stored, traffic::Traffic};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Postgres: run `cargo xtask test-matrix`"]
async fn nothing_acknowledged_is_lost_with_the_primary() {
    let mut pair = Pair::start().await;
    let standby = &pair.standby.url[Position::BeforeHost..Position::AfterPort];
    let mut cluster = Cluster::on(pair.primary.url.clone(), Some(standby)).await;
    let traffic = Traffic::start(cluster.addresses(), 1).await;
    traffic.makes_progress().await;

    // Whatever a replica acknowledged in this time would die with the primary. It is longer than any
    // of the store's time limits, so no way of giving up may count as a commit.
    pair.cut_replication();
    sleep(Duration::from_secs(7)).await;
    block_in_place(|| pair.fail_over());
    cluster.database = pair.standby.url.clone();
    traffic.makes_progress().await;

    let (told, stored) = (traffic.finish().await, Stored::once_quiet(&cluster).await);
    println!("{}", checker::summary(&told, &stored));
    assert_eq!(checker::check(&told, &stored), []);
}
