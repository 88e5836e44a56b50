//! What people do, chosen so that tenants, groups and names can be mistaken for one another.

use proptest::{collection::vec, prelude::*, sample::select};

use crate::story::Who;

pub(super) const STEPS: usize = 80;

pub(super) const DESK: &str = "desk";
/// For the group `finance` of the tenant `acme`.
pub(super) const PAYROLL: &str = "payroll";

pub(super) type Groups = &'static [&'static str];

const fn person(tenant: &'static str, subject: &'static str) -> Who {
    Who { tenant, subject, actor: None }
}

/// Each with the groups that her token first names. Those in `ops` are operators.
pub(super) const CAST: [(Who, Groups); 9] = [
    (person("acme", "olga"), &["ops"]),
    (person("acme2", "olga"), &["ops"]),
    (person("acme", "olga").via("bot"), &["ops"]),
    (person("acme", "otto"), &["Ops", "fin"]),
    (person("acme", "ann"), &["finance"]),
    (person("acme", "ann").via("bot"), &["finance"]),
    (person("acme", "ann").via("bot2"), &[]),
    (person("acme", "anna"), &["finance", "sales"]),
    (person("acme2", "ann"), &["finance"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mood {
    Reply,
    Work,
    Park,
}

/// A number picks one of the tasks so far.
#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    Send(&'static str, Mood),
    Approve(usize),
    Delete(usize),
    /// Her token names these from now on.
    Regroup(Groups),
    /// She looks for the agents at every door.
    Explore,
    /// She asks who she is, what she has used, and for her conversations.
    Reflect,
    /// She reads each of the operators' lists.
    Look,
    Cancel(usize),
    Suspend(&'static str),
    Reinstate(&'static str),
}

pub(super) type Story = Vec<(Who, Act)>;

pub(super) fn stories() -> impl Strategy<Value = Story> {
    let (anyone, task) = (|| select(Vec::from(CAST.map(|(who, _)| who))), || 0..STEPS);
    let subject = || select(vec!["ann", "anna", "olga"]);
    let sending = (select(vec![DESK, PAYROLL]), select(vec![Mood::Reply, Mood::Work, Mood::Park]));
    let ordinary = prop_oneof![
        6 => sending.prop_map(|(agent, mood)| Act::Send(agent, mood)),
        4 => task().prop_map(Act::Approve),
        2 => task().prop_map(Act::Delete),
        1 => select(vec![&[] as Groups, &["finance"], &["finance", "ops"]]).prop_map(Act::Regroup),
        2 => Just(Act::Explore),
        2 => Just(Act::Reflect),
    ];
    let governing = prop_oneof![
        3 => Just(Act::Look),
        3 => task().prop_map(Act::Cancel),
        1 => subject().prop_map(Act::Suspend),
        2 => subject().prop_map(Act::Reinstate),
    ];
    let mostly_operators = prop_oneof![2 => select(vec![CAST[0].0, CAST[1].0]), 1 => anyone()];
    let step = prop_oneof![3 => (anyone(), ordinary), 2 => (mostly_operators, governing)];
    // A step that is left out does nothing, so that a failing story can shrink.
    let steps = vec(proptest::option::weighted(0.99, step), STEPS);
    steps.prop_map(|steps| steps.into_iter().flatten().collect())
}
