//! Sessions and tasks, which all conversation doors share.

use std::mem;

use super::{Line, Model, Reader, Secret, may_approve};
use crate::story::{Agent, Context, Cwd, FAR, Label, Mood, Name, Target, Who};

pub(crate) const MAX_QUEUED: usize = 2;

pub(crate) struct Session {
    pub(crate) owner: Who,
    pub(crate) agent: Agent,
    pub(crate) context: Context,
    pub(crate) cwd: Cwd,
    /// The steps that were given a turn, whether or not it ran. The first has the number 1.
    pub(super) turns: Vec<Label>,
    /// The task that has the turn, then those that wait for it.
    pub(super) queue: Vec<Label>,
    /// The turns that have run, and whether each failed for good.
    pub(super) history: Vec<(Label, bool)>,
    pub(super) person_spoke: bool,
}

pub(crate) struct Task {
    pub(crate) owner: Who,
    pub(crate) agent: Agent,
    pub(crate) context: Context,
    /// A refusal has none.
    pub(super) session: Option<Label>,
    pub(crate) state: State,
    /// The step that gave it its status.
    pub(super) changed: Label,
    pub(crate) messages: Vec<Label>,
    /// The messages that the agent answered with a question.
    pub(super) questioned: Vec<Label>,
    /// The message of its latest turn, and what that tells the agent to do.
    pub(crate) turn: Label,
    pub(super) mood: Mood,
    /// The id and the marker of each push configuration.
    pub(crate) hooks: Vec<(Name, Label)>,
    /// Where it was sent, if it is a stock message that can be repeated.
    pub(super) stock: Option<Target>,
    pub(super) watchers: Vec<(Watcher, Label)>,
    /// It only carries her answer to another task, so the console leaves it out.
    pub(super) is_mirror: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Submitted,
    Working,
    Asking,
    AwaitingApproval,
    Completed,
    Canceled,
    Failed(&'static str),
}

/// A request that is still waiting on a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Watcher {
    Call(Who),
    Sender(Who),
    Subscriber(Who),
    Prompt(Line),
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::Asking | Self::AwaitingApproval => "input-required",
            Self::Completed => "completed",
            Self::Canceled => "canceled",
            Self::Failed(_) => "failed",
        }
    }

    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Canceled | Self::Failed(_))
    }

    pub(crate) fn needs_input(self) -> bool {
        matches!(self, Self::Asking | Self::AwaitingApproval)
    }

    pub(super) fn holds_session(self) -> bool {
        !self.has_ended() && self != Self::Asking
    }
}

impl Task {
    pub(super) fn new(label: Label, owner: Who, agent: Agent, context: Context) -> Self {
        Self {
            owner,
            agent,
            context,
            session: None,
            state: State::Submitted,
            changed: label,
            messages: vec![label],
            questioned: Vec::new(),
            turn: label,
            mood: Mood::Reply,
            hooks: Vec::new(),
            stock: None,
            watchers: Vec::new(),
            is_mirror: false,
        }
    }

    pub(super) fn gist(&self, history_length: Option<usize>) -> String {
        let code = if let State::Failed(code) = self.state { code } else { "" };
        // A question has no marker, but takes a place in the history once it is no longer open.
        let is_open = |message| self.state == State::Asking && self.turn == message;
        let history = self.messages.iter().flat_map(|&message| {
            let is_followed = self.questioned.contains(&message) && !is_open(message);
            [Some(message)].into_iter().chain(is_followed.then_some(None))
        });
        let latest = history.rev().take(history_length.unwrap_or(usize::MAX));
        let mut shown = Vec::from_iter(latest.flatten());
        shown.reverse();
        format!("{shown:?} {} {code}", self.state.name())
    }

    /// Whether its owner has a stream open on it.
    pub(crate) fn is_streamed(&self) -> bool {
        self.watchers.iter().any(|(watcher, _)| *watcher == Watcher::Sender(self.owner))
    }

