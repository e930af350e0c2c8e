//! Instants as the caller reports them. The engine reads no clock.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const NEVER: Self = Self(i64::MAX);

    /// The time since `earlier`, or zero if that is still to come.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// The same instant on a clock that has stepped by so many milliseconds.
    pub fn shifted(self, millis: i64) -> Self {
        if self == Self::NEVER { self } else { Self(self.0.saturating_add(millis)) }
    }

    /// The next whole second. The API stores no finer time, and a deadline must not come early.
    pub fn ceil_second(self) -> Self {
        Self(self.0.saturating_add(999).div_euclid(1000) * 1000)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

/// In RFC 3339, and never earlier than it is.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from_millisecond(self.ceil_second().0).unwrap_or(Timestamp::MAX).fmt(f)
    }
}
