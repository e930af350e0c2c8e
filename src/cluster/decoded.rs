//! Decodes what the API server sends straight into the slim form that is kept of it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::core::{DynamicResourceScope, ListMeta, ObjectMeta};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::api::{Body, Kind, Meta, Object};

/// An object whose body may be unreadable. That must not fail the list or the watch that it came in.
#[derive(Clone)]
pub struct Decoded<T> {
    pub meta: Meta,
    body: Result<T, String>,
    /// The watcher asks for this, and reads only the version from it.
    pub(super) position: Arc<ObjectMeta>,
}

impl<T: Body> Decoded<T> {
    pub fn into_object(self) -> Result<Object<T>, String> {
        self.into_object_of(T::KIND)
    }
}

impl<T> Decoded<T> {
    pub fn and_then<U>(self, read: impl FnOnce(T) -> Result<U, String>) -> Decoded<U> {
        Decoded { meta: self.meta, body: self.body.and_then(read), position: self.position }
    }

    pub fn into_object_of(self, kind: &Kind) -> Result<Object<T>, String> {
        match self.body {
            Ok(body) => Ok(Object { meta: self.meta, body, arrival: 0 }),
            Err(error) => Err(format!("cannot read {} {}: {error}", kind.name, self.meta.key())),
        }
    }
}

#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default)]
    pub metadata: ListMeta,
    pub items: Vec<T>,
}

/// An object of any kind, for its metadata alone.
#[derive(Deserialize)]
pub struct Envelope {
    pub metadata: Meta,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Decoded<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(from)?;
        let Envelope { metadata: meta } = serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        let position = ObjectMeta { resource_version: Some(meta.resource_version.into()), ..ObjectMeta::default() };
        let body = serde_json::from_str(raw.get()).map_err(|error| error.to_string());
        Ok(Self { meta, body, position: position.into() })
    }
}

impl<T> fmt::Debug for Decoded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at version {}", self.meta.key(), String::from(self.meta.resource_version))
    }
}

impl<T> Resource for Decoded<T> {
    type DynamicType = &'static Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.group.into()
    }

    fn version(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.version.into()
    }

    fn plural(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.position
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        Arc::make_mut(&mut self.position)
    }
}
