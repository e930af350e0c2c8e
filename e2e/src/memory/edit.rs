//! Small changes to objects that are held as JSON.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{View, clock};

/// The time so many seconds from now, as the API writes it.
pub fn stamp(seconds: i64) -> Value {
    format!("{:.0}", clock::now() + Duration::from_secs(seconds.unsigned_abs())).into()
}

/// Adds to a list that may be absent.
pub fn push(list: &mut Value, item: Value) {
    *list = list.items("").iter().cloned().chain([item]).collect();
}

/// Drops from a list that may be absent.
pub fn retain(list: &mut Value, keeps: impl FnMut(&Value) -> bool) {
    if let Some(items) = list.as_array_mut() {
        items.retain(keeps);
    }
}

/// The fields of a map that may be absent.
pub fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Sets a condition in a status. Its time is that of the last change of its status.
pub fn set_condition(status: &mut Value, kind: &str, holds: bool, reason: &str, message: &str) {
    let state = if holds { "True" } else { "False" };
    let mut new =
        json!({"type": kind, "status": state, "reason": reason, "message": message, "lastTransitionTime": stamp(0)});
    match status["conditions"].as_array_mut().and_then(|all| all.iter_mut().find(|old| old["type"] == kind)) {
        Some(old) => {
            if old["status"] == state {
                new["lastTransitionTime"] = old["lastTransitionTime"].take();
            }
            *old = new;
        }
        None => push(&mut status["conditions"], new),
    }
}

/// A merge patch that also merges conditions and admission checks by their keys. That is all that tests and kubelets ask
/// of a strategic patch or of an apply. No field has a manager.
pub fn merge_by_keys(target: &mut Value, patch: &Value) {
    let mut patch = patch.clone();
    for (list, key) in [("/status/conditions", "type"), ("/status/admissionChecks", "name")] {
        let Some(news) = patch.pointer_mut(list) else { continue };
        let mut merged = target.items(list).to_vec();
        for new in news.items("") {
            match merged.iter_mut().find(|old| old[key] == new[key]) {
                Some(old) => json_patch::merge(old, new),
                None => merged.push(new.clone()),
            }
        }
        *news = merged.into();
    }
    json_patch::merge(target, &patch);
}

/// Drops what Go leaves out when it writes a type of its own: nulls, empty lists and empty maps.
pub fn omit_empty(value: &mut Value) {
    const MAPS: [&str; 5] = ["labels", "annotations", "nodeSelector", "requests", "limits"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(omit_empty),
        Value::Object(fields) => fields.retain(|name, field| {
            omit_empty(field);
            match field {
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty() || !MAPS.contains(&name.as_str()),
                other => !other.is_null(),
            }
        }),
        _ => {}
    }
}
