//! What happened, and the rules that can be checked as it does.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display},
    sync::Arc,
    time::Duration,
};

use partywall_core::{
    conversation::SessionKey,
    store::{Guard, Write},
    task::{Event, Holding, State, TaskId},
};

use crate::{
    script::{Script, USERS, principal},
    stage::Time,
};

/// How long a process has to notice that its lease may have run out.
const FENCING: Duration = Duration::from_secs(1);
const STORY_LINES: usize = 40;

pub(crate) type Counts = BTreeMap<&'static str, u64>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    NothingIsLost,
    OneEnding,
    WholeReply,
    NoCallTwice,
    NoCallUnapproved,
    OneTurnAtATime,
    OnlyTheHolderWrites,
    TurnsAreHandedOver,
    NobodyHearsAnothers,
    EveryTurnEnds,
    LastStateIsPushed,
}

pub(crate) struct Ledger {
    time: Arc<Time>,
    /// Each with the marker that it is about, or none for a fault.
    lines: Vec<(Duration, String, String)>,
    breach: Option<(Rule, String, String, usize)>,
    pub(crate) counts: Counts,
    pub(crate) scripts: BTreeMap<String, Script>,
    pub(crate) tasks: BTreeMap<TaskId, Known>,
    pub(crate) approved: BTreeSet<String>,
    calls: BTreeSet<String>,
    /// The last turn that began in each session, and its task until it lets go of the session.
    sessions: BTreeMap<SessionKey, (u64, Option<TaskId>)>,
}

/// One task, as the store took it and as callers were told.
#[derive(Default)]
pub(crate) struct Known {
    pub(crate) marker: String,
    pub(crate) is_mirror: bool,
    /// With the process whose it is.
    pub(crate) holding: Option<(Holding, usize)>,
    pub(crate) crashes: usize,
    /// When each run of its agent began.
    runs: Vec<Duration>,
    pub(crate) is_acknowledged: bool,
    pub(crate) may_be_cancelled: bool,
    /// Each ending that a caller heard, with the reply that she had put together.
    pub(crate) heard: Vec<(String, String)>,
    pub(crate) has_hook: bool,
    pub(crate) pushed: Vec<State>,
}

impl Ledger {
    pub(crate) fn new(time: Arc<Time>) -> Self {
        let (lines, breach, counts, scripts, tasks, approved, calls, sessions) = Default::default();
        Self { time, lines, breach, counts, scripts, tasks, approved, calls, sessions }
    }

    pub(crate) fn note(&mut self, marker: &str, what: impl Display) {
        self.lines.push((self.time.elapsed(), marker.into(), what.to_string()));
    }

    pub(crate) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub(crate) fn require(&mut self, holds: bool, rule: Rule, marker: &str, how: fmt::Arguments) {
        if !holds && self.breach.is_none() {
            self.breach = Some((rule, marker.into(), how.to_string(), self.lines.len()));
        }
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.breach.is_some()
    }

    pub(crate) fn history(&self) -> String {
        String::from_iter(self.lines.iter().map(show))
    }

    /// If a rule was broken: what led to it, among the faults.
    pub(crate) fn story(&self) -> Option<String> {
        let (rule, marker, how, end) = self.breach.as_ref()?;
        let lines = &self.lines[..*end];
        let first = lines.iter().position(|line| line.1 == *marker).unwrap_or_default();
        let last = lines.iter().rposition(|line| line.1 == *marker).unwrap_or_default();
        let told = Vec::from_iter(
            lines
                .iter()
                .take(last + 1)
                .skip(first)
                .filter(|line| line.1 == *marker || line.1.is_empty()),
        );
        let told = String::from_iter(
            told[told.len().saturating_sub(STORY_LINES)..].iter().copied().map(show),
        );
        Some(format!("{told}{rule:?} is broken: {marker} {how}"))
    }

