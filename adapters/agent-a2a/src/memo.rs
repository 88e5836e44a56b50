//! What a session remembers about the remote agent.

use std::collections::VecDeque;

use partywall_a2a_wire::reply::Address;
use partywall_core::{
    agent::{SessionContext, Turn},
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
    questions: VecDeque<Question>,
}

/// A task of ours that has asked for input, and the remote task that waits for it.
#[derive(Serialize, Deserialize)]
struct Question {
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
        let memo = Self { context: Uuid::new_v4().to_string(), questions: VecDeque::new() };
        turn.remember(json!(memo)).await.map(|()| memo)
    }

    pub(crate) fn stored(session: SessionContext) -> Option<Self> {
        Self::deserialize(session.memo?).ok()
    }

    /// The remote task whose question a task of ours has put.
    pub(crate) fn asker(&self, task: TaskId) -> Option<Address> {
        let question = self.questions.iter().find(|question| question.task == task);
        question.map(|Question { remote_task, remote_context, .. }| Address {
            task_id: remote_task.clone(),
            context_id: remote_context.clone(),
        })
    }

    pub(crate) async fn note_asker(
        mut self,
        turn: &Turn,
        asker: Address,
    ) -> Result<(), StoreError> {
        let Address { task_id: remote_task, context_id: remote_context } = asker;
        self.questions.retain(|question| question.task != turn.task());
        self.questions.push_front(Question { task: turn.task(), remote_task, remote_context });
        self.questions.truncate(MAX_QUESTIONS);
        turn.remember(json!(self)).await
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
