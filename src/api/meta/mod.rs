//! The part of an object's metadata that Muster keeps.

pub mod names;
mod stamp;

pub use stamp::Stamp;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Kind, keys, shared};
use crate::engine::placement::Labels;

pub type Uid = Arc<str>;

/// The namespace is empty for an object that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Key {
    #[serde(default)]
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Object<T> {
    pub meta: Meta,
    pub body: T,
    /// Rises with each object that this process sees for the first time. It orders those made in the same second.
    pub arrival: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub uid: Uid,
    pub resource_version: Version,
    pub generation: i64,
    pub creation_timestamp: Stamp,
    pub deletion_timestamp: Option<Stamp>,
    pub labels: MetaMap,
    pub annotations: MetaMap,
    #[serde(deserialize_with = "shared::field")]
    pub finalizers: Arc<Vec<String>>,
    #[serde(rename = "ownerReferences", deserialize_with = "controller")]
    pub controller: Option<OwnerRef>,
}

impl Meta {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_guarded(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == keys::IN_USE)
    }

    pub fn is_elastic(&self) -> bool {
        self.annotations.truth(keys::ELASTIC) == Some(true)
    }

    pub fn label_or_annotation(&self, key: &str) -> Option<&str> {
        self.labels.get(key).or_else(|| self.annotations.get(key))
    }
}

/// Metadata of which only the labels are read: all of them, or those that mean something to Muster.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Labelled<L> {
    #[serde(default)]
    pub labels: L,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Arc<str>,
    pub uid: Uid,
    controller: Option<bool>,
}

impl OwnerRef {
    pub fn is(&self, kind: &Kind) -> bool {
        *self.kind == *kind.name && self.group() == kind.group
    }

    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }
}

fn controller<'de, D: Deserializer<'de>>(from: D) -> Result<Option<OwnerRef>, D::Error> {
    Ok(Vec::<OwnerRef>::deserialize(from)?.into_iter().find(|owner| owner.controller == Some(true)))
}

/// Labels or annotations, without those that mean nothing to Muster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Option<Labels>")]
pub struct MetaMap(Box<[(Box<str>, Box<str>)]>);

impl From<Option<Labels>> for MetaMap {
    fn from(all: Option<Labels>) -> Self {
        let kept = all.into_iter().flatten().filter(|(key, _)| keys::is_relevant(key));
        Self(kept.map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl MetaMap {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Says whether there was such a key.
    pub fn rename(&mut self, from: &str, to: &str) -> bool {
        self.0.iter_mut().find(|(key, _)| **key == *from).map(|(key, _)| *key = to.into()).is_some()
    }

    /// A yes or no, however people type it.
    pub fn truth(&self, key: &str) -> Option<bool> {
        self.get(key).and_then(super::keys::truth)
    }
}

/// A resourceVersion. Those of one kind are integers that rise with every write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version(u64);

impl TryFrom<String> for Version {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.0.to_string()
    }
}
