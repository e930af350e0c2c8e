//! Reading and spelling Kubernetes quantities, exactly.

use muster::api::quantity;
use muster::engine::units::{Amount, QuantityError, Resources};

fn read(json: &str) -> Result<Resources, String> {
    quantity::requests(&serde_json::from_str(json).unwrap())
}

#[test]
fn every_notation_means_what_it_means_to_kubernetes() {
    for (text, millis) in [
        ("0.5", 500),
        (".5", 500),
        ("500m", 500),
        ("+2", 2000),
        ("1e3", 1_000_000),
        ("1E-3", 1),
        ("1Ki", 1_024_000),
        ("1.5Gi", 1_610_612_736_000),
        ("100M", 100_000_000_000),
        ("1E", 10_i128.pow(21)),
        ("9007199254740993", 9_007_199_254_740_993_000),
        ("1n", 1),
        ("1.0001", 1001),
        ("-0", 0),
    ] {
        assert_eq!(text.parse().map(Amount::millis), Ok(millis), "{text}");
    }
}

#[test]
fn a_number_and_a_string_mean_the_same() {
    assert_eq!(read(r#"{"cpu": 2, "memory": 0.5}"#).unwrap(), read(r#"{"cpu": "2", "memory": "500m"}"#).unwrap());
}

#[test]
fn what_is_not_a_quantity_is_refused_by_name() {
    for text in ["1GB", "banana", "", ".", "1.2.3", "1e", "1ki", "Gi", "1 Gi"] {
        let error = read(&format!(r#"{{"memory": "{text}"}}"#)).unwrap_err();
        assert!(error.starts_with(&format!("memory: {text:?} is not a quantity")), "{error}");
    }
}

#[test]
fn a_request_is_never_negative_or_capped_but_a_limit_may_be_capped() {
    assert_eq!("-1m".parse::<Amount>(), Err(QuantityError::Negative));
    for text in ["9223372036854775808", "8Ei", "1e999"] {
        assert_eq!(text.parse::<Amount>(), Err(QuantityError::TooLarge), "{text}");
        assert_eq!(Amount::parse_capped(text), Ok(Amount::MAX), "{text}");
    }
}

#[test]
fn amounts_are_spelled_as_people_write_them() {
    for (resource, text, spelled) in [
        ("cpu", "1.5", "1500m"),
        ("cpu", "2k", "2000"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "1e8", "100M"),
        ("memory", "1025", "1025"),
        ("hugepages-2Mi", "0", "0"),
    ] {
        assert_eq!(text.parse::<Amount>().unwrap().spell(&resource.into()), spelled);
    }
}

#[test]
fn what_is_spelled_reads_back_the_same() {
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..2000 {
        let suffix = rng.choice(["m", "", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"]).unwrap();
        let text = format!("{}{}{suffix}", rng.u32(..100_000), rng.choice(["", ".5", ".001"]).unwrap());
        let amount: Amount = text.parse().unwrap();
        for resource in ["cpu", "memory"] {
            assert_eq!(amount.spell(&resource.into()).parse(), Ok(amount), "{text} of {resource}");
        }
    }
}

#[test]
fn what_is_too_unwieldy_to_pass_on_is_refused_but_a_pod_that_has_it_is_read_exactly() {
    let zeros = "0".repeat(1 << 16);
    for (text, capped) in [
        (format!("{zeros}64"), Amount::units(64)),
        (format!("1{zeros}"), Amount::MAX),
        ("9".repeat(1 << 16), Amount::MAX),
        (format!("0.{zeros}1"), "1m".parse().unwrap()),
        ("1e-2147483648".into(), "1m".parse().unwrap()),
        ("0e1000".into(), Amount::ZERO),
        ("1e4294967297".into(), Amount::units(10)),
    ] {
        assert_eq!(text.parse::<Amount>(), Err(QuantityError::Unwieldy));
        assert_eq!(Amount::parse_capped(&text), Ok(capped));
    }
    assert_eq!("1e2147483647".parse::<Amount>(), Err(QuantityError::TooLarge));
    assert_eq!("1e99999999999999999999".parse::<Amount>(), Err(QuantityError::Malformed));
}

/// `FUZZ_CASES` asks for a longer run.
fn seeded_cases() -> impl Iterator<Item = fastrand::Rng> {
    (0..std::env::var("FUZZ_CASES").map_or(20_000, |cases| cases.parse().unwrap())).map(fastrand::Rng::with_seed)
}

#[test]
fn any_spelling_of_a_known_fraction_reads_as_that_fraction() {
    for mut rng in seeded_cases() {
        let digits = rng.u64(..) >> rng.u32(..64);
        let (suffix, twos, tens) = match rng.u8(..3) {
            0 => rng
                .choice((1..).zip("KMGTPE".chars()).take(6).collect::<Vec<_>>())
                .map(|(n, c)| (format!("{c}i"), 10 * n, 0)),
            1 => {
                let n = rng.usize(..10);
                Some((["n", "u", "m", "", "k", "M", "G", "T", "P", "E"][n].into(), 0, 3 * n as i32 - 9))
            }
            _ => Some(rng.i32(-25..25)).map(|n| (format!("{}{n:+}", if rng.bool() { 'e' } else { 'E' }), 0, n)),
        }
        .unwrap();
        let padded = format!("{}{digits}", "0".repeat(rng.usize(..12)));
        let (whole, fraction) = padded.split_at(rng.usize(..=padded.len()));
        let text = format!("{whole}.{fraction}{}{suffix}", "0".repeat(rng.usize(..12)));

        let (scaled, tens) = (u128::from(digits) << twos, tens + 3 - fraction.len() as i32);
        let power = 10_u128.saturating_pow(tens.unsigned_abs());
        let millis = if tens < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) };
        let expected = i128::try_from(millis).ok().filter(|millis| *millis <= Amount::MAX.millis());
        assert_eq!(text.parse().map(Amount::millis), expected.ok_or(QuantityError::TooLarge), "{text}");
    }
}

#[test]
fn any_text_is_refused_or_reads_as_an_amount_in_range() {
    let pieces = "0 1 9 000 2147483647 9223372036854775807 . . - + e E i K k m n G Ei é ٣ \t \u{a0} \0 _ x";
    let pieces: Vec<&str> = pieces.split(' ').collect();
    let mut accepted = 0;
    for mut rng in seeded_cases() {
        let text: String = (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let capped = Amount::parse_capped(&text);
        assert!(capped.iter().all(|amount| (Amount::ZERO..=Amount::MAX).contains(amount)), "{text}");
        match text.parse::<Amount>() {
            Ok(amount) => {
                assert_eq!((capped, amount.to_string().parse()), (Ok(amount), Ok(amount)), "{text}");
                accepted += 1;
            }
            Err(QuantityError::TooLarge) => assert_eq!(capped, Ok(Amount::MAX), "{text}"),
            Err(QuantityError::Unwieldy) => {}
            Err(fault) => assert_eq!(capped, Err(fault), "{text}"),
        }
    }
    assert!(accepted > 500, "only {accepted} were quantities");
}
