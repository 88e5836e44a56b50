//! The door's settings.

use std::io;

use partywall_core::{
    Signal,
    identity::{Gate, Scope},
    quota::{OverQuota, Quota},
    sessions::Sessions,
};
use tokio_util::task::TaskTracker;

/// The largest message that every client takes. The Python SDK's WebSocket takes no more.
pub(crate) const PORTABLE_MESSAGE_BYTES: usize = 1 << 20;

/// The ACP door to the agents of one [`Sessions`]. Clones share their connections.
#[derive(Clone)]
pub struct AcpDoor {
    pub(crate) sessions: Sessions,
    pub(crate) manage_sessions: bool,
    pub(crate) max_message_bytes: usize,
    pub(crate) quota: Option<Quota>,
    pub(crate) closing: Signal,
    pub(crate) serving: TaskTracker,
}

/// Who is at the other end of a connection.
#[derive(Clone)]
#[non_exhaustive]
pub enum Access {
    /// The user who launched this process. Her editor's folder and MCP servers are passed to the
    /// agent, which may open and run them.
    Launcher(Scope),
    /// Someone who is already signed in. What they name is a label, and is never opened or run.
    Admitted(Scope),
    /// Nobody, until `authenticate` brings a token that this gate admits.
    Token(Gate),
}

/// Why a connection was not served, or not to its end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No agent has that key, or none for this caller.
    #[error("No such agent.")]
    UnknownAgent,
    /// The caller's subject has too many connections.
    #[error(transparent)]
    OverQuota(#[from] OverQuota),
    /// A stream failed, or its reader stayed stuck.
    #[error("the connection to the editor failed")]
    Io(#[from] io::Error),
}

impl AcpDoor {
    /// A door with the default settings.
    pub fn new(sessions: Sessions) -> Self {
        Self {
            sessions,
            manage_sessions: false,
            max_message_bytes: 32 << 20,
            quota: None,
            closing: Signal::new(),
            serving: TaskTracker::new(),
        }
    }

    /// Whether clients may list, resume, close and delete sessions. By default they may not.
    #[must_use]
    pub fn manage_sessions(self, manage_sessions: bool) -> Self {
        Self { manage_sessions, ..self }
    }

    /// The largest message that a client may send. Default: 32 MiB.
    #[must_use]
    pub fn max_message_bytes(self, max_message_bytes: usize) -> Self {
        Self { max_message_bytes, ..self }
    }

    /// Counts each connection that has signed in against this quota.
    #[must_use]
    pub fn connections(self, quota: Quota) -> Self {
        Self { quota: Some(quota), ..self }
    }
}
