//! What a turn came to, as the text of an answer on the hub.

use crate::{
    output::Output,
    task::{Event, State, TaskId, TaskView, log},
};

pub(super) struct Outcome {
    /// `None` once the task has expired.
    pub(super) task: Option<TaskId>,
    pub(super) state: State,
    pub(super) words: String,
}

impl Outcome {
    /// Of a task's latest turn.
    pub(super) fn of(view: &TaskView) -> Self {
        let is_question = |event: &Event| matches!(event.state(), Some(State::Asking(_)));
        let log = Vec::from_iter(view.standing());
        let before_ending = log.split_last().map_or(&[][..], |(_, before)| before);
        let turn = before_ending.rsplit(|event| is_question(event)).next().unwrap_or_default();
        Self::new(
            Some(view.task.id),
            view.state(),
            view.task.status.remark(),
            turn.iter().copied().filter_map(Event::output),
        )
    }

    /// A failure is told in place of what went before it.
    pub(super) fn new<'a>(
        task: Option<TaskId>,
        state: &State,
        remark: Option<&str>,
        output: impl Iterator<Item = &'a Output> + Clone,
    ) -> Self {
        let told = |words| Self { task, state: state.clone(), words };
        let closing = match state {
            State::Failed(failure) => return told(failure.text.clone()),
            State::Canceled => return told(remark.unwrap_or("The task was cancelled.").into()),
            State::Asking(parts) | State::Rejected(parts) => &parts[..],
            _ => &[],
        };
        let made = log::artifacts(output.clone()).into_iter().flat_map(|artifact| artifact.parts);
        let described = made.chain(closing.iter().cloned()).map(|part| part.describe());
        let all = [log::reply(output).into_owned()].into_iter().chain(described);
        let words = Vec::from_iter(all.filter(|words| !words.is_empty())).join("\n");
        told(state.shortfall().filter(|_| words.is_empty()).map_or(words, |(_, line)| line.into()))
    }
}
