//! Labels, annotations, lists and scheduling gates, in objects that are plain JSON.

use std::fmt;

use serde_json::{Value, json};

use crate::api::keys;

pub const QUEUE: MetaKey = MetaKey::Label(keys::QUEUE_NAME);
/// Where an owner names a prebuilt Workload. The first that is set counts.
pub const PREBUILT: [MetaKey; 2] = [MetaKey::Annotation(keys::PREBUILT), MetaKey::Label(keys::PREBUILT)];
pub const ELASTIC: MetaKey = MetaKey::Annotation(keys::ELASTIC);
/// What says which Workload is an owner's, and so is fixed while that is queued.
pub const BONDS: [MetaKey; 3] = [PREBUILT[0], PREBUILT[1], ELASTIC];

/// A label or an annotation. An empty one counts as absent, as it does for the controller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetaKey {
    Label(&'static str),
    Annotation(&'static str),
}

impl MetaKey {
    fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::Label(key) => ("labels", key),
            Self::Annotation(key) => ("annotations", key),
        }
    }

    pub fn of(self, object: &Value) -> Option<&str> {
        let (map, key) = self.place();
        object["metadata"][map][key].as_str().filter(|value| !value.is_empty())
    }

    /// [`Self::of`] as a CEL expression, which gives `''` for an absent one.
    pub fn in_cel(self, object: &str) -> String {
        let (map, key) = self.place();
        format!("{object}.?metadata.?{map}[?'{key}'].orValue('')")
    }

    pub fn set(self, object: &mut Value, value: &str) {
        let (map, key) = self.place();
        object["metadata"][map][key] = value.into();
    }

    pub fn remove(self, object: &mut Value) {
        let (map, key) = self.place();
        if let Some(Value::Object(all)) = object["metadata"].get_mut(map) {
            all.remove(key);
        }
    }
}

impl fmt::Display for MetaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "the label {key}"),
            Self::Annotation(key) => write!(f, "the annotation {key}"),
        }
    }
}

/// None, unless it is a list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn has_gate(pod: &Value, name: &str) -> bool {
    items(&pod["spec"]["schedulingGates"]).iter().any(|gate| gate["name"] == name)
}

pub fn add_gate(pod: &mut Value, name: &str) {
    if !has_gate(pod, name) {
        let gates = &mut pod["spec"]["schedulingGates"];
        *gates = [items(gates), &[json!({"name": name})]].concat().into();
    }
}
