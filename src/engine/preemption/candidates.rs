//! Who may be evicted for a preemptor, on what grounds and in which order.

use std::cmp::Reverse;

use super::Preemptor;
use crate::engine::books::{Books, Held, VictimOrder};
use crate::engine::policy::Victims;
use crate::engine::quota::{NodeId, QuotaTree, Score};
use crate::engine::units::{Amount, Priority, WorkloadId};

/// The reason of a victim's `Preempted` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grounds {
    InClusterQueue,
    InCohortReclamation,
    InCohortFairSharing,
    InCohortReclaimWhileBorrowing,
}

impl Grounds {
    pub fn code(self) -> &'static str {
        match self {
            Self::InClusterQueue => "InClusterQueue",
            Self::InCohortReclamation => "InCohortReclamation",
            Self::InCohortFairSharing => "InCohortFairSharing",
            Self::InCohortReclaimWhileBorrowing => "InCohortReclaimWhileBorrowing",
        }
    }
}

impl std::fmt::Display for Grounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::InClusterQueue => "which goes before it in its ClusterQueue",
            Self::InCohortReclamation => "which takes back quota that was lent",
            Self::InCohortFairSharing => "whose queue has less than its fair share",
            Self::InCohortReclaimWhileBorrowing => "which borrows with a higher priority",
        })
    }
}

/// How strong the preemptor's right to a candidate's quota is. The strongest is used first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    /// The preemptor's side of the tree has the quota, and the candidate's side borrows it.
    Lender,
    /// Neither side is within its quota.
    Rival,
    SameQueue,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub id: WorkloadId,
    pub right: Right,
    pub grounds: Grounds,
    pub breaks_budget: bool,
    /// The lowest priority among itself and the work of its queue that it goes before.
    level: Priority,
    /// Under usage-based fair sharing, the score of its LocalQueue.
    usage: Score,
    order: VictimOrder,
    pub queue: NodeId,
    /// Where its branch of the tree meets the preemptor's.
    pub junction: NodeId,
}

/// Candidates that differ only in when they started.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tier {
    right: Right,
    breaks_budget: bool,
    level: Priority,
    usage: Reverse<Score>,
    pub priority: Priority,
}

impl Candidate {
    pub fn new(held: &Held, junction: NodeId, right: Right, preemptor: &Preemptor) -> Self {
        Self {
            id: held.rank.id,
            right,
            grounds: grounds(right, held, preemptor),
            breaks_budget: false,
            level: held.rank.priority(),
            usage: Score::default(),
            order: held.victim_order(),
            queue: held.charge.queue,
            junction,
        }
    }

    pub fn tier(&self) -> Tier {
        let Self { right, breaks_budget, level, .. } = *self;
        Tier { right, breaks_budget, level, usage: Reverse(self.usage), priority: self.order.0 }
    }

    /// The lowest is evicted first.
    pub fn key(&self) -> (Tier, VictimOrder) {
        (self.tier(), self.order)
    }

    /// Whether it may be evicted, given the evictions so far and whether the preemptor will borrow.
    pub fn is_fair_game(&self, tree: &QuotaTree, preemptor: &Preemptor, borrowing: bool) -> bool {
        let mut branch =
            std::iter::once(self.queue).chain(tree.ancestors(self.queue)).take_while(|id| *id != self.junction);
        match (self.right, self.grounds) {
            (Right::SameQueue, _) => true,
            (Right::Rival, Grounds::InCohortReclamation) if borrowing => false,
            _ => branch.all(|id| borrows(tree, id, preemptor)),
        }
    }
}

