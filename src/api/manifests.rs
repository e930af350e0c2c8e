//! Reads the YAML or JSON that one would apply.

use serde_json::Value;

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
    serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| error.to_string())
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
