//! The prompts that a connection has yet to answer, in the order they came.

use std::future::pending;

use partywall_acp_wire::Id;
use partywall_core::{Signal, task::TaskId};
use tokio::task::{self, JoinSet};

#[derive(Default)]
pub(crate) struct Prompts {
    pub(crate) open: Vec<Open>,
    pub(crate) followers: JoinSet<()>,
}

pub(crate) struct Open {
    pub(crate) request: Id,
    pub(crate) session_id: String,
    pub(crate) task: TaskId,
    pub(crate) follower: task::Id,
    /// Raised if a cancel could not be stored, so that no ending is to be waited for.
    pub(crate) abandoned: Signal,
    pub(crate) answered: Signal,
}

impl Prompts {
    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// For each of a session's open prompts, the signal that it has been answered.
    pub(crate) fn open_in(&self, session_id: &str) -> Vec<Signal> {
        let theirs = self.open.iter().filter(|open| open.session_id == session_id);
        theirs.map(|open| open.answered.clone()).collect()
    }

    /// Waits until one more prompt is answered, and forgets it. Cancel-safe.
    pub(crate) async fn one_answered(&mut self) {
        let Some(joined) = self.followers.join_next_with_id().await else { return pending().await };
        let follower = joined.map_or_else(|panic| panic.id(), |(id, ())| id);
        self.open.retain(|open| open.follower != follower);
    }

    pub(crate) async fn all_answered(&mut self) {
        while !self.is_empty() {
            self.one_answered().await;
        }
    }
}
