//! Answers given at the HTTP level, before a door's own protocol begins.

use std::fmt;

use axum::{
    Json,
    http::{
        StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use partywall_core::{
    Incident,
    identity::AuthError,
    quota::{OverQuota, TooFast},
    sessions,
    store::StoreError,
};
use serde_json::{Value, json};

/// An HTTP error with the body `{"detail": …}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    status: StatusCode,
    detail: String,
    challenge: Option<&'static str>,
    retry_after_s: Option<u64>,
}

impl Denial {
    /// A denial with this status and explanation.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let retry_after_s = (status == StatusCode::TOO_MANY_REQUESTS).then_some(1);
        Self { status, detail: detail.into(), challenge: None, retry_after_s }
    }

    /// Its HTTP status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The same answer, with a body in a protocol's own shape.
    pub fn with_body(self, body: Value) -> Response {
        let challenge = self.challenge.map(|challenge| [(WWW_AUTHENTICATE, challenge)]);
        let retry = self.retry_after_s.map(|seconds| [(RETRY_AFTER, seconds)]);
        (self.status, challenge, retry, Json(body)).into_response()
    }

    /// The answer for an agent that is not served here.
    pub fn unknown_agent() -> Self {
        Self::new(StatusCode::NOT_FOUND, "No such agent.")
    }
}

impl From<AuthError> for Denial {
    fn from(error: AuthError) -> Self {
        let (status, challenge) = match error {
            AuthError::Missing => (StatusCode::UNAUTHORIZED, Some("Bearer")),
            AuthError::ActorNotAllowed(_) | AuthError::Suspended => (StatusCode::FORBIDDEN, None),
            AuthError::InsufficientScope => {
                (StatusCode::FORBIDDEN, Some("Bearer error=\"insufficient_scope\""))
            }
            AuthError::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, None),
            _ => (StatusCode::UNAUTHORIZED, Some("Bearer error=\"invalid_token\"")),
        };
        Self { challenge, ..Self::new(status, error.to_string()) }
    }
}

impl From<OverQuota> for Denial {
    fn from(error: OverQuota) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, error.to_string())
    }
}

impl From<TooFast> for Denial {
    fn from(error: TooFast) -> Self {
        let wait = error.retry_after();
        let retry_after_s = Some(wait.as_secs() + u64::from(wait.subsec_nanos() > 0));
        Self { retry_after_s, ..Self::new(StatusCode::TOO_MANY_REQUESTS, error.to_string()) }
    }
}

/// For a door that has no error of its own for the cause. A store's is logged, and never shown.
impl From<sessions::Error> for Denial {
    fn from(error: sessions::Error) -> Self {
        use sessions::Error;
        let status = match error {
            Error::Store(cause) => {
                let incident = Incident::report("a call failed", &cause);
                return match cause {
                    StoreError::Unavailable(_) => Self::new(
                        StatusCode::SERVICE_UNAVAILABLE,
                        format!("Database unavailable. {incident}"),
                    ),
                    _ => Self::new(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        format!("Internal error. {incident}"),
                    ),
                };
            }
            Error::Lapsed => return AuthError::Invalid("it has expired or been revoked").into(),
            Error::Agent(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Error::OverQuota(over) => return over.into(),
            Error::Refused(failure) => return Self::new(StatusCode::CONFLICT, failure.text),
            Error::Draining | Error::HandedOver(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Connection(_) => StatusCode::BAD_GATEWAY,
            Error::TaskNotFound | Error::SessionNotFound | Error::ConnectionNotFound => {
                StatusCode::NOT_FOUND
            }
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, format!("{error}."))
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.detail.fmt(f)
    }
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let body = json!({ "detail": self.detail });
        self.with_body(body)
    }
}
