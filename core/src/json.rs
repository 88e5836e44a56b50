//! Checks on JSON from outside, before any of it becomes a [`Value`](serde_json::Value).
//!
//! A few bytes can ask for a large allocation, so values are counted first. And serde_json gives
//! some object keys a meaning of its own: the string under such a key is parsed again as JSON, with
//! a fresh limit on nesting. Input could so nest without bound, or be stored in a form that cannot
//! be read back.

use std::{borrow::Cow, fmt};

use memchr::{memchr, memchr2, memmem};
use serde::de::{
    Deserialize, DeserializeOwned, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};

use crate::offload;

const RESERVED: &str = "$serde_json::private::";

const MAX_VALUES: usize = 1_000_000;
/// About what one value takes once it is built. An object takes ten times that.
const VALUE_BYTES: usize = 64;
const VALUES_PER_OBJECT: usize = 10;

/// Why JSON is refused. The message is safe to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    /// It has an object key that cannot be carried.
    #[error("an object key must not start with {RESERVED}")]
    ReservedKey,
    /// It may have one, and cannot be read to its end.
    #[error("it is not valid JSON, or nests too deeply")]
    Malformed,
    /// It would take too much memory.
    #[error("it holds over {MAX_VALUES} values and keys, with an object counted as ten")]
    TooManyValues,
}

/// About how many bytes the JSON takes once it is built, unless it has too many values.
pub fn weight(json: &[u8]) -> Result<usize, Unfit> {
    match values(json) {
        count @ ..=MAX_VALUES => Ok(json.len() + count * VALUE_BYTES),
        _ => Err(Unfit::TooManyValues),
    }
}

/// Refuses JSON that has too many values.
pub fn limit_values(json: &[u8]) -> Result<(), Unfit> {
    if json.len() <= MAX_VALUES / VALUES_PER_OBJECT { Ok(()) } else { weight(json).map(drop) }
}

/// Counts by the punctuation outside strings, and stops once past the limit.
fn values(json: &[u8]) -> usize {
    let (mut count, mut at) = (0, 0);
    while let Some(byte) = json.get(at).filter(|_| count <= MAX_VALUES) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(json, at),
            b'{' => count += VALUES_PER_OBJECT,
            b'[' | b',' | b':' => count += 1,
            _ => {}
        }
    }
    count
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(ahead) = json.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if json[at + ahead] == b'"' {
            return at + ahead + 1;
        }
        at += ahead + 2;
    }
    json.len()
}

/// Refuses JSON that has too many values, or a reserved key.
pub fn screen(json: &[u8]) -> Result<(), Unfit> {
    limit_values(json)?;
    // The key's first character is there either as itself or as an escape.
    let may_have_one = memchr(b'$', json).is_some() || memmem::find(json, br"\u0024").is_some();
    match may_have_one.then(|| serde_json::from_slice::<Screened>(json)) {
        Some(Err(error)) if error.is_data() => Err(Unfit::ReservedKey),
        // A parser that skips the broken part could go on to a key that was never screened.
        Some(Err(_)) => Err(Unfit::Malformed),
        _ => Ok(()),
    }
}

/// Parses what a back end sent, once it is [mended](mend) and [screened](screen).
pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    offload(json.len(), || {
        let mended = mend(json.as_bytes());
        screen(&mended).map_err(serde_json::Error::custom)?;
        serde_json::from_slice(&mended)
    })
}

/// Puts U+FFFD in place of each escaped half of a surrogate pair that stands alone. JavaScript
/// writes them when it cuts a string, and serde_json would refuse the whole text.
pub fn mend(json: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(ahead) = json.get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += ahead;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
            (Some(0xd800..=0xdfff), _) => mended.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}

/// A key that could not be refused where it came from, marked so that it can be read back.
pub(crate) fn defused(key: String) -> String {
    if is_reserved(&key) { format!("\u{fffd}{key}") } else { key }
}

pub(crate) fn is_reserved(key: &str) -> bool {
    key.starts_with(RESERVED)
}

/// Any JSON value with no reserved key in it.
struct Screened;

impl<'de> Deserialize<'de> for Screened {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E: Error>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Screened {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            if is_reserved(&key) {
                return Err(A::Error::custom(Unfit::ReservedKey));
            }
            fields.next_value::<Self>()?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_key_is_refused_wherever_it_stands_and_however_it_is_spelled() {
        for json in [
            r#"{"$serde_json::private::RawValue": "[1]"}"#,
            r#"[{"a": 1.5, "b": {"z": null, "\u0024serde_json::private::Number": "1"}}]"#,
        ] {
            assert_eq!(screen(json.as_bytes()), Err(Unfit::ReservedKey), "{json}");
        }
        let as_a_value = br#"{"$ref": "$serde_json::private::RawValue", "n": [true, -1, 1]}"#;
        assert_eq!(screen(as_a_value), Ok(()));
        let behind_a_flaw = br#"{"skipped": 1e999, "a": {"$serde_json::private::RawValue": "1"}}"#;
        assert_eq!(screen(behind_a_flaw), Err(Unfit::Malformed));
    }

    #[test]
    fn values_are_counted_outside_strings_and_refused_past_the_limit() {
        assert_eq!(values(br#"{"a\\": [1, "\"{,:"], "b": {}}"#), 25);
        let objects = |count| format!("[{}0]", r#"{"":0},"#.repeat(count));
        assert_eq!(screen(objects(83_000).as_bytes()), Ok(()));
        assert_eq!(screen(objects(84_000).as_bytes()), Err(Unfit::TooManyValues));
        assert!(parse::<serde_json::Value>(&objects(84_000)).is_err());
        assert_eq!(screen(format!("{:?}", objects(84_000)).as_bytes()), Ok(()));
    }

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        for (json, text) in [
            (r#""a\ud83c""#, "a\u{fffd}"),
            (r#""\uDF89\ud83c\ud83c\udf89""#, "\u{fffd}\u{fffd}\u{1f389}"),
            (r#""\\ud83c \u00e9""#, "\\ud83c \u{e9}"),
        ] {
            assert_eq!(serde_json::from_slice::<String>(&mend(json.as_bytes())).unwrap(), text);
        }
    }
}