    /// The ACP prompt that waits on it.
    pub(crate) fn prompt(&self) -> Option<(Line, Label)> {
        self.watchers.iter().find_map(|watcher| match *watcher {
            (Watcher::Prompt(line), step) => Some((line, step)),
            _ => None,
        })
    }
}

impl Model {
    /// A context id means one session in each tenant.
    pub(crate) fn session_named(&self, who: Who, context: Context) -> Option<(Label, &Session)> {
        let is_it = |it: &Session| it.owner.tenant == who.tenant && it.context == context;
        self.sessions.iter().find(|(_, it)| is_it(it)).map(|(label, it)| (*label, it))
    }

    pub(super) fn open_session(&mut self, key: Label, owner: Who, agent: Agent, context: Context) {
        let (cwd, (turns, queue, history)) = (Cwd::Root, Default::default());
        let session =
            Session { owner, agent, context, cwd, turns, queue, history, person_spoke: false };
        self.sessions.insert(key, session);
    }

    pub(super) fn erase_session(&mut self, key: Label) {
        self.sessions.remove(&key);
        self.remove_tasks(|task| task.session == Some(key));
    }

    pub(super) fn is_full(&self, session: Label) -> bool {
        self.sessions[&session].queue.len() > MAX_QUEUED
    }

    /// Gives message `turn` a place in a session, as a new task or as the answer to `task`.
    pub(super) fn enqueue(&mut self, key: Label, task: Label, turn: Label, who: Who, mood: Mood) {
        let session = self.sessions.get_mut(&key).unwrap();
        session.queue.push(task);
        session.turns.push(turn);
        session.person_spoke |= who.is_person();
        self.outcome.moved.insert(task);
        let new = || Task::new(turn, who, session.agent, session.context);
        let task = self.tasks.entry(task).and_modify(|it| it.messages.push(turn));
        let task = task.or_insert_with(new);
        (task.session, task.turn, task.mood, task.changed) = (Some(key), turn, mood, turn);
        task.state = if session.queue.len() == 1 { State::Working } else { State::Submitted };
    }

    /// Gives a prompt a place, if there is one. It answers the latest question to the same owner.
    pub(super) fn take_prompt(
        &mut self,
        key: Label,
        turn: Label,
        who: Who,
        mood: Mood,
    ) -> Option<Label> {
        if self.is_full(key) {
            return None;
        }
        let asks_her =
            |it: &Task| it.session == Some(key) && it.owner == who && it.state == State::Asking;
        let question = self.tasks_where(asks_her).into_iter().max_by_key(|it| self.tasks[it].turn);
        let task = question.unwrap_or(turn);
        self.enqueue(key, task, turn, who, mood);
        Some(task)
    }

    /// The agent takes the turn at the head of the queue, unless it has already.
    pub(super) fn advance(&mut self, key: Label) {
        let session = self.sessions.get_mut(&key).unwrap();
        let Some(&head) = session.queue.first() else { return };
        let task @ &Task { owner, turn, mood, .. } = &self.tasks[&head];
        if session.history.last().is_some_and(|(last, _)| *last == turn) {
            return;
        }
        let earlier = session.history.iter().filter(|(_, failed)| !failed).map(|(turn, _)| turn);
        let (earlier, host) = (Vec::from_iter(earlier), session.owner);
        let (request, mood) = match session.agent {
            FAR => {
                (format!("{:?} after {earlier:?}", (Some(host.subject), host.actor)), Mood::Reply)
            }
            _ => (format!("{owner:?} at {host:?} after {earlier:?}"), mood),
        };
        session.history.push((turn, false));
        self.secrets.insert(turn, Secret::Said { by: owner, session: Some((key, session.owner)) });
        if let Some((line, prompt)) = task.prompt() {
            self.tell(Reader::Editor(line), prompt, "reply");
        }
        self.tell(Reader::Agent(turn), turn, request);
        let state = match mood {
            Mood::Reply => State::Completed,
            Mood::Work => State::Working,
            Mood::Ask => State::Asking,
            Mood::Fail => State::Failed("run_failed"),
            Mood::Hold | Mood::Park => State::AwaitingApproval,
        };
        self.enter(head, state);
    }

