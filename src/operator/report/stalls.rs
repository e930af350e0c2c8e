//! The gauges of work that does not run: how long and for how much it waits, and what needs a person.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::gauges::Gauges;
use super::registries::{QUEUE, Registries, labels};
use crate::api::kueue::conditions::{EVICTED, REQUEUED};
use crate::api::kueue::{ClusterQueue, StopPolicy};
use crate::api::pod_group::SCHEDULED;
use crate::api::{Key, Object, Workload};
use crate::engine::reason::Reason;
use crate::engine::units::{Resources, Time, WorkloadId};
use crate::reconcile::workload::facts;
use crate::state::{Parked, Record, State, Task};

const AT_ONCE: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
enum Fault {
    LocalQueueNotFound,
    ClusterQueueNotFound,
    NamespaceNotSelected,
    ExceedsMaxQuota,
    NoMatchingFlavor,
    Invalid,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
enum Deactivation {
    Requested,
    TimeLimit,
    RequeuingLimit,
    AdmissionCheck,
}

pub struct Stalls {
    now: Time,
    unread: Vec<WorkloadId>,
    queues: Vec<Arc<Object<ClusterQueue>>>,
    /// By ClusterQueue. Work that has none is under the empty name.
    counted: HashMap<Arc<str>, Stalled>,
    /// By LocalQueue, how many waiting Workloads hold a claim.
    pub preempting: HashMap<Key, u32>,
}

#[derive(Default)]
struct Stalled {
    /// By reason.
    waits_since: BTreeMap<&'static str, Time>,
    demand: Resources,
    misconfigured: HashMap<Fault, u32>,
    deactivated: HashMap<Deactivation, u32>,
    /// Since when each admitted Workload has lacked running pods.
    unstarted: Vec<Time>,
}

/// When it joined its queue, or last came back to it.
pub fn queued_at(workload: &Object<Workload>) -> Time {
    let conditions = &workload.body.status.conditions;
    let requeued = conditions.if_true(REQUEUED).filter(|_| conditions.get(EVICTED).is_some());
    requeued.map_or(workload.meta.creation_timestamp, |requeued| requeued.last_transition_time).time()
}

impl Stalls {
    pub fn of(state: &State) -> Self {
        Self {
            now: state.now,
            unread: state.records.ids().collect(),
            queues: state.cache.cluster_queues.all().cloned().collect(),
            counted: HashMap::new(),
            preempting: HashMap::new(),
        }
    }

    /// Reads some more work, and returns whether there was any.
    pub fn advance(&mut self, state: &State) -> bool {
        let ids = self.unread.split_off(self.unread.len().saturating_sub(AT_ONCE));
        for task in ids.iter().filter_map(|id| state.records.task(*id)) {
            match (task, state.cache.workloads.get(task.key()).zip(state.records.get(task))) {
                (Task::Workload(_), Some((workload, record))) => self.count(state, task, workload, record),
                (Task::PodGroup(_), _) if is_faulty_group(state, task) => {
                    let nowhere = self.counted.entry(Arc::default()).or_default();
                    *nowhere.misconfigured.entry(Fault::Invalid).or_default() += 1;
                }
                _ => {}
            }
        }
        !ids.is_empty()
    }

    fn count(&mut self, state: &State, task: &Task, workload: &Object<Workload>, record: &Record) {
        let queue = state.cache.cluster_queue_of(workload).and_then(|name| state.cache.cluster_queues.named(name));
        let own = self.counted.entry(queue.map(|queue| queue.meta.name.clone()).unwrap_or_default()).or_default();
        if record.parked == Some(Parked::Deactivated) {
            *own.deactivated.entry(deactivation(&workload.body)).or_default() += 1;
        }
        let Some(count) = &record.count else { return };
        let wait = state.engine.wait(record.id).map(|wait| wait.reason);
        let code = match (&record.parked, &wait) {
            _ if count.admitted => return own.unstarted.extend(facts::unstarted_since(state, workload)),
            (Some(parked), _) => parked.code(),
            (None, Some(reason)) => Some(reason.code()),
            (None, None) => state.explain(task).map(|why| why.code),
        };
        if let Some(code) = code {
            let oldest = own.waits_since.entry(code).or_insert(Time::NEVER);
            *oldest = queued_at(workload).min(*oldest);
        }
        if let Some(fault) = fault(record.parked.as_ref(), wait.as_ref()) {
            *own.misconfigured.entry(fault).or_default() += 1;
        }
        if let Some(((_, shape), queue)) = record.line.as_ref().zip(queue) {
            for set in &shape.pod_sets {
                for (name, _) in set.requests.iter().filter(|(name, _)| covered(queue).any(|it| it == name.as_str())) {
                    own.demand.add_to(name, set.need(name, set.count).unwrap_or_default());
                }
            }
            if state.engine.claim_of(record.id).is_some() {
                *self.preempting.entry(count.local_queue.clone()).or_default() += 1;
            }
        }
    }

