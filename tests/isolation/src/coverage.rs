//! A door cannot gain a method that no story calls. The methods are read from the places in the
//! doors' source where they are told apart.

use std::collections::BTreeSet;

use proptest::strategy::{Strategy, ValueTree};

use crate::{
    stage::{Store, World},
    story::Stories,
    trial::runner,
};

const A2A_NAMES: &str = include_str!("../../../adapters/support/a2a-wire/src/names.rs");
const A2A_ROUTES: &str = include_str!("../../../adapters/a2a-http/src/rest.rs");
const ACP_METHODS: &str = include_str!("../../../adapters/acp-stdio/src/connection/mod.rs");
const HUB_OPS: &str = include_str!("../../../adapters/hub-ws/src/door/ops.rs");
const HUB_FRAMES: &str = include_str!("../../../adapters/hub-ws/src/door/session.rs");
const CONSOLE_CALLS: &str = include_str!("../../../adapters/console/src/calls.rs");
const CONSOLE_ROUTES: &str = include_str!("../../../adapters/console/src/routes.rs");

/// Of each kind: fewer than the properties play.
const STORIES: usize = 40;

#[tokio::test]
async fn the_stories_call_every_method_of_every_door() {
    let (mut world, mut called) = (World::new(Store::Memory).await, BTreeSet::new());
    let (offered, mut runner) = (offered(), runner(1, "coverage"));
    for stories in [Stories::MOSTLY_CONVERSATIONS, Stories::MOSTLY_HUB].repeat(STORIES) {
        let story = stories.new_tree(&mut runner).unwrap().current();
        called.extend(world.play(&story).await.unwrap().methods);
        if called == offered {
            return;
        }
    }
    let (missed, unknown) = (&offered - &called, &called - &offered);
    panic!("never called: {missed:?}\ncalled, but not found in a door's source: {unknown:?}");
}

fn offered() -> BTreeSet<String> {
    let mut methods = BTreeSet::new();
    let table = A2A_NAMES.split_once("const METHODS").unwrap().1.split_once("];\n\n").unwrap().0;
    let routes = Vec::from_iter(words_after("(Method::", A2A_ROUTES));
    for row in table.split("Method::").skip(1) {
        let [new, old] = Vec::from_iter(row.split('"').skip(1).step_by(2))[..] else {
            panic!("not a row of the table: {row}")
        };
        methods.insert(format!("A2A V1 {new}"));
        methods.extend((!old.is_empty()).then(|| format!("A2A V03 {old}")));
        methods.extend(routes.contains(&word(row)).then(|| format!("A2A Rest {new}")));
    }
    methods.extend(matched(ACP_METHODS).map(|method| format!("ACP {method}")));
    methods.extend(matched(HUB_OPS).map(|op| format!("hub {op}")));
    let handled = HUB_FRAMES.lines().filter(|line| !line.ends_with("=> None,"));
    let kinds = handled.flat_map(|line| words_after(" Kind::", line));
    methods.extend(kinds.map(|kind| format!("hub frame {}", kind.to_lowercase())));
    let routes = CONSOLE_ROUTES.split(".route(").skip(1).filter_map(|rest| rest.split('"').nth(1));
    methods.extend(routes.chain(matched(CONSOLE_CALLS)).map(|it| format!("console {it}")));
    methods
}

/// The string literals that are patterns of a `match`.
fn matched(source: &str) -> impl Iterator<Item = &str> {
    let patterns = source.lines().filter_map(|line| Some(line.split_once("=>")?.0.trim()));
    let literals = patterns.filter(|pattern| pattern.starts_with(['"', '|']));
    literals.flat_map(|pattern| pattern.split('"').skip(1).step_by(2))
}

fn words_after<'s>(prefix: &'s str, source: &'s str) -> impl Iterator<Item = &'s str> {
    source.split(prefix).skip(1).map(word)
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric()).next().unwrap()
}
