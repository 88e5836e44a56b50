//! Deliveries to hooks wait in the store, for whichever process can make them.

use partywall_core::{
    async_trait,
    sessions::{Notified, Notifier},
    task::{Hook, Stage},
};
use tokio::sync::mpsc;

use super::*;

on_every_store!(a_later_process_tells_each_state_that_an_earlier_one_could_not);

struct Receiver(mpsc::Sender<(Stage, String)>);

#[async_trait]
impl Notifier for Receiver {
    async fn notify(&self, view: TaskView, _: &Hook) -> Notified {
        self.0.try_send((view.state().stage(), view.reply().into_owned())).unwrap();
        Notified::Told
    }
}

async fn a_later_process_tells_each_state_that_an_earlier_one_could_not(storage: &Storage) {
    let first = Replica::start(storage).await;
    let alice = first.caller("alice").await;
    let accepted = send(&alice, "book it").await;
    let (id, turn) = (accepted.view.task.id, first.agent.turn().await);
    alice.set_hook(id, Hook::new("h", Default::default())).await.unwrap();
    turn.say("Which?").unwrap();
    turn.end(Ending::NeedsInput(Vec::new()));
    settled(accepted).await;
    alice.cancel(id).await.unwrap();
    first.sessions.drain(Default::default()).await;

    let (told, mut heard) = mpsc::channel(8);
    let second = Sessions::builder(storage.open().await.sessions());
    let second = second.notifier(Arc::new(Receiver(told))).start();
    for stage in [Stage::InputRequired, Stage::Canceled] {
        assert_eq!(soon(heard.recv()).await, Some((stage, "Which?".into())));
    }
    second.drain(Default::default()).await;
    assert!(heard.is_empty());
}
