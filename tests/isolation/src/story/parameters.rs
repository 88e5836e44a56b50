//! The optional parameters of a call.
//!
//! A page token is given as a label. It is the token that the server would give after the task or
//! session which that step made, whoever's it is. If the step made none, it marks the step's start.

use super::{Context, Label, Name, Who};

/// Has a step fill in the parameters that must change nothing, where it can with someone else's
/// names and ids. The model never reads this, and so predicts the same answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extras {
    pub(crate) names_of: Who,
    pub(crate) ids_of: Label,
}

/// What several A2A calls take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) history_length: Option<usize>,
    /// The id of a push configuration. A message with one sets that configuration.
    pub(crate) hook: Option<Name>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TaskFilter {
    pub(crate) context: Option<Context>,
    pub(crate) state: Option<Name>,
    /// Only those whose status is from this step or later.
    pub(crate) since: Option<Label>,
    pub(crate) page_token: Option<Label>,
    pub(crate) page_size: Option<usize>,
    pub(crate) artifacts: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionFilter {
    pub(crate) cwd: Option<Cwd>,
    pub(crate) page_token: Option<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cwd {
    /// That of every session which no editor opened.
    Root,
    Of(Label),
}

/// Which turns of a session, by their numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turns {
    pub(crate) first: Option<usize>,
    pub(crate) last: Option<usize>,
}

impl Options {
    /// For the calls that must name a push configuration.
    pub(crate) fn hook_id(self) -> Name {
        self.hook.unwrap_or("hook")
    }
}
