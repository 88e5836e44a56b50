//! A session's history, read from its tasks' logs.

use std::{borrow::Cow, fmt, sync::Arc};

use super::attachments::Saved;
use crate::{
    content::{Message, append_parts, in_words},
    output::{Output, Progress, ToolCall, Usage},
    task::{Event, State, StopReason, TaskView, Wanted, log},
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
    /// The id of the call that was last put to the person, until she answers.
    awaited: Option<String>,
    rejected: Vec<String>,
    has_expired: bool,
}

/// What has become of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// For its turn, or for the person.
    Waiting,
    /// Under way.
    Running,
    /// Finished.
    Done,
    /// It failed, or its turn did.
    Failed,
    /// The person said no.
    Rejected,
    /// Its turn ended first.
    Cancelled,
    /// The person did not answer in time.
    Expired,
    /// The agent ended its turn without saying how the call went.
    Unreported,
}

impl fmt::Display for CallState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl Exchange {
    /// Reads one turn's events. A turn that never ran is no part of the history, nor is one that
    /// opens with a decision, since that only mirrors the turn which it answers.
    pub(crate) fn read(turn: u64, events: Vec<Event>) -> Option<Self> {
        let (mut exchange, mut ran) = (Self::new(turn), false);
        let standing = log::standing(&events, 0..events.len());
        let mut events = events.into_iter().enumerate();
        for (_, event) in standing.filter_map(|index| events.find(|(at, _)| *at == index)) {
            ran |= event.state() == Some(&State::Working);
            if !ran && matches!(event, Event::Decision(_)) {
                return None;
            }
            exchange.apply(event);
        }
        ran.then_some(exchange)
    }

    /// A task's latest turn, whether or not that has run.
    pub fn latest(view: &TaskView) -> Self {
        let mut exchange = Self::new(view.task.turn);
        view.latest_turn().into_iter().for_each(|event| _ = exchange.apply(event.clone()));
        exchange.apply(Event::Status(view.task.status.clone()));
        exchange
    }

    pub(crate) fn new(turn: u64) -> Self {
        let (message, output, remark, awaited, rejected, has_expired) = Default::default();
        Self {
            turn,
            message,
            output,
            state: State::Submitted,
            remark,
            awaited,
            rejected,
            has_expired,
        }
    }

    /// Takes in the turn's next event, other than a withdrawal. For output, it returns the index of
    /// what has changed.
    pub fn apply(&mut self, event: Event) -> Option<usize> {
        match event {
            Event::Output(output) => return Some(self.add(output)),
            Event::Message(said) => {
                _ = self.message.get_or_insert_with(|| Arc::unwrap_or_clone(said))
            }
            Event::Decision(it) => {
                self.rejected.extend(self.awaited.take().filter(|_| !it.approved))
            }
            Event::Withdrawn(_) => {}
            Event::Status(status) => {
                if let State::AwaitingApproval(approval) = &status.state {
                    self.awaited =
                        (approval.wants == Wanted::Leave).then(|| approval.call.id.clone());
                }
                (self.remark, self.has_expired) = (status.remark(), status.has_expired);
                self.state = status.state;
            }
        }
        None
    }

