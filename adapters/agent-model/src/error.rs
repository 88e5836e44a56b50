//! Why a request to a model failed. Their own words go to the log, never to a caller.

use std::time::Duration;

use partywall_core::{BoxError, task::FailureKind};
use reqwest::StatusCode;
use serde_json::Value;

pub(crate) const FAILED: &str = "The agent failed.";

/// Servers agree on no codes, so a complaint is known by its words.
const OVERLOAD: &str = "overloaded|server_error|api_error|rate_limit|unavailable|[429|[50|[529";
const TOO_LONG: &str = "context length|context_length|context window|context size|context_size|\
    maximum context|is too long|prompt too long|too many tokens|token limit|\
    maximum number of tokens|input length|too large";
const FILTERED: &str = "content_filter|content_policy|invalid_prompt";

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
    #[error("the model's reply was empty")]
    Empty,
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
            Self::Reported(_) => self.mentions(OVERLOAD),
            _ => false,
        }
    }

    /// Whether the cause was not the message.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Silent) || (self.is_transient() && !self.is_too_long())
    }

    /// Whether the server has objected to something in the request.
    pub(crate) fn is_objection(&self) -> bool {
        match self {
            _ if self.is_too_long() => true,
            Self::Refused { status, .. } => matches!(status.as_u16(), 400 | 403 | 404 | 415 | 422),
            other => matches!(other, Self::Reported(_)) && !other.is_transient(),
        }
    }

    /// Whether it looks like an outage, but may be how the server fails on something in the request.
    pub(crate) fn is_ambiguous(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status.as_u16(), 500 | 502 | 504),
            other => other.is_passing() && !other.mentions("overloaded|rate_limit|[429"),
        }
    }

    pub(crate) fn is_too_long(&self) -> bool {
        match self {
            Self::Refused { status: StatusCode::PAYLOAD_TOO_LARGE, .. } => true,
            // It alone is over the limit for a minute, so waiting would not help.
            Self::Refused { status: StatusCode::TOO_MANY_REQUESTS, .. } => {
                self.mentions("too large")
            }
            _ => self.mentions(TOO_LONG),
        }
    }

    /// Whether a content filter stopped the request before the model saw it.
    pub(crate) fn is_filtered(&self) -> bool {
        self.is_objection() && self.mentions(FILTERED)
    }

    /// Whether the complaint has any of these phrases, which are in lower case with `|` between.
    pub(crate) fn mentions(&self, phrases: &str) -> bool {
        let (Self::Refused { message, .. } | Self::Reported(message)) = self else { return false };
        let message = message.to_lowercase();
        phrases.split('|').any(|phrase| message.contains(phrase))
    }

    /// Whether the message stays in the history, so that "try again" means something. A wrong key
    /// does not pass by itself, but is no fault of the message either.
    pub(crate) fn leaves_message(&self) -> bool {
        self.is_passing() || matches!(self, Self::Refused { status: StatusCode::UNAUTHORIZED, .. })
    }

    pub(crate) fn kind(&self) -> FailureKind {
        match self {
            Self::Silent => FailureKind::TimedOut,
            Self::Broken(_) | Self::Unfinished => FailureKind::Interrupted,
            _ if self.is_passing() => FailureKind::Busy,
            Self::Refused { status, .. } if !advice(*status).is_empty() => {
                FailureKind::Misconfigured
            }
            Self::Client(_) => FailureKind::Misconfigured,
            _ if self.is_objection() => FailureKind::Refused,
            _ => FailureKind::Other,
        }
    }

    pub(crate) fn for_the_caller(&self) -> &'static str {
        match self {
            Self::Empty => "The model's reply was empty.",
            _ if self.is_too_long() => "The message and the work on it are too long for the model.",
            _ => FAILED,
        }
    }
}

/// The message in an error's body, after its codes. The rest is left out, since it may echo the request.
pub(crate) fn complaint(body: &str) -> String {
    let Ok(json) = partywall_core::json::parse::<Value>(body) else {
        return body.trim().to_owned();
    };
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail", ""];
    let message = places.into_iter().find_map(|place| json.pointer(place)?.as_str());
    let codes =
        ["/error/type", "/error/code", "/error/param", "/code"].map(|place| json.pointer(place));
    let codes = codes.into_iter().flatten().filter(|code| code.is_string() || code.is_number());
    let codes: String =
        codes.map(|code| format!("[{}] ", code.to_string().trim_matches('"'))).collect();
    codes + message.unwrap_or("no reason given")
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => " (redirects are not followed; set base_url to the final address)",
        401 | 403 => " (check the API key)",
        404 => " (check model, and that base_url ends in the API's version, such as /v1)",
        _ => "",
    }
}
