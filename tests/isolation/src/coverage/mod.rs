//! A door cannot gain a method, a route or a parameter that the stories leave out. What each door
//! offers is read from its source.

mod methods;
mod parameters;
mod source;
mod variation;

use std::collections::BTreeSet;

use proptest::strategy::{Strategy, ValueTree};
use variation::Variation;

use crate::{
    stage::{Door, Sent, Store, World},
    story::{ANN, Act, Label, Step, Stories, Story, TURNED_AWAY, Who},
    trial::runner,
};

/// Of each kind: fewer than the properties play.
const STORIES: usize = 40;

const AN_ACTOR: Who = ANN.via("bot");

#[tokio::test]
async fn the_stories_call_every_method_and_vary_every_parameter() {
    let (offered, read) = (methods::offered(), parameters::read());
    let (mut called, mut variation) = (BTreeSet::new(), Variation::default());
    let gaps = |sent: Vec<Sent>| {
        // What is turned away at the door is never read.
        for sent in sent.into_iter().filter(|sent| !sent.who.is_turned_away()) {
            variation.add(&sent);
            called.insert((sent.door, sent.method));
        }
        let uncalled = offered.difference(&called).map(|it| format!("never called: {it:?}"));
        let unknown = called.difference(&offered).map(|it| format!("not in the source: {it:?}"));
        let fixed = read.iter().filter(|(door, names)| !variation.covers(*door, names));
        let fixed = fixed.map(|it| format!("never varied, or never in one place: {it:?}"));
        uncalled.chain(unknown).chain(fixed).collect()
    };
    play_until_covered(|story| story, gaps).await;
}

/// The model says how each is refused, so playing the story is the check that they are.
#[tokio::test]
async fn every_method_and_route_turns_away_whom_it_must() {
    let mut untried = BTreeSet::new();
    for (door, method) in methods::offered() {
        let callers = unwelcome(door == Door::Console);
        untried.extend(callers.map(|who| (door, method.clone(), who)));
    }
    let gaps = |sent: Vec<Sent>| {
        sent.into_iter().for_each(|it| _ = untried.remove(&(it.door, it.method, it.who)));
        untried.iter().map(|it| format!("never tried: {it:?}")).collect()
    };
    play_until_covered(with_unwelcome_callers, gaps).await;
}

/// `gaps` is told what each story sent, and says what is still missing.
async fn play_until_covered(
    rewrite: impl Fn(Story) -> Story,
    mut gaps: impl FnMut(Vec<Sent>) -> Vec<String>,
) {
    let (mut world, mut runner) = (World::new(Store::Memory).await, runner(1, "coverage"));
    let mut missing = Vec::new();
    for stories in [Stories::MOSTLY_CONVERSATIONS, Stories::MOSTLY_HUB].repeat(STORIES) {
        let story = rewrite(stories.new_tree(&mut runner).unwrap().current());
        missing = gaps(
            world
                .play(&story)
                .await
                .unwrap_or_else(|breach| panic!("{breach:?}\n\nThe story:{story:?}"))
                .sent,
        );
        if missing.is_empty() {
            return;
        }
    }
    panic!("{}", missing.join("\n"));
}

fn unwelcome(at_console: bool) -> impl Iterator<Item = Who> {
    TURNED_AWAY.into_iter().chain(at_console.then_some(AN_ACTOR))
}

/// Has everyone who must be turned away try each call first, with the same ids.
fn with_unwelcome_callers(story: Story) -> Story {
    let (mut steps, mut unused) = (Vec::new(), (10_000..).map(Label));
    for step in story.0 {
        if !matches!(step.act, Act::Revoke | Act::World(_)) {
            let callers = unwelcome(matches!(step.act, Act::Console(..))).zip(&mut unused);
            steps.extend(callers.map(|(who, label)| Step { label, who, ..step.clone() }));
        }
        steps.push(step);
    }
    Story(steps)
}
