//! Quantities as they stand in objects. They are parsed where an error can name its field.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::units::{Amount, QuantityError, ResourceName, Resources};

const PATTERN: &str = r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value")]
#[schemars(with = "Value", extend("x-kubernetes-int-or-string" = true, "pattern" = PATTERN, "maxLength" = 64, "minimum" = 0))]
pub struct Quantity(String);

pub type ResourceList = BTreeMap<String, Quantity>;

/// How many different resources one request may name.
pub const MOST_RESOURCES: usize = 256;

impl From<Value> for Quantity {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self(text),
            Value::Null => Self("0".into()),
            other => Self(other.to_string()),
        }
    }
}

impl Quantity {
    pub fn of(resource: &ResourceName, amount: Amount) -> Self {
        Self(amount.spell(resource))
    }

    pub fn request(&self) -> Result<Amount, String> {
        self.0.parse().map_err(|error| self.blame(error))
    }

    pub fn limit(&self) -> Result<Amount, String> {
        Amount::parse_capped(&self.0).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: QuantityError) -> String {
        format!("{:?} {error}", self.0.chars().take(40).collect::<String>())
    }
}

/// Reads what a tenant asks for. An error names the resource.
pub fn requests(list: &ResourceList) -> Result<Resources, String> {
    if list.len() > MOST_RESOURCES {
        return Err(format!("it names more than {MOST_RESOURCES} resources"));
    }
    let read = |(name, quantity): (&String, &Quantity)| {
        quantity.request().map(|amount| (name.as_str().into(), amount)).map_err(|error| format!("{name}: {error}"))
    };
    list.iter().map(read).collect()
}

/// Reads a list that a schema or the API server has checked already.
pub fn checked(list: &ResourceList) -> Resources {
    list.iter().filter_map(|(name, quantity)| Some((name.as_str().into(), quantity.limit().ok()?))).collect()
}

pub fn list(resources: &Resources) -> ResourceList {
    resources.iter().map(|(name, amount)| (name.to_string(), Quantity::of(name, amount))).collect()
}
