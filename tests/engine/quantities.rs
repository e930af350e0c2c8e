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
