//! What becomes of a turn that no process holds.

use std::time::Duration;

use crate::{
    output::{Output, Progress, ToolCall},
    task::{Decision, Event, Failure, Hold, State, Task, Wanted, Withdrawn},
};

/// A turn that has brought down this many processes is not given another.
const MAX_CRASHES: u32 = 3;

/// How long a turn waits for a process that has its agent, where this one does not.
const UNKNOWN_AGENTS_TIME: Duration = Duration::from_secs(3600);

const OUTCOME_LOST: &str = "This call was interrupted, and its outcome is unknown. It may have \
    taken effect, so do not repeat it unless you are asked to.";

/// What this process could do for a task's agent.
#[derive(Clone, Copy)]
pub(crate) struct Ability {
    /// Whether it can go on with a turn that has begun.
    pub(crate) resumes: bool,
    pub(crate) turn_timeout: Duration,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Recovery {
    End(State),
    /// Run it here, under this hold once that has a holder.
    TakeUp(Hold),
    /// Another process may be able to.
    Wait,
}

/// `unheld_for` is the time since its lease ran out. A parked approval's lease is its time to be answered.
pub(crate) fn recover(task: &Task, unheld_for: Duration, ability: Option<Ability>) -> Recovery {
    let interrupted = Recovery::End(State::Failed(Failure::interrupted()));
    if task.cancel_wanted || !task.status.state.needs_process() {
        return Recovery::End(State::Canceled);
    }
    let patience = ability.map_or(UNKNOWN_AGENTS_TIME, |it| it.turn_timeout);
    let Some(mut hold) = task.hold.clone().filter(|hold| hold.can_move && unheld_for <= patience)
    else {
        return interrupted;
    };
    let Some(Ability { resumes, .. }) = ability else { return Recovery::Wait };
    hold.crashes += u32::from(hold.holder.is_some() && task.status.state != State::Submitted);
    if can_go_on(task, resumes) && hold.crashes <= MAX_CRASHES {
        Recovery::TakeUp(hold)
    } else {
        interrupted
    }
}

/// Whether another process could go on with the turn as it stands. A mirror only reads the store.
pub(crate) fn can_go_on(task: &Task, agent_resumes: bool) -> bool {
    task.hold.as_ref().is_some_and(|hold| hold.can_move)
        && (agent_resumes || task.mirrors.is_some() || task.status.state == State::Submitted)
}

/// What to append to a turn that had begun, given its events. A call that may have been sent is given
/// its outcome here, so that no agent can take it for one that is still to be made.
pub(crate) fn going_on(task: &Task, events: &[Event]) -> Vec<Event> {
    if task.mirrors.is_some() {
        return vec![Event::Withdrawn(Withdrawn::All)];
    }
    let mut running = Vec::<&ToolCall>::new();
    for call in events.iter().filter_map(call) {
        running.retain(|earlier| earlier.id != call.id);
        running.extend((call.progress == Progress::Running).then_some(call));
    }
    let lost = |call: &ToolCall| {
        let (progress, result) = (Progress::Failed, Some(OUTCOME_LOST.into()));
        Event::Output(ToolCall { progress, result, ..call.clone() }.into())
    };
    [Event::Withdrawn(Withdrawn::Step)].into_iter().chain(running.into_iter().map(lost)).collect()
}

/// The turn's last answered approval, unless its call has been acted on since. One that its server
/// turned away unread is pending again.
pub(crate) fn unspent_answer(events: &[Event]) -> Option<(ToolCall, Decision)> {
    let (mut asked, mut answer, mut is_spent) = (None, None::<(&ToolCall, &Decision)>, false);
    for event in events {
        match (event, event.state(), call(event).zip(answer)) {
            (_, Some(State::AwaitingApproval(approval)), _) => {
                asked = (approval.wants == Wanted::Leave).then_some(&approval.call)
            }
            (Event::Decision(decision), ..) if asked.is_some() => {
                (answer, is_spent) = (asked.zip(Some(decision)), false)
            }
            (.., Some((now, (answered, _)))) if now.id == answered.id => is_spent = now != answered,
            _ => {}
        }
    }
    answer.filter(|_| !is_spent).map(|(call, decision)| (call.clone(), decision.clone()))
}

fn call(event: &Event) -> Option<&ToolCall> {
    if let Event::Output(Output::ToolCall(call)) = event { Some(call) } else { None }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::{
        ambient::Timestamp,
        conversation::{Session, SessionKey},
        principal::Principal,
        task::{Status, TaskId},
    };

    const HOUR: Duration = Duration::from_secs(3600);

    fn outcome(
        state: State,
        hold: Option<(bool, u32)>,
        resumes: Option<bool>,
        unheld_for: Duration,
    ) -> String {
        let (id, now, owner) = (Uuid::nil(), Timestamp::default(), Principal::local());
        let session = Session::new(SessionKey(id), "c".into(), owner.clone(), "a".into(), now);
        let mut task = Task::new(TaskId(id), owner, &session, Status::new(state, now));
        task.hold = hold.map(|(crashed, crashes)| Hold {
            holder: crashed.then_some(id),
            can_move: true,
            crashes,
            ..Hold::default()
        });
        match recover(
            &task,
            unheld_for,
            resumes.map(|resumes| Ability { resumes, turn_timeout: HOUR }),
        ) {
            Recovery::TakeUp(hold) => format!("taken up after {}", hold.crashes),
            Recovery::End(state) => state.stage().as_str().into(),
            Recovery::Wait => "waits".into(),
        }
    }

    #[test]
    fn a_turn_is_taken_up_while_it_can_go_on_and_has_not_been_through_too_much() {
        use State::{Submitted, Working};
        for (state, hold, resumes, unheld_for, expected) in [
            (Working, Some((true, 2)), Some(true), HOUR, "taken up after 3"),
            (Working, Some((true, 3)), Some(true), HOUR, "failed"),
            (Working, Some((false, 3)), Some(true), HOUR, "taken up after 3"),
            (Working, Some((false, 0)), Some(true), 2 * HOUR, "failed"),
            (Working, Some((false, 0)), Some(false), HOUR, "failed"),
            (Submitted, Some((true, 0)), Some(false), HOUR, "taken up after 0"),
            (Working, Some((true, 0)), None, HOUR, "waits"),
            (Working, Some((true, 0)), None, 2 * HOUR, "failed"),
            (Submitted, None, Some(true), HOUR, "failed"),
        ] {
            assert_eq!(outcome(state, hold, resumes, unheld_for), expected, "{hold:?} {resumes:?}");
        }
    }
}
