//! Which process has a turn, and what the turn has been through.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::TaskKey;
use crate::content::Unknown;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hold {
    /// `None` once it has been handed over.
    pub(crate) holder: Option<Uuid>,
    /// Whether another process may take it up.
    pub(crate) can_move: bool,
    /// How often it has been taken up from a holder that did not hand it over.
    pub(crate) crashes: u32,
    /// How long it ran under those that did.
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub(crate) spent: Duration,
    /// Another process has asked whether its holder is still there, and has had no answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_doubted: bool,
    #[serde(flatten)]
    pub(crate) unknown: Unknown,
}

/// One spell in which one process has a task's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    /// The task.
    pub task: TaskKey,
    /// New for each spell, even in the same process.
    pub holder: Uuid,
}
