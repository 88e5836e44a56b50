//! Spans go out by OTLP over HTTP, when the standard variables ask for it.

use std::{env, time::Duration};

use anyhow::{Context, bail};
use axum::{
    extract::{Request, State},
    http::HeaderMap,
    middleware::Next,
    response::Response,
};
use opentelemetry::{
    KeyValue,
    propagation::TextMapPropagator,
    trace::{Status, TracerProvider},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tokio::task::spawn_blocking;
use tracing::{Instrument, Level, Span, level_filters::LevelFilter};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn};

use super::labels::door;
use crate::{
    config::TraceScope,
    logging::{BoxedLayer, TRACES_ONLY},
};

const LAST_SPANS: Duration = Duration::from_secs(2);

pub(super) struct Traces {
    provider: SdkTracerProvider,
    pub(super) scope: TraceScope,
}

impl Traces {
    pub(super) fn from_environment(scope: TraceScope) -> anyhow::Result<Option<Self>> {
        if !are_wanted(|name| env::var(name).ok())? {
            return Ok(None);
        }
        let exporter = SpanExporter::builder().with_http().build();
        let exporter = exporter.context("OTEL_EXPORTER_OTLP_*: cannot export traces")?;
        let provider = SdkTracerProvider::builder().with_resource(resource());
        Ok(Some(Self { provider: provider.with_batch_exporter(exporter).build(), scope }))
    }

    /// Spans only: events may name people, or quote a back end.
    pub(super) fn layer(&self) -> BoxedLayer {
        let ours = filter_fn(|it| {
            it.is_span() && *it.level() <= Level::INFO && it.target().starts_with("partywall")
        });
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("partywall"))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(ours.with_max_level_hint(LevelFilter::INFO))
            .boxed()
    }

    pub(super) async fn finish(self) {
        let sent = spawn_blocking(move || self.provider.shutdown_with_timeout(LAST_SPANS)).await;
        if let Ok(Err(error)) = sent {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

fn are_wanted(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<bool> {
    let set = |name: &str| {
        let value = variable(name)?.trim().to_ascii_lowercase();
        (!value.is_empty()).then(|| (name.to_owned(), value))
    };
    let for_traces = |end: &str| {
        set(&format!("OTEL_EXPORTER_OTLP_TRACES_{end}"))
            .or_else(|| set(&format!("OTEL_EXPORTER_OTLP_{end}")))
    };
    let is_wanted = match set("OTEL_TRACES_EXPORTER") {
        _ if set("OTEL_SDK_DISABLED").is_some_and(|(_, value)| value == "true") => false,
        None => for_traces("ENDPOINT").is_some(),
        Some((_, value)) if value == "otlp" || value == "none" => value == "otlp",
        Some((name, value)) => bail!("{name}={value}: expected otlp or none"),
    };
    match for_traces("PROTOCOL") {
        Some((name, value)) if is_wanted && value != "http/protobuf" => {
            bail!("{name}={value}: expected http/protobuf, which collectors take on port 4318")
        }
        _ => Ok(is_wanted),
    }
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&"service.name".into());
    let resource = Resource::builder()
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    match name {
        Some(name) if !name.as_str().starts_with("unknown_service") => resource.build(),
        _ => resource.with_service_name("partywall").build(),
    }
}

/// Gives a request a span, within its caller's trace if `server.trace_scope` allows.
pub(super) async fn trace(
    State(scope): State<TraceScope>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let door = door(path);
    if door == "health" {
        return next.run(request).await;
    }
    let span =
        tracing::info_span!(target: TRACES_ONLY, "http", otel.name = door, otel.kind = "server");
    if scope == TraceScope::All || scope == TraceScope::Peers && path.starts_with("/a2a/") {
        join_trace(&span, request.headers_mut());
    }
    let response = next.run(request).instrument(span.clone()).await;
    span.set_attribute("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.set_status(Status::error(""));
    }
    response
}

/// A door passes `traceparent` on as it finds it, so the header is made to name our span.
fn join_trace(span: &Span, headers: &mut HeaderMap) {
    let w3c = TraceContextPropagator::new();
    if span.set_parent(w3c.extract(&HeaderExtractor(headers))).is_ok() {
        w3c.inject_context(&span.context(), &mut HeaderInjector(headers));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_go_out_only_when_the_variables_say_so() {
        for (variables, expected) in [
            ("", Some(false)),
            ("SERVICE_NAME=a EXPORTER_OTLP_ENDPOINT= EXPORTER_OTLP_PROTOCOL=grpc", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=a", Some(true)),
            ("EXPORTER_OTLP_TRACES_ENDPOINT=a", Some(true)),
            ("TRACES_EXPORTER=otlp", Some(true)),
            ("EXPORTER_OTLP_ENDPOINT=a TRACES_EXPORTER=none", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=a SDK_DISABLED=TRUE", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=a EXPORTER_OTLP_PROTOCOL=grpc", None),
            ("TRACES_EXPORTER=zipkin", None),
        ] {
            let variable = |name: &str| {
                let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|(key, _)| name == format!("OTEL_{key}")).map(|(_, value)| value.into())
            };
            assert_eq!(are_wanted(variable).ok(), expected, "{variables}");
        }
    }
}
