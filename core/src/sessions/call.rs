//! A turn for a caller who waits for its end on one request, and has no other way back to it.

use std::collections::VecDeque;

use super::{Accepted, Caller, Error, Feed, Submission, Update};
use crate::{
    Weigh,
    agent::{Output, SeenArtifacts},
    content::{Message, in_words},
    conversation::{CallState, Exchange},
    quota::Held,
    store::{StoreError, TaskQuery},
    task::{Approval, Event, Stage, State, Task, TaskId},
};

const TASKS_AT_ONCE: usize = 100;

/// One turn, which is cancelled if this is dropped before it has ended.
pub struct Call {
    caller: Caller,
    task: Task,
    so_far: Exchange,
    unheard: VecDeque<Event>,
    feed: Feed,
    /// One that has been taken from the feed, and not yet dealt with.
    withdrawal: Option<Update>,
    artifacts: SeenArtifacts,
    last_call: Option<(String, CallState)>,
    has_spoken: bool,
    is_left_running: bool,
    held: (Held, usize),
}

/// What a caller who takes only text can be told of a turn as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Heard {
    /// More of its [words](Exchange::words).
    Words(String),
    /// More of its reasoning.
    Thought(String),
    /// A line with a tool call's title and its new state.
    Tool(String),
    /// It waits for the person, and goes on once she has acted.
    Waiting(Box<Approval>),
    /// It has been taken up by another process, and some of its words will come again.
    Restart,
}

impl Caller {
    /// Takes a message in as the next prompt of its session. Whatever it says, it settles no approval
    /// and answers no tool. Dropping the future cancels the turn too.
    pub async fn call(&self, mut submission: Submission) -> Result<Call, Error> {
        (submission.is_call, submission.decision) = (true, None);
        let caller = self.clone();
        self.detached(async move { Ok(Call::new(caller.submit(submission).await?, caller)) }).await
    }

    /// Waits again for a task of the caller's own that was [left running](Call::leave_running).
    pub async fn call_again(&self, id: TaskId) -> Result<Call, Error> {
        let view = self.whole(crate::access::Action::Continue, id).await?;
        Ok(Call::new(self.follow(view), self.clone()))
    }

    /// Cancels each unfinished task of the caller's own that began with a message which is `chosen`.
    pub async fn cancel_where(&self, chosen: impl Fn(&Message) -> bool) -> Result<(), Error> {
        for stage in [Stage::Submitted, Stage::Working, Stage::InputRequired, Stage::AuthRequired] {
            let mut query = TaskQuery::first(TASKS_AT_ONCE);
            (query.stage, query.with_logs) = (Some(stage), true);
            let is_chosen = |event: &Event| matches!(event, Event::Message(said) if chosen(said));
            let tasks = self.tasks(query).await?.tasks.into_iter();
            let tasks = tasks
                .filter(|it| it.task.owner == *self.principal() && it.log.iter().any(is_chosen));
            self.cancel_all(&Vec::from_iter(tasks.map(|view| view.task.id))).await?;
        }
        Ok(())
    }
}

impl Call {
    fn new(Accepted { view, feed, .. }: Accepted, caller: Caller) -> Self {
        // Of the states that it has been through, only the last is news.
        let past = view.latest_turn().into_iter().filter(|event| event.output().is_some()).cloned();
        let unheard = past.chain([Event::Status(view.task.status.clone())]).collect();
        Self {
            held: (caller.memory(), 0),
            caller,
            so_far: Exchange::new(view.task.turn),
            task: view.task,
            unheard,
            feed,
            withdrawal: None,
            artifacts: SeenArtifacts::default(),
            last_call: None,
            has_spoken: false,
            is_left_running: false,
        }
    }

    /// Its task, as it was when the call began.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The turn, as far as it has been heard.
    pub fn so_far(&self) -> &Exchange {
        &self.so_far
    }

    /// Lets the turn go on without this call.
    pub fn leave_running(mut self) {
        self.is_left_running = true;
    }

    /// What comes next, or `None` once the turn has ended or has asked a question. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Heard>, Error> {
        while self.so_far.state.holds_session() {
            let next = match self.unheard.pop_front() {
                Some(event) => Ok(event),
                None => self.read().await,
            };
            // Neither is her wish to stop it, and the console shows how it ends.
            self.is_left_running |= matches!(
                next,
                Err(Error::HandedOver(_) | Error::Store(StoreError::Unavailable(_)))
            );
            if let Some(heard) = self.take(next?) {
                return Ok(Some(heard));
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<Event, Error> {
        let update = match self.withdrawal.clone() {
            Some(update) => update,
            None => self.feed.next().await?.ok_or(Error::Ended)?,
        };
        if let Event::Withdrawn(_) = update.event {
            self.withdrawal = Some(update.clone());
            self.so_far = Exchange::latest(&self.feed.task_at(update.position).await?);
            self.withdrawal = None;
        }
        Ok(update.event)
    }

    fn take(&mut self, event: Event) -> Option<Heard> {
        self.held.1 += event.weight();
        self.held.0.record(self.held.1);
        self.so_far.apply(event.clone());
        let (words, begins_apart) = match event {
            Event::Output(Output::Text(text)) => (text, false),
            Event::Output(Output::Artifact(chunk)) => {
                let (news, _) = self.artifacts.unseen(*chunk)?;
                (in_words(&news.artifact.parts), !news.append)
            }
            Event::Output(Output::Thought(text)) => return Some(Heard::Thought(text)),
            Event::Output(Output::ToolCall(call)) => {
                let state = self.so_far.state_of(&call);
                let is_news = self.last_call.replace((call.id, state)) != self.last_call;
                let title = Vec::from_iter(call.title.split_whitespace()).join(" ");
                return is_news.then(|| Heard::Tool(format!("{title:.200}: {state}")));
            }
            Event::Withdrawn(_) => return Some(Heard::Restart),
            Event::Status(status) => match status.state {
                State::AwaitingApproval(approval) => return Some(Heard::Waiting(approval)),
                state => (state.last_words()?, true),
            },
            _ => return None,
        };
        let gap =
            if std::mem::replace(&mut self.has_spoken, true) && begins_apart { "\n\n" } else { "" };
        Some(Heard::Words(format!("{gap}{words}")))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.so_far.state.holds_session() && !self.is_left_running {
            let (caller, id) = (self.caller.clone(), self.task.id);
            self.caller.shared.work.spawn(async move { caller.cancel_all(&[id]).await });
        }
    }
}
