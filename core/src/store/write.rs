//! The one way in which a task changes.

use std::time::Duration;

use super::Delivery;
use crate::{
    access::Permit,
    audit::Entry,
    content::Fingerprint,
    conversation::Session,
    principal::Principal,
    task::{Event, Position, State, Task},
    usage::{Account, Day},
};

/// A conditional change to one task: its next revision, and the events that lead to it.
///
/// A store applies it only if [`by`](Self::by) reaches the task and the session as they are
/// stored, and every condition holds. That settles each race between cancel, completion,
/// recovery and a replica that woke up late.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    by: Principal,
    /// The task afterwards.
    pub task: Task,
    /// What to append to its log, under its latest turn.
    pub events: Vec<Event>,
    /// What must be true of the stored task.
    pub guard: Guard,
    /// What becomes of its lease or expiry.
    pub timer: Timer,
    /// The turn that it takes in its session, if it takes one.
    pub claim: Option<Claim>,
    /// The events of turns 1, 2 and so on of the session that it opens, which no task ran.
    pub earlier_turns: Vec<Vec<Event>>,
    /// For a new task: no other unexpired task may have this.
    pub fingerprint: Option<Fingerprint>,
    /// Where to count one turn, if it begins one.
    pub begins_turn: Option<Account>,
    /// What to add to the audit trail.
    pub audit: Option<Entry>,
}

/// What must be true of the stored task. Except for a new one, it must also be unexpired and at
/// the revision before the one being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// There is none.
    New,
    /// Nothing more.
    Unchanged,
    /// Its lease has not run out.
    Leased,
    /// Its lease has run out.
    Lapsed,
}

/// A task's one deadline, counted from the write on the store's own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// It has a place in its session and does not expire. If this runs out, it is taken up or ended.
    Lease(Duration),
    /// It holds nothing, and after this it is gone.
    Expiry(Duration),
    /// It holds nothing, and is kept.
    Never,
    /// Whichever it had runs on.
    Keep,
}

/// A session afterwards, having given out one more turn.
#[derive(Clone, Debug)]
pub enum Claim {
    /// It is new. Nobody in the tenant may have its context id.
    Open(Session),
    /// It is stored, and must have given out exactly one turn fewer.
    Advance(Session),
}

impl Write {
    /// Appends `events` to a task as it was last read, or to one that is yet to be written.
    #[doc(hidden)]
    pub fn new(permit: &Permit, mut task: Task, events: Vec<Event>, timer: Timer) -> Self {
        let by = permit.scope().principal().clone();
        let guard = if task.revision == 0 { Guard::New } else { Guard::Unchanged };
        task.revision += 1;
        task.log_end = task.log_end.after(&events);
        let mut begins_turn = None;
        for event in &events {
            if let Event::Status(status) = event {
                let runs = status.state == State::Working && task.mirrors.is_none();
                if runs && matches!(task.status.state, State::Submitted | State::Asking(_)) {
                    let (agent, groups) =
                        (task.agent.clone(), permit.scope().known_groups().clone());
                    begins_turn = Some(Account {
                        person: by.person(),
                        day: Day::of(status.at),
                        agent,
                        groups,
                    });
                }
                task.in_history |= runs;
                task.status = status.clone();
            }
        }
        Self {
            by,
            task,
            events,
            guard,
            timer,
            claim: None,
            earlier_turns: Vec::new(),
            fingerprint: None,
            begins_turn,
            audit: None,
        }
    }

    /// Replaces the condition.
    #[must_use]
    #[doc(hidden)]
    pub fn guarded(self, guard: Guard) -> Self {
        Self { guard, ..self }
    }

    /// Who writes.
    pub fn by(&self) -> &Principal {
        &self.by
    }

    /// If it changes a stored task's state, a delivery for each hook. Where one waits already, that
    /// one stays, and is now owed up to the task's `log_end`.
    pub fn deliveries(&self) -> impl Iterator<Item = Delivery> {
        let Self { task, events, guard, .. } = self;
        let is_news = *guard != Guard::New && events.iter().any(|event| event.state().is_some());
        task.hooks.iter().filter(move |_| is_news).map(move |hook| Delivery {
            key: task.key,
            hook: hook.key(),
            owner: task.owner.clone(),
            told: Position(task.log_end.0 - Position::START.after(events).0),
            agent: task.agent.clone(),
            task: task.id,
            tries: 0,
            unknown: Default::default(),
        })
    }

    /// Whether the writer may store what this holds: what it creates must be its own, and the
    /// rest within its reach. A store checks this as well as what it has stored.
    pub fn is_within_reach(&self) -> bool {
        let may = |owner: &Principal, is_new| {
            if is_new { self.by == *owner } else { self.by.reaches(owner) }
        };
        may(&self.task.owner, self.guard == Guard::New)
            && self.claim.as_ref().is_none_or(|claim| match claim {
                Claim::Open(session) => may(&session.owner, true),
                Claim::Advance(session) => may(&session.owner, false),
            })
    }
}
