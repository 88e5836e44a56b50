//! The part of an identity that channels need.

use std::{sync::Arc, time::Duration};

use crate::{
    access::Owned,
    ambient::Timestamp,
    hub::{AgentId, EndpointId, ErrorCode, HubError, Rule},
    principal::{Name, Principal},
};

/// An identity, without what only the directory shows.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its id, which is never reused.
    pub id: AgentId,
    /// Its name, which is unique in its tenant.
    pub name: Name,
    /// Who registered it.
    pub owner: Principal,
    /// Its rule, which may be [abridged](Rule::abridged).
    pub rule: Arc<Rule>,
    /// The connection that it is bound to.
    pub endpoint: Option<EndpointId>,
    /// What posting changes.
    pub tally: Tally,
}

/// The counters that a post moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The number of the last envelope that it was owed. They count from 1.
    pub inbox_end: u64,
    /// At least as much as the content that it is owed in live channels. Posts raise it and only
    /// a recount lowers it, so that acknowledging need not lock the identity.
    pub pending: u64,
    /// When its rate bucket will be full again.
    pub refilled_at: Timestamp,
}

impl Owned for Member {
    fn owner(&self) -> &Principal {
        &self.owner
    }
}

impl Member {
    /// Whether its inbox might refuse one of the next `posts`. If so, the store must recount
    /// [`Tally::pending`] before they are decided.
    pub fn may_overflow(&self, posts: u64) -> bool {
        passes(self.tally.pending.saturating_add(posts), self.rule.limits.inbox.max_pending)
    }

    /// Takes one token from its rate bucket.
    pub(super) fn spend_token(&mut self, now: Timestamp) -> Result<(), HubError> {
        let rate = self.rule.limits.rate;
        let Some(interval) = 60_000_000_u64.checked_div(rate.per_minute) else { return Ok(()) };
        let capacity = if rate.burst == 0 { rate.per_minute } else { rate.burst };
        let refilled_at = self.tally.refilled_at.max(now).plus(Duration::from_micros(interval));
        if refilled_at > now.plus(Duration::from_micros(interval.saturating_mul(capacity))) {
            let message =
                format!("{} is over its rate of {} a minute.", self.name, rate.per_minute);
            return Err(HubError::new(ErrorCode::RateLimited, message));
        }
        self.tally.refilled_at = refilled_at;
        Ok(())
    }

    pub(in crate::hub) fn replace_rule(&mut self, mut rule: Rule) {
        if rule.limits.rate != self.rule.limits.rate {
            self.tally.refilled_at = Timestamp::default();
        }
        rule.version = self.rule.version.saturating_add(1);
        self.rule = Arc::new(rule);
    }
}

/// Whether an amount is over a limit, where a limit of zero is none.
pub(super) fn passes(amount: u64, limit: u64) -> bool {
    limit != 0 && amount > limit
}
