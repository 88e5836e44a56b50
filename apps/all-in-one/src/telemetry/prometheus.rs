//! `/metrics`, on an address of its own.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use axum::{
    Router, extract::Request, http::header::CONTENT_TYPE, middleware::Next, response::Response,
    routing::get,
};
use metrics::{counter, histogram};
use metrics_exporter_prometheus::PrometheusBuilder;
use partywall_core::Signal;
use partywall_http::SocketLimiter;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use super::labels::door;
use crate::listener;

/// In seconds, from a store's read to a long turn.
const BUCKETS: [f64; 12] =
    [0.0005, 0.002, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];
/// Samples pile up until they are sorted into buckets, whether or not anyone scrapes.
const UPKEEP: Duration = Duration::from_secs(5);
const MAX_SCRAPERS: usize = 64;
const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// It serves until the process ends, so that a drain can be watched.
pub(super) async fn serve(address: SocketAddr) -> anyhow::Result<()> {
    let socket = TcpListener::bind(address).await;
    let socket =
        socket.with_context(|| format!("server.metrics_listen: cannot listen on {address}"))?;
    let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    tracing::info!(url = format!("http://{}/metrics", socket.local_addr()?), "serving metrics");

    let scraped = recorder.clone();
    let scrape = async move || ([(CONTENT_TYPE, TEXT_FORMAT)], scraped.render());
    let routes = Router::new().route("/metrics", get(scrape));
    tokio::spawn(listener::serve(socket, routes, SocketLimiter::new(MAX_SCRAPERS), Signal::new()));
    tokio::spawn(async move {
        loop {
            sleep(UPKEEP).await;
            recorder.run_upkeep();
        }
    });
    Ok(())
}

/// Counts a request, and the time until its answer begins.
pub(super) async fn count(request: Request, next: Next) -> Response {
    let (door, began) = (door(request.uri().path()), Instant::now());
    let response = next.run(request).await;
    let status = response.status().as_str().to_owned();
    counter!("partywall_requests_total", "door" => door, "status" => status).increment(1);
    histogram!("partywall_request_seconds", "door" => door).record(began.elapsed());
    response
}