    pub(crate) fn committed(&mut self, process: usize, write: &Write) {
        let (task, events) = (&write.task, &write.events);
        let known = self.tasks.entry(task.id).or_default();
        if let (Guard::New, [Event::Message(message), rest @ ..]) = (write.guard, &events[..]) {
            known.marker = message.id.split_inclusive('>').next().unwrap_or_default().into();
            known.is_mirror = message.text().is_empty() || matches!(rest, [Event::Decision(_), ..]);
        }
        let (before, after) = (known.holding, task.holding());
        let is_new_holder = after != before.map(|(holding, _)| holding);
        if is_new_holder {
            known.holding = after.map(|holding| (holding, process));
        }
        let is_crash = write.guard == Guard::Lapsed && before.is_some();
        known.crashes += usize::from(is_crash);
        known.may_be_cancelled |= task.approval().is_some();
        let (marker, is_mirror) = (known.marker.clone(), known.is_mirror);

        let has_output = events.iter().any(|event| event.output().is_some());
        let is_holder =
            write.guard == Guard::Lapsed || before.is_some_and(|(_, holder)| holder == process);
        self.require(
            is_holder || !has_output,
            Rule::OnlyTheHolderWrites,
            &marker,
            format_args!("got output from process {process}"),
        );
        let state = events.iter().rev().find_map(Event::state);
        let what = match (write.guard, state) {
            (_, Some(state)) => state.stage().as_str(),
            (Guard::Lapsed, _) if is_crash => "turns taken up after a crash",
            (Guard::Lapsed, _) => "turns handed over",
            _ if is_new_holder => "let go",
            _ => "more",
        };
        if what.starts_with("turns") {
            self.count(what);
        }
        self.note(
            &marker,
            format_args!(
                "process {process} stores task {:.4} up to {:x}: {what}",
                task.id.to_string(),
                task.log_end.0
            ),
        );

        let Some(state) = state.filter(|_| !is_mirror) else { return };
        let (last_turn, running) = self.sessions.entry(task.key.session).or_default();
        running.take_if(|running| *running == task.id && !state.holds_session());
        if *state == State::Working {
            let is_its_turn = running.replace(task.id).is_none_or(|other| other == task.id)
                && *last_turn <= task.turn;
            *last_turn = task.turn;
            self.require(
                is_its_turn,
                Rule::OneTurnAtATime,
                &marker,
                format_args!("began out of turn"),
            );
        }
    }

    pub(crate) fn remembered(&mut self, task: TaskId, process: usize) {
        let Known { holding, marker, .. } = &self.tasks[&task];
        let (is_holder, marker) =
            (holding.is_some_and(|(_, holder)| holder == process), marker.clone());
        self.require(
            is_holder,
            Rule::OnlyTheHolderWrites,
            &marker,
            format_args!("got a memo from process {process}"),
        );
    }

    /// Returns the run's number.
    pub(crate) fn agent_begins(&mut self, task: TaskId) -> usize {
        let runs = &mut self.tasks.get_mut(&task).unwrap().runs;
        runs.push(self.time.elapsed());
        runs.len() - 1
    }

    /// `awake_since` is when its process last came out of a pause.
    pub(crate) fn agent_works(&mut self, task: TaskId, run: usize, awake_since: Duration) {
        let Known { runs, marker, .. } = &self.tasks[&task];
        let is_alone = runs
            .get(run + 1)
            .is_none_or(|next| self.time.elapsed() < awake_since.max(*next) + FENCING);
        self.require(
            is_alone,
            Rule::OneTurnAtATime,
            &marker.clone(),
            format_args!("is still being run by the process that lost it"),
        );
    }

    pub(crate) fn call_sent(&mut self, script: &Script, step: usize) {
        let (call, marker) = (script.call(step), &script.marker);
        self.note(marker, format_args!("call {step} is sent"));
        self.count("calls sent");
        let is_allowed = !script.steps[step].needs_approval || self.approved.contains(&call);
        self.require(is_allowed, Rule::NoCallUnapproved, marker, format_args!("sent call {step}"));
        let is_first = self.calls.insert(call);
        self.require(is_first, Rule::NoCallTwice, marker, format_args!("sent call {step} again"));
    }

    pub(crate) fn overheard(&mut self, user: &str, text: &str) {
        for other in USERS.iter().filter(|other| !principal(user).reaches(&principal(other))) {
            let marker = text
                .find(&format!("<{other}#"))
                .and_then(|at| text[at..].split_inclusive('>').next());
            self.require(
                marker.is_none(),
                Rule::NobodyHearsAnothers,
                marker.unwrap_or_default(),
                format_args!("reached {user}"),
            );
        }
    }
}

fn show((at, marker, what): &(Duration, String, String)) -> String {
    format!("{:>7.2} s  {marker:<9} {what}\n", at.as_secs_f64())
}
