//! What `inspect` tells of a Workload beyond its status, read as the reconciler reads it.

use std::time::Duration;

use super::observed::Observed;
use super::shape::shape;
use super::terms;
use crate::api::kueue::conditions::{ADMITTED, DRAIN_OVERDUE};
use crate::api::{Object, PodPhase, Workload};
use crate::engine::workload::{Lifetime, Shape, Start};
use crate::state::pods::count;
use crate::state::{Parked, State};

pub struct Facts {
    pub is_gang: bool,
    /// Its owner names a priority class that is not in the cache.
    pub lacks_class: bool,
    pub live_pods: u32,
    pub running_pods: u32,
    /// Replacements that wait for room.
    pub gated_pods: u32,
    pub stranded_pods: u32,
    pub lifetime: Lifetime,
}

pub fn facts(state: &State, object: &Object<Workload>) -> Facts {
    let (observed, status) = (Observed::new(state, object), &object.body.status);
    let (record, grace) = (state.records.get(&observed.task()), terms::grace(&object.body));
    let limit = terms::declared(&observed).map(|seconds| Duration::from_secs(seconds.into()) + grace);
    let queue = record.and_then(|record| record.count.as_ref()?.cluster_queue.as_ref());
    // Admission checks take as long as they like before a limit begins to count.
    let is_checked =
        queue.and_then(|key| state.cache.cluster_queues.get(key)).is_some_and(|it| it.body.spec.has_checks());
    let lasts = limit.filter(|_| !is_checked);
    // Whether it is overdue, if it drains. A partial view has no records.
    let written =
        (status.is_evicted() && status.reservation().is_some()).then(|| status.conditions.is_true(DRAIN_OVERDUE));
    let drain = record.map_or(written, |record| state.is_overdue(record));
    let ends_by = match (drain, status.conditions.if_true(ADMITTED)) {
        (Some(true), _) => None,
        (Some(false), _) => {
            let ends =
                observed.live.iter().map(|pod| pod.meta.deletion_timestamp.map_or(state.now + grace, |end| end.time()));
            ends.max().or(Some(state.now + grace))
        }
        _ if record.is_some_and(|record| record.admit.is_some()) => lasts.map(|lasts| state.now + lasts),
        (None, Some(admitted)) if status.reservation().is_some() => {
            let declared = limit.map(|limit| admitted.last_transition_time.time() + limit);
            declared.into_iter().chain(terms::run(state, &observed).ends_by).min()
        }
        (None, _) => None,
    };
    Facts {
        is_gang: observed.owner.as_ref().is_some_and(|owner| owner.start == Start::Gang),
        lacks_class: observed.owner.as_ref().is_some_and(|owner| owner.priority(&state.cache).1.is_none()),
        live_pods: count(&observed.live),
        running_pods: count(observed.live.iter().filter(|pod| pod.body.phase == PodPhase::Running)),
        gated_pods: count(&observed.gated),
        stranded_pods: count(&observed.stranded),
        lifetime: Lifetime { ends_by, lasts, grace },
    }
}

/// What it would ask of the engine.
pub fn demand(state: &State, object: &Object<Workload>) -> Result<Shape, Parked> {
    shape(state, &Observed::new(state, object))
}
