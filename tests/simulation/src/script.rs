//! Who calls, and what each message has its agent do. A script is the model of its own reply.

use partywall_core::{
    async_trait,
    identity::{AuthError, Authenticator, Credential, Gate, Grant, Name, Principal},
};
use serde::{Deserialize, Serialize};

use crate::stage::Stage;

/// Each is its own token. The bot is Ana's actor, and Eve is another tenant's Ana.
pub(crate) const USERS: [&str; 4] = ["ana", "bot", "ben", "eve"];

/// An agent that can go on from its stored output, and one that cannot.
pub(crate) const MODEL: &str = "model";
pub(crate) const CODER: &str = "coder";

pub(crate) fn principal(user: &str) -> Principal {
    let name = |text: &str| text.parse::<Name>().unwrap();
    match user {
        "bot" => principal("ana").with_actor(name("bot")),
        "eve" => principal("ana").with_tenant(name("globex")),
        other => Principal::new(name(other)),
    }
}

pub(crate) fn gate() -> Gate {
    Gate::new(TokenIsUser).allow_actors(["bot".parse().unwrap()])
}

struct TokenIsUser;

#[async_trait]
impl Authenticator for TokenIsUser {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        Ok(Grant::new(principal(credential.token().ok_or(AuthError::Missing)?)))
    }
}

/// Each step says some words, and all but the last then call a tool.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Script {
    /// `<user#number>`, which is in all that comes of it.
    pub(crate) marker: String,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) words: usize,
    pub(crate) needs_approval: bool,
}

impl Script {
    pub(crate) fn draw(stage: &Stage, marker: String) -> Self {
        let step = |_| {
            let words = stage.below(if stage.one_in(5) { 40 } else { 8 });
            Step { words, needs_approval: stage.one_in(4) }
        };
        Self { marker, steps: (0..=stage.below(4)).map(step).collect() }
    }

    pub(crate) fn word(&self, step: usize, word: usize) -> String {
        format!("{}{step}.{word}é ", self.marker)
    }

    pub(crate) fn call(&self, step: usize) -> String {
        format!("{}{step}", self.marker)
    }

    /// All that is said from this step on.
    pub(crate) fn reply_from(&self, first: usize) -> String {
        let steps = self.steps.iter().enumerate().skip(first);
        steps.flat_map(|(at, step)| (0..step.words).map(move |word| self.word(at, word))).collect()
    }
}
