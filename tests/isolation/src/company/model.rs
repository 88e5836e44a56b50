//! What each answer must be. It shares no code with the server.

use std::collections::{BTreeMap, BTreeSet};

use super::story::{CAST, DESK, Groups, Mood, PAYROLL};
use crate::{model::reaches, story::Who};

pub(super) struct Task {
    pub(super) label: usize,
    pub(super) id: String,
    pub(super) owner: Who,
    pub(super) agent: &'static str,
    /// What it is unfinished at, if it is.
    pub(super) open: Option<Mood>,
    pub(super) is_deleted: bool,
}

pub(super) struct Model {
    pub(super) groups: BTreeMap<Who, Groups>,
    pub(super) suspended: BTreeSet<Who>,
    pub(super) tasks: Vec<Task>,
    /// Whose, which action and by whom, oldest first.
    pub(super) audit: Vec<(Who, &'static str, Who)>,
}

impl Model {
    pub(super) fn new() -> Self {
        Self {
            groups: CAST.into(),
            suspended: BTreeSet::new(),
            tasks: Vec::new(),
            audit: Vec::new(),
        }
    }

    pub(super) fn is_suspended(&self, who: Who) -> bool {
        self.suspended.contains(&who.person())
    }

    pub(super) fn is_operator(&self, who: Who) -> bool {
        who.is_person() && self.groups[&who].contains(&"ops") && !self.is_suspended(who)
    }

    pub(super) fn agents(&self, who: Who) -> Vec<&'static str> {
        let has_payroll = who.tenant == "acme" && self.groups[&who].contains(&"finance");
        if has_payroll { vec![DESK, PAYROLL] } else { vec![DESK] }
    }

    pub(super) fn conversations(&self, who: Who) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| reaches(who, task.owner) && !task.is_deleted)
    }

    pub(super) fn may_see(&self, who: Who, label: usize) -> bool {
        self.tasks.iter().any(|task| task.label == label && reaches(who, task.owner))
    }

    /// Newest first.
    pub(super) fn unfinished(&self, tenant: &str) -> Vec<usize> {
        let is_listed =
            |at: &usize| self.tasks[*at].open.is_some() && self.tasks[*at].owner.tenant == tenant;
        (0..self.tasks.len()).rev().filter(is_listed).collect()
    }

    pub(super) fn cancel(&mut self, at: usize, by: Who) {
        self.tasks[at].open = None;
        self.audit.push((self.tasks[at].owner, "cancel", by));
    }

    pub(super) fn suspend(&mut self, person: Who, by: Who) {
        if self.suspended.insert(person) {
            self.audit.push((person, "suspend", by));
        }
        for at in self.unfinished(person.tenant) {
            if self.tasks[at].owner.person() == person {
                self.cancel(at, by);
            }
        }
    }

    /// How many turns each key has, of those whose owners are `covered`.
    pub(super) fn turns(
        &self,
        covered: impl Fn(Who) -> bool,
        key: fn(&Task) -> &str,
    ) -> BTreeMap<String, u64> {
        let mut turns = BTreeMap::new();
        for task in self.tasks.iter().filter(|task| covered(task.owner)) {
            *turns.entry(key(task).to_owned()).or_default() += 1;
        }
        turns
    }
}
