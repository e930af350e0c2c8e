//! How a description points into an object, and asks about it.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

/// A JSON pointer.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix('/') {
            Some(steps) if !steps.split('/').any(str::is_empty) => Ok(Self(text)),
            _ => Err(format!("{text:?} is not a JSON pointer, such as /spec/suspend")),
        }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Pointer {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Null if there is nothing.
    pub fn of<'a>(&self, object: &'a Value) -> &'a Value {
        object.pointer(&self.0).unwrap_or(&Value::Null)
    }

    /// What stands here or under another letter case of the last step, and where.
    pub fn in_any_case<'a>(&self, object: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
        let (parent, last) = self.0.rsplit_once('/').unwrap_or_default();
        let keys = object.pointer(parent).and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let others = keys.filter(move |key| *key != last && key.to_lowercase() == last.to_lowercase());
        let pointers = [self.0.clone()].into_iter().chain(others.map(move |key| format!("{parent}/{key}")));
        pointers.filter_map(|pointer| object.pointer(&pointer).map(|part| (pointer, part)))
    }

    /// Whether a step could be an index, so that `set` would replace a list with a map.
    pub fn may_enter_a_list(&self) -> bool {
        self.0.split('/').any(|step| step.parse::<usize>().is_ok())
    }

    /// The merge patch that puts a value here.
    pub fn set(&self, value: Value) -> Value {
        nest(&self.0, value)
    }
}

/// The merge patch that puts a value at a pointer that passes through no list.
pub fn nest(pointer: &str, value: Value) -> Value {
    let steps = pointer.rsplit('/').filter(|step| !step.is_empty());
    steps.fold(value, |inner, step| json!({step.replace("~1", "/").replace("~0", "~"): inner}))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WirePredicate")]
pub enum Predicate {
    /// A condition in `status.conditions` has this status.
    Condition(String, String),
    /// A field has one of these values, where null stands for none.
    Field(Pointer, Vec<Value>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WirePredicate {
    condition: Option<String>,
    status: Option<String>,
    field: Option<Pointer>,
    r#in: Option<Vec<Value>>,
}

impl TryFrom<WirePredicate> for Predicate {
    type Error = &'static str;

    fn try_from(WirePredicate { condition, status, field, r#in }: WirePredicate) -> Result<Self, Self::Error> {
        match (condition, status.as_deref(), field, r#in) {
            (Some(kind), None | Some("True" | "False"), None, None) => {
                Ok(Self::Condition(kind, status.unwrap_or_else(|| "True".into())))
            }
            (None, None, Some(field), Some(values)) if !values.is_empty() => Ok(Self::Field(field, values)),
            _ => Err(r#"expected `condition`, perhaps with `status: "False"`, or else `field` and a list `in`"#),
        }
    }
}

impl Predicate {
    /// What it found, in words, if the object passes.
    pub fn finds(&self, object: &Value) -> Option<String> {
        match self {
            Self::Condition(kind, status) => {
                let mut conditions = object["status"]["conditions"].as_array()?.iter();
                let found =
                    conditions.find(|condition| condition["type"] == *kind && condition["status"] == *status)?;
                Some(found["message"].as_str().map_or_else(|| format!("{kind} is {status}"), str::to_owned))
            }
            Self::Field(field, values) => {
                values.contains(field.of(object)).then(|| format!("{field} is {}", field.of(object)))
            }
        }
    }

    pub fn passes(&self, object: &Value) -> bool {
        self.finds(object).is_some()
    }
}
