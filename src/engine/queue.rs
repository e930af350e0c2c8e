//! A ClusterQueue at work: its policy, its waiting lines and its claimants.

use std::collections::BTreeSet;

use super::lines::Lines;
use super::policy::{Inactive, QueueSpec, Strategy};
use super::quota::Slot;
use super::units::QueueName;
use super::workload::Rank;

#[derive(Debug)]
pub(super) struct Queue {
    /// `None` for the queue of work that names none.
    pub name: Option<QueueName>,
    pub spec: QueueSpec,
    /// By resource group, flavor and resource, as in `spec.groups`.
    pub slots: Vec<Vec<Vec<Slot>>>,
    pub inactive: Option<Inactive>,
    pub lines: Lines,
    pub claimants: BTreeSet<Rank>,
    /// Under StrictFIFO, the workload that holds up those behind it.
    pub blocker: Option<Rank>,
}

impl Queue {
    /// A queue that is named before it is defined admits nothing.
    pub fn new(name: Option<QueueName>) -> Self {
        let inactive = name.as_ref().map(|_| Inactive::Missing);
        Self {
            name,
            spec: QueueSpec { closed: inactive.clone(), ..QueueSpec::default() },
            slots: Vec::new(),
            inactive,
            lines: Lines::default(),
            claimants: BTreeSet::new(),
            blocker: None,
        }
    }

    pub fn is_strict(&self) -> bool {
        self.spec.strategy == Strategy::Strict
    }

    /// Whether StrictFIFO makes this workload wait for an earlier one that is about to start.
    pub fn has_claimant_before(&self, rank: Rank) -> bool {
        self.is_strict() && self.claimants.first().is_some_and(|first| *first < rank)
    }

    pub fn label(&self) -> QueueName {
        self.name.clone().unwrap_or_default()
    }
}
