//! Following a task, wherever it runs.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Caller, Error, TICK, journal::Journal, polling::Interest};
use crate::{
    Weigh,
    access::Action,
    quota::{Held, Purpose},
    store::{StoreError, Watch},
    task::{Event, Position, State, Task, TaskId, TaskKey, TaskView},
};

/// It takes from a journal until it has this much.
const PAGE_BYTES: usize = 32 << 10;

/// How long a feed waits out a store that is away before it gives up.
const OUTAGE: Duration = Duration::from_secs(3);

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
    pub(super) held: Held,
    journal: Option<watch::Receiver<Journal>>,
    watch: Option<(Watch, Interest<TaskKey>)>,
    next_read: NextRead,
    failing_since: Option<Instant>,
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
            self.held.record(0);
            if !self.read_journal().await {
                self.read_store().await?;
            }
        }
        Ok(self.ready.pop_front())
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
        self.journal = run.map(|run| run.journal.subscribe());
    }

    /// Takes what the local run has, or waits for more. Returns `false` if it has nothing to give.
    async fn read_journal(&mut self) -> bool {
        let had_room = self.drain_journal();
        match &mut self.journal {
            _ if !self.ready.is_empty() => {}
            _ if !had_room => sleep(TICK).await,
            Some(journal) => _ = journal.changed().await,
            None => return false,
        }
        true
    }

    /// Takes a page from the local run. Returns `false` if there is no room for it.
    fn drain_journal(&mut self) -> bool {
        let Some(mut receiver) = self.journal.take() else { return true };
        let (journal, seen) = (receiver.borrow_and_update(), self.fetched);
        let Some(unseen) = journal.after(seen) else { return true };
        let (mut page, mut weight) = (0, 0);
        while let Some((_, event)) = unseen.get(page).filter(|_| weight < PAGE_BYTES) {
            (page, weight) = (page + 1, weight + event.weight());
        }
        let has_room = self.held.try_resize(weight, Purpose::Turn);
        for (end, event) in unseen[..page].iter().filter(|_| has_room) {
            event.unseen(*end, seen).into_iter().for_each(|event| self.accept(*end, event));
        }
        let has_more_to_give = !journal.is_closed() || self.fetched < journal.end();
        drop(journal);
        self.journal = has_more_to_give.then_some(receiver);
        has_room
    }

    async fn read_store(&mut self) -> Result<(), Error> {
        let (shared, topic) = (&self.caller.shared, self.key.session.0);
        let begin = || (shared.store.wakeups().watch(topic), shared.followed.add(self.key, topic));
        let (watch, _) = self.watch.get_or_insert_with(begin);
        match self.next_read {
            NextRead::Now => {}
            NextRead::OnHint => watch.woken().await,
            NextRead::AfterPause => sleep(TICK).await,
        }
        self.next_read = NextRead::Now;
        let asked_at = Instant::now();
        self.next_read = match self.caller.fetch(Action::Read, self.task, self.fetched).await {
            Ok((_, stored)) => {
                self.failing_since = None;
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
