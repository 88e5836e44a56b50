//! Reading a session's history a few turns at a time.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{Order, SessionStore, StoreError};
use crate::{
    Weigh,
    access::Scope,
    conversation::{Exchange, SessionKey},
    quota::{Held, Memory, Purpose},
};

const TURNS_PER_READ: u64 = 16;

/// A session's turns, to be taken from either end. Only what is taken is read, so a long session
/// costs no more than the part of it that is used.
pub struct Transcript {
    store: Arc<dyn SessionStore>,
    scope: Scope,
    session: SessionKey,
    for_agent: bool,
    /// The page that was read last.
    held: Held,
    early: VecDeque<Exchange>,
    unread: Range<u64>,
    late: VecDeque<Exchange>,
}

impl Transcript {
    pub(crate) fn new(
        store: &Arc<dyn SessionStore>,
        memory: &Memory,
        scope: &Scope,
        session: SessionKey,
        unread: Range<u64>,
    ) -> Self {
        let held = memory.of(scope.principal());
        let (store, scope, (early, late)) = (store.clone(), scope.clone(), Default::default());
        Self { store, scope, session, for_agent: false, held, early, unread, late }
    }

    pub(crate) fn for_agent(self) -> Self {
        Self { for_agent: true, ..self }
    }

    /// Takes the oldest turn that is left.
    pub async fn earliest(&mut self) -> Result<Option<Exchange>, StoreError> {
        while self.early.is_empty() && !self.unread.is_empty() {
            let end = self.unread.end.min(self.unread.start + TURNS_PER_READ);
            let (read, exchanges) = self.read(self.unread.start..end, Order::OldestFirst).await?;
            (self.unread.start, self.early) = (read.end, exchanges);
        }
        Ok(self.early.pop_front().or_else(|| self.late.pop_front()))
    }

    /// Takes the newest turn that is left.
    pub async fn latest(&mut self) -> Result<Option<Exchange>, StoreError> {
        while self.late.is_empty() && !self.unread.is_empty() {
            let start = self.unread.start.max(self.unread.end.saturating_sub(TURNS_PER_READ));
            let (read, exchanges) = self.read(start..self.unread.end, Order::NewestFirst).await?;
            (self.unread.end, self.late) = (read.start, exchanges);
        }
        Ok(self.late.pop_back().or_else(|| self.early.pop_back()))
    }

    /// A page of these turns, and which of them it covers.
    async fn read(
        &mut self,
        turns: Range<u64>,
        order: Order,
    ) -> Result<(Range<u64>, VecDeque<Exchange>), StoreError> {
        let events = self.store.history(&self.scope, self.session, turns.clone(), order).await?;
        let purpose = if self.for_agent { Purpose::Turn } else { Purpose::Request };
        self.held.resize(events.iter().map(|(_, event)| event.weight()).sum(), purpose)?;
        let read =
            events.first().zip(events.last()).map_or(turns, |(first, last)| first.0..last.0 + 1);
        let mut events = events.into_iter().peekable();
        let mut exchanges = VecDeque::new();
        while let Some(&(turn, _)) = events.peek() {
            let of_turn = std::iter::from_fn(|| events.next_if(|(of, _)| *of == turn));
            let exchange = Exchange::read(turn, of_turn.map(|(_, event)| event).collect());
            exchanges.extend(if self.for_agent {
                exchange.and_then(Exchange::for_agent)
            } else {
                exchange
            });
        }
        Ok((read, exchanges))
    }
}
