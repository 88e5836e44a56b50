//! Just enough reading of formatted Rust. It goes by folders, so that code can move within one.

use std::{fs, path::Path};

use crate::stage::Door;

pub(super) const DOORS: [Door; 4] = [Door::A2a, Door::Acp, Door::Hub, Door::Console];

pub(super) const A2A_WIRE: &str = "adapters/support/a2a-wire/src";

pub(super) fn of_door(door: Door) -> String {
    of_folder(match door {
        Door::A2a => "adapters/a2a-http/src",
        Door::Acp => "adapters/acp-stdio/src",
        Door::Hub => "adapters/hub-ws/src",
        Door::Console => "adapters/console/src",
    })
}

/// Without comments, tests, a client of the door, or what only writes the console's answers.
pub(super) fn of_folder(folder: &str) -> String {
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder))
}

fn read(path: &Path) -> String {
    let only_writes = path.ends_with("console/src/render");
    if only_writes || path.file_stem().is_some_and(|name| name == "client" || name == "tests") {
        return String::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| read(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The rest of the text after each occurrence of `prefix`.
pub(super) fn after<'s>(prefix: &str, text: &'s str) -> Vec<&'s str> {
    text.match_indices(prefix).map(|(at, _)| &text[at + prefix.len()..]).collect()
}

/// The text up to the bracket that closes one opened before it.
pub(super) fn enclosed(text: &str) -> &str {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth == 0
    });
    &text[..end.unwrap_or(text.len())]
}

/// The string literals in a text that escapes no quote.
pub(super) fn literals(text: &str) -> impl Iterator<Item = &str> {
    text.split('"').skip(1).step_by(2)
}

pub(super) fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub(super) fn first_word(text: &str) -> &str {
    words(text).next().unwrap_or_default()
}
