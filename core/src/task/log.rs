//! A task's log: everything that happened to it, appended and never rewritten.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Decision, State, Status, Task};
use crate::{
    Weigh,
    content::{Artifact, Message, append_parts},
    output::Output,
};

/// A point in a task's log.
///
/// Text counts by the byte and any other event as a fixed amount, so a position means the same however the
/// text was cut into chunks: live, in the store, or on another replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

impl Position {
    /// Before the first event.
    pub const START: Self = Self(0);
    /// After the ending, wherever that is.
    pub const END: Self = Self(u64::MAX);

    pub(crate) fn after<'a>(self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        Self(self.0 + events.into_iter().map(Event::width).sum::<u64>())
    }
}

/// One entry of a task's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The caller said something.
    Message(Arc<Message>),
    /// The task changed state.
    Status(Status),
    /// The agent emitted something.
    Output(Output),
    /// An approval was answered.
    Decision(Decision),
    /// The turn was taken up, and goes on without some of what it had emitted. A reader may have seen
    /// more than was ever stored, so it should now show the task [afresh](crate::sessions::Feed::task_at).
    Withdrawn(Withdrawn),
}

/// How much output is withdrawn, counting back to the last event that is not output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Withdrawn {
    /// The text, thoughts and notes since the last tool call.
    Step,
    /// All of it.
    All,
}

/// Longer than any reply, so that a position which was sent and never stored falls before its end.
const WITHDRAWAL_WIDTH: u64 = 1 << 40;

impl Event {
    pub(crate) fn width(&self) -> u64 {
        match self {
            Self::Output(Output::Text(text) | Output::Thought(text)) => text.len() as u64,
            Self::Withdrawn(_) => WITHDRAWAL_WIDTH,
            _ => 1,
        }
    }

    /// What is left of an event that ends at `end`, for a reader who has reached `seen`.
    pub(crate) fn unseen(&self, end: Position, seen: Position) -> Option<Self> {
        let left = usize::try_from(end.0.checked_sub(seen.0)?).unwrap_or(usize::MAX);
        let tail = |text: &str| {
            text[text.floor_char_boundary(text.len().saturating_sub(left))..].to_owned()
        };
        (left > 0).then(|| match self {
            Self::Output(Output::Text(text)) => Self::Output(Output::Text(tail(text))),
            Self::Output(Output::Thought(text)) => Self::Output(Output::Thought(tail(text))),
            whole => whole.clone(),
        })
    }

    /// The state that this event enters, if it is a status.
    pub fn state(&self) -> Option<&State> {
        match self {
            Self::Status(status) => Some(&status.state),
            _ => None,
        }
    }

    /// What the agent emitted, if that is what this is.
    pub fn output(&self) -> Option<&Output> {
        match self {
            Self::Output(output) => Some(output),
            _ => None,
        }
    }
}

impl Weigh for Event {
    fn weight(&self) -> usize {
        match self {
            Self::Message(message) => message.weight(),
            Self::Status(status) => status.state.weight(),
            Self::Output(output) => output.weight(),
            Self::Decision(decision) => decision.weight(),
            Self::Withdrawn(_) => 0,
        }
    }
}

/// A task with its log, or with the end of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TaskView {
    /// The task as it stands.
    pub task: Task,
    /// The events that lead up to [`Task::log_end`].
    pub log: Vec<Event>,
}

impl TaskView {
    /// A task with the events that lead up to its `log_end`.
    pub fn new(task: Task, log: Vec<Event>) -> Self {
        Self { task, log }
    }

    /// Where the task stands.
    pub fn state(&self) -> &State {
        &self.task.status.state
    }

    /// The log, less what was withdrawn.
    pub fn standing(&self) -> impl Iterator<Item = &Event> + Clone {
        standing(&self.log, &self.log)
    }

    /// What stands of its latest turn. A task takes a new one with each answer to a question.
    pub(crate) fn latest_turn(&self) -> Vec<&Event> {
        let mut log = Vec::from_iter(self.standing());
        let is_answer = |pair: &[&Event]| matches!(pair, [asked, Event::Message(_)] if matches!(asked.state(), Some(State::Asking(_))));
        log.split_off(log.windows(2).rposition(is_answer).map_or(0, |asked| asked + 1))
    }

