//! Following a task, wherever it runs.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Caller, Error, Shared, TICK, journal::SharedJournal, polling::Interest};
use crate::{
    Weigh,
    access::Action,
    quota::{Held, Purpose},
    store::{StoreError, Watch},
    task::{Event, Position, State, Task, TaskId, TaskKey, TaskView},
};

/// It takes from a journal until it has this much.
const PAGE_BYTES: usize = 32 << 10;

/// How much of a reply is kept for a caller who waits for all of it.
const GATHERED_BYTES: usize = 64 << 10;

/// How long a feed waits out a store that is away before it gives up.
const OUTAGE: Duration = Duration::from_secs(3);

/// How long a process that is stopping waits for another to take up a turn that it has readers for.
const TAKE_UP: Duration = Duration::from_secs(3);

/// What happens to one task from some position on, with no gap and no overlap.
///
/// While the task runs in this process, chunks come as they are emitted. Otherwise they come
/// from the store, up to a second later. A large event waits until its reader has room for it.
pub struct Feed {
    caller: Caller,
    task: TaskId,
    key: TaskKey,
    /// How far `ready` reaches.
    fetched: Position,
    ready: VecDeque<Update>,
    /// What was last put in `ready`, or else the task that this was paired with.
    held: Held,
    journal: Option<Arc<SharedJournal>>,
    watch: Option<(Watch, Interest<TaskKey>)>,
    next_read: NextRead,
    failing_since: Option<Instant>,
    /// Since when the store has shown no process for the task.
    unheld_since: Option<Instant>,
    reading: Option<TaskTrackerToken>,
}

/// When to read the store.
#[derive(Clone, Copy)]
enum NextRead {
    Now,
    OnHint,
    /// The store was away, or there was no room for what it had.
    AfterPause,
}

/// One event of a [`Feed`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// What happened.
    pub event: Event,
    /// From where to [resume](Caller::resume) in order to get exactly what follows.
    pub position: Position,
}

impl Feed {
    pub(super) fn new(caller: Caller, task: &Task, seen: Position) -> Self {
        let mut feed = Self {
            task: task.id,
            key: task.key,
            fetched: seen,
            ready: VecDeque::new(),
            held: caller.memory(),
            journal: None,
            watch: None,
            next_read: NextRead::Now,
            failing_since: None,
            unheld_since: None,
            reading: None,
            caller,
        };
        feed.look_for_run();
        feed
    }

