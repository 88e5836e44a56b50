//! Logs go to stderr, because stdout may be a protocol's.

use std::{
    env,
    io::{self, IsTerminal},
};

use partywall_core::audit;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    filter::{FilterExt, Targets},
    fmt,
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::config::LogFormat;

/// Spans under this target are for traces, and would only crowd a log line.
pub(crate) const TRACES_ONLY: &str = "partywall::traces";

pub(crate) type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

pub(crate) fn start(format: LogFormat) {
    start_beside(format, None);
}

pub(crate) fn start_beside(format: LogFormat, spans: Option<BoxedLayer>) {
    let layers = Vec::from_iter([lines(format)].into_iter().chain(spans));
    tracing_subscriber::registry().with(layers).init();
}

fn lines(format: LogFormat) -> BoxedLayer {
    // A quieter log keeps its audit trail, unless that is turned off by name.
    let level = env::var(EnvFilter::DEFAULT_ENV).ok().filter(|level| !level.is_empty());
    let asked = format!("{}=info,{}", audit::TARGET, level.as_deref().unwrap_or("info"));
    let asked = EnvFilter::builder().parse_lossy(asked);
    // Below warnings, libraries log frames, headers and statements, whatever is in them.
    let safe = Targets::new()
        .with_target("partywall", Level::TRACE)
        .with_target(TRACES_ONLY, LevelFilter::OFF)
        // Its errors quote a tool server's address and replies. Ours say the same without secrets.
        .with_target("rmcp", LevelFilter::OFF)
        // It quotes a line of a password file that it cannot read.
        .with_target("sqlx_postgres::options", LevelFilter::OFF)
        .with_default(Level::WARN);
    let lines = fmt::layer().with_writer(io::stderr);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    lines.with_filter(asked.and(safe)).boxed()
}
