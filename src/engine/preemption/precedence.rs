//! The order that makes evictions stop: of two workloads that were both preempted before, only the earlier evicts the later.
//!
//! The quota of a tree is dealt out afresh to all that runs or has a claim there. Each turn goes to the work that
//! reaches least far up the tree for it, under fair sharing then to the side with the lowest share so far, and then to
//! the best rank. A turn depends only on the turns before it. So a start, or an eviction of work that comes later than
//! its preemptor, leaves the deal the same up to some turn and makes that turn better. Deals cannot get better for
//! ever, and every other eviction uses up the clean past of its preemptor or of its victim.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeSet, BinaryHeap};

use super::candidates::Preemptor;
use crate::engine::attempt::Attempt;
use crate::engine::decision::Victim;
use crate::engine::quota::{self, PoolId, QuotaTree, Share, Slot};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, Tally, WorkloadId};
use crate::engine::workload::Rank;

/// Where a workload comes in the deal.
pub struct Precedence {
    pub ahead: Vec<WorkloadId>,
    /// How far up it reaches, and the shares of the sides that borrow for it.
    reach: (u32, Vec<Share>),
}

/// One queue's work, by rank.
type Hand<'a> = (PoolId, Vec<(Rank, &'a Tally<Slot>)>);

impl Precedence {
    /// For a workload that is off the books, if it had this usage.
    pub fn of(attempt: &Attempt, books: &mut Trial, usage: &Tally<Slot>) -> Self {
        let tree = &books.ledger.tree;
        let all = tree.children(tree.root(attempt.home)).to_vec();
        Self::among(attempt, books, usage, all)
    }

    /// The same among its own side of the root and those of some other queues. Within a side of the root the turns do not
    /// depend on the other sides, so these come in the same order as in the whole deal.
    pub fn among(attempt: &Attempt, books: &mut Trial, usage: &Tally<Slot>, others: Vec<PoolId>) -> Self {
        let (waiting, root) = (attempt.view.waiting, books.ledger.tree.root(attempt.home));
        let side = |queue| books.ledger.tree.side(queue, root);
        let mut sides = Vec::from_iter(others.into_iter().chain([attempt.home]).map(side));
        sides.sort_unstable();
        sides.dedup();
        let below = Vec::from_iter(sides.iter().copied().filter(|side| *side != root));
        books.while_empty(root, &below, |books, tree| {
            let hand = |queue: PoolId| {
                let claims = waiting.queues[&queue].claimants.iter().map(|rank| (*rank, &waiting.claims[&rank.id]));
                let claims = claims.filter(|(_, claim)| claim.booked_now.is_some() && claim.is_firm());
                let mut work: Vec<_> = books.running(queue).map(|work| (work.rank, &work.charge.usage)).collect();
                work.extend(claims.map(|(rank, claim)| (rank, &claim.charge.usage)));
                work.extend((queue == attempt.home).then_some((attempt.rank, usage)));
                work.sort_unstable_by_key(|(rank, _)| *rank);
                (queue, work)
            };
            let hands: Vec<Hand> = sides.iter().flat_map(|side| tree.queues_under(*side, |_| true)).map(hand).collect();
            deal(tree, hands, attempt.rank, attempt.is_fair())
        })
    }

    /// For two usages of one workload.
    pub fn is_no_later_than(&self, other: &Self) -> bool {
        (self.ahead.len(), &self.reach) <= (other.ahead.len(), &other.reach)
    }
}

/// The work of these queues, and maybe of others, that a preemptor which was preempted before may not evict.
pub fn spared(books: &mut Trial, preemptor: &Preemptor, queues: Vec<PoolId>) -> BTreeSet<WorkloadId> {
    let ahead = Precedence::among(preemptor.attempt, books, &preemptor.charge.usage, queues).ahead;
    ahead.into_iter().filter(|id| books.get(*id).is_some_and(|work| work.run.was_preempted)).collect()
}

/// Whether one of these victims precedes the preemptor.
pub fn bars(books: &mut Trial, preemptor: &Preemptor, victims: &[Victim]) -> bool {
    // Outside a cohort the deal goes by rank alone, which every policy keeps to.
    if !preemptor.attempt.shape.was_preempted || books.ledger.tree.parent(preemptor.charge.queue).is_none() {
        return false;
    }
    let preempted = victims.iter().filter_map(|victim| books.get(victim.id)).filter(|work| work.run.was_preempted);
    let queues = Vec::from_iter(preempted.map(|work| work.charge.queue));
    !queues.is_empty() && {
        let spared = spared(books, preemptor, queues);
        victims.iter().any(|victim| spared.contains(&victim.id))
    }
}

/// Deals until the turn of `last`, which comes at the height of the root at the latest.
fn deal(tree: &mut QuotaTree, mut hands: Vec<Hand>, last: Rank, by_shares: bool) -> Precedence {
    let (mut ahead, mut height, mut current) = (Vec::new(), 0, Vec::new());
    loop {
        // Shares only grow, so an entry need not be brought up to date until it is the first.
        let firsts =
            hands.iter().enumerate().filter_map(|(hand, (_, work))| Some((Vec::new(), work.first()?.0, hand, 0)));
        let mut next = BinaryHeap::from_iter(firsts.map(Reverse));
        let mut left = Vec::from_iter(hands.iter().map(|(queue, _)| (*queue, Vec::new())));
        while let Some(mut first) = next.peek_mut() {
            let Reverse((shares, rank, hand, at)) = &mut *first;
            let (queue, usage) = (hands[*hand].0, hands[*hand].1[*at].1);
            let is_in_reach =
                |(slot, need): (&Slot, Amount)| need == Amount::ZERO || tree.reach(queue, *slot, need).height <= height;
            if usage.iter().all(is_in_reach) {
                let sides = tree.path(queue).take_while(|id| by_shares && tree.height(*id) < height);
                current.clear();
                current.extend(sides.map(|id| quota::share_as_borrower(tree, id)));
                // From the top down.
                current.reverse();
                if current != *shares {
                    std::mem::swap(shares, &mut current);
                    continue;
                }
                if *rank == last {
                    return Precedence { ahead, reach: (height, current) };
                }
                usage.iter().for_each(|(slot, amount)| tree.charge(Book::Settled, queue, *slot, amount));
                ahead.push(rank.id);
            } else {
                left[*hand].1.push((*rank, usage));
            }
            match hands[*hand].1.get(*at + 1) {
                Some((after, _)) => (*rank, *at) = (*after, *at + 1),
                None => _ = PeekMut::pop(first),
            }
        }
        (hands, height) = (left, height + 1);
    }
}
