//! Owners that name a Workload which someone else makes, as the manager of several clusters does.
//!
//! Until Muster takes it, that Workload is admitted like any that someone else runs. Its spec stays its maker's, so an
//! owner that asks for other pods ends it.

use std::time::Duration;

use serde_json::{Value, json};

use super::owner::{OwnedSet, Owner, workload_of};
use crate::api::kueue::PodSet;
use crate::api::kueue::conditions::{FINISHED, QUOTA_CLAIMED};
use crate::api::queue_policy::START_RESERVED;
use crate::api::{Object, PodTemplate, Template, Workload, keys};
use crate::cluster::{Event, Patch, Target};
use crate::engine::units::{Resources, Time};
use crate::reconcile::Step;
use crate::state::naming::{origin, qualified};
use crate::state::{Cache, State};

/// A Workload does not say who names it, so its arrival tells no owner.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const OUT_OF_SYNC: &str = "OutOfSync";

/// What must be written to its prebuilt Workload before anything else is done for an owner.
pub fn step(state: &State, owner: &Owner) -> Option<Step> {
    if !owner.is_prebuilt || owner.outcome.is_some() || owner.meta.is_deleting() {
        return None;
    }
    match workload_of(&state.cache, owner) {
        Some(workload) => finish(state, owner, workload, &mismatch(owner, workload)?),
        None => owner.queue.and_then(|_| take(&state.cache, owner)),
    }
}

/// Whether an owner has yet to find the Workload that it names.
fn is_awaited(cache: &Cache, owner: &Owner) -> bool {
    owner.is_prebuilt && owner.queue.is_some() && owner.outcome.is_none() && workload_of(cache, owner).is_none()
}

/// Why an owner cannot have the Workload that it names.
pub fn obstacle(cache: &Cache, owner: &Owner) -> Option<String> {
    let why = match cache.workloads.get(&owner.workload) {
        None => "does not exist",
        Some(workload) if workload.meta.is_deleting() => "is being deleted",
        Some(workload) if is_anothers(cache, owner, workload) => "belongs to other work",
        Some(_) => return None,
    };
    is_awaited(cache, owner).then(|| format!("It waits for its prebuilt Workload {}, which {why}", owner.workload.name))
}

fn is_anothers(cache: &Cache, owner: &Owner, workload: &Object<Workload>) -> bool {
    origin(cache.kinds, workload).is_some()
        || workload.meta.controller.as_ref().is_some_and(|runner| runner.uid != owner.meta.uid)
        || (workload.meta.annotations.get(keys::IS_GROUP_WORKLOAD).is_some() && !owner.is_plain_group)
}

/// Makes the Workload that is where an owner's belongs Muster's to run, unless it is other work's.
pub fn take(cache: &Cache, owner: &Owner) -> Option<Step> {
    let workload = cache.workloads.get(&owner.workload)?;
    if workload.meta.is_deleting() || is_anothers(cache, owner, workload) {
        return None;
    }
    let others = workload.meta.finalizers.iter().map(String::as_str).filter(|name| *name != keys::IN_USE);
    let mut metadata = json!({"finalizers": Value::from_iter(others.chain([keys::IN_USE]))});
    if owner.is_plain_group {
        metadata["annotations"][keys::IS_GROUP_WORKLOAD] = "true".into();
    } else {
        metadata["annotations"][keys::TAKEN_FOR] = qualified(owner.target.kind).into();
        metadata["annotations"][keys::GROWS_FROM] = Value::Null;
        metadata["labels"][keys::OWNER_UID] = json!(owner.meta.uid);
        if workload.meta.controller.is_none() {
            metadata["ownerReferences"] = json!([owner.target.owner_reference()]);
        }
    }
    let event =
        Event::normal(owner.target.clone(), "TookWorkload", format!("It runs on Workload {}", workload.meta.name));
    Some(Step::merge(workload, json!({"metadata": metadata})).with_event(event))
}

/// What a template states, before any LimitRange.
pub fn requests(template: &PodTemplate) -> Resources {
    let mut resources = template.needs.resources.clone();
    resources.apply_defaults(&[]);
    resources.requests()
}

/// Whether a pod set is for pods of this template. A start adds selectors, and a pod gets tolerations by default.
pub fn is_for(set: &PodSet, template: &Template, exists: bool) -> bool {
    set.template.get().zip(template.get()).is_some_and(|(stored, own)| {
        let (was, is) = (&stored.scheduling, &own.scheduling);
        let goes_alike = was.node_selector == is.node_selector && (exists || was.tolerations == is.tolerations);
        let sources = |it: &PodTemplate| Vec::from_iter(it.needs.claims.iter().map(|claim| claim.source.clone()));
        requests(stored) == requests(own) && sources(stored) == sources(own) && (goes_alike || own.is_marked)
    })
}

/// How an owner's pods differ from those of its prebuilt Workload.
pub fn mismatch(owner: &Owner, workload: &Object<Workload>) -> Option<String> {
    let stored = &workload.body.spec.pod_sets;
    if workload.body.status.is_finished() || workload.meta.is_deleting() || owner.unready().is_some() {
        return None;
    }
    if !owner.sets.iter().map(|set| &*set.pods.name).eq(stored.iter().map(|set| &*set.name)) {
        let names = Vec::from_iter(owner.sets.iter().map(|set| &*set.pods.name));
        return Some(format!("Its owner has the pod sets {}", names.join(", ")));
    }
    owner.sets.iter().zip(stored).find_map(|(OwnedSet { pods, .. }, set)| {
        if pods.count > set.count {
            return Some(format!("Its owner has {} pods in {}, and it is for {}", pods.count, set.name, set.count));
        }
        let why = || format!("Its owner's pods in {} have other requests, node selectors or tolerations", set.name);
        (!is_for(set, pods.template, pods.exist)).then(why)
    })
}

/// Its maker is to make another, which a manager does on seeing this reason.
pub fn finish(state: &State, owner: &Owner, workload: &Object<Workload>, why: &str) -> Option<Step> {
    let (old, mut new) = (&workload.body.status, workload.body.status.clone());
    new.conditions.set(state.moment(&workload.meta), FINISHED, true, OUT_OF_SYNC, why);
    [QUOTA_CLAIMED, START_RESERVED].into_iter().for_each(|kind| new.conditions.remove(kind));
    let event = Event::warning(owner.target.clone(), OUT_OF_SYNC, format!("Workload {}: {why}", workload.meta.name));
    Some(Step::urgent(Patch::status(Target::of(workload), old, &new)?).with_event(event))
}

/// When to look for its Workload again.
pub fn look_again_at(state: &State, owner: &Owner) -> Option<Time> {
    is_awaited(&state.cache, owner).then(|| state.now + LOOK_AGAIN)
}