    /// The next event, or `None` after the task's ending. A task that is deleted or expires while
    /// it is followed ends as cancelled. A credential that lapses ends it at once. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        let scope = self.caller.scope.clone();
        self.reading.get_or_insert_with(|| self.caller.shared.readers.token());
        let next = tokio::select! {
            biased;
            () = scope.lapsed() => Err(Error::Lapsed),
            next = self.read() => next,
        };
        self.reading.take_if(|_| next.is_err() || self.fetched == Position::END);
        next
    }

    /// The whole task as it stood at an update that withdrew some of it.
    pub async fn task_at(&self, position: Position) -> Result<TaskView, Error> {
        let mut view = self.caller.whole(Action::Read, self.task).await?;
        view.truncate(position);
        Ok(view)
    }

    async fn read(&mut self) -> Result<Option<Update>, Error> {
        while self.ready.is_empty() && self.fetched != Position::END {
            self.held.record(0);
            if !self.read_journal().await {
                self.read_store().await?;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Adds what follows to `view`, until the task has settled. Much output is passed over and read
    /// afterwards, so that waiting holds nothing. So is output of which some was withdrawn, since
    /// only the store knows how much.
    pub(super) async fn settle(mut self, mut view: TaskView) -> Result<TaskView, Error> {
        let (mut is_settled, mut added, mut is_whole) = (view.state().is_settled(), 0, true);
        while !is_settled && let Some(Update { event, .. }) = self.next().await? {
            is_settled = event.state().is_some_and(State::is_settled);
            added += event.weight();
            is_whole &= added <= GATHERED_BYTES && !matches!(event, Event::Withdrawn(_));
            if is_whole { view.apply(event) } else { view.log = Vec::new() }
        }
        if is_whole {
            return Ok(view);
        }
        let (caller, task) = (self.caller.clone(), self.task);
        drop(self);
        loop {
            if caller.shared.memory.has_room(&caller.principal().person(), Purpose::Turn) {
                let (_, stored) = caller.fetch(Action::Read, task, Position::START).await?;
                if caller.memory().try_resize(stored.weight(), Purpose::Turn) {
                    return Ok(stored);
                }
            }
            sleep(TICK).await;
        }
    }

    /// Moves the chunks that the store does not have yet into `view`.
    pub(super) fn take_output_so_far(&mut self, view: &mut TaskView) {
        while self.drain_journal() && !self.ready.is_empty() {
            while let Some(update) = self.ready.pop_front_if(|next| next.event.output().is_some()) {
                view.apply(update.event);
            }
            if !self.ready.is_empty() {
                break;
            }
        }
        self.held.record(view.weight());
    }

    fn look_for_run(&mut self) {
        let run = self.caller.shared.runs.find(&self.caller, self.task);
        self.journal = run.map(|run| run.journal.clone());
    }

    /// Takes what the local run has, or waits for more. Returns `false` if it has nothing to give.
    async fn read_journal(&mut self) -> bool {
        let Some(journal) = self.journal.clone() else { return false };
        let (changed, had_room) = (journal.changed(), self.drain_journal());
        match self.journal {
            _ if !self.ready.is_empty() => {}
            _ if !had_room => sleep(TICK).await,
            Some(_) => changed.await,
            None => return false,
        }
        true
    }

    /// Takes a page from the local run. Returns `false` if there is no room for it.
    fn drain_journal(&mut self) -> bool {
        let Some(shared) = self.journal.take() else { return true };
        let (journal, seen) = (shared.read(), self.fetched);
        let Some(unseen) = journal.after(seen) else { return true };
        let (mut page, mut weight) = (0, 0);
        while let Some((_, event)) = unseen.get(page).filter(|_| weight < PAGE_BYTES) {
            (page, weight) = (page + 1, weight + event.weight());
        }
        let has_room = self.held.try_resize(weight, Purpose::Turn);
        for (end, event) in unseen[..page].iter().filter(|_| has_room) {
            event.unseen(*end, seen).into_iter().for_each(|event| self.accept(*end, event));
        }
        // A run that is over is kept only by its readers, and may be what takes the room.
        let has_more_to_give = !journal.is_closed() || (has_room && self.fetched < journal.end());
        drop(journal);
        self.journal = has_more_to_give.then_some(shared);
        has_room
    }

    async fn read_store(&mut self) -> Result<(), Error> {
        let (shared, topic) = (&self.caller.shared, self.key.session.0);
        let begin = || (shared.store.wakeups().watch(topic), shared.followed.add(self.key, topic));
        let (watch, _) = self.watch.get_or_insert_with(begin);
        match self.next_read {
            NextRead::Now => {}
            NextRead::OnHint => tokio::select! {
                biased;
                () = given_up(shared, self.unheld_since) => return Err(Error::HandedOver(self.task)),
                () = watch.woken() => {}
            },
            NextRead::AfterPause => sleep(TICK).await,
        }
        self.next_read = NextRead::Now;
        let asked_at = Instant::now();
        self.next_read = match self.caller.fetch(Action::Read, self.task, self.fetched).await {
            Ok((_, stored)) => {
                self.failing_since = None;
                self.unheld_since =
                    stored.task.holding().is_none().then(|| self.unheld_since.unwrap_or(asked_at));
                self.take_stored(stored)
            }
            Err(Error::TaskNotFound) => {
                self.accept(
                    Position::END,
                    Event::Status(self.caller.shared.status(State::Canceled)),
                );
                NextRead::OnHint
            }
            Err(Error::Store(StoreError::Unavailable(_)))
                if self.failing_since.get_or_insert(asked_at).elapsed() < OUTAGE =>
            {
                NextRead::AfterPause
            }
            Err(error) => return Err(error),
        };
        self.look_for_run();
        Ok(())
    }

    fn take_stored(&mut self, stored: TaskView) -> NextRead {
        if !self.held.try_resize(stored.log.weight(), Purpose::Turn) {
            return NextRead::AfterPause;
        }
        stored.after(self.fetched).into_iter().for_each(|(end, event)| self.accept(end, event));
        // Chunks that were sent but never stored can put a reader past the log's end.
        if stored.state().has_ended() {
            self.accept(Position::END, Event::Status(stored.task.status));
        }
        NextRead::OnHint
    }

    fn accept(&mut self, position: Position, event: Event) {
        if self.fetched != Position::END {
            let ends = event.state().is_some_and(State::has_ended);
            self.fetched = if ends { Position::END } else { position };
            self.ready.push_back(Update { event, position: self.fetched });
        }
    }
}

/// Waits until a process that is stopping will follow a task no further.
async fn given_up(shared: &Shared, unheld_since: Option<Instant>) {
    if !shared.settings.shares_turns {
        return pending().await;
    }
    shared.draining.raised().await;
    match unheld_since {
        Some(since) => _ = timeout_at(since + TAKE_UP, shared.drained.raised()).await,
        None => shared.drained.raised().await,
    }
}
