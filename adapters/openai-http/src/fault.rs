//! Errors, in OpenAI's shape.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use partywall_core::{
    conversation::Exchange,
    sessions::Error,
    task::{FailureCode, State},
};
use partywall_http::Denial;
use serde_json::{Value, json};

pub(crate) struct Fault {
    denial: Denial,
    param: Option<String>,
    code: Option<String>,
    /// A turn has begun, so sending the request again could run its tools again.
    has_run: bool,
}

impl Fault {
    pub(crate) fn invalid(param: impl Into<String>, why: impl std::fmt::Display) -> Self {
        let param = param.into();
        let denial = Denial::new(StatusCode::BAD_REQUEST, format!("{param}: {why}."));
        Self { param: Some(param), ..denial.into() }
    }

    pub(crate) fn unknown_model() -> Self {
        Self {
            param: Some("model".into()),
            code: Some("model_not_found".into()),
            ..Denial::unknown_agent().into()
        }
    }

    /// For a turn that has failed or been cancelled. A proxy would try again after a 502 or a 503.
    pub(crate) fn of_ending(turn: &Exchange) -> Self {
        let (status, code, words) = match &turn.state {
            State::Failed(it) if it.code == FailureCode::OverBudget => {
                (StatusCode::TOO_MANY_REQUESTS, it.code.to_string(), it.text.clone())
            }
            State::Failed(it) => {
                (StatusCode::INTERNAL_SERVER_ERROR, it.code.to_string(), it.words())
            }
            _ => {
                let words = turn.remark.unwrap_or("The turn was cancelled.").into();
                (StatusCode::INTERNAL_SERVER_ERROR, "canceled".into(), words)
            }
        };
        Self { code: Some(code), has_run: true, ..Denial::new(status, words).into() }
    }

    /// For a turn that could not be followed to its end.
    pub(crate) fn of_following(error: Error, can_rejoin: bool) -> Self {
        let denial = Denial::from(error);
        if can_rejoin {
            return denial.into();
        }
        Self {
            has_run: true,
            ..Denial::new(StatusCode::INTERNAL_SERVER_ERROR, denial.to_string()).into()
        }
    }

    pub(crate) fn body(&self) -> Value {
        let kind = match self.denial.status().as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let Self { denial, param, code, .. } = self;
        json!({ "error": { "message": denial.to_string(), "type": kind, "param": param, "code": code } })
    }
}

impl From<Denial> for Fault {
    fn from(denial: Denial) -> Self {
        Self { denial, param: None, code: None, has_run: false }
    }
}

/// For a message that was not taken in. A store that failed may have taken it after all.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::UnacceptedPart | Error::TooLong(..) | Error::Invalid(_) => {
                Self::invalid("messages", error)
            }
            Error::Store(_) => Self { has_run: true, ..Denial::from(error).into() },
            other => Denial::from(other).into(),
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let body = self.body();
        (self.has_run.then_some([("x-should-retry", "false")]), self.denial.with_body(body))
            .into_response()
    }
}
