//! The gauges: how much of each ClusterQueue is used, draining and claimed, and how much work it has.

use std::collections::HashMap;
use std::sync::Arc;

use super::gauges::Gauges;
use super::registries::{QUEUE, Registries, labels};
use crate::api::Object;
use crate::api::kueue::ClusterQueue;
use crate::engine::policy::{Inactive, Quota};
use crate::engine::units::{Amount, FlavorName, ResourceName, WorkloadId};
use crate::engine::workload::Usage;
use crate::state::totals::Total;
use crate::state::{Record, State, Task};

const WORKLOADS_AT_ONCE: usize = 250;
const QUEUES_AT_ONCE: usize = 50;

pub struct Levels {
    unread_work: Vec<WorkloadId>,
    unread_queues: Vec<Arc<Object<ClusterQueue>>>,
    work: HashMap<Arc<str>, Level>,
    queues: Vec<Queue>,
    cohort_shares: Vec<(Arc<str>, f64)>,
}

/// What no running total has.
#[derive(Default)]
struct Level {
    preempting: u32,
    overdue: u32,
    /// Those that wait for nodes, and those that hold quota and lack some.
    unplaced: u32,
    lacking: u32,
    draining: Usage,
    claimed: Usage,
}

/// It is read at one go, so that its usage is one that it really had.
struct Queue {
    object: Arc<Object<ClusterQueue>>,
    total: Total,
    /// Those that follow the nodes.
    scaled: Vec<((FlavorName, ResourceName), Quota)>,
    root: String,
    share: Option<f64>,
    status: &'static str,
}

fn units(amount: Amount) -> f64 {
    amount.millis() as f64 / 1000.0
}

impl Levels {
    pub fn of(state: &State) -> Self {
        let share = |name: &Arc<str>| Some((name.clone(), state.engine.cohort_share(&(**name).into())?));
        Self {
            unread_work: state.records.ids().collect(),
            unread_queues: state.cache.cluster_queues.all().cloned().collect(),
            work: HashMap::new(),
            queues: Vec::new(),
            cohort_shares: state.cache.cohorts.all().filter_map(|cohort| share(&cohort.meta.name)).collect(),
        }
    }

    /// Reads some more work or queues, and returns whether there were any.
    pub fn advance(&mut self, state: &State) -> bool {
        if !self.unread_work.is_empty() {
            let ids = self.unread_work.split_off(self.unread_work.len().saturating_sub(WORKLOADS_AT_ONCE));
            let records = ids.into_iter().filter_map(|id| state.records.get(state.records.task(id)?));
            records.for_each(|record| self.count(state, record));
            return true;
        }
        let (before, from) = (self.queues.len(), self.unread_queues.len().saturating_sub(QUEUES_AT_ONCE));
        self.queues.extend(self.unread_queues.drain(from..).map(|object| Queue::read(state, object)));
        self.queues.len() > before
    }

    fn count(&mut self, state: &State, record: &Record) {
        let own = record.count.iter().map(|count| (count, state.is_overdue(record)));
        for (count, drain_is_overdue) in own.chain(record.stranded.as_deref().map(|count| (count, Some(true)))) {
            let Some(queue) = &count.cluster_queue else { continue };
            let level = self.work.entry(queue.name.clone()).or_default();
            match (&count.usage, record.line.as_ref().zip(state.engine.claim_of(record.id))) {
                (None, None) => {
                    let code = state.engine.wait(record.id).map(|wait| wait.reason.code());
                    level.unplaced += u32::from(matches!(code, Some("WaitingForNodes" | "TopologyPlacementFailed")));
                }
                (None, Some(((_, shape), claim))) => {
                    level.preempting += 1;
                    level.claimed.add(&claim.usage(shape));
                }
                (Some(usage), _) => {
                    level.lacking += u32::from(drain_is_overdue.is_none() && state.engine.lacking(record.id).is_some());
                    level.overdue += u32::from(drain_is_overdue == Some(true));
                    if drain_is_overdue.is_some() && !is_moving(state, record) {
                        level.draining.add(usage);
                    }
                }
            }
        }
    }

    pub fn register(self, to: &mut Registries) {
        register(self, to);
    }
}

impl Queue {
    fn read(state: &State, object: Arc<Object<ClusterQueue>>) -> Self {
        let name = (*object.meta.name).into();
        let flavors = object.body.spec.flavors().map(|offer| FlavorName::from(offer.name.as_str()));
        let slots = flavors.flat_map(|flavor| {
            let supply = state.engine.supply(&flavor).into_iter().flatten().flat_map(|supply| supply.iter());
            supply.map(move |(resource, _)| (flavor.clone(), resource.clone()))
        });
        Self {
            scaled: slots.filter_map(|slot| Some((slot.clone(), state.engine.quota(&name, &slot)?))).collect(),
            total: state.totals.of(&Task::ClusterQueue(object.meta.key())),
            root: root(state, object.body.spec.cohort_name.as_deref().unwrap_or_default()).into(),
            share: state.engine.queue_share(&name),
            status: match state.engine.inactive(&name) {
                None => "active",
                Some(Inactive::Terminating) => "terminating",
                Some(_) => "pending",
            },
            object,
        }
    }
}

