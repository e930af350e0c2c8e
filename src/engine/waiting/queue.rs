//! A ClusterQueue at work: its policy, its waiting lines and its claimants.

use std::collections::BTreeSet;

use super::lines::Lines;
use crate::engine::books::Books;
use crate::engine::policy::{Inactive, QueueSpec, ResourceGroup, Rules, Strategy};
use crate::engine::quota::Slot;
use crate::engine::units::{LocalQueueName, QueueName, Resources, Tally, Time, WorkloadId};
use crate::engine::workload::{Rank, Shape};

#[derive(Debug, Default)]
pub struct Queue {
    /// `None` for the queue of work that names none.
    pub name: Option<QueueName>,
    pub spec: QueueSpec,
    /// By resource group, flavor and resource, as in `spec.groups`.
    pub slots: Vec<Vec<Vec<Slot>>>,
    pub inactive: Option<Inactive>,
    /// Whether any of its flavors has a topology.
    pub has_topology: bool,
    pub lines: Lines,
    pub claimants: BTreeSet<Rank>,
    /// Under StrictFIFO, the workload that holds up those behind it.
    pub blocker: Option<Rank>,
    /// Under backfill, the workload with the reservation, and its time if there is one.
    pub reserved: Option<(WorkloadId, Option<Time>)>,
    /// Since when those in its lines wait. It is kept only if `shares_a_clock`.
    pub clocks: BTreeSet<(Time, WorkloadId)>,
    /// What its LocalQueues' usage is measured against.
    pub capacities: Resources,
}

impl Queue {
    /// A queue that is named before it is defined admits nothing.
    pub fn new(name: Option<QueueName>) -> Self {
        let inactive = name.as_ref().map(|_| Inactive::Missing);
        Self { name, spec: QueueSpec { closed: inactive.clone(), ..QueueSpec::default() }, inactive, ..Self::default() }
    }

    /// To follow a change of its spec and slots.
    pub fn regroup(&mut self) {
        self.lines.regroup(|shape| least_usage(&self.spec.groups, &self.slots, shape));
    }

    /// Whether its work may evict although it has its quota.
    pub fn evicts_beyond_quota(&self) -> bool {
        self.has_topology || self.spec.tuning.any_limit
    }

    /// Backfill has its own rule for who may pass.
    pub fn is_strict(&self) -> bool {
        self.spec.strategy == Strategy::Strict && !self.spec.tuning.backfill
    }

    /// Under StrictFIFO a new head would otherwise start the wait afresh for all behind it.
    pub fn shares_a_clock(&self) -> bool {
        self.spec.strategy == Strategy::Strict && !self.spec.tuning.wait.is_zero()
    }

    /// From when work that has waited since then may evict.
    pub fn ready_at(&self, since: Time) -> Time {
        if self.spec.tuning.wait.is_zero() {
            return Time(i64::MIN);
        }
        self.clocks.first().map_or(since, |(longest, _)| since.min(*longest)) + self.spec.tuning.wait
    }

    /// Whether StrictFIFO makes this workload wait for an earlier one that is about to start.
    pub fn has_claimant_before(&self, rank: Rank) -> bool {
        self.is_strict() && self.claimants.first().is_some_and(|first| *first < rank)
    }

    pub fn reservation_of(&self, id: WorkloadId) -> Option<Option<Time>> {
        self.reserved.filter(|(owner, _)| *owner == id).map(|(_, at)| at)
    }

    /// Scores the usage of one LocalQueue afresh, or of all.
    pub fn rescore(&mut self, books: &Books, only: Option<&LocalQueueName>, now: Time, rules: &Rules) {
        self.lines.rescore(only, |name| books.accounts.score(name, &self.capacities, now, rules));
    }

    pub fn label(&self) -> QueueName {
        self.name.clone().unwrap_or_default()
    }
}

/// The quota that a shape takes with its fewest pods, if these groups offer no choice of flavors.
pub(super) fn least_usage(groups: &[ResourceGroup], slots: &[Vec<Vec<Slot>>], shape: &Shape) -> Option<Tally<Slot>> {
    let all =
        groups.iter().zip(slots).flat_map(|(group, flavors)| group.resources.iter().zip(flavors.iter().flatten()));
    let needs = all.flat_map(|(name, slot)| {
        shape.pod_sets.iter().filter_map(move |set| Some((*slot, set.need(name, set.min_count)?)))
    });
    slots.iter().all(|flavors| flavors.len() == 1).then(|| needs.collect())
}
