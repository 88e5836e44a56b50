//! What a gate knows of people besides their credentials: who is suspended, and the groups that each
//! was last seen in.

use std::{
    collections::{BTreeMap, BTreeSet},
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

/// What a store has on a principal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub(crate) groups: Groups,
    is_suspended: bool,
}

impl Sighting {
    /// From the groups last seen for it, and for its person. An actor that names none goes by hers.
    pub fn new(who: &Principal, own: Groups, hers: Groups, is_suspended: bool) -> Self {
        Self {
            groups: if who.is_person() || !own.names().is_empty() { own } else { hers },
            is_suspended,
        }
    }
}

/// The store, as far as a gate needs it.
#[async_trait]
pub(crate) trait Records: Send + Sync {
    async fn sight(&self, who: &Principal, groups: &Groups) -> Option<Sighting>;
}

#[derive(Default)]
pub(crate) struct Staff(Mutex<Known>);

#[derive(Default)]
struct Known {
    records: Option<Arc<dyn Records>>,
    suspended: BTreeSet<Principal>,
    present: BTreeMap<Principal, Seen>,
}

#[derive(Default)]
struct Seen {
    presence: Presence,
    /// What its credential named, and when the store last had that.
    stored: Option<(Groups, Instant)>,
}

/// What a scope keeps.
#[derive(Clone, Debug, Default)]
pub(super) struct Presence {
    pub(super) groups: Groups,
    /// Counted, to tell when no scope is left.
    pub(super) suspension: Arc<Signal>,
}

impl Staff {
    pub(crate) fn consult(&self, records: Arc<dyn Records>) {
        lock(&self.0).records = Some(records);
    }

    /// The scopes of whoever is among these lapse.
    pub(crate) fn replace_suspended(&self, suspended: BTreeSet<Principal>) {
        let mut known = lock(&self.0);
        known.present.retain(|who, seen| {
            let is_suspended = suspended.contains(&who.person());
            if is_suspended {
                seen.presence.suspension.raise();
            }
            !is_suspended
                && (seen.trusted().is_some() || Arc::strong_count(&seen.presence.suspension) > 1)
        });
        known.suspended = suspended;
    }

    pub(super) fn is_suspended(&self, who: &Principal) -> bool {
        lock(&self.0).suspended.contains(&who.person())
    }

    pub(super) async fn enter(
        &self,
        who: &Principal,
        groups: &Groups,
    ) -> Result<Option<Presence>, AuthError> {
        let records = {
            let known = lock(&self.0);
            match (known.present.get(who), &known.records) {
                (Some(seen), _) if seen.trusted() == Some(groups) => {
                    return Ok(Some(seen.presence.clone()));
                }
                (_, Some(records)) => records.clone(),
                (_, None) => return Ok(None),
            }
        };
        let sighting = timeout(PATIENCE, records.sight(who, groups)).await.ok().flatten();
        // Under one lock with what follows, so that no suspension can come in between.
        let (mut known, person) = (lock(&self.0), who.person());
        if known.suspended.contains(&person) || sighting.as_ref().is_some_and(|it| it.is_suspended)
        {
            return Err(AuthError::Suspended);
        }
        // Her actors may go by her groups, which may have changed.
        let reached = known.present.range_mut(who..).take_while(|(other, _)| who.reaches(other));
        reached.for_each(|(_, seen)| seen.stored = None);
        let seen = known.present.entry(who.clone()).or_default();
        seen.stored = sighting.as_ref().map(|_| (groups.clone(), Instant::now()));
        let hers = seen.presence.groups.clone();
        seen.presence.groups =
            sighting.unwrap_or_else(|| Sighting::new(who, groups.clone(), hers, false)).groups;
        Ok(Some(seen.presence.clone()))
    }
}

impl Seen {
    fn trusted(&self) -> Option<&Groups> {
        self.stored.as_ref().filter(|(_, at)| at.elapsed() < TRUSTED_FOR).map(|(groups, _)| groups)
    }
}
