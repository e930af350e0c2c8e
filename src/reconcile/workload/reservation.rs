//! Whether a reservation that still awaits its admission checks is good for a start.
//!
//! The checks can take hours. Nothing runs yet, so a reservation that has been overtaken is cancelled without an eviction.

use super::observed::Observed;
use super::standing::shape_in;
use crate::api::kueue::StopPolicy;
use crate::api::kueue::conditions::ADMITTED;
use crate::api::quantity::checked;
use crate::state::State;

/// The reason and the message of its `QuotaReserved=False`, if it must be given up.
pub fn fault(state: &State, observed: &Observed) -> Option<(&'static str, String)> {
    let (object, cache) = (observed.object, &state.cache);
    let (spec, status) = (&object.body.spec, &object.body.status);
    let admission = status.reservation().filter(|_| !status.conditions.is_true(ADMITTED))?;
    let local = cache.local_queue_of(object);
    if local.is_some_and(|queue| queue.body.spec.stop_policy != StopPolicy::None) {
        return Some(("Suspended", format!("LocalQueue {} was stopped before it started", spec.queue_name)));
    }
    let name = &admission.cluster_queue;
    let queue = cache.cluster_queues.named(name)?;
    if queue.body.spec.stop_policy != StopPolicy::None || queue.meta.is_deleting() {
        return Some(("Suspended", format!("ClusterQueue {name} was stopped before it started")));
    }
    let shape = match shape_in(state, observed, Some(name)) {
        Ok(shape) => shape,
        Err(hold) => return Some((hold.code()?, hold.to_string())),
    };
    shape.pod_sets.iter().find_map(|set| {
        let admitted = admission.pod_set(&set.name)?;
        let (reserved, count) = (checked(&admitted.resource_usage), admitted.count.unwrap_or(set.count).min(set.count));
        let needed = set.requests.times(count);
        let grown = needed.iter().find(|(resource, amount)| *amount > reserved.get(resource));
        let withdrawn =
            admitted.flavors.values().find(|flavor| queue.body.spec.flavors().all(|offer| offer.name != **flavor));
        let grown = grown.map(|(resource, _)| format!("Its pods now need more {resource} than was reserved"));
        let withdrawn = withdrawn.map(|flavor| format!("ClusterQueue {name} no longer has the flavor {flavor}"));
        Some(("PendingEvaluation", grown.or(withdrawn)?))
    })
}
