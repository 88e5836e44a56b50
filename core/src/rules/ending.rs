//! Ending a task from outside its run: by a cancel, or by recovery.

use crate::task::{Failure, State, Task};

/// The next thing to do about a cancel.
pub(crate) enum Cancel {
    /// Nothing is left to do.
    Done,
    /// Tell the run in this process, and wait a moment.
    StopRun,
    /// Store the wish for the run in another process, and wait a moment.
    AskRun,
    /// Write the ending.
    Write,
}

/// A run gets one chance to end its task itself, so that the chunks which it holds are kept.
pub(crate) fn cancel(state: &State, runs_here: bool, was_asked: bool) -> Cancel {
    match state {
        _ if state.has_ended() => Cancel::Done,
        _ if was_asked => Cancel::Write,
        _ if runs_here => Cancel::StopRun,
        State::Working => Cancel::AskRun,
        _ => Cancel::Write,
    }
}

/// How a task ends whose lease has run out. It is never run again, since its tool calls may
/// already have had their effects. A parked approval's lease is its time to be answered.
pub(crate) fn recover(task: &Task) -> State {
    match task.approval() {
        Some(approval) if approval.parked => State::Canceled,
        _ => State::Failed(Failure::interrupted()),
    }
}
