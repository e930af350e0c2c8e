//! What the engine is told of a Workload in a topology: what its pod sets ask for, and which of their places are vacant.

use std::sync::Arc;

use super::observed::Observed;
use crate::api::kueue::{Admission, CheckState, PodSet, TopologyAssignment};
use crate::api::pod_group::SPARE;
use crate::api::{Body, Job, Pod, PodGroup, PodTemplate};
use crate::engine::placement::{Domains, Placeable, Request};
use crate::engine::workload::{Assignment, Grant, Reassigns, Shape};
use crate::reconcile::owners::shared::demand;
use crate::reconcile::owners::shared::domains::{keep_vacancies, occupy, rank_of};
use crate::state::admission::reserved_count;
use crate::state::pods::{count, has_succeeded, is_alive, is_gathered};
use crate::state::{Memo, Parked, PodRef, Record, State, claims};

/// Adds the requests to a shape, where they or its queue call for that.
pub fn add_requests(state: &State, observed: &Observed, shape: &mut Shape) -> Result<(), Parked> {
    let (object, cache) = (observed.object, &state.cache);
    let may_be_placed = match object.body.status.reservation() {
        Some(admission) => admission.is_placed(),
        None if cache.topologies.len() == 0 => false,
        None => cache.local_queue_of(object).is_some_and(|local| cache.has_topology(&local.body.spec.cluster_queue)),
    };
    let is_waiting = object.body.status.reservation().is_none();
    for (index, (set, stored)) in shape.pod_sets.iter_mut().zip(&object.body.spec.pod_sets).enumerate() {
        let request = stored.topology_request.as_ref().map(|request| request.to_engine()).transpose();
        let request = request.and_then(|request| if is_waiting { check(stored, request) } else { Ok(request) });
        let request = request.map_err(|fault| Parked::Invalid(format!("In pod set {}: {fault}", set.name)))?;
        // A sum stands for pods that differ, and so has no place.
        let is_a_sum = shape.is_pooled || (set.name == SPARE && observed.is_ours());
        let Some(template) = stored.template.get().filter(|_| !is_a_sum) else { continue };
        // A domain could contradict a rule that only the scheduler knows, so such pods get one only if they ask.
        let has_domains = |admission: &Admission| admission.pod_set(&set.name).is_some_and(|it| it.is_placed());
        let is_unmodelled =
            template.needs.unmodelled || claims::are_unmodelled(cache, &object.meta.namespace, &template.needs.claims);
        let is_free = !is_unmodelled || object.body.status.reservation().is_some_and(has_domains);
        if (may_be_placed && is_free) || request.as_ref().is_some_and(|request| request.is_stated) {
            let occupant = set.occupant.clone().unwrap_or_else(|| {
                let labels = demand::labels(observed.owner.as_ref(), &set.name, &stored.template);
                demand::occupant(cache, &object.meta.namespace, &template.needs, labels, set.node_requests())
            });
            let marked = marked_template(observed, index);
            let request = request.unwrap_or_default();
            set.topology = Some(Arc::new(Placeable { request, occupant, is_marked: marked.is_some() }));
            if let Some(marked) = marked {
                set.placement = marked.placement();
            }
            let updates = object.body.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
            for update in updates.filter(|update| update.name == set.name && !is_waiting) {
                set.placement.node_selector.extend(update.node_selector.clone());
                set.placement.tolerations.extend(update.tolerations.iter().map(Into::into));
            }
        }
    }
    let grouped = shape.pod_sets.iter().filter_map(|set| Some((set, set.group()?, &set.topology.as_ref()?.request)));
    let odd = grouped.clone().find_map(|(set, group, own)| {
        let (other, ..) = grouped.clone().find(|(_, it, theirs)| {
            *it == group && (&own.level, own.is_required) != (&theirs.level, theirs.is_required)
        })?;
        Some(format!(
            "The pod sets {} and {} are in the group {group}, and ask for different levels",
            set.name, other.name
        ))
    });
    odd.map_or(Ok(()), |fault| Err(Parked::Invalid(fault)))
}

