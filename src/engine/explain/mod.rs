//! Questions that people ask about the books, which no decision depends on.
//!
//! `shortfall` says which limit binds, `holders` who is in the way, `remedy` what change would help, and `gauges` how
//! full the tree is. Those leave the books as they were. `forecast` plays them forward, and so uses the engine up.

mod forecast;
mod gauges;
mod holders;
mod remedy;
mod shortfall;

pub use forecast::{Forecast, Term};
pub use gauges::{Branch, Gauge};
pub use holders::{Obstructor, WhySpared};
pub use remedy::Remedy;
pub use shortfall::{Cap, Lack, Shortfall};

use std::collections::HashMap;

use super::quota::NodeId;
use super::reason::Wait;
use super::units::{CohortName, QueueName, WorkloadId};
use super::workload::Rank;
use super::{Engine, Place};

/// A node of the quota tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    Cohort(CohortName),
    Queue(QueueName),
}

impl std::fmt::Display for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cohort(name) => write!(f, "cohort {name}"),
            Self::Queue(name) => write!(f, "ClusterQueue {name}"),
        }
    }
}

/// Such as "1 pod" or "2 pods".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Engine {
    fn pool(&self, node: NodeId) -> Pool {
        match self.books.ledger.tree.cohort_name(node) {
            Some(name) => Pool::Cohort(name.clone()),
            None => Pool::Queue(self.queues[&node].label()),
        }
    }

    /// The place of each waiting workload in its queue, from 1, and how many wait there. Preemptors go first.
    pub fn places(&self) -> HashMap<WorkloadId, (usize, usize)> {
        let mut places = HashMap::with_capacity(self.waiters.len());
        for queue in self.queues.values().filter(|queue| queue.name.is_some()) {
            let mut line: Vec<Rank> = queue.lines.members().chain(queue.claimants.iter().copied()).collect();
            line.sort_by_cached_key(|rank| (self.claim_of(rank.id).is_none(), *rank));
            places.extend(line.iter().enumerate().map(|(at, rank)| (rank.id, (at + 1, line.len()))));
        }
        places
    }

    /// Like `wait`, with the figures that work far back in a line is otherwise spared.
    pub fn wait_in_full(&self, id: WorkloadId) -> Option<Wait> {
        let (wait, waiter) = (self.wait(id)?, self.waiters.get(&id)?);
        match (&wait.reason, &waiter.place) {
            (super::Reason::FarBack { .. }, Place::Line(line)) => {
                self.queues[&waiter.queue].lines.get(*line).wait.clone()
            }
            _ => Some(wait),
        }
    }

    /// The earlier work that holds it up in a StrictFIFO queue.
    pub fn blocker_of(&self, id: WorkloadId) -> Option<WorkloadId> {
        let blocker = self.queues[&self.waiters.get(&id)?.queue].blocker?;
        matches!(self.wait(id)?.reason, super::Reason::Behind { .. }).then_some(blocker.id)
    }

    /// Whether work in its queue may ever evict other work.
    pub fn may_preempt(&self, id: WorkloadId) -> bool {
        self.waiters.get(&id).is_some_and(|waiter| self.queues[&waiter.queue].spec.preemption.is_enabled())
    }

    /// The work that was evicted for a preemptor and is still there.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        self.books.victims_of(id).map(|held| held.rank.id).collect()
    }
}
