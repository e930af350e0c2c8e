//! Whose write a step is, so that queues can share the API server fairly.

use crate::api::{Object, Workload};
use crate::cluster::Urgency;
use crate::cluster::work_queue::Lane;
use crate::reconcile::Step;
use crate::state::{State, Task};

/// That of its ClusterQueue. Work that has none shares a lane with the rest of its namespace.
pub fn lane_of(state: &State, task: &Task, step: &Step) -> Lane {
    let cache = &state.cache;
    let workload = match task {
        Task::Workload(key) | Task::Provisioning(key) => cache.workloads.get(key),
        _ => state.workload_of(task).and_then(|key| cache.workloads.get(&key)),
    };
    let queue = match task {
        Task::ClusterQueue(key) => Some(&*key.name),
        Task::LocalQueue(key) => cache.local_queues.get(key).map(|queue| queue.body.spec.cluster_queue.as_str()),
        _ => workload.and_then(|workload| cache.cluster_queue_of(workload)),
    };
    let queue = queue.or(step.newcomer().map(|newcomer| newcomer.queue.as_str())).ok_or(&*task.key().namespace);
    Lane::new(queue, step.urgency == Urgency::Urgent && starts_work(state, task, workload.map(AsRef::as_ref)))
}

/// Whether it stores an admission, or is for an owner that has one.
fn starts_work(state: &State, task: &Task, workload: Option<&Object<Workload>>) -> bool {
    state.records.get(task).is_some_and(|record| record.admit.is_some())
        || (!matches!(task, Task::Workload(_)) && workload.is_some_and(|workload| state.may_start(workload)))
}