    /// The agent's reply so far.
    pub fn reply(&self) -> Cow<'_, str> {
        reply(self.standing().filter_map(Event::output))
    }

    /// The agent's artifacts, each put together from its chunks.
    pub fn artifacts(&self) -> Vec<Artifact> {
        artifacts(self.standing().filter_map(Event::output))
    }

    /// Brings the view up to date with one more event.
    pub(crate) fn apply(&mut self, event: Event) {
        if let Event::Status(status) = &event {
            self.task.status = status.clone();
        }
        self.task.log_end = self.task.log_end.after([&event]);
        self.log.push(event);
    }

    /// Drops the events that end after `position`.
    pub(crate) fn truncate(&mut self, position: Position) {
        while let Some(last) = self.log.pop_if(|_| self.task.log_end > position) {
            self.task.log_end.0 -= last.width();
        }
        if let Some(Event::Status(status)) = self.log.iter().rfind(|event| event.state().is_some())
        {
            self.task.status = status.clone();
        }
    }

    /// The task as it stood on entering its first state after `seen`.
    pub(crate) fn at_status_after(mut self, seen: Position) -> Option<Self> {
        let (mut end, mut found) = (self.task.log_end, None);
        for (index, event) in self.log.iter().enumerate().rev() {
            if let (Event::Status(status), true) = (event, end > seen) {
                found = Some((index, end, status));
            }
            end.0 = end.0.saturating_sub(event.width());
        }
        let (index, end, status) = found?;
        (self.task.log_end, self.task.status) = (end, status.clone());
        self.log.truncate(index + 1);
        Some(self)
    }

    /// The events after `seen`, each with the position at which it ends.
    pub(crate) fn after(&self, seen: Position) -> Vec<(Position, Event)> {
        let mut end = self.task.log_end;
        let backwards = self.log.iter().rev().map_while(|event| {
            let entry = (end, event.unseen(end, seen)?);
            end.0 = end.0.saturating_sub(event.width());
            Some(entry)
        });
        let mut entries: Vec<_> = backwards.collect();
        entries.reverse();
        entries
    }
}

impl Weigh for Task {
    fn weight(&self) -> usize {
        self.status.state.weight() + self.hooks.weight()
    }
}

impl Weigh for TaskView {
    fn weight(&self) -> usize {
        self.task.weight() + self.log.weight()
    }
}

/// Those of `items` whose events, in the same order, have not been withdrawn.
pub(crate) fn standing<I>(
    events: &[Event],
    items: I,
) -> impl Iterator<Item = I::Item> + Clone + use<I>
where
    I: IntoIterator<IntoIter: Clone>,
{
    let (mut withdrawn, mut extent) = (Vec::new(), None);
    for (index, event) in events.iter().enumerate().rev() {
        match (event, extent) {
            (Event::Withdrawn(more), _) => extent = extent.max(Some(*more)),
            (Event::Output(_), Some(Withdrawn::All))
            | (
                Event::Output(Output::Text(_) | Output::Thought(_) | Output::Note(_)),
                Some(Withdrawn::Step),
            ) => {
                withdrawn.push(index);
            }
            (Event::Output(Output::ToolCall(_)), _) => extent = None,
            (Event::Output(_), _) => {}
            _ => extent = None,
        }
    }
    withdrawn.reverse();
    let stands = move |(index, item)| withdrawn.binary_search(&index).is_err().then_some(item);
    items.into_iter().enumerate().filter_map(stands)
}

pub(crate) fn reply<'a>(outputs: impl Iterator<Item = &'a Output>) -> Cow<'a, str> {
    outputs.fold(Cow::Borrowed(""), |reply, output| match output {
        Output::Text(text) => reply + text.as_str(),
        _ => reply,
    })
}

pub(crate) fn artifacts<'a>(outputs: impl Iterator<Item = &'a Output>) -> Vec<Artifact> {
    let mut artifacts: Vec<Artifact> = Vec::new();
    for output in outputs {
        let Output::Artifact(chunk) = output else { continue };
        match artifacts.iter_mut().rfind(|known| known.id == chunk.artifact.id) {
            Some(known) if chunk.append => append_parts(&mut known.parts, &chunk.artifact.parts),
            Some(known) => known.clone_from(&chunk.artifact),
            None => artifacts.push(chunk.artifact.clone()),
        }
    }
    artifacts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_withdrawal_reaches_back_to_the_last_call_or_the_last_thing_that_is_not_output() {
        let log = |script: &str| {
            Vec::from_iter(script.chars().map(|letter| match letter {
                '!' => Event::Withdrawn(Withdrawn::Step),
                '#' => Event::Withdrawn(Withdrawn::All),
                '(' => Event::Output(crate::output::ToolCall::default().into()),
                '$' => Event::Output(Output::Usage(Default::default())),
                '|' => Event::Decision(Decision::new("", true)),
                text => Event::Output(Output::Text(text.into())),
            }))
        };
        for (script, expected) in
            [("a(b$c!d", "a($!d"), ("a|b!c!d(e", "a|!!d(e"), ("a|b(c#d", "a|#d")]
        {
            assert_eq!(String::from_iter(standing(&log(script), script.chars())), expected);
        }
    }

    #[test]
    fn a_reader_gets_exactly_the_text_that_it_has_not_seen() {
        let text = |text: &str| Some(Event::Output(Output::Text(text.into())));
        let unseen = |seen| text("aé!").unwrap().unseen(Position(14), Position(seen));
        assert_eq!([unseen(0), unseen(10)], [text("aé!"), text("aé!")]);
        assert_eq!([unseen(11), unseen(13)], [text("é!"), text("!")]);
        assert_eq!(unseen(12), text("é!"), "a made-up position never splits a character");
        assert_eq!([unseen(14), unseen(u64::MAX)], [None, None]);
    }
}
