//! What turns use, what that costs, and the budgets that bound it.

mod budget;
mod day;

use std::iter::Sum;

pub use budget::{Allowance, Budget, Limit, Period, Reserved};
pub use day::{Day, InvalidDay};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use crate::{ambient::digest, audience::Groups, output::Usage, principal::Principal};

const NANOS: f64 = 1e9;

/// No request counts for more, so that one wild report cannot overflow a sum.
const MAX_TOKENS: u64 = 1 << 32;
const MAX_COST: f64 = 1e6;

/// What an agent's tokens cost, per million, in any one currency. By default, nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Of those read.
    pub input: f64,
    /// Of those written.
    pub output: f64,
    /// Of those read from a cache, if that differs.
    pub cached_input: Option<f64>,
}

impl Price {
    /// What these tokens come to.
    pub fn of(&self, usage: Usage) -> Spend {
        let [input_tokens, output_tokens] =
            [usage.input_tokens, usage.output_tokens].map(|tokens| tokens.min(MAX_TOKENS));
        let cached = usage.cached_input_tokens.min(input_tokens);
        let parts = [
            (input_tokens - cached, self.input),
            (cached, self.cached_input.unwrap_or(self.input)),
            (output_tokens, self.output),
        ];
        let cost = parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum::<f64>();
        Spend { turns: 0, input_tokens, output_tokens, nanos: nanos(cost.min(MAX_COST)) }
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn nanos(cost: f64) -> u64 {
    (cost * NANOS).round() as u64
}

/// An amount of use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spend {
    /// Turns that began to run.
    pub turns: u64,
    /// Tokens read, cached or not.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// Their cost in billionths, so that sums are exact.
    pub nanos: u64,
}

impl Spend {
    /// One turn, apart from its tokens.
    pub const TURN: Self = Self { turns: 1, input_tokens: 0, output_tokens: 0, nanos: 0 };

    /// The cost, in the currency of the prices.
    pub fn cost(&self) -> f64 {
        self.nanos as f64 / NANOS
    }

    /// The two together.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            turns: self.turns.saturating_add(more.turns),
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            nanos: self.nanos.saturating_add(more.nanos),
        }
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::plus)
    }
}

/// What use is summed under. A store keeps one sum for each, and nothing for each turn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    /// Whose it is, with her actors'.
    pub person: Principal,
    /// When.
    pub day: Day,
    /// The agent's key.
    pub agent: String,
    /// Her groups at the time.
    pub groups: Groups,
}

impl Account {
    /// Stands for its agent and groups, which may be too long to index.
    pub fn kind(&self) -> Uuid {
        digest(&json!([self.agent, self.groups]).to_string())
    }
}

/// What a request to a model is expected to use, from before it is sent until that is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    /// New for each request.
    pub id: Uuid,
    /// Where it will count.
    pub account: Account,
    /// What counts if it is never settled.
    pub estimate: Spend,
    /// What is kept from her other requests meanwhile.
    pub held: Spend,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_are_input_at_their_own_price() {
        let usage = Usage::new(10_000, 500).cached(4000);
        let mut price = Price { input: 2.0, output: 10.0, cached_input: None };
        assert_eq!(price.of(usage).cost(), 0.025);
        price.cached_input = Some(0.5);
        assert_eq!((price.of(usage).cost(), price.of(usage).input_tokens), (0.019, 10_000));
        let wild = price.of(Usage::new(u64::MAX, u64::MAX).cached(u64::MAX));
        assert!(wild.input_tokens == MAX_TOKENS && wild.cost() <= MAX_COST);
    }
}
