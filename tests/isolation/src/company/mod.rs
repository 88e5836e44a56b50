//! Groups, operators and suspension, in stories of their own.
//!
//! Everything that anyone says holds a marker. Each answer must be the [`model`]'s, and hold only
//! markers that its reader may see. At the operators' routes that is none.

mod model;
mod server;
mod stage;
mod story;

use proptest::test_runner::{TestCaseError, TestError};
use tokio::runtime;

use crate::{
    stage::Store,
    trial::{runner, setting},
};

pub(crate) fn governance(store: Store) {
    let usual = if store == Store::Memory { 1600 } else { 640 };
    let cases = setting("ISOLATION_OPERATIONS").unwrap_or(usual).div_ceil(story::STEPS);
    let outcome = runner(cases, "governance").run(&story::stories(), |story| {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let played = runtime.block_on(stage::play(store, &story));
        played.map_err(|breach| TestCaseError::fail(format!("{breach:?}")))
    });
    if let Err(TestError::Fail(breach, story)) = outcome {
        let steps = story.iter().enumerate().map(|(label, step)| format!("\n{label}: {step:?}"));
        panic!("{breach}\n\nThe story:{}\n", String::from_iter(steps));
    }
    outcome.unwrap();
}

/// The stage notes each route that it calls.
#[tokio::test]
async fn the_stories_call_every_route() {
    use proptest::strategy::{Strategy, ValueTree};
    let source = include_str!("../../../../adapters/admin-http/src/door.rs");
    let routes = source.split(".route(").skip(1).filter_map(|call| call.split('"').nth(1));
    let (mut uncalled, mut runner) = (Vec::from_iter(routes), runner(1, "routes"));
    assert!(!uncalled.is_empty());
    for _ in 0..4 {
        let story = story::stories().new_tree(&mut runner).unwrap().current();
        let called = stage::routes_called(&story).await;
        uncalled.retain(|route| !called.contains(*route));
    }
    assert_eq!(uncalled, [""; 0]);
}
