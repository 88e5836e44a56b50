//! Keeps an issuer's keys fresh, without letting callers flood it.
//!
//! One background task does all the fetching, so a caller that hangs up cuts no fetch short.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use partywall_core::{BoxError, Incident, async_trait, identity::AuthError};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout},
};

use super::KeySet;

#[async_trait]
pub(super) trait KeySource: Send + Sync + 'static {
    async fn fetch(&self) -> Result<KeySet, BoxError>;
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// From one routine fetch to the next.
    refresh: Duration,
    /// The same, after a fetch that failed.
    retry: Duration,
    /// How long after their fetch keys may still be used.
    usable: Duration,
    /// The least time between two fetches that callers cause.
    between_demands: Duration,
}

impl Timing {
    pub(super) const STANDARD: Self = Self {
        refresh: Duration::from_mins(5),
        retry: Duration::from_secs(5),
        usable: Duration::from_mins(65),
        between_demands: Duration::from_secs(10),
    };
}

pub(super) struct Keyring {
    source: Arc<dyn KeySource>,
    timing: Timing,
    state: watch::Sender<State>,
    /// Dropping it ends the background task.
    refresher: OnceLock<JoinSet<()>>,
}

#[derive(Default)]
struct State {
    keys: Option<(Arc<KeySet>, Instant)>,
    /// No fetch is under way, and none is asked for.
    is_settled: bool,
    is_failing: bool,
    last_demand: Option<Instant>,
}

impl Keyring {
    pub(super) fn new(source: impl KeySource, timing: Timing) -> Self {
        let state = watch::Sender::default();
        Self { source: Arc::new(source), timing, state, refresher: OnceLock::new() }
    }

    pub(super) fn start(&self) {
        self.refresher.get_or_init(|| {
            JoinSet::from_iter([refresh(self.source.clone(), self.timing, self.state.clone())])
        });
    }

    /// The keys with which to check a token that names this key. They lack it only if the issuer
    /// is up and does not have it, or has been asked too lately to be asked again.
    pub(super) async fn holding(&self, id: Option<&str>) -> Result<Arc<KeySet>, AuthError> {
        let known = || self.usable().filter(|keys| id.is_none_or(|id| keys.has(id)));
        if let Some(keys) = known() {
            return Ok(keys);
        }
        self.start();
        self.settled().await;
        if self.usable().is_some() && known().is_none() {
            self.demand();
            self.settled().await;
        }
        let current = || self.usable().filter(|_| !self.state.borrow().is_failing);
        known().or_else(current).ok_or(AuthError::Unavailable)
    }

    fn usable(&self) -> Option<Arc<KeySet>> {
        let (keys, fetched) = self.state.borrow().keys.clone()?;
        (fetched.elapsed() < self.timing.usable && !keys.is_empty()).then_some(keys)
    }

    async fn settled(&self) {
        // The sender is ours, so waiting cannot fail.
        let _ = self.state.subscribe().wait_for(|state| state.is_settled).await;
    }

    fn demand(&self) {
        self.state.send_if_modified(|state| {
            let is_due = |last: Instant| last.elapsed() >= self.timing.between_demands;
            let granted = state.is_settled && state.last_demand.is_none_or(is_due);
            if granted {
                (state.is_settled, state.last_demand) = (false, Some(Instant::now()));
            }
            granted
        });
    }
}

