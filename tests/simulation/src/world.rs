//! Steps the replicas and their callers in turn, and does things to the replicas.

use std::{mem, sync::Arc, time::Duration};

use partywall_core::lock::lock;

use crate::{
    caller,
    ledger::{Ledger, Rule},
    process::{Process, STEP, Stepped},
    script::USERS,
    stage::{LEASE, REPLICAS, Stage},
    store::Link,
    verdict,
};

const STORM: Duration = Duration::from_secs(40);
/// How long everything has to end in, once the faults have stopped.
const CALM: Duration = Duration::from_secs(200);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Terminate,
    Pause,
    Store(Link),
    Skew,
}

const FAULTS: [Fault; 9] = [
    Fault::Kill,
    Fault::Terminate,
    Fault::Terminate,
    Fault::Pause,
    Fault::Store(Link::Flaky),
    Fault::Store(Link::Flaky),
    Fault::Store(Link::Refused),
    Fault::Store(Link::Silent),
    Fault::Skew,
];

enum Replica {
    Up(Process),
    DownUntil(Duration),
}

struct World {
    stage: Arc<Stage>,
    replicas: [Replica; REPLICAS],
    processes: usize,
}

pub(crate) fn play(seed: u64) -> Ledger {
    let outside = Stepped::new(Duration::ZERO);
    let stage = Arc::new(Stage::new(seed, outside.runtime.handle().clone()));
    let callers = [USERS, USERS].concat().into_iter();
    let callers = Vec::from_iter(
        callers.map(|user| stage.outside.spawn(caller::converse(stage.clone(), user))),
    );
    USERS.into_iter().for_each(|user| _ = stage.outside.spawn(caller::snoop(stage.clone(), user)));
    let replicas = [(); REPLICAS].map(|()| Replica::DownUntil(Duration::ZERO));
    let mut world = World { stage: stage.clone(), replicas, processes: 0 };
    // Some seeds are gentle, so that long turns and clean handovers happen too.
    let steps_between_faults = [25, 50, 150][stage.below(3)];

    while stage.time.elapsed() < STORM + CALM && !stage.ledger().is_broken() {
        stage.time.advance(STEP);
        let now = stage.time.elapsed();
        if now >= STORM {
            stage.calm_down();
        } else if stage.one_in(steps_between_faults) {
            world.strike(now);
        }
        (0..REPLICAS).for_each(|replica| world.step(replica, now));
        outside.run_until(now);
        if now.subsec_nanos() == 0 && callers.iter().all(|caller| caller.is_finished()) {
            let stored = outside.runtime.block_on(verdict::stored(&stage));
            if stored.iter().all(|(id, view)| verdict::is_over(&stage.ledger().tasks[id], view)) {
                break;
            }
        }
    }
    let stored = outside.runtime.block_on(verdict::stored(&stage));
    let mut ledger = mem::replace(&mut *stage.ledger(), Ledger::new(stage.time.clone()));
    verdict::judge(&mut ledger, &stored);
    let all_answered = callers.iter().all(|caller| caller.is_finished());
    ledger.require(all_answered, Rule::EveryTurnEnds, "", format_args!("a caller still waits"));
    // They hold the stage, which holds them.
    *lock(&stage.replicas) = Default::default();
    ledger
}

impl World {
    fn strike(&mut self, now: Duration) {
        let Self { stage, replicas, .. } = self;
        let (index, fault) = (stage.below(REPLICAS), FAULTS[stage.below(FAULTS.len())]);
        let Replica::Up(process) = &mut replicas[index] else { return };
        let until = now + stage.millis(200..8000);
        stage.ledger().count("faults");
        stage.ledger().note(
            "",
            format_args!("process {}: {fault:?}, until {until:.2?}", process.health.process),
        );
        match fault {
            Fault::Kill => self.take_down(index, now),
            Fault::Terminate => process.terminate(),
            Fault::Pause => process.health.change(|faults| faults.paused_until = until),
            Fault::Store(link) => process.health.change(|faults| faults.link = (link, until)),
            Fault::Skew => process
                .health
                .change(|faults| faults.skew_micros = stage.below(10_000_000) as i64 - 5_000_000),
        }
    }

    fn step(&mut self, index: usize, now: Duration) {
        match &self.replicas[index] {
            Replica::DownUntil(until) if now >= *until => {
                self.processes += 1;
                let process = Process::start(&self.stage, self.processes);
                lock(&self.stage.replicas)[index] = Some(process.reach.clone());
                self.replicas[index] = Replica::Up(process);
            }
            Replica::DownUntil(_) => {}
            Replica::Up(process)
                if process.draining.as_ref().is_some_and(|it| it.is_finished()) =>
            {
                if process.health.well_since().is_none_or(|since| since + 4 * LEASE < now) {
                    self.require_nothing_held(process.health.process);
                }
                self.take_down(index, now);
            }
            Replica::Up(process) => process.step(now),
        }
    }

    fn take_down(&mut self, index: usize, now: Duration) {
        lock(&self.stage.replicas)[index] = None;
        self.replicas[index] = Replica::DownUntil(now + self.stage.millis(100..3000));
    }

    /// A process that stopped in good health leaves no turn to wait for its lease.
    fn require_nothing_held(&self, process: usize) {
        let mut ledger = self.stage.ledger();
        let kept = ledger
            .tasks
            .values()
            .find(|task| task.holding.is_some_and(|(_, holder)| holder == process));
        let marker = kept.map(|task| task.marker.clone());
        let how = format_args!("was still held when process {process} exited");
        ledger.require(
            marker.is_none(),
            Rule::TurnsAreHandedOver,
            &marker.unwrap_or_default(),
            how,
        );
    }
}
