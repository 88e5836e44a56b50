//! Giving a task to this process.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::{Run, writer::TaskWriter};
use crate::{
    access::Permit,
    agent::turn::Prompt,
    conversation::SessionKey,
    offload_each_step,
    quota::Share,
    sessions::{Accepted, Caller, Error, Feed},
    store::{Watch, Write},
    task::{Event, Holding, TaskView},
};

/// What a run must hold before its task is written: its share of the quota, and a watch, so that
/// no cancel can slip in unseen.
pub(in crate::sessions) struct Launch {
    pub(super) caller: Caller,
    pub(super) share: Share,
    pub(super) watch: Watch,
    pub(super) sure_until: Instant,
    /// Whether the feed that it returns goes on after the caller's credential has lapsed.
    pub(in crate::sessions) outlasts_credential: bool,
}

impl Launch {
    pub(in crate::sessions) fn prepare(
        caller: &Caller,
        session: SessionKey,
    ) -> Result<Self, Error> {
        Ok(Self::with(caller, session, caller.shared.quota.take(caller.principal())?))
    }

    /// A turn that was accepted elsewhere is not refused here.
    pub(in crate::sessions) fn taking_up(caller: &Caller, session: SessionKey) -> Self {
        Self::with(caller, session, caller.shared.quota.record(caller.principal()))
    }

    fn with(caller: &Caller, session: SessionKey, share: Share) -> Self {
        let watch = caller.shared.store.wakeups().watch(session.0);
        let sure_until = caller.shared.settings.lease_end(|term| term);
        Self { caller: caller.clone(), share, watch, sure_until, outlasts_credential: false }
    }

    /// Commits a write with this process as its holder and, if it holds, starts the run.
    pub(in crate::sessions) async fn commit(
        self,
        mut write: Write,
        mut log: Vec<Event>,
        prompt: Prompt,
    ) -> Result<Option<Accepted>, Error> {
        let caller = self.caller.clone();
        let holding = Holding { task: write.task.key, holder: caller.shared.ids.next() };
        let hold = write.task.hold.get_or_insert_default();
        // An editor's project is known to this process alone.
        hold.can_move = caller.shared.settings.shares_turns && prompt.passing.workspace.is_none();
        hold.holder = Some(holding.holder);
        if !caller.shared.commit(&write, Some(&self.watch)).await? {
            return Ok(None);
        }
        let Write { task, events, .. } = write;
        let permit = Permit::to_run_in(&task, caller.scope.known_groups().clone());
        let runner = caller.under(&permit);
        let reader = if self.outlasts_credential { runner.clone() } else { caller };
        let launch = Self { caller: runner.clone(), ..self };
        let writer = TaskWriter::open(launch, permit.clone(), task.clone(), holding, &prompt);
        let feed = Feed::new(reader, &task, task.log_end);

        let span = tracing::error_span!("turn", task = %task.id, agent = task.agent);
        let (session_owner, handle) = (prompt.session_owner.clone(), writer.handle().clone());
        let work = runner.shared.work.clone();
        let run =
            Run { caller: runner, permit, session_owner, handle, writer, spent: Duration::ZERO };
        let (weight, held) = (run.writer.prompt_weight, run.caller.memory());
        work.spawn(
            held.bear(offload_each_step(weight, Box::new(run).drive(prompt.into())))
                .instrument(span),
        );
        log.extend(events);
        Ok(Some(Accepted { view: TaskView::new(task, log), feed, rebuff: None }))
    }
}
