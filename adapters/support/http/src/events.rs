//! Answers that go on, as server-sent events.

use axum::{
    BoxError,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::Stream;

/// Sends each event as it comes, and a comment after every 15 quiet seconds.
pub fn event_stream<E: Into<BoxError>>(
    events: impl Stream<Item = Result<Event, E>> + Send + 'static,
) -> Response {
    // Without this header nginx holds chunks back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())).into_response()
}
