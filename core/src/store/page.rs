//! Lists, a page at a time.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    ambient::Timestamp,
    conversation::Session,
    task::{Stage, Task, TaskView},
};

/// A page of tasks ends with the one that takes it to this [weight](crate::Weigh), or sooner.
pub const TASK_PAGE_BYTES: usize = 4 << 20;

/// A page of history ends with the turn that takes it to about this size.
pub const HISTORY_PAGE_BYTES: usize = 256 << 10;

/// From which end of a session's turns a page of history is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From the first.
    OldestFirst,
    /// From the last.
    NewestFirst,
}

/// A position in a list that runs from the greatest cursor down. It names no item and grants
/// nothing, so it stays good whatever becomes of the item that it was taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Cursor {
    /// What the list is ordered by.
    pub at: Timestamp,
    /// What breaks ties.
    pub id: Uuid,
}

impl Cursor {
    /// The position of an item with this time and id.
    pub fn new(at: Timestamp, id: Uuid) -> Self {
        Self { at, id }
    }

    /// The time, the id, and a check that tells a token of ours from any other text.
    fn to_bytes(self) -> Vec<u8> {
        let position = [&self.at.as_micros().to_be_bytes()[..], self.id.as_bytes()].concat();
        [&position[..], &Sha256::digest(&position)[..3]].concat()
    }

    pub(crate) fn from_token(token: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let (micros, rest) = bytes.split_first_chunk()?;
        let at = Timestamp::from_micros(i64::from_be_bytes(*micros));
        let cursor = Self { at, id: Uuid::from_bytes(*rest.first_chunk()?) };
        (cursor.to_bytes() == bytes).then_some(cursor)
    }
}

impl From<&Task> for Cursor {
    fn from(task: &Task) -> Self {
        Self { at: task.status.at, id: task.id.0 }
    }
}

impl From<&Session> for Cursor {
    fn from(session: &Session) -> Self {
        Self { at: session.active_at, id: session.key.0 }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.to_bytes()))
    }
}

/// Which tasks to list. They come latest status first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskQuery {
    /// Only those that name this context.
    pub context_id: Option<String>,
    /// Only those at this stage.
    pub stage: Option<Stage>,
    /// Only those whose status is from this time or later.
    pub since: Option<Timestamp>,
    /// Start below this. It does not affect the total.
    pub after: Option<Cursor>,
    /// At most this many.
    pub limit: usize,
    /// Whether to read their logs too.
    pub with_logs: bool,
    /// Whether to count all that match, which costs in proportion to their number.
    pub with_total: bool,
}

impl TaskQuery {
    /// The first `limit` of all tasks, without their logs.
    pub fn first(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }
}

/// One page of tasks.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks.
    pub tasks: Vec<TaskView>,
    /// How many match, on all pages together, if that was asked.
    pub total: Option<u64>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

impl TaskPage {
    /// A page of these tasks, which another follows if there is a `next`.
    pub fn new(tasks: Vec<TaskView>, total: Option<u64>, next: Option<Cursor>) -> Self {
        Self { tasks, total, next }
    }
}

/// Which sessions to list. They come latest activity first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Only those with this label.
    pub cwd: Option<String>,
    /// Only those with this [digest](Session::replayed).
    pub replayed: Option<Uuid>,
    /// Start below this.
    pub after: Option<Cursor>,
    /// At most this many.
    pub limit: usize,
}

impl SessionQuery {
    /// The first `limit` of all sessions.
    pub fn first(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }
}

/// One page of sessions.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SessionPage {
    /// The sessions.
    pub sessions: Vec<Session>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

impl SessionPage {
    /// A page of these sessions. `more` says whether any come after them.
    pub fn new(sessions: Vec<Session>, more: bool) -> Self {
        let next = sessions.last().filter(|_| more).map(Cursor::from);
        Self { sessions, next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_token_that_was_given_out_decodes() {
        let cursor = Cursor { at: Timestamp::from_micros(1_700_000), id: Uuid::from_u128(9) };
        let token = cursor.to_string();
        assert_eq!(token.parse::<Cursor>().ok(), Some(cursor));
        for bad in ["", "!!!", "bWFkZS11cA", &token[1..], &format!("{token}AAAA"), &"A".repeat(36)]
        {
            assert!(bad.parse::<Cursor>().is_err(), "{bad}");
        }
    }
}
