//! All that one principal may learn of another with whom she shares nothing, and what counts as
//! sharing. Non-interference allows for this page, and for nothing else.

use std::collections::BTreeSet;

use crate::{
    model::Model,
    story::{Act, Call, Op, Step, Story, Target, Who},
};

/// The others that a step is told something about. All of it stays within a tenant.
fn told_about(model: &Model, step: &Step) -> Vec<Who> {
    let tenant = step.who.tenant;
    let context = |id| model.session_named(step.who, id).map(|(_, session)| session.owner);
    let identity = |label| model.identities.get(&label).map(|identity| identity.owner);
    let has_rule = |label| model.identities.get(label).is_some_and(|it| it.restriction.is_some());
    let name = |name| model.identity_named(tenant, name).and_then(identity);
    let channel = |label| model.channels.get(&label).map(|channel| channel.creator);
    let task = |id| model.hub_tasks.get(&(tenant, id)).map(|record| record.author);
    let others = match &step.act {
        // That a context id is taken.
        Act::A2a(_, Call::Send(_, Target::In(id), _), _) => vec![context(*id)],
        Act::Hub(_, op) => match *op {
            // The hub's directory, and so that a name is taken.
            Op::ListAgents(_) => model.identities.keys().copied().map(identity).collect(),
            Op::LookUp(_, label) => vec![identity(label)],
            Op::Find(it) | Op::Register { name: it, .. } | Op::Hello { name: it, .. } => {
                vec![name(it)]
            }
            // Where a rule refuses a channel, that its invitees are in the directory.
            Op::Open { by, ref invitees } if invitees.iter().chain([&by]).any(has_rule) => {
                invitees.iter().copied().map(identity).collect()
            }
            // That a channel exists.
            Op::GetChannel(it)
            | Op::ReadLog(it, _)
            | Op::Close(it)
            | Op::FindLatest { channel: it, .. }
            | Op::Accept { channel: it, .. }
            | Op::Post { channel: it, .. }
            | Op::Ask { channel: it, .. }
            | Op::ReportFailure { channel: it, .. } => vec![channel(it)],
            // That a hub task's id is taken.
            Op::Update(it, _)
            | Op::Checkpoint(it)
            | Op::ReadCheckpoint(it)
            | Op::Record { task: it, .. } => vec![task(it)],
            Op::Observe { task: it, channel: of, .. } => vec![task(it), of.and_then(channel)],
            Op::AskToCancel { task: it, channel: of, .. } => vec![task(it), channel(of)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    others.into_iter().flatten().filter(|other| other.tenant == tenant).collect()
}

/// Those whom a step, once taken, has share something.
fn brought_together(model: &Model, step: &Step) -> Vec<Who> {
    let others = match &step.act {
        // Their identities are in one channel.
        Act::Hub(_, Op::Open { invitees, .. }) if model.channels.contains_key(&step.label) => {
            invitees.iter().map(|invitee| model.identities[invitee].owner).collect()
        }
        // An outsider has been let speak in their channel.
        Act::Hub(_, Op::AskToCancel { channel, .. }) => {
            let spoken_in = model.channels.get(channel).filter(|it| it.has_post(step.label));
            Vec::from_iter(spoken_in.map(|channel| channel.creator))
        }
        _ => Vec::from_iter(lender(step)),
    };
    // A person reaches her actors' things, and what she says in their sessions is theirs to read.
    let neighbours = others.into_iter().filter(|other| other.tenant == step.who.tenant);
    neighbours.chain([step.who]).flat_map(|who| [who, who.person()]).collect()
}

/// Who lends her credential to this step's connection.
fn lender(step: &Step) -> Option<Who> {
    match step.act {
        Act::Hub(_, Op::Register { claim, .. } | Op::Hello { claim, .. }) => claim,
        _ => None,
    }
}

/// Her circle: she, whoever shares something with her, and so on. With it, the story less the
/// steps in which that circle is told something about an outsider.
///
/// An actor shares nothing with its person's other actors but the person. So for an actor the
/// person is taken out of the story, and the others become outsiders.
pub(crate) fn set_apart(mut story: Story, her: Who) -> (BTreeSet<Who>, Story) {
    let is_her_person = |who: &Who| *who != her && *who == her.person();
    story.0.retain(|step| !is_her_person(&step.who) && !lender(step).iter().any(is_her_person));
    loop {
        let (mut model, mut told, mut groups) = (Model::default(), Vec::new(), Vec::new());
        for step in &story.0 {
            told.push(told_about(&model, step));
            if model.apply(step).is_some() {
                let mut group = brought_together(&model, step);
                group.retain(|who| !is_her_person(who));
                groups.push(group);
            }
        }
        let mut circle = BTreeSet::from([her]);
        while let Some(at) = groups.iter().position(|it| it.iter().any(|who| circle.contains(who)))
        {
            circle.extend(groups.swap_remove(at));
        }
        let discloses = |(step, about): (&Step, &Vec<Who>)| {
            circle.contains(&step.who) && about.iter().any(|other| !circle.contains(other))
        };
        match story.0.iter().zip(&told).position(discloses) {
            Some(at) => drop(story.0.remove(at)),
            None => return (circle, story),
        }
    }
}
