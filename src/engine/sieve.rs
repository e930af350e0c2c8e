//! Tells, without a plan, that a line which lacked quota still cannot start.
//!
//! Freed quota wakes every line in its tree, and nearly all of them still lack room. This passes over those for
//! which that is plain. It may let any line through, but must never stop one that could start, wait on draining
//! work or evict. The numbers in their reasons are redone later, in a round without the sieve.

use super::Engine;
use super::lines::Line;
use super::policy::Victims;
use super::queue::Queue;
use super::quota::{Book, NodeId, Slot};
use super::reason::{Reason, Severity};
use super::units::{Amount, IdMap, Priority};

#[derive(Default)]
pub(super) struct Sieve {
    /// By root, the lowest priority that ran in that tree when the round first asked.
    lowest: IdMap<NodeId, Option<Priority>>,
}

impl Sieve {
    /// A line that keeps something from those behind it has to take its turn.
    pub fn applies_to(queue: &Queue) -> bool {
        !queue.is_strict() && !queue.spec.tuning.backfill && queue.spec.tuning.wait.is_zero()
    }

    pub fn stops(&mut self, engine: &Engine, node: NodeId, queue: &Queue, line: &Line, priority: Priority) -> bool {
        let was_short =
            |reason: &Reason| matches!(reason, Reason::Quota { .. }) && reason.severity() == Severity::Short;
        let own = || engine.books.lowest_priority(node);
        let policy = queue.spec.preemption.within_queue;
        if !line.wait.as_ref().is_some_and(|wait| was_short(&wait.reason)) || exposes(policy, priority, own) {
            return false;
        }
        line.shape.pod_sets.iter().any(|set| {
            queue.spec.groups.iter().zip(&queue.slots).any(|(group, flavors)| {
                flavors.iter().all(|slots| {
                    let mut needs = group.resources.iter().zip(slots);
                    needs.any(|(resource, slot)| {
                        let need = set.need(resource, set.min_count).unwrap_or_default();
                        need > engine.books.ledger.tree.available(Book::Settled, node, *slot)
                            && !self.may_evict_others(engine, node, queue, (*slot, need), priority)
                    })
                })
            })
        })
    }

    fn may_evict_others(
        &mut self,
        engine: &Engine,
        node: NodeId,
        queue: &Queue,
        (slot, need): (Slot, Amount),
        priority: Priority,
    ) -> bool {
        let (tree, policy) = (&engine.books.ledger.tree, queue.spec.preemption);
        let has_grounds = || {
            engine.rules.fair_sharing.is_some()
                || policy.while_borrowing.is_some()
                || tree.reach(node, slot, need).may_reclaim
        };
        let lowest = || {
            let root = tree.root(node);
            *self.lowest.entry(root).or_insert_with(|| {
                tree.queues_under(root, |_| true)
                    .into_iter()
                    .filter_map(|queue| engine.books.lowest_priority(queue))
                    .min()
            })
        };
        policy.reclaim != Victims::None && has_grounds() && exposes(policy.reclaim, priority, lowest)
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
