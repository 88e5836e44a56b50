//! Reading a request's body within bounds.

use std::{ops::Deref, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header::CONTENT_LENGTH},
};
use http_body_util::BodyExt;
use partywall_core::{
    json, offload,
    quota::{Held, Purpose},
};
use tokio::{task::yield_now, time::timeout};

use crate::Denial;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const LARGE_PIECE_BYTES: usize = 64 << 10;

/// A body of JSON, less any byte-order mark. Until it is dropped, its sender is held to account for
/// what it takes once parsed.
pub struct Received {
    bytes: Vec<u8>,
    held: Held,
}

impl Deref for Received {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes)
    }
}

/// The whole body, if it is at most `limit` bytes, comes in a minute, and its sender has room for it.
pub async fn read_body(
    mut body: Body,
    headers: &HeaderMap,
    limit: usize,
    held: Held,
) -> Result<Received, Denial> {
    let mut received = Received { bytes: Vec::new(), held };
    let declared = headers.get(CONTENT_LENGTH).and_then(|n| n.to_str().ok()?.parse().ok());
    received.make_room(declared.unwrap_or_default(), limit)?;
    let read = async {
        while let Some(frame) = body.frame().await {
            let cut_short = |_| Denial::new(StatusCode::BAD_REQUEST, "The body was cut short.");
            let piece = frame.map_err(cut_short)?.into_data().unwrap_or_default();
            received.make_room(piece.len(), limit)?;
            received.bytes.extend_from_slice(&piece);
            // A fast sender would otherwise keep the thread for all of a large body.
            if piece.len() > LARGE_PIECE_BYTES {
                yield_now().await;
            }
        }
        Ok::<_, Denial>(())
    };
    let late = |_| Denial::new(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive.");
    timeout(BODY_TIMEOUT, read).await.map_err(late)??;
    let weighed = offload(received.len(), || json::weight(&received));
    let weight = weighed.map_err(|unfit| too_large(format!("The body is too large: {unfit}.")))?;
    received.held.resize(weight, Purpose::Request)?;
    Ok(received)
}

impl Received {
    fn make_room(&mut self, more: usize, limit: usize) -> Result<(), Denial> {
        let needed = self.bytes.len().saturating_add(more);
        if needed > limit {
            return Err(too_large(format!(
                "The body is over the {limit} bytes set by a2a.max_body_bytes."
            )));
        }
        self.held.resize(needed.max(self.bytes.capacity()), Purpose::Request)?;
        self.bytes.reserve(more);
        Ok(())
    }
}

fn too_large(detail: String) -> Denial {
    Denial::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}
