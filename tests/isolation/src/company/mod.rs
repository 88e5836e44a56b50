//! Groups, operators and suspension, in stories of their own.
//!
//! Everything that anyone says holds a marker. Each answer must be the [`model`]'s, and hold only
//! markers that its reader may see. At the operators' routes that is none.

mod model;
mod server;
mod stage;
mod story;

use crate::{
    clients,
    stage::Store,
    trial::{holds_in_each, runner},
};

pub(crate) fn governance(store: Store) {
    let usual = if store == Store::Memory { 1600 } else { 640 };
    holds_in_each(("governance", usual, story::STEPS), &story::stories(), async |story| {
        stage::played(store, story).await.map(drop)
    });
}

/// These stories and the clients' note each route that they call.
#[tokio::test]
async fn the_stories_call_every_route() {
    use proptest::strategy::{Strategy, ValueTree};
    let sources = [
        include_str!("../../../../adapters/admin-http/src/door.rs"),
        include_str!("../../../../adapters/mcp-http/src/door.rs"),
        include_str!("../../../../adapters/openai-http/src/door.rs"),
    ];
    let calls = sources.into_iter().flat_map(|source| source.split(".route(").skip(1));
    let routes = calls.filter_map(|call| call.split('"').nth(1));
    let (mut uncalled, mut runner) = (Vec::from_iter(routes), runner(1, "routes"));
    assert!(!uncalled.is_empty());
    for _ in 0..4 {
        let story = story::stories().new_tree(&mut runner).unwrap().current();
        let mut called = stage::played(Store::Memory, &story).await.unwrap();
        let story = clients::stories().new_tree(&mut runner).unwrap().current();
        called.extend(clients::played(Store::Memory, &story).await.unwrap());
        uncalled.retain(|route| !called.contains(*route));
    }
    assert_eq!(uncalled, [""; 0]);
}
