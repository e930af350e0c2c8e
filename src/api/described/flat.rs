//! The parts of a pod template that an admission adds to, for kinds that keep them side by side in one struct.

use serde_json::{Value, json};

const FIELDS: [[&str; 2]; 5] = [
    ["metadata", "labels"],
    ["metadata", "annotations"],
    ["spec", "nodeSelector"],
    ["spec", "tolerations"],
    ["spec", "schedulingGates"],
];

/// Takes a template, or a merge patch for one, whose nulls it keeps.
pub fn flatten(template: &Value) -> Value {
    Value::from_iter(FIELDS.iter().filter_map(|[part, field]| Some((*field, template[part].get(field)?.clone()))))
}

/// The template with what such a struct adds to it.
pub fn laid_over(template: &Value, flat: &Value) -> Value {
    let mut whole = if template.is_object() { template.clone() } else { json!({}) };
    for [part, field] in FIELDS {
        let added = match (&whole[part][field], &flat[field]) {
            (_, Value::Null) => continue,
            (Value::Array(own), Value::Array(more)) => {
                own.iter().chain(more.iter().filter(|item| !own.contains(item))).cloned().collect()
            }
            (_, more) => more.clone(),
        };
        json_patch::merge(&mut whole, &json!({part: {field: added}}));
    }
    whole
}
