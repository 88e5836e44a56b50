//! Why a child could not take a turn. These go to the log, and say what to set.

use partywall_acp_wire::{ProtocolVersion, RequestError};
use partywall_child::Exit;
use partywall_core::task::FailureKind;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "the child did not answer {0} in time; see that `command` starts it in ACP mode and that \
         `auth_method` needs no browser, or raise `start_timeout_s`"
    )]
    Silent(&'static str),
    #[error("the child said nothing for silence_timeout_s; raise that if its work takes longer")]
    FellSilent,
    #[error(
        "the child wants a login; lend it a key with `pass_env` and, if it must be told which, \
         set `auth_method` to one of {offered:?}"
    )]
    Login { offered: Vec<String>, source: RequestError },
    #[error("the child speaks version {0} of ACP, and partywall speaks version 1")]
    Version(ProtocolVersion),
    #[error("the child has no mode {0:?}; set `mode` to one of {1}")]
    NoSuchMode(String, serde_json::Value),
    #[error(
        "it did not run a shell command. Most agents need sandbox = \"namespaces\", and some a path in \
         `readable`. It said: {0}"
    )]
    NoCommands(String),
    #[error("the child gave two sessions one id")]
    SameId,
    #[error("{0} got no answer")]
    Ended(&'static str, #[source] Exit),
    #[error("{0} failed")]
    Request(&'static str, #[source] RequestError),
}

impl Error {
    pub(crate) fn kind(&self) -> FailureKind {
        match self {
            Self::Silent(_) | Self::FellSilent => FailureKind::TimedOut,
            Self::Login { .. } | Self::Version(_) | Self::NoSuchMode(..) | Self::NoCommands(_) => {
                FailureKind::Misconfigured
            }
            Self::Ended(..) => FailureKind::Interrupted,
            Self::SameId | Self::Request(..) => FailureKind::Other,
        }
    }
}
