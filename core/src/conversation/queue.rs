//! A session's queue of turns.

use serde_json::Value;

use super::Session;
use crate::task::{Task, TaskId};

/// What a store knows of a context id, as far as one scope may know it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Lookup {
    /// Nobody in the tenant has it.
    Free,
    /// Someone in the tenant has it, out of this scope's reach.
    Taken,
    /// The scope reaches it.
    Reached(Box<Standing>),
}

/// A session and its queue, read at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Standing {
    /// The session.
    pub session: Session,
    /// Its tasks that hold a lease, whoever owns them, in turn order.
    pub places: Vec<Place>,
    /// What its agent last asked to have remembered.
    pub memo: Option<Value>,
}

/// As much of a task as the queue needs. The task itself may be out of the reader's reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    turn: u64,
    pub(crate) task: TaskId,
    awaits_approval: bool,
    /// Its approval waits in the store, with no process.
    is_parked: bool,
    /// False for a mirror, which runs beside the queue.
    in_line: bool,
}

impl From<&Task> for Place {
    fn from(task: &Task) -> Self {
        let (awaits_approval, in_line) = (task.approval().is_some(), task.mirrors.is_none());
        let is_parked = task.approval().is_some_and(|approval| approval.parked);
        Self { turn: task.turn, task: task.id, awaits_approval, is_parked, in_line }
    }
}

impl Standing {
    /// A session with these places, in any order.
    pub fn new(session: Session, mut places: Vec<Place>, memo: Option<Value>) -> Self {
        places.sort_unstable();
        Self { session, places, memo }
    }

    /// How many turns are running or queued.
    pub(crate) fn turns_in_line(&self) -> usize {
        self.line().count()
    }

    /// Whether no turn before `turn` holds the session.
    pub(crate) fn is_clear_for(&self, turn: u64) -> bool {
        self.line().all(|place| place.turn >= turn)
    }

    /// The task whose turn it is, if a process runs it.
    pub(crate) fn running(&self) -> Option<TaskId> {
        self.line().next().filter(|place| !place.is_parked).map(|place| place.task)
    }

    /// The task that holds the session while it waits for an approval.
    pub(crate) fn awaiting_approval(&self) -> Option<TaskId> {
        self.line().find(|place| place.awaits_approval).map(|place| place.task)
    }

    fn line(&self) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(|place| place.in_line)
    }
}
