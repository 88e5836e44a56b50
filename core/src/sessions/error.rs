//! What a call on [`Sessions`](super::Sessions) can fail with.

use std::str::FromStr;

use crate::{
    Incident,
    quota::OverQuota,
    store::{Cursor, StoreError},
    task::{Failure, TaskId},
};

/// Why a call failed. Every message but a store's cause is safe to show the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The task never existed, has expired, or is out of the caller's reach.
    #[error("Task not found")]
    TaskNotFound,
    /// The session never existed, was deleted, or is out of the caller's reach.
    #[error("Session not found")]
    SessionNotFound,
    /// No agent of the caller's has a connection of that name.
    #[error("Connection not found")]
    ConnectionNotFound,
    /// The caller's credential has expired or been revoked. What it began goes on.
    #[error("The credential has expired or been removed")]
    Lapsed,
    /// The message has more text than this, which is what this setting allows.
    #[error("text is over the {0} characters set by {1}")]
    TooLong(usize, &'static str),
    /// The caller's input is wrong in this way.
    #[error("{0}")]
    Invalid(&'static str),
    /// The agent does not take one of the message's parts.
    #[error("The agent does not accept the media type of a part")]
    UnacceptedPart,
    /// A message named a task that is not waiting for one.
    #[error("The task is not asking for input")]
    NotAsking,
    /// There is nothing left to follow.
    #[error("The task has ended")]
    Ended,
    /// The rules refuse it, and no task was made to say so.
    #[error("{}", .0.text)]
    Refused(Failure),
    /// The caller's subject has too many tasks under way, or holds too many bytes.
    #[error(transparent)]
    OverQuota(#[from] OverQuota),
    /// This process is stopping and takes no new work.
    #[error("The server is shutting down")]
    Draining,
    /// This process is stopping, and follows the task no further.
    #[error("The server is shutting down. Task {0} goes on, so ask for it again")]
    HandedOver(TaskId),
    /// The agent failed outside a turn.
    #[error("The agent failed. {0}")]
    Agent(Incident),
    /// A service or its authorization server failed.
    #[error("The connection could not be made. {0}")]
    Connection(Incident),
    /// The store failed.
    #[error(transparent)]
    Store(StoreError),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::OverQuota(over) => Self::OverQuota(over),
            other => Self::Store(other),
        }
    }
}

impl Error {
    /// How often a conditional write is tried again after losing to another.
    pub(super) const ATTEMPTS: usize = 200;

    pub(super) fn contended() -> Self {
        StoreError::Unavailable("a write kept losing to others".into()).into()
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_text(text).ok_or(Error::TaskNotFound)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(token: &str) -> Result<Self, Error> {
        Self::from_token(token).ok_or(Error::Invalid("Invalid page token"))
    }
}
