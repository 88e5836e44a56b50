//! The door's errors. None quotes a token, a store or a back end.

use partywall_acp_wire::{
    error,
    schema::{Error, ErrorCode},
};
use partywall_core::{Incident, identity::AuthError, sessions, store::StoreError};
use serde_json::json;

/// How much of an id that names no session is echoed, so that the answer can be sent.
const ECHOED_BYTES: usize = 128 << 10;

pub(crate) fn invalid_request(why: impl Into<String>) -> Error {
    error(ErrorCode::InvalidRequest, why)
}

pub(crate) fn invalid_params(why: impl std::fmt::Display) -> Error {
    error(ErrorCode::InvalidParams, format!("Invalid params: {why}."))
}

pub(crate) fn unauthenticated(why: impl Into<String>) -> Error {
    error(ErrorCode::AuthRequired, why)
}

pub(crate) fn internal(why: impl Into<String>) -> Error {
    error(ErrorCode::InternalError, why)
}

/// The one answer for a session that is foreign, unknown, malformed or not attached.
pub(crate) fn no_session(id: &str) -> Error {
    let id = &id[..id.floor_char_boundary(ECHOED_BYTES)];
    error(ErrorCode::ResourceNotFound, "Session not found.").data(json!({ "sessionId": id }))
}

/// A token that cannot be checked is not refused, or the client would throw it away.
pub(crate) fn from_gate(refusal: &AuthError) -> Error {
    match refusal {
        AuthError::Unavailable => internal(refusal.to_string()),
        _ => unauthenticated(refusal.to_string()),
    }
}

pub(crate) fn from_store(cause: StoreError) -> Error {
    if let StoreError::OverQuota(over) = cause {
        return from_service(over.into());
    }
    let incident = Incident::report("an ACP request failed", &cause);
    internal(match cause {
        StoreError::Unavailable(_) => format!("Database unavailable. {incident}"),
        _ => format!("Internal error. {incident}"),
    })
}

/// Maps what the service says to a request about `session`.
pub(crate) fn about(session: &str) -> impl Fn(sessions::Error) -> Error {
    move |cause| match cause {
        sessions::Error::SessionNotFound => no_session(session),
        other => from_service(other),
    }
}

pub(crate) fn from_service(cause: sessions::Error) -> Error {
    use sessions::Error::{
        Agent, Invalid, Lapsed, OverQuota, Refused, Store, TooLong, UnacceptedPart,
    };
    match cause {
        Lapsed => unauthenticated(format!("{cause}.")),
        Invalid(_) | TooLong(..) | UnacceptedPart => invalid_params(cause),
        Refused(_) | OverQuota(_) => invalid_request(cause.to_string()),
        Agent(_) => internal(cause.to_string()),
        Store(cause) => from_store(cause),
        _ => internal(format!("{cause}.")),
    }
}
