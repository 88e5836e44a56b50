//! Times and durations, as the hub's records write them.

use std::{fmt, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;

use crate::ambient::Timestamp;

/// The start of the year 1, before which Python has no dates.
const EARLIEST: Timestamp = Timestamp::from_micros(-62_135_596_800_000_000);

/// An instant, written as `2026-01-31T08:25:03.046717+00:00` and read with any offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Timestamp);

impl Time {
    pub(in crate::hub) fn plus(self, duration: Duration) -> Self {
        Self(self.0.plus(duration))
    }

    fn parse<E: serde::de::Error>(text: &str) -> Result<Self, E> {
        let instant = text.parse().ok().filter(|instant| *instant >= EARLIEST);
        instant.map(Self).ok_or_else(|| E::custom("invalid time, expected RFC 3339"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+00:00", self.0.to_string().trim_end_matches('Z'))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
    }
}

/// For times whose absence is written as `""`.
pub(super) mod or_blank {
    use super::{Deserialize, Deserializer, Serializer, Time};

    pub(crate) fn serialize<S: Serializer>(time: &Option<Time>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&time.map(|time| time.to_string()).unwrap_or_default())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Time>, D::Error> {
        let text = String::deserialize(from)?;
        (!text.is_empty()).then(|| Time::parse(&text)).transpose()
    }
}

/// A time to live: whole seconds, as a number or as text with an optional `s`, `m`, `h` or `d`.
/// Zero, less, or `""` means no limit. It is written back as it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Ttl(Value);

impl Ttl {
    pub(super) fn literal(text: &'static str) -> Self {
        Self(text.into())
    }

    /// How long it is, unless it sets no limit.
    pub fn limit(&self) -> Option<Duration> {
        let seconds = u64::try_from(self.seconds()?).ok()?;
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }

    fn seconds(&self) -> Option<i64> {
        let Value::String(text) = &self.0 else { return self.0.as_i64() };
        if text.is_empty() {
            return Some(0);
        }
        let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
        let suffixed =
            units.iter().find_map(|&(unit, size)| Some((text.strip_suffix(unit)?, size)));
        let (count, size) = suffixed.unwrap_or((text, 1));
        Some(count.parse::<i64>().ok()?.saturating_mul(size))
    }
}

impl From<Duration> for Ttl {
    /// Rounds up, so that a short duration does not become no limit.
    fn from(duration: Duration) -> Self {
        let seconds = duration.as_nanos().div_ceil(1_000_000_000);
        Self(i64::try_from(seconds).unwrap_or(i64::MAX).into())
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ttl = Self(Value::deserialize(deserializer)?);
        let hint = "invalid duration, expected whole seconds or text such as \"15m\"";
        ttl.seconds().map(|_| ttl).ok_or_else(|| D::Error::custom(hint))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_time_is_written_in_utc_without_a_z() {
        let time: Time = from_value(json!("2026-01-31T10:25:03+02:00")).unwrap();
        assert_eq!(json!(time), "2026-01-31T08:25:03.000000+00:00");
        assert!(from_value::<Time>(json!("0000-01-01T00:00:00Z")).is_err());
        assert!(from_value::<Time>(json!(time.plus(Duration::MAX))).is_ok());
    }

    #[test]
    fn a_ttl_is_whole_seconds_in_any_unit() {
        let seconds = |given| from_value::<Ttl>(given).map(|ttl| ttl.limit().map(|d| d.as_secs()));
        for (given, expected) in [(json!(5), 5), (json!("5"), 5), (json!("2h"), 7200)] {
            assert_eq!(seconds(given).unwrap(), Some(expected));
        }
        for unlimited in [json!(0), json!(-1), json!(""), json!("-3d")] {
            assert_eq!(seconds(unlimited).unwrap(), None);
        }
        for bad in [json!(1.5), json!("h"), json!("2w"), json!(true)] {
            assert!(seconds(bad).is_err());
        }
    }
}
