//! One for each owner, capped, and reaped when idle.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use partywall_child::{Bounds, Lease, Pool, Pooled};
use partywall_core::BoxError;
use tokio::{task::yield_now, time::sleep};

use crate::support::{PATIENCE, eventually, people::principal, soon};

#[derive(Clone, Default)]
struct Thing(Arc<AtomicBool>);

impl Pooled for Thing {
    fn is_alive(&self) -> bool {
        !self.0.load(SeqCst)
    }

    async fn stop(&self) {
        sleep(Duration::from_millis(10)).await;
        self.0.store(true, SeqCst);
    }
}

fn pool(capacity: usize, idle: Duration) -> Pool<Thing> {
    Pool::new(Bounds { capacity, idle, wait: Duration::from_secs(5) })
}

async fn lease(pool: &Pool<Thing>, who: &str) -> Result<Lease<Thing>, BoxError> {
    soon(pool.lease(&principal(who), yield_now().map(|()| Ok(Thing::default())))).await
}

/// Leases one and lets it go idle.
async fn used(pool: &Pool<Thing>, who: &str) -> Thing {
    lease(pool, who).await.unwrap().clone()
}

#[tokio::test]
async fn an_owner_has_one_until_it_dies() {
    let pool = pool(2, PATIENCE);
    let (one, same, actors) =
        tokio::join!(used(&pool, "alice"), used(&pool, "alice"), used(&pool, "bot for alice"));
    assert!(Arc::ptr_eq(&one.0, &same.0) && !Arc::ptr_eq(&one.0, &actors.0));
    let stale = lease(&pool, "alice").await.unwrap();
    stale.stop().await;
    assert!(used(&pool, "alice").await.is_alive() && actors.is_alive());
}

#[tokio::test(start_paused = true)]
async fn at_the_cap_the_longest_idle_makes_room_and_a_busy_one_does_not() {
    let pool = pool(2, PATIENCE);
    let (alices, bobs) = (used(&pool, "alice").await, used(&pool, "bob").await);
    sleep(Duration::from_millis(1)).await;
    used(&pool, "alice").await;
    let _carols = lease(&pool, "carol").await.unwrap();
    assert!(alices.is_alive() && !bobs.is_alive());
    let _busy = lease(&pool, "alice").await.unwrap();
    let refusal = lease(&pool, "bob").await.err().unwrap().to_string();
    assert!(refusal.starts_with("all 2 stayed busy") && alices.is_alive());
}

#[tokio::test]
async fn only_what_is_idle_is_reaped() {
    let pool = pool(2, Duration::from_millis(50));
    used(&pool, "alice").await;
    let (busy, idle) = (lease(&pool, "alice").await.unwrap(), used(&pool, "bob").await);
    eventually(async || !idle.is_alive()).await;
    assert!(busy.is_alive());
    pool.shut_down().await;
    assert!(!busy.is_alive() && lease(&pool, "alice").await.is_err());
}

#[tokio::test]
async fn a_start_that_fails_or_is_dropped_gives_its_place_back() {
    let pool = pool(1, PATIENCE);
    assert!(pool.lease(&principal("alice"), async { Err("no".into()) }).await.is_err());
    assert!(pool.lease(&principal("bob"), pending()).now_or_never().is_none());
    assert!(used(&pool, "carol").await.is_alive());
}

#[tokio::test(start_paused = true)]
async fn subjects_take_turns_for_a_place_however_many_actors_they_have() {
    let (pool, served) = (pool(1, PATIENCE), Mutex::new(Vec::new()));
    let busy = lease(&pool, "carol").await.unwrap();
    let wait = async |who| {
        let _lease = lease(&pool, who).await.unwrap();
        served.lock().unwrap().push(who);
        sleep(Duration::from_millis(100)).await;
    };
    let waiters = ["one for alice", "two for alice", "alice", "bob"].map(wait);
    tokio::join!(join_all(waiters), async {
        sleep(Duration::from_secs(1)).await;
        assert!(lease(&pool, "carol").await.is_ok(), "an owner who has one does not wait");
        drop(busy);
    });
    assert_eq!(*served.lock().unwrap(), ["one for alice", "bob", "two for alice", "alice"]);
}
