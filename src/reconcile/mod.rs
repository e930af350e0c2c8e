//! The reconcilers. Each is a pure function from the state to at most one `Step`, which the operator carries out.
//!
//! A Workload, and a PodGroup without a queue, also has a `Standing`: what the engine is to be told of it.

pub mod checks;
pub mod finalizers;
pub mod history;
pub mod marks;
pub mod notices;
pub mod orders;
pub mod owners;
pub mod queues;
pub mod standing;
pub mod step;
pub mod workload;

use crate::cluster::work_queue::WorkQueue;
use crate::state::{State, Task};
pub use marks::Marks;
use owners::shared::terminate;
use owners::{coscheduling, described, job, plain_group, pod, pod_group, replacements};
use queues::{budget, in_use, policy, shares, status};
pub use step::{Action, Next, Step};

/// The work queue tells whose writes are still under way.
pub fn decide(state: &State, work_queue: &WorkQueue<Task>, task: &Task) -> Next {
    let cache = &state.cache;
    let next = match task {
        Task::Workload(key) => cache.workloads.get(key).map(|object| workload::decide(state, work_queue, object)),
        Task::Job(key) => cache.jobs.get(key).map(|object| job::decide(state, object)),
        Task::Described(kind, key) => cache.described(kind, key).map(|object| described::decide(state, object)),
        Task::PodGroup(key) => cache.pod_groups.get(key).map(|object| {
            terminate::pod_group(state, object).map_or_else(|| pod_group::decide(state, object), Next::from)
        }),
        Task::Pod(key) => cache
            .pods
            .get(key)
            .map(|object| replacements::decide(state, object).unwrap_or_else(|| pod::decide(state, object))),
        Task::PlainGroup(key) => Some(plain_group::decide(state, key)),
        Task::ClusterQueue(key) => {
            cache.cluster_queues.get(key).map(|object| status::cluster_queue(state, object).into())
        }
        Task::LocalQueue(key) => cache.local_queues.get(key).map(|object| status::local_queue(state, object)),
        Task::Cohort(key) => cache.cohorts.get(key).map(|object| shares::cohort(state, object).into()),
        Task::Flavor(key) => cache.flavors.get(key).map(|object| in_use::flavor(state, object).into()),
        Task::Topology(key) => cache.topologies.get(key).map(|object| in_use::topology(cache, object).into()),
        Task::AdmissionCheck(key) => {
            cache.admission_checks.get(key).map(|object| in_use::admission_check(cache, object).into())
        }
        Task::ProvisioningCheck(key) => Some(checks::activity::activity(state, key).into()),
        Task::Provisioning(key) => Some(checks::requests::decide(state, key).into()),
        Task::Mirror(key) => Some(coscheduling::decide(cache, key).into()),
        Task::Budget(key) => cache.budgets.get(key).map(|object| budget::decide(state, object)),
        Task::QueuePolicy(key) => cache.queue_policies.get(key).map(|object| policy::decide(state, object).into()),
        Task::History(_) => Some(history::decide(state)),
    };
    next.unwrap_or_default()
}
