//! Reservations, retention and secrets.

use partywall_core::{
    ambient::Timestamp,
    store::{Days, Secret, Secrets},
    usage::{Account, Day, Reservation, Reserved, Spend},
};

use super::*;
use crate::support::{people::principal, stores::Opened};

on_every_store!(
    a_reservation_counts_once,
    old_usage_is_swept,
    connections_are_listed_within_reach_and_secrets_in_order,
    a_secret_is_renewed_by_one_at_a_time
);

fn tokens(input_tokens: u64) -> Spend {
    Spend { input_tokens, ..Spend::default() }
}

impl Client {
    async fn reserving(&self, day: i64, estimate: u64, term: Duration) -> Reservation {
        let (person, groups) = (self.scope.principal().clone(), Default::default());
        let account = Account { person, day: Day(day), agent: AGENT.into(), groups };
        let reservation = Reservation {
            id: Uuid::new_v4(),
            account,
            estimate: tokens(estimate),
            held: tokens(estimate),
        };
        for _ in 0..2 {
            assert_eq!(
                self.store.reserve(&reservation, None, term).await.unwrap(),
                Reserved::Granted
            );
        }
        reservation
    }

    async fn settle(&self, reservation: &Reservation, spent: u64) {
        self.store
            .settle_reservation(self.scope.principal(), reservation.id, tokens(spent))
            .await
            .unwrap();
    }

    async fn used(&self, days: Days) -> u64 {
        self.store
            .own_usage(&self.scope, days)
            .await
            .unwrap()
            .iter()
            .map(|(_, it)| it.input_tokens)
            .sum()
    }
}

async fn a_reservation_counts_once(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    let (settled, mut lost) =
        (alice.reserving(1, 7000, HOUR).await, alice.reserving(1, 5000, HOUR).await);
    let _live = alice.reserving(1, 9000, HOUR).await;
    lost.estimate = tokens(20);
    alice.store.extend_reservation(&lost, Duration::ZERO).await.unwrap();
    for _ in 0..2 {
        alice.settle(&settled, 1).await;
        alice.store.settle_lapsed_reservations().await.unwrap();
        alice.settle(&lost, 300).await;
    }
    assert_eq!(
        [alice.used(Days::default()).await, alice.and("alic").await.used(Days::default()).await],
        [21, 0]
    );
}

async fn old_usage_is_swept(storage: &Storage) {
    let alice = Client::new(storage, "alice").await;
    for (day, spent) in [(1, 1), (2, 20), (3, 300)] {
        alice.settle(&alice.reserving(day, 0, HOUR).await, spent).await;
    }
    assert_eq!(alice.used(Days { from: Some(Day(2)), to: Some(Day(2)) }).await, 20);
    alice.store.sweep_records(Day(2), Timestamp::default()).await.unwrap();
    assert_eq!(alice.used(Days::default()).await, 320);
}

async fn secrets(storage: &Storage) -> Arc<dyn Secrets> {
    match storage.open().await {
        Opened::Memory(store) => store,
        Opened::Sql(store) => store,
    }
}

async fn connections_are_listed_within_reach_and_secrets_in_order(storage: &Storage) {
    let store = secrets(storage).await;
    let all = [
        ("alice", None),
        ("bot for alice", Some("its")),
        ("alic", Some("his")),
        ("alice", Some("hers")),
    ];
    for (key, (who, name)) in (1..).zip(all) {
        let (key, connection) = (Uuid::from_u128(key), name.map(Into::into));
        store
            .put_secret(
                &Secret { key, owner: principal(who), connection, sealed: "x".into() },
                HOUR,
                None,
            )
            .await
            .unwrap();
    }
    for (who, expected) in
        [("alice", &["hers", "its"][..]), ("bot for alice", &["its"]), ("bob", &[])]
    {
        let mut listed = store.connections(&Client::new(storage, who).await.scope).await.unwrap();
        listed.sort();
        assert_eq!(Vec::from_iter(listed.iter().map(|id| &id.name)), expected);
    }
    let page = store.secrets_after(Uuid::from_u128(1), 2).await.unwrap();
    assert_eq!(Vec::from_iter(page.iter().map(|secret| secret.key.as_u128())), [2, 3]);
}

async fn a_secret_is_renewed_by_one_at_a_time(storage: &Storage) {
    let store = secrets(storage).await;
    let secret = |who| Secret {
        key: Uuid::new_v4(),
        owner: principal(who),
        connection: None,
        sealed: "first".into(),
    };
    let (hers, his, expired) = (secret("bot for alice"), secret("bob"), secret("bob"));
    for (secret, life) in [(&hers, HOUR), (&his, HOUR), (&expired, Duration::ZERO)] {
        store.put_secret(secret, life, None).await.unwrap();
    }
    let claims = async |secret| store.claim_secret(secret, HOUR).await.unwrap();
    assert!(claims(&hers).await && !claims(&hers).await);
    store.replace_secret(&hers, "second", Some(HOUR)).await.unwrap();
    store.replace_secret(&hers, "late", Some(HOUR)).await.unwrap();
    let renewed = store.secret(hers.key).await.unwrap().unwrap();
    assert!(renewed.sealed == "second" && !claims(&hers).await && claims(&renewed).await);

    let alice = Client::new(storage, "alice").await;
    alice.store.erase(&principal("alice"), &alice.entry()).await.unwrap();
    store.replace_secret(&renewed, "back", Some(HOUR)).await.unwrap();
    for (secret, is_kept) in [(&hers, false), (&his, true), (&expired, false)] {
        assert_eq!(store.secret(secret.key).await.unwrap().is_some(), is_kept, "{secret:?}");
    }
}
