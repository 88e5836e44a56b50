//! The methods and routes of each door, from the places in its source where they are told apart.

use std::collections::BTreeSet;

use super::{
    parameters,
    source::{self, A2A_WIRE, DOORS, after, enclosed, first_word, literals},
};
use crate::stage::Door;

pub(super) fn offered() -> BTreeSet<(Door, String)> {
    let (mut offered, parameters) = (BTreeSet::new(), parameters::read());
    for door in DOORS {
        let source = source::of_door(door);
        // A parser written by hand matches on the names of fields.
        let is_field =
            |name: &&str| parameters.iter().any(|it| it.0 == door && it.1.contains(*name));
        let by_name = matched(&source).filter(|name| !is_field(name)).map(String::from);
        let methods = match door {
            Door::A2a => a2a_methods(&source),
            Door::Hub => by_name.chain(hub_frames(&source)).collect(),
            Door::Acp | Door::Console => by_name.collect(),
        };
        offered.extend(methods.into_iter().chain(routes(&source)).map(|it| (door, it)));
    }
    offered
}

/// Each method of 1.0 also has a REST route.
fn a2a_methods(door: &str) -> Vec<String> {
    let (wire, mut methods) = (source::of_folder(A2A_WIRE), Vec::new());
    for row in after("(Method::", &wire) {
        let [new, old] = Vec::from_iter(literals(enclosed(row)))[..] else { continue };
        methods.extend([format!("V1 {new}"), format!("Rest {new}")]);
        methods.extend((!old.is_empty()).then(|| format!("V03 {old}")));
    }
    let documents = after("\".well-known/", door).into_iter().filter_map(|it| it.split('"').next());
    methods.extend(documents.map(|name| format!(".well-known/{name}")));
    methods
}

fn hub_frames(source: &str) -> impl Iterator<Item = String> {
    let handled = source.lines().filter(|line| !line.ends_with("=> None,"));
    let kinds = handled.flat_map(|line| after(" Kind::", line)).map(first_word);
    kinds.map(|kind| format!("frame {}", kind.to_lowercase()))
}

/// With the value of any constant that a path is formatted from.
fn routes(source: &str) -> impl Iterator<Item = String> {
    after(".route(", source).into_iter().map(move |call| {
        let path = literals(enclosed(call)).next().expect("a route's path is a literal");
        let name = path.split_once('{').map_or("", |(_, rest)| enclosed(rest));
        let constant = after(&format!("const {name}: &str ="), source).pop();
        let value = constant.and_then(|it| literals(it).next());
        value.map_or(path.into(), |value| path.replace(&format!("{{{name}}}"), value))
    })
}

/// The string literals that are patterns of a `match`, unless it only maps them to other text.
fn matched(source: &str) -> impl Iterator<Item = &str> {
    let arms = source.lines().filter_map(|line| line.trim().split_once("=>"));
    let arms =
        arms.filter(|(pattern, then)| pattern.starts_with(['"', '|']) && !then.starts_with(" \""));
    arms.flat_map(|(pattern, _)| literals(pattern))
}
