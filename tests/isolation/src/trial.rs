//! Runs a property over many stories.
//!
//! `ISOLATION_OPERATIONS` sets how many steps each property is to play, and `ISOLATION_SEED`
//! which stories. Without them, every run plays the same ones.

use std::{
    cell::RefCell,
    env,
    fmt::Debug,
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestError, TestRng, TestRunner};
use tokio::runtime;

use crate::{
    stage::{Breach, Store, World},
    story::{STEPS, Stories, Story},
};

/// How many stories are played on one server and store before they are replaced.
const STORIES_PER_WORLD: usize = 125;

pub(crate) fn runner(cases: usize, seed: impl Hash) -> TestRunner {
    let mut hasher = DefaultHasher::new();
    (seed, setting("ISOLATION_SEED")).hash(&mut hasher);
    let config = Config {
        cases: cases.try_into().unwrap(),
        failure_persistence: None,
        max_shrink_iters: setting("PROPTEST_MAX_SHRINK_ITERS").unwrap_or(5000).try_into().unwrap(),
        max_shrink_time: 120_000,
        ..Config::default()
    };
    let seed = hasher.finish().to_le_bytes().repeat(2);
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::XorShift, &seed))
}

/// Checks a property, which is given a server on each of `stores`, and panics with the shortest
/// story that breaks it.
#[expect(clippy::print_stdout, reason = "a long run shows how far it has got")]
pub(crate) fn holds<const N: usize>(
    (stories, stores): (Stories, [Store; N]),
    property: impl AsyncFn(&mut [World; N], &Story) -> Result<(), Breach>,
) {
    let usual = if stores.iter().all(|store| *store == Store::Memory) { 4000 } else { 1600 };
    let wanted = setting("ISOLATION_OPERATIONS").unwrap_or(usual).div_ceil(STEPS);
    let (name, began) = (std::thread::current().name().map(str::to_owned), Instant::now());
    for done in (0..wanted).step_by(STORIES_PER_WORLD) {
        // One thread for the server and its clients keeps each test's log apart.
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let worlds = RefCell::new(stores.map(|store| runtime.block_on(World::new(store))));
        let cases = STORIES_PER_WORLD.min(wanted - done);
        let outcome = runner(cases, (&name, done)).run(&stories, |story| {
            let checked = runtime.block_on(property(&mut worlds.borrow_mut(), &story));
            checked.map_err(|breach| TestCaseError::fail(format!("{breach:?}")))
        });
        match outcome {
            Ok(()) => worlds.into_inner().into_iter().for_each(|it| runtime.block_on(it.remove())),
            Err(TestError::Fail(breach, story)) => panic!("{breach}\n\nThe story:{story:?}\n"),
            Err(error) => panic!("{error}"),
        }
        let (steps, took) = ((done + cases) * STEPS, began.elapsed());
        println!("{}: {steps} operations in {took:.0?}", name.as_deref().unwrap_or_default());
    }
}

/// Checks stories that each start a server of their own. `usual` is how many steps to play in all.
pub(crate) fn holds_in_each<Step: Debug>(
    (name, usual, steps): (&str, usize, usize),
    stories: &impl Strategy<Value = Vec<Step>>,
    play: impl AsyncFn(&Vec<Step>) -> Result<(), Breach>,
) {
    let cases = setting("ISOLATION_OPERATIONS").unwrap_or(usual).div_ceil(steps);
    let outcome = runner(cases, name).run(stories, |story| {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(play(&story)).map_err(|breach| TestCaseError::fail(format!("{breach:?}")))
    });
    if let Err(TestError::Fail(breach, story)) = outcome {
        let steps = story.iter().enumerate().map(|(label, step)| format!("\n{label}: {step:?}"));
        panic!("{breach}\n\nThe story:{}\n", String::from_iter(steps));
    }
    outcome.unwrap();
}

pub(crate) fn setting(name: &str) -> Option<usize> {
    env::var(name)
        .ok()
        .map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
