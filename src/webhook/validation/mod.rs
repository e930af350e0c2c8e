//! Refuses malformed objects of `kueue.x-k8s.io`, for faults that a schema cannot see, or only at a cost to every write.
//!
//! No promise rests on this: the controller parks a faulty object that was stored all the same. So the rule fails
//! open, Muster's own writes pass it by, and an object that is faulty already can still be edited and deleted.

mod queues;
mod workload;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::refusal::Refusal;
use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::meta::names;
use crate::api::scheduling::Toleration;
use crate::cluster::client::FIELD_MANAGER;

pub const RESOURCES: [&str; 7] =
    ["admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads", "workloads/status"];

/// An error names the field at fault.
type Checked = Result<(), String>;

/// The writes that [`check`] could refuse, in CEL.
pub fn checked_writes() -> String {
    let restated = ["admission", "admissionChecks", "reclaimablePods"]
        .map(|field| format!("object.?status.?{field} != oldObject.?status.?{field}"))
        .join(" || ");
    format!(
        "request.options.?fieldManager.orValue('') != '{FIELD_MANAGER}' && (request.operation == 'CREATE' \
         || object.metadata.generation != oldObject.metadata.generation || {restated} \
         || !object.?status.?admission.hasValue() \
         && object.?status.?conditions.orValue([]).exists(c, c.type == '{QUOTA_RESERVED}' && c.status == 'True'))"
    )
}

/// `old` is null for a new object.
pub fn check(old: &Value, new: &Value) -> Result<(), Refusal> {
    let checked = match new["kind"].as_str().unwrap_or_default() {
        "AdmissionCheck" => unless_faulty(old, new, queues::admission_check),
        "ClusterQueue" => unless_faulty(old, new, queues::cluster_queue),
        "Cohort" => unless_faulty(old, new, queues::cohort),
        "LocalQueue" => unless_faulty(old, new, queues::local_queue),
        "ResourceFlavor" => unless_faulty(old, new, queues::flavor),
        "Workload" if old["spec"] != new["spec"] => unless_faulty(old, new, workload::spec),
        "Workload" => unless_faulty(old, new, workload::status)
            .and_then(|()| read(old).zip(read(new)).map_or(Ok(()), |(old, new)| workload::step(&old, &new))),
        _ => Ok(()),
    };
    checked.map_err(Refusal::Invalid)
}

fn unless_faulty<T: DeserializeOwned>(old: &Value, new: &Value, rule: fn(&T) -> Checked) -> Checked {
    let check = |object| read(object).map_or(Ok(()), |object| rule(&object));
    check(new).or_else(|fault| if check(old).is_err() { Ok(()) } else { Err(fault) })
}

fn read<T: DeserializeOwned>(object: &Value) -> Option<T> {
    T::deserialize(object).ok()
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}

fn tolerations(field: &str, tolerations: &[Toleration]) -> Checked {
    tolerations.iter().try_for_each(|Toleration { key, value, .. }| {
        key.iter().filter(|key| !key.is_empty()).try_for_each(|key| names::key(field, key))?;
        value.iter().try_for_each(|value| names::value(field, value))
    })
}
