//! What a gate knows of people besides their credentials: who is suspended, and the groups that each
//! was last seen in.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::{Instant, timeout};

use super::gate::AuthError;
use crate::{Signal, audience::Groups, lock::lock, principal::Principal};

/// How long the store is taken to have the groups that it last had. Another replica may see others.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// Sign-in waits no longer for the store, and then goes by what this process knows.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a store has on a person.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    /// The groups that she was last seen in.
    pub groups: Groups,
    /// Whether she is suspended.
    pub is_suspended: bool,
}

/// The store, as far as a gate needs it.
#[async_trait]
pub(crate) trait Records: Send + Sync {
    async fn sight(&self, person: &Principal, groups: Option<&Groups>) -> Option<Sighting>;
}

#[derive(Default)]
pub(crate) struct Staff(Mutex<Known>);

#[derive(Default)]
struct Known {
    records: Option<Arc<dyn Records>>,
    suspended: BTreeSet<Principal>,
    /// Each with the time at which the store last had those groups.
    present: HashMap<Principal, (Presence, Option<Instant>)>,
}

/// What a scope keeps of its person.
#[derive(Clone, Debug, Default)]
pub(super) struct Presence {
    pub(super) groups: Groups,
    /// Counted, to tell when no scope of hers is left.
    pub(super) suspension: Arc<Signal>,
}

impl Staff {
    pub(crate) fn consult(&self, records: Arc<dyn Records>) {
        lock(&self.0).records = Some(records);
    }

    /// The scopes of whoever is among these lapse.
    pub(crate) fn replace_suspended(&self, suspended: BTreeSet<Principal>) {
        let mut known = lock(&self.0);
        for (presence, _) in suspended.iter().filter_map(|person| known.present.remove(person)) {
            presence.suspension.raise();
        }
        known
            .present
            .retain(|_, (it, at)| is_trusted(*at) || Arc::strong_count(&it.suspension) > 1);
        known.suspended = suspended;
    }

    pub(super) fn is_suspended(&self, who: &Principal) -> bool {
        lock(&self.0).suspended.contains(&who.person())
    }

    /// An actor's credential that names no groups says nothing of hers.
    pub(super) async fn enter(
        &self,
        who: &Principal,
        groups: &Groups,
    ) -> Result<Option<Presence>, AuthError> {
        let person = who.person();
        let stated = Some(groups).filter(|it| who.is_person() || !it.names().is_empty());
        let records = {
            let known = lock(&self.0);
            match (known.present.get(&person), &known.records) {
                (Some((it, at)), _)
                    if is_trusted(*at) && stated.is_none_or(|now| *now == it.groups) =>
                {
                    return Ok(Some(it.clone()));
                }
                (_, Some(records)) => records.clone(),
                (_, None) => return Ok(None),
            }
        };
        let sighting = timeout(PATIENCE, records.sight(&person, stated)).await.ok().flatten();

        let mut known = lock(&self.0);
        if known.suspended.contains(&person) || sighting.as_ref().is_some_and(|it| it.is_suspended)
        {
            return Err(AuthError::Suspended);
        }
        let (presence, stored_at) = known.present.entry(person).or_default();
        *stored_at = sighting.as_ref().map(|_| Instant::now());
        if let Some(groups) = sighting.map(|it| it.groups).or(stated.cloned()) {
            presence.groups = groups;
        }
        Ok(Some(presence.clone()))
    }
}

fn is_trusted(stored_at: Option<Instant>) -> bool {
    stored_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR)
}