async fn refresh(source: Arc<dyn KeySource>, timing: Timing, state: watch::Sender<State>) {
    let mut demands = state.subscribe();
    loop {
        let fetched = source.fetch().await;
        let is_failing = !fetched.as_ref().is_ok_and(|keys| !keys.is_empty());
        match (&fetched, demands.borrow().is_failing) {
            (Err(cause), false) => {
                _ = Incident::report("the issuer's keys cannot be fetched", &**cause)
            }
            (Ok(_), false) if is_failing => tracing::error!("the issuer has no usable signing key"),
            (Ok(_), true) if !is_failing => tracing::info!("the issuer's keys are back"),
            _ => {}
        }
        state.send_modify(|state| {
            state.keys =
                fetched.ok().map(|keys| (Arc::new(keys), Instant::now())).or(state.keys.take());
            (state.is_settled, state.is_failing) = (true, is_failing);
        });
        let pause = if is_failing { timing.retry } else { timing.refresh };
        let _ = timeout(pause, demands.wait_for(|state| !state.is_settled)).await;
        state.send_modify(|state| state.is_settled = false);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use serde_json::json;
    use tokio::time::sleep;

    use super::*;

    const NEVER: Duration = Duration::from_hours(24);
    const SOON: Duration = Duration::from_millis(5);
    const ON_DEMAND: Timing =
        Timing { refresh: NEVER, retry: NEVER, usable: NEVER, between_demands: NEVER };

    /// An issuer with one key, or one that is down.
    #[derive(Default)]
    struct Script {
        key_id: Option<&'static str>,
        fetches: usize,
    }

    #[async_trait]
    impl KeySource for Arc<Mutex<Script>> {
        async fn fetch(&self) -> Result<KeySet, BoxError> {
            tokio::task::yield_now().await;
            let mut script = self.lock().unwrap();
            script.fetches += 1;
            let (kid, x) = (script.key_id.ok_or("down")?, "A".repeat(43));
            Ok(KeySet::from_jwks(&[json!({"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": x})]))
        }
    }

    fn keyring(key_id: Option<&'static str>, timing: Timing) -> (Keyring, Arc<Mutex<Script>>) {
        let script = Arc::new(Mutex::new(Script { key_id, fetches: 0 }));
        (Keyring::new(script.clone(), timing), script)
    }

    async fn has(keyring: &Keyring, id: &str) -> Result<bool, AuthError> {
        keyring.holding(Some(id)).await.map(|keys| keys.has(id))
    }

    async fn until(keyring: &Keyring, id: &str, expected: Result<bool, AuthError>) {
        let reached = async {
            while has(keyring, id).await != expected {
                sleep(SOON).await;
            }
        };
        timeout(Duration::from_secs(30), reached).await.unwrap();
    }

    #[tokio::test]
    async fn an_unknown_key_causes_one_fetch_for_all_who_wait_and_then_none() {
        let (keyring, script) = keyring(Some("old"), ON_DEMAND);
        assert_eq!(has(&keyring, "old").await, Ok(true));
        script.lock().unwrap().key_id = Some("new");
        assert_eq!(tokio::join!(has(&keyring, "new"), has(&keyring, "new")), (Ok(true), Ok(true)));
        assert_eq!(has(&keyring, "old").await, Ok(false));
        assert_eq!(script.lock().unwrap().fetches, 2);
    }

    #[tokio::test]
    async fn while_the_issuer_is_down_known_keys_serve_and_others_are_not_called_bad() {
        let (keyring, script) = keyring(Some("old"), ON_DEMAND);
        assert_eq!(has(&keyring, "old").await, Ok(true));
        script.lock().unwrap().key_id = None;
        assert_eq!(has(&keyring, "new").await, Err(AuthError::Unavailable));
        assert_eq!(has(&keyring, "old").await, Ok(true));
    }

    #[tokio::test]
    async fn a_withdrawn_key_goes_unprompted() {
        let (keyring, script) = keyring(Some("old"), Timing { refresh: SOON, ..ON_DEMAND });
        assert_eq!(has(&keyring, "old").await, Ok(true));
        script.lock().unwrap().key_id = Some("new");
        until(&keyring, "old", Ok(false)).await;
    }

    #[tokio::test]
    async fn keys_run_out_while_the_issuer_is_down_and_return_with_it() {
        let timing = Timing { refresh: SOON, retry: SOON, usable: SOON * 20, ..ON_DEMAND };
        let (keyring, script) = keyring(None, timing);
        for key_id in [None, Some("a"), None, Some("a")] {
            script.lock().unwrap().key_id = key_id;
            until(&keyring, "a", key_id.map(|_| true).ok_or(AuthError::Unavailable)).await;
        }
    }
}
