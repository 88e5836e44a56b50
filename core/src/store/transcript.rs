//! Reading a session's history a few turns at a time.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{SessionStore, StoreError};
use crate::{
    access::Scope,
    conversation::{Exchange, SessionKey},
};

const TURNS_PER_READ: u64 = 16;

/// A session's turns, to be taken from either end. Only what is taken is read, so a long session
/// costs no more than the part of it that is used.
pub struct Transcript {
    store: Arc<dyn SessionStore>,
    scope: Scope,
    session: SessionKey,
    for_agent: bool,
    early: VecDeque<Exchange>,
    unread: Range<u64>,
    late: VecDeque<Exchange>,
}

impl Transcript {
    pub(crate) fn new(
        store: &Arc<dyn SessionStore>,
        scope: &Scope,
        session: SessionKey,
        unread: Range<u64>,
    ) -> Self {
        let (store, scope, (early, late)) = (store.clone(), scope.clone(), Default::default());
        Self { store, scope, session, for_agent: false, early, unread, late }
    }

    pub(crate) fn for_agent(self) -> Self {
        Self { for_agent: true, ..self }
    }

    /// Takes the oldest turn that is left.
    pub async fn earliest(&mut self) -> Result<Option<Exchange>, StoreError> {
        while self.early.is_empty() && !self.unread.is_empty() {
            let end = self.unread.end.min(self.unread.start + TURNS_PER_READ);
            self.early = self.read(self.unread.start..end).await?;
            self.unread.start = end;
        }
        Ok(self.early.pop_front().or_else(|| self.late.pop_front()))
    }

    /// Takes the newest turn that is left.
    pub async fn latest(&mut self) -> Result<Option<Exchange>, StoreError> {
        while self.late.is_empty() && !self.unread.is_empty() {
            let start = self.unread.start.max(self.unread.end.saturating_sub(TURNS_PER_READ));
            self.late = self.read(start..self.unread.end).await?;
            self.unread.end = start;
        }
        Ok(self.late.pop_back().or_else(|| self.early.pop_back()))
    }

    async fn read(&self, turns: Range<u64>) -> Result<VecDeque<Exchange>, StoreError> {
        let mut events =
            self.store.history(&self.scope, self.session, turns).await?.into_iter().peekable();
        let mut exchanges = VecDeque::new();
        while let Some(&(turn, _)) = events.peek() {
            let of_turn = std::iter::from_fn(|| events.next_if(|(of, _)| *of == turn));
            let exchange =
                Exchange::read(turn, of_turn.map(|(_, event)| event).collect::<Vec<_>>());
            exchanges.extend(if self.for_agent {
                exchange.and_then(Exchange::for_agent)
            } else {
                exchange
            });
        }
        Ok(exchanges)
    }
}
