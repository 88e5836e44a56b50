//! One of something for each owner, for as long as it is used.

use std::{
    collections::HashMap,
    hash::Hash,
    ops::Deref,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use partywall_core::{BoxError, identity::Principal, lock::lock};
use tokio::{
    runtime::Handle,
    sync::{Mutex as Queue, Notify, OnceCell, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::Error;

/// What a [`Pool`] keeps: usually a connection to a child, with its [`Process`](crate::Process).
pub trait Pooled: Send + Sync + 'static {
    /// Whether it can still be used. One that cannot is stopped, and replaced on its next lease.
    fn is_alive(&self) -> bool;

    /// Ends it, and returns once it is gone.
    fn stop(&self) -> impl Future<Output = ()> + Send;
}

/// What tells a pool's owners apart.
pub trait Key: Clone + Eq + Hash + Send + Sync + 'static {
    /// The key that it takes turns as, when it must wait. An actor's is its person's.
    fn queues_as(&self) -> Self;
}

impl Key for Principal {
    fn queues_as(&self) -> Self {
        self.person()
    }
}

/// How many a [`Pool`] keeps, and for how long.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// How many may exist at once.
    pub capacity: usize,
    /// How long one is kept with no lease.
    pub idle: Duration,
    /// How long an owner waits for a place.
    pub wait: Duration,
}

/// At most one `T` for each owner, and a capped number in all. One that nobody has leased for the
/// idle timeout is stopped.
pub struct Pool<T: Pooled, K: Key = Principal>(Arc<Shared<T, K>>);

struct Shared<T, K> {
    slots: Mutex<HashMap<K, Slot<T>>>,
    bounds: Bounds,
    /// A subject's waiters queue here, and only the first of them joins `waiting`. Both are fair
    /// locks, so subjects take turns.
    waiting_by_subject: Mutex<HashMap<K, Weak<Queue<()>>>>,
    waiting: Queue<()>,
    /// Told when a slot has been made, has fallen idle or has gone.
    changed: Notify,
    /// One for each `T` that may yet exist. It comes back only when a stopped one is gone.
    room: Arc<Semaphore>,
    stopping: TaskTracker,
}

type Cell<T> = Arc<OnceCell<Arc<T>>>;

struct Slot<T> {
    cell: Cell<T>,
    leases: usize,
    /// Since when it has had no lease, and the timer that will stop it.
    idle: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl<T: Pooled> Slot<T> {
    fn is_dead(&self) -> bool {
        self.cell.get().is_some_and(|value| !value.is_alive())
    }
}

/// The use of one owner's `T`, which counts as busy until every lease on it is dropped.
pub struct Lease<T: Pooled, K: Key = Principal> {
    value: Arc<T>,
    _claim: Claim<T, K>,
}

impl<T: Pooled, K: Key> Deref for Lease<T, K> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Pooled, K: Key> Pool<T, K> {
    /// An empty pool. It needs no runtime until it is used.
    pub fn new(bounds: Bounds) -> Self {
        let room = Arc::new(Semaphore::new(bounds.capacity.min(Semaphore::MAX_PERMITS)));
        let (slots, waiting_by_subject, waiting, changed, stopping) = Default::default();
        Self(Arc::new(Shared {
            slots,
            bounds,
            waiting_by_subject,
            waiting,
            changed,
            room,
            stopping,
        }))
    }

