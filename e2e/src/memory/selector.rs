//! Selectors of labels and fields, as objects and as query strings.

use serde_json::{Value, json};

use super::edit::fields;
use crate::View;

/// Whether labels satisfy a LabelSelector or a term of a node affinity. An absent one selects all.
pub fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |rule: &Value| {
        let value = &labels[rule.text("/key")];
        match rule.text("/operator") {
            "In" => rule.items("/values").contains(value),
            "NotIn" => !rule.items("/values").contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            other => panic!("the operator {other} needs the real control plane"),
        }
    };
    has_all(&selector["matchLabels"], labels) && selector.items("/matchExpressions").iter().all(holds)
}

pub fn has_all(wanted: &Value, labels: &Value) -> bool {
    fields(wanted).all(|(key, value)| labels[key] == *value)
}

/// The `labelSelector` and `fieldSelector` of a request.
pub struct Filter {
    labels: Value,
    fields: Vec<Value>,
}

impl Filter {
    pub fn new(labels: &str, fields: &str) -> Self {
        Self { labels: json!({"matchExpressions": rules(labels)}), fields: rules(fields) }
    }

    pub fn passes(&self, object: &impl View) -> bool {
        let holds = |rule: &Value| {
            let value = object.text(&format!("/{}", rule.text("/key").replace('.', "/")));
            (rule["values"][0] == value) == (rule["operator"] == "In")
        };
        selects(&self.labels, object.at("/metadata/labels")) && self.fields.iter().all(holds)
    }
}

fn rules(query: &str) -> Vec<Value> {
    assert!(!query.contains('('), "the selector {query} needs the real control plane");
    let rule = |term: &str| match (term.split_once("!="), term.split_once('='), term.strip_prefix('!')) {
        (Some((key, value)), ..) => json!({"key": key, "operator": "NotIn", "values": [value]}),
        (_, Some((key, value)), _) => json!({"key": key, "operator": "In", "values": [value]}),
        (.., Some(key)) => json!({"key": key, "operator": "DoesNotExist"}),
        _ => json!({"key": term, "operator": "Exists"}),
    };
    query.split_terminator(',').map(rule).collect()
}
