//! The part of a task's log that its run holds in memory.
//!
//! Every local reader takes from it at its own pace and by position. So a slow reader holds
//! nobody up and costs no queue: it just finds more text joined when it comes back.

use std::{
    mem,
    sync::{Mutex, MutexGuard},
};

use tokio::sync::{Notify, futures::Notified};

use crate::{
    Weigh,
    agent::Output,
    lock::lock,
    quota::Held,
    task::{Event, Position},
};

/// Chunks are joined up to this length, so that a reader can take a long reply in pieces.
const JOINED_BYTES: usize = 16 << 10;

/// Past this, what is stored is forgotten. A reader who is that far behind reads the store.
const KEPT_BYTES: usize = 256 << 10;

/// A journal, as its run and its readers share it.
pub(super) struct SharedJournal {
    journal: Mutex<Journal>,
    changes: Notify,
}

impl SharedJournal {
    pub(super) fn new(journal: Journal) -> Self {
        Self { journal: journal.into(), changes: Notify::new() }
    }

    pub(super) fn read(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> T {
        let outcome = change(&mut lock(&self.journal));
        self.changes.notify_waiters();
        outcome
    }

    /// Ends at the first change after this call, so call it before reading.
    pub(super) fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }
}

pub(super) struct Journal {
    start: Position,
    /// Each event, with the position at which it ends.
    entries: Vec<(Position, Event)>,
    intake: Intake,
    /// How many more bytes the agent may emit.
    room: usize,
    weight: usize,
    held: Held,
    closed: bool,
}

enum Intake {
    Open,
    /// A status is being written or an approval waits. Output is kept back until the log that
    /// others may append to has been read again.
    Held(Vec<Output>),
    Shut,
}

/// Why output was not taken.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Declined {
    Shut,
    TooLarge,
}

impl Journal {
    pub(super) fn new(start: Position, room: usize, held: Held) -> Self {
        Self {
            start,
            entries: Vec::new(),
            intake: Intake::Open,
            room,
            weight: 0,
            held,
            closed: false,
        }
    }

    pub(super) fn end(&self) -> Position {
        self.entries.last().map_or(self.start, |(end, _)| *end)
    }

    /// Whether the run is over, so that anything further comes from the store.
    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    /// The entries that end after `seen`, or `None` if it no longer has, or never had, them all.
    pub(super) fn after(&self, seen: Position) -> Option<&[(Position, Event)]> {
        (self.start <= seen).then(|| &self.entries[self.count_up_to(seen)..])
    }

    /// Lets go of the entries up to `stored`, if there are many.
    pub(super) fn forget(&mut self, stored: Position) {
        if self.weight > KEPT_BYTES {
            for (end, event) in self.entries.drain(..self.count_up_to(stored)) {
                (self.start, self.weight) = (end, self.weight - event.weight());
            }
            self.held.record(self.weight);
        }
    }

    fn count_up_to(&self, position: Position) -> usize {
        self.entries.partition_point(|(end, _)| *end <= position)
    }

    pub(super) fn emit(&mut self, output: Output) -> Result<(), Declined> {
        let size = match &output {
            Output::Text(text) | Output::Thought(text) => text.len(),
            // JSON of many small values takes far more room than its text.
            other => serde_json::to_vec(other).map_or(0, |json| json.len()).max(other.weight() / 8),
        };
        self.room = self.room.checked_sub(size).ok_or(Declined::TooLarge)?;
        match &mut self.intake {
            Intake::Shut => return Err(Declined::Shut),
            _ if size == 0 => {}
            Intake::Held(held) => held.push(output),
            Intake::Open => self.push(Event::Output(output)),
        }
        Ok(())
    }

    /// Appends an event, whatever the intake.
    pub(super) fn push(&mut self, event: Event) {
        let end = self.end().after([&event]);
        self.weight += event.weight();
        self.held.record(self.weight);
        match (self.entries.last_mut(), event) {
            (
                Some((last, Event::Output(Output::Text(text)))),
                Event::Output(Output::Text(more)),
            )
            | (
                Some((last, Event::Output(Output::Thought(text)))),
                Event::Output(Output::Thought(more)),
            ) if text.len() < JOINED_BYTES => {
                text.push_str(&more);
                *last = end;
            }
            (_, event) => self.entries.push((end, event)),
        }
    }

    pub(super) fn hold(&mut self) {
        self.intake = Intake::Held(Vec::new());
    }

    pub(super) fn release(&mut self) {
        if let Intake::Held(held) = mem::replace(&mut self.intake, Intake::Open) {
            held.into_iter().for_each(|output| self.push(Event::Output(output)));
        }
    }

    pub(super) fn shut(&mut self) {
        self.intake = Intake::Shut;
    }

    pub(super) fn close(&mut self) {
        self.shut();
        self.closed = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{principal::Principal, quota::Memory};

    fn text(text: &str) -> Output {
        Output::Text(text.into())
    }

    fn read(journal: &Journal, seen: u64) -> Option<Vec<Event>> {
        let entries = journal.after(Position(seen))?.iter();
        Some(entries.filter_map(|(end, event)| event.unseen(*end, Position(seen))).collect())
    }

    fn journal(start: u64, room: usize) -> Journal {
        Journal::new(Position(start), room, Memory::default().of(&Principal::local()))
    }

    #[test]
    fn a_long_reply_is_forgotten_only_as_far_as_it_is_stored() {
        let (mut journal, piece) = (journal(0, usize::MAX), "x".repeat(JOINED_BYTES));
        let at = |pieces| (pieces * JOINED_BYTES) as u64;
        (0..16).for_each(|_| journal.emit(text(&piece)).unwrap());
        journal.forget(Position(at(16)));
        assert_eq!(read(&journal, 0).unwrap().len(), 16);
        journal.emit(text(&piece)).unwrap();
        journal.forget(Position(at(15) + 1));
        assert_eq!(read(&journal, at(15) - 1), None);
        assert_eq!(read(&journal, at(15)).unwrap().len(), 2);
    }

    #[test]
    fn a_reader_that_falls_behind_finds_the_chunks_joined() {
        let mut journal = journal(2, 100);
        ["ab", "", "cd", "e"].into_iter().try_for_each(|chunk| journal.emit(text(chunk))).unwrap();
        assert_eq!(read(&journal, 4), Some(vec![Event::Output(text("cde"))]));
        assert_eq!(read(&journal, 7), Some(vec![]));
        assert_eq!(read(&journal, 1), None);
    }

    #[test]
    fn held_output_follows_what_was_appended_meanwhile() {
        let mut journal = journal(0, 100);
        let answer = Event::Decision(crate::task::Decision::new("a", true));
        journal.hold();
        journal.emit(text("late")).unwrap();
        journal.push(answer.clone());
        journal.release();
        assert_eq!(read(&journal, 0), Some(vec![answer, Event::Output(text("late"))]));
    }

    #[test]
    fn output_is_declined_past_the_limit_and_after_the_end() {
        let mut journal = journal(0, 4);
        assert_eq!(journal.emit(text("abc")), Ok(()));
        assert_eq!(journal.emit(text("de")), Err(Declined::TooLarge));
        journal.shut();
        assert_eq!(journal.emit(text("d")), Err(Declined::Shut));
        assert_eq!(journal.end(), Position(3));
    }
}
