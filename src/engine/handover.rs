//! Under fair sharing, a claim passes to new work whose side has the lower share.
//!
//! Shares count claims, but only running work can be evicted. Without this, the queue whose burst came first would keep
//! all that it had claimed, and a later one would have to take its part from a queue that has too little already.

use std::cmp::Reverse;

use super::Engine;
use super::books::Sign;
use super::claims::Basis;
use super::plan::Room;
use super::policy::Victims;
use super::quota::{Book, NodeId, Share};
use super::units::WorkloadId;
use super::workload::{Rank, Stage};

impl Engine {
    /// Returns the queue that lost a claim to this workload, if one did.
    pub(super) fn take_over(&mut self, id: WorkloadId) -> Option<NodeId> {
        let waiter = &self.waiters[&id];
        let (home, queue, tree) = (waiter.queue, &self.queues[&waiter.queue], &self.books.ledger.tree);
        // Each workload does so once at most, or claims could pass from hand to hand for ever.
        if self.rules.fair_sharing.is_none()
            || waiter.shape.was_preempted
            || self.takers.contains(&id)
            || queue.spec.preemption.reclaim == Victims::None
            || queue.ready_at(waiter.past.since) > self.now
            || self.books.stopping().next().is_none()
        {
            return None;
        }
        let others = tree.queues_under(tree.root(home), |node| node != home);
        let lasts = others.into_iter().filter_map(|other| {
            let claimants = self.queues[&other].claimants.iter().rev();
            let last = claimants.copied().find(|claimant| self.is_exposed(*claimant, id))?;
            let [own, theirs] = self.shares_between(home, other);
            (own < theirs).then(|| (theirs, tree.share(other), last, other))
        });
        let mut lasts: Vec<_> = lasts.collect();
        lasts.sort_unstable_by_key(|last| Reverse(*last));
        lasts.into_iter().find_map(|(before, _, claimant, other)| {
            self.lift_claim(claimant.id);
            let room = self.room_in_place_of(claimant, id, before);
            self.book_claim(claimant.id);
            self.hand_over(claimant.id, id, room?);
            self.takers.insert(id);
            Some(other)
        })
    }

    /// Whether the policy of a waiter's queue covers a claimant, or else those that it has evicted.
    fn is_exposed(&self, claimant: Rank, id: WorkloadId) -> bool {
        let waiter = &self.waiters[&id];
        let exposes = |rank: Rank| self.queues[&waiter.queue].spec.preemption.reclaim.exposes(rank, waiter.rank);
        let victims = || self.books.victims_of(claimant.id).filter(|victim| victim.stage != Stage::Overdue);
        matches!(self.claims[&claimant.id].basis, Basis::Preempted)
            && (exposes(claimant) || (victims().next().is_some() && victims().all(|victim| exposes(victim.rank))))
    }

    /// Just below where two queues of one tree meet.
    fn shares_between(&self, home: NodeId, other: NodeId) -> [Share; 2] {
        let tree = &self.books.ledger.tree;
        let junction = tree.ancestors(home).find(|above| tree.ancestors(other).any(|it| it == *above)).unwrap_or(home);
        [home, other].map(|queue| tree.share(tree.side(queue, junction)))
    }

    /// Room that uses all of a lifted claim, so that no eviction is wasted, and that leaves the loser no lower share.
    fn room_in_place_of(&mut self, claimant: Rank, id: WorkloadId, share_before: Share) -> Option<Room> {
        let mut planner = self.planner(id);
        let room = planner.barred().is_none().then(|| planner.settled_room())??;
        let (charge, claimed) = (&room.charge, &self.claims[&claimant.id].charge);
        self.books.ledger.post_quota(Book::Settled, Sign::Add, charge.queue, &charge.usage);
        let [own, after] = self.shares_between(charge.queue, claimed.queue);
        self.books.ledger.post_quota(Book::Settled, Sign::Remove, charge.queue, &charge.usage);
        (charge.usage.covers(&claimed.usage) && own <= after && own < share_before).then_some(room)
    }
}
