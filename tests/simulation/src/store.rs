//! One process's way to the store, with all that can go wrong on it.

use std::{ops::Range, sync::Arc, time::Duration};

use partywall_core::{
    access::{Mandate, Permit},
    ambient::Timestamp,
    async_trait,
    audit::Entry,
    conversation::{Lookup, Session, SessionKey},
    identity::{Groups, Principal, Scope},
    store::*,
    task::{Event, Holding, Position, Task, TaskId, TaskKey, TaskView},
    usage::{Allowance, Day, Reservation, Reserved, Spend},
};
use serde_json::Value;
use tokio::time::sleep;
use uuid::Uuid;

use crate::{process::Health, stage::Stage};

type Stored<T> = Result<T, StoreError>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Link {
    #[default]
    Sound,
    /// Some calls are slow, some fail, and some are applied and seem to fail.
    Flaky,
    Refused,
    /// Calls wait until it is mended.
    Silent,
}

pub(crate) struct FaultyStore {
    pub(crate) stage: Arc<Stage>,
    pub(crate) health: Arc<Health>,
    pub(crate) wakeups: Wakeups,
}

impl FaultyStore {
    fn strikes(&self, fault: &'static str) -> bool {
        let strikes = self.health.link() == Link::Flaky && self.stage.one_in(12);
        if strikes {
            self.stage.ledger().count(fault);
        }
        strikes
    }

    async fn travel(&self, loss: &'static str) -> Stored<()> {
        let is_slow = self.strikes("store calls delayed");
        sleep(self.stage.millis(if is_slow { 0..3000 } else { 0..8 })).await;
        while self.health.link() == Link::Silent {
            sleep(Duration::from_millis(100)).await;
        }
        if self.health.link() == Link::Refused || self.strikes(loss) { Err(away()) } else { Ok(()) }
    }

    async fn call<T>(
        &self,
        lost_answer: &'static str,
        call: impl Future<Output = Stored<T>>,
    ) -> Stored<T> {
        self.travel("store calls that failed").await?;
        let answer = call.await;
        self.travel(lost_answer).await.and(answer)
    }
}

fn away() -> StoreError {
    StoreError::Unavailable("simulated".into())
}

async fn commit(stage: &Stage, process: usize, write: &Write) -> Stored<bool> {
    let is_applied = stage.store.commit(write).await?;
    if is_applied {
        stage.ledger().committed(process, write);
    }
    Ok(is_applied)
}

/// Implements a port, with each of the listed methods passed on through [`FaultyStore::call`].
macro_rules! faulty {
    ($port:ident { $($own:tt)* } $($name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait]
        impl $port for FaultyStore {
            $($own)*
            $(async fn $name(&self, $($argument: $type),*) -> Stored<$answer> {
                self.call("store calls that failed", self.stage.store.$name($($argument),*)).await
            })*
        }
    };
}

faulty! {
    Store {
        fn wakeups(&self) -> &Wakeups {
            &self.wakeups
        }
    }
    ping() -> ();
}

faulty! {
    SessionStore {
        async fn commit(&self, write: &Write) -> Stored<bool> {
            let (stage, process) = (self.stage.clone(), self.health.process);
            if self.strikes("commits applied after they had failed") {
                let (write, delay) = (write.clone(), stage.millis(0..3000));
                self.stage.outside.spawn(async move {
                    sleep(delay).await;
                    commit(&stage, process, &write).await
                });
                return Err(away());
            }
            self.call("commits that lost their answer", commit(&stage, process, write)).await
        }

        async fn remember(
            &self,
            permit: &Permit,
            session: SessionKey,
            memo: &Value,
            holding: Option<Holding>,
        ) -> Stored<bool> {
            let remember = async {
                let is_stored = self.stage.store.remember(permit, session, memo, holding).await?;
                if is_stored {
                    let task = memo.as_str().unwrap().parse().unwrap();
                    self.stage.ledger().remembered(task, self.health.process);
                }
                Ok(is_stored)
            };
            self.call("store calls that failed", remember).await
        }
    }
    task(scope: &Scope, agent: &str, id: TaskId, since: Position) -> Option<TaskView>;
    repeated(scope: &Scope, fingerprint: Fingerprint) -> Option<TaskId>;
    tasks(scope: &Scope, agent: &str, query: &TaskQuery) -> TaskPage;
    open_session(permit: &Permit, session: &Session) -> bool;
    advance_session(permit: &Permit, session: &Session) -> bool;
    session(scope: &Scope, context_id: &str) -> Lookup;
    sessions(scope: &Scope, agent: &str, query: &SessionQuery) -> SessionPage;
    agents(scope: &Scope) -> Vec<String>;
    history(scope: &Scope, session: SessionKey, turns: Range<u64>, order: Order) -> Vec<(u64, Event)>;
    delete_session(permit: &Permit, session: &Session, entry: &Entry) -> bool;
}

faulty! {
    Upkeep {}
    renew(held: &[Holding], ttl: Duration) -> Vec<Option<u64>>;
    lapsed(skip: usize, limit: usize) -> Vec<Option<(Task, Duration)>>;
    revisions(tasks: &[TaskKey]) -> Vec<Option<u64>>;
    activity(of: &[(Principal, String)]) -> Vec<u64>;
    sweep_tasks() -> ();
    sweep_sessions(idle: Duration) -> ();
    suspensions() -> Vec<Suspension>;
    erase(person: &Principal, entry: &Entry) -> Erased;
}

faulty! {
    Deliveries {}
    claim_deliveries(except: &[Principal], limit: usize, term: Duration) -> Vec<(Delivery, Timestamp)>;
    release_delivery(delivery: &Delivery, claim: Timestamp, pause: Duration) -> ();
}

faulty! {
    Accounts {}
    reserve(reservation: &Reservation, allowance: Option<Allowance>, term: Duration) -> Reserved;
    extend_reservation(reservation: &Reservation, term: Duration) -> ();
    settle_reservation(person: &Principal, id: Uuid, spend: Spend) -> ();
    settle_lapsed_reservations() -> ();
    own_usage(scope: &Scope, days: Days) -> Vec<(String, Spend)>;
    sweep_records(usage_from: Day, audit_from: Timestamp) -> ();
    sight(person: &Principal, groups: Option<&Groups>) -> Sighting;
}

faulty! {
    Oversight {}
    work(mandate: &Mandate, id: Option<TaskId>, selection: &Selection) -> Vec<Work>;
    usage(mandate: &Mandate, by: Grouping, days: Days) -> Vec<(UsageKey, Spend)>;
    audit(mandate: &Mandate, selection: &Selection) -> Vec<Entry>;
    set_suspended(mandate: &Mandate, is_suspended: bool, entry: &Entry) -> ();
}