    /// Puts a task in a state, and lets the next one have the session if this one is done with it.
    pub(super) fn enter(&mut self, label: Label, state: State) {
        self.set_state(label, state);
        self.tasks[&label].session.inspect(|session| self.advance(*session));
    }

    pub(super) fn decide(&mut self, label: Label, approved: bool) {
        let turn = self.tasks[&label].turn;
        self.tell(Reader::Agent(turn), turn, format!("approved: {approved}"));
        self.enter(label, State::Completed);
    }

    pub(super) fn finish(&mut self, turn: Label) -> Option<()> {
        let label =
            *self.tasks_where(|it| it.turn == turn && it.state == State::Working).first()?;
        self.enter(label, State::Completed);
        Some(())
    }

    /// A queued turn and a parked approval outlive their process. This agent's running turns do not.
    pub(super) fn interrupt_turns(&mut self) {
        let is_waited_on = |it: &Task| it.state == State::AwaitingApproval && it.mood != Mood::Park;
        for label in self.tasks_where(|task| task.state == State::Working || is_waited_on(task)) {
            self.set_state(label, State::Failed("interrupted"));
        }
    }

    /// To whoever still waits on a task that goes, it was cancelled.
    pub(super) fn remove_tasks(&mut self, goes: impl Fn(&Task) -> bool) {
        for label in self.tasks_where(goes) {
            self.set_state(label, State::Canceled);
            self.tasks.remove(&label);
        }
    }

    pub(super) fn tasks_where(&self, fits: impl Fn(&Task) -> bool) -> Vec<Label> {
        self.tasks.iter().filter(|(_, task)| fits(task)).map(|(label, _)| *label).collect()
    }

    fn set_state(&mut self, label: Label, state: State) {
        let task = self.tasks.get_mut(&label).unwrap();
        (task.state, task.changed) = (state, self.now);
        task.questioned.extend((state == State::Asking).then_some(task.turn));
        if let Some(session) = task.session.and_then(|key| self.sessions.get_mut(&key)) {
            session.queue.retain(|queued| *queued != label || state.holds_session());
            let own_turn = session.history.iter_mut().filter(|(turn, _)| *turn == task.turn);
            own_turn.for_each(|(_, failed)| *failed |= state == State::Failed("run_failed"));
        }
        self.outcome.moved.insert(label);
        for (watcher, step) in mem::take(&mut task.watchers) {
            self.watch(label, watcher, step);
        }
    }

    /// A task, with as much of its history as this step asked for.
    pub(super) fn shown_to(&self, step: Label, task: Label) -> String {
        self.tasks[&task].gist(self.history_lengths.get(&step).copied())
    }

    /// Answers a request that waits on a task, or keeps it for later.
    pub(super) fn watch(&mut self, label: Label, watcher: Watcher, step: Label) {
        let (state, gist) = (self.tasks[&label].state, self.shown_to(step, label));
        let is_settled = state.has_ended() || state.needs_input();
        let (reader, answer) = match (watcher, state) {
            (Watcher::Call(who), _) if is_settled => (Reader::Http(who), gist.as_str()),
            (Watcher::Sender(who), _) if is_settled => (Reader::Http(who), state.name()),
            (Watcher::Subscriber(who), _) if state.has_ended() => (Reader::Http(who), state.name()),
            (Watcher::Prompt(line), State::Canceled) => (Reader::Editor(line), "cancelled"),
            (Watcher::Prompt(line), State::Failed(_)) => (Reader::Editor(line), "-32603"),
            (Watcher::Prompt(line), State::Completed | State::Asking) => {
                (Reader::Editor(line), "end_turn")
            }
            (Watcher::Prompt(line), State::AwaitingApproval) if may_approve(line.0) => {
                self.tell(Reader::Editor(line), step, "permission?");
                return self.tasks.get_mut(&label).unwrap().watchers.push((watcher, step));
            }
            _ => return self.tasks.get_mut(&label).unwrap().watchers.push((watcher, step)),
        };
        self.tell(reader, step, answer);
    }
}
