//! The counters and histograms: what has happened to work since this replica began to lead.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::registries::{Labels, QUEUE, Registries, labels};
use super::stalls::queued_at;
use crate::api::kueue::conditions::{ADMITTED, EVICTED, FINISHED, PREEMPTED, QUOTA_RESERVED};
use crate::api::{Object, PodGroup, Workload};
use crate::engine::workload::Start;
use crate::reconcile::owners::job;
use crate::state::memo::PreemptedBy;
use crate::state::naming::task_of;
use crate::state::{Edit, Memo, State, Task};

/// Whoever runs a Workload can write any reason on it. All but these count as `Other`.
const REASONS: [&str; 19] = [
    "RequeueRequested",
    "BudgetSpent",
    "NodeMaintenance",
    "Scavenged",
    "Moved",
    "NodeFailures",
    "Preempted",
    "PodsReadyTimeout",
    "AdmissionCheck",
    "ClusterQueueStopped",
    "LocalQueueStopped",
    "Deactivated",
    "Paused",
    "OutOfSync",
    "MaximumExecutionTimeExceeded",
    "InClusterQueue",
    "InCohortReclamation",
    "InCohortFairSharing",
    "InCohortReclaimWhileBorrowing",
];

type Counters = Family<Labels, Counter>;

type Waits = Family<Labels, Histogram>;

pub struct Tallies {
    reserved: Counters,
    admitted: Counters,
    finished: Counters,
    evicted: Counters,
    preempted: Counters,
    reassigned: Counters,
    gang_attempts: Counters,
    reservation_waits: Waits,
    admission_waits: Waits,
    /// The series of each ClusterQueue, which go when it does.
    series: HashMap<Arc<str>, HashSet<Labels>>,
}

/// Kueue's buckets, of which it has 14 for reservations and 16 for admissions.
fn waits<const BUCKETS: u16>() -> Histogram {
    Histogram::new([1.0].into_iter().chain(exponential_buckets(2.5, 2.0, BUCKETS - 1)))
}

fn fixed(reason: &str) -> &str {
    if reason.is_empty() || REASONS.contains(&reason) { reason } else { "Other" }
}

impl Default for Tallies {
    fn default() -> Self {
        Self {
            reserved: Counters::default(),
            admitted: Counters::default(),
            finished: Counters::default(),
            evicted: Counters::default(),
            preempted: Counters::default(),
            reassigned: Counters::default(),
            gang_attempts: Counters::default(),
            reservation_waits: Waits::new_with_constructor(waits::<14>),
            admission_waits: Waits::new_with_constructor(waits::<16>),
            series: HashMap::new(),
        }
    }
}

impl Tallies {
    pub fn register(&self, to: &mut Registries) {
        for (name, help, counters) in [
            ("quota_reserved_workloads", "Reservations of quota", &self.reserved),
            ("admitted_workloads", "Admissions", &self.admitted),
            ("finished_workloads", "Workloads that finished", &self.finished),
            ("evicted_workloads", "Evictions", &self.evicted),
            ("preempted_workloads", "Evictions for other work, by the queue of that work", &self.preempted),
        ] {
            to.kueue().register(name, help, counters.clone());
        }
        for (name, help, waits) in [
            ("quota_reserved_wait_time_seconds", "From joining the queue to holding quota", &self.reservation_waits),
            ("admission_wait_time_seconds", "From joining the queue to admission", &self.admission_waits),
        ] {
            to.kueue().register(name, help, waits.clone());
        }
        to.muster().register(
            "reassignments",
            "Times that pods of running work got other domains",
            self.reassigned.clone(),
        );
        to.muster().register(
            "gang_attempts",
            "Starts of gangs, and those that were undone",
            self.gang_attempts.clone(),
        );
    }

    pub fn forget(&mut self, queue: &str) {
        for series in self.series.remove(queue).into_iter().flatten() {
            for counters in
                [&self.reserved, &self.admitted, &self.finished, &self.evicted, &self.preempted, &self.reassigned]
            {
                counters.remove(&series);
            }
            for waits in [&self.reservation_waits, &self.admission_waits] {
                waits.remove(&series);
            }
        }
    }

    pub fn see_pod_group(&self, edit: &Edit<PodGroup>) {
        let (Some(old), Some(new)) = (&edit.old, &edit.new) else { return };
        let (old, new) = (&old.body.status, &new.body.status);
        self.count_gang(new.is_released() && !old.is_released(), new.rollbacks > old.rollbacks);
    }

