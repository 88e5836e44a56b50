//! What one connection has yet to receive.
//!
//! Each identity has a cursor into its inbox. An envelope that comes next for its cursor is
//! queued at once, while there is room. Any other is only noted, and is read from the store when
//! the reader gets that far, so a slow reader holds little and delays nobody.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;

use crate::{
    Weigh,
    hub::{
        AgentId, Envelope, EnvelopeId,
        store::{Binding, PAGE_BYTES, Placed},
    },
    lock::lock,
};

/// One envelope, for one identity.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The identity that is owed it.
    pub recipient: AgentId,
    /// The envelope, whole.
    pub envelope: Arc<Envelope>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    feeds: HashMap<AgentId, Feed>,
    /// Counts the feeds ever started, so that a read can tell which ones began after it did.
    starts: u64,
    ready: Vec<Delivery>,
    ready_bytes: usize,
    /// Feeds to be read from the store, in turn.
    behind: VecDeque<AgentId>,
    /// Whether the store may know of envelopes or moves that the feeds do not.
    doubted: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Feed {
    start: u64,
    /// The last number that was queued or passed over.
    pub(super) cursor: u64,
    /// The highest number known to be committed.
    end: u64,
    /// Up to this number, envelopes are replayed only if their ids are above `since`.
    replay_end: u64,
    since: EnvelopeId,
    behind: bool,
}

impl Mailbox {
    /// Starts feeding an identity from the end of its inbox, or with `since`, from the start.
    pub(super) fn start(&self, agent: AgentId, inbox_end: u64, since: Option<EnvelopeId>) {
        self.change(|state| {
            let known = state.stop(agent).map_or(0, |feed| feed.end);
            state.starts += 1;
            let feed = Feed {
                start: state.starts,
                cursor: if since.is_some() { 0 } else { inbox_end },
                end: inbox_end,
                replay_end: inbox_end,
                since: since.unwrap_or_default(),
                behind: false,
            };
            state.feeds.insert(agent, feed);
            state.note(agent, known);
        });
    }

    pub(super) fn stop(&self, agent: AgentId) {
        lock(&self.state).stop(agent);
    }

    pub(super) fn feeds(&self, agent: AgentId) -> bool {
        lock(&self.state).feeds.contains_key(&agent)
    }

    /// Takes an envelope that has just been committed.
    pub(super) fn offer(&self, agent: AgentId, owed: Placed) {
        self.change(|state| match state.feeds.get(&agent) {
            Some(feed)
                if owed.place == feed.cursor + 1
                    && state.ready_bytes + weight(&owed) <= PAGE_BYTES =>
            {
                state.queue(agent, owed);
            }
            Some(_) => state.note(agent, owed.place),
            None => state.doubted = true,
        });
    }

    /// Learns how far an inbox reaches.
    pub(super) fn note(&self, binding: Binding) {
        self.change(|state| state.note(binding.agent, binding.inbox_end));
    }

    pub(super) fn doubt(&self) {
        self.change(|state| state.doubted = true);
    }

    /// If the bindings are to be read again, a mark to give to [`Self::reconcile`].
    pub(super) fn take_doubt(&self) -> Option<u64> {
        let mut state = lock(&self.state);
        mem::take(&mut state.doubted).then_some(state.starts)
    }

    /// Takes in all that is bound here, and forgets identities that have moved away.
    pub(super) fn reconcile(&self, mark: u64, bindings: &[Binding]) {
        let ends: HashMap<_, _> = bindings.iter().map(|b| (b.agent, b.inbox_end)).collect();
        self.change(|state| {
            state.feeds.retain(|agent, feed| feed.start > mark || ends.contains_key(agent));
            ends.iter().for_each(|(&agent, &end)| state.note(agent, end));
        });
    }

    /// A feed to read a page for. If the read fails, the next poll asks for it again.
    pub(super) fn take_behind(&self) -> Option<(AgentId, Feed)> {
        let mut state = lock(&self.state);
        while let Some(agent) = state.behind.pop_front() {
            let Some(feed) = state.feeds.get_mut(&agent) else { continue };
            feed.behind = false;
            if feed.cursor < feed.end {
                return Some((agent, *feed));
            }
        }
        None
    }

