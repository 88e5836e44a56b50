//! Checks that stand behind the ones that a door meets first, so that no story can reach them.
//! An embedder can, by handing the core's API an id or a session that is someone else's.

use std::{future::pending, sync::Arc};

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    content::{Message, Part},
    identity::{Credential, Gate, Name, Principal},
    sessions::{Caller, Sessions, Submission},
    task::State,
};

use crate::{soon, stage::Store};

struct Stall;

#[async_trait]
impl Agent for Stall {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        if turn.message().id == "stall" { pending().await } else { Ok(Ending::DONE) }
    }
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn backstops(store: Store) {
    let storage = store.create(Arc::default()).await;
    let sessions = Sessions::builder(storage.open().await.sessions());
    let sessions = sessions.agent("desk", Arc::new(Stall)).agent("lab", Arc::new(Stall)).start();
    let ann = caller(&sessions, "acme", "ann", "desk").await;
    let (neighbour, namesake) = (("acme", "anna"), ("acme2", "ann"));
    let message = |id| Submission::new(Message::new(id, vec![Part::text("hello")]));

    let task = ann.submit(message("stall")).await.unwrap().view.task;
    let session = ann.session(&task.context_id).await.unwrap();
    let reads = async |who: &Caller| who.transcript(&session).earliest().await.unwrap().is_some();
    // What is out of reach is passed over without an error.
    let finds_nothing = async |who: &Caller| who.cancel_all(&[task.id]).await.is_ok();
    assert!(reads(&ann).await);
    for (tenant, subject) in [neighbour, namesake] {
        let stranger = caller(&sessions, tenant, subject, "desk").await;
        assert!(!reads(&stranger).await, "A backstop is broken: {subject}@{tenant} read a session");
        assert!(finds_nothing(&stranger).await, "A backstop is broken: {subject} found a task");
    }
    let elsewhere = caller(&sessions, "acme", "ann", "lab").await;
    assert!(finds_nothing(&elsewhere).await, "A backstop is broken: another agent has the task");

    // A run that was told to stop would have ended by the time that a whole other turn has.
    soon(ann.submit(message("other")).await.unwrap().settled()).await.unwrap();
    let state = async || ann.task(task.id).await.unwrap().state().clone();
    assert_eq!(state().await, State::Working, "\nA backstop is broken: a stranger stopped a run");
    ann.cancel_all(&[task.id]).await.unwrap();
    assert_eq!(state().await, State::Canceled);

    let bot = Principal::local().with_actor("bot".parse::<Name>().unwrap());
    let gate = Gate::new(bot.clone()).allow_actors(bot.actor().cloned());
    let bot = sessions.caller(&gate.admit(Credential::default()).await.unwrap(), "desk").unwrap();
    let its = bot.submit(message("stall")).await.unwrap().view.task.id;
    gate.replace_actors([]);
    assert!(bot.task(its).await.is_err(), "\nA backstop is broken: a lapsed scope read a task");
    bot.cancel_all(&[its]).await.unwrap();
    storage.remove().await;
}

async fn caller(sessions: &Sessions, tenant: &str, subject: &str, agent: &str) -> Caller {
    let who = Principal::new(subject.parse().unwrap()).with_tenant(tenant.parse().ok());
    let scope = Gate::new(who).admit(Credential::default()).await.unwrap();
    sessions.caller(&scope, agent).unwrap()
}
