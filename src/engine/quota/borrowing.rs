//! The arithmetic of nominal quota, borrowing and lending.
//!
//! A node keeps to itself what its lending limit does not let go, and lends the rest to its parent.
//! Usage fills the kept part first, and only the excess counts in the parent.

use super::Book;
use super::tree::{Cell, NodeId, QuotaTree, Slot};
use crate::engine::policy::Quota;
use crate::engine::units::Amount;

static UNTOUCHED: Cell = Cell {
    quota: Quota { nominal: Amount::ZERO, borrowing_limit: None, lending_limit: None },
    pool: Amount::ZERO,
    usage: [Amount::ZERO; 2],
};

/// How far up the tree a request reaches for its quota.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Reach {
    /// The height of the lowest subtree whose own quota holds it: zero without borrowing.
    pub height: u32,
    /// Whether that subtree is smaller than the whole tree, so that it may have lent what it lacks.
    pub may_reclaim: bool,
}

impl QuotaTree {
    pub(super) fn cell(&self, id: NodeId, slot: Slot) -> &Cell {
        self.node(id).cells.get(&slot).unwrap_or(&UNTOUCHED)
    }

    /// Adds usage to a queue, or with a negative amount takes it away.
    pub fn charge(&mut self, book: Book, queue: NodeId, slot: Slot, mut amount: Amount) {
        let mut next = Some(queue);
        while let Some(id) = next.filter(|_| amount != Amount::ZERO) {
            let cell = self.cell_mut(id, slot);
            let before = cell.used_in_parent(book);
            cell.usage[book as usize] = cell.used(book) + amount;
            amount = cell.used_in_parent(book) - before;
            next = self.parent(id);
        }
    }

    pub fn quota(&self, id: NodeId, slot: Slot) -> Quota {
        self.cell(id, slot).quota
    }

    /// What a queue can take without evicting anything, borrowing included.
    pub fn available(&self, book: Book, queue: NodeId, slot: Slot) -> Amount {
        self.balance(book, queue, slot).or_zero()
    }

    /// The same, but negative where the queue is in debt.
    pub fn balance(&self, book: Book, queue: NodeId, slot: Slot) -> Amount {
        self.room(queue, slot, &|cell| cell.used(book))
    }

    /// The most that a queue could hold if nothing else ran.
    pub fn capacity(&self, queue: NodeId, slot: Slot) -> Amount {
        self.room(queue, slot, &|_| Amount::ZERO)
    }

    /// Negative where a lowered quota left the node in debt.
    fn room(&self, id: NodeId, slot: Slot, used: &impl Fn(&Cell) -> Amount) -> Amount {
        let cell = self.cell(id, slot);
        let unused = cell.pool - used(cell);
        let Some(parent) = self.parent(id) else { return unused };
        let reachable = (cell.kept() - used(cell)).or_zero() + self.room(parent, slot, used);
        cell.quota.borrowing_limit.map_or(reachable, |limit| reachable.min(unused + limit))
    }

    /// What is left of the node's own pool once draining work is gone. Negative while it borrows.
    pub fn unused(&self, id: NodeId, slot: Slot) -> Amount {
        let cell = self.cell(id, slot);
        cell.pool - cell.used(Book::Settled)
    }

    /// The part of a further `amount` that would count in the node's parent.
    pub fn overflow(&self, id: NodeId, slot: Slot, amount: Amount) -> Amount {
        let cell = self.cell(id, slot);
        (amount - (cell.kept() - cell.used(Book::Settled)).or_zero()).or_zero()
    }

    pub fn reach(&self, queue: NodeId, slot: Slot, mut amount: Amount) -> Reach {
        let mut id = queue;
        loop {
            let height = self.node(id).height;
            match self.parent(id) {
                None => return Reach { height, may_reclaim: false },
                Some(_) if amount <= self.unused(id, slot) => return Reach { height, may_reclaim: true },
                Some(parent) => (amount, id) = (self.overflow(id, slot, amount), parent),
            }
        }
    }
}
