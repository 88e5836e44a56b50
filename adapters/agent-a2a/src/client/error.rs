//! Why a call failed.

use partywall_a2a_wire::{Fields, Malformed};
use partywall_core::{
    agent::{Lent, NotLent},
    json,
    task::FailureKind,
};
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] partywall_remote::Error),
    #[error("the agent answered {status}{}: {said}", advice(*.status))]
    Status { status: StatusCode, said: String },
    #[error("the agent answered with error {code}: {said}")]
    Rpc { code: i64, said: String },
    #[error("the agent's answer is not A2A: {0}")]
    Malformed(#[from] Malformed),
    #[error("the agent's card offers no JSON-RPC in version 1.0 or 0.3")]
    NoInterface,
    #[error(transparent)]
    NotLent(#[from] NotLent),
}

impl Error {
    /// Whether the agent may just be restarting, or a proxy may have cut a long connection.
    pub(crate) fn is_transient(&self) -> bool {
        use partywall_remote::Error::{Broken, Unreached};
        match self {
            Self::Transport(error) => matches!(error, Unreached(_) | Broken(_)),
            Self::Status { status, .. } => matches!(status.as_u16(), 429 | 500..),
            Self::NotLent(why) => matches!(why, NotLent::Unavailable(_)),
            _ => false,
        }
    }

    pub(crate) fn kind(&self) -> FailureKind {
        match self {
            _ if self.is_transient() => FailureKind::Busy,
            Self::Transport(partywall_remote::Error::Silent) => FailureKind::TimedOut,
            Self::Status { status, .. } if advice(*status).is_empty() => FailureKind::Refused,
            Self::Status { .. } | Self::NoInterface | Self::Malformed(_) => {
                FailureKind::Misconfigured
            }
            _ => FailureKind::Other,
        }
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => " (redirects are not followed; give the final address)",
        401 | 403 => " (check the token, which goes only to the origin that was configured)",
        404 => " (check the URL, and the one in its card)",
        _ => "",
    }
}

pub(super) fn object(text: &str, lent: Option<&Lent>) -> Result<Fields, Malformed> {
    json::limit_values(text.as_bytes())
        .map_err(|_| Malformed::new("the body", "has too many values"))?;
    let mut json = json::parse(text).map_err(|_| Malformed::new("the body", "must be JSON"))?;
    lent.inspect(|lent| lent.hide_in(&mut json));
    Fields::of("the body", json)
}
