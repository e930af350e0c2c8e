//! Lets running work grow: makes the Workload in which its further pods wait, and adds that to its own once admitted.
//!
//! That takes two writes, the counts and then the admission. Each is decided from the two Workloads alone.

use std::sync::Arc;

use serde_json::json;

use super::domains::{keep_vacancies, occupy};
use super::gates::set_name;
use super::owner::Owner;
use super::sync::{is_out_of_step, order};
use crate::api::kueue::{PodSetAssignment, TopologyAssignment};
use crate::api::{Object, Workload, keys, quantity};
use crate::cluster::{Event, Patch, Target};
use crate::engine::placement::Domains;
use crate::reconcile::{Action, Step};
use crate::state::growth::{self, Base};
use crate::state::pods::is_alive;
use crate::state::{IndexKey, PodRef, State, family};

/// It comes before any other step of the owner, so that a growth is gone before its parent can be as it was again.
pub fn step(state: &State, owner: &Owner, workload: Option<&Object<Workload>>) -> Option<Step> {
    let parent = workload.filter(|_| owner.is_elastic || owner.meta.is_elastic())?;
    let (cache, wanted) = (&state.cache, owner.shortfall(&parent.body));
    let is_running = owner.is_elastic && owner.outcome.is_none() && owner.ending.is_none() && !owner.meta.is_deleting();
    let base = Base::now(parent).filter(|_| is_running && wanted.iter().any(|more| *more > 0));
    let is_settled = || state.may_start(parent) && !is_out_of_step(cache, owner, parent);
    let Some(growth) = growth::of(cache, &parent.meta.key()) else {
        let event =
            Event::normal(owner.target.clone(), "Growing", "Its further pods wait for quota, and the others run on");
        return base.filter(|_| is_settled()).map(|base| put(state, owner, parent, &base, None).with_event(event));
    };
    let spec = &growth.body.spec;
    match base {
        _ if growth.meta.is_deleting() => None,
        None => Some(Step::delete(growth)),
        Some(_) if growth::is_spent(cache, growth) || growth.body.status.is_finished() => Some(Step::delete(growth)),
        Some(_) if !is_settled() => None,
        Some(_) if state.may_start(growth) => add(state, owner, parent, growth),
        Some(base) => {
            let is_current =
                spec.pod_sets.iter().map(|set| set.count).eq(wanted) && spec.priority == parent.body.spec.priority;
            (!is_current && growth.body.status.reservation().is_none())
                .then(|| put(state, owner, parent, &base, Some(growth)))
        }
    }
}

/// It has the priority of its parent and is younger, so that it never preempts that.
fn put(state: &State, owner: &Owner, parent: &Object<Workload>, base: &Base, old: Option<&Object<Workload>>) -> Step {
    let (mut order, own) = (order(&state.cache, owner, old), &parent.body.spec);
    let mut sets = order.workload["spec"]["podSets"].take();
    for (set, more) in sets.as_array_mut().into_iter().flatten().zip(owner.shortfall(&parent.body)) {
        set["count"] = more.into();
    }
    order.workload["spec"] = json!({
        "podSets": sets,
        "queueName": own.queue_name,
        "priority": own.priority,
        "priorityClassRef": own.priority_class_ref,
    });
    let runner = if owner.is_plain_group { Target::of(parent) } else { owner.target.clone() };
    order.workload["metadata"] = json!({
        "name": growth::key_for(&parent.meta.key()).name,
        "ownerReferences": [runner.owner_reference()],
        "annotations": {
            keys::ELASTIC: "true",
            keys::GROWS: parent.meta.key().to_string(),
            keys::GROWS_FROM: json!(base).to_string(),
            keys::FIRST_SLICE: parent.meta.annotations.get(keys::FIRST_SLICE).unwrap_or(&parent.meta.name),
        },
    });
    order.newcomer = None;
    Step::urgent(Action::PutWorkload(order))
}