    /// Leases `owner`'s `T`, running `start` if she has none. Callers who arrive meanwhile share
    /// the result. At the cap the longest idle makes room. With none idle she waits her turn, and
    /// in the end gets [`Error::Full`].
    pub async fn lease(
        &self,
        owner: &K,
        start: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<Lease<T, K>, BoxError> {
        let Bounds { capacity, wait, .. } = self.0.bounds;
        let claim = timeout(wait, self.place(owner)).await.map_err(|_| Error::Full(capacity))?;
        let started = claim.cell.get_or_try_init(|| async {
            let room = self.0.room.acquire().await.map_err(|_| Error::Closed)?;
            let value = start.await?;
            room.forget();
            Ok::<_, BoxError>(Arc::new(value))
        });
        let value = started.await?.clone();
        if self.0.room.is_closed() {
            value.stop().await;
            return Err(Error::Closed.into());
        }
        Ok(Lease { value, _claim: claim })
    }

    /// Leases `owner`'s `T` only if it is running.
    pub fn lease_running(&self, owner: &K) -> Option<Lease<T, K>> {
        let claim = self.claim(owner, false)?;
        Some(Lease { value: claim.cell.get()?.clone(), _claim: claim })
    }

    /// Stops everything, leased or not, waits until it is gone, and leases no more.
    pub async fn shut_down(&self) {
        self.0.room.close();
        lock(&self.0.slots).drain().for_each(|(_, slot)| self.0.retire(slot));
        self.0.changed.notify_waiters();
        self.0.stopping.close();
        self.0.stopping.wait().await;
    }

    async fn place(&self, owner: &K) -> Claim<T, K> {
        let new = async {
            let _first_of_subject = self.0.queue_of(owner.queues_as()).lock_owned().await;
            let _first = self.0.waiting.lock().await;
            self.claim_when_possible(owner, true).await
        };
        tokio::select! {
            biased;
            own = self.claim_when_possible(owner, false) => own,
            new = new => new,
        }
    }

    async fn claim_when_possible(&self, owner: &K, may_add: bool) -> Claim<T, K> {
        loop {
            let changed = self.0.changed.notified();
            match self.claim(owner, may_add) {
                Some(claim) => return claim,
                None => changed.await,
            }
        }
    }

    fn claim(&self, owner: &K, may_add: bool) -> Option<Claim<T, K>> {
        let pool = &self.0;
        let mut slots = lock(&pool.slots);
        if slots.get(owner).is_some_and(Slot::is_dead) {
            slots.remove(owner).into_iter().for_each(|slot| pool.retire(slot));
            pool.changed.notify_waiters();
        }
        let is_new = !slots.contains_key(owner);
        if is_new && !may_add {
            return None;
        }
        if is_new && slots.len() >= pool.bounds.capacity {
            let dead = slots.iter().find(|(_, slot)| slot.is_dead()).map(|(key, _)| key);
            let idle = slots.iter().filter_map(|(key, slot)| Some((key, slot.idle.as_ref()?.0)));
            let longest_idle = idle.min_by_key(|(_, since)| *since).map(|(key, _)| key);
            let victim = dead.or(longest_idle)?.clone();
            slots.remove(&victim).into_iter().for_each(|slot| pool.retire(slot));
        }
        let empty = || Slot { cell: Cell::default(), leases: 0, idle: None };
        let slot = slots.entry(owner.clone()).or_insert_with(empty);
        slot.leases += 1;
        slot.idle = None;
        if is_new {
            pool.changed.notify_waiters();
        }
        Some(Claim { pool: pool.clone(), owner: owner.clone(), cell: slot.cell.clone() })
    }
}

impl<T: Pooled, K: Key> Shared<T, K> {
    fn queue_of(&self, subject: K) -> Arc<Queue<()>> {
        let mut queues = lock(&self.waiting_by_subject);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&subject).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(subject, Arc::downgrade(&queue));
        queue
    }

    fn retire(&self, slot: Slot<T>) {
        let Some(value) = slot.cell.get().cloned() else { return };
        let room = self.room.clone();
        self.stopping.spawn(async move {
            value.stop().await;
            room.add_permits(1);
        });
    }

    fn reap(&self, owner: &K, idle_since: Instant) {
        let mut slots = lock(&self.slots);
        let since = slots.get(owner).and_then(|slot| Some(slot.idle.as_ref()?.0));
        if since == Some(idle_since) {
            slots.remove(owner).into_iter().for_each(|slot| self.retire(slot));
        }
    }
}

/// Keeps a slot busy, from before its `T` is started.
struct Claim<T: Pooled, K: Key> {
    pool: Arc<Shared<T, K>>,
    owner: K,
    cell: Cell<T>,
}

impl<T: Pooled, K: Key> Drop for Claim<T, K> {
    fn drop(&mut self) {
        let mut slots = lock(&self.pool.slots);
        let ours = slots.get_mut(&self.owner).filter(|slot| Arc::ptr_eq(&slot.cell, &self.cell));
        let Some(slot) = ours else { return };
        slot.leases -= 1;
        if slot.leases > 0 {
            return;
        }
        // They look only once this has let go of the slots.
        self.pool.changed.notify_waiters();
        let Some(runtime) = Handle::try_current().ok().filter(|_| self.cell.initialized()) else {
            slots.remove(&self.owner);
            self.pool.room.add_permits(self.cell.initialized().into());
            return;
        };
        let (pool, owner) = (Arc::downgrade(&self.pool), self.owner.clone());
        let (now, timeout) = (Instant::now(), self.pool.bounds.idle);
        let timer = runtime.spawn(async move {
            sleep(timeout).await;
            pool.upgrade().inspect(|pool| pool.reap(&owner, now));
        });
        slot.idle = Some((now, AbortOnDropHandle::new(timer)));
    }
}
