//! Globs over names, matched in time that depends on the glob's length alone.
//!
//! A backtracking matcher takes the glob's length times the name's, and a user chooses both. This one
//! carries the set of all places in the name that the glob so far can reach.

use std::{array, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::hub::HubError;

const MAX_GLOB_BYTES: usize = 1024;

/// Case-sensitive globs over a whole name: `*`, `?`, `[ab]` and `[!ab]`. The default is `*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// Whether any of the globs matches.
    pub fn matches(&self, name: &str) -> bool {
        let mut index = None;
        self.0.iter().any(|glob| match plain(glob) {
            Some((start, true)) => name.starts_with(start),
            Some((whole, false)) => name == whole,
            None => index.get_or_insert_with(|| Index::of(name)).matches(glob),
        })
    }

    /// Globs that match no name and are not [plain](Self::is_plain).
    pub(super) fn withheld() -> Self {
        Self(vec!["?\u{1f}".into()])
    }

    /// Whether they are a few names and prefixes, which cost nothing to match.
    pub(super) fn is_plain(&self) -> bool {
        self.0.len() <= 8 && self.0.iter().all(|glob| glob.len() <= 64 && plain(glob).is_some())
    }
}

impl Default for Patterns {
    fn default() -> Self {
        Self(vec!["*".into()])
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = HubError;

    fn try_from(globs: Vec<String>) -> Result<Self, HubError> {
        let is_valid = |glob: &String| {
            glob.len() <= MAX_GLOB_BYTES && Tokens(glob).all(|token| token.is_some())
        };
        let hint = "invalid pattern, expected a glob of up to 1024 bytes with every [ closed";
        globs.iter().all(is_valid).then_some(Self(globs)).ok_or_else(|| HubError::protocol(hint))
    }
}

/// The text of a glob that has no wildcard but perhaps a last `*`, and whether it has that.
fn plain(glob: &str) -> Option<(&str, bool)> {
    let text = glob.trim_end_matches('*');
    (!text.contains(['*', '?', '['])).then_some((text, text.len() < glob.len()))
}

enum Token<'a> {
    Star,
    /// One character that is among these characters and ranges, or that is not.
    One {
        among: &'a str,
        is_negated: bool,
    },
}

/// What is left of a glob. A class that is never closed comes as `None`.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = Option<Token<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (first, rest) = self.0.split_at(self.0.chars().next()?.len_utf8());
        self.0 = rest;
        Some(match first {
            "*" => Some(Token::Star),
            "?" => Some(Token::One { among: "", is_negated: true }),
            "[" => self.class(),
            _ => Some(Token::One { among: first, is_negated: false }),
        })
    }
}

impl<'a> Tokens<'a> {
    /// A `]` that comes first is one of the class's characters.
    fn class(&mut self) -> Option<Token<'a>> {
        let inside = self.0.strip_prefix('!').unwrap_or(self.0);
        let (end, _) = inside.char_indices().skip(1).find(|(_, it)| *it == ']')?;
        let is_negated = inside.len() < self.0.len();
        self.0 = &inside[end + 1..];
        Some(Token::One { among: &inside[..end], is_negated })
    }
}

fn ranges(mut among: &str) -> impl Iterator<Item = RangeInclusive<char>> {
    std::iter::from_fn(move || {
        let mut chars = among.chars();
        let (first, mut after) = (chars.next()?, chars.clone());
        let last = after.next().filter(|it| *it == '-').and_then(|_| after.next());
        among = if last.is_some() { after } else { chars }.as_str();
        Some(first..=last.unwrap_or(first))
    })
}

/// A set of places in a name, a bit for each. A name's 256 characters have 257.
#[derive(Clone, Copy, Default, PartialEq)]
struct Places([u128; 3]);

impl Places {
    fn only(place: usize) -> Self {
        Self(array::from_fn(|word| u128::from(word == place / 128) << (place % 128)))
    }

    fn with(self, other: Self, join: impl Fn(u128, u128) -> u128) -> Self {
        Self(array::from_fn(|word| join(self.0[word], other.0[word])))
    }

    fn one_further(self) -> Self {
        let [low, middle, high] = self.0;
        Self([low << 1, middle << 1 | low >> 127, high << 1 | middle >> 127])
    }

    /// The first of them, and every place after it.
    fn onwards(self) -> Self {
        let mut has_begun = false;
        Self(self.0.map(|word| {
            let filled = if has_begun { u128::MAX } else { word | word.wrapping_neg() };
            has_begun |= word != 0;
            filled
        }))
    }
}

/// A name's characters in order of value, so that the places of any range of them take two searches.
struct Index {
    sorted: Vec<char>,
    /// The places of the first so many of `sorted`.
    places_before: Vec<Places>,
}

impl Index {
    fn of(name: &str) -> Self {
        let mut placed = Vec::from_iter(name.chars().zip(0..));
        placed.sort_unstable();
        let mut places_before = vec![Places::default()];
        for (count, (_, place)) in placed.iter().enumerate() {
            places_before.push(places_before[count].with(Places::only(*place), |a, b| a | b));
        }
        Self { sorted: placed.into_iter().map(|(it, _)| it).collect(), places_before }
    }

    fn matches(&self, glob: &str) -> bool {
        let (length, mut reached) = (self.sorted.len(), Places::only(0));
        for token in Tokens(glob).flatten() {
            reached = match token {
                _ if reached == Places::default() => return false,
                Token::Star => reached.onwards(),
                Token::One { among, is_negated } => {
                    let start =
                        if is_negated { self.places_before[length] } else { Places::default() };
                    let listed = ranges(among).map(|range| self.places_of(&range));
                    let listed =
                        listed.fold(Places::default(), |all, more| all.with(more, |a, b| a | b));
                    reached.with(start.with(listed, |a, b| a ^ b), |a, b| a & b).one_further()
                }
            };
        }
        reached.with(Places::only(length), |a, b| a & b) != Places::default()
    }

    fn places_of(&self, range: &RangeInclusive<char>) -> Places {
        let below = self.sorted.partition_point(|it| it < range.start());
        let up_to = self.sorted.partition_point(|it| it <= range.end());
        self.places_before[up_to].with(self.places_before[below], |a, b| a & !b)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    #[test]
    fn a_glob_covers_the_whole_name_in_its_case() {
        let long = "a".repeat(255);
        for (glob, matched, unmatched) in [
            ("b?b", "bob", "bobs"),
            ("a**z", "a/.z", "Az"),
            ("[ab]x", "bx", "cx"),
            ("[!ab]x", "cx", "ax"),
            ("{a,b}", "{a,b}", "a"),
            ("team-*", "team-", "team"),
            (&format!("*{long}b"), &format!("{long}b"), &format!("{long}a")),
        ] {
            let patterns = Patterns::try_from(vec![glob.into()]).unwrap();
            assert!(patterns.matches(matched) && !patterns.matches(unmatched), "{glob}");
        }
        assert!(Patterns::try_from(vec!["[a".into()]).is_err());
    }

    proptest! {
        #![proptest_config(Config {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        /// Stored rules were written for that crate's reading of them.
        #[test]
        fn it_agrees_with_the_glob_crate(glob in r"[abé*?\[\]!-]{0,7}", name in r"[abé\]!-]{0,3}") {
            prop_assume!(!glob.contains("**"));
            let theirs = glob::Pattern::new(&glob).ok().map(|it| it.matches(&name));
            let ours = Patterns::try_from(vec![glob]).ok().map(|it| it.matches(&name));
            prop_assert_eq!(ours, theirs);
        }
    }
}
