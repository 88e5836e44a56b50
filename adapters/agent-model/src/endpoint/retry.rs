//! Trying a request again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use tokio::time::sleep;

use crate::error::Error;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_times(3)
    .with_jitter();
/// A server that asks for longer is not tried again: the caller had better hear now.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// The tries that one request has left.
pub(super) struct Retries(ExponentialBackoff);

impl Retries {
    pub(super) fn new() -> Self {
        Self(BACKOFF.build())
    }

    /// Waits for the next try, or gives the error back if there is to be none.
    pub(super) async fn after(&mut self, error: Error) -> Result<(), Error> {
        let asked = if let Error::Refused { retry_after: Some(asked), .. } = error {
            asked
        } else {
            Duration::ZERO
        };
        let may_pass = error.is_transient() && !error.is_too_long() && asked <= LONGEST_WAIT;
        let Some(wait) = self.0.next().filter(|_| may_pass).map(|backoff| asked + backoff) else {
            return Err(error);
        };
        tracing::warn!(cause = ?error.to_string(), ?wait, "trying again");
        sleep(wait).await;
        Ok(())
    }
}

/// How long the server asks to be left alone, given in seconds or as a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(Timestamp::now()).try_into().ok()
        }
    }
}
