//! The work of a task that answers another's approval: pass the decision on, then repeat what that
//! task does until it settles.

use std::pin::Pin;

use super::{Accepted, Caller, Error, Feed, runs::Halt};
use crate::{
    BoxError,
    access::Action,
    agent::{Output, Stopped, Turn},
    store::StoreError,
    task::{Decision, Event, State, TaskId, Wanted},
};

/// Boxed, because answering may start a run in its turn.
pub(super) fn mirror(
    caller: Caller,
    original: TaskId,
    decision: Decision,
    turn: Turn,
) -> Pin<Box<dyn Future<Output = Result<Halt, BoxError>> + Send>> {
    Box::pin(async move {
        let repeated = async {
            let (past, mut feed) =
                answer(&caller, original, decision, turn.prompt.was_cut_short).await?;
            let mut past = past.into_iter();
            loop {
                let event = match past.next() {
                    None => feed.next().await?.map(|update| update.event),
                    event => event,
                };
                if let Some(halt) = repeat(event, &turn).transpose() {
                    return Ok(halt);
                }
            }
        };
        match repeated.await {
            Ok(halt) => Ok(halt?),
            Err(Error::Refused(failure)) => Ok(Halt::Settle(State::Failed(failure))),
            Err(Error::HandedOver(_) | Error::Store(StoreError::Unavailable(_))) => Ok(Halt::LetGo),
            Err(error) => Err(error.into()),
        }
    })
}

/// Passes the decision on, unless an earlier process did. Returns what has followed it, and what will.
async fn answer(
    caller: &Caller,
    original: TaskId,
    decision: Decision,
    was_cut_short: bool,
) -> Result<(Vec<Event>, Feed), Error> {
    if was_cut_short {
        let Accepted { view, feed, .. } =
            caller.follow(caller.whole(Action::Read, original).await?);
        let mut events = view.standing();
        if events.any(|event| matches!(event, Event::Decision(stored) if *stored == decision)) {
            return Ok((
                events.filter(|event| !matches!(event, Event::Withdrawn(_))).cloned().collect(),
                feed,
            ));
        }
    }
    let answering = caller.clone();
    Ok((
        Vec::new(),
        caller.detached(async move { answering.decide_now(original, decision).await }).await?,
    ))
}

fn repeat(event: Option<Event>, turn: &Turn) -> Result<Option<Halt>, Stopped> {
    Ok(match event {
        // They are counted where they were spent.
        Some(Event::Output(Output::Usage(_))) => None,
        Some(Event::Output(output)) => turn.emit(output).map(|()| None)?,
        Some(Event::Status(status)) if status.state.is_settled() => {
            let mut state = status.state;
            if let Some(Wanted::Connection(need)) = state.wants() {
                // That task goes on by itself, and nothing would set this one going with it.
                return turn.emit(Output::Thought(need.words())).map(|()| None);
            }
            if let State::AwaitingApproval(approval) = &mut state {
                approval.parked = true;
            }
            Some(Halt::Settle(state))
        }
        // Being taken up is what withdraws its own copy.
        Some(Event::Withdrawn(_)) => Some(Halt::LetGo),
        Some(_) => None,
        None => Some(Halt::Settle(State::Canceled)),
    })
}
