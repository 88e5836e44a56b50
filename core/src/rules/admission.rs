//! What becomes of a message.

use super::approval::{self, Answered};
use crate::{
    ambient::Timestamp,
    content::{Fingerprint, Message, Part},
    conversation::{Lookup, Standing, is_context_id},
    task::{Decision, Event, Failure, FailureCode, State, Task, TaskId, TaskView},
};

/// What a door allows one message, where that is less than every door does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MessageLimits {
    /// The most text, and the setting that says so. Default: 32 Mi characters.
    pub max_chars: (usize, &'static str),
    /// How many agents the person's words may have passed through. Default: 3.
    pub max_hops: u64,
}

impl Default for MessageLimits {
    fn default() -> Self {
        Self { max_chars: (32 << 20, "the server"), max_hops: 3 }
    }
}

impl MessageLimits {
    pub(crate) fn fits(&self, message: &Message) -> bool {
        let (texts, (max, _)) = (message.parts.iter().filter_map(Part::as_text), self.max_chars);
        texts.flat_map(str::chars).nth(max).is_none()
    }
}

/// A message, and what holds for it wherever it goes.
pub(crate) struct Request<'a> {
    pub(crate) agent: &'a str,
    pub(crate) message: &'a Message,
    pub(crate) context_id: Option<&'a str>,
    pub(crate) decision: Option<&'a Decision>,
    pub(crate) fingerprint: Option<Fingerprint>,
    /// It is the next prompt of a session that the caller has open, and waits behind an approval.
    pub(crate) is_prompt: bool,
    pub(crate) has_too_many_hops: bool,
    /// The access table's word on whether the sender answers approvals.
    pub(crate) may_answer: bool,
    pub(crate) max_queued: usize,
    pub(crate) now: Timestamp,
}

/// What to do with a message that names a context, or nothing.
pub(crate) enum InContext {
    /// Make a session and a task.
    Open,
    /// Make a task in this state.
    Queue(Standing, State),
    /// Make a task that answers this one's approval, and then repeats what it does.
    Mirror(Standing, TaskId),
    /// Leave the approval waiting, and say why.
    Rebuff(Failure),
    /// Make a task that is born failed.
    Refuse(Failure),
    /// The facts are of two different moments.
    ReadAgain,
}

/// What to do with a message that names a task of the sender's own.
pub(crate) enum OnTask {
    /// Nothing, since the task has had it.
    Repeat,
    /// Give the task a new turn.
    FollowUp,
    Decide(Decision, Answered),
    Rebuff(Failure),
    Refuse(Failure),
    WrongContext,
    NotAsking,
}

impl Request<'_> {
    /// `waiting` is the session's task that waits for an approval, if the sender reaches it.
    pub(crate) fn in_context(&self, lookup: Lookup, waiting: Option<&Task>) -> InContext {
        use InContext::*;
        let standing = match (open_to(lookup, self.agent), self.context_id) {
            (_, Some(id)) if !is_context_id(id) => return Refuse(invalid_context()),
            (Err(failure), _) => return Refuse(failure),
            _ if self.has_too_many_hops => return Refuse(too_deep()),
            (Ok(standing), _) => standing,
        };
        let meets_approval = |it: &Standing| !self.is_prompt && it.awaiting_approval().is_some();
        match standing {
            Some(standing) if meets_approval(&standing) => match waiting {
                None => Refuse(busy()),
                Some(task) if task.approval().is_none() => ReadAgain,
                Some(task) => self.answer(task).map_or_else(Rebuff, |_| Mirror(standing, task.id)),
            },
            _ if self.decision.is_some() => Refuse(approval::not_pending()),
            Some(standing) => {
                self.queue(&standing).map_or_else(Refuse, |state| Queue(standing, state))
            }
            None => Open,
        }
    }

    pub(crate) fn on_task(&self, view: &TaskView) -> OnTask {
        use OnTask::*;
        let is_this = |event: &Event| match event {
            Event::Message(earlier) => earlier.fingerprint == self.fingerprint,
            _ => false,
        };
        match (view.state(), self.decision) {
            _ if self.context_id.is_some_and(|named| named != view.task.context_id) => WrongContext,
            _ if self.fingerprint.is_some() && view.log.iter().any(is_this) => Repeat,
            (state, _) if state.has_ended() || !state.is_settled() => NotAsking,
            _ if self.has_too_many_hops => Refuse(too_deep()),
            // An agent that keeps approvals of its own puts them as questions.
            (State::Asking(_), Some(_)) if !self.may_answer => Rebuff(approval::direct_only()),
            (State::Asking(_), _) => FollowUp,
            (_, decision) => {
                let decision =
                    decision.cloned().or_else(|| approval::as_answer(&view.task, self.message));
                match (
                    approval::answer(&view.task, decision.as_ref(), self.may_answer, self.now),
                    decision,
                ) {
                    (Ok(answered), Some(decision)) => Decide(decision, answered),
                    (outcome, _) => Rebuff(outcome.err().unwrap_or_else(approval::not_pending)),
                }
            }
        }
    }

    /// The state in which one more turn of the session would begin.
    pub(crate) fn queue(&self, standing: &Standing) -> Result<State, Failure> {
        match standing.turns_in_line() {
            0 => Ok(State::Working),
            ahead if ahead <= self.max_queued => Ok(State::Submitted),
            _ => Err(busy()),
        }
    }

    fn answer(&self, task: &Task) -> Result<Answered, Failure> {
        approval::answer(task, self.decision, self.may_answer, self.now)
    }
}

/// The session, if it is within reach and `agent`'s, or `None` if its id is free.
pub(crate) fn open_to(lookup: Lookup, agent: &str) -> Result<Option<Standing>, Failure> {
    let forbidden =
        |whose| Failure::new(FailureCode::Forbidden, format!("This context belongs to {whose}."));
    match lookup {
        Lookup::Free => Ok(None),
        Lookup::Taken => Err(forbidden("another principal")),
        Lookup::Reached(found) if found.session.agent != agent => Err(forbidden("another agent")),
        Lookup::Reached(found) => Ok(Some(*found)),
    }
}

fn busy() -> Failure {
    let text = "This context is busy and cannot queue the message (sessions.max_queued).";
    Failure::new(FailureCode::ThreadBusy, text)
}

fn invalid_context() -> Failure {
    let text = "Invalid contextId: use 1 to 128 letters, digits, and the characters _ . : -";
    Failure::new(FailureCode::InvalidContextId, text)
}

fn too_deep() -> Failure {
    let text = "The request has passed through too many agents (auth.max_delegation_depth).";
    Failure::new(FailureCode::DelegationTooDeep, text)
}
