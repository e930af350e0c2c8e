//! What `inspect`, Events and metrics tell of a Workload beyond its status, read as the reconciler reads it.

use std::time::Duration;

use super::case::Case;
use super::observed::Observed;
use super::running::due_eviction;
use super::shape::shape;
use super::transitions::WAIT_FOR_START;
use super::{readiness, terms};
use crate::api::kueue::PriorityClassRef;
use crate::api::kueue::conditions::{ADMITTED, DRAIN_OVERDUE, PODS_READY};
use crate::api::{Object, PodPhase, Workload};
use crate::cluster::Target;
use crate::engine::units::Time;
use crate::engine::workload::{Lifetime, Shape, Start};
use crate::reconcile::owners::shared::Owner;
use crate::state::admission::reserved_count;
use crate::state::pods::count;
use crate::state::{IndexKey, Memo, Parked, PodRef, State, family};

pub struct Facts<'a> {
    /// The object whose labels and annotations count for it.
    pub owner: Option<Target>,
    pub is_gang: bool,
    pub is_paused: bool,
    /// The priority class that its owner names, if that is not in the cache.
    pub missing_class: Option<PriorityClassRef>,
    pub live: Vec<&'a PodRef>,
    /// How many pods it should have now, if its owner can be seen.
    pub wanted_pods: Option<u32>,
    /// Whether they have all been up since it was admitted.
    pub has_been_whole: bool,
    pub running_pods: u32,
    /// Replacements that wait for room.
    pub gated_pods: u32,
    pub stranded_pods: u32,
    pub lifetime: Lifetime,
}

pub fn facts<'a>(state: &'a State, object: &'a Object<Workload>) -> Facts<'a> {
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
    let running_pods = count(observed.live.iter().filter(|pod| pod.body.phase == PodPhase::Running));
    let wanted_pods = observed.owner.as_ref().map(|owner| match owner.progress {
        Some(progress) if progress.ready >= progress.of => running_pods,
        Some(progress) => {
            count(observed.live.iter().filter(|pod| !pod.meta.is_deleting())).saturating_add(progress.absent)
        }
        None => {
            let sets = object.body.spec.pod_sets.iter().enumerate();
            sets.map(|(at, set)| observed.most(at, set).min(reserved_count(&object.body, set)))
                .fold(0, u32::saturating_add)
        }
    });
    let class = observed.owner.as_ref().map(|owner| owner.priority(&state.cache));
    Facts {
        owner: observed.owner.as_ref().map(|owner| owner.target.clone()),
        is_gang: observed.owner.as_ref().is_some_and(|owner| owner.start == Start::Gang),
        is_paused: observed.is_paused(),
        missing_class: class.and_then(|(class, value)| class.filter(|_| value.is_none())),
        wanted_pods,
        has_been_whole: status.conditions.get(PODS_READY).is_some_and(|it| it.reason != WAIT_FOR_START),
        running_pods,
        gated_pods: count(&observed.gated),
        stranded_pods: count(&observed.stranded),
        lifetime: Lifetime { ends_by, lasts, grace },
        live: observed.live,
    }
}

/// Those that still exist.
pub fn failed_pods<'a>(state: &'a State, object: &Object<Workload>) -> Vec<&'a PodRef> {
    let (cache, key) = (&state.cache, object.meta.key());
    let mut pods =
        Observed::new(state, object).origin.map(|(_, uid)| family::below(cache, &key.sibling(uid))).unwrap_or_default();
    pods.extend(cache.pod_index.get(&IndexKey::Work(key)));
    pods.retain(|pod| pod.body.phase == PodPhase::Failed);
    pods.sort_by_key(|pod| (std::cmp::Reverse(pod.body.ended_at), &pod.meta.name));
    pods.dedup_by_key(|pod| &pod.meta.name);
    pods
}

/// Why work that holds quota is about to be evicted for nobody's sake, in words.
pub fn coming_stop(state: &State, object: &Object<Workload>) -> Option<String> {
    let (observed, status) = (Observed::new(state, object), &object.body.status);
    let record = state.records.get(&observed.task()).filter(|record| state.engine.eviction(record.id).is_none())?;
    let runs = status.keeps_reservation() && !observed.is_over() && !observed.is_ending();
    let case = runs.then(|| Case { state, observed, record, memo: Memo::of(object), drained: false })?;
    Some(due_eviction(&case)?.message().into())
}

/// What it would ask of the engine.
pub fn demand(state: &State, object: &Object<Workload>) -> Result<Shape, Parked> {
    shape(state, &Observed::new(state, object))
}

pub fn owner<'a>(state: &'a State, object: &'a Object<Workload>) -> Option<Owner<'a>> {
    Observed::new(state, object).owner
}

/// Since when admitted work has had pods that should run and do not.
pub fn unstarted_since(state: &State, object: &Object<Workload>) -> Option<Time> {
    readiness::unstarted_since(state, object)
}
