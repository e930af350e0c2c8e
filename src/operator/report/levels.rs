//! The gauges: how much of each ClusterQueue is used, draining and claimed, and how much work it has.

use std::collections::HashMap;

use super::gauges::Gauges;
use super::registries::{QUEUE, Registries, labels};
use crate::engine::policy::Inactive;
use crate::engine::units::Amount;
use crate::engine::workload::Usage;
use crate::state::{Record, State, Task};

#[derive(Default)]
struct Level {
    blocked: u32,
    preempting: u32,
    reserving: u32,
    admitted: u32,
    overdue: u32,
    /// Those that wait for nodes, and those that hold quota and lack some.
    unplaced: u32,
    lacking: u32,
    reserved: Usage,
    used: Usage,
    draining: Usage,
    claimed: Usage,
}

fn units(amount: Amount) -> f64 {
    amount.millis() as f64 / 1000.0
}

fn measure(state: &State) -> HashMap<&str, Level> {
    let mut levels: HashMap<&str, Level> = HashMap::new();
    let counts = state.records.all().flat_map(|record| {
        let own = record.count.iter().map(|count| (count, state.is_overdue(record)));
        own.chain(record.stranded.as_deref().map(|count| (count, Some(true)))).map(move |count| (record, count))
    });
    for (record, (count, drain_is_overdue)) in counts {
        let Some(queue) = &count.cluster_queue else { continue };
        let level = levels.entry(&queue.name).or_default();
        match (&count.usage, record.line.as_ref().zip(state.engine.claim_of(record.id))) {
            (None, None) => {
                level.blocked += 1;
                let code = state.engine.wait(record.id).map(|wait| wait.reason.code());
                level.unplaced += u32::from(matches!(code, Some("WaitingForNodes" | "TopologyPlacementFailed")));
            }
            (None, Some(((_, shape), claim))) => {
                level.preempting += 1;
                level.claimed.add(&claim.usage(shape));
            }
            (Some(usage), _) => {
                level.reserving += 1;
                level.lacking += u32::from(drain_is_overdue.is_none() && state.engine.lacking(record.id).is_some());
                level.reserved.add(usage);
                if count.admitted {
                    level.admitted += 1;
                    level.used.add(usage);
                }
                if let Some(is_overdue) = drain_is_overdue {
                    level.overdue += u32::from(is_overdue);
                    if !is_moving(state, record) {
                        level.draining.add(usage);
                    }
                }
            }
        }
    }
    levels
}

/// Such work keeps its quota.
fn is_moving(state: &State, record: &Record) -> bool {
    let Some(Task::Workload(key)) = state.records.task(record.id) else { return false };
    state.cache.workloads.get(key).is_some_and(|workload| workload.body.status.is_moving())
}

pub fn register(state: &State, to: &mut Registries) {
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

    for name in state.cache.cohorts.all().map(|cohort| &*cohort.meta.name) {
        if let Some(value) = state.engine.cohort_share(&name.into()) {
            cohort_share.set(&labels([("cohort", name)]), value);
        }
    }
    let mut levels = measure(state);
    for queue in state.cache.cluster_queues.all() {
        let (name, spec) = (&*queue.meta.name, &queue.body.spec);
        let (level, cohort) =
            (levels.remove(name).unwrap_or_default(), spec.cohort_name.as_deref().unwrap_or_default());
        info.set(&labels([(QUEUE, name), ("parent_cohort", cohort), ("root_cohort", root(state, cohort))]), 1);
        if let Some(value) = state.engine.queue_share(&name.into()) {
            share.set(&labels([(QUEUE, name), ("cohort", cohort)]), value);
        }
        let current = match state.engine.inactive(&name.into()) {
            None => "active",
            Some(Inactive::Terminating) => "terminating",
            Some(_) => "pending",
        };
        for word in ["active", "pending", "terminating"] {
            status.set(&labels([(QUEUE, name), ("status", word)]), word == current);
        }
        for (word, count) in [("active", level.preempting), ("inadmissible", level.blocked)] {
            pending.set(&labels([(QUEUE, name), ("status", word)]), count);
        }
        for (word, count) in [("waiting", level.unplaced), ("reserving", level.lacking)] {
            lacking.set(&labels([(QUEUE, name), ("status", word)]), count);
        }
        for (gauges, count) in [(&reserving, level.reserving), (&admitted, level.admitted), (&overdue, level.overdue)] {
            gauges.set(&labels([(QUEUE, name)]), count);
        }
        for flavor in spec.flavors() {
            for quota in &flavor.resources {
                let at =
                    labels([("cohort", cohort), (QUEUE, name), ("flavor", &flavor.name), ("resource", &quota.name)]);
                let slot = (flavor.name.as_str().into(), quota.name.as_str().into());
                let usages = [
                    (&reserved, &level.reserved),
                    (&used, &level.used),
                    (&draining, &level.draining),
                    (&claimed, &level.claimed),
                ];
                usages.into_iter().for_each(|(gauges, usage)| gauges.set(&at, units(usage.get(&slot))));
                let limits = [
                    (&nominal, Some(&quota.nominal_quota)),
                    (&borrowing, quota.borrowing_limit.as_ref()),
                    (&lending, quota.lending_limit.as_ref()),
                ];
                for (gauges, limit) in limits {
                    gauges.set(&at, limit.and_then(|limit| limit.limit().ok()).map_or(f64::INFINITY, units));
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