    /// Takes the page that was read for a feed, as it was `then`.
    pub(super) fn catch_up(&self, agent: AgentId, then: Feed, page: Vec<Placed>) {
        self.change(|state| {
            let Some(feed) = state.feeds.get_mut(&agent).filter(|f| f.start == then.start) else {
                return;
            };
            if page.is_empty() {
                feed.cursor = feed.cursor.max(then.end);
            }
            page.into_iter().for_each(|owed| state.queue(agent, owed));
            state.note(agent, then.end);
        });
    }

    pub(super) fn take_ready(&self) -> Vec<Delivery> {
        let mut state = lock(&self.state);
        state.ready_bytes = 0;
        mem::take(&mut state.ready)
    }

    /// Waits until there is something to take. Cancel-safe.
    pub(super) async fn has_work(&self) {
        while !lock(&self.state).has_work() {
            self.changed.notified().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if state.has_work() {
            self.changed.notify_one();
        }
    }
}

impl State {
    fn has_work(&self) -> bool {
        self.doubted || !self.ready.is_empty() || !self.behind.is_empty()
    }

    fn stop(&mut self, agent: AgentId) -> Option<Feed> {
        self.ready.retain(|delivery| delivery.recipient != agent);
        self.behind.retain(|&waiting| waiting != agent);
        if self.ready.is_empty() {
            self.ready_bytes = 0;
        }
        self.feeds.remove(&agent)
    }

    fn note(&mut self, agent: AgentId, end: u64) {
        let Some(feed) = self.feeds.get_mut(&agent) else { return };
        feed.end = feed.end.max(end);
        if feed.cursor < feed.end && !mem::replace(&mut feed.behind, true) {
            self.behind.push_back(agent);
        }
    }

    fn queue(&mut self, agent: AgentId, owed: Placed) {
        let Some(feed) = self.feeds.get_mut(&agent).filter(|f| owed.place > f.cursor) else {
            return;
        };
        feed.cursor = owed.place;
        if owed.place > feed.replay_end || owed.envelope.envelope_id > feed.since {
            self.ready_bytes += weight(&owed);
            self.ready.push(Delivery { recipient: agent, envelope: owed.envelope });
        }
    }
}

/// As it is held, or as it is sent.
fn weight(owed: &Placed) -> usize {
    owed.envelope.weight().max(owed.size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owed(place: u64, size: usize) -> Placed {
        Placed { place, envelope: Arc::new(Envelope { depth: place, ..Envelope::default() }), size }
    }

    fn taken(mailbox: &Mailbox) -> Vec<u64> {
        mailbox.take_ready().iter().map(|delivery| delivery.envelope.depth).collect()
    }

    #[test]
    fn offers_that_race_a_read_come_out_once_and_in_order() {
        let (mailbox, agent) = (Mailbox::default(), AgentId::default());
        mailbox.start(agent, 0, None);
        mailbox.offer(agent, owed(2, 1));
        let (_, then) = mailbox.take_behind().unwrap();
        mailbox.offer(agent, owed(1, 1));
        mailbox.catch_up(agent, then, vec![owed(1, 1), owed(2, 1), owed(3, 1)]);
        mailbox.offer(agent, owed(3, 1));
        mailbox.offer(agent, owed(4, 1));
        assert_eq!(taken(&mailbox), [1, 2, 3, 4]);
        assert!(mailbox.take_behind().is_none());
    }

    #[test]
    fn a_reader_that_takes_nothing_holds_one_page() {
        let (mailbox, agent) = (Mailbox::default(), AgentId::default());
        mailbox.start(agent, 0, None);
        (1..=100).for_each(|number| mailbox.offer(agent, owed(number, PAGE_BYTES / 2)));
        assert_eq!(taken(&mailbox), [1, 2]);
        assert_eq!(mailbox.take_behind().unwrap().1.cursor, 2);
    }
}
