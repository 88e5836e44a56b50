//! What a model is shown, in terms that belong to no one provider.

mod memo;
pub(crate) mod parts;
mod step;

use std::collections::{HashSet, VecDeque};

pub(crate) use memo::Memo;
use partywall_core::{
    agent::Turn,
    content::Part,
    conversation::Exchange,
    store::StoreError,
    task::{State, StopReason},
};
pub(crate) use step::{Call, Step, Target};

/// Strict servers want the two sides to take turns, and neither to say nothing.
pub(crate) const NO_REPLY: &str = "(no reply)";
pub(crate) const NO_MESSAGE: &str = "(no message)";

/// A message, and the steps that the model took in answer.
#[derive(Clone)]
pub(crate) struct Round {
    turn: u64,
    /// Its turn was cut short, so the model may never have taken its message or its last results.
    is_unanswered: bool,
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
        let is_unanswered = !matches!(
            exchange.state,
            State::Completed(StopReason::Finished | StopReason::MaxTokens)
        );
        let message = exchange.message.map_or(vec![Part::text(NO_MESSAGE)], |said| said.parts);
        let mut round = Self { turn: exchange.turn, is_unanswered, message, steps };
        // A tool's result may be what was refused.
        if exchange.state == State::Completed(StopReason::Filtered) {
            round.withhold();
        }
        round
    }

    /// Leaves only its calls. Returns whether it has any, and so is still to be sent.
    fn withhold(&mut self) -> bool {
        (self.is_unanswered, self.message) = (false, vec![Part::text(NO_MESSAGE)]);
        self.steps.iter_mut().for_each(Step::withhold);
        self.steps.iter().any(|step| !step.calls.is_empty())
    }

    pub(crate) fn tokens(&self) -> usize {
        let message = self.message.iter().map(parts::tokens);
        message.chain(self.steps.iter().map(Step::tokens)).sum()
    }

    fn unsign(&mut self) -> bool {
        any_of(&mut self.steps, Step::unsign)
    }

    fn name_files(&mut self) -> bool {
        let files = self.message.iter_mut().filter(|part| parts::is_binary(part));
        any_of(files, |file| {
            *file = Part::text(file.describe());
            true
        }) | any_of(&mut self.steps, Step::drop_images)
    }
}

/// The current turn, after as many of the latest earlier ones as fit in a budget of tokens.
///
/// Each method that changes what is sent returns whether it did.
#[derive(Clone)]
pub(crate) struct Conversation {
    past: VecDeque<Round>,
    current: Round,
    budget: usize,
    pub(crate) memo: Memo,
}

impl Conversation {
    pub(crate) fn opening(message: Vec<Part>, budget: usize) -> Self {
        let current = Round { turn: 0, is_unanswered: false, message, steps: Vec::new() };
        Self { past: VecDeque::new(), current, budget, memo: Memo::default() }
    }

    pub(crate) async fn recall(
        turn: &Turn,
        provider: &str,
        budget: usize,
        memo: Memo,
    ) -> Result<Self, StoreError> {
        let mut this = Self { memo, ..Self::opening(turn.message().parts.clone(), budget) };
        let so_far = turn.resumption().map(|resumption| resumption.output.clone());
        (this.current.turn, this.current.steps) =
            (turn.number(), Step::read(so_far.unwrap_or_default(), provider));
        let (mut history, mut spent) = (turn.history(), this.current.tokens());
        while spent <= this.budget()
            && let Some(exchange) =
                history.latest().await?.filter(|it| it.turn >= this.memo.first_turn)
        {
            let mut round = Round::past(exchange, provider);
            _ = round.turn < this.memo.signed_from && round.unsign();
            _ = round.turn < this.memo.files_from && round.name_files();
            if !round.is_unanswered || round.turn >= this.memo.unanswered_from || round.withhold() {
                spent += round.tokens();
                this.past.push_front(round);
            }
        }
        Ok(this)
    }

    /// The current turn's steps.
    pub(crate) fn steps(&mut self) -> &mut Vec<Step> {
        &mut self.current.steps
    }

    /// The rounds to send now, oldest first.
    pub(crate) fn rounds(&mut self) -> Vec<&Round> {
        self.trim();
        self.tell_calls_apart();
        self.past.iter().chain([&self.current]).collect()
    }

    /// The model has had no room for what was last sent.
    pub(crate) fn shorten(&mut self) -> bool {
        let sent = self.tokens();
        let Some(oldest) = self.past.pop_front() else { return false };
        (self.memo.too_many_tokens, self.memo.first_turn) = (Some(sent), oldest.turn + 1);
        true
    }

    /// Drops earlier turns' signatures.
    pub(crate) fn unsign_past(&mut self) -> bool {
        self.memo.signed_from = self.current.turn;
        any_of(&mut self.past, Round::unsign)
    }

    pub(crate) fn unsign_current(&mut self) -> bool {
        self.current.unsign()
    }

    pub(crate) fn leave_out_unanswered(&mut self) -> bool {
        let has_any = self.past.iter().any(|round| round.is_unanswered);
        self.memo.unanswered_from = self.current.turn;
        self.past.retain_mut(|round| !round.is_unanswered || round.withhold());
        has_any
    }

    /// Gives only the names of earlier turns' files, and of tools' images. What the person has just
    /// sent stays, since a reply that ignored it would be wrong.
    pub(crate) fn name_files(&mut self) -> bool {
        self.memo.files_from = self.current.turn;
        any_of(&mut self.past, Round::name_files)
            | any_of(&mut self.current.steps, Step::drop_images)
    }

    fn budget(&self) -> usize {
        self.memo.too_many_tokens.map_or(self.budget, |refused| self.budget.min(refused / 4 * 3))
    }

    fn tokens(&self) -> usize {
        self.past.iter().chain([&self.current]).map(Round::tokens).sum()
    }

    /// Past the budget it makes room for many turns at once, but keeps the latest if that fits.
    fn trim(&mut self) {
        let (budget, mut spent) = (self.budget(), self.tokens());
        if spent <= budget {
            return;
        }
        while spent > if self.past.len() > 1 { budget / 5 * 3 } else { budget }
            && let Some(oldest) = self.past.pop_front()
        {
            spent -= oldest.tokens();
            self.memo.first_turn = oldest.turn + 1;
        }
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
    partywall_core::agent::tokens_in(text.len())
}

/// Changes every one, and returns whether any changed.
fn any_of<T>(all: impl IntoIterator<Item = T>, change: impl FnMut(T) -> bool) -> bool {
    all.into_iter().map(change).filter(|changed| *changed).count() > 0
}
