//! Tells, without a plan, that a line which lacked quota still cannot start.
//!
//! Freed quota wakes every line in its tree, and nearly all of them still lack room. This passes over those for
//! which that is plain. It may let any line through, but must never stop one that could start, wait on draining
//! work or evict. The numbers in their reasons are redone later, in a round without the precheck.
//!
//! A blocked head with a right to room that it must borrow holds up its queue until borrowers have their turn, and
//! one that is passed over does not. So to stop more such heads would change the order of admissions.

use crate::engine::attempt::Attempt;
use crate::engine::books::Books;
use crate::engine::planning;
use crate::engine::policy::{Preemption, Rules, Victims};
use crate::engine::quota::{self, PoolId, Share, Slot};
use crate::engine::units::{Amount, Book, IdMap, Priority, Tally};
use crate::engine::waiting::{Line, Queue, Threshold};

/// What a round has found out about whole trees.
#[derive(Default)]
pub struct Known {
    /// By root, the lowest priority that ran in that tree when the round first asked.
    lowest: IdMap<PoolId, Option<Priority>>,
}

/// For one queue, while the books stay as they are.
pub struct Precheck<'a> {
    books: &'a Books,
    rules: &'a Rules,
    home: PoolId,
    policy: Preemption,
    known: &'a mut Known,
    own_lowest: Option<Option<Priority>>,
}

impl<'a> Precheck<'a> {
    /// A line that keeps something from those behind it has to take its turn, so such a queue has no precheck.
    pub fn new(books: &'a Books, rules: &'a Rules, home: PoolId, queue: &Queue, known: &'a mut Known) -> Option<Self> {
        let (policy, tuning) = (queue.spec.preemption, queue.spec.tuning);
        let keeps_order = || policy.reclaim == Victims::Any || books.ledger.tree.parent(home).is_none();
        let backfills = tuning.backfill && !(queue.reserved.is_some() && keeps_order());
        (Self::applies_to(queue) && !backfills).then_some(Self { books, rules, home, policy, known, own_lowest: None })
    }

    /// Apart from backfill.
    pub fn applies_to(queue: &Queue) -> bool {
        !queue.is_strict() && queue.spec.tuning.wait.is_zero()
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
            *self.known.lowest.entry(root).or_insert_with(|| {
                tree.queues_near(root).into_iter().filter_map(|queue| books.lowest_priority(queue)).min()
            })
        };
        self.policy.reclaim != Victims::None && has_grounds() && exposes(self.policy.reclaim, priority, lowest)
    }

    /// Whether with so much more its side would have the highest share in each cohort, so that no eviction is fair.
    fn would_lead(&mut self, slot: Slot, need: Amount) -> bool {
        let (tree, home) = (&self.books.ledger.tree, self.home);
        tree.path(home).zip(tree.ancestors(home)).all(|(side, cohort)| {
            let more = tree.passed_up(home, side, slot, need);
            let own = quota::share_with(tree, side, |at| if at == slot { more } else { Amount::ZERO });
            // No rival counts as an idle one, or a queue that does nothing could change the order of admissions.
            let rivals = tree.standings.borrowers(cohort).filter(|(_, other)| *other != side);
            let rival = rivals.map(|(share, _)| share).next().unwrap_or(Share::IDLE);
            // An equal may give only what leaves its share as it is. Shares even out, so there are mostly many.
            let may_skip_equals = self.policy.reclaim == Victims::Any && tree.parent(cohort).is_none();
            own > rival
                || (own == rival
                    && may_skip_equals
                    && own > Share::IDLE
                    && quota::all_fall_with(tree, cohort, own, slot))
        })
    }
}

/// The quota that a head would take or count on, if it has no choice and that is plainly to be had.
pub fn plain_usage(attempt: &Attempt, books: &Books) -> Option<Tally<Slot>> {
    // Only work that may evict counts on room that drains.
    let may_evict = attempt.policy().is_enabled() && attempt.queue.spec.tuning.wait.is_zero();
    let horizon = if may_evict { &[Book::Settled][..] } else { &Book::BOTH };
    plain_need(attempt, books)
        .filter(|usage| horizon.iter().all(|book| books.ledger.has_free(*book, attempt.home, usage)))
}

/// The quota that a head needs, if it lacked only that and has no choice.
pub fn plain_need(attempt: &Attempt, books: &Books) -> Option<Tally<Slot>> {
    let ([_], [set]) = (&attempt.queue.spec.groups[..], &attempt.shape.pod_sets[..]) else { return None };
    let line = attempt.view.waiting.line_of(attempt.rank.id)?;
    let is_plain = set.count == set.min_count
        && !attempt.shape.needs_nodes()
        && !attempt.queue.is_strict()
        && line.wait.as_ref().is_some_and(|wait| wait.reason.is_short_of_quota())
        && books.ledger.limits(&attempt.shape.namespace).is_none()
        && planning::barred(attempt, books).is_none();
    line.usage.as_ref().filter(|_| is_plain).cloned()
}

pub fn exposes(policy: Victims, priority: Priority, lowest: impl FnOnce() -> Option<Priority>) -> bool {
    match policy {
        Victims::None => false,
        Victims::LowerPriority => lowest().is_some_and(|lowest| lowest < priority),
        Victims::LowerOrNewerEqualPriority => lowest().is_some_and(|lowest| lowest <= priority),
        Victims::Any => true,
    }
}
