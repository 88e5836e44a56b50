//! The ports through which time and ids come in, so that rules need neither.

use std::{
    fmt,
    str::FromStr,
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// An instant, in whole microseconds since the Unix epoch. It displays as RFC 3339 in UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Timestamp(i64);

/// The text is not an RFC 3339 time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an RFC 3339 time")]
#[non_exhaustive]
pub struct InvalidTimestamp;

impl Timestamp {
    /// The instant this many microseconds after the epoch.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// Microseconds since the epoch.
    pub const fn as_micros(self) -> i64 {
        self.0
    }

    /// A later instant, saturating.
    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)))
    }

    /// How long after `earlier` this is, or zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or_default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        write!(f, "{:.6}", jiff::Timestamp::from_microsecond(self.0).unwrap_or(limit))
    }
}

impl FromStr for Timestamp {
    type Err = InvalidTimestamp;

    /// Finer precision rounds up, so "at or after" selects the same instants as was asked.
    fn from_str(text: &str) -> Result<Self, InvalidTimestamp> {
        let instant: jiff::Timestamp = text.parse().map_err(|_| InvalidTimestamp)?;
        Ok(Self(instant.as_microsecond() + i64::from(instant.subsec_nanosecond() % 1000 > 0)))
    }
}

/// The port that tells the time.
pub trait Clock: Send + Sync + 'static {
    /// The current instant.
    fn now(&self) -> Timestamp;
}

/// The system's clock, made to rise with every reading so that one process never stamps two
/// things alike or out of order.
#[derive(Debug, Default)]
pub struct SystemClock {
    last: AtomicI64,
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        self.last.fetch_max(jiff::Timestamp::now().as_microsecond(), Ordering::Relaxed);
        Timestamp(self.last.fetch_add(1, Ordering::Relaxed))
    }
}

/// The port that makes ids.
pub trait IdSource: Send + Sync + 'static {
    /// An id that nobody can guess and that is never given again.
    fn next(&self) -> Uuid;
}

/// The id that always stands for this text.
pub(crate) fn digest(text: &str) -> Uuid {
    Uuid::from_bytes(Sha256::digest(text).first_chunk().copied().unwrap_or_default())
}

/// Random UUIDs from a cryptographic generator.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RandomIds;

impl IdSource for RandomIds {
    fn next(&self) -> Uuid {
        Uuid::new_v4()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_reads_back_from_any_offset_and_rounds_up() {
        let instant: Timestamp = "2026-01-31T10:25:03.046717+02:00".parse().unwrap();
        assert_eq!(instant.to_string(), "2026-01-31T08:25:03.046717Z");
        assert_eq!("2026-01-31T08:25:03.046716001Z".parse(), Ok(instant));
        assert_eq!("yesterday".parse::<Timestamp>(), Err(InvalidTimestamp));
    }

    #[test]
    fn the_system_clock_never_repeats_itself() {
        let clock = SystemClock::default();
        let readings: Vec<_> = (0..1000).map(|_| clock.now()).collect();
        assert!(readings.is_sorted_by(|earlier, later| earlier < later));
    }
}
