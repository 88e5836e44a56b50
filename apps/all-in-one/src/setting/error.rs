//! What is wrong with a configuration, in an operator's words.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

/// A bad setting. It displays as `where: why`.
#[derive(Debug)]
pub(crate) struct Mistake {
    place: Option<String>,
    reason: String,
}

impl Mistake {
    pub(super) fn new(reason: impl Display) -> Self {
        Self { place: None, reason: reason.to_string() }
    }

    /// The innermost place that is given wins.
    pub(super) fn at(self, place: impl FnOnce() -> String) -> Self {
        Self { place: self.place.or_else(|| Some(place())), ..self }
    }

    pub(super) fn unknown(what: &str, given: &str, known: &[&str]) -> Self {
        let likeness =
            |name: &&&str| strsim::normalized_damerau_levenshtein(&given.to_lowercase(), name);
        match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) => Self::new(format!(
                "unknown {what}; the nearest is `{nearest}` (valid: {})",
                known.join(", ")
            )),
            None => Self::new(format!("unknown {what}")),
        }
    }
}

impl de::Error for Mistake {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason)
    }

    /// serde's own message would quote the value, which may be a secret.
    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        Self::new(match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => {
                "expected a whole number from 0 up".to_owned()
            }
            "f64" => "expected a number".to_owned(),
            "a boolean" => "expected true or false".to_owned(),
            "a sequence" => "expected a list".to_owned(),
            "a string" => "expected text in quotes".to_owned(),
            other if other.starts_with("a nonzero") => {
                "expected a whole number from 1 up".to_owned()
            }
            other if other.starts_with("struct") || other == "a map" => {
                "expected a table".to_owned()
            }
            other => format!("expected {other}"),
        })
    }

    fn invalid_value(given: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(given, expected)
    }

    fn unknown_variant(given: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", given, known)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is required"))
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

impl std::error::Error for Mistake {}
