//! Kubernetes' rules for the names of objects, and for the keys and values of labels. An error names the field.

use crate::engine::placement::Labels;

const LONGEST_NAME: usize = 253;
const LONGEST_WORD: usize = 63;

/// Whether it is a DNS subdomain, as Kubernetes defines one.
pub fn is_object_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && name.split('.').all(is_part)
}

/// Whether it is a DNS label, as the name of a namespace or a pod set must be.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= LONGEST_WORD && is_part(name)
}

fn is_part(part: &str) -> bool {
    !part.is_empty()
        && part.trim_matches('-') == part
        && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_word(text: &str) -> bool {
    let ends = |c: char| c.is_ascii_alphanumeric();
    text.len() <= LONGEST_WORD
        && text.starts_with(ends)
        && text.ends_with(ends)
        && text.chars().all(|c| ends(c) || "-_.".contains(c))
}

pub fn object_name(field: &str, name: &str) -> Result<(), String> {
    let rule = "a valid name: use up to 253 of a-z, 0-9, '-' and '.', with a letter or digit at each end";
    require(is_object_name(name), field, name, rule)
}

/// That of a label, an annotation or a taint, or the name of a resource.
pub fn key(field: &str, key: &str) -> Result<(), String> {
    let is_key = key.split_once('/').map_or(is_word(key), |(prefix, name)| is_object_name(prefix) && is_word(name));
    let rule = "a valid key: use up to 63 letters, digits, '-', '_' and '.', after an optional DNS name and '/'";
    require(is_key, field, key, rule)
}

/// That of a label or a taint.
pub fn value(field: &str, value: &str) -> Result<(), String> {
    let rule =
        "a valid label value: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    require(value.is_empty() || is_word(value), field, value, rule)
}

pub fn labels(field: &str, labels: &Labels) -> Result<(), String> {
    labels.iter().try_for_each(|(name, text)| key(field, name).and_then(|()| value(field, text)))
}

fn require(holds: bool, field: &str, text: &str, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{field} has {text:?}, which is not {rule}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn object_names_are_dns_subdomains() {
        for name in ["a", "train-1.b", &"a".repeat(253)] {
            assert!(is_object_name(name), "{name}");
        }
        for name in ["", "Train", "a_b", "-a", "a-.b", "a..b", "a/b", "a?b", &"a".repeat(254)] {
            assert!(!is_object_name(name), "{name}");
        }
    }

    #[test]
    fn a_key_may_have_a_prefix_and_a_value_may_be_empty() {
        for text in ["cpu", "A_b.c", "example.com/GPU", &"a".repeat(63)] {
            assert_eq!(key("field", text), Ok(()));
        }
        for text in ["", "@cpu", "Example.com/gpu", "/gpu", "a/b/c", "a/", &"a".repeat(64)] {
            assert!(key("field", text).is_err(), "{text}");
        }
        assert_eq!(["", "a-B", "a/b", "-a"].map(|text| value("field", text).is_ok()), [true, true, false, false]);
    }
}
