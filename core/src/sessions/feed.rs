//! Following a task, wherever it runs.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{Caller, Error, TICK, journal::Journal};
use crate::{
    access::Action,
    store::{StoreError, Topic, Watch},
    task::{Event, Position, State, Task, TaskId, TaskView},
};

/// How long a feed waits out a store that is away before it gives up.
const OUTAGE: Duration = Duration::from_secs(3);

/// What happens to one task from some position on, with no gap and no overlap.
///
/// While the task runs in this process, chunks come as they are emitted. Otherwise they come
/// from the store, up to a second later.
pub struct Feed {
    caller: Caller,
    task: TaskId,
    topic: Topic,
    /// How far `ready` reaches.
    fetched: Position,
    ready: VecDeque<Update>,
    journal: Option<watch::Receiver<Journal>>,
    watch: Option<Watch>,
    /// When to read the store again if no hint comes. `None` means now.
    next_read: Option<Instant>,
    failing_since: Option<Instant>,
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
            topic: task.key.session.0,
            fetched: seen,
            ready: VecDeque::new(),
            journal: None,
            watch: None,
            next_read: None,
            failing_since: None,
            caller,
        };
        feed.look_for_run();
        feed
    }

    /// The next event, or `None` after the task's ending. A task that is deleted or expires while
    /// it is followed ends as cancelled. A credential that lapses ends it at once. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        let scope = self.caller.scope.clone();
        tokio::select! {
            biased;
            () = scope.lapsed() => Err(Error::Lapsed),
            next = self.read() => next,
        }
    }

    async fn read(&mut self) -> Result<Option<Update>, Error> {
        while self.ready.is_empty() && self.fetched != Position::END {
            if !self.read_journal().await {
                self.read_store().await?;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Moves the chunks that the store does not have yet into `view`.
    pub(super) fn take_output_so_far(&mut self, view: &mut TaskView) {
        self.drain_journal();
        while let Some(update) = self.ready.pop_front_if(|next| next.event.output().is_some()) {
            view.apply(update.event);
        }
    }

    fn look_for_run(&mut self) {
        let run = self.caller.shared.runs.find(&self.caller, self.task);
        self.journal = run.map(|run| run.journal.subscribe());
    }

    /// Takes what the local run has, or waits for more. Returns `false` if it has nothing to give.
    async fn read_journal(&mut self) -> bool {
        self.drain_journal();
        match &mut self.journal {
            _ if !self.ready.is_empty() => true,
            Some(journal) => {
                if journal.changed().await.is_err() {
                    self.drain_journal();
                    self.journal = None;
                }
                true
            }
            None => false,
        }
    }

    fn drain_journal(&mut self) {
        let Some(mut receiver) = self.journal.take() else { return };
        let journal = receiver.borrow_and_update();
        let unseen = journal.after(self.fetched).map(Vec::from_iter);
        let has_more_to_give = unseen.is_some() && !journal.is_closed();
        drop(journal);
        unseen.into_iter().flatten().for_each(|(position, event)| self.accept(position, event));
        self.journal = has_more_to_give.then_some(receiver);
    }

    async fn read_store(&mut self) -> Result<(), Error> {
        let wakeups = self.caller.shared.store.wakeups();
        let watch = self.watch.get_or_insert_with(|| wakeups.watch(self.topic));
        if let Some(due) = self.next_read {
            let _ = timeout_at(due, watch.woken()).await;
            self.next_read = None;
        }
        let asked_at = Instant::now();
        match self.caller.fetch(Action::Read, self.task, self.fetched).await {
            Ok((_, stored)) => {
                self.failing_since = None;
                stored.after(self.fetched).into_iter().for_each(|(end, e)| self.accept(end, e));
                // Chunks that were sent but never stored can put a reader past the log's end.
                if stored.state().has_ended() {
                    self.accept(Position::END, Event::Status(stored.task.status));
                }
            }
            Err(Error::TaskNotFound) => {
                self.accept(
                    Position::END,
                    Event::Status(self.caller.shared.status(State::Canceled)),
                );
            }
            Err(Error::Store(StoreError::Unavailable(_)))
                if self.failing_since.get_or_insert(asked_at).elapsed() < OUTAGE => {}
            Err(error) => return Err(error),
        }
        self.look_for_run();
        self.next_read = Some(Instant::now() + TICK);
        Ok(())
    }

    fn accept(&mut self, position: Position, event: Event) {
        if self.fetched != Position::END {
            let ends = event.state().is_some_and(State::has_ended);
            self.fetched = if ends { Position::END } else { position };
            self.ready.push_back(Update { event, position: self.fetched });
        }
    }
}
