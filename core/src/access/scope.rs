//! The two proofs: that a caller was let in, and that it may do something.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{
    staff::Presence,
    table::{Action, Relation, Verdict, decide},
};
use crate::{
    Signal,
    audience::{Audience, Groups},
    principal::{Name, Principal},
    task::Task,
};

/// An authenticator's verdict: who the caller is, and for how long that holds.
#[derive(Clone, Debug)]
pub struct Grant {
    pub(super) principal: Principal,
    expires: Option<Instant>,
    pub(super) revoked: Vec<Signal>,
    pub(super) groups: Groups,
    pub(super) presence: Option<Presence>,
}

impl Grant {
    /// A grant that never lapses.
    pub fn new(principal: Principal) -> Self {
        Self {
            principal,
            expires: None,
            revoked: Vec::new(),
            groups: Groups::default(),
            presence: None,
        }
    }

    /// Says which groups the subject is in.
    #[must_use]
    pub fn in_groups(self, groups: Groups) -> Self {
        Self { groups, ..self }
    }

    /// Lapses after `lifetime`.
    #[must_use]
    pub fn valid_for(self, lifetime: Duration) -> Self {
        Self { expires: Instant::now().checked_add(lifetime), ..self }
    }

    /// Lapses once `signal` is raised.
    #[must_use]
    pub fn revoked_by(mut self, signal: Signal) -> Self {
        self.revoked.push(signal);
        self
    }
}

/// Proof that a caller passed the [`Gate`](crate::identity::Gate). It holds a principal and never a credential.
///
/// A grant alone does not make one:
///
/// ```compile_fail,E0423
/// use partywall_core::identity::{Grant, Principal, Scope};
/// let scope = Scope(std::sync::Arc::new(Grant::new(Principal::local())));
/// ```
#[derive(Clone, Debug)]
pub struct Scope(pub(super) Arc<Grant>);

impl Scope {
    /// Asks the table about doing `action` with what `owner` made. A credential that has lapsed
    /// can still stop what it began, and do nothing else.
    pub fn permit(
        &self,
        action: Action,
        owner: &Principal,
        relayers: &[Name],
    ) -> Result<Permit, Denied> {
        match decide(Relation::between(self.principal(), owner, relayers), action) {
            _ if action != Action::Cancel && self.has_lapsed() => Err(Denied::Lapsed),
            Verdict::Allow => Ok(Permit(self.clone())),
            Verdict::Forbid => Err(Denied::Forbidden),
            Verdict::Absent => Err(Denied::Absent),
        }
    }

    /// Who the caller is, which is also the owner key of what they make.
    pub fn principal(&self) -> &Principal {
        &self.0.principal
    }

    /// The groups that the credential names.
    pub fn groups(&self) -> &Groups {
        &self.0.groups
    }

    /// The groups that her use counts under: for an actor that names none, those last seen for her.
    pub(crate) fn known_groups(&self) -> &Groups {
        self.0.presence.as_ref().map_or(self.groups(), |presence| &presence.groups)
    }

    /// Whether the caller is among these.
    pub(crate) fn is_in(&self, audience: &Audience) -> bool {
        audience.includes(self.principal(), self.groups())
    }

    /// Asks the table about governing the caller's tenant.
    pub(crate) fn mandate(&self, operators: &Audience) -> Option<Mandate> {
        let relation = Relation::to_tenant(self.principal(), self.groups(), operators);
        let is_allowed = decide(relation, Action::Govern) == Verdict::Allow && !self.has_lapsed();
        is_allowed.then(|| Mandate(self.principal().clone()))
    }

    /// Waits until the subject is suspended, which also makes the scope lapse.
    pub async fn suspended(&self) {
        or_never(self.0.presence.as_ref().map(|presence| presence.suspension.raised())).await;
    }

    /// Whether the credential has expired or been revoked since it was checked.
    pub fn has_lapsed(&self) -> bool {
        self.0.expires.is_some_and(|expires| expires <= Instant::now())
            || self.0.revoked.iter().any(Signal::is_raised)
    }

