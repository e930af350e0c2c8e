//! Whose write a step is, so that queues can share the API server fairly.

use crate::api::{Object, Workload};
use crate::cluster::Urgency;
use crate::cluster::work_queue::{Lane, Purpose};
use crate::engine::units::WorkloadId;
use crate::reconcile::Step;
use crate::state::{State, Task};

/// That of its ClusterQueue, or for a victim that of its preemptor, who is the one that waits for it.
/// Work that has none shares a lane with the rest of its namespace.
pub fn lane_of(state: &State, task: &Task, step: &Step) -> Lane {
    let cache = &state.cache;
    let workload = match task {
        Task::Workload(key) | Task::Provisioning(key) => cache.workloads.get(key),
        _ => state.workload_of(task).and_then(|key| cache.workloads.get(&key)),
    };
    let id = workload.and_then(|workload| state.records.of_workload(&workload.meta)).map(|record| record.id);
    let preemptor = id.and_then(|id| cache.workloads.get(state.records.task(state.engine.evicted_for(id)?)?.key()));
    let queue = match task {
        Task::ClusterQueue(key) => Some(&*key.name),
        Task::LocalQueue(key) => cache.local_queues.get(key).map(|queue| queue.body.spec.cluster_queue.as_str()),
        _ => preemptor.or(workload).and_then(|workload| cache.cluster_queue_of(workload)),
    };
    let queue = queue.or(step.newcomer().map(|newcomer| newcomer.queue.as_str())).ok_or(&*task.key().namespace);
    let purpose = match step.urgency {
        Urgency::Urgent => purpose(state, task, workload.map(AsRef::as_ref), id),
        _ => Purpose::Other,
    };
    Lane::new(queue, purpose)
}

fn purpose(state: &State, task: &Task, workload: Option<&Object<Workload>>, id: Option<WorkloadId>) -> Purpose {
    let admits = state.records.get(task).is_some_and(|record| record.admit.is_some());
    let is_owner = !matches!(task, Task::Workload(_));
    if admits || (is_owner && workload.is_some_and(|workload| state.may_start(workload))) {
        Purpose::Starts
    } else if workload.is_some_and(|it| it.body.status.reservation().is_some() && it.body.status.is_evicted()) {
        Purpose::Stops
    } else if id.is_some_and(|id| state.engine.eviction(id).is_some() || state.engine.claim_of(id).is_some()) {
        Purpose::Evicts
    } else {
        Purpose::Other
    }
}
