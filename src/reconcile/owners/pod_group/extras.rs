//! The gathered members that have no place: when they are admitted by themselves, and how no quota stands idle beside them.
//!
//! A rolling update makes each new pod before it deletes an old one. So every place falls empty, and every
//! member comes to have a Workload of its own, unless they move into the places or the places are given up.

use serde_json::json;

use super::case::Case;
use super::members::{Members, Places, attempt_labels};
use super::spare::Spare;
use super::standing::{owner_with, subset_of};
use crate::api::kueue::PodSet;
use crate::api::pod_group::{SCHEDULED, SPARE, Subset};
use crate::api::scheduling::Scheduling;
use crate::api::{Body, Object, Pod, PodGroup, keys};
use crate::cluster::{Patch, Target, Urgency};
use crate::reconcile::owners::shared::gates::{self, BATCH, is_alike, release_all, template_of};
use crate::reconcile::owners::shared::{Vacancies, owner};
use crate::reconcile::{Step, marks};
use crate::state::answers::Extras;
use crate::state::naming::workload_key;
use crate::state::pods::{count, is_alive};
use crate::state::{PodRef, State};

/// The waiting members that a subset's replicas allow for, oldest first.
fn welcome<'a, 'b>(subset: &Subset, places: &'b Places<'a>) -> &'b [&'a PodRef] {
    let room = subset.most().saturating_sub(count(places.pods().filter(|pod| is_alive(pod))));
    &places.waiting[..places.waiting.len().min(room as usize)]
}

/// Whether a gated pod is to be admitted by itself. That waits until the group's own pods have their nodes, and goes
/// on after it has succeeded. While it replaces members, it is for those that its reservation does not cover.
pub fn takes_extra(state: &State, group: &Object<PodGroup>, pod: &PodRef) -> bool {
    let PodGroup { spec, status } = &group.body;
    let Some(index) = spec.gatherer(pod.meta.labels.get(keys::SUBSET)).filter(|_| status.has_been_whole()) else {
        return false;
    };
    let may_have_spare = group.meta.annotations.get(keys::MIN_RESOURCES).is_some();
    if spec.subsets[index].replicas.is_none() && !may_have_spare && !status.is_replacing() {
        return true;
    }
    let extras = state.answers.extras.get_or((group.meta.key(), index), || {
        let members = Members::of(state, group);
        let uids = |pods: &[&PodRef]| pods.iter().map(|pod| pod.meta.uid.clone()).collect();
        Extras {
            waiting: uids(&members.subsets[index].waiting),
            alone: uids(&uncovered(state, group, &members, index)),
        }
    });
    if !extras.waiting.contains(&pod.meta.uid) {
        return !status.is_replacing() || pod.body.gated.as_ref().is_some_and(|others| others.is_empty());
    }
    extras.alone.contains(&pod.meta.uid)
}

/// The welcome members of a subset that the group's own reservation has no room for.
fn uncovered<'a>(
    state: &'a State,
    group: &'a Object<PodGroup>,
    members: &Members<'a>,
    index: usize,
) -> Vec<&'a PodRef> {
    let (PodGroup { spec, status }, places) = (&group.body, &members.subsets[index]);
    let welcome = welcome(&spec.subsets[index], places).iter().copied();
    let owner = owner_with(state, group, members);
    let Some(workload) = owner::workload_of(&state.cache, &owner).filter(|_| status.is_released()) else {
        return welcome.filter(|_| !status.is_replacing()).collect();
    };
    if status.is_replacing() {
        // The place of a pod that stops within its grace period is waited for.
        let staying = places.placed().filter(|pod| is_alive(pod)).chain(members.stuck.iter().copied());
        let mut vacancies = Vacancies::new(&workload.body, &owner, &staying.collect::<Vec<_>>());
        let runs = members.all().any(is_alive);
        return welcome.filter(|pod| runs && vacancies.take(pod).is_none()).collect();
    }
    let mut spare = Spare::of(state, &owner, workload);
    welcome.filter(|pod| !spare.as_mut().is_some_and(|spare| spare.take(pod))).collect()
}

pub fn tend_extras(case: &Case) -> Option<Step> {
    let any = case.members.subsets.iter().any(|places| !places.extras.is_empty() || !places.waiting.is_empty());
    case.workload.filter(|workload| any && case.status().has_been_whole() && case.state.may_start(workload))?;
    move_in(case).or_else(|| draw_on_spare(case)).or_else(|| give_up_places(case))
}

