//! The one reconciler for all kinds that have a description.
//!
//! It presents each object as an `Owner`, and goes through the same cycle as a Job; `writes` has what differs. `family`
//! keeps the parts of such an object from being queued again, `jobs` and `pins` mark them, and `progress` counts them.
//! `tekton` works out pods that have no template, and `unseen` is for Workloads whose owner is out of sight.

pub mod jobs;
pub mod pins;
pub mod progress;
pub mod tekton;
pub mod unmarked;
pub mod unseen;
pub mod writes;

use std::sync::LazyLock;

use serde_json::json;

use super::job;
use super::shared::cycle::{Holdable, cycle};
use super::shared::gates::admitted_set;
use super::shared::owner::{self, MAIN};
use super::shared::sync::is_out_of_step;
use super::shared::{OwnedSet, Owner, Pods, growth, prebuilt, slices};
use crate::api::described::{Blueprint, Described, HoldState, PodsFrom, Set};
use crate::api::{Body, Job, Object, Typed, keys};
use crate::engine::units::Time;
use crate::engine::workload::Start;
use crate::reconcile::{Next, Step};
use crate::state::family::{self, owned_by};
use crate::state::{self, Cache, Parked, State};
use progress::{Complete, progress};
use tekton::{POOL, claims};
use writes::Writes;

/// Stands in for pods that cannot be worked out, so that there is a Workload to say why.
static UNKNOWN: LazyLock<[Set; 1]> =
    LazyLock::new(|| [Set::made(MAIN, 1, json!({"spec": {"containers": [{"name": "unknown"}]}}))]);

fn owned<'a>(set: &'a Set, complete: &Complete) -> OwnedSet<'a> {
    let Set { name, count, template, .. } = set;
    let pods = Pods { name: name.into(), template, count: *count, min_count: *count, exist: false };
    let source = json!({"pointer": set.pointer, "whole": set.whole.as_ref().or(set.made.as_ref()), "added": set.added});
    let needed = count.saturating_sub(if set.has_final_jobs { complete.pods_of(set) } else { 0 });
    OwnedSet { pods, least: needed, most: needed, source }
}

pub fn owner<'a>(state: &'a State, object: &'a Object<Described>) -> Owner<'a> {
    let (cache, Described { described, state: hold, .. }) = (&state.cache, &object.body);
    let mut owner =
        Owner { workload: state::slices::current(cache, &described.kind, &object.meta), ..Owner::new(object) };
    let (workload, sets) = (owner::workload_of(cache, &owner), cache.pod_sets_of(object));
    let (pods, complete) = (owned_by(cache, &object.meta), Complete::below(cache, &object.meta));
    let is_built = described.rules.pods_like.is_some();
    match workload.filter(|workload| is_built && workload.body.status.reservation().is_some()) {
        // An edit of its Task or of a LimitRange must not end a run that cannot come back.
        Some(admitted) => {
            owner.sets.extend(admitted.body.spec.pod_sets.iter().map(|set| admitted_set(set, set.count, false)));
        }
        None => owner.sets.extend(sets.unwrap_or(&*UNKNOWN).iter().map(|set| owned(set, &complete))),
    }
    let is_gated = || *hold == HoldState::Held || sets.is_ok_and(|sets| sets.iter().all(Set::is_gated));
    owner.is_elastic = described.rules.elastic && object.meta.is_elastic() && !owner.is_prebuilt && is_gated();
    if owner.is_elastic && *hold == HoldState::Released {
        follow_part(cache, &mut owner);
    }
    owner.queue = owner.queue.filter(|_| object.body.is_queued);
    (owner.described_sets, owner.survives_eviction) = (sets.unwrap_or_default(), described.rules.stop.is_none());
    owner.priority_class = object.body.priority_class.as_deref();
    // From its first pod on, its claims exist, and the API server counts them.
    if pods.is_empty() {
        owner.volume_claims = claims::volume_claims(&object.body.blueprint);
    }
    // Other controllers give a pod the name of the one before it, or wait for that to go.
    let mut live = pods.iter().filter(|pod| pod.body.is_live());
    owner.outruns_old_pods = live.all(|pod| pod.meta.controller.as_ref().is_some_and(|maker| maker.is(Job::KIND)));
    owner.flaw = object.body.unsupported.or(sets.err());
    owner.lacks = is_ending(object).then(|| Parked::Terminated("It was told to stop for good".into()));
    // A JobSet ends a moment before its TrainJob, and has no pod sets from then on.
    let part =
        matches!(*object.body.blueprint, Blueprint::Rendered(_)).then(|| cache.rendered_from(&object.meta)).flatten();
    let outcome = object.body.outcome.as_ref().or(part.and_then(|part| part.body.outcome.as_ref()));
    owner.outcome = outcome.map(|(succeeded, words)| (*succeeded, words.as_str()));
    owner.is_pooled = is_built && owner.sets.first().is_some_and(|set| set.pods.name == POOL);
    // Few frameworks can run in waves, so a ResourceQuota must hold all pods even if it is no gang.
    (owner.start, owner.is_seated) = (Start::Gang, job::is_gang(cache, &object.meta));
    let writes = Writes::new(cache, object, workload);
    if *hold == HoldState::Held && !writes.has_marks() && !family::has_active_jobs(cache, &object.meta) {
        owner.rests_at = cache.suspensions.get(&object.meta.uid).map_or(Time::default(), |it| it.settled_at);
    }
    // A start that cannot be repeated is never rolled back.
    owner.progress = sets
        .ok()
        .filter(|_| described.rules.stop.is_none())
        .map(|sets| progress(state, &owner, sets, &complete, &pods));
    owner.without_growth(workload)
}