/// The next write that gives the parent what its growth holds.
fn add(state: &State, owner: &Owner, parent: &Object<Workload>, growth: &Object<Workload>) -> Option<Step> {
    let (Workload { spec, status: old }, base) = (&parent.body, Base::of(growth)?);
    let (won, mut new) = (growth.body.status.reservation()?, old.clone());
    let (admission, mut counts) = (Arc::make_mut(new.admission.as_mut()?), Vec::new());
    for (at, (set, had)) in spec.pod_sets.iter().zip(base.reserved).enumerate() {
        let Some(more) = won.pod_set(&set.name).filter(|more| more.count > Some(0)) else { continue };
        let own = admission.pod_set_assignments.iter_mut().find(|own| own.name == set.name)?;
        if won.cluster_queue != admission.cluster_queue || more.flavors.iter().any(|it| is_other(own, it)) {
            return Some(Step::delete(growth));
        }
        let needed = old.reclaimable(&set.name).saturating_add(had).saturating_add(more.count?);
        counts.extend((needed > set.count).then(|| (format!("/spec/podSets/{at}/count"), json!(needed))));
        if own.is_placed() || own.count == Some(0) {
            let pods = Vec::from_iter(pods_of(state, owner).into_iter().filter(|pod| set_name(pod) == set.name));
            own.topology_assignment = TopologyAssignment::of(&joined(state, own, had, &pods, more));
        }
        let mut usage = quantity::checked(&own.resource_usage);
        usage.add(&quantity::checked(&more.resource_usage));
        own.resource_usage = quantity::list(&usage);
        own.flavors.extend(more.flavors.clone());
        own.count = Some(own.count?.saturating_add(more.count?));
    }
    if !counts.is_empty() {
        return Some(Step::urgent(Patch::replace(Target::of(parent), counts)));
    }
    // Domains that have been replaced are written first, or they would overwrite these.
    state.records.of_workload(&parent.meta).filter(|record| record.reassigned.is_none())?;
    let event = Event::normal(owner.target.clone(), "Grown", "Its further pods have quota");
    Some(Step::urgent(Patch::status(Target::of(parent), old, &new)?).with_event(event))
}

fn is_other(own: &PodSetAssignment, (resource, flavor): (&String, &String)) -> bool {
    own.flavors.get(resource).is_some_and(|own| own != flavor)
}

fn pods_of<'a>(state: &'a State, owner: &Owner) -> Vec<&'a PodRef> {
    match owner.is_plain_group {
        true => state.cache.pod_index.get(&IndexKey::Work(owner.workload.clone())).collect(),
        false => family::owned_by(&state.cache, owner.meta),
    }
}

/// The domains of the `had` pods that a set still has quota for, and then those of its growth. Others may have the
/// places that it gave up when it shrank.
fn joined(state: &State, own: &PodSetAssignment, had: u32, pods: &[&PodRef], more: &PodSetAssignment) -> Domains {
    let read = |set: &PodSetAssignment| set.topology_assignment.as_ref().and_then(|it| it.to_engine().ok());
    let (mut old, added) = (read(own).unwrap_or_default(), read(more).unwrap_or_default());
    occupy(state, &mut old, pods.iter().copied().filter(|pod| is_alive(pod) && pod.body.awaits_room.is_none()));
    let taken = Vec::from_iter(old.entries.iter().map(|entry| entry.count - entry.vacant));
    let others = pods.iter().copied().filter(|pod| !is_alive(pod));
    keep_vacancies(state, &mut old, had.saturating_sub(taken.iter().sum()), others);

    let kept = old.entries.iter().zip(taken).map(|(entry, taken)| (&entry.values, taken + entry.vacant));
    let levels = if old.levels.is_empty() { &added.levels } else { &old.levels };
    let new = added.entries.iter().filter(|_| added.levels == *levels).map(|entry| (&entry.values, entry.count));
    let mut all = Domains { levels: levels.clone(), entries: Vec::new() };
    kept.chain(new).filter(|(_, count)| *count > 0).for_each(|(values, count)| all.push(values, count, count));
    all
}
