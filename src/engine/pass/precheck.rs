//! Tells, without a plan, that a line which lacked quota still cannot start.
//!
//! Freed quota wakes every line in its tree, and nearly all of them still lack room. This passes over those for
//! which that is plain. It may let any line through, but must never stop one that could start, wait on draining
//! work or evict. The numbers in their reasons are redone later, in a round without the precheck.
//!
//! A blocked head with a right to room that it must borrow holds up its queue until borrowers have their turn, and
//! one that is passed over does not. So to stop more such heads would change the order of admissions.

use crate::engine::books::Books;
use crate::engine::policy::{Preemption, Rules, Victims};
use crate::engine::quota::{self, PoolId, Score, Share, Slot};
use crate::engine::units::{Amount, Book, IdMap, Priority, Tally};
use crate::engine::waiting::{Line, Queue, Threshold};

/// By root, the lowest priority that ran in that tree when the round first asked.
pub type Lowest = IdMap<PoolId, Option<Priority>>;

/// For one queue, while the books stay as they are.
pub struct Precheck<'a> {
    books: &'a Books,
    rules: &'a Rules,
    home: PoolId,
    policy: Preemption,
    lowest: &'a mut Lowest,
    own_lowest: Option<Option<Priority>>,
    /// For each cohort above it, the highest share of the other children. Empty until it is asked for.
    rivals: Vec<Share>,
}

impl<'a> Precheck<'a> {
    /// A line that keeps something from those behind it has to take its turn, so such a queue has no precheck.
    pub fn new(
        books: &'a Books,
        rules: &'a Rules,
        home: PoolId,
        queue: &Queue,
        lowest: &'a mut Lowest,
    ) -> Option<Self> {
        let (policy, tuning) = (queue.spec.preemption, queue.spec.tuning);
        let keeps_order = || policy.reclaim == Victims::Any || books.ledger.tree.parent(home).is_none();
        let backfills = tuning.backfill && !(queue.reserved.is_some() && keeps_order());
        let applies = !queue.is_strict() && !backfills && tuning.wait.is_zero();
        applies.then_some(Self { books, rules, home, policy, lowest, own_lowest: None, rivals: Vec::new() })
    }

    /// The quota that stops a line, if any does: in each flavor of some group, an amount that it cannot have.
    pub fn stops(&mut self, queue: &Queue, line: &Line, priority: Priority) -> Threshold {
        if !line.wait.as_ref().is_some_and(|wait| wait.reason.is_short_of_quota()) || self.may_evict_own(priority) {
            return None;
        }
        line.shape.pod_sets.iter().find_map(|set| {
            queue.spec.groups.iter().zip(&queue.slots).find_map(|(group, flavors)| {
                let need = |(name, slot): (_, &Slot)| (*slot, set.need(name, set.min_count).unwrap_or_default());
                let needs = flavors.iter().map(|slots| group.resources.iter().zip(slots).map(need));
                needs.map(|mut needs| needs.find(|(slot, need)| self.cannot_have(*slot, *need, priority))).collect()
            })
        })
    }

    /// Whether what once stopped a line does so now.
    pub fn is_unmet(&mut self, threshold: &Tally<Slot>, priority: Priority) -> bool {
        !self.may_evict_own(priority) && threshold.iter().all(|(slot, need)| self.cannot_have(*slot, need, priority))
    }

    fn cannot_have(&mut self, slot: Slot, need: Amount, priority: Priority) -> bool {
        need > self.books.ledger.tree.available(Book::Settled, self.home, slot)
            && !self.may_evict_others(slot, need, priority)
    }

    fn may_evict_own(&mut self, priority: Priority) -> bool {
        let lowest = || *self.own_lowest.get_or_insert_with(|| self.books.lowest_priority(self.home));
        exposes(self.policy.within_queue, priority, lowest)
    }

    fn may_evict_others(&mut self, slot: Slot, need: Amount, priority: Priority) -> bool {
        let (books, tree) = (self.books, &self.books.ledger.tree);
        // While work stops there may be a claim to take over, whatever the priorities of running work.
        let faces_all = || match self.policy.reclaim {
            Victims::None => false,
            Victims::Any => true,
            _ => books.stopping().next().is_some(),
        };
        if self.rules.fair_sharing.is_some() && faces_all() {
            return need <= tree.unused(self.home, slot) || !self.would_lead(slot, need);
        }
        let has_grounds = || {
            self.rules.fair_sharing.is_some()
                || self.policy.while_borrowing.is_some()
                || tree.reach(self.home, slot, need).may_reclaim
        };
        let lowest = || {
            let root = tree.root(self.home);
            *self.lowest.entry(root).or_insert_with(|| {
                tree.queues_near(root).into_iter().filter_map(|queue| books.lowest_priority(queue)).min()
            })
        };
        self.policy.reclaim != Victims::None && has_grounds() && exposes(self.policy.reclaim, priority, lowest)
    }

    /// Whether with so much more its side would have the highest share in each cohort, so that no eviction is fair.
    fn would_lead(&mut self, slot: Slot, mut need: Amount) -> bool {
        let (tree, home) = (&self.books.ledger.tree, self.home);
        if self.rivals.is_empty() {
            self.rivals.extend(tree.path(home).zip(tree.ancestors(home)).map(|(side, cohort)| {
                // No rival counts as an idle one, or a queue that does nothing could change the order of admissions.
                let others = tree.children(cohort).iter().filter(|other| **other != side);
                others.map(|other| quota::share(tree, *other)).max().unwrap_or(Share::Weighted(Score::default()))
            }));
        }
        tree.path(home).zip(&self.rivals).all(|(side, rival)| {
            let own = quota::share_with(tree, side, slot, need);
            need = tree.overflow(side, slot, need);
            own > *rival
        })
    }
}

fn exposes(policy: Victims, priority: Priority, lowest: impl FnOnce() -> Option<Priority>) -> bool {
    match policy {
        Victims::None => false,
        Victims::LowerPriority => lowest().is_some_and(|lowest| lowest < priority),
        Victims::LowerOrNewerEqualPriority => lowest().is_some_and(|lowest| lowest <= priority),
        Victims::Any => true,
    }
}
