//! A tenant's request that work queues again. Tenants may not write Workloads, so it is an annotation of the owner.
//!
//! It names one turn in a Workload's life, which carrying it out ends. So it acts once, and nothing need be remembered.

use crate::api::kueue::conditions::{EVICTED, REQUEUED};
use crate::api::{Meta, Object, Workload, keys};

pub fn turn(Object { meta, body: Workload { status, .. }, .. }: &Object<Workload>) -> String {
    let evictions = status.times_evicted();
    // An eviction ends a run. What waits is activated by an edit of its spec, and that ends its turn.
    let runs = status.keeps_reservation();
    format!("{}/{evictions}/{}", meta.uid, if runs { "runs".into() } else { meta.generation.to_string() })
}

pub fn is_asked(owner: &Meta, workload: &Object<Workload>) -> bool {
    owner.annotations.get(keys::REQUEUE).is_some_and(|all| all.split(',').any(|asked| asked == turn(workload)))
}

/// Whether it was Muster that deactivated it. What an administrator has deactivated is theirs to bring back.
pub fn was_given_up(Workload { spec, status }: &Workload) -> bool {
    // `Evicted` keeps its reason until the next admission.
    let was_activated = status.conditions.if_true(REQUEUED).is_some_and(|it| it.reason == "Reactivated");
    !spec.is_active()
        && (status.reservation().is_some() || !was_activated)
        && status.conditions.if_true(EVICTED).is_some_and(|it| it.reason.starts_with("DeactivatedDueTo"))
}
