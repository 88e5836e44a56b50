//! What an agent lets the person choose in a session, and what she chooses.

use serde_json::Value;

use super::{Lender, Workspace};
use crate::{BoxError, conversation::SessionKey, output::Controls, principal::Principal};

/// A change to a session's [`Controls`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Adjustment {
    /// To the mode with this id.
    Mode(String),
    /// The option with this id, to this value.
    Option(String, Value),
}

/// A session, as its agent knows it outside a turn.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct SessionContext<'a> {
    /// Who owns it.
    pub owner: &'a Principal,
    /// Its internal id.
    pub key: SessionKey,
    /// What the agent last had remembered in it.
    pub memo: Option<&'a Value>,
    /// The local user's project.
    pub workspace: Option<&'a Workspace>,
    /// What gives its owner's own credentials.
    pub lender: &'a Lender,
}

/// A session after an [`Adjustment`].
#[non_exhaustive]
pub struct Adjusted {
    /// Its controls.
    pub controls: Controls,
    /// What to remember in it, so that the change outlasts this process.
    pub memo: Value,
}

impl Adjusted {
    /// These controls, and this memo.
    pub fn new(controls: Controls, memo: Value) -> Self {
        Self { controls, memo }
    }
}

/// Why an [`Adjustment`] was not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotAdjusted {
    /// The agent has no such mode, option or value.
    #[error("the agent does not offer that")]
    NotOffered,
    /// The agent failed. The cause is for the log.
    #[error(transparent)]
    Failed(#[from] BoxError),
}