/// The template that its controller makes pods from, once that has been started in a topology.
fn marked_template<'a>(observed: &Observed<'a>, index: usize) -> Option<&'a PodTemplate> {
    let status = Some(&observed.object.body.status).filter(|status| !status.is_evicted())?;
    status.reservation()?.pod_set(&observed.object.body.spec.pod_sets[index].name).filter(|set| set.is_placed())?;
    let pods = Some(&observed.owner.as_ref()?.sets.get(index)?.pods).filter(|pods| !pods.exist)?;
    pods.template.get().filter(|template| template.is_marked)
}

fn check(set: &PodSet, request: Option<Request>) -> Result<Option<Request>, String> {
    match request
        .as_ref()
        .and_then(|request| request.slices.first())
        .filter(|slice| !set.count.is_multiple_of(slice.size))
    {
        Some(slice) => Err(format!("its {} pods cannot be cut into slices of {}", set.count, slice.size)),
        None => Ok(request),
    }
}

/// For a Workload whose stored admission is in a topology. Pod sets without domains keep the count that they have.
pub fn add_vacancies(state: &State, observed: &Observed, record: &Record, shape: &Shape, to_come: &mut Assignment) {
    let workload = &observed.object.body;
    let are_checks_ready = workload.status.admission_checks.iter().all(|check| check.state == CheckState::Ready);
    for (index, (set, grant)) in workload.spec.pod_sets.iter().zip(&mut to_come.0).enumerate() {
        let Some(admitted) = workload.status.reservation().and_then(|admission| admission.pod_set(&set.name)) else {
            continue;
        };
        let new = record.reassigned.as_ref().and_then(|assignment| assignment.0.get(index)?.domains.clone());
        let stored = || admitted.topology_assignment.as_ref().map(|stored| stored.to_engine().unwrap_or_default());
        let due = || (admitted.awaits_domains() && are_checks_ready).then(Domains::default);
        let Some(mut domains) = new.or_else(stored).or_else(due) else { continue };
        domains.entries.iter_mut().for_each(|entry| entry.vacant = entry.count);

        // Where its successor could not follow, a pod that is leaving has left its place already.
        let fills = |pod: &&PodRef| {
            let node =
                pod.body.node.as_deref().filter(|node| pod.body.is_live() && state.cache.nodes.named(node).is_some());
            node.is_some_and(|node| is_alive(pod) || state.engine.takes(&node.into(), &shape.pod_sets[index], grant))
        };
        let pods = observed.placed_pods(state, index);
        let (mut filling, others): (Vec<_>, Vec<_>) = pods.iter().copied().partition(fills);
        filling.sort_by_key(|pod| !is_alive(pod));
        let most = if observed.has_ended() { 0 } else { places_needed(state, observed, index, &pods) };
        // One that is leaving a node which has been replaced, and has come back since, fills no place.
        let surplus = occupy(state, &mut domains, filling.iter().copied());
        let vacant = most.saturating_sub(count(&filling) - count(surplus.iter().filter(|pod| !is_alive(pod))));
        keep_vacancies(state, &mut domains, vacant, others.into_iter());
        let assigned: u32 = domains.entries.iter().map(|entry| entry.vacant).sum();
        (grant.count, grant.domains) =
            (assigned + most.saturating_sub(domains.count()).min(vacant - assigned), Some(domains));
    }
}

