//! A gated pod that is admitted by itself: a plain pod, or a member beyond those that its PodGroup started with.

use serde_json::json;

use super::{evict, release, set_of, started, stateful_set, template_of, unexplained};
use crate::api::builtin::PodPhase;
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::meta::Object;
use crate::api::pod_group::PodGroup;
use crate::cluster::patch::{Patch, Target};
use crate::controller::hold::Hold;
use crate::controller::owner::{self, Marks, Owner, Progress};
use crate::controller::pods::{Link, PodRef, admitted_by, is_alive, is_gathered};
use crate::controller::step::{Step, Verdict};
use crate::controller::world::World;
use crate::controller::{guard, pod_group};
use crate::engine::units::Time;

/// The PodGroup that a pod names, if that exists.
fn group_of<'a>(world: &'a World, pod: &PodRef) -> Option<&'a Object<PodGroup>> {
    let Link::Group(key) = Link::group_of(pod)? else { return None };
    world.cache.pod_groups.get(&key).map(|group| &**group)
}

pub fn owner<'a>(world: &'a World, pod: &'a PodRef) -> Owner<'a> {
    let mut owner = Owner::new(pod);
    let group = group_of(world, pod);
    owner.labels = group.map_or(&pod.meta.labels, |group| &group.meta.labels);
    owner.queue = group.and_then(|group| pod_group::queue_of(world, group)).or(owner.queue);
    owner.rests_at = Time::default();
    let admitted = owner::workload_of(&world.cache, &owner).filter(|workload| runs_on(pod, workload));
    match admitted {
        Some(workload) => {
            owner.sets.extend(workload.body.spec.pod_sets.iter().map(|set| super::admitted_set(set, set.count, true)))
        }
        None => owner.sets.extend(set_of(owner::MAIN.into(), pod, 1)),
    }
    let alone =
        || Link::group_of(pod).is_none() || group.is_some_and(|group| pod_group::takes_extra(world, group, pod));
    if admitted.is_some() || is_unaccounted(world, &owner, pod) {
        owner.queue = pod.meta.labels.get(keys::LOCAL_QUEUE).or(owner.queue);
    } else if pod.body.gated.is_none() || !alone() {
        owner.lacks = Some(Hold::Syncing);
    }
    let ready = u32::from(pod.body.phase == PodPhase::Running);
    owner.progress = Some(Progress { ready, of: 1, absent: 0, bind_within: None });
    owner.outcome = match pod.body.phase {
        PodPhase::Succeeded => Some((true, "The pod has succeeded")),
        PodPhase::Failed => Some((false, "The pod has failed")),
        PodPhase::Pending | PodPhase::Running => None,
    };
    owner
}

/// Whether a pod was released on its own Workload, or adopted by it.
fn runs_on(pod: &PodRef, own: &Object<Workload>) -> bool {
    admitted_by(pod).is_some_and(|name| name == own.meta.name)
        || (pod.body.gated.is_none() && own.meta.annotations.get(keys::ADOPTED).is_some())
}

/// Whether a pod runs that no Workload counts, and that no group would adopt.
fn is_unaccounted(world: &World, owner: &Owner, pod: &PodRef) -> bool {
    let is_missing = |name: &str| world.cache.workloads.get(&pod.meta.key().sibling(name)).is_none();
    let is_claimed =
        || group_of(world, pod).is_some_and(|group| pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&group.meta.uid));
    let runs = pod.body.gated.is_none() && is_gathered(pod) && is_alive(pod) && is_missing(&owner.workload.name);
    let is_credible = super::may_adopt(world, pod, &owner.workload);
    runs && is_credible
        && match (Link::group_of(pod), admitted_by(pod)) {
            (Some(Link::Batch(_)), _) => false,
            (_, Some(name)) if name == owner.workload.name => true,
            (None, Some(_)) => false,
            (Some(_), Some(name)) => is_missing(&name) && !is_claimed(),
            (_, None) => {
                pod.meta.labels.get(keys::POD_GROUP_UID).is_none() && pod.meta.labels.get(keys::POD_SET).is_none()
            }
        }
}

pub fn decide(world: &World, pod: &PodRef) -> Verdict {
    match stateful_set::follow(world, pod).or_else(|| step(world, pod)).or_else(|| guard::pod(pod)) {
        Some(step) => step.into(),
        None => unexplained::decide(world, pod),
    }
}

fn step(world: &World, pod: &PodRef) -> Option<Step> {
    let owner = owner(world, pod);
    let workload = owner::workload_of(&world.cache, &owner);
    if pod.meta.is_deleting() || owner.outcome.is_some() {
        return None;
    }
    if is_unaccounted(world, &owner, pod) {
        return owner::adopt(&world.cache, &owner);
    }
    if let Some(workload) = workload.filter(|workload| runs_on(pod, workload)) {
        if admitted_by(pod).is_none_or(|name| name != workload.meta.name) {
            let labels = json!({keys::POD_SET: owner::MAIN, keys::INDEX: null});
            let metadata = json!({"labels": labels, "annotations": {keys::WORKLOAD: workload.meta.name}});
            return Some(Step::urgent(Patch::merge(Target::of(pod), json!({"metadata": metadata}))));
        }
        if !World::may_run(workload) {
            return evict(world, [pod].into_iter(), Some(workload));
        }
        if owner::is_adopting(workload) {
            return None;
        }
    }
    if let Some(step) = owner::sync(&world.cache, &owner, workload) {
        return Some(step);
    }
    let own = &template_of(pod).filter(|_| pod.body.gated.is_some() && owner.lacks.is_none())?.steering;
    let group = group_of(world, pod);
    let mut marks = match workload {
        Some(workload) => {
            owner::placement(&world.cache, workload, owner::MAIN, own).filter(|_| world.may_start(workload))?
        }
        None => Some(Marks::only(own.clone())).filter(|_| group.is_some() && owner.queue.is_none())?,
    };
    marks.labels.extend(group.into_iter().flat_map(pod_group::attempt_labels));
    let notice = workload.and_then(|workload| started(&Target::of(pod), &workload.body));
    Some(Step::urgent(release(pod, marks)?).noting(notice))
}
