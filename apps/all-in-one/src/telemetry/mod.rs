//! Logs, metrics and traces. What is off adds no layer, thread or socket.

mod labels;
mod prometheus;
mod traces;

use axum::{Router, middleware};
use traces::Traces;

use crate::{config::Server, logging};

pub(crate) struct Telemetry {
    has_metrics: bool,
    traces: Option<Traces>,
}

impl Telemetry {
    /// Call it before anything that logs or counts.
    pub(crate) async fn start(server: &Server) -> anyhow::Result<Self> {
        let traces = Traces::from_environment(server.trace_scope)?;
        logging::start_beside(server.log_format, traces.as_ref().map(Traces::layer));
        if let Some(address) = server.metrics_listen {
            prometheus::serve(address).await?;
        }
        Ok(Self { has_metrics: server.metrics_listen.is_some(), traces })
    }

    pub(crate) fn observe(&self, mut routes: Router) -> Router {
        if self.has_metrics {
            routes = routes.layer(middleware::from_fn(prometheus::count));
        }
        if let Some(traces) = &self.traces {
            routes = routes.layer(middleware::from_fn_with_state(traces.scope, traces::trace));
        }
        routes
    }

    /// Sends the spans that are still waiting.
    pub(crate) async fn finish(self) {
        if let Some(traces) = self.traces {
            traces.finish().await;
        }
    }
}
