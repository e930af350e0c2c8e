//! Gives a ClusterQueue or ResourceFlavor its finalizer as it is created, so that it is never in use without one.

use serde_json::{Value, json};

use crate::api::kueue::{ClusterQueue, ResourceFlavor};
use crate::api::{Body, Kind, keys};

pub const KINDS: [&Kind; 2] = [ClusterQueue::KIND, ResourceFlavor::KIND];

pub fn add_finalizer(object: &mut Value) {
    match &mut object["metadata"]["finalizers"] {
        Value::Array(finalizers) if finalizers.iter().any(|finalizer| finalizer == keys::IN_USE) => {}
        Value::Array(finalizers) => finalizers.push(keys::IN_USE.into()),
        none => *none = json!([keys::IN_USE]),
    }
}
