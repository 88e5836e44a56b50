//! A session's history, read from its tasks' logs.

use std::{borrow::Cow, sync::Arc};

use crate::{
    content::{Message, append_parts},
    output::Output,
    task::{Event, State, StopReason, log},
};

/// One turn of a session's history.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its number in the session.
    pub turn: u64,
    /// What the caller said. An agent is not shown that of a turn which was refused or failed for good.
    pub message: Option<Message>,
    /// What the agent emitted, with neighbouring text joined and each tool call and artifact once,
    /// where it began and as it last stood.
    pub output: Vec<Output>,
    /// How the turn ended, or where it stands.
    pub state: State,
    /// The [remark](crate::task::Status::remark) on that.
    pub remark: Option<&'static str>,
}

impl Exchange {
    /// Reads one turn's events. A turn that never ran is no part of the history, nor is one that
    /// opens with a decision, since that only mirrors the turn which it answers.
    pub(crate) fn read(turn: u64, events: Vec<Event>) -> Option<Self> {
        let mut exchange =
            Self { turn, message: None, output: Vec::new(), state: State::Submitted, remark: None };
        let mut ran = false;
        let standing = log::standing(&events, 0..events.len());
        let mut events = events.into_iter().enumerate();
        for (_, event) in standing.filter_map(|index| events.find(|(at, _)| *at == index)) {
            match event {
                Event::Message(message) => {
                    _ = exchange.message.get_or_insert_with(|| Arc::unwrap_or_clone(message))
                }
                Event::Output(output) => exchange.add(output),
                Event::Decision(_) if !ran => return None,
                Event::Decision(_) | Event::Withdrawn(_) => {}
                Event::Status(status) => {
                    ran |= status.state == State::Working;
                    (exchange.remark, exchange.state) = (status.remark(), status.state);
                }
            }
        }
        ran.then_some(exchange)
    }

    /// The agent's reply.
    pub fn reply(&self) -> Cow<'_, str> {
        log::reply(self.output.iter())
    }

    /// A turn that was refused or failed for good is never sent to an agent again, or one bad
    /// attachment would break the session. Its tool calls are, so that they are not repeated.
    pub(crate) fn for_agent(mut self) -> Option<Self> {
        let is_left_out = match &self.state {
            State::Failed(failure) => !failure.is_passing(),
            state => matches!(state, State::Rejected(_) | State::Completed(StopReason::Filtered)),
        };
        if is_left_out {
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
            Output::Artifact(chunk) => (self.output.iter_mut())
                .rfind(|earlier| matches!(earlier, Output::Artifact(e) if e.artifact.id == chunk.artifact.id)),
            _ => self.output.last_mut(),
        };
        match (earlier, output) {
            (Some(Output::Text(text)), Output::Text(more))
            | (Some(Output::Thought(text)), Output::Thought(more)) => text.push_str(&more),
            (Some(Output::ToolCall(call)), Output::ToolCall(now)) => *call = now,
            (Some(Output::Artifact(known)), Output::Artifact(more)) if more.append => {
                append_parts(&mut known.artifact.parts, &more.artifact.parts);
            }
            (Some(Output::Artifact(known)), Output::Artifact(now)) => *known = now,
            (_, output) => self.output.push(output),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ambient::Timestamp,
        content::{Artifact, Part},
        output::{ArtifactChunk, Progress, ToolCall},
        task::{Decision, Failure, FailureCode, Status},
    };

    fn said() -> Event {
        Event::Message(Arc::new(Message::new("m", vec![Part::text("hi")])))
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
        Exchange::read(1, events.collect()).unwrap()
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
    fn an_agent_sees_only_the_tool_calls_of_a_turn_that_was_refused_or_failed_for_good() {
        let failure = Failure::new(FailureCode::RunFailed, "");
        for end in [State::Failed(failure.clone()), State::Completed(StopReason::Filtered)] {
            assert_eq!(turn(vec![text("a")], end.clone()).for_agent(), None);
            let shown = turn(vec![text("a"), call(Progress::Done)], end).for_agent().unwrap();
            assert_eq!((shown.message, shown.output), (None, vec![call(Progress::Done)]));
        }
        for passing in [failure.passing(true), Failure::interrupted()] {
            let exchange = turn(vec![text("a")], State::Failed(passing));
            assert_eq!(exchange.clone().for_agent(), Some(exchange));
        }
    }

    #[test]
    fn an_artifact_stands_once_as_it_ended() {
        let chunk = |text, append| -> Output {
            ArtifactChunk { append, ..Artifact::new("a", vec![Part::text(text)]).into() }.into()
        };
        let outputs = vec![chunk("draft", false), chunk("fin", false), chunk("al", true)];
        assert_eq!(turn(outputs, State::Canceled).output, [chunk("final", false)]);
    }

    #[test]
    fn turns_that_never_ran_or_only_mirror_another_leave_no_history() {
        let withdrawn = [said(), status(State::Submitted), status(State::Canceled)];
        assert_eq!(Exchange::read(1, withdrawn.into()), None);
        let mirror = [said(), Event::Decision(Decision::new("a", true)), status(State::Working)];
        assert_eq!(Exchange::read(1, mirror.into()), None);
    }
}