    pub fn see_workload(&mut self, state: &State, edit: &Edit<Workload>) {
        let (Some(old), Some(new)) = (&edit.old, &edit.new) else { return };
        let (before, after) = (&old.body.status.conditions, &new.body.status.conditions);
        let [reserved, admitted, finished, evicted, preempted] =
            [QUOTA_RESERVED, ADMITTED, FINISHED, EVICTED, PREEMPTED]
                .map(|kind| after.if_true(kind).filter(|_| !before.is_true(kind)));
        if let Some(queue) = is_reassigned(&old.body, &new.body).then(|| queue_of(state, new)).flatten() {
            let series = self.open(queue, labels([(QUEUE, queue)]));
            self.reassigned.get_or_create(&series).inc();
        }
        let Some(queue) = reserved.or(admitted).or(finished).or(evicted).and_then(|_| queue_of(state, new)) else {
            return;
        };
        let class = priority_class(state, &new.body);
        let own = self.open(queue, labels([(QUEUE, queue), ("priority_class", class)]));
        let starts =
            [(reserved, &self.reserved, &self.reservation_waits), (admitted, &self.admitted, &self.admission_waits)];
        for (_, counters, waits) in starts.into_iter().filter(|(condition, ..)| condition.is_some()) {
            counters.get_or_create(&own).inc();
            waits.get_or_create(&own).observe(state.now.since(queued_at(new)).as_secs_f64());
        }
        if finished.is_some() {
            self.finished.get_or_create(&own).inc();
        }
        if let Some(evicted) = evicted.filter(|_| new.body.status.admission.is_some()) {
            let (reason, cause) = evicted.reason.split_once("DueTo").unwrap_or((&evicted.reason, ""));
            let why = labels([("reason", fixed(reason)), ("underlying_cause", fixed(cause))]);
            let series = self.open(queue, [own, why].concat());
            self.evicted.get_or_create(&series).inc();
        }
        if let Some(preempted) = preempted
            && let Some(PreemptedBy { uid, .. }) = Memo::of(new).preemptor
            && let Some(by) = state.cache.workload_with(&uid).and_then(|preemptor| queue_of(state, preemptor))
        {
            let series =
                self.open(by, labels([("preempting_cluster_queue", by), ("reason", fixed(&preempted.reason))]));
            self.preempted.get_or_create(&series).inc();
        }
        if is_gang_without_a_group(state, new) {
            self.count_gang(admitted.is_some(), evicted.is_some_and(|evicted| evicted.reason == "PodsReadyTimeout"));
        }
    }

    fn open(&mut self, queue: &Arc<str>, series: Labels) -> Labels {
        self.series.entry(queue.clone()).or_default().insert(series.clone());
        series
    }

    fn count_gang(&self, released: bool, rolled_back: bool) {
        for (result, _) in
            [("released", released), ("rolled_back", rolled_back)].iter().filter(|(_, happened)| *happened)
        {
            self.gang_attempts.get_or_create(&labels([("result", result)])).inc();
        }
    }
}

/// A move and a first assignment change its domains too, but not while it runs.
fn is_reassigned(old: &Workload, new: &Workload) -> bool {
    let runs = |it: &Workload| it.status.conditions.is_true(ADMITTED) && !it.status.is_evicted();
    let admissions = old.status.reservation().zip(new.status.reservation()).filter(|_| runs(old) && runs(new));
    let mut sets =
        admissions.into_iter().flat_map(|(old, new)| old.pod_set_assignments.iter().zip(&new.pod_set_assignments));
    sets.any(|(old, new)| old.topology_assignment != new.topology_assignment)
}

/// The ClusterQueue that it holds quota of or waits for, if that exists.
fn queue_of<'a>(state: &'a State, workload: &Object<Workload>) -> Option<&'a Arc<str>> {
    state.cache.cluster_queues.named(state.cache.cluster_queue_of(workload)?).map(|queue| &queue.meta.name)
}

fn priority_class<'a>(state: &State, workload: &'a Workload) -> &'a str {
    let cache = &state.cache;
    let exists =
        |name: &&str| cache.workload_priorities.named(name).is_some() || cache.pod_priorities.named(name).is_some();
    workload.spec.priority_class_ref.as_ref().map(|class| &*class.name).filter(exists).unwrap_or_default()
}

/// A PodGroup's attempts are counted on the group, since it need not have a Workload.
fn is_gang_without_a_group(state: &State, workload: &Object<Workload>) -> bool {
    match task_of(state.cache.kinds, workload) {
        Some(Task::Job(key)) => {
            state.cache.jobs.get(&key).is_some_and(|job| job::owner(state, job).start == Start::Gang)
        }
        Some(Task::Described(kind, key)) => {
            state.cache.described(kind, &key).is_some_and(|object| job::is_gang(&state.cache, &object.meta))
        }
        task => matches!(task, Some(Task::PlainGroup(_))),
    }
}
