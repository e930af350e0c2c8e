//! An amount of a resource times a length of time, exactly.

use std::ops::{Add, Neg, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Amount, ResourceName};

const HOUR: i128 = 3_600_000;

/// Thousandths of a unit, times milliseconds. That is stored as text, since it may be too large for a JSON number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hours(i128);

impl Hours {
    pub const ZERO: Self = Self(0);

    pub fn of(amount: Amount, span: Duration) -> Self {
        Self(amount.millis().saturating_mul(span.as_millis() as i128))
    }

    /// The inverse of `parts`.
    pub fn join(whole: Amount, remainder: u32) -> Self {
        Self(whole.millis().saturating_mul(HOUR).saturating_add(remainder.into()))
    }

    /// As a quantity of hours, and what is too fine for that.
    pub fn parts(self) -> (Amount, u32) {
        (Amount::from_millis(self.0.div_euclid(HOUR)).min(Amount::MAX), self.0.rem_euclid(HOUR) as u32)
    }

    /// For figures that people look at.
    pub fn as_units(self) -> f64 {
        self.0 as f64 / (1000 * HOUR) as f64
    }

    /// The part that `some` is of `all`, to about fifteen digits.
    pub fn share(self, some: f64, all: f64) -> Self {
        if some >= all { self } else { Self((self.0 as f64 * (some / all)) as i128) }
    }

    /// The charge that comes to this in so long.
    pub fn over(self, span: Duration) -> Amount {
        Amount::from_millis(self.0 / span.as_millis().max(1) as i128)
    }

    /// How long it takes to use them up, rounded up. `None` if that is for ever.
    pub fn last(self, rate: Amount) -> Option<Duration> {
        let millis = self.0.max(0).saturating_add(rate.millis() - 1).checked_div(rate.millis())?;
        u64::try_from(millis).ok().map(Duration::from_millis)
    }

    /// With three or four digits, and bytes as `Gi`.
    pub fn spell(self, resource: &ResourceName) -> String {
        let (unit, suffix) = if resource.counts_bytes() { (f64::from(1 << 30), "Gi") } else { (1.0, "") };
        let units = self.as_units() / unit;
        let scale = 10_f64.powi(3 - (units.abs().max(1.0).log10() as i32).min(3));
        format!("{}{suffix}", (units * scale).round() / scale)
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> Self {
        hours.0.to_string()
    }
}

impl TryFrom<String> for Hours {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl Add for Hours {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Hours {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Neg for Hours {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl std::iter::Sum for Hours {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::ZERO, Add::add)
    }
}
