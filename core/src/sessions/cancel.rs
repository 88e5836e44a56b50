//! Cancelling a task, wherever it runs.

use std::time::Duration;

use tokio::time::timeout;

use super::{Caller, Error, Feed, management::context, runs::Halt};
use crate::{
    access::{Action, Permit},
    audit,
    principal::Principal,
    rules::ending::{self, Cancel},
    store::{Timer, Write},
    task::{Position, State, Task, TaskId, TaskView},
};

/// Long enough for a run that hears of a cancel only by its slow poll.
const RUN_ANSWERS: Duration = Duration::from_millis(1500);

/// A task after a cancel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cancellation {
    /// The task, which has now ended. It has no log if the caller has no room for that.
    pub view: TaskView,
    /// Whether it had ended already, or ended by itself first.
    pub too_late: bool,
}

impl Caller {
    /// Cancels a task, wherever it runs.
    pub async fn cancel(&self, id: TaskId) -> Result<Cancellation, Error> {
        let too_late = self.end_by_cancel(id, self.principal()).await?;
        let view = match self.whole(Action::Cancel, id).await {
            // It has been done, so it must not look refused.
            Err(Error::OverQuota(_)) => self.fetch(Action::Cancel, id, Position::END).await?.1,
            view => view?,
        };
        Ok(Cancellation { view, too_late })
    }

    /// Cancels the tasks of one queue, given in the order they were submitted, so that none
    /// starts because the one ahead of it was cancelled. A task that is gone is passed over.
    pub async fn cancel_all(&self, ids: &[TaskId]) -> Result<(), Error> {
        for id in ids.iter().rev() {
            self.shared
                .runs
                .find(self, *id)
                .inspect(|run| run.stop(Halt::Cancel(self.principal().clone())));
        }
        for id in ids.iter().rev() {
            match self.end_by_cancel(*id, self.principal()).await {
                Ok(_) | Err(Error::TaskNotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns whether it came too late. `by` is the caller, or an operator who has borrowed its place.
    pub(super) async fn end_by_cancel(&self, id: TaskId, by: &Principal) -> Result<bool, Error> {
        let (caller, by) = (self.clone(), by.clone());
        self.detached(async move { caller.cancel_now(id, &by).await }).await
    }

    async fn cancel_now(&self, id: TaskId, by: &Principal) -> Result<bool, Error> {
        let (mut had_ended, mut asked) = (None, false);
        for _ in 0..Error::ATTEMPTS {
            let (permit, mut view) = self.fetch(Action::Cancel, id, Position::END).await?;
            view.task.canceled_by.get_or_insert_with(|| by.clone());
            // The work of a task that answered an approval is done by the task that asked.
            if let Some(original) =
                view.task.mirrors.filter(|_| had_ended.is_none() && !view.state().has_ended())
            {
                match Box::pin(self.cancel_now(original, by)).await {
                    Ok(_) | Err(Error::TaskNotFound) => had_ended = Some(false),
                    Err(error) => return Err(error),
                }
                continue;
            }
            let had_ended = *had_ended.get_or_insert(view.state().has_ended());
            let run = self.shared.runs.find(self, id);
            match (ending::cancel(&view.task, run.is_some(), asked), run) {
                (Cancel::Done, _) => {
                    let too_late = had_ended || *view.state() != State::Canceled;
                    if view.task.owner != *self.principal() {
                        let outcome = if too_late { "too_late" } else { "canceled" };
                        audit::record(Some(self.principal()), "cancel_for_actor", id, outcome);
                    }
                    return Ok(too_late);
                }
                (Cancel::StopRun, Some(run)) => {
                    asked = true;
                    run.stop(Halt::Cancel(by.clone()));
                    let _ = timeout(RUN_ANSWERS, run.ended()).await;
                }
                (Cancel::AskRun, _) => asked = self.ask_to_cancel(&permit, view.task).await?,
                _ => self.write_cancel(&permit, view.task).await?,
            }
        }
        Err(Error::contended())
    }

    async fn write_cancel(&self, permit: &Permit, task: Task) -> Result<(), Error> {
        let has_begun = matches!(task.status.state, State::Asking(_) | State::Working);
        let write = self.shared.entering(permit, task, Vec::new(), State::Canceled);
        if self.shared.commit(&write, None).await? && has_begun {
            self.under(&Permit::to_run(&write.task)).withdraw(&write.task).await;
        }
        Ok(())
    }

    /// Tells the agent that a task has been ended from outside its turn.
    pub(super) async fn withdraw(&self, task: &Task) {
        if let Ok(standing) = self.standing_of(&task.context_id, task.key.session).await {
            let lender = self.lender(&standing.session.owner);
            self.back_end().withdraw(context(&standing, &lender, None), task.id).await;
        }
    }

    /// Asks a run in another process, and gives it a moment. Returns `false` if the task changed.
    async fn ask_to_cancel(&self, permit: &Permit, mut task: Task) -> Result<bool, Error> {
        let mut feed = Feed::new(self.under(&Permit::to_run(&task)), &task, task.log_end);
        task.cancel_wanted = true;
        let asked =
            self.shared.commit(&Write::new(permit, task, Vec::new(), Timer::Keep), None).await?;
        let ended = async { while let Ok(Some(_)) = feed.next().await {} };
        if asked {
            let _ = timeout(RUN_ANSWERS, ended).await;
        }
        Ok(asked)
    }
}
