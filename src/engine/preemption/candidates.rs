//! Who may be evicted for a preemptor, on what grounds and in which order.

use std::cmp::Reverse;

use crate::engine::attempt::Attempt;
use crate::engine::books::{Booked, Books, Charge, VictimOrder};
use crate::engine::decision::Grounds;
use crate::engine::gang::Gang;
use crate::engine::placement::PodsOnNode;
use crate::engine::policy::Victims;
use crate::engine::quota::{PoolId, QuotaTree, Score, Slot};
use crate::engine::units::{Amount, Book, Priority, WorkloadId};

/// A workload that looks for victims.
pub struct Preemptor<'a> {
    pub attempt: &'a Attempt<'a>,
    /// All that it needs.
    pub charge: &'a Charge,
    /// The slots in which that is not to be had without evicting.
    pub short: &'a [Slot],
    /// Its pods, if the nodes have no room for them as things are.
    pub gang: Option<&'a Gang<'a>>,
    /// The nodes that were chosen for those, in place of any.
    pub on_nodes: &'a [PodsOnNode],
    /// Whether to look for the victims that lose least, and not just for some.
    pub least_loss: bool,
}

impl<'a> Preemptor<'a> {
    pub fn new(attempt: &'a Attempt<'a>, charge: &'a Charge, short: &'a [Slot]) -> Self {
        Self {
            attempt,
            charge,
            short,
            gang: None,
            on_nodes: &[],
            least_loss: attempt.queue.spec.tuning.least_work_lost,
        }
    }

    pub fn fits(&self, books: &Books) -> bool {
        books.ledger.fits(Book::Settled, self.charge, self.attempt.shape.start)
            && books.ledger.nodes.have_room(&[Book::Settled], self.on_nodes)
            && self.gang.is_none_or(|gang| gang.soon_fits(&books.ledger.nodes))
    }
}

/// How strong the preemptor's right to a candidate's quota is. The strongest is used first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    /// The preemptor's side of the tree has the quota, and the candidate's side borrows it.
    Lender,
    /// Neither side is within its quota.
    Rival,
    SameQueue,
}

#[derive(Clone)]
pub struct Candidate {
    pub id: WorkloadId,
    pub tier: Tier,
    pub grounds: Grounds,
    order: VictimOrder,
    pub queue: PoolId,
    /// Where its branch of the tree meets the preemptor's.
    pub junction: PoolId,
}

/// Candidates of one tier differ only in when they started.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    pub right: Right,
    pub breaks_budget: bool,
    /// The lowest priority among itself and the work of its queue that it goes before.
    level: Priority,
    /// Under usage-based fair sharing, the score of its LocalQueue.
    usage: Reverse<Score>,
    pub priority: Priority,
}

impl Candidate {
    pub fn new(work: &Booked, junction: PoolId, right: Right, preemptor: &Preemptor) -> Self {
        let (priority, grounds) = (work.rank.priority(), grounds(right, work, preemptor));
        let tier = Tier { right, breaks_budget: false, level: priority, usage: Reverse::default(), priority };
        Self { id: work.rank.id, tier, grounds, order: work.victim_order(), queue: work.charge.queue, junction }
    }

    /// The lowest is evicted first.
    pub fn key(&self) -> (Tier, VictimOrder) {
        (self.tier, self.order)
    }

    /// Whether it may be evicted, given the evictions so far and whether the preemptor will borrow.
    pub fn is_fair_game(&self, tree: &QuotaTree, preemptor: &Preemptor, borrowing: bool) -> bool {
        let mut branch = tree.path(self.queue).take_while(|id| *id != self.junction);
        match (self.tier.right, self.grounds) {
            (Right::SameQueue, _) => true,
            (Right::Rival, Grounds::InCohortReclamation) if borrowing => false,
            _ => branch.all(|id| borrows(tree, id, preemptor)),
        }
    }
}