pub(super) fn collect(books: &Books, preemptor: &Preemptor) -> Vec<Candidate> {
    let (tree, home) = (&books.ledger.tree, preemptor.charge.queue);
    let mut candidates = Vec::new();
    let take_from =
        |candidates: &mut Vec<Candidate>, queue: NodeId, junction: NodeId, right: Right, policy: Victims| {
            let exposed = eligible(books, queue, preemptor, policy);
            candidates.extend(exposed.map(|held| Candidate::new(held, junction, right, preemptor)));
        };
    take_from(&mut candidates, home, home, Right::SameQueue, preemptor.policy.within_queue);
    // Only evictions at home can keep it from borrowing, and as a borrower it needs a policy to evict rivals.
    let faces_rivals = preemptor.policy.while_borrowing.is_some()
        || preemptor.least_loss
        || !preemptor.may_borrow
        || (!candidates.is_empty() && has_own_room(tree, preemptor));
    if preemptor.policy.reclaim != Victims::None {
        let (mut side, mut need, mut lender) = (home, preemptor.charge.usage.clone(), false);
        for junction in tree.ancestors(home) {
            lender |= need.iter().all(|(slot, amount)| amount == Amount::ZERO || amount <= tree.unused(side, *slot));
            need = need.map(|slot, amount| tree.overflow(side, *slot, amount));
            let right = if lender { Right::Lender } else { Right::Rival };
            for other in tree.children(junction).iter().filter(|child| **child != side && (lender || faces_rivals)) {
                for queue in tree.queues_under(*other, |id| borrows(tree, id, preemptor)) {
                    take_from(&mut candidates, queue, junction, right, preemptor.policy.reclaim);
                }
            }
            side = junction;
        }
    }
    candidates.sort_unstable_by_key(Candidate::key);
    candidates
}

/// Usage orders the work of one queue and says nothing between queues, which are compared by priority.
/// Returns whether any has usage.
pub(super) fn sort_by_usage(books: &Books, preemptor: &Preemptor, candidates: &mut [Candidate]) -> bool {
    let setting = &preemptor.setting;
    for candidate in candidates.iter_mut() {
        if let Some(name) = books.get(candidate.id).and_then(|held| held.run.local_queue.as_ref()) {
            let capacities = &setting.queues[&candidate.queue].capacities;
            candidate.usage = books.accounts.score(name, capacities, setting.now, setting.rules);
        }
    }
    if candidates.iter().all(|candidate| candidate.usage == Score::default()) {
        return false;
    }
    candidates.sort_unstable_by_key(|it| (it.queue, it.usage, Reverse(it.level)));
    for at in 1..candidates.len() {
        if candidates[at].queue == candidates[at - 1].queue {
            candidates[at].level = candidates[at].level.min(candidates[at - 1].level);
        }
    }
    candidates.sort_unstable_by_key(Candidate::key);
    true
}

pub(super) fn has_own_room(tree: &QuotaTree, preemptor: &Preemptor) -> bool {
    preemptor.short.iter().all(|slot| tree.unused(preemptor.charge.queue, *slot) > Amount::ZERO)
}

pub(super) fn borrows(tree: &QuotaTree, id: NodeId, preemptor: &Preemptor) -> bool {
    preemptor.short.iter().any(|slot| tree.unused(id, *slot) < Amount::ZERO)
}

/// A queue's running work that the policy exposes and that holds something the preemptor lacks.
pub(super) fn eligible<'a>(
    books: &'a Books,
    queue: NodeId,
    preemptor: &'a Preemptor,
    policy: Victims,
) -> impl Iterator<Item = &'a Held> {
    books
        .exposed(queue, policy, preemptor.rank)
        .filter(|held| preemptor.short.iter().any(|slot| held.charge.usage.stated(slot).is_some()))
        .filter(|held| preemptor.setting.safe_until(held, preemptor.charge.queue) <= Some(preemptor.setting.at))
}

fn grounds(right: Right, held: &Held, preemptor: &Preemptor) -> Grounds {
    let priority = held.rank.priority();
    let outranked =
        priority < preemptor.rank.priority() && preemptor.policy.while_borrowing.is_some_and(|most| priority <= most);
    match right {
        Right::SameQueue => Grounds::InClusterQueue,
        Right::Rival if outranked => Grounds::InCohortReclaimWhileBorrowing,
        Right::Rival | Right::Lender => Grounds::InCohortReclamation,
    }
}
