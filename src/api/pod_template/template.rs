//! A pod template as a field of an object.
//!
//! Templates are opaque to our schemas, so anything can stand in one. A bad template is a value
//! here and not a decoding error: it must stall only the object that carries it.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{PodClaim, PodTemplate, wire};
use crate::api::shared;

#[derive(Clone, Debug, PartialEq)]
pub struct Template(pub Result<Arc<PodTemplate>, String>);

impl Template {
    pub fn of(template: &Value) -> Self {
        Self::shared(&template.to_string())
    }

    fn shared(json: &str) -> Self {
        Self(shared::share(json, || wire::read(json)))
    }

    /// `None` if it cannot be read.
    pub fn get(&self) -> Option<&PodTemplate> {
        self.0.as_deref().ok()
    }

    pub fn claims(&self) -> &[PodClaim] {
        self.get().map_or(&[], |template| &template.needs.claims)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(from).map(|raw| Self::shared(raw.get()))
    }
}

impl JsonSchema for Template {
    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    /// A full schema of pods would make every status write half as costly again for the API server.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
