//! Reading a request's body within bounds.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode, header::CONTENT_LENGTH},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use crate::Denial;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The whole body, less any byte-order mark, if it is at most `limit` bytes and comes in a minute.
pub async fn read_body(body: Body, headers: &HeaderMap, limit: usize) -> Result<Bytes, Denial> {
    let too_large = || {
        let detail = format!("The body is over the {limit} bytes set by a2a.max_body_bytes.");
        Denial::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    let declared = headers.get(CONTENT_LENGTH).and_then(|n| n.to_str().ok()?.parse::<usize>().ok());
    if declared.is_some_and(|declared| declared > limit) {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => {
            let bytes = collected.to_bytes();
            let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            Ok(bytes.slice_ref(unmarked))
        }
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Denial::new(StatusCode::BAD_REQUEST, "The body was cut short.")),
        Err(_) => {
            Err(Denial::new(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive."))
        }
    }
}
