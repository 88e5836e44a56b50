//! Compares what clients were told with what is stored.

use std::collections::{BTreeMap, HashMap, HashSet};

use partywall_core::task::{Stage, TaskId};

use crate::{
    model::reply_to,
    stored::{Stored, StoredTask},
};

/// The type of the envelopes that the hub's clients post. It is no turn, so anyone may at any time.
pub(crate) const NOTE: &str = "faults.note";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    TaskIsStored,
    EnvelopeIsStored,
    OneEndingForEveryone,
    NoTurnRunsTwice,
    DeliveredInOrder,
    NothingStaysWorking,
    NoOpenTransaction,
}

#[derive(Clone, Copy)]
pub(crate) enum Door {
    A2a,
    Acp,
    Hub,
}

#[derive(Clone, Default)]
pub(crate) struct Told {
    heard: Vec<Heard>,
    /// The ids of the envelopes whose posts were acknowledged.
    pub(crate) posted: Vec<String>,
    pub(crate) posts_in_doubt: usize,
    /// The ids delivered to each identity, in order, with any repeats.
    pub(crate) received: BTreeMap<String, Vec<String>>,
    /// How much each door has seen through to the end.
    pub(crate) served: [usize; 3],
}

/// What one call said of the task that a marker was sent in.
#[derive(Clone, Debug)]
pub(crate) struct Heard {
    pub(crate) marker: String,
    pub(crate) task: Option<TaskId>,
    pub(crate) ending: Option<Stage>,
    pub(crate) text: String,
}

impl Heard {
    pub(crate) fn new(marker: &str) -> Self {
        Self { marker: marker.to_owned(), task: None, ending: None, text: String::new() }
    }
}

impl Told {
    pub(crate) fn add(&mut self, door: Door, heard: Heard) {
        self.served[door as usize] += usize::from(heard.ending == Some(Stage::Completed));
        self.heard.push(heard);
    }

    pub(crate) fn a_completed_task(&self) -> TaskId {
        self.heard
            .iter()
            .find_map(|it| it.task.filter(|_| it.ending == Some(Stage::Completed)))
            .unwrap()
    }

    /// Each note goes to everyone but its sender.
    pub(crate) fn everyone_has_everything(&self) -> bool {
        let delivered: usize = self.received.values().map(|ids| first_deliveries(ids).len()).sum();
        self.posts_in_doubt == 0 && delivered >= self.posted.len() * (self.received.len() - 1)
    }
}

/// Every rule that is broken, with where.
pub(crate) fn check(told: &Told, stored: &Stored) -> Vec<(Rule, String)> {
    let mut breaches = Vec::new();
    let mut require = |holds: bool, rule, place: &dyn std::fmt::Debug| {
        breaches.extend((!holds).then(|| (rule, format!("{place:?}"))));
    };

    let mut by_marker: HashMap<&str, Vec<&StoredTask>> = HashMap::new();
    for task in &stored.tasks {
        by_marker.entry(&task.marker).or_default().push(task);
        require(!task.endings.is_empty(), Rule::NothingStaysWorking, &task.id);
        require(task.endings.len() <= 1, Rule::OneEndingForEveryone, &task.id);
    }
    for heard in &told.heard {
        let mut namesakes = by_marker.get(&*heard.marker).into_iter().flatten();
        let task = namesakes.find(|task| heard.task.is_none_or(|id| id == task.id));
        require(task.is_some(), Rule::TaskIsStored, heard);
        let Some(task) = task else { continue };
        let agrees = heard.ending.is_none_or(|ending| task.endings == [ending]);
        require(agrees, Rule::OneEndingForEveryone, &(heard, &task.endings));
        let whole = reply_to(&heard.marker).concat();
        let is_whole =
            heard.ending != Some(Stage::Completed) || (heard.text == whole && task.reply == whole);
        require(
            is_whole && whole.starts_with(&heard.text),
            Rule::TaskIsStored,
            &(heard, &task.reply),
        );
    }
    for (marker, runs) in &stored.runs {
        // The model is asked again for a step that was withdrawn.
        let take_ups: usize =
            by_marker.get(&**marker).into_iter().flatten().map(|task| task.take_ups).sum();
        require(*runs <= 1 + take_ups, Rule::NoTurnRunsTwice, marker);
    }

    let logged: HashSet<_> = stored.log.iter().map(|note| &note.id).collect();
    for id in &told.posted {
        require(logged.contains(id), Rule::EnvelopeIsStored, id);
    }
    require(
        stored.log.len() <= told.posted.len(),
        Rule::EnvelopeIsStored,
        &"a repeated post was stored twice",
    );
    for (recipient, ids) in &told.received {
        let owed = stored.log.iter().filter(|note| note.sender != *recipient).map(|note| &note.id);
        require(owed.eq(first_deliveries(ids)), Rule::DeliveredInOrder, recipient);
    }

    require(stored.open_transactions == 0, Rule::NoOpenTransaction, &stored.open_transactions);
    breaches
}

