//! Why the hub refused, in the terms of its protocol.

use serde::{Deserialize, Serialize};

/// A refusal or a failure. Its message is safe to show the caller, and never quotes content.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct HubError {
    code: ErrorCode,
    message: String,
}

/// What a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// No credential, a bad one, or another owner's identity.
    AuthFailed,
    /// Unknown in this tenant.
    NotFound,
    /// The caller is not who the operation needs, or a rule forbids it.
    AccessDenied,
    /// Bad input, or a breach of the channel's rules.
    ProtocolError,
    /// Too much at once. It may succeed later.
    RateLimited,
    /// A recipient has too much that it has not acknowledged.
    InboxFull,
    /// A record or a result would pass its size limit.
    TooLarge,
    /// The hub's own failure. A change may or may not have been made.
    #[serde(other)]
    Error,
}

impl HubError {
    /// An error with this code and message.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Which kind it is.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    pub(super) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::ProtocolError, message)
    }

    pub(super) fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::AccessDenied, message)
    }

    pub(super) fn unknown(what: &str) -> Self {
        Self::new(ErrorCode::NotFound, format!("No such {what}."))
    }

    pub(super) fn not_bound() -> Self {
        Self::denied("That identity is not bound to this connection.")
    }

    pub(super) fn not_a_member() -> Self {
        Self::denied("No participant of that channel is bound to this connection.")
    }
}
