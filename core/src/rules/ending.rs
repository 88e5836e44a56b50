//! Cancelling a task from outside its run.

use crate::task::{State, Task};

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
pub(crate) fn cancel(task: &Task, runs_here: bool, was_asked: bool) -> Cancel {
    let state = &task.status.state;
    match state {
        _ if state.has_ended() => Cancel::Done,
        _ if was_asked => Cancel::Write,
        _ if runs_here => Cancel::StopRun,
        State::Working if task.hold.as_ref().is_none_or(|hold| hold.holder.is_some()) => {
            Cancel::AskRun
        }
        _ => Cancel::Write,
    }
}