    /// Waits until the credential expires or is revoked, which may be never.
    pub async fn lapsed(&self) {
        tokio::select! {
            biased;
            () = or_never(self.0.expires.map(sleep_until)) => {}
            () = Signal::any(&self.0.revoked) => {}
        }
    }
}

/// Proof that the table allowed an action. Whatever changes a session or a task takes one.
#[derive(Clone, Debug)]
pub struct Permit(Scope);

/// Proof that the table lets an operator govern her tenant. It opens no task or session.
#[derive(Clone, Debug)]
pub struct Mandate(Principal);

impl Mandate {
    /// Who governs.
    pub fn operator(&self) -> &Principal {
        &self.0
    }

    /// All that she governs is in this.
    pub fn tenant(&self) -> &Name {
        self.0.tenant()
    }
}

/// A stored record, whose owner passed the gate when it was made.
pub(crate) trait Owned {
    fn owner(&self) -> &Principal;
}

impl Permit {
    /// For work that a record calls for: a task's turn, or the answer to a hub identity. It outlives
    /// the request, its credential and the process. Besides the gate, this is the one way to a scope.
    pub(crate) fn to_run(record: &impl Owned) -> Self {
        Self::to_run_in(record, Groups::default())
    }

    /// The same, for work that begins a turn and so goes by its owner's groups.
    pub(crate) fn to_run_in(record: &impl Owned, groups: Groups) -> Self {
        Self(Scope(Arc::new(Grant::new(record.owner().clone()).in_groups(groups))))
    }

    /// Who acts.
    pub fn scope(&self) -> &Scope {
        &self.0
    }
}

impl Owned for Task {
    fn owner(&self) -> &Principal {
        &self.owner
    }
}

/// Why there is no [`Permit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// The credential has expired or been revoked.
    Lapsed,
    /// The table forbids it.
    Forbidden,
    /// To this caller there is no such thing.
    Absent,
}

async fn or_never(event: Option<impl Future<Output = ()>>) {
    match event {
        Some(event) => event.await,
        None => pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_scope_lapses_by_expiry_or_by_revocation() {
        let grant = Grant::new(Principal::local());
        let expired = Scope(Arc::new(grant.clone().valid_for(Duration::ZERO)));
        expired.lapsed().await;
        assert!(expired.has_lapsed());

        let signal = Signal::new();
        let scope = Scope(Arc::new(grant.valid_for(Duration::MAX).revoked_by(signal.clone())));
        assert!(!scope.has_lapsed());
        assert!(tokio::time::timeout(Duration::ZERO, scope.lapsed()).await.is_err());
        signal.raise();
        scope.lapsed().await;
        assert!(scope.has_lapsed());
    }

    #[test]
    fn a_permit_follows_the_table_and_a_lapsed_credential_can_only_cancel() {
        let person = Principal::local();
        let actor = person.clone().with_actor("bot".parse::<Name>().unwrap());
        let ask = |lifetime, action, owner| {
            let scope = Scope(Arc::new(Grant::new(actor.clone()).valid_for(lifetime)));
            scope.permit(action, owner, &[]).map(|permit| permit.scope().principal().clone())
        };
        assert_eq!(ask(Duration::MAX, Action::Read, &actor), Ok(actor.clone()));
        assert_eq!(ask(Duration::MAX, Action::Approve, &actor), Err(Denied::Forbidden));
        assert_eq!(ask(Duration::MAX, Action::Read, &person), Err(Denied::Absent));
        assert_eq!(ask(Duration::ZERO, Action::Read, &actor), Err(Denied::Lapsed));
        assert_eq!(ask(Duration::ZERO, Action::Cancel, &actor), Ok(actor.clone()));
        assert_eq!(ask(Duration::ZERO, Action::Cancel, &person), Err(Denied::Absent));
    }
}
