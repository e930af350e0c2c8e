//! The status of ClusterQueues and LocalQueues.

use std::collections::BTreeSet;

use super::{budget, shares};
use crate::api::kueue::{ClusterQueue, FairSharing, FlavorUsage, LocalQueue, QueueStatus, ResourceUsage, StopPolicy};
use crate::api::quantity::Quantity;
use crate::api::{Body, Object, keys};
use crate::engine::policy::{Inactive, Weight};
use crate::engine::units::{Amount, FlavorName, QueueName, ResourceName};
use crate::engine::workload::Usage;
use crate::reconcile::{Next, Step, finalizers};
use crate::state::totals::Total;
use crate::state::{State, Task};

const ACTIVE: &str = "Active";
const FOLLOWS_NODES: &str = "muster.dev/FollowsNodes";

type Slot = (FlavorName, ResourceName);

pub fn cluster_queue(state: &State, queue: &Object<ClusterQueue>) -> Option<Step> {
    let total = state.totals.of(&Task::ClusterQueue(queue.meta.key()));
    let fault = state.engine.inactive(&(*queue.meta.name).into()).map(|why| {
        let reason = match why {
            Inactive::Stopped => "Stopped",
            Inactive::Terminating | Inactive::Missing => "Terminating",
            Inactive::FlavorNotFound(_) => "FlavorNotFound",
            Inactive::TopologyNotFound(..) => "TopologyNotFound",
            Inactive::CheckNotFound(_) => "AdmissionCheckNotFound",
            Inactive::CheckInactive(_) => "AdmissionCheckInactive",
            Inactive::CohortCycle(_) => "CohortCycle",
            Inactive::Misconfigured(_) => "Misconfigured",
        };
        (reason, format!("It {why}"))
    });
    let share = state.engine.queue_share(&(*queue.meta.name).into());
    let idle = idle_weight(&queue.body.spec.fair_sharing, share.is_some(), "fair sharing is off");
    let name = (*queue.meta.name).into();
    let nominal = |slot: &Slot| state.engine.quota(&name, slot).unwrap_or_default().nominal;
    let usage = [&total.reserving, &total.admitted].map(|share| usage(Some(&queue.body), &share.usage, Some(&nominal)));
    let old = &queue.body.status;
    let mut status =
        QueueStatus { fair_sharing: shares::status(share), ..counted(state, queue, old, &total, usage, fault, idle) };
    match following(state, &name, &queue.body) {
        Some((follows, message)) => {
            let reason = if follows { "Following" } else { "Refused" };
            status.conditions.set(state.moment(&queue.meta), FOLLOWS_NODES, follows, reason, &message);
        }
        None => status.conditions.remove(FOLLOWS_NODES),
    }
    finalizers::keep(queue, || total.reserving.workloads > 0).or_else(|| Step::status(queue, old, &status))
}

/// Whether all of its flavors that are to follow their nodes do so, and what comes of each.
pub fn following(state: &State, name: &QueueName, queue: &ClusterQueue) -> Option<(bool, String)> {
    let each = queue.spec.flavors().filter_map(|offer| {
        let flavor = FlavorName::from(offer.name.as_str());
        Some(match state.engine.supply(&flavor)? {
            Ok(supply) => {
                let own = supply
                    .map(|it, _| state.engine.quota(name, &(flavor.clone(), it.clone())).unwrap_or_default().nominal);
                (true, format!("In flavor {flavor} its share is {own}, of the {supply} that the usable nodes have"))
            }
            Err(why) => (
                false,
                format!("In flavor {flavor} its quotas are as written, and {} is refused: {why}", keys::FOLLOW_NODES),
            ),
        })
    });
    each.reduce(|(all_follow, all), (follows, one)| (all_follow && follows, format!("{all}. {one}")))
}

