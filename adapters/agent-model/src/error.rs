//! Why a request to a model failed. These go to the log, never to a caller.

use std::time::Duration;

use partywall_core::BoxError;
use reqwest::StatusCode;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the HTTP client could not be made")]
    Client(#[source] BoxError),
    #[error("the model server was not reached; check base_url and that it is running")]
    Unreached(#[source] reqwest::Error),
    #[error("the model server answered {status}{}: {message}", advice(*.status))]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("the model server reported an error: {0}")]
    Reported(String),
    #[error("the model server sent nothing for silence_timeout_s")]
    Silent,
    #[error("the connection to the model server broke")]
    Broken(#[source] reqwest::Error),
    #[error("the model server's reply stopped before it was complete")]
    Unfinished,
    #[error("the model server sent {0}")]
    Unreadable(&'static str),
    #[error("the rest of the reply is not wanted")]
    Unwanted,
}

/// The same failures, in words that name the model's settings.
impl From<partywall_remote::Error> for Error {
    fn from(error: partywall_remote::Error) -> Self {
        match error {
            client @ partywall_remote::Error::Client(_) => Self::Client(client.into()),
            partywall_remote::Error::Unreached(cause) => Self::Unreached(cause),
            partywall_remote::Error::Silent => Self::Silent,
            partywall_remote::Error::Broken(cause) => Self::Broken(cause),
            partywall_remote::Error::Unreadable(what) => Self::Unreadable(what),
        }
    }
}

impl Error {
    /// An error that came inside a reply.
    pub(crate) fn reported(body: &str) -> Self {
        Self::Reported(complaint(body))
    }

    /// Whether the same request might succeed a little later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Unreached(_) | Self::Broken(_) | Self::Unfinished => true,
            Self::Refused { status, .. } => {
                *status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
            }
            _ => false,
        }
    }
}

/// The message in an error's body. The rest of its JSON is left out, since it may echo the request.
pub(crate) fn complaint(body: &str) -> String {
    let Ok(json) = serde_json::from_str::<Value>(body) else { return body.trim().to_owned() };
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail", ""];
    let message = places.into_iter().find_map(|place| json.pointer(place)?.as_str());
    message.unwrap_or("no reason given").to_owned()
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => " (redirects are not followed; set base_url to the final address)",
        401 | 403 => " (check the API key)",
        404 => " (check model, and that base_url ends in the API's version, such as /v1)",
        _ => "",
    }
}
