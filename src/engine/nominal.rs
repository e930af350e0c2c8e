//! The last resort of work that its own queue's nominal quota would hold: it evicts until it borrows nothing.
//!
//! The usual search grades each resource by itself, and may settle on a flavor in which they cannot all be had. And a
//! queue that has used up its quota of one resource takes back no other, although it would free the first at home.

use super::Engine;
use super::flavors::Means;
use super::plan::{Plan, Planner};
use super::policy::Victims;
use super::quota::{Book, Slot};
use super::units::{Amount, WorkloadId};

impl Engine {
    /// For work that backfill keeps from borrowing.
    pub(super) fn plan_as_owner(&mut self, id: WorkloadId, seeks_best: bool) -> Option<Plan> {
        let mut planner = Planner { seeks_best, ..self.planner(id) };
        let least = planner.shape.min_counts();
        let plan = (planner.ready_at <= planner.setting.now).then(|| planner.plan_within_nominal(&least))??;
        let crowds = matches!(&plan, Plan::Admit(room) if planner.could_take_claimed_nodes(&room.assignment));
        (!crowds).then(|| planner.unless_pods_land(plan))
    }
}

impl Planner<'_> {
    pub(super) fn plan_within_nominal(&mut self, counts: &[u32]) -> Option<Plan> {
        let spec = &self.queue.spec;
        // Several pod sets with a choice of flavors keep the answer that Kueue gives.
        let is_plain = counts.len() == 1 || spec.groups.iter().all(|group| group.flavors.len() == 1);
        if !self.may_evict || !is_plain || spec.cohort.is_none() || spec.preemption.reclaim != Victims::Any {
            return None;
        }
        self.may_borrow = false;
        let mut scan = self.scan(counts, &[]);
        // To borrow nothing, it may have to evict at home for a resource that it could borrow.
        scan.short = scan.usage.iter().filter(|(_, need)| *need > Amount::ZERO).map(|(slot, _)| *slot).collect();
        let plan = matches!(scan.means, Means::EvictOwn | Means::Free).then(|| self.judge(scan, counts));
        self.may_borrow = true;
        plan.filter(|plan| !matches!(plan, Plan::Blocked(..)))
    }

    pub(super) fn means_within_nominal(&self, slot: Slot, need: Amount) -> Means {
        let (tree, policy) = (&self.books.ledger.tree, self.queue.spec.preemption.within_queue);
        let mut room = tree.unused(self.node, slot);
        if need == Amount::ZERO || need <= room.min(tree.available(Book::Settled, self.node, slot)) {
            let is_free = self.horizon.iter().all(|book| need <= tree.available(*book, self.node, slot));
            return if is_free { Means::Free } else { Means::Wait };
        }
        if need <= tree.quota(self.node, slot).nominal {
            let exposed = self.books.exposed(self.node, policy, self.rank);
            room = room + exposed.map(|held| held.charge.usage.get(&slot)).sum::<Amount>();
        }
        if need <= room { Means::EvictOwn } else { Means::None }
    }
}