/// Takes the counts of the object that runs its pods for it, since that is the one which is scaled.
fn follow_part(cache: &Cache, owner: &mut Owner) {
    let part = cache.rendered_from(owner.meta).filter(|part| part.body.described.rules.elastic);
    for scaled in part.and_then(|part| cache.pod_sets_of(part).ok()).unwrap_or_default() {
        if let Some(OwnedSet { pods, least, most, .. }) = owner.sets.iter_mut().find(|set| set.pods.name == scaled.name)
        {
            [pods.count, pods.min_count, *least, *most] = [scaled.count; 4];
        }
    }
}

fn is_ending(object: &Object<Described>) -> bool {
    matches!(object.body.state, HoldState::Stopping | HoldState::Cancelled)
}

pub fn decide(state: &State, object: &Object<Described>) -> Next {
    let (cache, owner) = (&state.cache, owner(state, object));
    let workload = owner::workload_of(cache, &owner);
    let is_anothers = workload.is_none() && family::is_part_of_another(cache, &object.meta);
    if is_ending(object) || is_anothers || cache.is_forbidden(object.body.kind()) {
        return Next::default();
    }
    let first = prebuilt::step(state, &owner).or_else(|| slices::step(cache, &owner));
    if let Some(step) = first.or_else(|| growth::step(state, &owner, workload)) {
        return step.into();
    }
    let mut writes = Writes::new(cache, object, workload);
    let is_waiting = writes.is_held() && object.body.is_queued && owner.outcome.is_none() && !object.meta.is_deleting();
    if is_waiting {
        let admitted = workload.filter(|workload| state.may_start(workload));
        // Nothing but its author's word says that the pods of such a run will fit its reservation, or that a component of
        // an AppWrapper or a Spark driver makes no more pods than it declares.
        let is_unchecked = (owner.is_pooled && object.meta.annotations.get(keys::REQUESTS).is_some())
            || matches!(object.body.described.rules.pods_from, Some(PodsFrom::AppWrapper | PodsFrom::SparkApplication));
        writes.is_pod_by_pod = is_unchecked || admitted.is_some_and(|it| !pins::of(state, &owner, it).is_empty());
        if let Some(next) = writes.force().map(|it| Step::urgent(it).into()).or_else(|| jobs::restore(&writes)) {
            return next;
        }
        let may_start = admitted.is_some_and(|it| !writes.has_marks() && !is_out_of_step(cache, &owner, it));
        if let Some(next) = may_start.then(|| jobs::mark(state, &writes)).flatten() {
            return next;
        }
    }
    let step = cycle(state, &owner, workload, &writes);
    let step = step.or_else(|| pins::release(state, object, &owner, workload?)).or_else(|| unseen::label(workload?));
    Next::from(step).or_at(prebuilt::look_again_at(state, &owner), state.now)
}
