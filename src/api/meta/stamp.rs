//! The API's timestamps.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::engine::units::Time;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// The first second of the year 0 and the last of 9999, which are all that RFC 3339 can spell.
const FIRST: i64 = -62_167_219_200;
const LAST: i64 = 253_402_300_799;

/// A time as the API stores it, in whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "", extend("format" = "date-time"))]
pub struct Stamp(i64);

impl Stamp {
    pub fn time(self) -> Time {
        Time(self.0 * 1000)
    }

    /// The API server stores more than jiff's `Timestamp` reads: the last day of 9999, offsets of up to 99 hours,
    /// text after a second `T`, and the years beside 0 to 9999 that it gets by applying an offset.
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(['T', 't']);
        let (mut date, (clock, rest)) = (parts.next()?.rsplitn(3, '-'), parts.next()?.split_at_checked(8)?);
        let (day, month) = (date.next()?.parse().ok()?, date.next()?.parse().ok()?);
        let date = match date.next()?.parse::<i64>().ok()? {
            ..0 => return Some(Self(FIRST)),
            10_000.. => return Some(Self(LAST)),
            year => Date::new(year as i16, month, day).ok()?,
        };
        let local = date.to_datetime(clock.parse().ok()?).duration_since(EPOCH).as_secs();
        Some(Self((local - offset(rest)?).clamp(FIRST, LAST)))
    }
}

/// The seconds east of UTC that the end of a timestamp names.
fn offset(text: &str) -> Option<i64> {
    if text.ends_with(['Z', 'z']) {
        return Some(0);
    }
    let (sign, span) = text.split_at(text.rfind(['+', '-'])? + 1);
    let (hours, minutes) = span.split_once(':')?;
    let seconds = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
    Some(if sign.ends_with('-') { -seconds } else { seconds })
}

impl From<Time> for Stamp {
    fn from(time: Time) -> Self {
        Self(time.0.div_euclid(1000))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", EPOCH.saturating_add(SignedDuration::from_secs(self.0.clamp(FIRST, LAST))))
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl TryFrom<String> for Stamp {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not a time such as 2030-01-31T12:00:00Z"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_api_server_stores_is_read() {
        let cases = [
            ("2030-01-31T12:00:00Z", "2030-01-31T12:00:00Z"),
            ("1969-12-31t23:59:59.999999999999z", "1969-12-31T23:59:59Z"),
            ("2030-01-31T12:00:00.5+01:30", "2030-01-31T10:30:00Z"),
            ("2030-01-01T00:00:00-99:99", "2030-01-05T04:39:00Z"),
            ("2030-01-31T12:00:00-5Ztrailing", "2030-01-31T12:00:00Z"),
            ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
            ("9999-12-31T23:59:59-01:00", "9999-12-31T23:59:59Z"),
            ("10000-01-01T00:59:59Z", "9999-12-31T23:59:59Z"),
            ("0000-01-01T00:00:00+01:00", "0000-01-01T00:00:00Z"),
            ("-0001-12-31T23:00:00Z", "0000-01-01T00:00:00Z"),
        ];
        for (stored, read) in cases {
            assert_eq!(Stamp::parse(stored).unwrap().to_string(), read, "{stored}");
        }
        assert_eq!(Stamp::parse("1970-01-02T00:00:01Z").unwrap().time(), Time(86_401_000));
        assert_eq!(Stamp::from(Time::NEVER).to_string(), "9999-12-31T23:59:59Z");
        for text in ["", "today", "2030-02-30T12:00:00Z", "2030-01-31T12:00:00", "2030-01-31T25:00:00Z"] {
            assert_eq!(Stamp::parse(text), None, "{text}");
        }
    }
}
