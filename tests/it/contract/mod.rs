//! What every store must do with sessions and tasks, asked of its port directly.

mod deadlines;
mod deliveries;
mod lists;
mod reach;
mod records;
mod totals;
mod writes;

use std::{sync::Arc, time::Duration};

use partywall_core::{
    access::{Action, Permit},
    agent::Output,
    ambient::{Clock, SystemClock},
    audit::Entry,
    content::{Message, Part},
    conversation::{Lookup, Session, SessionKey, Standing},
    identity::Scope,
    store::{Claim, Order, SessionStore, TaskQuery, Timer, Write},
    task::{Event, Position, State, Status, StopReason, Task, TaskId, TaskView},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{people::scope, stores::Storage};

const AGENT: &str = "echo";
const HOUR: Duration = Duration::from_secs(3600);
const LEASED: Timer = Timer::Lease(HOUR);
const EXPIRED: Timer = Timer::Expiry(Duration::ZERO);
const DONE: State = State::Completed(StopReason::Finished);

/// One scope's dealings with a store.
#[derive(Clone)]
struct Client {
    store: Arc<dyn SessionStore>,
    scope: Scope,
    clock: Arc<SystemClock>,
}

impl Client {
    async fn new(storage: &Storage, who: &str) -> Self {
        Self {
            store: storage.open().await.sessions(),
            scope: scope(who).await,
            clock: Arc::default(),
        }
    }

    async fn and(&self, who: &str) -> Self {
        Self { scope: scope(who).await, ..self.clone() }
    }

    /// For its own things. The cases use it on others' too, as a faulty service might.
    fn permit(&self) -> Permit {
        self.scope.permit(Action::Speak, self.scope.principal(), &[]).unwrap()
    }

    fn new_session(&self, context_id: &str) -> Session {
        let (key, owner) = (SessionKey(Uuid::new_v4()), self.scope.principal().clone());
        Session::new(key, context_id.into(), owner, AGENT.into(), self.clock.now())
    }

    fn status(&self, state: State) -> Event {
        Event::Status(Status::new(state, self.clock.now()))
    }

    /// The write that says `text` in the next turn of `session`, opening it if it has had none.
    fn saying(&self, session: Session, text: &str, state: State, timer: Timer) -> Write {
        let (me, now) = (self.scope.principal(), self.clock.now());
        let claim = if session.turns == 0 { Claim::Open } else { Claim::Advance };
        let message = Message::new("m", vec![Part::text(text)]);
        let session = session.next_turn(me, &message, now);
        let task = Task::new(
            TaskId(Uuid::new_v4()),
            me.clone(),
            &session,
            Status::new(State::Submitted, now),
        );
        let events = vec![Event::Message(message.into()), self.status(state)];
        let mut write = Write::new(&self.permit(), held_anew(&task), events, timer);
        write.claim = Some(claim(session));
        write
    }

    fn opening(&self, context_id: &str, timer: Timer) -> Write {
        self.saying(self.new_session(context_id), "hello", State::Working, timer)
    }

    fn appending(&self, task: &Task, text: &str, timer: Timer) -> Write {
        Write::new(
            &self.permit(),
            task.clone(),
            vec![Event::Output(Output::Text(text.into()))],
            timer,
        )
    }

    fn entering(&self, task: &Task, state: State, timer: Timer) -> Write {
        Write::new(&self.permit(), task.clone(), vec![self.status(state)], timer)
    }

    async fn applies(&self, write: &Write) -> bool {
        self.store.commit(write).await.unwrap()
    }

    async fn commit(&self, write: Write) -> Task {
        assert!(self.applies(&write).await, "not applied: {write:?}");
        write.task
    }

    fn entry(&self) -> Entry {
        Entry::erasure(self.scope.principal(), Uuid::new_v4(), self.clock.now())
    }

    async fn read(&self, task: &Task) -> Option<TaskView> {
        self.store.task(&self.scope, AGENT, task.id, Position::START).await.unwrap()
    }

    async fn lookup(&self, context_id: &str) -> Lookup {
        self.store.session(&self.scope, context_id).await.unwrap()
    }

    async fn standing(&self, context_id: &str) -> Standing {
        match self.lookup(context_id).await {
            Lookup::Reached(standing) => *standing,
            other => panic!("{context_id} is {other:?}"),
        }
    }

    async fn history(&self, task: &Task) -> Vec<(u64, Event)> {
        self.store.history(&self.scope, task.key.session, 0..100, Order::OldestFirst).await.unwrap()
    }
}

/// The first page of tasks, with their total.
fn counted(limit: usize) -> TaskQuery {
    let mut query = TaskQuery::first(limit);
    query.with_total = true;
    query
}

/// A task with one of the fields that only the core sets.
fn with(task: &Task, field: &str, value: Value) -> Task {
    let mut task = json!(task);
    task[field] = value;
    serde_json::from_value(task).unwrap()
}

fn held_anew(task: &Task) -> Task {
    with(task, "hold", json!({ "holder": Uuid::new_v4() }))
}
