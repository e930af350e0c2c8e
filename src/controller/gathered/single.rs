//! A gated pod that is admitted by itself: a plain pod, or a member beyond those that its PodGroup started with.

use super::{delete, release, set_of, template_of, unexplained};
use crate::api::builtin::PodPhase;
use crate::api::meta::Object;
use crate::api::pod_group::PodGroup;
use crate::cluster::events::Notice;
use crate::cluster::patch::Target;
use crate::controller::hold::Hold;
use crate::controller::owner::{self, Marks, Owner};
use crate::controller::pods::{Link, PodRef, admitted_by};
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
    let admitted = owner::workload_of(&world.cache, &owner).filter(|_| was_admitted_alone(&owner, pod));
    match admitted {
        Some(workload) => {
            owner.sets.extend(workload.body.spec.pod_sets.iter().map(|set| super::admitted_set(set, set.count, true)))
        }
        None => owner.sets.extend(set_of(owner::MAIN.into(), pod, 1)),
    }
    let alone = Link::group_of(pod).is_none() || group.is_some_and(|group| pod_group::takes_extra(world, group, pod));
    owner.lacks = (admitted.is_none() && (pod.body.gated.is_none() || !alone)).then_some(Hold::Syncing);
    owner.outcome = match pod.body.phase {
        PodPhase::Succeeded => Some((true, "The pod has succeeded")),
        PodPhase::Failed => Some((false, "The pod has failed")),
        PodPhase::Pending | PodPhase::Running => None,
    };
    owner
}

fn was_admitted_alone(owner: &Owner, pod: &PodRef) -> bool {
    admitted_by(pod).is_some_and(|name| name == owner.workload.name)
}

pub fn decide(world: &World, pod: &PodRef) -> Verdict {
    match step(world, pod).or_else(|| guard::pod(pod)) {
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
    if was_admitted_alone(&owner, pod) && !workload.is_some_and(World::may_run) {
        return Some(delete([pod].into_iter())?.noting(Notice::normal(
            Target::of(pod),
            "Stopped",
            owner::why_stopped(workload),
        )));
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
    release(pod, marks).map(Step::urgent)
}
