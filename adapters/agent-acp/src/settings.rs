//! What an operator says about a coding agent.

use std::time::Duration;

use partywall_core::agent::InvalidSetting;

partywall_child::settings! {
    /// How a coding agent is run. The fields are named as the configuration's keys are.
    #[non_exhaustive]
    pub struct Settings {
        /// The program and its arguments.
        pub command: Vec<String> = Vec::new(),
        /// The id to send in `authenticate`. Without it, that is never sent.
        pub auth_method: Option<String> = None,
        /// The id of the mode that sessions start in, if not the agent's own choice.
        pub mode: Option<String> = None,
        /// How many owners may have a process at once. Default: 16.
        pub max_processes: usize = 16,
        /// How long a process with no turn is kept. Default: 600.
        pub idle_timeout_s: f64 = 600.0,
        /// How long a turn waits for a process, then for its handshake, then for a session. Default: 60.
        pub start_timeout_s: f64 = 60.0,
        /// How long it may say nothing in a turn, not counting waits for approval. Default: 900.
        pub silence_timeout_s: f64 = 900.0,
        /// How long it has to end a cancelled turn before it is killed. Default: 5.
        pub cancel_grace_s: f64 = 5.0,
        /// How long an approval waits before its task is cancelled. Default: 3600.
        pub approval_timeout_s: f64 = 3600.0,
    }
}

/// How long things may take.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) idle: Duration,
    pub(crate) start: Duration,
    pub(crate) silence: Duration,
    pub(crate) cancel: Duration,
    pub(crate) approval: Duration,
}

impl Settings {
    /// This command, with every default.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn timeouts(&self) -> Result<Timeouts, InvalidSetting> {
        Ok(Timeouts {
            idle: InvalidSetting::seconds("idle_timeout_s", self.idle_timeout_s)?,
            start: InvalidSetting::seconds("start_timeout_s", self.start_timeout_s)?,
            silence: InvalidSetting::seconds("silence_timeout_s", self.silence_timeout_s)?,
            cancel: InvalidSetting::seconds("cancel_grace_s", self.cancel_grace_s)?,
            approval: InvalidSetting::seconds("approval_timeout_s", self.approval_timeout_s)?,
        })
    }
}
