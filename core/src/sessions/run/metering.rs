//! Reserving and settling what a turn's requests use.
//!
//! Each charge has a task of its own, so that it is settled even if its turn is cancelled or deleted.
//! If its process dies, its reservation runs out and counts at its estimate.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tracing::Instrument;

use crate::{
    BoxError, Incident, Signal,
    agent::{
        Agent, Charge, Ending, Stopped, Turn, Usage,
        charge::{Meter, Reading},
        tokens_in,
    },
    ambient::digest,
    sessions::{
        Caller, TICK,
        runs::{Halt, RunHandle, failed},
    },
    store::{StoreError, Topic},
    task::{Failure, State},
    usage::{Account, Allowance, Day, Reservation, Reserved, Spend},
};

/// What is held for the rest of a reply, whose length nobody knows. Few are longer, even with reasoning.
/// Too much only has a subject's requests take turns near the end of her budget.
const REPLY_TOKENS: u64 = 16_000;

const RETRY: Duration = Duration::from_millis(250);

pub(super) struct TurnMeter {
    pub(super) caller: Caller,
    pub(super) run: Arc<RunHandle>,
}

struct Metering {
    caller: Caller,
    run: Arc<RunHandle>,
    reservation: Reservation,
    allowance: Option<Allowance>,
    reading: Reading,
}

/// Runs a turn, as one charge unless its agent makes its own. That one holds nothing back: it may wait
/// for hours, and for another of her own turns.
pub(super) async fn run(agent: &dyn Agent, mut turn: Box<Turn>) -> Result<Ending, BoxError> {
    if agent.reserves() {
        return agent.run(*turn).await;
    }
    let said = if turn.resumption().is_some() { 0 } else { turn.message().text().len() };
    let charge = turn.reserve(tokens_in(said)).await?;
    turn.reading = Some(charge.reading.clone());
    let ending = agent.run(*turn).await;
    charge.settle(matches!(ending, Ok(Ending::Done(_)))).await;
    ending
}

#[async_trait]
impl Meter for TurnMeter {
    async fn reserve(&self, input_tokens: u64) -> Result<Charge, Stopped> {
        if self.run.stopped.is_raised() {
            return Err(Stopped);
        }
        let metering = Metering::new(self.caller.clone(), self.run.clone(), input_tokens);
        let ((open, closed), (grant, granted)) = (oneshot::channel(), oneshot::channel());
        let charge = Charge { reading: metering.reading.clone(), open, settled: Signal::new() };
        // With no budget there is nothing to wait for, so the request and its reservation go together.
        let grant = metering.allowance.is_some().then_some(grant);
        let (must_wait, settled) = (grant.is_some(), charge.settled.clone());
        let work = async move {
            metering.follow(grant, closed).await;
            settled.raise();
        };
        self.caller.shared.work.spawn(Box::pin(work).in_current_span());
        if must_wait {
            granted.await.map_err(|_| Stopped)?;
        }
        Ok(charge)
    }
}

impl Metering {
    fn new(caller: Caller, run: Arc<RunHandle>, input_tokens: u64) -> Self {
        let (shared, who, groups) =
            (&caller.shared, caller.principal(), caller.scope.known_groups());
        let day = Day::of(shared.clock.now());
        let governance = shared.governance();
        let budget = governance.budgets.iter().find(|budget| budget.who.includes(who, groups));
        let reservation = Reservation {
            id: shared.ids.next(),
            account: Account {
                person: who.person(),
                day,
                agent: caller.agent().into(),
                groups: groups.clone(),
            },
            estimate: Spend::default(),
            held: Spend::default(),
        };
        let allowance = budget.map(|budget| budget.on(day));
        let mut metering =
            Self { caller, run, reservation, allowance, reading: Reading::new(input_tokens) };
        metering.estimate();
        metering
    }

    fn estimate(&mut self) {
        let (price, so_far) = (self.caller.profile().price, self.reading.usage());
        self.reservation.estimate = price.of(so_far);
        if self.caller.served.agent.reserves() {
            self.reservation.held = price.of(so_far.plus(Usage::new(0, REPLY_TOKENS)));
        }
    }

    async fn follow(
        mut self,
        grant: Option<oneshot::Sender<()>>,
        mut closed: oneshot::Receiver<()>,
    ) {
        let was_sent = match (self.wait_for_room().await, grant) {
            (Ok(Reserved::Granted), grant) => grant.is_none_or(|grant| grant.send(()).is_ok()),
            (Ok(_), _grant) => {
                let renews = self.allowance.map_or(self.reservation.account.day, |it| it.renews);
                return self.run.stop(Halt::Settle(State::Failed(Failure::over_budget(renews))));
            }
            (Err(error), Some(_grant)) => return self.run.stop(failed(error.into())),
            (Err(error), None) => {
                Incident::report("a request is not counted", &error);
                return;
            }
        };
        let (store, term) = (self.caller.shared.store.clone(), self.term());
        while was_sent && timeout(term / 3, &mut closed).await.is_err() {
            self.estimate();
            let _ = store.extend_reservation(&self.reservation, term).await;
        }
        let spend = if was_sent {
            self.caller.profile().price.of(self.reading.usage())
        } else {
            Spend::default()
        };
        let Reservation { id, account, .. } = &self.reservation;
        match self.patiently(|| store.settle_reservation(&account.person, *id, spend)).await {
            Ok(()) if self.allowance.is_some() => store.wakeups().announce(self.topic()),
            Ok(()) => {}
            Err(error) => _ = Incident::report("a request will count at its estimate", &error),
        }
    }

    /// It gives [`Reserved::NotYet`] only once the turn has been stopped.
    async fn wait_for_room(&self) -> Result<Reserved, StoreError> {
        let store = &self.caller.shared.store;
        let settlements = self.allowance.map(|_| store.wakeups().watch(self.topic()));
        loop {
            let reserve = || store.reserve(&self.reservation, self.allowance, self.term());
            match (self.patiently(reserve).await?, &settlements) {
                (Reserved::NotYet, Some(settlements)) => tokio::select! {
                    biased;
                    () = self.run.stopped.raised() => return Ok(Reserved::NotYet),
                    _ = timeout(TICK, settlements.woken()) => {}
                },
                (verdict, _) => return Ok(verdict),
            }
        }
    }

    /// Waits out a store that is away for as long as the turn's own writes do.
    async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            match call().await {
                Err(StoreError::Unavailable(_)) if Instant::now() < self.run.lease().sure_until => {
                    sleep(RETRY).await
                }
                outcome => return outcome,
            }
        }
    }

    fn term(&self) -> Duration {
        self.caller.shared.settings.lease_ttl.saturating_mul(2)
    }

    fn topic(&self) -> Topic {
        digest(&format!("budget of {}", self.reservation.account.person.key()))
    }
}
