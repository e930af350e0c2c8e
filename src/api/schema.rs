//! What the type of a custom resource states about its CRD, beside its fields.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Body;

pub const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub const DNS_LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const LABEL_KEY: &str = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";

pub trait CustomResource: Body + JsonSchema {
    const NAMESPACED: bool = false;
    const SHORT_NAMES: &[&str];
    const COLUMNS: &[Column] = &[];
    const SELECTABLE: &[&str] = &[];
}

/// A column of `kubectl get`.
pub struct Column {
    pub name: &'static str,
    pub kind: &'static str,
    pub path: &'static str,
    pub wide: bool,
}

impl Column {
    pub const fn text(name: &'static str, path: &'static str) -> Self {
        Self { name, kind: "string", path, wide: false }
    }

    pub const fn number(name: &'static str, path: &'static str) -> Self {
        Self { kind: "integer", ..Self::text(name, path) }
    }

    /// Shown only with `-o wide`.
    pub const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }
}

/// Reads an `int32` that a schema without bounds let pass, as the nearest number that fits.
pub fn clamped<'de, D: Deserializer<'de>, T: From<i32> + Default>(from: D) -> Result<T, D::Error> {
    let narrow = |wide: i64| T::from(wide.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    Ok(Option::deserialize(from)?.map(narrow).unwrap_or_default())
}

/// [`clamped`], for a count.
pub fn clamped_count<'de, D: Deserializer<'de>, T: From<u32> + Default>(from: D) -> Result<T, D::Error> {
    let count: Option<i32> = clamped(from)?;
    Ok(count.map(|count| T::from(count.max(0).unsigned_abs())).unwrap_or_default())
}

/// A field of a feature that Muster lacks. It is in the schema so that it is refused, and not silently pruned.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(description = "", extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Unsupported {}

/// A field that may hold any object.
#[derive(JsonSchema)]
#[schemars(description = "", extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Opaque {}
