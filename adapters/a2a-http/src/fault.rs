//! Every error that the door gives, and its form in each binding.

use axum::http::StatusCode;
use partywall_a2a_wire::Malformed;
use partywall_core::{Incident, sessions::Error, store::StoreError};
use partywall_http::Denial;
use serde_json::{Value, json};

/// Why a call failed.
#[derive(Debug)]
pub(crate) enum Fault {
    /// Answered at the HTTP level, alike in every binding.
    Denied(Denial),
    Protocol(Code, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    NotJson,
    NotARequest,
    NoSuchMethod,
    InvalidParams,
    Internal,
    TaskNotFound,
    NotCancelable,
    NoPush,
    Unsupported,
    ContentType,
    Version,
}

impl Code {
    pub(crate) fn because(self, message: impl Into<String>) -> Fault {
        Fault::Protocol(self, message.into())
    }

    /// The JSON-RPC code; the REST status by number and by name; and A2A's own reason.
    #[rustfmt::skip]
    fn forms(self) -> (i32, u16, &'static str, Option<&'static str>) {
        match self {
            Self::NotJson       => (-32700, 400, "INVALID_ARGUMENT", None),
            Self::NotARequest   => (-32600, 400, "INVALID_ARGUMENT", None),
            Self::NoSuchMethod  => (-32601, 404, "NOT_FOUND", None),
            Self::InvalidParams => (-32602, 400, "INVALID_ARGUMENT", None),
            Self::Internal      => (-32603, 500, "INTERNAL", None),
            Self::TaskNotFound  => (-32001, 404, "NOT_FOUND", Some("TASK_NOT_FOUND")),
            Self::NotCancelable => (-32002, 400, "FAILED_PRECONDITION", Some("TASK_NOT_CANCELABLE")),
            Self::NoPush        => (-32003, 400, "FAILED_PRECONDITION", Some("PUSH_NOTIFICATION_NOT_SUPPORTED")),
            Self::Unsupported   => (-32004, 400, "FAILED_PRECONDITION", Some("UNSUPPORTED_OPERATION")),
            Self::ContentType   => (-32005, 400, "INVALID_ARGUMENT", Some("CONTENT_TYPE_NOT_SUPPORTED")),
            Self::Version       => (-32009, 400, "FAILED_PRECONDITION", Some("VERSION_NOT_SUPPORTED")),
        }
    }

    pub(crate) fn jsonrpc(self, message: &str) -> Value {
        let (code, _, _, reason) = self.forms();
        match reason {
            Some(reason) => {
                json!({ "code": code, "message": message, "data": [error_info(reason)] })
            }
            None => json!({ "code": code, "message": message }),
        }
    }

    pub(crate) fn rest(self, message: &str) -> (StatusCode, Value) {
        let (_, code, status, reason) = self.forms();
        // The official clients tell errors apart by their reason, so bad parameters have one too.
        let reason = reason.or((self == Self::InvalidParams).then_some("INVALID_PARAMS"));
        let details = Vec::from_iter(reason.map(error_info));
        let error =
            json!({ "code": code, "status": status, "message": message, "details": details });
        (StatusCode::from_u16(code).unwrap_or_default(), json!({ "error": error }))
    }
}

fn error_info(reason: &str) -> Value {
    json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": reason,
        "domain": "a2a-protocol.org",
    })
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::TaskNotFound | Error::SessionNotFound => {
                return Code::TaskNotFound.because(Error::TaskNotFound.to_string());
            }
            Error::TooLong(..) => {
                return Code::InvalidParams.because(format!("Invalid params: {error}"));
            }
            Error::Invalid(_) | Error::Refused(_) => Code::InvalidParams,
            Error::UnacceptedPart => Code::ContentType,
            Error::NotAsking | Error::Ended => Code::Unsupported,
            Error::Lapsed
            | Error::OverQuota(_)
            | Error::Draining
            | Error::HandedOver(_)
            | Error::Store(StoreError::Unavailable(_)) => {
                return Self::Denied(error.into());
            }
            _ => {
                let incident = Incident::report("a call failed", &error);
                return Code::Internal.because(format!("Internal error. {incident}"));
            }
        };
        code.because(error.to_string())
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Code::InvalidParams.because(format!("Invalid params: {error}"))
    }
}

impl From<Denial> for Fault {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}
