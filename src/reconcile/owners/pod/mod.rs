//! A gated pod that is admitted by itself: a plain pod, or a member beyond those that its PodGroup started with.

pub mod stateful_set;
pub mod unexplained;

use serde_json::json;

use super::pod_group::extras::takes_extra;
use super::pod_group::members::attempt_labels;
use super::pod_group::standing::queue_of;
use super::shared::adoption::adopt;
use super::shared::gates::{admitted_set, may_adopt, release, set_of, started, template_of};
use super::shared::owner::{self, MAIN};
use super::shared::stop::evict;
use super::shared::sync::sync;
use super::shared::{Owner, Pins, Progress, prebuilt};
use crate::api::{Object, PodGroup, PodPhase, Workload, keys};
use crate::cluster::Target;
use crate::engine::units::Time;
use crate::reconcile::{Marks, Next, Step, finalizers, marks};
use crate::state::admission::{self, is_adopting};
use crate::state::pod_index::admitted_by;
use crate::state::pods::{is_alive, is_gathered};
use crate::state::{IndexKey, Parked, PodRef, State};

/// The PodGroup that a pod names, if that exists.
fn group_of<'a>(state: &'a State, pod: &PodRef) -> Option<&'a Object<PodGroup>> {
    let IndexKey::Group(key) = IndexKey::group_of(pod)? else { return None };
    state.cache.pod_groups.get(&key).map(|group| &**group)
}

pub fn owner<'a>(state: &'a State, pod: &'a PodRef) -> Owner<'a> {
    let mut owner = Owner::new(pod);
    let group = group_of(state, pod);
    owner.labels = group.map_or(&pod.meta.labels, |group| &group.meta.labels);
    owner.queue = group.and_then(|group| queue_of(state, group)).or(owner.queue);
    owner.rests_at = Time::default();
    let admitted = owner::workload_of(&state.cache, &owner).filter(|workload| runs_on(pod, workload));
    match admitted {
        Some(workload) => {
            owner.sets.extend(workload.body.spec.pod_sets.iter().map(|set| admitted_set(set, set.count, true)))
        }
        None => owner.sets.extend(set_of(MAIN.into(), pod, 1)),
    }
    let alone = || IndexKey::group_of(pod).is_none() || group.is_some_and(|group| takes_extra(state, group, pod));
    if admitted.is_some() || is_unaccounted(state, &owner, pod) {
        owner.queue = pod.meta.labels.get(keys::LOCAL_QUEUE).or(owner.queue);
    } else if pod.body.gated.is_none() || !alone() {
        owner.lacks = Some(Parked::Syncing);
    }
    let ready = u32::from(state.is_up(pod));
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
fn is_unaccounted(state: &State, owner: &Owner, pod: &PodRef) -> bool {
    let is_missing = |name: &str| state.cache.workloads.get(&pod.meta.key().sibling(name)).is_none();
    let is_claimed =
        || group_of(state, pod).is_some_and(|group| pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&group.meta.uid));
    let runs = pod.body.gated.is_none() && is_gathered(pod) && is_alive(pod) && is_missing(&owner.workload.name);
    let is_credible = may_adopt(state, pod, &owner.workload);
    runs && is_credible
        && match (IndexKey::group_of(pod), admitted_by(pod)) {
            (Some(IndexKey::PlainGroup(_)), _) => false,
            (_, Some(name)) if name == owner.workload.name => true,
            (None, Some(_)) => false,
            (Some(_), Some(name)) => is_missing(&name) && !is_claimed(),
            (_, None) => {
                pod.meta.labels.get(keys::POD_GROUP_UID).is_none() && pod.meta.labels.get(keys::POD_SET).is_none()
            }
        }
}

pub fn decide(state: &State, pod: &PodRef) -> Next {
    let owner = owner(state, pod);
    match stateful_set::follow(state, pod).or_else(|| step(state, pod, &owner)).or_else(|| finalizers::pod(pod)) {
        Some(step) => step.into(),
        None => unexplained::decide(state, pod).or_at(prebuilt::look_again_at(state, &owner), state.now),
    }
}

fn step(state: &State, pod: &PodRef, owner: &Owner) -> Option<Step> {
    let workload = owner::workload_of(&state.cache, owner);
    if pod.meta.is_deleting() || owner.outcome.is_some() {
        return None;
    }
    if let Some(step) = is_gathered(pod).then(|| prebuilt::step(state, owner)).flatten() {
        return Some(step);
    }
    if is_unaccounted(state, owner, pod) {
        return adopt(&state.cache, owner);
    }
    if let Some(workload) = workload.filter(|workload| runs_on(pod, workload)) {
        if admitted_by(pod).is_none_or(|name| name != workload.meta.name) {
            let labels = json!({keys::POD_SET: MAIN, keys::INDEX: null});
            let metadata = json!({"labels": labels, "annotations": {keys::WORKLOAD: workload.meta.name}});
            return Some(Step::merge(pod, json!({"metadata": metadata})));
        }
        if !admission::may_run(workload) {
            return evict(state, [pod].into_iter(), Some(workload));
        }
        if is_adopting(workload) {
            return None;
        }
    }
    if let Some(step) = sync(&state.cache, owner, workload) {
        return Some(step);
    }
    let own = &template_of(pod).filter(|_| pod.body.gated.is_some() && owner.lacks.is_none())?.scheduling;
    let group = group_of(state, pod);
    let mut marks = match workload {
        Some(workload) => {
            marks::of_admission(&state.cache, workload, MAIN, own).filter(|_| state.may_start(workload))?
        }
        None => Some(Marks::only(own.clone())).filter(|_| group.is_some() && owner.queue.is_none())?,
    };
    marks.labels.extend(group.into_iter().flat_map(attempt_labels));
    let marks = Pins::default().in_domains(state, workload, &[]).place(MAIN, None, marks)?;
    let event = workload.and_then(|workload| started(&Target::of(pod), &workload.body));
    Some(Step::urgent(release(pod, marks)?).with_event(event))
}
