//! Under fair sharing, which queue's head goes next: each cohort sends up the one that leaves its child the lowest share.
//!
//! A change in one queue alters the shares on its way to the root only, so only those matches are played again.

use std::collections::{BTreeMap, BTreeSet};

use super::books::{Ledger, Sign};
use super::quota::{Book, NodeId, Share, Slot};
use super::units::{Amount, IdMap, Tally};
use super::workload::Rank;

/// Whether it borrows what the workload asks for, its share with the workload, and the workload.
type Standing = (bool, Share, Rank);

#[derive(Default)]
pub(super) struct Tournament {
    heads: IdMap<NodeId, (Rank, Tally<Slot>)>,
    /// By cohort, the queue that each of its children sends up.
    matches: IdMap<NodeId, BTreeMap<Standing, NodeId>>,
    /// Where each queue or cohort stands in its parent's match.
    standings: IdMap<NodeId, Standing>,
    roots: BTreeSet<NodeId>,
}

impl Tournament {
    /// The queue must be in a cohort.
    pub fn enter(&mut self, ledger: &mut Ledger, queue: NodeId, rank: Rank, usage: Tally<Slot>) {
        self.heads.insert(queue, (rank, usage));
        self.roots.insert(ledger.tree.root(queue));
        self.replay(ledger, queue);
    }

    /// Takes out the winner of some tree.
    pub fn pop(&mut self, ledger: &mut Ledger) -> Option<NodeId> {
        loop {
            let root = *self.roots.first()?;
            if let Some(queue) = self.winner(root) {
                self.heads.remove(&queue);
                self.replay(ledger, queue);
                return Some(queue);
            }
            self.roots.remove(&root);
        }
    }

    fn winner(&self, node: NodeId) -> Option<NodeId> {
        let sent_up = self.matches.get(&node).and_then(|entries| entries.values().next().copied());
        sent_up.or(self.heads.contains_key(&node).then_some(node))
    }

    /// To be called when a queue's head or usage has changed.
    pub fn replay(&mut self, ledger: &mut Ledger, mut node: NodeId) {
        while let Some(parent) = ledger.tree.parent(node).filter(|_| !self.roots.is_empty()) {
            let entry = self.winner(node).map(|queue| (self.standing(ledger, node, queue), queue));
            let entries = self.matches.entry(parent).or_default();
            if let Some(before) = self.standings.remove(&node) {
                entries.remove(&before);
            }
            entries.extend(entry);
            self.standings.extend(entry.map(|(standing, _)| (node, standing)));
            node = parent;
        }
    }

    fn standing(&self, ledger: &mut Ledger, node: NodeId, queue: NodeId) -> Standing {
        let (rank, usage) = &self.heads[&queue];
        ledger.post_quota(Book::Settled, Sign::Add, queue, usage);
        let borrows =
            usage.iter().any(|(slot, amount)| amount > Amount::ZERO && ledger.tree.unused(node, *slot) < Amount::ZERO);
        let share = ledger.tree.share(node);
        ledger.post_quota(Book::Settled, Sign::Remove, queue, usage);
        (borrows, share, *rank)
    }
}
