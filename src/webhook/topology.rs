//! Keeps a pod that waits for its domain from choosing one for itself. The API server fixes its selectors afterwards.

use serde_json::Value;

use super::denial::Denial;
use super::fields::{MetaKey, has_gate};
use crate::api::keys;

/// What ties it to its assignment.
pub const KEYS: [MetaKey; 2] = [MetaKey::Label(keys::POD_SET), MetaKey::Annotation(keys::WORKLOAD)];

/// What the API server lets anyone narrow while a pod has a gate.
pub const FIELDS: [&str; 2] = ["nodeSelector", "affinity"];

pub fn guard(old: &Value, new: &Value) -> Result<(), Denial> {
    if !has_gate(old, keys::TOPOLOGY_GATE) {
        Ok(())
    } else if !has_gate(new, keys::TOPOLOGY_GATE) || FIELDS.iter().any(|it| old["spec"][it] != new["spec"][it]) {
        Err(Denial::Placed)
    } else {
        KEYS.into_iter().find(|key| key.of(old) != key.of(new)).map_or(Ok(()), |key| Err(Denial::KeyChanged(key)))
    }
}
