//! Answers that go on, as server-sent events.

use std::{convert::Infallible, future::ready, time::Duration};

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt};
use partywall_core::sessions::Error;
use partywall_http::{Denial, counted};
use serde_json::Value;

use crate::request::Admitted;

/// The page takes a longer silence for a server that has stopped answering.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

/// It ends at the first error, such as a lapsed credential. The page then asks again, and is
/// told why in an ordinary answer.
pub(crate) fn respond(
    request: Admitted,
    documents: impl Stream<Item = Result<Value, Error>> + Send + 'static,
) -> Response {
    let held = request.sessions.memory(&request.scope);
    // The stream holds her share of the quota. Making a denial logs a store's failure.
    let documents = documents.scan(request.share, |_, next| ready(next.map_err(Denial::from).ok()));
    let events = documents.map(|json| Ok::<_, Infallible>(Event::default().data(json.to_string())));
    counted(
        Sse::new(events).keep_alive(KeepAlive::new().interval(SIGN_OF_LIFE)).into_response(),
        held,
    )
}
