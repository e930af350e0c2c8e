//! Exact amounts of a resource, and their spelling as Kubernetes quantities.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::str::FromStr;

use super::ResourceName;

/// Thousandths of a unit, which is the finest that Kubernetes keeps of a request.
///
/// A quantity is at most 2^63 - 1 units, so any pod count times any quantity fits with room to
/// spare. Sums saturate all the same: an overflow must never read as free quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(i128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("is not a quantity (write, for example, 500m, 2, 1.5Gi or 100M)")]
    Malformed,
    #[error("is negative")]
    Negative,
    #[error("is larger than 2^63 - 1")]
    TooLarge,
    #[error("has more than {LONGEST_QUANTITY} characters, or an exponent beyond {LARGEST_EXPONENT}")]
    Unwieldy,
}

/// Muster passes requests on to the API server, whose arithmetic takes time by their length and their exponent.
const LONGEST_QUANTITY: usize = 128;
const LARGEST_EXPONENT: u64 = 999;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Amount {
    pub const ZERO: Self = Self(0);
    /// The largest amount that a quantity can state.
    pub const MAX: Self = Self::units(i64::MAX);

    pub const fn units(units: i64) -> Self {
        Self(units as i128 * 1000)
    }

    pub const fn millis(self) -> i128 {
        self.0
    }

    pub const fn from_millis(millis: i128) -> Self {
        Self(millis)
    }

    /// For figures that people look at, and that nothing is compared by exactly.
    pub fn as_units(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Parses a limit, or what the API server has accepted. Capping is safe for those only.
    pub fn parse_capped(text: &str) -> Result<Self, QuantityError> {
        parse(text).map(|(amount, _)| amount.min(Self::MAX))
    }

    pub fn ceil_to_unit(self) -> Self {
        Self(self.0.saturating_add(999).div_euclid(1000) * 1000)
    }

    pub fn floor_to_unit(self) -> Self {
        Self(self.0.div_euclid(1000) * 1000)
    }

    /// One of so many equal parts, rounded down.
    pub fn split(self, parts: u32) -> Self {
        Self(self.0 / i128::from(parts.max(1)))
    }

    pub fn or_zero(self) -> Self {
        self.max(Self::ZERO)
    }

    /// The part that `some` of `all` pods account for, rounded up.
    pub fn share(self, some: u32, all: u32) -> Self {
        let all = i128::from(all.max(1));
        Self((self * some).0.saturating_add(all - 1) / all)
    }

    /// The quantity as people write it for this resource: `1536Mi` of memory, `1500m` of CPU.
    pub fn spell(self, resource: &ResourceName) -> String {
        // Such as `gpu.memory`, which some sites count in bytes and others in MiB.
        let looks_like_bytes = || self.0 >= 1000 << 28 && resource.as_str().ends_with("memory");
        if (resource.counts_bytes() || looks_like_bytes()) && self.0 != 0 && self.0 % 1000 == 0 {
            let bytes = self.0 / 1000;
            let in_units = |base: i128, suffixes: &[&str]| {
                let scales = (1..).map(|power| base.pow(power));
                let exact = suffixes.iter().zip(scales).filter(|(_, scale)| bytes % scale == 0);
                exact.last().map(|(suffix, scale)| format!("{}{suffix}", bytes / scale))
            };
            let spellings = [in_units(1024, &BINARY), in_units(1000, &DECIMAL[4..])];
            if let Some(shortest) = spellings.into_iter().flatten().min_by_key(String::len) {
                return shortest;
            }
        }
        self.to_string()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            _ => write!(f, "{}m", self.0),
        }
    }
}

impl FromStr for Amount {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > LONGEST_QUANTITY {
            return Err(QuantityError::Unwieldy);
        }
        match parse(text)? {
            (amount, _) if amount > Self::MAX => Err(QuantityError::TooLarge),
            (_, exponent) if exponent.unsigned_abs() > LARGEST_EXPONENT => Err(QuantityError::Unwieldy),
            (amount, _) => Ok(amount),
        }
    }
}

/// Reads a quantity in one pass without going through a float, and rounds up to a thousandth. Also returns its exponent.
fn parse(text: &str) -> Result<(Amount, i64), QuantityError> {
    // Kubernetes trims before it unescapes, so it does not trim what JSON has to escape.
    let text = text.trim_matches(|c: char| c.is_whitespace() && !c.is_ascii_control());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return Err(QuantityError::Malformed);
    }
    let (factor, exponent) = scale_of(suffix).ok_or(QuantityError::Malformed)?;

    // Long multiplication, lowest digit first, so that no digit of a long fraction is lost.
    let mut digits = whole.bytes().chain(fraction.bytes()).rev();
    // Kubernetes keeps the low 32 bits of an exponent, and a pod runs with what that comes to.
    let mut place = i64::from(exponent as i32) + 3 - fraction.len() as i64;
    let (mut millis, mut carry, mut inexact) = (0_i128, 0_i128, false);
    loop {
        match digits.next() {
            Some(digit) => carry += i128::from(digit - b'0') * factor,
            None if carry == 0 => break,
            None => {}
        }
        match (carry % 10, u32::try_from(place.min(30))) {
            (0, _) => {}
            (digit, Ok(place)) => millis = millis.saturating_add(digit * 10_i128.pow(place)),
            (_, Err(_)) => inexact = true,
        }
        carry /= 10;
        place += 1;
    }
    match Amount(millis.saturating_add(inexact.into())) {
        amount if amount != Amount::ZERO && text.starts_with('-') => Err(QuantityError::Negative),
        amount => Ok((amount, exponent)),
    }
}

/// A suffix as a factor and a power of ten.
fn scale_of(suffix: &str) -> Option<(i128, i64)> {
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((1, 3 * index as i64 - 9));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl Mul<u32> for Amount {
    type Output = Self;

    fn mul(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}
