//! The namespaces in which a queue label holds work.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::keys;
use crate::api::meta::names;
use crate::api::scheduling::LabelSelector;
use crate::engine::placement::{Labels, Selector, Test};

#[derive(Debug)]
pub struct ManagedNamespaces {
    selector: Selector,
    /// The same, as the API spells it.
    expressions: Vec<Value>,
}

impl ManagedNamespaces {
    pub fn read(written: &Value) -> Result<Self, String> {
        let mut fields = written.as_object().into_iter().flatten().map(|(field, _)| field.as_str());
        if let Some(other) = fields.find(|field| !["matchLabels", "matchExpressions"].contains(field)) {
            return Err(format!("a selector has matchLabels and matchExpressions, and no {other}"));
        }
        let selector = LabelSelector::deserialize(written).map_err(|error| error.to_string())?.to_selector()?;
        let expressions = selector.0.iter().map(|rule| {
            names::key("the key", &rule.key)?;
            let (operator, values) = match &rule.test {
                Test::In(values) => ("In", &values[..]),
                Test::NotIn(values) => ("NotIn", &values[..]),
                Test::Exists => ("Exists", &[][..]),
                Test::DoesNotExist => ("DoesNotExist", &[][..]),
                Test::Above(_) | Test::Below(_) => return Err("a label selector has no Gt or Lt".to_owned()),
            };
            Ok(json!({"key": rule.key, "operator": operator, "values": values}))
        });
        Ok(Self { expressions: expressions.collect::<Result<_, _>>()?, selector })
    }

    pub fn include(&self, labels: &Labels) -> bool {
        self.selector.matches(labels)
    }

    /// Keeps the entries of a webhook configuration that act on the queue label out of all other namespaces.
    /// A PodGroup is queued anywhere, so its guard stays. The chart does the same.
    pub fn confine(&self, configuration: &mut Value) {
        for entry in configuration["webhooks"].as_array_mut().into_iter().flatten() {
            let label = entry.pointer("/objectSelector/matchExpressions/0/key");
            let is_by_queue = label.is_some_and(|label| label == keys::QUEUE_NAME);
            let is_for_groups = entry.pointer("/rules/0/apiGroups/0").is_some_and(|it| it == keys::MUSTER_GROUP);
            if (is_by_queue && !is_for_groups) || entry.get("namespaceSelector").is_some() {
                let tests = &mut entry["namespaceSelector"]["matchExpressions"];
                *tests = tests.as_array().into_iter().flatten().chain(&self.expressions).cloned().collect();
            }
        }
    }
}
