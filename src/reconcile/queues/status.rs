//! The status of ClusterQueues and LocalQueues.

use super::usage::{self, Slot};
use super::{budget, idle, shares};
use crate::api::kueue::{ClusterQueue, FlavorUsage, LocalQueue, QueueStatus, StopPolicy};
use crate::api::{Body, Object, keys};
use crate::engine::policy::Inactive;
use crate::engine::units::{FlavorName, QueueName};
use crate::reconcile::{Next, Step, finalizers};
use crate::state::totals::Total;
use crate::state::{State, Task};

const ACTIVE: &str = "Active";
const FOLLOWS_NODES: &str = "muster.dev/FollowsNodes";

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
    let abridged = usage::is_abridged(&queue.body).then(|| "its status lists only the quotas in use".into());
    let notes = idle::cluster_queue(state, &queue.body.spec).into_iter().chain(abridged);
    let name = (*queue.meta.name).into();
    let nominal = |slot: &Slot| state.engine.quota(&name, slot).unwrap_or_default().nominal;
    let usage =
        [&total.reserving, &total.admitted].map(|share| usage::list(Some(&queue.body), &share.usage, Some(&nominal)));
    let old = &queue.body.status;
    let mut status =
        QueueStatus { fair_sharing: shares::status(share), ..counted(state, queue, old, &total, usage, fault, notes) };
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
    let behind = state.cache.cluster_queues.named(&spec.cluster_queue).map(|queue| &queue.body);
    let usage = [&total.reserving, &total.admitted].map(|share| usage::list(behind, &share.usage, None));
    let old = &queue.body.status;
    let mut status = counted(state, queue, old, &total, usage, fault, idle::local_queue(state, spec));
    budget::tell_tenants(state, queue, &mut status.conditions);
    let (fair_sharing, again_at) = shares::local_queue(state, queue, status != *old);
    Next::from(Step::status(queue, old, &QueueStatus { fair_sharing, ..status })).or_at(again_at, state.now)
}

fn counted<T: Body>(
    state: &State,
    queue: &Object<T>,
    old: &QueueStatus,
    total: &Total,
    [flavors_reservation, flavors_usage]: [Vec<FlavorUsage>; 2],
    fault: Option<(&str, String)>,
    notes: impl IntoIterator<Item = String>,
) -> QueueStatus {
    let mut status = QueueStatus {
        flavors_reservation,
        flavors_usage,
        pending_workloads: Some(total.pending),
        reserving_workloads: Some(total.reserving.workloads),
        admitted_workloads: Some(total.admitted.workloads),
        ..old.clone()
    };
    let active = fault.is_none();
    let (reason, message) = fault.unwrap_or_else(|| ("Ready", "It admits work".into()));
    let message = notes.into_iter().fold(message, |all, note| format!("{all}; {note}"));
    status.conditions.set(state.moment(&queue.meta), ACTIVE, active, reason, &message);
    status
}
