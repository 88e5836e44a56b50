//! One life of one replica. It has a runtime of its own, so dropping it is a crash, and not stepping it
//! is a pause.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use partywall_a2a_http::{A2aDoor, Entrance, Pusher};
use partywall_core::{
    Signal,
    ambient::{Clock, Timestamp},
    lock::lock,
    sessions::{Sessions, Settings},
    store::Wakeups,
};
use tokio::{
    runtime::{self, Handle, Runtime},
    task::JoinHandle,
    time::{Instant, advance, sleep_until},
};

use crate::{
    agent::{Receiver, Scripted},
    script::{CODER, MODEL, gate},
    stage::{LEASE, Stage},
    store::{FaultyStore, Link},
};

pub(crate) const STEP: Duration = Duration::from_millis(20);
const DRAIN: Duration = Duration::from_secs(2);

/// A runtime whose clock moves only when it is stepped.
pub(crate) struct Stepped {
    pub(crate) runtime: Runtime,
    /// One moment, on its clock and on the stage's.
    start: (Instant, Duration),
}

impl Stepped {
    pub(crate) fn new(now: Duration) -> Self {
        let runtime = runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        Self { start: (runtime.block_on(async { Instant::now() }), now), runtime }
    }

    /// After a pause, all its timers fall due at once.
    pub(crate) fn run_until(&self, now: Duration) {
        let target = self.start.0 + (now - self.start.1);
        self.runtime.block_on(async {
            if let Some(missed) =
                (target - Instant::now()).checked_sub(STEP).filter(|it| !it.is_zero())
            {
                advance(missed).await;
            }
            sleep_until(target).await;
        });
    }
}

pub(crate) struct Process {
    pub(crate) reach: Reach,
    pub(crate) health: Arc<Health>,
    pub(crate) draining: Option<JoinHandle<()>>,
    sessions: Sessions,
    stepped: Stepped,
}

/// What others can reach of a process.
#[derive(Clone)]
pub(crate) struct Reach {
    pub(crate) runtime: Handle,
    pub(crate) door: Router,
    pub(crate) gone: Signal,
    wakeups: Wakeups,
}

/// What is wrong with a process, and until when.
pub(crate) struct Health {
    pub(crate) process: usize,
    stage: Arc<Stage>,
    faults: Mutex<Faults>,
}

#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) link: (Link, Duration),
    pub(crate) paused_until: Duration,
    pub(crate) skew_micros: i64,
    last_reading: i64,
}

impl Health {
    pub(crate) fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut lock(&self.faults));
    }

    pub(crate) fn link(&self) -> Link {
        let (link, until) = lock(&self.faults).link;
        if self.stage.time.elapsed() < until { link } else { Link::Sound }
    }

    pub(crate) fn awake_since(&self) -> Duration {
        lock(&self.faults).paused_until
    }

    /// When its last pause or trouble with the store ended, if it has had any.
    pub(crate) fn well_since(&self) -> Option<Duration> {
        let faults = lock(&self.faults);
        Some(faults.paused_until.max(faults.link.1)).filter(|since| !since.is_zero())
    }
}

/// Like the system's, it never goes back within a process.
impl Clock for Health {
    fn now(&self) -> Timestamp {
        let mut faults = lock(&self.faults);
        faults.last_reading =
            (faults.last_reading + 1).max(self.stage.time.now().as_micros() + faults.skew_micros);
        Timestamp::from_micros(faults.last_reading)
    }
}

impl Process {
    pub(crate) fn start(stage: &Arc<Stage>, process: usize) -> Self {
        let stepped = Stepped::new(stage.time.elapsed());
        let entered = stepped.runtime.enter();
        let health = Arc::new(Health { process, stage: stage.clone(), faults: Mutex::default() });
        let (wakeups, hints) = (Wakeups::default(), stage.clone());
        let relayed = wakeups.relayed(move |topic| {
            let replicas = lock(&hints.replicas);
            replicas
                .iter()
                .flatten()
                .filter(|_| !hints.one_in(5))
                .for_each(|it| it.wakeups.wake(topic));
        });
        let store = FaultyStore { stage: stage.clone(), health: health.clone(), wakeups: relayed };
        let agent =
            |resumes| Arc::new(Scripted { stage: stage.clone(), health: health.clone(), resumes });
        let mut settings = Settings::default();
        (settings.lease_ttl, settings.task_ttl) = (LEASE, None);
        let sessions = Sessions::builder(Arc::new(store))
            .settings(settings)
            .agent(MODEL, agent(true))
            .agent(CODER, agent(false))
            .notifier(Arc::new(Receiver(stage.clone())))
            .clock(health.clone())
            .ids(stage.clone())
            .start();
        // The pusher only judges URLs here. Nothing is ever posted.
        let door = A2aDoor::new(
            sessions.clone(),
            Entrance::new(gate()),
            "http://replica".parse().unwrap(),
        );
        let door = door.push(Arc::new(Pusher::new([]))).into_router();
        let reach =
            Reach { runtime: stepped.runtime.handle().clone(), door, gone: Signal::new(), wakeups };
        drop(entered);
        Self { reach, health, draining: None, sessions, stepped }
    }

    pub(crate) fn step(&self, now: Duration) {
        if now >= self.health.awake_since() {
            self.stepped.run_until(now);
        }
    }

    pub(crate) fn terminate(&mut self) {
        let sessions = self.sessions.clone();
        self.draining.get_or_insert_with(|| {
            self.reach.runtime.spawn(async move { sessions.drain(DRAIN).await })
        });
    }
}

/// A runtime drops its tasks in no fixed order, so callers are told first.
impl Drop for Process {
    fn drop(&mut self) {
        self.reach.gone.raise();
    }
}