pub fn collect(books: &Books, preemptor: &Preemptor) -> Vec<Candidate> {
    let (tree, home) = (&books.ledger.tree, preemptor.charge.queue);
    let mut candidates = Vec::new();
    let take_from =
        |candidates: &mut Vec<Candidate>, queue: PoolId, junction: PoolId, right: Right, policy: Victims| {
            let exposed = eligible(books, queue, preemptor, policy);
            candidates.extend(exposed.map(|work| Candidate::new(work, junction, right, preemptor)));
        };
    take_from(&mut candidates, home, home, Right::SameQueue, preemptor.attempt.policy().within_queue);
    // Only evictions at home can keep it from borrowing, and as a borrower it needs a policy to evict rivals.
    let faces_rivals = preemptor.attempt.policy().while_borrowing.is_some()
        || preemptor.least_loss
        || !preemptor.attempt.may_borrow
        || (!candidates.is_empty() && has_own_room(tree, preemptor));
    if preemptor.attempt.policy().reclaim != Victims::None {
        let (mut side, mut need, mut lender) = (home, preemptor.charge.usage.clone(), false);
        for junction in tree.ancestors(home) {
            lender |= need.iter().all(|(slot, amount)| amount == Amount::ZERO || amount <= tree.unused(side, *slot));
            need = need.map(|slot, amount| tree.overflow(side, *slot, amount));
            let right = if lender { Right::Lender } else { Right::Rival };
            for other in tree.children(junction).iter().filter(|child| **child != side && (lender || faces_rivals)) {
                for queue in tree.queues_under(*other, |id| borrows(tree, id, preemptor)) {
                    take_from(&mut candidates, queue, junction, right, preemptor.attempt.policy().reclaim);
                }
            }
            side = junction;
        }
    }
    candidates
}

/// Usage orders the work of one queue and says nothing between queues, which are compared by priority.
/// Returns whether any has usage.
pub fn sort_by_usage(books: &Books, preemptor: &Preemptor, candidates: &mut [Candidate]) -> bool {
    let view = preemptor.attempt.view;
    for candidate in candidates.iter_mut() {
        if let Some(name) = books.get(candidate.id).and_then(|work| work.run.local_queue.as_ref()) {
            let capacities = &view.waiting.queues[&candidate.queue].capacities;
            candidate.tier.usage.0 = books.accounts.score(name, capacities, view.now, &view.config.rules);
        }
    }
    if candidates.iter().all(|candidate| candidate.tier.usage.0 == Score::default()) {
        return false;
    }
    candidates.sort_unstable_by_key(|it| (it.queue, it.tier.usage.0, Reverse(it.tier.level)));
    for at in 1..candidates.len() {
        if candidates[at].queue == candidates[at - 1].queue {
            candidates[at].tier.level = candidates[at].tier.level.min(candidates[at - 1].tier.level);
        }
    }
    candidates.sort_unstable_by_key(Candidate::key);
    true
}

/// Where nodes or a ResourceQuota are what it lacks, whoever uses any of its quota is in its way.
pub fn all_slots(charge: &Charge) -> Vec<Slot> {
    charge.usage.iter().filter(|(_, need)| *need > Amount::ZERO).map(|(slot, _)| *slot).collect()
}

pub fn has_own_room(tree: &QuotaTree, preemptor: &Preemptor) -> bool {
    preemptor.short.iter().all(|slot| tree.unused(preemptor.charge.queue, *slot) > Amount::ZERO)
}

pub fn borrows(tree: &QuotaTree, id: PoolId, preemptor: &Preemptor) -> bool {
    preemptor.short.iter().any(|slot| tree.unused(id, *slot) < Amount::ZERO)
}

/// A queue's running work that the policy exposes and that uses something the preemptor lacks. At home that may be
/// nodes, whatever its flavor.
pub fn eligible<'a>(
    books: &'a Books,
    queue: PoolId,
    preemptor: &'a Preemptor,
    policy: Victims,
) -> impl Iterator<Item = &'a Booked> {
    let by_node = preemptor.gang.is_some() && preemptor.attempt.beyond_quota && queue == preemptor.charge.queue;
    books
        .exposed(queue, policy, preemptor.attempt.rank)
        .filter(move |work| by_node || preemptor.short.iter().any(|slot| work.charge.usage.stated(slot).is_some()))
        .filter(|work| preemptor.attempt.safe_until(work) <= Some(preemptor.attempt.at))
}

fn grounds(right: Right, work: &Booked, preemptor: &Preemptor) -> Grounds {
    let priority = work.rank.priority();
    let outranked = priority < preemptor.attempt.rank.priority()
        && preemptor.attempt.policy().while_borrowing.is_some_and(|most| priority <= most);
    match right {
        Right::SameQueue => Grounds::InClusterQueue,
        Right::Rival if outranked => Grounds::InCohortReclaimWhileBorrowing,
        Right::Rival | Right::Lender => Grounds::InCohortReclamation,
    }
}
