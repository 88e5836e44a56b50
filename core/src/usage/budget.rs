//! How much a subject may use, and whether one more request may go.

use serde::Deserialize;

use super::{Day, Spend, nanos};
use crate::audience::Audience;

/// What each subject of an audience may use, with her actors, in each period.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Budget {
    /// Whom it is for.
    pub who: Audience,
    /// How often it renews.
    pub per: Period,
    /// How much it is.
    pub limit: Limit,
}

/// A calendar period, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// From midnight.
    Day,
    /// From the first.
    Month,
}

/// How much a [`Budget`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Limit {
    /// Tokens read and written.
    Tokens(u64),
    /// Their cost.
    Cost(f64),
}

impl Budget {
    /// A budget of this much.
    pub fn new(who: Audience, per: Period, limit: Limit) -> Self {
        Self { who, per, limit }
    }

    /// The budget in the period that has this day.
    pub fn on(&self, today: Day) -> Allowance {
        let (since, renews) = match self.per {
            Period::Day => (today, Day(today.0 + 1)),
            Period::Month => today.month(),
        };
        Allowance { since, renews, limit: self.limit }
    }
}

/// A budget in one period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// The period's first day.
    pub since: Day,
    pub(crate) renews: Day,
    limit: Limit,
}

/// What came of asking for a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserved {
    /// It is stored, and the request may go.
    Granted,
    /// Only others' reservations hold it back, and they may come to less.
    NotYet,
    /// The budget is spent.
    Refused,
}

impl Allowance {
    /// Its own estimate does not count, or a budget smaller than one request could never be used.
    pub fn judge(&self, spent: Spend, reserved_by_others: Spend) -> Reserved {
        let is_under = |used: Spend| match self.limit {
            Limit::Tokens(limit) => used.input_tokens.saturating_add(used.output_tokens) < limit,
            Limit::Cost(limit) => used.nanos < nanos(limit),
        };
        match (is_under(spent), is_under(spent.plus(reserved_by_others))) {
            (false, _) => Reserved::Refused,
            (true, false) => Reserved::NotYet,
            (true, true) => Reserved::Granted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Reserved::*, *};

    #[test]
    fn a_request_goes_while_spending_and_reservations_are_under_the_budget() {
        let used =
            |n: u64| Spend { turns: 0, input_tokens: n / 2, output_tokens: n - n / 2, nanos: n };
        for limit in [Limit::Tokens(100), Limit::Cost(1e-7)] {
            let allowance = Budget::new(Audience::Everyone, Period::Day, limit).on(Day(7));
            let cases = [(99, 0), (50, 49), (50, 50), (100, 0)];
            let verdicts = cases.map(|(spent, held)| allowance.judge(used(spent), used(held)));
            assert_eq!(verdicts, [Granted, Granted, NotYet, Refused]);
            assert_eq!((allowance.since, allowance.renews), (Day(7), Day(8)));
        }
    }
}
