//! Taking up, or ending, the turns that no process holds.

use std::{sync::Arc, time::Duration};

use super::{Caller, Error, Shared, run::Launch};
use crate::{
    access::Permit,
    agent::{Answer, Passing, Resumption, turn::Prompt},
    conversation::Exchange,
    rules::recovery::{self, Ability, Recovery},
    store::{Guard, Order, StoreError, Timer, Write},
    task::{Event, Hold, State, Task},
};

const AT_ONCE: usize = 32;

pub(super) async fn recover(shared: Arc<Shared>) -> Result<(), StoreError> {
    let mut passed_over = 0;
    while let Ok(_admitted) = shared.admit() {
        let lapsed = shared.store.lapsed(passed_over, AT_ONCE).await?;
        let more = lapsed.len() == AT_ONCE;
        passed_over += lapsed.iter().filter(|it| it.is_none()).count();
        // Together, so that a store can give them one commit.
        let begin =
            |(task, unheld_for)| shared.work.spawn(recover_one(shared.clone(), task, unheld_for));
        for recovering in Vec::from_iter(lapsed.into_iter().flatten().map(begin)) {
            match recovering.await.map_err(|panic| StoreError::Failed(panic.into()))? {
                Ok(is_dealt_with) => passed_over += usize::from(!is_dealt_with),
                Err(Error::Store(away @ StoreError::Unavailable(_))) => return Err(away),
                // Such as a turn that a later release stored. It must not hold up the others.
                Err(error) => {
                    tracing::debug!(%error, "a turn cannot be taken up here");
                    passed_over += 1;
                }
            }
        }
        if !more {
            break;
        }
    }
    Ok(())
}

async fn recover_one(shared: Arc<Shared>, task: Task, unheld_for: Duration) -> Result<bool, Error> {
    let (permit, served) =
        (shared.permit_as_last_seen(&task).await?, shared.agents.get(&task.agent));
    let ability = served.as_ref().filter(|_| shared.settings.shares_turns);
    let ability =
        ability.map(|it| Ability { resumes: it.resumes(), turn_timeout: it.profile.turn_timeout });
    let runner = served.map(|served| Caller {
        shared: shared.clone(),
        served,
        scope: permit.scope().clone(),
    });
    match (recovery::recover(&task, unheld_for, ability), runner) {
        (Recovery::TakeUp(hold), Some(runner)) => runner.take_up(&permit, task, hold).await,
        (Recovery::End(state), runner) => {
            let (was_working, stage) =
                (task.status.state == State::Working, state.stage().as_str());
            let write = shared.entering(&permit, task, Vec::new(), state).guarded(Guard::Lapsed);
            let is_ended = shared.commit(&write, None).await?;
            if is_ended {
                tracing::warn!(task = %write.task.id, stage, "ended a task whose lease ran out");
            }
            if let Some(runner) = runner.filter(|_| is_ended && was_working) {
                shared.work.spawn(async move { runner.withdraw(&write.task).await });
            }
            Ok(is_ended)
        }
        _ => Ok(false),
    }
}

impl Caller {
    async fn take_up(&self, permit: &Permit, mut task: Task, hold: Hold) -> Result<bool, Error> {
        let (mut events, state) = (self.events_of_turn(&task).await?, task.status.state.clone());
        let (has_begun, crashes) = (state != State::Submitted, hold.crashes);
        let appended = if has_begun { recovery::going_on(&task, &events) } else { Vec::new() };
        events.extend(appended.iter().cloned());
        let prompt = Prompt { was_cut_short: has_begun, ..self.prompt_from(&task, events).await? };

        task.hold = Some(hold);
        let write = match state {
            // Its agent will ask again.
            State::AwaitingApproval(_) => {
                self.shared.entering(permit, task, appended, State::Working)
            }
            _ => Write::new(permit, task, appended, Timer::Lease(self.shared.settings.lease_ttl)),
        };
        let (id, launch) = (write.task.id, Launch::taking_up(self, write.task.key.session));
        let is_taken =
            launch.commit(write.guarded(Guard::Lapsed), Vec::new(), prompt).await?.is_some();
        if is_taken {
            tracing::info!(task = %id, crashes, "took up a turn");
        }
        Ok(is_taken)
    }

    pub(super) async fn events_of_turn(&self, task: &Task) -> Result<Vec<Event>, Error> {
        let turn = task.turn..task.turn + 1;
        let events =
            self.shared.store.history(&self.scope, task.key.session, turn, Order::OldestFirst);
        Ok(events.await?.into_iter().map(|(_, event)| event).collect())
    }

    /// What a turn goes on from, when nothing of it is left in any process.
    pub(super) async fn prompt_from(
        &self,
        task: &Task,
        events: Vec<Event>,
    ) -> Result<Prompt, Error> {
        let standing = self.standing_of(&task.context_id, task.key.session).await?;
        let (mut message, mut decision) = (None, None);
        for event in &events {
            match event {
                Event::Message(said) => _ = message.get_or_insert_with(|| said.clone()),
                Event::Decision(latest) => decision = Some(latest.clone()),
                _ => {}
            }
        }
        let answer =
            recovery::unspent_answer(&events).map(|(call, decision)| Answer { call, decision });
        Ok(Prompt {
            imported_files: Vec::new(),
            message: message.unwrap_or_default(),
            passing: Passing::default(),
            session_owner: standing.session.owner,
            memo: standing.memo,
            follows_up: task.turn > task.key.first_turn,
            decision,
            resumption: Exchange::read(task.turn, events)
                .map(|it| Resumption { output: it.output, answer }),
            was_cut_short: false,
        })
    }
}
