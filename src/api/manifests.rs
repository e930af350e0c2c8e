//! Reads the YAML or JSON that one would apply.

use serde_json::Value;
use serde_saphyr::Error;

/// Each object, with its place in words for an error. As with kubectl, a list stands for its items.
pub fn read(yaml: &str) -> Result<Vec<(String, Value)>, String> {
    let documents = (1..).zip(documents(yaml)?).filter(|(_, document)| !document.is_null());
    Ok(documents.flat_map(|(number, document)| objects(format!("document {number}"), document)).collect())
}

pub fn documents(yaml: &str) -> Result<Vec<Value>, String> {
    // The parser's own limits would refuse the nodes of a large cluster.
    let options = serde_saphyr::options! {
        with_snippet: false,
        // For kubectl, a file mode of 0644 is 420.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_documents: 1_000_000,
            max_events: 40_000_000,
            max_nodes: 20_000_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| fault(&error))
}

/// The parser words its own limits in Rust's notation.
pub fn fault(error: &Error) -> String {
    let mut cause = error.without_snippet();
    while let Error::AliasError { error, .. } = cause {
        cause = error.without_snippet();
    }
    match (cause, error.location()) {
        (Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. }, Some(at)) => {
            format!("by line {} it is too large or too deeply nested, with its aliases written out", at.line())
        }
        _ => error.to_string(),
    }
}

/// Those of a list, and none of anything else.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn objects(place: String, mut manifest: Value) -> Vec<(String, Value)> {
    match manifest.get_mut("items") {
        Some(Value::Array(items)) => (1..)
            .zip(items)
            .flat_map(|(number, item)| objects(format!("{place}, item {number}"), item.take()))
            .collect(),
        _ => vec![(place, manifest)],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn aliases_that_multiply_are_refused_in_plain_words() {
        let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{}, ", at - 1).repeat(9));
        let fault = super::documents(&format!("a0: &a0 [x]\n{}", String::from_iter((1..12).map(level)))).unwrap_err();
        assert!(fault.starts_with("by line ") && fault.ends_with("with its aliases written out"), "{fault}");
    }
}
