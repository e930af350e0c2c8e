//! A plain group, which is Kueue's way to group pods: they name it and its size, and it has no object but its Workload.

pub mod group;
pub mod successes;

use std::time::Duration;

use super::replicated::{self, maker::Maker};
use super::shared::adoption::adopt;
use super::shared::domains::rank_of;
use super::shared::gates::is_alike;
use super::shared::gates::{BATCH, release, release_all, started, template_of};
use super::shared::pins::{look_again_at, shut_out};
use super::shared::stop::{evict, recall};
use super::shared::sync::sync;
use super::shared::{Pins, Vacancies, prebuilt};
use crate::api::kueue::PodSet;
use crate::api::kueue::conditions::{AWAITS_REPLACEMENTS, EVICTED};
use crate::api::{Key, Object, Workload, keys};
use crate::cluster::{Patch, Target, Urgency};
use crate::engine::units::Time;
use crate::reconcile::{Next, Step, marks};
use crate::state::admission::{self, is_adopting};
use crate::state::naming::is_plain_group;
use crate::state::pods::is_alive;
use crate::state::{IndexKey, PodRef, State, Stranded, Task};
use group::{Group, PODS_FAILED, is_name_taken};

/// How long the Workload of an evicted group waits for the first new pod. One that is deactivated stays for good.
const RETENTION: Duration = Duration::from_secs(24 * 3600);
/// The longest gap between two pods that are applied together.
const SETTLING: Duration = Duration::from_secs(4);

pub fn decide(state: &State, key: &Key) -> Next {
    if let Some(maker) = Maker::of(&state.cache, key) {
        return replicated::decide(state, key, maker);
    }
    let admitted: Vec<&PodRef> = state.cache.pod_index.get(&IndexKey::Work(key.clone())).collect();
    let Some(group) = Group::of(state, key) else {
        // Pods come and go, so none of them owns the Workload, and the garbage collector would leave it.
        let left = state.cache.workloads.get(key).filter(|left| is_plain_group(left) && !left.meta.is_deleting());
        return left.filter(|_| !admitted.iter().any(|pod| pod.body.is_live())).map(|left| Step::delete(left)).into();
    };
    let expires_at = expires_at(&group);
    // A new run gets a new Workload, which has no successes.
    let expired = group.workload.filter(|workload| {
        let is_over = group.is_new_run || expires_at.is_some_and(|at| at <= state.now);
        is_over && workload.body.spec.is_active() && !workload.meta.is_deleting()
    });
    let step = expired.map(Step::delete).or_else(|| step(&group, state, key, &admitted));
    let times = admitted.iter().map(|pod| state.stuck_at(pod));
    let times = times.chain([expires_at, settled_at(&group), look_again_at(state, admitted.iter().copied())]);
    let times = times.chain([prebuilt::look_again_at(state, &group.owner)]);
    times.fold(step.into(), |next: Next, at| next.or_at(at, state.now))
}

fn expires_at(group: &Group) -> Option<Time> {
    let Workload { spec, status } = &group.workload?.body;
    let why = status.conditions.if_true(AWAITS_REPLACEMENTS).filter(|why| !why.reason.starts_with("Deactivated"))?;
    (group.pods.is_empty() && spec.is_active()).then(|| why.last_transition_time.time() + RETENTION)
}

/// Until when pods that would complete the group may yet turn out to be the first of a new run.
fn settled_at(group: &Group) -> Option<Time> {
    let newest = group.pods.iter().map(|pod| pod.meta.creation_timestamp).max()?;
    group.awaits_restart().then(|| newest.time() + SETTLING)
}

fn step(group: &Group, state: &State, key: &Key, admitted: &[&PodRef]) -> Option<Step> {
    let stored = state.cache.workloads.get(key).filter(|_| group.workload.is_none());
    if stored.is_some_and(|it| group.owner.is_prebuilt || it.meta.annotations.get(keys::IS_GROUP_WORKLOAD).is_some()) {
        return prebuilt::take(&state.cache, &group.owner);
    }
    if let Some((workload, why)) = group.workload.zip(group.mismatch()) {
        return prebuilt::finish(state, &group.owner, workload, &why);
    }
    // Pods that someone else's Workload admitted are not Muster's to stop.
    if group.owner.outcome.is_some() || is_name_taken(state, key) || group.workload.is_some_and(is_adopting) {
        return None;
    }
    if group.is_unaccounted {
        return adopt(&state.cache, &group.owner);
    }
    // Released pods without a Workload are adopted once they have nodes.
    if group.workload.is_none() && admitted.iter().any(|pod| is_alive(pod)) {
        return None;
    }
    let may_run = group.workload.is_some_and(admission::may_run);
    let unwelcome = admitted.iter().copied().filter(|pod| pod.body.is_live() && !may_run);
    let sync = || sync(&state.cache, &group.owner, group.workload).filter(|_| !group.pods.is_empty());
    (evict(state, unwelcome, group.workload))
        .or_else(|| group.successes.record(group.workload?).map(Step::urgent))
        .or_else(sync)
        .or_else(|| report_missing(group, state).filter(|_| group.missing == 0).map(Step::urgent))
        .or_else(|| recall(shut_out(state, admitted.iter().copied())))
        .or_else(|| ungate(group, state, admitted))
        .or_else(|| report_missing(group, state).map(|patch| Step::new(Urgency::Status, patch)))
}

