//! What a model is shown, in terms that belong to no one provider.

pub(crate) mod parts;
mod step;

use std::collections::HashSet;

use partywall_core::{agent::Turn, content::Part, conversation::Exchange, store::StoreError};
pub(crate) use step::{Call, Step, Target};

/// Tokenizers differ; this errs towards too many tokens for prose and is about right for code.
const BYTES_PER_TOKEN: usize = 3;
/// Strict servers want the two sides to take turns, and neither to say nothing.
pub(crate) const NO_REPLY: &str = "(no reply)";
pub(crate) const NO_MESSAGE: &str = "(no message)";

/// A message, and the steps that the model took in answer.
pub(crate) struct Round {
    pub(crate) message: Vec<Part>,
    pub(crate) steps: Vec<Step>,
}

impl Round {
    /// An earlier turn, closed so that a message may follow it however it ended.
    fn past(exchange: Exchange, provider: &str) -> Self {
        let mut steps = Step::read(exchange.output, provider);
        if steps.last().is_none_or(|step| !step.calls.is_empty()) {
            steps.push(Step::default());
        }
        let message = exchange.message.map_or(vec![Part::text(NO_MESSAGE)], |said| said.parts);
        Self { message, steps }
    }

    fn tokens(&self) -> usize {
        let message = self.message.iter().map(parts::tokens);
        message.chain(self.steps.iter().map(Step::tokens)).sum()
    }
}

/// The current turn, after as many of the latest earlier ones as fit in a budget of tokens.
pub(crate) struct Conversation {
    past: Vec<Round>,
    current: Round,
    budget: usize,
}

impl Conversation {
    pub(crate) fn opening(message: Vec<Part>, budget: usize) -> Self {
        Self { past: Vec::new(), current: Round { message, steps: Vec::new() }, budget }
    }

    pub(crate) async fn recall(
        turn: &Turn,
        provider: &str,
        budget: usize,
    ) -> Result<Self, StoreError> {
        let mut this = Self::opening(turn.message().parts.clone(), budget);
        let so_far = turn.resumption().map(|resumption| resumption.output.clone());
        this.current.steps = Step::read(so_far.unwrap_or_default(), provider);
        let (mut history, mut spent) = (turn.history(), this.current.tokens());
        while spent <= budget
            && let Some(exchange) = history.latest().await?
        {
            let round = Round::past(exchange, provider);
            spent += round.tokens();
            this.past.push(round);
        }
        this.past.reverse();
        Ok(this)
    }

    /// The current turn's steps.
    pub(crate) fn steps(&mut self) -> &mut Vec<Step> {
        &mut self.current.steps
    }

    /// The rounds to send now, oldest first.
    pub(crate) fn rounds(&mut self) -> Vec<&Round> {
        let mut spent = self.current.tokens();
        let fits = |round: &&Round| {
            spent += round.tokens();
            spent <= self.budget
        };
        let kept = self.past.iter().rev().take_while(fits).count();
        self.past.drain(..self.past.len() - kept);
        self.tell_calls_apart();
        self.past.iter().chain([&self.current]).collect()
    }

    /// Some servers give calls no id, or the same one each time, and then refuse them back.
    fn tell_calls_apart(&mut self) {
        let mut seen = HashSet::from([String::new()]);
        let steps = self.past.iter_mut().chain([&mut self.current]).flat_map(|r| &mut r.steps);
        for call in steps.flat_map(|step| &mut step.calls) {
            if !seen.insert(call.wire_id.clone()) {
                call.wire_id.clone_from(&call.shown.id);
            }
        }
    }
}

pub(crate) fn tokens_in(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}
