//! Who operates the service and what people may spend, and the upkeep that those call for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;

use super::{Error, Sessions, Shared, runs::Halt};
use crate::{
    access::{Action, Scope, staff::Records},
    ambient::Timestamp,
    audience::{Audience, Groups},
    lock::lock,
    principal::Principal,
    store::{Days, Sighting, StoreError},
    usage::{Budget, Day, Spend},
};

/// The rules that can be replaced while the service runs. By default: no operator, and no budget.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Governance {
    /// The people who may see and stop the work of their own tenant.
    pub operators: Audience,
    /// Each subject has the first that fits her.
    pub budgets: Vec<Budget>,
}

impl Default for Governance {
    fn default() -> Self {
        Self { operators: Audience::NOBODY, budgets: Vec::new() }
    }
}

impl Sessions {
    /// Goes by these rules from the next request on.
    pub fn replace_governance(&self, governance: Governance) {
        *lock(&self.0.governance) = governance.into();
    }

    /// What a person has used, with her actors, at each agent. An actor is given `None`.
    pub async fn usage(
        &self,
        scope: &Scope,
        days: Days,
    ) -> Result<Option<BTreeMap<String, Spend>>, Error> {
        if scope.permit(Action::Oversee, scope.principal(), &[]).is_err() {
            return Ok(None);
        }
        Ok(Some(self.0.store.own_usage(scope, days).await?.into_iter().collect()))
    }
}

impl Shared {
    pub(super) fn governance(&self) -> Arc<Governance> {
        lock(&self.governance).clone()
    }
}

#[async_trait]
impl Records for Weak<Shared> {
    async fn sight(&self, who: &Principal, groups: &Groups) -> Option<Sighting> {
        self.upgrade()?.store.sight(who, Some(groups)).await.ok()
    }
}

/// Turns away whoever is suspended, and stops her turns here.
pub(super) async fn enforce_suspensions(shared: Arc<Shared>) -> Result<(), StoreError> {
    let Some(gate) = &shared.gate else { return Ok(()) };
    let suspensions = shared.store.suspensions().await?.into_iter();
    let suspended = BTreeMap::from_iter(suspensions.map(|it| (it.person, it.by)));
    if !suspended.is_empty() {
        for run in shared.runs.back_to_front() {
            suspended.get(&run.owner.person()).inspect(|&by| run.stop(Halt::Cancel(by.clone())));
        }
    }
    gate.staff.replace_suspended(suspended.into_keys().collect());
    Ok(())
}

/// Usage that a budget still goes by is kept, however short the retention.
pub(super) async fn sweep_records(shared: Arc<Shared>) -> Result<(), StoreError> {
    let Some(life) = shared.settings.retain_records else { return Ok(()) };
    let now = shared.clock.now();
    let oldest = Timestamp::default().plus(now.since(Timestamp::default().plus(life)));
    let budgets = shared.governance();
    let periods = budgets.budgets.iter().map(|budget| budget.on(Day::of(now)).since);
    shared.store.sweep_records(periods.fold(Day::of(oldest), Day::min), oldest).await
}

pub(super) const DEFAULT_RETENTION: Duration = Duration::from_secs(400 * 86_400);
