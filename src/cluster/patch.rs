//! Patches that apply only to the version of an object that they were decided on.
//!
//! That is what makes deciding from a cache safe: a patch based on an outdated view fails, and
//! once a later version has been seen, no earlier patch can land any more.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::meta::Version;
use crate::api::meta::{Meta, OwnerRef};
use crate::api::{Body, Key, Kind, Object, Pod, Typed, Uid};

/// One version of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: &'static Kind,
    pub key: Key,
    pub uid: Uid,
    pub version: Version,
}

impl Target {
    pub fn of<T: Typed>(object: &Object<T>) -> Self {
        let Object { meta, body, .. } = object;
        Self { kind: body.kind(), key: meta.key(), uid: meta.uid.clone(), version: meta.resource_version }
    }

    /// It has no version, so it can only be spoken of.
    pub fn of_owner(kind: &'static Kind, child: &Meta, owner: &OwnerRef) -> Self {
        Self { kind, key: child.key().sibling(&owner.name), uid: owner.uid.clone(), version: Version::default() }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.key.namespace), self.key.name)
    }

    /// As the controller of an object that it owns.
    pub fn owner_reference(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version(),
            "kind": self.kind.name,
            "name": self.key.name,
            "uid": self.uid,
            "controller": true,
            // A pod that is deleted must go even while Muster is down.
            "blockOwnerDeletion": self.kind != Pod::KIND,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub target: Target,
    /// Whether it goes to the status subresource.
    pub status: bool,
    /// A merge patch, or a list of JSON Patch operations.
    pub body: Value,
}

impl Patch {
    pub fn merge(target: Target, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(target.version);
        Self { status: body.get("status").is_some(), target, body }
    }

    /// Sets fields, named by JSON pointers. Unlike a merge patch, this reaches into lists and keeps nulls.
    pub fn replace(target: Target, values: impl IntoIterator<Item = (String, Value)>) -> Self {
        let all = [("/metadata/resourceVersion".to_owned(), json!(target.version))].into_iter().chain(values);
        let body = all.map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
        Self { target, status: false, body }
    }

    /// The changes from `old` to `new`, which may be anywhere.
    pub fn between(target: Target, old: &Value, new: &Value) -> Self {
        let version = json!({"op": "add", "path": "/metadata/resourceVersion", "value": target.version});
        let changes = json_patch::diff(old, new).0.into_iter().map(|change| json!(change));
        Self { target, status: false, body: [version].into_iter().chain(changes).collect() }
    }

    /// Writes the fields of a status that differ, if any do.
    pub fn status<S: Serialize + PartialEq>(target: Target, old: &S, new: &S) -> Option<Self> {
        (old != new).then(|| Self::merge(target, json!({"status": difference(&json!(old), &json!(new))})))
    }
}

/// The merge patch that turns `old` into `new`.
pub fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}
