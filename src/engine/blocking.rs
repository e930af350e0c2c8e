//! What a workload that cannot start keeps from those after it, for the rest of the round.

use super::books::{Charge, Sign};
use super::pass::Round;
use super::plan::Room;
use super::quota::{Book, NodeId};
use super::reason::{Reason, Wait};
use super::units::Time;
use super::workload::Rank;
use super::{Engine, Place};

impl Engine {
    pub(super) fn block(&mut self, round: &mut Round, node: NodeId, rank: Rank, wait: Wait, room: Option<Room>) {
        let queue = &self.queues[&node];
        let holds_up = queue.is_strict() && queue.inactive.is_none() && !wait.reason.steps_aside();
        let reserves = queue.spec.tuning.backfill && queue.reserved.is_none() && wait.reason.may_reserve();
        if (holds_up || reserves) && queue.lines.has_rivals() {
            // Usage decays, so that in time another LocalQueue's work may be the first.
            self.wakes.set_alarm(node, self.now + self.rules.usage_refresh());
        }
        if reserves && let Some(reservation) = self.reserve(rank.id, &wait.reason) {
            self.queues.entry(node).and_modify(|queue| queue.reserved = Some((rank.id, reservation.at)));
            round.reservations.entry(self.books.ledger.tree.root(node)).or_default().push(reservation);
            self.earmarking.insert(node);
            self.reworded.insert(rank.id);
        }
        if let Reason::Deferred { at, .. } | Reason::PodsLanding { until: at, .. } = wait.reason {
            self.wakes.set_alarm(node, at);
        }
        match (room, &wait.reason) {
            // Whatever started in that room would be protected afresh, and could put the eviction off for ever.
            (Some(Room { charge, .. }), Reason::Deferred { at, protected: true, .. }) => {
                let tree = &self.books.ledger.tree;
                // Only its own quota is kept, since a queue's own policy could otherwise idle a lender's for days.
                let own = |slot| tree.available(Book::Now, node, slot).min(tree.unused(node, slot)).or_zero();
                let free = charge.usage.map(|slot, need| need.min(own(*slot)));
                round.kept_until.entry(tree.root(node)).or_insert(*at);
                self.earmark(round, Charge::of_quota(node, free));
            }
            (Some(room), _) if holds_up => self.earmark_right(round, room),
            _ => {}
        }

        let waiter = &self.waiters[&rank.id];
        self.wakes.listen(&self.books.ledger, &waiter.shape, node);
        let (Some(queue), Place::Line(line)) = (self.queues.get_mut(&node), &waiter.place) else { return };
        let ready_at = queue.ready_at(waiter.past.since);
        if ready_at > self.now {
            self.wakes.set_alarm(node, ready_at);
        }
        queue.lines.block(rank, *line, wait);
        if holds_up {
            queue.lines.rest();
            queue.blocker = Some(rank);
            self.reworded.insert(rank.id);
        }
    }

    /// Keeps what a blocked StrictFIFO head has a right to from work that ranks below it.
    /// Otherwise borrowers that it cannot evict could take turns with its quota for ever.
    fn earmark_right(&mut self, round: &mut Round, room: Room) {
        let (tree, queue) = (&self.books.ledger.tree, room.charge.queue);
        if tree.parent(queue).is_none() {
            return;
        }
        let usage = room.charge.usage.map(|slot, need| {
            let allowance =
                if room.height == 0 { Some(Default::default()) } else { tree.quota(queue, *slot).borrowing_limit };
            allowance.map_or(need, |allowance| need.min(tree.unused(queue, *slot) + allowance).or_zero())
        });
        self.earmark(round, Charge::of_quota(queue, usage));
    }

    /// For a preemptor in any queue of this tree.
    pub(super) fn next_end_of_protection(&self, root: NodeId) -> Option<Time> {
        let near = self.protective.iter().filter(|queue| self.books.ledger.tree.root(**queue) == root);
        let ends = near.flat_map(|queue| {
            let least = self.queues[queue].spec.tuning.min_runtime;
            let starts = self.books.running(*queue).filter_map(|held| held.run.started);
            starts.flat_map(move |start| [start + least, start + least.min(self.rules.max_borrowed_protection)])
        });
        ends.filter(|at| *at > self.now).min()
    }

    pub(super) fn fits_beside_earmarks(&mut self, round: &Round, charge: &Charge) -> bool {
        let ledger = &mut self.books.ledger;
        round.earmarks.iter().for_each(|earmark| ledger.post(Book::Settled, Sign::Add, earmark));
        let fits = ledger.fits_queue(Book::Settled, charge);
        round.earmarks.iter().for_each(|earmark| ledger.post(Book::Settled, Sign::Remove, earmark));
        fits
    }

    fn earmark(&mut self, round: &mut Round, earmark: Charge) {
        self.books.ledger.post(Book::Now, Sign::Add, &earmark);
        self.earmarking.insert(earmark.queue);
        round.earmarks.push(earmark);
        round.epoch += 1;
    }
}
