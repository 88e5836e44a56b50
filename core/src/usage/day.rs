//! Days, in UTC.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, civil::Date};

use crate::ambient::Timestamp;

const EPOCH: Date = Date::constant(1970, 1, 1);
const MICROS: i64 = 86_400_000_000;

/// A day in UTC, counted from the Unix epoch. It reads and displays as `2030-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(pub i64);

/// The text is not a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a date such as 2030-01-31")]
#[non_exhaustive]
pub struct InvalidDay;

impl Day {
    /// The day of an instant.
    pub fn of(at: Timestamp) -> Self {
        Self(at.as_micros().div_euclid(MICROS))
    }

    /// The first day of its month, and of the next.
    pub(super) fn month(self) -> (Self, Self) {
        let first = self.0 - i64::from(self.date().day() - 1);
        (Self(first), Self(first + i64::from(self.date().days_in_month())))
    }

    fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_secs(self.0.saturating_mul(86_400)))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(f)
    }
}

impl FromStr for Day {
    type Err = InvalidDay;

    fn from_str(text: &str) -> Result<Self, InvalidDay> {
        let date = Date::strptime("%Y-%m-%d", text).map_err(|_| InvalidDay)?;
        // It would take `30-12-26` for the year 30.
        (date.to_string() == text)
            .then(|| Self(date.duration_since(EPOCH).as_hours() / 24))
            .ok_or(InvalidDay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_ends_at_midnight_in_utc() {
        let day = Day::of("2028-03-01T00:30:00+01:00".parse().unwrap());
        let (first, next) = day.month();
        assert_eq!(
            [day, first, next].map(|it| it.to_string()),
            ["2028-02-29", "2028-02-01", "2028-03-01"]
        );
        assert_eq!("2028-02-29".parse(), Ok(day));
        for bad in ["2027-02-29", "2028-02-29T23:00-05:00", "30-12-26", "yesterday", ""] {
            assert_eq!(bad.parse::<Day>(), Err(InvalidDay), "{bad}");
        }
    }
}
