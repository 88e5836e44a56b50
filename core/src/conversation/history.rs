//! A session's history, read from its tasks' logs.

use std::borrow::Cow;

use crate::{
    content::Message,
    output::Output,
    task::{Event, State, log},
};

/// One turn of a session's history.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its number in the session.
    pub turn: u64,
    /// What the caller said. An agent is not shown that of a failed turn.
    pub message: Option<Message>,
    /// What the agent emitted, with neighbouring text joined and each tool call once, where it
    /// began and as it last stood.
    pub output: Vec<Output>,
    /// How the turn ended, or where it stands.
    pub state: State,
}

impl Exchange {
    /// Reads one turn's events. A turn that never ran is no part of the history, nor is one that
    /// opens with a decision, since that only mirrors the turn which it answers.
    pub(crate) fn read(turn: u64, events: impl IntoIterator<Item = Event>) -> Option<Self> {
        let mut exchange =
            Self { turn, message: None, output: Vec::new(), state: State::Submitted };
        let mut ran = false;
        for event in events {
            match event {
                Event::Message(message) => _ = exchange.message.get_or_insert(*message),
                Event::Output(output) => exchange.add(output),
                Event::Decision(_) if !ran => return None,
                Event::Decision(_) => {}
                Event::Status(status) => {
                    ran |= status.state == State::Working;
                    exchange.state = status.state;
                }
            }
        }
        ran.then_some(exchange)
    }

    /// The agent's reply.
    pub fn reply(&self) -> Cow<'_, str> {
        log::reply(self.output.iter())
    }

    /// A failed turn is never sent to an agent again, or one bad attachment would break the
    /// session for good. Its tool calls are, so that they are not repeated.
    pub(crate) fn for_agent(mut self) -> Option<Self> {
        if matches!(self.state, State::Failed(_)) {
            self.message = None;
            self.output.retain(|output| matches!(output, Output::ToolCall(_) | Output::Note(_)));
            return self.output.iter().any(|o| matches!(o, Output::ToolCall(_))).then_some(self);
        }
        Some(self)
    }

    fn add(&mut self, output: Output) {
        let earlier = match &output {
            Output::ToolCall(call) => (self.output.iter_mut())
                .rfind(|earlier| matches!(earlier, Output::ToolCall(e) if e.id == call.id)),
            _ => self.output.last_mut(),
        };
        match (earlier, output) {
            (Some(Output::Text(text)), Output::Text(more))
            | (Some(Output::Thought(text)), Output::Thought(more)) => text.push_str(&more),
            (Some(Output::ToolCall(call)), Output::ToolCall(now)) => *call = now,
            (_, output) => self.output.push(output),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ambient::Timestamp,
        content::Part,
        output::{Progress, ToolCall},
        task::{Decision, Failure, Status},
    };

    fn said() -> Event {
        Event::Message(Box::new(Message::new("m", vec![Part::text("hi")])))
    }

    fn status(state: State) -> Event {
        Event::Status(Status::new(state, Timestamp::from_micros(0)))
    }

    fn text(text: &str) -> Output {
        Output::Text(text.into())
    }

    fn call(progress: Progress) -> Output {
        ToolCall { progress, ..ToolCall::new("1", "ls") }.into()
    }

    fn turn(outputs: Vec<Output>, end: State) -> Exchange {
        let begun = [said(), status(State::Working)].into_iter();
        let events = begun.chain(outputs.into_iter().map(Event::Output)).chain([status(end)]);
        Exchange::read(1, events).unwrap()
    }

    #[test]
    fn text_is_joined_and_a_call_stands_once_in_its_last_state() {
        let outputs =
            vec![text("a"), text("b"), call(Progress::Running), text("c"), call(Progress::Done)];
        let exchange = turn(outputs, State::Canceled);
        assert_eq!(exchange.output, [text("ab"), call(Progress::Done), text("c")]);
        assert_eq!(exchange.clone().for_agent(), Some(exchange));
    }

    #[test]
    fn an_agent_sees_only_the_tool_calls_of_a_failed_turn() {
        let failed = || State::Failed(Failure::interrupted());
        assert_eq!(turn(vec![text("a")], failed()).for_agent(), None);
        let shown = turn(vec![text("a"), call(Progress::Done)], failed()).for_agent().unwrap();
        assert_eq!((shown.message, shown.output), (None, vec![call(Progress::Done)]));
    }

    #[test]
    fn turns_that_never_ran_or_only_mirror_another_leave_no_history() {
        let withdrawn = [said(), status(State::Submitted), status(State::Canceled)];
        assert_eq!(Exchange::read(1, withdrawn), None);
        let mirror = [said(), Event::Decision(Decision::new("a", true)), status(State::Working)];
        assert_eq!(Exchange::read(1, mirror), None);
    }
}
