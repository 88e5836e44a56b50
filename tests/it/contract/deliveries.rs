//! What hooks are owed.

use partywall_core::{ambient::Timestamp, identity::Principal, store::Delivery, task::Hook};

use super::*;
use crate::support::people::principal;

on_every_store!(
    one_delivery_waits_for_each_hook_until_all_is_told,
    a_claim_that_has_run_out_is_fenced,
    deliveries_go_with_their_session,
);

impl Client {
    /// A task that owes its one hook a change of state.
    async fn owing(&self, context_id: &str) -> Task {
        let task = self.commit(self.opening(context_id, LEASED)).await;
        let task = with(&task, "hooks", json!([Hook::new("h", Default::default())]));
        self.commit(self.entering(&task, State::Working, LEASED)).await
    }

    async fn claim(&self, except: &[Principal], term: Duration) -> Vec<(Delivery, Timestamp)> {
        self.store.claim_deliveries(except, 9, term).await.unwrap()
    }
}

async fn one_delivery_waits_for_each_hook_until_all_is_told(storage: &Storage) {
    let alice = Client::new(storage, "concierge for alice").await;
    let task = alice.owing("c").await;
    assert_eq!(alice.claim(&[principal("alice")], HOUR).await, []);
    let [(mut delivery, claim)] = alice.claim(&[principal("bob")], HOUR).await.try_into().unwrap();

    let ended = alice.commit(alice.entering(&task, DONE, Timer::Never)).await;
    assert_eq!(alice.claim(&[], HOUR).await, [], "it is still claimed");
    delivery.told = task.log_end;
    alice.store.release_delivery(&delivery, claim, Duration::ZERO).await.unwrap();
    let [(mut again, claim)] = alice.claim(&[], Duration::ZERO).await.try_into().unwrap();
    assert_eq!(again, delivery);

    again.told = ended.log_end;
    alice.store.release_delivery(&again, claim, Duration::ZERO).await.unwrap();
    assert_eq!(alice.claim(&[], HOUR).await, []);
}

async fn a_claim_that_has_run_out_is_fenced(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let task = alice.owing("c").await;
    let [(mut late, lapsed)] = alice.claim(&[], Duration::ZERO).await.try_into().unwrap();
    let [(current, claim)] = alice.claim(&[], HOUR).await.try_into().unwrap();
    late.told = task.log_end;
    alice.store.release_delivery(&late, lapsed, Duration::ZERO).await.unwrap();
    alice.store.release_delivery(&current, claim, Duration::ZERO).await.unwrap();
    assert_eq!(alice.claim(&[], HOUR).await[0].0, current);
}

async fn deliveries_go_with_their_session(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let (_, kept) = (alice.owing("deleted").await, alice.owing("kept").await);
    let deleted = alice.standing("deleted").await.session;
    assert!(alice.store.delete_session(&alice.permit(), &deleted, &alice.entry()).await.unwrap());
    assert_eq!(Vec::from_iter(alice.claim(&[], HOUR).await.iter().map(|it| it.0.key)), [kept.key]);
}
