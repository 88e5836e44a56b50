//! The five properties of the doors; a company's have stories of their own. Every play checks agreement, delivery and leaks, so the first three differ
//! mainly in which doors their stories favour.

use crate::{
    backstops::backstops,
    clients::clients,
    company::governance,
    disclosures::set_apart,
    model::{Ear, Reader},
    stage::{Breach, Record, Store, World},
    story::*,
    trial::holds,
};

/// Each answer, at each door, is the model's.
fn agreement(store: Store) {
    holds((Stories::MIXED, [store]), async |[world], story| world.play(story).await.map(drop));
}

/// No marker reaches a reader who may not see it, or the log. No credential goes anywhere.
fn no_leak(store: Store) {
    holds((Stories::MOSTLY_CONVERSATIONS, [store]), async |[world], story| {
        world.play(story).await?;
        world.search_store().await
    });
}

/// An envelope reaches exactly its audience, in order.
fn delivery(store: Store) {
    holds((Stories::MOSTLY_HUB, [store]), async |[world], story| {
        world.play(story).await?;
        world.search_store().await
    });
}

/// Take out everyone who shares nothing with her, and all that she hears stays the same.
fn non_interference(store: Store) {
    holds((Stories::MIXED, [store]), async |[world], story| {
        let mut speakers = story.0.iter().map(|step| step.who).filter(|who| !who.is_turned_away());
        let Some(her) = speakers.next_back() else { return Ok(()) };
        let (circle, crowded) = set_apart(story.clone(), her);
        let alone = crowded.only(|it| circle.contains(&it.who) || matches!(it.act, Act::World(_)));
        let is_theirs = |ear: &Ear| circle.contains(&listener(story, ear));
        let records = [world.play(&crowded).await?, world.play(&alone).await?];
        same("Non-interference", ["in the crowd", "alone"], records, is_theirs)
    });
}

/// A database gives the same answers as the memory store.
fn stores_agree(store: Store) {
    holds((Stories::MIXED, [Store::Memory, store]), agree);
}

async fn agree([memory, database]: &mut [World; 2], story: &Story) -> Result<(), Breach> {
    let records = [memory.play(story).await?, database.play(story).await?];
    same("The stores' agreement", ["in memory", "on the database"], records, |_| true)
}

/// A replay shows each turn's number, and so whether the repeat used one up.
#[tokio::main(flavor = "current_thread")]
async fn a_repeat_leaves_its_session_as_it_was(store: Store) {
    let route = Route { agent: AGENTS[0], binding: Binding::V1, replica: 0 };
    let plan = Context::Named("plan");
    let send =
        |say| Act::A2a(route, Call::Send(say, Target::In(plan), Wait::No), Options::default());
    let load = Act::Acp(Editor::Socket, Acp::Load(plan));
    let acts = [send(Say::Stock), send(Say::Stock), send(Say::Do(Mood::Reply)), load];
    let steps = (1..).zip(acts).map(|(label, act)| Step {
        label: Label(label),
        who: ANN,
        act,
        extras: None,
    });
    let mut worlds = [World::new(Store::Memory).await, World::new(store).await];
    agree(&mut worlds, &Story(steps.collect())).await.unwrap();
    for world in worlds {
        world.remove().await;
    }
}

/// What a back end hears, it hears for whoever sent the turn.
fn listener(story: &Story, (reader, _): &Ear) -> Who {
    match *reader {
        Reader::Http(who) | Reader::Editor((who, _)) | Reader::Hub((who, _)) => who,
        Reader::Agent(label) | Reader::Webhook(label) => {
            story.0.iter().find(|step| step.label == label).map_or(NOBODY, |step| step.who)
        }
    }
}

fn same(
    property: &'static str,
    [here, there]: [&str; 2],
    records: [Record; 2],
    matters: impl Fn(&Ear) -> bool,
) -> Result<(), Breach> {
    let heard = records.map(|record| record.heard(&matters));
    let [first, second] = &heard;
    let mut ears = first.keys().chain(second.keys());
    let Some(ear) = ears.find(|ear| first.get(ear) != second.get(ear)) else { return Ok(()) };
    let [one, other] = heard.each_ref().map(|it| it.get(ear).map_or("nothing", String::as_str));
    Err(Breach(property, format!("{ear:?} heard\n{here}: {one}\n{there}: {other}")))
}

macro_rules! on {
    ($module:ident, $store:ident, #[$attribute:meta]: $($property:ident),+) => {
        mod $module { $(
            #[test]
            #[$attribute]
            fn $property() {
                super::$property(super::Store::$store);
            }
        )+ }
    };
}

on!(memory, Memory, #[cfg(test)]: backstops, clients, governance, agreement, no_leak, delivery, non_interference);
on!(sqlite, Sqlite, #[cfg(test)]: backstops, clients, governance, agreement, no_leak, delivery, non_interference, stores_agree,
    a_repeat_leaves_its_session_as_it_was);
on!(
    postgres, Postgres, #[ignore = "needs Postgres: run `cargo xtask test-matrix`"]:
    backstops, clients, governance, agreement, no_leak, delivery, non_interference, stores_agree,
    a_repeat_leaves_its_session_as_it_was
);
