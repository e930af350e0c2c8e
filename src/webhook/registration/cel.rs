//! The parts of CEL that several conditions share.

use crate::webhook::fields::MetaKey;

/// Every described kind is held by a field of its spec, so one condition serves them all.
pub const NEW_SPEC: &str = "object.?spec != oldObject.?spec";
pub const HAS_A_JOB: &str =
    "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job')";

pub fn changed(key: MetaKey) -> String {
    format!("{} != {}", key.in_cel("oldObject"), key.in_cel("object"))
}

pub fn has_gate(pod: &str, gate: &str) -> String {
    format!("{pod}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{gate}')")
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" || ")
}
