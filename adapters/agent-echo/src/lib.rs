//! The smallest back end: it answers with the text it was sent.
//!
//! ```
//! let agent = std::sync::Arc::new(partywall_agent_echo::Echo::new());
//! ```

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
};

/// Answers with the text it was sent.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Echo;

impl Echo {
    /// The agent.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Agent for Echo {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        turn.say(turn.message().text())?;
        Ok(Ending::DONE)
    }

    /// It asks no model, so it uses no tokens.
    fn reserves(&self) -> bool {
        true
    }

    fn resumes(&self) -> bool {
        true
    }
}