pub fn local_queue(state: &State, queue: &Object<LocalQueue>) -> Next {
    let (spec, total) = (&queue.body.spec, state.totals.of(&Task::LocalQueue(queue.meta.key())));
    let fault = match state.engine.inactive(&spec.cluster_queue.as_str().into()) {
        _ if spec.stop_policy != StopPolicy::None => Some(("Stopped", format!("It {}", Inactive::Stopped))),
        None => None,
        Some(why) => {
            let reason = if *why == Inactive::Missing { "ClusterQueueDoesNotExist" } else { "ClusterQueueIsInactive" };
            Some((reason, format!("ClusterQueue {} {why}", spec.cluster_queue)))
        }
    };
    let counts = state.cache.is_usage_based(&spec.cluster_queue);
    let idle = idle_weight(&spec.fair_sharing, counts, "its ClusterQueue has no usage-based admissionScope");
    let behind = state.cache.cluster_queues.named(&spec.cluster_queue).map(|queue| &queue.body);
    let usage = [&total.reserving, &total.admitted].map(|share| usage(behind, &share.usage, None));
    let old = &queue.body.status;
    let mut status = counted(state, queue, old, &total, usage, fault, idle);
    budget::tell_tenants(state, queue, &mut status.conditions);
    let (fair_sharing, again_at) = shares::local_queue(state, queue, status != *old);
    Next::from(Step::status(queue, old, &QueueStatus { fair_sharing, ..status })).or_at(again_at, state.now)
}

/// Why a weight that is set has no effect.
fn idle_weight(sharing: &Option<FairSharing>, counts: bool, why: &'static str) -> Option<&'static str> {
    (!counts && FairSharing::weight(sharing.as_ref()) != Weight::default()).then_some(why)
}

fn counted<T: Body>(
    state: &State,
    queue: &Object<T>,
    old: &QueueStatus,
    total: &Total,
    [flavors_reservation, flavors_usage]: [Vec<FlavorUsage>; 2],
    fault: Option<(&str, String)>,
    idle_weight: Option<&str>,
) -> QueueStatus {
    let mut status = QueueStatus {
        flavors_reservation,
        flavors_usage,
        pending_workloads: Some(total.pending),
        reserving_workloads: Some(total.reserving.workloads),
        admitted_workloads: Some(total.admitted.workloads),
        ..old.clone()
    };
    let note =
        idle_weight.map(|why| format!("; its fairSharing.weight has no effect, because {why}")).unwrap_or_default();
    let active = fault.is_none();
    let (reason, message) = fault.unwrap_or_else(|| ("Ready", format!("It admits work{note}")));
    status.conditions.set(state.moment(&queue.meta), ACTIVE, active, reason, &message);
    status
}

/// Every quota of the queue in the order of its spec, then whatever running work holds beyond those.
/// With `nominal`, each says what is borrowed.
fn usage(queue: Option<&ClusterQueue>, used: &Usage, nominal: Option<&dyn Fn(&Slot) -> Amount>) -> Vec<FlavorUsage> {
    let offers = queue.into_iter().flat_map(|queue| queue.spec.flavors());
    let quotas = offers.flat_map(|flavor| {
        flavor.resources.iter().map(|quota| (flavor.name.as_str().into(), quota.name.as_str().into()))
    });
    let mut flavors: Vec<FlavorUsage> = Vec::new();
    let mut listed = BTreeSet::new();
    for slot in quotas.chain(used.iter().map(|(slot, _)| slot.clone())) {
        if !listed.insert(slot.clone()) {
            continue;
        }
        let (total, (flavor, resource)) = (used.get(&slot), &slot);
        let line = ResourceUsage {
            name: resource.to_string(),
            total: Some(Quantity::of(resource, total)),
            borrowed: nominal.map(|nominal| {
                let in_cohort = queue.is_some_and(|queue| queue.spec.cohort_name.is_some());
                Quantity::of(resource, if in_cohort { (total - nominal(&slot)).or_zero() } else { Default::default() })
            }),
        };
        match flavors.iter_mut().find(|known| known.name == flavor.as_str()) {
            Some(known) => known.resources.push(line),
            None => flavors.push(FlavorUsage { name: flavor.to_string(), resources: vec![line] }),
        }
    }
    flavors
}
