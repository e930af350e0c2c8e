//! Refuses malformed objects of `kueue.x-k8s.io`, for faults that a schema cannot see, or only at a cost to every write.
//!
//! No promise rests on this: the controller parks a faulty object that was stored all the same. So the rule fails
//! open, Muster's own writes pass it by, and an object that is faulty already can still be edited and deleted.

mod checks;
mod queues;
mod workload;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::cluster::client::FIELD_MANAGER;
use crate::webhook::denial::Denial;
use checks::Checked;

pub const RESOURCES: [&str; 7] =
    ["admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads", "workloads/status"];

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
pub fn check(old: &Value, new: &Value) -> Result<(), Denial> {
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
    checked.map_err(Denial::Invalid)
}

fn unless_faulty<T: DeserializeOwned>(old: &Value, new: &Value, rule: fn(&T) -> Checked) -> Checked {
    let check = |object| read(object).map_or(Ok(()), |object| rule(&object));
    check(new).or_else(|fault| if check(old).is_err() { Ok(()) } else { Err(fault) })
}

fn read<T: DeserializeOwned>(object: &Value) -> Option<T> {
    T::deserialize(object).ok()
}