/// The condition is left out until it first holds.
fn report_missing(group: &Group, state: &State) -> Option<Patch> {
    let workload = group.workload.filter(|workload| !workload.meta.is_deleting())?;
    let (old, at) = (&workload.body.status, state.moment(&workload.meta));
    let awaited = old.conditions.if_true(AWAITS_REPLACEMENTS);
    let mut status = old.clone();
    let mut set = |is_true, reason: &str, message: &str| {
        status.conditions.set(at, AWAITS_REPLACEMENTS, is_true, reason, message);
    };
    match old.conditions.if_true(EVICTED).or(awaited) {
        _ if group.missing == 0 => awaited.map(|_| set(false, "PodsReady", "It has all its pods"))?,
        Some(why) => set(true, &why.reason, &why.message),
        None => set(true, PODS_FAILED, "Some of its pods have failed or were deleted"),
    }
    Patch::status(Target::of(workload), old, &status)
}

/// Indexes run through the whole group, so those of a pod set count from its lowest.
fn rank_in_group(pod: &PodRef, set: &PodSet, all: &[&PodRef]) -> Option<u32> {
    let own = rank_of(pod, set, 0)?;
    let is_with = |other: &&&PodRef| match other.meta.labels.get(keys::POD_SET) {
        Some(name) => name == set.name,
        None => other.body.template.as_ref().is_some_and(|template| is_alike(&set.template, template)),
    };
    let is_whole_group = all.len() <= set.count as usize;
    let first = all.iter().filter(|_| !is_whole_group).filter(is_with).filter_map(|other| rank_of(other, set, 0)).min();
    own.checked_sub(first.unwrap_or(0))
}

fn ungate(group: &Group, state: &State, admitted: &[&PodRef]) -> Option<Step> {
    let may_start = |workload: &&Object<Workload>| state.may_start(workload) && group.owner.lacks.is_none();
    let workload = group.workload.filter(|_| !group.waiting.is_empty()).filter(may_start)?;
    if settled_at(group).is_some_and(|at| at > state.now) {
        return None;
    }
    let task = Task::Workload(workload.meta.key());
    let mut pins = Pins::of(state, &task, &group.owner).in_domains(state, Some(workload), admitted);
    if !pins.is_empty() && admitted.iter().any(|pod| pod.body.is_live() && pod.body.node.is_none()) {
        return None;
    }
    // Where all pods were deleted, those that follow are a new start and go together.
    if group.missing > 0 && group.pods.iter().all(|pod| pod.body.gated.is_some() && is_alive(pod)) {
        return None;
    }
    let (record, stranded) = (state.records.get(&task)?, Stranded::of(workload));
    let admitted = admitted.iter().copied().filter(|pod| stranded.of_pod(pod).is_none());
    let (stuck, others): (Vec<&PodRef>, Vec<&PodRef>) = admitted.partition(|pod| state.is_stuck(pod));
    let mut vacancies = Vacancies::new(&workload.body, &group.owner, &others);
    let has_room = |pod: &&&PodRef| stuck.is_empty() || record.has_granted(&pod.meta.uid);
    let patches = group.waiting.iter().filter(has_room).filter_map(|pod| {
        let set = group.seat(&mut vacancies, pod)?;
        let mut marks = marks::of_admission(&state.cache, workload, set, &template_of(pod)?.scheduling)?;
        // Kueue finds a pod's pod set by this, and would stop a group in which it found none.
        marks.annotations.insert(keys::ROLE.into(), set.into());
        let stored = workload.body.spec.pod_sets.iter().find(|it| it.name == set)?;
        release(pod, pins.place(set, rank_in_group(pod, stored, &group.pods), marks)?)
    });
    let patches: Vec<Patch> = patches.take(BATCH).collect();
    let events = patches.iter().filter_map(|patch| started(&patch.target, &workload.body)).collect();
    Some(Step { events, ..release_all(patches)? })
}
