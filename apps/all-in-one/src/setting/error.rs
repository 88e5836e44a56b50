//! What is wrong with a configuration, in an operator's words.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};

pub(crate) type Result<T> = std::result::Result<T, SettingError>;

/// A bad setting. It displays as `where: why`.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{reason}", .place.as_ref().map_or(String::new(), |place| format!("{place}: ")))]
pub(crate) struct SettingError {
    place: Option<String>,
    reason: String,
}

impl SettingError {
    pub(super) fn new(reason: impl Display) -> Self {
        Self { place: None, reason: reason.to_string() }
    }

    /// The innermost place that is given wins.
    pub(super) fn at(self, place: impl FnOnce() -> String) -> Self {
        Self { place: self.place.or_else(|| Some(place())), ..self }
    }

    pub(crate) fn unknown(what: &str, given: &str, known: &[&str]) -> Self {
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

impl de::Error for SettingError {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(reason)
    }

    /// serde's own message would quote the value, which may be a secret.
    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0 up",
            "f64" => "a number",
            "a boolean" => "true or false",
            "a sequence" => "a list",
            "a string" => "text in quotes",
            other if other.starts_with("a nonzero") => "a whole number from 1 up",
            other if other.starts_with("struct") || other == "a map" => "a table",
            other => other,
        };
        Self::new(format!("expected {expected}"))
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
