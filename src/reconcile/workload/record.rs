//! What a Workload's record must remember, and what it can forget.

use std::sync::Arc;

use super::charge::extra;
use super::observed::Observed;
use super::{readiness, topology};
use crate::api::kueue::conditions::PREEMPTED;
use crate::api::{Object, Workload, keys};
use crate::state::pods::{count, is_alive};
use crate::state::records::{Drain, Revision};
use crate::state::{IndexKey, Memo, PodRef, Record, State, admission};

/// What its record is opened with: its place among arrivals, and where its pods are in the index.
pub fn identity(state: &State, object: &Object<Workload>) -> (u64, Vec<IndexKey>) {
    let observed = Observed::new(state, object);
    // Workloads are created side by side, so their owners' order is the truer one.
    (observed.owner.as_ref().map_or(object.arrival, |owner| owner.arrival), observed.index_keys())
}

/// Whom the API says it was evicted for, where that bears on a decision.
pub fn preemptor<'a>(state: &'a State, object: &Object<Workload>) -> Option<&'a Arc<Object<Workload>>> {
    let status = &object.body.status;
    let matters = status.reservation().is_some() || state.settings.rules.fair_sharing.is_some();
    let memo = (matters && (status.conditions.is_true(PREEMPTED) || status.is_moving())).then(|| Memo::of(object))?;
    state.cache.workload_with(&memo.preemptor?.uid)
}

/// The value of its WorkloadPriorityClass, if that has changed since its priority was set from it.
fn changed_class_value(state: &State, object: &Object<Workload>) -> Option<i32> {
    let class = object.body.spec.priority_class_ref.as_ref().filter(|class| class.group == keys::KUEUE_GROUP)?;
    let value = state.cache.workload_priorities.named(&class.name)?.body.value;
    (object.meta.annotations.get(keys::CLASS_VALUE)?.parse() != Ok(value)).then_some(value)
}

/// Which decisions are written or have lost their point, and how far a drain has come.
pub fn revise(state: &State, object: &Object<Workload>, record: &Record) -> Revision {
    let (observed, meta, status, now) = (Observed::new(state, object), &object.meta, &object.body.status, state.now);
    let (reserved, ending, live) = (status.reservation().is_some(), observed.is_ending(), observed.live.len());
    let evicted = reserved && status.is_evicted();
    let keeps_admit = record.admit.as_ref().is_some_and(|admit| {
        !reserved && !status.is_finished() && !meta.is_deleting() && admit.generation == meta.generation
    });
    let is_gated = |pod: &&PodRef| pod.body.awaits_room.is_some() || pod.body.gated.is_some();
    let is_open = |(index, set)| {
        count(observed.pods_of(index).filter(|pod| is_alive(pod))) < admission::reserved_count(&object.body, set)
    };
    let sets = object.body.spec.pod_sets.iter().enumerate().filter(|_| !observed.gated.is_empty());
    let open = Vec::from_iter(sets.map(is_open));
    let has_place =
        |pod: &&&PodRef| !pod.body.awaits_place || (is_alive(pod) && open.get(observed.set_of(pod)) == Some(&true));
    let oldest = observed.gated.iter().filter(has_place).min_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival));
    let next = oldest.filter(|_| admission::may_run(object) && reserved && state.engine.eviction(record.id).is_none());
    let is_stopping = evicted || (reserved && (observed.is_over() || ending));
    Revision {
        keeps_admit,
        keeps_reassigned: record.reassigned.as_ref().is_some_and(|new| topology::keeps_reassigned(&observed, new)),
        keeps_refused_start: reserved && !evicted,
        new_priority: changed_class_value(state, object)
            .or(record.new_priority.filter(|value| object.body.spec.priority != Some(*value))),
        short_since: readiness::is_short(&observed).then(|| record.short_since.unwrap_or(now)),
        has_replacements: !observed.gated.is_empty() || observed.live.iter().any(is_gated),
        next_replacement: next.map(|pod| (pod.meta.key(), pod.meta.uid.clone(), extra(state, &observed, pod))),
        drain: is_stopping.then(|| {
            let drain = record.drain.unwrap_or(Drain { since: now, live, progress: now });
            let progress = if live < drain.live { now } else { drain.progress };
            Drain { live, progress, ..drain }
        }),
    }
}