    pub fn register(mut self, to: &mut Registries) {
        let demand = Gauges::new(to.kueue(), "cluster_queue_resource_pending", "What the work in line asks for");
        let mut gauges = |name, help| Gauges::new(to.muster(), name, help);
        let stopped = gauges("cluster_queue_stopped", "1 if a ClusterQueue is held by its stopPolicy");
        let oldest = gauges("oldest_wait_seconds", "The longest that any Workload has waited, by its present reason");
        let misconfigured = gauges("misconfigured_workloads", "Work that will not start until something is edited");
        let deactivated = gauges("deactivated_workloads", "Workloads that stay out of line until they are activated");
        let unstarted = gauges("unstarted_workloads", "Admitted Workloads with pods that should run and do not");
        let longest = gauges("oldest_unstarted_seconds", "The longest that any of those has had such a pod");
        let age = |since: Time| self.now.since(since).as_secs_f64();
        for queue in self.queues.iter().map(Some).chain([None]) {
            let name = queue.map_or("", |queue| &queue.meta.name);
            let own = self.counted.remove(name).unwrap_or_default();
            let because = |reason: &str| labels([(QUEUE, name), ("reason", reason)]);
            own.waits_since.iter().for_each(|(reason, since)| oldest.set(because(reason), age(*since)));
            for fault in <Fault as strum::VariantArray>::VARIANTS {
                misconfigured.set(because(fault.into()), own.misconfigured.get(fault).copied().unwrap_or(0));
            }
            for cause in <Deactivation as strum::VariantArray>::VARIANTS {
                deactivated.set(because(cause.into()), own.deactivated.get(cause).copied().unwrap_or(0));
            }
            let Some(queue) = queue else { continue };
            stopped.set(labels([(QUEUE, name)]), queue.body.spec.stop_policy != StopPolicy::None);
            unstarted.set(labels([(QUEUE, name)]), own.unstarted.len() as f64);
            longest.set(labels([(QUEUE, name)]), own.unstarted.into_iter().min().map_or(0.0, age));
            for resource in std::collections::BTreeSet::from_iter(covered(queue)) {
                let amount = own.demand.get(&resource.as_str().into());
                demand.set(labels([(QUEUE, name), ("resource", resource)]), amount.as_units());
            }
        }
    }
}

fn covered(queue: &Object<ClusterQueue>) -> impl Iterator<Item = &String> {
    queue.body.spec.resource_groups.iter().flat_map(|group| &group.covered_resources)
}

fn fault(parked: Option<&Parked>, wait: Option<&Reason>) -> Option<Fault> {
    Some(match (parked, wait) {
        (Some(Parked::NoQueue | Parked::LocalQueueMissing(_)), _) => Fault::LocalQueueNotFound,
        (Some(Parked::Invalid(_) | Parked::Refused(_)), _) | (_, Some(Reason::Unstated { .. })) => Fault::Invalid,
        (_, Some(Reason::NamespaceNotSelected { .. })) => Fault::NamespaceNotSelected,
        (_, Some(Reason::ExceedsResourceQuota { .. })) => Fault::ExceedsMaxQuota,
        _ => match wait?.code() {
            "Misconfigured" => Fault::ClusterQueueNotFound,
            "ExceedsMaxQuota" => Fault::ExceedsMaxQuota,
            "NoMatchingFlavor" => Fault::NoMatchingFlavor,
            _ => return None,
        },
    })
}

fn deactivation(workload: &Workload) -> Deactivation {
    let evicted = workload.status.conditions.if_true(EVICTED);
    match evicted.and_then(|evicted| evicted.reason.strip_prefix("DeactivatedDueTo")) {
        Some("MaximumExecutionTimeExceeded") => Deactivation::TimeLimit,
        Some("RequeuingLimitExceeded") => Deactivation::RequeuingLimit,
        Some("AdmissionCheck") => Deactivation::AdmissionCheck,
        _ => Deactivation::Requested,
    }
}

/// Whether it is misconfigured, and has no Workload to be counted by.
fn is_faulty_group(state: &State, task: &Task) -> bool {
    let group = state.cache.pod_groups.get(task.key());
    let why = group.and_then(|group| group.body.status.conditions.get(SCHEDULED));
    why.is_some_and(|why| why.reason == "Misconfigured")
        && state.workload_of(task).is_none_or(|key| state.cache.workloads.get(&key).is_none())
}
