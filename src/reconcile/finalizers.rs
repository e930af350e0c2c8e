//! The finalizer that keeps an object while something uses it.

use serde_json::json;

use super::step::Step;
use crate::api::{Body, Object, Pod, keys};
use crate::cluster::{Patch, Target, Urgency};

/// Puts the finalizer on or takes it off, and leaves those of others alone.
pub fn set<T: Body>(object: &Object<T>, guarded: bool) -> Patch {
    set_named(object, keys::IN_USE, guarded)
}

pub fn set_named<T: Body>(object: &Object<T>, name: &str, present: bool) -> Patch {
    let others = object.meta.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != name);
    let finalizers: Vec<&str> = others.chain(present.then_some(name)).collect();
    Patch::merge(Target::of(object), json!({"metadata": {"finalizers": finalizers}}))
}

/// Guards an object until it is being deleted and is not in use.
pub fn keep<T: Body>(object: &Object<T>, in_use: impl FnOnce() -> bool) -> Option<Step> {
    let wanted = !object.meta.is_deleting() || (object.meta.is_guarded() && in_use());
    (wanted != object.meta.is_guarded()).then(|| Step::urgent(set(object, wanted)))
}

/// Kueue guards pods with a finalizer named like its label. Muster has no use for it, and nobody else would take it off.
pub fn pod(pod: &Object<Pod>) -> Option<Step> {
    let guarded = pod.meta.finalizers.iter().any(|finalizer| finalizer == keys::MANAGED);
    guarded.then(|| Step::new(Urgency::Status, set_named(pod, keys::MANAGED, false)))
}
