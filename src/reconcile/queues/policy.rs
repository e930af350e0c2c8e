//! The status of a QueuePolicy: whether all that it sets has an effect.

use super::idle;
use crate::api::Object;
use crate::api::budget::VALID;
use crate::api::queue_policy::QueuePolicy;
use crate::reconcile::Step;
use crate::state::State;

pub fn decide(state: &State, policy: &Object<QueuePolicy>) -> Option<Step> {
    let (name, old) = (&*policy.meta.name, &policy.body.status);
    let fault = match state.cache.cluster_queues.named(name) {
        Some(queue) => idle::policy(state, name, &policy.body.spec, &queue.body.spec).map(|why| ("IdleSetting", why)),
        None => Some(("ClusterQueueNotFound", format!("It has no effect, because no ClusterQueue is named {name}"))),
    };
    let (is_valid, mut status) = (fault.is_none(), old.clone());
    let (reason, message) = fault.unwrap_or_else(|| (VALID, format!("It tunes ClusterQueue {name}")));
    status.conditions.set(state.moment(&policy.meta), VALID, is_valid, reason, &message);
    Step::status(policy, old, &status)
}
