//! Leases, expiry and sweeps. A deadline of zero has passed as soon as it is written.

use partywall_core::{
    ambient::Timestamp,
    store::{Fingerprint, Guard},
};
use tokio::time::sleep;

use super::*;

on_every_store!(
    a_lease_that_has_run_out_fences_its_holder,
    only_the_holder_of_a_lease_renews_it_or_remembers,
    renewing_keeps_a_lease_past_its_first_term,
    an_expired_task_is_gone_before_any_sweep,
    a_sweep_keeps_the_history_of_turns_that_ran,
    only_idle_sessions_are_swept,
);

const LAPSED: Timer = Timer::Lease(Duration::ZERO);

impl Client {
    async fn renew(&self, tasks: &[&Task]) -> Vec<Option<u64>> {
        let held = Vec::from_iter(tasks.iter().map(|task| task.holding().unwrap()));
        self.store.renew(&held, HOUR).await.unwrap()
    }

    async fn lapsed(&self, skip: usize) -> Vec<TaskId> {
        self.store
            .lapsed(skip, 9)
            .await
            .unwrap()
            .iter()
            .flatten()
            .map(|(task, _)| task.id)
            .collect()
    }
}

async fn only_the_holder_of_a_lease_renews_it_or_remembers(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let remembers = async |task: &Task, memo: u8| {
        alice
            .store
            .remember(&alice.permit(), task.key.session, &json!(memo), task.holding())
            .await
            .unwrap()
    };
    let lost = alice.commit(alice.opening("c", LAPSED)).await;
    assert!(!remembers(&lost, 1).await);
    sleep(Duration::from_millis(20)).await;
    let later = alice.commit(alice.opening("later", LAPSED)).await;
    assert_eq!(
        [alice.lapsed(0).await, alice.lapsed(1).await],
        [vec![lost.id, later.id], vec![later.id]]
    );
    assert!(
        alice.store.lapsed(0, 1).await.unwrap()[0].as_ref().unwrap().1 >= Duration::from_millis(15)
    );

    let taken =
        alice.commit(alice.appending(&held_anew(&lost), "on", LEASED).guarded(Guard::Lapsed)).await;
    assert_eq!(alice.renew(&[&lost, &taken]).await, [None, Some(2)]);
    assert!(remembers(&taken, 2).await && !remembers(&lost, 3).await);
    assert_eq!(alice.standing("c").await.memo, Some(json!(2)));
}

async fn a_lease_that_has_run_out_fences_its_holder(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let held = alice.commit(alice.opening("held", LEASED)).await;
    let lost = alice.commit(alice.opening("lost", LAPSED)).await;
    let lost = alice.commit(alice.appending(&lost, "the timer runs on", Timer::Keep)).await;

    assert_eq!(alice.renew(&[&lost, &held]).await, [None, Some(1)]);
    assert_eq!(alice.lapsed(0).await, [lost.id]);
    let end = async |task, guard| {
        alice.applies(&alice.entering(task, DONE, Timer::Never).guarded(guard)).await
    };
    assert!(!end(&lost, Guard::Leased).await && !end(&held, Guard::Lapsed).await);
    assert!(end(&lost, Guard::Lapsed).await && end(&held, Guard::Leased).await);

    assert_eq!(alice.lapsed(0).await, []);
    assert_eq!(alice.renew(&[&held]).await, [None]);
}

async fn renewing_keeps_a_lease_past_its_first_term(storage: &Storage) {
    let term = Duration::from_secs(3);
    let alice = Client::new(storage, "alice").await;
    let renewed = alice.commit(alice.opening("renewed", Timer::Lease(term))).await;
    assert_eq!(alice.renew(&[&renewed]).await, [Some(1)]);
    let neglected = alice.commit(alice.opening("neglected", Timer::Lease(term))).await;
    sleep(term + Duration::from_millis(10)).await;
    assert_eq!(alice.lapsed(0).await, [neglected.id]);
}

async fn an_expired_task_is_gone_before_any_sweep(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let printed = |context_id, timer| {
        let mut write = alice.opening(context_id, timer);
        write.fingerprint = Some(Fingerprint([1; 32]));
        write
    };
    let kept = alice.commit(alice.opening("kept", Timer::Expiry(HOUR))).await;
    let expired = alice.commit(printed("expired", EXPIRED)).await;

    assert_eq!(alice.read(&expired).await, None);
    assert_eq!(alice.store.repeated(&alice.scope, Fingerprint([1; 32])).await.unwrap(), None);
    assert!(!alice.applies(&alice.entering(&expired, State::Working, LEASED)).await);
    let page = alice.store.tasks(&alice.scope, AGENT, &counted(9)).await.unwrap();
    assert_eq!((page.total, &page.tasks[0].task), (Some(1), &kept));

    let again = alice.commit(printed("again", LEASED)).await;
    assert_eq!(
        alice.store.repeated(&alice.scope, Fingerprint([1; 32])).await.unwrap(),
        Some(again.id)
    );
}

async fn a_sweep_keeps_the_history_of_turns_that_ran(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let ran = alice.commit(alice.opening("c", EXPIRED)).await;
    let session = async || alice.standing("c").await.session;
    alice.commit(alice.saying(session().await, "withdrawn", State::Canceled, EXPIRED)).await;
    let kept =
        alice.commit(alice.saying(session().await, "kept", State::Canceled, Timer::Never)).await;

    alice.store.sweep_tasks().await.unwrap();
    let turns = Vec::from_iter(alice.history(&ran).await.into_iter().map(|(turn, _)| turn));
    assert_eq!(turns, [1, 1, 3, 3]);
    assert!(alice.read(&kept).await.is_some());
}

async fn only_idle_sessions_are_swept(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let long_ago = Timestamp::from_micros(0);
    for (context_id, timer, ended_long_ago) in
        [("idle", Timer::Never, true), ("busy", LEASED, true), ("just-ended", Timer::Never, false)]
    {
        let mut write = alice.opening(context_id, timer);
        let Some(Claim::Open(session)) = &mut write.claim else { unreachable!() };
        session.active_at = long_ago;
        write.task.status.at = if ended_long_ago { long_ago } else { alice.clock.now() };
        alice.commit(write).await;
    }
    assert!(alice.store.open_session(&alice.permit(), &alice.new_session("new")).await.unwrap());

    alice.store.sweep_sessions(HOUR).await.unwrap();
    for context_id in ["idle", "busy", "just-ended", "new"] {
        assert_eq!(
            alice.lookup(context_id).await == Lookup::Free,
            context_id == "idle",
            "{context_id}"
        );
    }
}
