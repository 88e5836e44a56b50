//! The times and page tokens that labels stand for.

use std::collections::BTreeMap;

use partywall_core::{
    ambient::{Clock, SystemClock, Timestamp},
    store::Cursor,
};

use crate::story::Label;

/// A page token for the epoch. A cursor can only be parsed, or taken from an item.
const ANY_TOKEN: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAnZCO";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum List {
    Tasks,
    Sessions,
}

#[derive(Default)]
pub(super) struct Positions {
    starts: BTreeMap<Label, Timestamp>,
    cursors: BTreeMap<(List, Label), Cursor>,
}

impl Positions {
    pub(super) fn begin(&mut self, step: Label) {
        self.starts.insert(step, SystemClock::default().now());
    }

    /// Where the task or session that a step made stood when that step was over.
    pub(super) fn learn(&mut self, list: List, step: Label, cursor: Cursor) {
        self.cursors.insert((list, step), cursor);
    }

    /// When a step began or, if it was left out, the next one.
    pub(super) fn start(&self, step: Label) -> Timestamp {
        *self.starts.range(step..).next().expect("the step in progress is later").1
    }

    pub(super) fn page_token(&self, list: List, step: Label) -> String {
        let mut start: Cursor = ANY_TOKEN.parse().unwrap();
        start.at = self.start(step);
        self.cursors.get(&(list, step)).unwrap_or(&start).to_string()
    }
}
