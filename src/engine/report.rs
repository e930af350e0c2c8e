//! What the engine tells of its state: why work waits, what is claimed, and the shares of queues and cohorts.

use super::claims::{Basis, Claim};
use super::quota::NodeId;
use super::reason::{Reason, Wait};
use super::units::{CohortName, QueueName, Tally, Time, WorkloadId};
use super::workload::{Assignment, Stage};
use super::{Engine, Place, least_need};

impl Engine {
    /// Why a workload waits, as of the last `decide`.
    pub fn wait(&self, id: WorkloadId) -> Option<Wait> {
        let waiter = self.waiters.get(&id)?;
        let queue = &self.queues[&waiter.queue];
        match (&waiter.place, self.claims.get(&id)) {
            (Place::Line(line), _) => {
                let line = queue.lines.get(*line);
                let afar = |wait: &Wait| wait.reason.seen_from_afar(least_need(&waiter.shape)).into();
                let mut own =
                    if line.is_at_front(waiter.rank) { line.wait.clone() } else { line.wait.as_ref().map(afar) };
                if let Some(wait) = &mut own {
                    wait.reserved = queue.reserved.filter(|(holder, _)| *holder == id).map(|(_, at)| at);
                    // The time is that of the head of its line, which may have waited longer.
                    if let Reason::Deferred { at, protected, .. } = &mut wait.reason
                        && *at < queue.ready_at(waiter.past.since)
                    {
                        (*at, *protected) = (queue.ready_at(waiter.past.since), false);
                    }
                }
                // Where LocalQueues take turns, the first need not have the best rank.
                let held_up = queue
                    .blocker
                    .is_some_and(|blocker| blocker < waiter.rank || (blocker != waiter.rank && own.is_none()));
                if held_up { Some(self.behind(id).into()) } else { own }
            }
            (Place::Claim, Some(Claim { basis: Basis::Expects(wait), .. })) => Some(wait.clone()),
            (Place::Claim, _) => {
                let victims = self.books.victims_of(id).filter(|victim| victim.stage != Stage::Overdue).count();
                Some(Reason::Preempting { need: least_need(&waiter.shape), victims }.into())
            }
        }
    }

    /// The time by which backfill has it start.
    pub fn reserved_start(&self, id: WorkloadId) -> Option<Time> {
        self.queues[&self.waiters.get(&id)?.queue].reserved.filter(|(holder, _)| *holder == id)?.1
    }

    /// The room that is kept for a preemptor.
    pub fn claim_of(&self, id: WorkloadId) -> Option<&Assignment> {
        self.claims.get(&id).filter(|claim| matches!(claim.basis, Basis::Preempted)).map(|claim| &claim.assignment)
    }

    /// Whether a preemptor's victims may be too few if another eviction is called off.
    pub fn counts_on_other_evictions(&self, id: WorkloadId) -> bool {
        self.claims.get(&id).is_some_and(|claim| claim.leans)
    }

    /// The waiting workloads whose reason may have changed since the last call. New arrivals are not
    /// listed. This takes time in proportion to its result, so the caller chooses how often to pay.
    pub fn take_reworded(&mut self) -> Vec<WorkloadId> {
        let lines = self.queues.values_mut().flat_map(|queue| queue.lines.take_reworded());
        lines.map(|rank| rank.id).chain(std::mem::take(&mut self.reworded)).collect()
    }

    pub(super) fn behind(&self, id: WorkloadId) -> Reason {
        let waiter = &self.waiters[&id];
        Reason::Behind { queue: self.queues[&waiter.queue].label(), need: least_need(&waiter.shape) }
    }

    /// A queue's weighted share in thousandths, if fair sharing is on. It is infinite if it borrows with a weight of zero.
    pub fn queue_share(&self, name: &QueueName) -> Option<f64> {
        self.share(self.books.ledger.tree.find_queue(name)?)
    }

    pub fn cohort_share(&self, name: &CohortName) -> Option<f64> {
        self.share(self.books.ledger.tree.find_cohort(name)?)
    }

    /// The cohorts whose shares a queue's usage bears on.
    pub fn cohorts_above(&self, name: &QueueName) -> impl Iterator<Item = &CohortName> {
        let tree = &self.books.ledger.tree;
        tree.find_queue(name).into_iter().flat_map(|queue| tree.ancestors(queue)).filter_map(|id| tree.cohort_name(id))
    }

    fn share(&self, node: NodeId) -> Option<f64> {
        let claimed = |queue: NodeId| -> Tally<_> {
            let claimants = self.queues.get(&queue).into_iter().flat_map(|queue| &queue.claimants);
            let held = claimants.filter_map(|rank| self.claims[&rank.id].held.as_ref());
            held.flat_map(|held| held.usage.iter()).map(|(slot, amount)| (*slot, amount)).collect()
        };
        self.rules.fair_sharing.map(|_| self.books.ledger.tree.held_share(node, &claimed).value())
    }
}
