//! Under fair sharing, which queue's head goes next: each cohort sends up the one that leaves its child the lowest share.
//!
//! A change in one queue alters the shares on its way to the root only, so only those matches are played again.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::outlook::Seed;
use crate::engine::quota::{self, PoolId, QuotaTree, Slot};
use crate::engine::units::{Amount, IdMap, Tally};
use crate::engine::workload::Rank;

#[derive(Default)]
pub struct Tournament {
    heads: IdMap<PoolId, (Rank, Tally<Slot>)>,
    /// By cohort, the queue that each of its children sends up.
    matches: IdMap<PoolId, BTreeMap<Seed, PoolId>>,
    /// Where each queue or cohort stands in its parent's match.
    seeds: IdMap<PoolId, Seed>,
    roots: BTreeSet<PoolId>,
}

impl Tournament {
    /// The queue must be in a cohort.
    pub fn enter(&mut self, tree: &QuotaTree, queue: PoolId, rank: Rank, usage: Tally<Slot>) {
        self.heads.insert(queue, (rank, usage));
        self.roots.insert(tree.root(queue));
        self.replay(tree, queue);
    }

    /// Takes out the winner of some tree.
    pub fn pop(&mut self, tree: &QuotaTree) -> Option<PoolId> {
        loop {
            let root = *self.roots.first()?;
            if let Some(queue) = self.winner(root) {
                self.heads.remove(&queue);
                self.replay(tree, queue);
                return Some(queue);
            }
            self.roots.remove(&root);
        }
    }

    /// The seed of a tree's winner.
    pub fn best(&self, root: PoolId) -> Option<Seed> {
        self.matches.get(&root)?.keys().next().copied()
    }

    fn winner(&self, side: PoolId) -> Option<PoolId> {
        let sent_up = self.matches.get(&side).and_then(|entries| entries.values().next().copied());
        sent_up.or(self.heads.contains_key(&side).then_some(side))
    }

    /// To be called when a queue's head or usage has changed.
    pub fn replay(&mut self, tree: &QuotaTree, mut side: PoolId) {
        while let Some(parent) = tree.parent(side).filter(|_| !self.roots.is_empty()) {
            let entry = self.winner(side).map(|queue| {
                let (rank, usage) = &self.heads[&queue];
                (seed(tree, side, queue, *rank, usage), queue)
            });
            let entries = self.matches.entry(parent).or_default();
            if let Some(before) = self.seeds.remove(&side) {
                entries.remove(&before);
            }
            entries.extend(entry);
            self.seeds.extend(entry.map(|(seed, _)| (side, seed)));
            side = parent;
        }
    }
}

/// For the head of a queue that is or is under `side`.
pub fn seed(tree: &QuotaTree, side: PoolId, queue: PoolId, rank: Rank, usage: &Tally<Slot>) -> Seed {
    let more = |slot| tree.passed_up(queue, side, slot, usage.get(&slot));
    let borrows = usage.iter().any(|(slot, amount)| amount > Amount::ZERO && tree.unused(side, *slot) < more(*slot));
    (borrows, quota::share_with(tree, side, more), rank)
}
