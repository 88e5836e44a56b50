//! Answers, which count against their reader's memory until she has taken them.

use axum::{
    BoxError,
    body::{Body, Bytes},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::Stream;
use http_body_util::BodyExt;
use partywall_core::{Incident, offload, quota::Held};
use serde::Serialize;

use crate::Denial;

/// One JSON document, of about this [weight](partywall_core::Weigh).
pub fn document(value: impl Serialize, weight: usize, held: Held) -> Response {
    match offload(weight, move || serde_json::to_vec(&value)) {
        Ok(json) => {
            ([(CONTENT_TYPE, "application/json")], unread(json.into(), held)).into_response()
        }
        Err(error) => {
            let incident = Incident::report("cannot encode an answer", &error);
            Denial::new(StatusCode::INTERNAL_SERVER_ERROR, incident.to_string()).into_response()
        }
    }
}

/// Sends each event as it comes, and a comment after every 15 quiet seconds.
pub fn event_stream<E: Into<BoxError>>(
    events: impl Stream<Item = Result<Event, E>> + Send + 'static,
    held: Held,
) -> Response {
    counted(Sse::new(events).keep_alive(KeepAlive::new()).into_response(), held)
}

/// Any answer that may come in pieces.
pub fn counted(answer: Response, held: Held) -> Response {
    // Without this header nginx holds chunks back.
    ([("x-accel-buffering", "no")], answer).into_response().map(|body| {
        Body::new(
            body.map_frame(move |frame| frame.map_data(|piece| unread(piece, held.another()))),
        )
    })
}

/// The server keeps the bytes until the socket has taken the last of them.
fn unread(bytes: Bytes, mut held: Held) -> Bytes {
    held.record(bytes.len());
    if held.is_empty() { bytes } else { Bytes::from_owner(Unread { bytes, _held: held }) }
}

struct Unread {
    bytes: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
