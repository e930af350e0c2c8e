//! Gives a ClusterQueue, ResourceFlavor or Topology its finalizer as it is created, so that it is never in use without one.

use serde_json::{Value, json};

use crate::api::kueue::{ClusterQueue, ResourceFlavor, Topology};
use crate::api::{Body, Kind, keys};

pub const KINDS: [&Kind; 3] = [ClusterQueue::KIND, ResourceFlavor::KIND, Topology::KIND];

pub fn add_finalizer(object: &mut Value) {
    match &mut object["metadata"]["finalizers"] {
        Value::Array(finalizers) if finalizers.iter().any(|finalizer| finalizer == keys::IN_USE) => {}
        Value::Array(finalizers) => finalizers.push(keys::IN_USE.into()),
        none => *none = json!([keys::IN_USE]),
    }
}
