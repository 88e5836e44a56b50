//! The service for sessions and tasks, as two replicas on each store.

mod approvals;
mod calls;
mod continuity;
mod endings;
mod following;
mod governance;
mod hooks;
mod queue;

use std::sync::Arc;

use partywall_core::{
    agent::{Ending, Output, Profile},
    content::{Message, Part},
    sessions::{Accepted, Caller, Error, Feed, Sessions, Settings, Submission},
    task::{Event, FailureCode, State, StopReason, TaskId, TaskView},
};
use uuid::Uuid;

use crate::support::{eventually, people::scope, puppet::Puppet, soon, stores::Storage};

const DONE: State = State::Completed(StopReason::Finished);

/// One process's service, with an agent that the test plays.
struct Replica {
    sessions: Sessions,
    agent: Arc<Puppet>,
}

impl Replica {
    async fn start(storage: &Storage) -> Self {
        Self::tuned(storage, |_, _| ()).await
    }

    async fn tuned(storage: &Storage, tune: impl FnOnce(&mut Settings, &mut Profile)) -> Self {
        let (mut settings, mut profile, agent) =
            (Settings::default(), "puppet".into(), Puppet::new());
        tune(&mut settings, &mut profile);
        let builder = Sessions::builder(storage.open().await.sessions()).settings(settings);
        Self { sessions: builder.agent(profile, agent.clone()).start(), agent }
    }

    async fn caller(&self, who: &str) -> Caller {
        self.sessions.caller(&scope(who).await, "puppet").unwrap()
    }
}

/// A message in the context `c`.
fn saying(text: &str) -> Submission {
    let message = Message::new(Uuid::new_v4(), vec![Part::text(text)]);
    Submission::new(message).in_context(Some("c".into()))
}

async fn send(caller: &Caller, text: &str) -> Accepted {
    caller.submit(saying(text)).await.unwrap()
}

async fn settled(accepted: Accepted) -> TaskView {
    soon(accepted.settled()).await.unwrap()
}

async fn state(caller: &Caller, id: TaskId) -> State {
    caller.task(id).await.unwrap().state().clone()
}

fn failure(view: &TaskView) -> FailureCode {
    match view.state() {
        State::Failed(failure) => failure.code,
        other => panic!("not failed: {other:?}"),
    }
}

/// The text that a feed gives until it ends, and the ending.
async fn rest(mut feed: Feed) -> (String, State) {
    let (mut text, mut last) = (String::new(), None);
    while let Some(update) = soon(feed.next()).await.unwrap() {
        match update.event {
            Event::Output(Output::Text(chunk)) => text += &chunk,
            Event::Status(status) => last = Some(status.state),
            _ => {}
        }
    }
    (text, last.expect("no ending"))
}
