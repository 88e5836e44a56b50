//! The port in which use is counted and budgets are kept.

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::StoreError;
use crate::{
    access::{Scope, staff::Sighting},
    ambient::Timestamp,
    audience::Groups,
    principal::Principal,
    usage::{Allowance, Day, Reservation, Reserved, Spend},
};

/// The days that a report covers, both ends included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Days {
    /// The first, if there is a limit.
    pub from: Option<Day>,
    /// The last, if there is a limit.
    pub to: Option<Day>,
}

impl Days {
    /// Whether it covers this day.
    pub fn contains(&self, day: Day) -> bool {
        self.from.is_none_or(|from| from <= day) && self.to.is_none_or(|to| day <= to)
    }
}

/// A reservation counts once: when it is settled, or else at its estimate when it has run out.
#[async_trait]
pub trait Accounts: Send + Sync {
    /// Stores a reservation for `term`, if the allowance [grants](Allowance::judge) it. A person's
    /// are judged one at a time, on every replica together. Asking again for the same one is harmless.
    async fn reserve(
        &self,
        reservation: &Reservation,
        allowance: Option<Allowance>,
        term: Duration,
    ) -> Result<Reserved, StoreError>;

    /// Gives a reservation that is still there a new estimate and hold, and another `term`.
    async fn extend_reservation(
        &self,
        reservation: &Reservation,
        term: Duration,
    ) -> Result<(), StoreError>;

    /// Counts `spend` in place of a reservation that is still there.
    async fn settle_reservation(
        &self,
        person: &Principal,
        id: Uuid,
        spend: Spend,
    ) -> Result<(), StoreError>;

    /// Counts each reservation that has run out.
    async fn settle_lapsed_reservations(&self) -> Result<(), StoreError>;

    /// What the scope's subject has used, with her actors, at each agent.
    async fn own_usage(
        &self,
        scope: &Scope,
        days: Days,
    ) -> Result<Vec<(String, Spend)>, StoreError>;

    /// Deletes the usage of earlier days, and earlier audit entries.
    async fn sweep_records(&self, usage_from: Day, audit_from: Timestamp)
    -> Result<(), StoreError>;

    /// What is known of a principal, after noting that its credential names these groups.
    async fn sight(&self, who: &Principal, groups: Option<&Groups>)
    -> Result<Sighting, StoreError>;
}
