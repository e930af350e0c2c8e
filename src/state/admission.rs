//! What the stored admission of a Workload allows.

use crate::api::kueue::PodSet;
use crate::api::kueue::conditions::{ADMITTED, EVICTED};
use crate::api::{Object, Workload, keys};

pub fn why_stopped(workload: Option<&Object<Workload>>) -> &str {
    let eviction = workload.and_then(|workload| workload.body.status.conditions.if_true(EVICTED));
    eviction.map_or("It is not admitted", |eviction| &eviction.message)
}

/// The mark holds this number, and so lapses with the next eviction.
pub fn evictions(workload: &Object<Workload>) -> String {
    workload.body.status.evictions().map(|evictions| u64::from(evictions.count)).sum::<u64>().to_string()
}

/// Whether its owner has run ever since it was adopted.
pub fn is_adopted(workload: &Object<Workload>) -> bool {
    let Workload { spec, status } = &workload.body;
    let is_marked = workload.meta.annotations.get(keys::ADOPTED).is_some_and(|mark| mark == evictions(workload));
    is_marked && spec.is_active() && !status.is_finished() && !workload.meta.is_deleting()
}

/// The same, while its reservation has yet to be written.
pub fn is_adopting(workload: &Object<Workload>) -> bool {
    workload.body.status.admission.is_none() && is_adopted(workload)
}

/// How many pods of a pod set the Workload holds quota for.
pub fn reserved_count(workload: &Workload, set: &PodSet) -> u32 {
    let admitted = workload.status.reservation().and_then(|admission| admission.pod_set(&set.name));
    admitted
        .map_or(0, |admitted| admitted.count.unwrap_or(set.count))
        .min(set.count.saturating_sub(workload.status.reclaimable(&set.name)))
}

/// Whether the API says that a Workload's pods may run.
pub fn may_run(workload: &Object<Workload>) -> bool {
    let status = &workload.body.status;
    let stopping = status.is_evicted() || status.is_finished() || workload.meta.is_deleting();
    (status.reservation().is_some() && status.conditions.is_true(ADMITTED) && !stopping) || is_adopting(workload)
}
