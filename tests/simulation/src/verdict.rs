//! Once all is quiet, holds what callers were told against what is stored, and both against the scripts.

use std::collections::{BTreeMap, BTreeSet};

use partywall_core::{
    identity::Credential,
    store::{SessionStore, TaskQuery},
    task::{Event, FailureCode, State, TaskId, TaskView},
};

use crate::{
    ledger::{Known, Ledger, Rule},
    script::{CODER, MODEL, USERS, gate},
    stage::Stage,
};

const CRASHES_SURVIVED: usize = 3;

pub(crate) async fn stored(stage: &Stage) -> BTreeMap<TaskId, TaskView> {
    let (mut all, mut query) = (BTreeMap::new(), TaskQuery::first(usize::MAX));
    query.with_logs = true;
    for (user, agent) in USERS.iter().flat_map(|user| [(user, MODEL), (user, CODER)]) {
        let scope = gate().admit(Credential::bearer(user)).await.unwrap();
        let page = stage.store.tasks(&scope, agent, &query).await.unwrap();
        all.extend(page.tasks.into_iter().map(|view| (view.task.id, view)));
    }
    all
}

/// Whether a task has ended, and its hook has been told so. A refusal has no hook.
pub(crate) fn is_over(known: &Known, view: &TaskView) -> bool {
    let is_owed =
        known.has_hook && view.task.revision > 1 && known.pushed.last() != Some(view.state());
    view.state().has_ended() && !is_owed
}

pub(crate) fn judge(ledger: &mut Ledger, stored: &BTreeMap<TaskId, TaskView>) {
    let mut have_run = BTreeSet::new();
    for (id, known) in std::mem::take(&mut ledger.tasks) {
        let marker = &known.marker;
        ledger.require(
            stored.contains_key(&id) || !known.is_acknowledged,
            Rule::NothingIsLost,
            marker,
            format_args!("is gone"),
        );
        let Some(view) = stored.get(&id) else { continue };
        let (state, script) = (view.state(), ledger.scripts[marker].clone());
        let name = state.stage().as_str();
        ledger.require(
            state.has_ended(),
            Rule::EveryTurnEnds,
            marker,
            format_args!("is still {name}"),
        );
        ledger.require(
            is_over(&known, view),
            Rule::LastStateIsPushed,
            marker,
            format_args!("pushed {:?}", known.pushed),
        );
        let endings = view.log.iter().filter_map(Event::state).filter(|it| it.has_ended()).count();
        let is_one =
            endings == 1 && known.heard.iter().all(|(heard, _)| heard.eq_ignore_ascii_case(name));
        ledger.require(
            is_one,
            Rule::OneEnding,
            marker,
            format_args!("is {name}, with {endings} endings"),
        );
        let is_first = known.is_mirror || !view.task.in_history || have_run.insert(marker.clone());
        ledger.require(is_first, Rule::NoCallTwice, marker, format_args!("ran as two tasks"));

        let (counted, has_cause) = match state {
            State::Completed(_) => ("tasks completed", true),
            State::Failed(failure) if failure.code == FailureCode::Interrupted => {
                let cannot_move = view.task.agent == CODER && view.task.in_history;
                ("tasks interrupted", cannot_move || known.crashes > CRASHES_SURVIVED)
            }
            State::Failed(failure) => ("messages refused", failure.code != FailureCode::RunFailed),
            _ => ("tasks cancelled", known.may_be_cancelled),
        };
        ledger.count(counted);
        // A mirror repeats another task's ending, which is judged there.
        ledger.require(
            has_cause || known.is_mirror,
            Rule::NothingIsLost,
            marker,
            format_args!("ended for no cause: {state:?}"),
        );
        if let State::Completed(_) = state {
            let whole =
                script.reply_from(if known.is_mirror { step_after_approval(view) } else { 0 });
            for reply in known.heard.iter().map(|(_, reply)| &**reply).chain([&*view.reply()]) {
                ledger.require(
                    reply == whole,
                    Rule::WholeReply,
                    marker,
                    format_args!("said {reply:?}, and not {whole:?}"),
                );
            }
        }
    }
}

/// A mirror's message is named after the call that it answers.
fn step_after_approval(mirror: &TaskView) -> usize {
    let Event::Message(answer) = &mirror.log[0] else {
        unreachable!("a log opens with its message")
    };
    answer.id.split(['>', '@']).nth(1).unwrap().parse::<usize>().unwrap() + 1
}
