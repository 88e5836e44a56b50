//! Subjects take turns at the database, and one whose calls are slow gives way to the others.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use partywall_core::{
    hub::store::Realm,
    identity::{Principal, Scope},
    lock::lock,
    quota::{Slot, Slots},
    store::StoreError,
};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use super::pool::Health;

/// A call that takes no longer than this is never made up for.
const QUICK: Duration = Duration::from_millis(5);
/// After a slower one, its slot rests this many times as long, if others are there to gain by it.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(500);
/// How long after her last call a subject still counts as being there.
const PRESENCE: Duration = Duration::from_secs(1);

/// On whose account a call is made.
#[derive(Clone, Copy)]
pub(crate) enum By<'a> {
    Subject(&'a Principal),
    /// The server's own work, which is done one thing at a time.
    Upkeep,
    /// Leases and readiness, which have connections of their own.
    Liveness,
}

impl<'a> From<&'a Scope> for By<'a> {
    fn from(scope: &'a Scope) -> Self {
        Self::Subject(scope.principal())
    }
}

impl<'a> From<&'a Realm> for By<'a> {
    fn from(realm: &'a Realm) -> Self {
        realm.caller().map_or(Self::Upkeep, Self::Subject)
    }
}

pub(super) struct Sharing {
    pub(super) reads: Slots,
    pub(super) writes: Slots,
    health: Arc<Health>,
    /// The last subject to call and the last other one, each with when she did.
    latest: Mutex<[Option<(Principal, Instant)>; 2]>,
}

/// A subject's turn, which lasts until what it read has been parsed.
pub(super) struct Access {
    slot: Option<Slot>,
    caller: Principal,
    sharing: Arc<Sharing>,
    /// When it got a connection. Waiting for one is not its doing.
    began: Mutex<Option<Instant>>,
}

impl Sharing {
    pub(super) fn new(reads_each: usize, health: Arc<Health>) -> Self {
        Self {
            reads: Slots::new(reads_each),
            writes: Slots::new(1),
            health,
            latest: Mutex::default(),
        }
    }

    pub(super) async fn enter(
        self: &Arc<Self>,
        slots: &Slots,
        by: By<'_>,
    ) -> Result<Option<Arc<Access>>, StoreError> {
        let By::Subject(caller) = by else { return Ok(None) };
        self.note(caller);
        let (outages, asked_at) = (self.health.outages(), Instant::now());
        let slot = Some(slots.take(caller).await);
        // Or each in a long queue would wait out the same timeout, one after another.
        if self.health.outages() != outages && asked_at.elapsed() > PRESENCE {
            return Err(StoreError::Unavailable("the calls ahead of this one failed".into()));
        }
        let (caller, sharing) = (caller.clone(), self.clone());
        Ok(Some(Arc::new(Access { slot, caller, sharing, began: Mutex::default() })))
    }

    pub(super) fn note(&self, caller: &Principal) {
        let mut latest = lock(&self.latest);
        if latest[0].as_ref().is_some_and(|(last, _)| !last.reaches(caller)) {
            latest.swap(0, 1);
        }
        latest[0] = Some((caller.person(), Instant::now()));
    }

    fn has_others_than(&self, caller: &Principal) -> bool {
        let latest = lock(&self.latest);
        latest
            .iter()
            .flatten()
            .any(|(person, at)| !person.reaches(caller) && at.elapsed() < PRESENCE)
    }
}

impl Access {
    pub(super) fn begin(&self) {
        lock(&self.began).get_or_insert_with(Instant::now);
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let slow_by = lock(&self.began).and_then(|began| began.elapsed().checked_sub(QUICK));
        if let Some(slow_by) = slow_by.filter(|_| self.sharing.has_others_than(&self.caller))
            && let Ok(runtime) = Handle::try_current()
        {
            let slot = self.slot.take();
            runtime.spawn(async move {
                sleep(LONGEST_REST.min(slow_by * REST_FACTOR)).await;
                drop(slot);
            });
        }
    }
}
