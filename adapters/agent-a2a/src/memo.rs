//! What a session remembers about the remote agent.

use std::collections::VecDeque;

use partywall_a2a_wire::reply::Address;
use partywall_core::{
    agent::{SessionContext, Turn},
    content::Unknown,
    store::StoreError,
    task::TaskId,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

/// The answer to an older question than this many goes to the context, as a new message.
const MAX_QUESTIONS: usize = 32;

#[derive(Serialize, Deserialize)]
pub(crate) struct Memo {
    /// The remote context. It is random, so that knowing one tells nothing about another.
    pub(crate) context: String,
    questions: VecDeque<Pair>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    followed: Option<Followed>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// The remote task behind the latest turn, for whoever takes that turn up.
#[derive(Clone, Serialize, Deserialize)]
struct Followed {
    turn: u64,
    #[serde(flatten)]
    pair: Pair,
    /// The digests of the artifacts that the remote task had before this turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<String>,
}

/// A task of ours, and the remote task behind it.
#[derive(Clone, Serialize, Deserialize)]
struct Pair {
    task: TaskId,
    remote_task: String,
    remote_context: Option<String>,
}

impl Memo {
    /// The session's memo. A new one is stored before the remote agent hears of its context.
    pub(crate) async fn of(turn: &Turn) -> Result<Self, StoreError> {
        if let Some(memo) = Self::stored(turn.context()) {
            return Ok(memo);
        }
        let memo = Self {
            context: Uuid::new_v4().to_string(),
            questions: VecDeque::new(),
            followed: None,
            unknown: Unknown::default(),
        };
        turn.remember(json!(memo)).await.map(|()| memo)
    }

    pub(crate) fn stored(session: SessionContext) -> Option<Self> {
        Self::deserialize(session.memo?).ok()
    }

    /// The remote task whose question a task of ours has put.
    pub(crate) fn asker(&self, task: TaskId) -> Option<Address> {
        self.questions.iter().find(|question| question.task == task).map(Pair::address)
    }

    /// The remote task behind a task of ours, whether that waits or runs.
    pub(crate) fn behind(&self, task: TaskId) -> Option<Address> {
        let running = self.followed.as_ref().map(|it| &it.pair).filter(|pair| pair.task == task);
        running.map(Pair::address).or_else(|| self.asker(task))
    }

    /// The remote task that this very turn was following, and what it had before.
    pub(crate) fn followed(&self, turn: &Turn) -> Option<(Address, Vec<String>)> {
        let followed = self.followed.as_ref().filter(|it| it.turn == turn.number())?;
        Some((followed.pair.address(), followed.earlier.clone()))
    }

    pub(crate) async fn note_followed(
        &mut self,
        turn: &Turn,
        remote: Address,
        earlier: Vec<String>,
    ) -> Result<(), StoreError> {
        self.followed =
            Some(Followed { turn: turn.number(), pair: Pair::new(turn, remote), earlier });
        turn.remember(json!(self)).await
    }

    pub(crate) async fn note_asker(
        mut self,
        turn: &Turn,
        asker: Address,
    ) -> Result<(), StoreError> {
        self.questions.retain(|question| question.task != turn.task());
        self.questions.push_front(Pair::new(turn, asker));
        self.questions.truncate(MAX_QUESTIONS);
        turn.remember(json!(self)).await
    }
}

impl Pair {
    fn new(turn: &Turn, Address { task_id, context_id }: Address) -> Self {
        Self { task: turn.task(), remote_task: task_id, remote_context: context_id }
    }

    fn address(&self) -> Address {
        Address { task_id: self.remote_task.clone(), context_id: self.remote_context.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memo_of_the_first_release_still_reads() {
        let question = json!({"task": Uuid::max(), "remote_task": "t", "remote_context": "r"});
        let stored = json!({"context": "c", "questions": [question]});
        assert_eq!(json!(Memo::deserialize(&stored).unwrap()), stored);
    }
}