/// Gives empty places to members that hold the same quota by themselves, which makes their own Workloads obsolete.
fn move_in(case: &Case) -> Option<Step> {
    let (cache, ours) = (&case.state.cache, case.workload?.body.status.reservation()?);
    let (mut vacancies, mut patches) = (case.vacancies()?, Vec::new());
    for (subset, places) in case.members.subsets.iter().enumerate() {
        let movable = places.extras.iter().filter(|pod| is_alive(pod)).filter_map(|pod| {
            let own = cache.workloads.get(&workload_key(Pod::KIND, &pod.meta))?;
            let (set, theirs) = (own.body.spec.pod_sets.first()?, own.body.status.reservation()?);
            let flavors = &theirs.pod_set(&set.name)?.flavors;
            let is_same = |place: &PodSet| {
                case.state.may_start(own)
                    && own.meta.annotations.get(keys::ADOPTED).is_none()
                    && theirs.cluster_queue == ours.cluster_queue
                    && ours.pod_set(&place.name).is_some_and(|admitted| admitted.flavors == *flavors)
                    && is_alike(&place.template, &set.template)
            };
            Some((pod, vacancies.take_where(is_same)?))
        });
        for ((index, _), (pod, pod_set)) in places.empty().zip(movable).take(BATCH - patches.len()) {
            let marks = case.marks(subset, index, pod_set, &Scheduling::default());
            let change = json!({"metadata": {"labels": marks.labels, "annotations": marks.annotations}});
            patches.push(Patch::merge(Target::of(pod), change));
        }
    }
    release_all(patches)
}

/// Releases further members on the quota that was set aside for them. It is given up once one has no use for it.
fn draw_on_spare(case: &Case) -> Option<Step> {
    let workload = case.workload.filter(|_| case.status().conditions.is_true(SCHEDULED))?;
    let mut spare = Spare::of(case.state, &case.owner, workload)?;
    let subsets = || case.group.body.spec.subsets.iter().zip(&case.members.subsets);
    let waiting = subsets().flat_map(|(subset, places)| welcome(subset, places));
    let patches = waiting.filter(|pod| spare.take(pod)).filter_map(|pod| {
        let mut marks = marks::of_admission(&case.state.cache, workload, SPARE, &template_of(pod)?.scheduling)?;
        marks.labels.extend(attempt_labels(case.group));
        gates::release(pod, marks)
    });
    release_all(patches.take(BATCH).collect()).or_else(|| {
        let is_outside = |pod: &&PodRef| is_alive(pod) && pod.meta.labels.get(keys::POD_SET) != Some(SPARE);
        subsets().find(|(subset, places)| welcome(subset, places).iter().chain(&places.extras).any(is_outside))?;
        let mut status = case.counted();
        status.kept_pods.insert(SPARE.into(), 0);
        case.write(Urgency::Urgent, &status)
    })
}

/// Gives up the quota of as many empty places as there are members that stand in for them and cannot move in.
fn give_up_places(case: &Case) -> Option<Step> {
    let spec = &case.group.body.spec;
    let (mut vacancies, mut kept) = (case.vacancies().filter(|_| case.has_work_to_lose())?, Vec::new());
    for (index, (subset, places)) in spec.subsets.iter().zip(&case.members.subsets).enumerate() {
        let uncovered = count(welcome(subset, places).iter().filter(|pod| vacancies.take(pod).is_none()));
        let others = uncovered + count(places.extras.iter().filter(|pod| is_alive(pod)));
        let sets = || vacancies.0.iter().filter(|it| subset_of(spec, &it.set.name, &it.set.template) == Some(index));
        let needed = places.remaining().saturating_sub(others);
        let mut idle = sets().map(|vacancy| vacancy.room).sum::<u32>().saturating_sub(needed).min(others);
        for vacancy in sets() {
            let fewer = idle.min(vacancy.left);
            idle -= fewer;
            kept.extend((fewer > 0).then(|| (vacancy.set.name.clone(), vacancy.room - fewer)));
        }
    }
    let mut status = (!kept.is_empty()).then(|| case.counted())?;
    status.kept_pods.extend(kept);
    case.write(Urgency::Urgent, &status)
}
