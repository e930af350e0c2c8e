//! Reads Kubernetes quantities, apart from the operator's parser so that it can check that one.

use serde_json::Value;

/// A quantity in thousandths of its unit, rounded up. Zero if it is absent.
///
/// # Panics
/// If it is not a quantity, or is too large for an `i128`.
pub fn millis(quantity: &Value) -> i128 {
    let parsed = match quantity {
        Value::Null => Some(0),
        Value::String(text) => parse(text),
        other => parse(&other.to_string()),
    };
    parsed.unwrap_or_else(|| panic!("{quantity} is not a quantity"))
}

fn parse(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let rank = |suffixes: [&str; 6]| (1..).zip(suffixes).find_map(|(rank, known)| (known == suffix).then_some(rank));

    let (twos, tens): (i32, i32) = if let Some(rank) = rank(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * rank, 0)
    } else if let Some(rank) = rank(["k", "M", "G", "T", "P", "E"]) {
        (0, 3 * rank)
    } else {
        match suffix {
            "" => (0, 0),
            "m" => (0, -3),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        }
    };
    let scaled = digits.checked_mul(1 << twos)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let power = 10_i128.checked_pow(tens.unsigned_abs())?;
    if tens < 0 { Some((scaled + power - 1).div_euclid(power)) } else { scaled.checked_mul(power) }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_each_notation() {
        let cases = [
            ("2", Some(2_000)),
            ("0.5", Some(500)),
            ("250m", Some(250)),
            ("0.0001", Some(1)),
            ("1e3", Some(1_000_000)),
            ("1E", Some(10_i128.pow(21))),
            ("1.5Ki", Some(1_536_000)),
            ("1GB", None),
            ("banana", None),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text), expected, "{text}");
        }
    }
}
