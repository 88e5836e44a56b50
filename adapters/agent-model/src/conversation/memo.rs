//! What a session has learnt about what its model takes. It is a stored format.

use partywall_core::{agent::Turn, content::Unknown};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    /// The settings that this was learnt under.
    model: String,
    budget: usize,
    /// The first turn that is sent. It moves seldom, so that the provider's cache keeps its use.
    pub(super) first_turn: u64,
    /// The estimated tokens of conversation that the model is known to have had no room for.
    pub(super) too_many_tokens: Option<usize>,
    /// Turns before these are sent without their signatures, or without their files.
    pub(super) signed_from: u64,
    pub(super) files_from: u64,
    /// Turns before this that got no whole answer are left out.
    pub(super) unanswered_from: u64,
    /// It refuses to be asked for its reasoning.
    pub(crate) has_no_reasoning: bool,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Memo {
    /// With another model or budget, a session starts to learn again.
    pub(crate) fn of(turn: &Turn, model: &str, budget: usize) -> Self {
        let stored = turn.memo().and_then(|memo| Self::deserialize(memo).ok());
        stored.filter(|memo| memo.model == model && memo.budget == budget).unwrap_or(Self {
            model: model.into(),
            budget,
            ..Self::default()
        })
    }
}