/// Such work keeps its quota.
fn is_moving(state: &State, record: &Record) -> bool {
    let Some(Task::Workload(key)) = state.records.task(record.id) else { return false };
    state.cache.workloads.get(key).is_some_and(|workload| workload.body.status.is_moving())
}

fn register(mut levels: Levels, to: &mut Registries) {
    let mut kueue = |name: &str, help: &str| Gauges::new(to.kueue(), name, help);
    let info = kueue("cluster_queue_info", "Where a ClusterQueue stands in the tree of cohorts");
    let status = kueue("cluster_queue_status", "1 for the state that a ClusterQueue is in");
    let pending = kueue("pending_workloads", "Waiting Workloads: active if they hold a claim, or else inadmissible");
    let reserving = kueue("reserving_active_workloads", "Workloads that hold quota");
    let admitted = kueue("admitted_active_workloads", "Workloads that hold quota and have passed their checks");
    let nominal = kueue("cluster_queue_nominal_quota", "The quota that a ClusterQueue owns");
    let borrowing = kueue("cluster_queue_borrowing_limit", "The most that a ClusterQueue may borrow");
    let lending = kueue("cluster_queue_lending_limit", "The most that a ClusterQueue lends");
    let reserved = kueue("cluster_queue_resource_reservation", "Quota that is held, draining included");
    let used = kueue("cluster_queue_resource_usage", "Quota that is held by admitted Workloads");
    let share = kueue("cluster_queue_weighted_share", "Under fair sharing, a ClusterQueue's share in thousandths");
    let cohort_share = kueue("cohort_weighted_share", "Under fair sharing, a Cohort's share in thousandths");
    let mut muster = |name: &str, help: &str| Gauges::new(to.muster(), name, help);
    let draining = muster("cluster_queue_resource_draining", "Quota that is held by work that is stopping");
    let claimed = muster("cluster_queue_resource_claimed", "Quota that is promised to preemptors");
    let overdue = muster("overdue_workloads", "Workloads whose pods should have stopped and have not");
    let lacking =
        muster("workloads_lacking_nodes", "Workloads that wait for nodes, or hold quota and have pods without one");

    for (name, value) in &levels.cohort_shares {
        cohort_share.set(labels([("cohort", name)]), *value);
    }
    levels.queues.sort_by(|a, b| a.object.meta.name.cmp(&b.object.meta.name));
    for queue in &levels.queues {
        let (name, spec, total) = (&*queue.object.meta.name, &queue.object.body.spec, &queue.total);
        let (level, cohort) =
            (levels.work.remove(name).unwrap_or_default(), spec.cohort_name.as_deref().unwrap_or_default());
        info.set(labels([(QUEUE, name), ("parent_cohort", cohort), ("root_cohort", &queue.root)]), 1);
        if let Some(value) = queue.share {
            share.set(labels([(QUEUE, name), ("cohort", cohort)]), value);
        }
        for word in ["active", "pending", "terminating"] {
            status.set(labels([(QUEUE, name), ("status", word)]), word == queue.status);
        }
        let preempting = level.preempting.min(total.pending);
        for (word, count) in [("active", preempting), ("inadmissible", total.pending - preempting)] {
            pending.set(labels([(QUEUE, name), ("status", word)]), count);
        }
        for (word, count) in [("waiting", level.unplaced), ("reserving", level.lacking)] {
            lacking.set(labels([(QUEUE, name), ("status", word)]), count);
        }
        for (gauges, count) in
            [(&reserving, total.reserving.workloads), (&admitted, total.admitted.workloads), (&overdue, level.overdue)]
        {
            gauges.set(labels([(QUEUE, name)]), count);
        }
        for flavor in spec.flavors() {
            for quota in &flavor.resources {
                let at = Arc::new(labels([
                    ("cohort", cohort),
                    (QUEUE, name),
                    ("flavor", &flavor.name),
                    ("resource", &quota.name),
                ]));
                let slot = (flavor.name.as_str().into(), quota.name.as_str().into());
                let usages = [
                    (&reserved, &total.reserving.usage),
                    (&used, &total.admitted.usage),
                    (&draining, &level.draining),
                    (&claimed, &level.claimed),
                ];
                usages.into_iter().for_each(|(gauges, usage)| gauges.set(at.clone(), units(usage.get(&slot))));
                let written =
                    [Some(&quota.nominal_quota), quota.borrowing_limit.as_ref(), quota.lending_limit.as_ref()];
                let limits = match queue.scaled.iter().find(|(scaled, _)| *scaled == slot) {
                    Some((_, it)) => [Some(it.nominal), it.borrowing_limit, it.lending_limit],
                    None => written.map(|limit| limit?.limit().ok()),
                };
                for (gauges, limit) in [&nominal, &borrowing, &lending].into_iter().zip(limits) {
                    gauges.set(at.clone(), limit.map_or(f64::INFINITY, units));
                }
            }
        }
    }
}

/// Cohorts may form a cycle, so the walk is bounded.
fn root<'a>(state: &'a State, cohort: &'a str) -> &'a str {
    let cohorts = &state.cache.cohorts;
    let ancestors = std::iter::successors(Some(cohort), |name| cohorts.named(name)?.body.spec.parent_name.as_deref());
    ancestors.take(cohorts.len() + 1).last().unwrap_or(cohort)
}