    /// The agent's reply.
    pub fn reply(&self) -> Cow<'_, str> {
        log::reply(self.output.iter())
    }

    /// All that the agent gave, for a reader who takes only text: its reply and artifacts, and then
    /// its question or its reason.
    pub fn words(&self) -> String {
        let pieces = self.output.iter().filter_map(|output| match output {
            Output::Text(text) => Some(text.clone()),
            Output::Artifact(it) => Some(format!("\n\n{}", in_words(&it.artifact.parts))),
            _ => None,
        });
        let last = self.state.last_words().map(|words| format!("\n\n{words}"));
        String::from_iter(pieces.chain(last)).trim_start_matches('\n').into()
    }

    /// The tokens that the agent has reported.
    pub fn usage(&self) -> Usage {
        let reported =
            |it: &Output| if let Output::Usage(usage) = it { Some(*usage) } else { None };
        self.output.iter().filter_map(reported).fold(Usage::default(), Usage::plus)
    }

    /// What has become of one of its calls. The agent's last word on it may be older than that.
    pub fn state_of(&self, call: &ToolCall) -> CallState {
        let is_awaited = self.awaited.as_ref() == Some(&call.id);
        match (call.progress, &self.state) {
            _ if self.rejected.contains(&call.id) => CallState::Rejected,
            (Progress::Done, _) => CallState::Done,
            (Progress::Failed, _) => CallState::Failed,
            _ if is_awaited && self.has_expired => CallState::Expired,
            (Progress::Running, state) if !is_awaited => match state {
                State::Canceled => CallState::Cancelled,
                State::Failed(_) => CallState::Failed,
                _ if state.holds_session() => CallState::Running,
                _ => CallState::Unreported,
            },
            (_, state) if state.holds_session() => CallState::Waiting,
            (_, State::Completed(StopReason::Finished)) => CallState::Unreported,
            _ => CallState::Cancelled,
        }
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
        if let Some((message, saved)) = self.message.as_mut().zip(Saved::noted_in(&self.output)) {
            Saved::tell(&saved, message);
        }
        Some(self)
    }

    fn add(&mut self, output: Output) -> usize {
        let is_same = |earlier: &Output| match (earlier, &output) {
            (Output::ToolCall(earlier), Output::ToolCall(call)) => earlier.id == call.id,
            (Output::Artifact(earlier), Output::Artifact(it)) => {
                earlier.artifact.id == it.artifact.id
            }
            (_, other) => !matches!(other, Output::ToolCall(_) | Output::Artifact(_)),
        };
        let (count, at) = (self.output.len(), self.output.iter().rposition(is_same));
        match (at.and_then(|at| self.output.get_mut(at)), output) {
            (Some(Output::Text(text)), Output::Text(more))
            | (Some(Output::Thought(text)), Output::Thought(more)) => text.push_str(&more),
            (Some(Output::ToolCall(call)), Output::ToolCall(now)) => *call = now,
            (Some(Output::Artifact(known)), Output::Artifact(more)) if more.append => {
                append_parts(&mut known.artifact.parts, &more.artifact.parts);
            }
            (Some(Output::Artifact(known)), Output::Artifact(now)) => *known = now,
            (_, output) => self.output.push(output),
        }
        at.filter(|_| self.output.len() == count).unwrap_or(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ambient::Timestamp,
        content::{Artifact, Part},
        output::ArtifactChunk,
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
    fn a_calls_state_follows_the_answer_and_the_ending_where_its_agent_did_not_say() {
        use {CallState::*, Progress::Pending};
        let shown = |progress| ToolCall { progress, ..ToolCall::new("1", "ls") };
        let request = crate::task::ApprovalRequest::new(shown(Pending), Default::default());
        let (id, owner) = (Default::default(), crate::principal::Principal::local());
        let approval = crate::rules::approval::ask(id, request, &owner, true, Default::default());
        let asked = status(State::AwaitingApproval(approval.into()));
        let answer = |approved| Event::Decision(Decision::new("", approved));
        let expired =
            Status { has_expired: true, ..Status::new(State::Canceled, Default::default()) };
        for (progress, events, expected) in [
            (Progress::Running, vec![], Running),
            (Progress::Running, vec![asked.clone()], Waiting),
            (Progress::Running, vec![status(State::Canceled)], Cancelled),
            (Progress::Running, vec![status(State::Failed(Failure::interrupted()))], Failed),
            (Progress::Running, vec![status(State::Completed(StopReason::Finished))], Unreported),
            (Progress::Failed, vec![asked.clone(), answer(false)], Rejected),
            (Progress::Failed, vec![asked.clone(), answer(true)], Failed),
            (Pending, vec![asked.clone(), status(State::Canceled)], Cancelled),
            (Pending, vec![asked.clone(), Event::Status(expired)], Expired),
        ] {
            let events = [said(), status(State::Working)].into_iter().chain(events);
            assert_eq!(
                Exchange::read(1, events.collect()).unwrap().state_of(&shown(progress)),
                expected
            );
        }
    }

    #[test]
    fn turns_that_never_ran_or_only_mirror_another_leave_no_history() {
        let withdrawn = [said(), status(State::Submitted), status(State::Canceled)];
        assert_eq!(Exchange::read(1, withdrawn.into()), None);
        let mirror = [said(), Event::Decision(Decision::new("a", true)), status(State::Working)];
        assert_eq!(Exchange::read(1, mirror.into()), None);
    }
}
