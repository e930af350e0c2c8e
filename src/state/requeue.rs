//! A tenant's request that work queues again. Tenants may not write Workloads, so it is an annotation of the owner.
//!
//! It names one turn in a Workload's life, and acts once. An eviction ends a run, and the write that activates a Workload
//! notes on it the turn that it ends.

use crate::api::kueue::conditions::{EVICTED, REQUEUED};
use crate::api::{Meta, Object, Workload, keys};

pub fn turn(Object { meta, body: Workload { status, .. }, .. }: &Object<Workload>) -> String {
    format!("{}/{}/{}", meta.uid, status.times_evicted(), if status.keeps_reservation() { "runs" } else { "waits" })
}

/// Whether an owner asks for the present turn, or the Workload itself notes it as ended.
pub fn is_named(by: &Meta, workload: &Object<Workload>) -> bool {
    by.annotations.get(keys::REQUEUE).is_some_and(|all| all.split(',').any(|named| named == turn(workload)))
}

/// Whether it was Muster that deactivated it. What an administrator has deactivated is theirs to bring back.
pub fn was_given_up(workload: &Object<Workload>) -> bool {
    let Workload { spec, status } = &workload.body;
    // `Evicted` keeps its reason until the next admission.
    let was_activated = status.conditions.if_true(REQUEUED).is_some_and(|it| it.reason == "Reactivated");
    !spec.is_active()
        && !is_named(&workload.meta, workload)
        && (status.reservation().is_some() || !was_activated)
        && status.conditions.if_true(EVICTED).is_some_and(|it| it.reason.starts_with("DeactivatedDueTo"))
}
