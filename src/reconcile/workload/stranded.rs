//! Pods that stay terminating long after their Workload was evicted, as on a node that has died.
//!
//! They stay charged, but apart from the Workload, which gives up its reservation and queues again. An annotation of the
//! Workload lists them. It is written before the reservation is given up, and takes effect only then.

use serde_json::json;

use super::observed::Observed;
use super::terms;
use crate::api::{Key, Object, Workload, keys};
use crate::cluster::{Patch, Target};
use crate::engine::resource_quota::Footprint;
use crate::engine::units::Priority;
use crate::engine::workload::{Charged, Rank, Run, Stage, Usage};
use crate::state::claims::Shared;
use crate::state::costs;
use crate::state::stranded::{Leftover, reserved_at};
use crate::state::totals::QueueCount;
use crate::state::{State, Task};

/// Lists the pods of an overdue drain, if nothing else keeps its owner from starting again.
pub fn strand(state: &State, observed: &Observed) -> Option<Patch> {
    let (object, owner) = (observed.object, observed.owner.as_ref()?);
    let admission = object.body.status.reservation()?;
    let mut list = observed.listed.clone();
    list.0.retain(|leftover| observed.stranded.iter().any(|pod| leftover.pods.contains(&pod.meta.uid)));
    let is_ready = owner.outruns_old_pods
        && owner.rests_at <= state.now
        && observed.live.iter().all(|pod| pod.meta.is_deleting())
        && list.0.iter().all(|leftover| leftover.cluster_queue == admission.cluster_queue);
    for (index, set) in object.body.spec.pod_sets.iter().enumerate() {
        list.0.push(Leftover {
            cluster_queue: admission.cluster_queue.clone(),
            reserved_at: reserved_at(&object.body)?,
            flavors: admission.pod_set(&set.name)?.flavors.clone(),
            pods: observed.pods_of(index).map(|pod| pod.meta.uid.clone()).collect(),
        });
    }
    list.0.retain(|leftover| !leftover.pods.is_empty());
    (is_ready && list != observed.listed).then(|| annotate(object, Some(json!(list).to_string())))
}

/// Drops the list once all its pods are gone.
pub fn clear(observed: &Observed) -> Option<Patch> {
    let mut pods = observed.stranded.iter().chain(&observed.live);
    let is_over = !observed.listed.0.is_empty() && pods.all(|pod| observed.listed.of_pod(pod).is_none());
    is_over.then(|| annotate(observed.object, None))
}

fn annotate(object: &Object<Workload>, list: Option<String>) -> Patch {
    Patch::merge(Target::of(object), json!({"metadata": {"annotations": {keys::STRANDED_PODS: list}}}))
}

/// What the stranded pods of a Workload hold, and add to the status of its queues.
pub fn standing(state: &State, task: &Task) -> Option<(Charged, QueueCount)> {
    let Task::Workload(key) = task else { return None };
    let object = state.cache.workloads.get(key).filter(|it| it.meta.annotations.get(keys::STRANDED_PODS).is_some())?;
    let observed = Observed::new(state, object);
    let first = observed.listed.of_pod(observed.stranded.first()?)?;
    let (mut usage, mut pods, mut shared) = (Usage::default(), Footprint::default(), Shared::default());
    for (pod, leftover) in observed.stranded.iter().filter_map(|pod| Some((pod, observed.listed.of_pod(pod)?))) {
        pods.add(&pod.body.footprint);
        let mut cost = shared.cost(&state.cache, &pod.meta.namespace, &pod.body.claims);
        cost.add(&costs::of_pod(&state.cache, pod));
        for (resource, amount) in cost.iter() {
            if let Some(flavor) = leftover.flavors.get(resource.as_str()) {
                usage.add_to(&(flavor.as_str().into(), resource.clone()), amount);
            }
        }
    }
    let (at, queue) = (first.reserved_at.time(), Some(first.cluster_queue.as_str().into()));
    let rank = Rank::new(Priority::default(), at, state.records.get(task)?.stranded_id());
    let bound = observed.stranded.iter().filter_map(|pod| state.cache.devices.holders.bound(pod)).collect();
    let running = Charged::new(rank, queue, (*key.namespace).into(), at, usage.clone());
    let run = Run { payer: terms::of_budgets(state, object, &first.cluster_queue).1, ..Run::default() };
    let charged = Charged { pods, bound, run, stage: Stage::Overdue, ..running };
    let (local_queue, cluster_queue) = (key.sibling(&object.body.spec.queue_name), Key::cluster(&first.cluster_queue));
    Some((charged, QueueCount { local_queue, cluster_queue: Some(cluster_queue), usage: Some(usage), admitted: true }))
}