/// How many places a pod set with these pods can still use. A Job's pods tell of a success before its status does,
/// and its next pod may come between the two.
pub fn places_needed(state: &State, observed: &Observed, index: usize, pods: &[&PodRef]) -> u32 {
    let (workload, set) = (&observed.object.body, &observed.object.body.spec.pod_sets[index]);
    let owner = observed.owner.as_ref().filter(|owner| owner.target.kind == Job::KIND);
    let left = owner.and_then(|owner| state.cache.jobs.get(&owner.meta.key())).map_or(u32::MAX, |job| {
        let is_own = |pod: &PodRef| pod.meta.controller.as_ref().is_some_and(|maker| maker.uid == job.meta.uid);
        job.body
            .left_beside(pods.iter().filter(|pod| has_succeeded(pod) && is_own(pod)).map(|pod| rank_of(pod, set, 0)))
    });
    reserved_count(workload, set).min(observed.most(index, set)).min(left)
}

/// A selector cannot be taken off, so a pod that has one can change its domain only by being made again.
pub fn reassigns(observed: &Observed) -> Reassigns {
    let Some(owner) = &observed.owner else { return Reassigns::OffFailedNodes };
    let mut sent =
        observed.live.iter().filter(|pod| pod.body.unbound.as_ref().is_some_and(|it| it.awaits_domain.is_none()));
    let is_made_again = |pod: &&PodRef| {
        !is_gathered(pod)
            && pod.meta.controller.as_ref().is_some_and(|maker| maker.is(Job::KIND) || maker.is(PodGroup::KIND))
    };
    let is_one_pod = owner.target.kind == Pod::KIND && !owner.is_plain_group;
    if is_one_pod && !observed.live.is_empty() {
        return Reassigns::Never;
    }
    if sent.all(is_made_again) { Reassigns::Freely } else { Reassigns::OffFailedNodes }
}

/// A PodGroup's pods are made only once they have domains, and another controller's may all be out of sight.
pub fn awaits_successors(state: &State, observed: &Observed) -> bool {
    let sets = 0..observed.object.body.spec.pod_sets.len();
    let pods = Vec::from_iter(sets.flat_map(|index| observed.placed_pods(state, index)));
    let is_shown = observed.owner.as_ref().map_or(!pods.is_empty(), |owner| owner.target.kind != PodGroup::KIND);
    is_shown && !pods.iter().any(|pod| is_alive(pod) && pod.body.node.is_none())
}

/// Where it starts again, if it is stopping to move.
pub fn moves_to(observed: &Observed, to_come: &Assignment) -> Option<Assignment> {
    let stored = (observed.object.body.status.is_moving() && !observed.is_over())
        .then(|| Memo::of(observed.object).moves_to)??;
    let grant = |(grant, stored): (&Grant, Option<TopologyAssignment>)| {
        let domains = stored.and_then(|stored| stored.to_engine().ok());
        Grant { count: domains.as_ref().map_or(0, Domains::count), domains, ..grant.clone() }
    };
    (stored.len() == to_come.0.len()).then(|| Assignment(to_come.0.iter().zip(stored).map(grant).collect()))
}

/// In the form in which they are stored.
pub fn stored(assignment: &Assignment) -> Vec<Option<TopologyAssignment>> {
    assignment.0.iter().map(|grant| TopologyAssignment::of(grant.domains.as_ref()?)).collect()
}

/// Whether new domains are still to be written.
pub fn keeps_reassigned(observed: &Observed, new: &Assignment) -> bool {
    let workload = &observed.object.body;
    let Some(admission) =
        workload.status.reservation().filter(|_| !workload.status.is_evicted() && !observed.is_over())
    else {
        return false;
    };
    let mut sets = workload
        .spec
        .pod_sets
        .iter()
        .zip(&new.0)
        .filter_map(|(set, grant)| admission.pod_set(&set.name).zip(grant.domains.as_ref()));
    let pods =
        |domains: &Domains| Vec::from_iter(domains.entries.iter().map(|entry| (entry.values.clone(), entry.count)));
    admission.is_placed()
        && sets.any(|(old, new)| {
            old.topology_assignment
                .as_ref()
                .and_then(|old| old.to_engine().ok())
                .is_none_or(|old| pods(&old) != pods(new))
                && !new.entries.is_empty()
        })
}