/// Delivery is at least once, so only each envelope's first counts.
fn first_deliveries(ids: &[String]) -> Vec<&String> {
    let mut seen = HashSet::new();
    ids.iter().filter(|id| seen.insert(*id)).collect()
}

pub(crate) fn summary(told: &Told, stored: &Stored) -> String {
    let ended = |stage| stored.tasks.iter().filter(|task| task.endings == [stage]).count();
    let [completed, canceled, failed] =
        [Stage::Completed, Stage::Canceled, Stage::Failed].map(ended);
    let deliveries: usize = told.received.values().map(Vec::len).sum();
    format!(
        "{} tasks ({completed} completed, {canceled} cancelled, {failed} failed), {} envelopes, {deliveries} deliveries",
        stored.tasks.len(),
        stored.log.len(),
    )
}

mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::stored::StoredNote;

    fn clean_run() -> (Told, Stored) {
        let (id, text) = (TaskId(Uuid::nil()), reply_to("m").concat());
        let (mut told, mut stored) = (Told::default(), Stored::default());
        told.add(
            Door::A2a,
            Heard {
                task: Some(id),
                ending: Some(Stage::Completed),
                text: text.clone(),
                ..Heard::new("m")
            },
        );
        stored.tasks.push(StoredTask {
            id,
            marker: "m".into(),
            endings: vec![Stage::Completed],
            reply: text,
            take_ups: 0,
        });
        stored.runs.insert("m".into(), 1);
        told.posted = vec!["1".into(), "2".into()];
        stored
            .log
            .extend(told.posted.iter().map(|id| StoredNote { id: id.clone(), sender: "a".into() }));
        told.received.insert("b".into(), vec!["1".into(), "1".into(), "2".into()]);
        (told, stored)
    }

    #[test]
    fn each_rule_can_be_broken() {
        type Damage = fn(&mut Told, &mut Stored);
        let cases: [(Rule, Damage); 10] = [
            (Rule::TaskIsStored, |_, stored| stored.tasks.clear()),
            (Rule::TaskIsStored, |_, stored| stored.tasks[0].reply.truncate(3)),
            (Rule::EnvelopeIsStored, |_, stored| _ = stored.log.pop()),
            (Rule::OneEndingForEveryone, |_, stored| stored.tasks[0].endings = vec![Stage::Failed]),
            (Rule::OneEndingForEveryone, |_, stored| stored.tasks[0].endings.push(Stage::Canceled)),
            (Rule::NoTurnRunsTwice, |_, stored| _ = stored.runs.insert("m".into(), 2)),
            (Rule::DeliveredInOrder, |told, _| {
                told.received.values_mut().for_each(|ids| ids.reverse())
            }),
            (Rule::DeliveredInOrder, |told, _| {
                told.received.values_mut().for_each(|ids| ids.truncate(2))
            }),
            (Rule::NothingStaysWorking, |_, stored| stored.tasks[0].endings.clear()),
            (Rule::NoOpenTransaction, |_, stored| stored.open_transactions = 1),
        ];
        let (told, stored) = clean_run();
        assert_eq!(check(&told, &stored), []);
        for (rule, damage) in cases {
            let (mut told, mut stored) = clean_run();
            damage(&mut told, &mut stored);
            assert!(check(&told, &stored).iter().any(|(broken, _)| *broken == rule), "{rule:?}");
        }
    }
}
