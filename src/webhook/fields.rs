//! Labels, annotations and names, in objects that are plain JSON.

use std::fmt;

use serde_json::Value;

use crate::api::keys;
pub use crate::api::meta::names::is_object_name;

pub const QUEUE: Mark = Mark::Label(keys::QUEUE_NAME);

/// A label or an annotation. An empty one counts as absent, as it does for the controller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Label(&'static str),
    Annotation(&'static str),
}

impl Mark {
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
        if let Some(Value::Object(marks)) = object["metadata"].get_mut(map) {
            marks.remove(key);
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "the label {key}"),
            Self::Annotation(key) => write!(f, "the annotation {key}"),
        }
    }
}
