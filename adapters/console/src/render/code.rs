//! Highlighting a block of code.

use std::sync::LazyLock;

use partywall_core::offload;
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, ScopeStack, SyntaxSet},
};

/// Its grammars backtrack, so what is longer stays plain.
const MAX_BLOCK_BYTES: usize = 32 << 10;
const MAX_LINE_BYTES: usize = 400;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// The languages that have no grammar under that name, each with the nearest that has.
const ALIASES: [(&str, &str); 4] = [
    ("jsx ts tsx typescript mjs", "js"),
    ("console shell zsh", "sh"),
    ("csharp", "cs"),
    ("golang", "go"),
];

/// Each scope that has a colour, with its class in the page's style.
const CLASSES: [(&str, &str); 9] = [
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name", "name"),
    ("support", "name"),
    ("markup.inserted", "string"),
    ("markup.deleted", "keyword"),
];

/// Runs of the code, each with its class if it has one. `room` is how many more bytes may be highlighted.
pub(super) fn runs(
    language: &str,
    code: &str,
    room: &mut usize,
) -> Vec<(Option<&'static str>, String)> {
    let fits = code.len() <= MAX_BLOCK_BYTES.min(*room)
        && code.lines().all(|it| it.len() <= MAX_LINE_BYTES);
    let runs = (fits && !language.is_empty()).then(|| {
        *room -= code.len();
        // The first use of a grammar compiles it, however short the code.
        offload(usize::MAX, || highlighted(&language.to_lowercase(), code))
    });
    runs.flatten().unwrap_or_else(|| vec![(None, code.into())])
}

fn highlighted(language: &str, code: &str) -> Option<Vec<(Option<&'static str>, String)>> {
    let alias = ALIASES.iter().find(|(names, _)| names.split(' ').any(|name| name == language));
    let mut state =
        ParseState::new(SYNTAXES.find_syntax_by_token(alias.map_or(language, |it| it.1))?);
    let classes = Vec::from_iter(
        CLASSES.iter().filter_map(|(scope, class)| Some((scope.parse().ok()?, *class))),
    );
    let (mut scopes, mut runs) = (ScopeStack::new(), Vec::<(_, String)>::new());
    for line in code.split_inclusive('\n') {
        for (text, change) in
            ScopeRegionIterator::new(&state.parse_line(line, &SYNTAXES).ok()?, line)
        {
            scopes.apply(change).ok()?;
            let class = scopes.as_slice().iter().rev().find_map(|scope| {
                let found = classes
                    .iter()
                    .find(|(outer, _)| syntect::parsing::Scope::is_prefix_of(*outer, *scope));
                found.map(|(_, class)| *class)
            });
            match runs.last_mut() {
                _ if text.is_empty() => {}
                Some((last, run)) if *last == class => run.push_str(text),
                _ => runs.push((class, text.into())),
            }
        }
    }
    Some(runs)
}
