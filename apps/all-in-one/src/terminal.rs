//! All that the commands print. Nothing that could steer a terminal gets through, even into a
//! pipe, which may end at one.

use std::{
    fmt::Display,
    io::{self, Write},
};

use serde::Serialize;

/// Whoever was reading the output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct ClosedPipe;

/// Writes what the command was run for, at once.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(lines(text).as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::from(error).context("cannot write the output"),
    })
}

/// Prints a line. A closed stdout is no reason to stop.
pub(crate) fn say(line: impl Display) {
    let _ = print(&format!("{line}\n"));
}

/// Prints a line for the person, apart from the output.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", lines(&line.to_string()));
}

/// The escapes are JSON's own, so a parser reads back the exact text.
pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub(crate) fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        print(&format!("{}\n", String::from_iter(cells).trim_end()))
    })
}

/// Someone else's words as part of a line, where a line break could pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    lines(text).replace(['\n', '\t'], " ")
}

/// One word of a command that is meant to be pasted.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    match one_line(text) {
        word if !word.is_empty() && word.chars().all(is_plain) => word,
        word => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn lines(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => safe.push(c),
            // Nearly always half of a line ending, whose other half may be in the next chunk.
            '\r' => {}
            _ if c.is_control() || moves_text(c) => safe += &format!("\\u{:04x}", u32::from(c)),
            _ => safe.push(c),
        }
    }
    safe
}

/// The marks, overrides and isolates of bidirectional text, and Unicode's own line breaks.
fn moves_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
