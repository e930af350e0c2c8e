//! Weighted dominant-resource shares: how much a queue or cohort borrows, as a part of what its parent can lend.

use std::cmp::Ordering;

use super::Book;
use super::tree::{NodeId, QuotaTree, Slot};
use crate::engine::units::{Amount, Resources, Tally};

/// A float that can be sorted by.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::engine) struct Score(pub f64);

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Score {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Score {}

/// In thousandths. The lowest is served first, and the highest is evicted from first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Share {
    Weighted(Score),
    /// It borrows with a weight of zero, which is more than any weighted share.
    Weightless(Score),
}

impl Share {
    pub fn value(self) -> f64 {
        match self {
            Self::Weighted(Score(share)) => share,
            Self::Weightless(_) => f64::INFINITY,
        }
    }
}

impl QuotaTree {
    /// The share once draining work is gone.
    pub fn share(&self, id: NodeId) -> Share {
        self.share_of(id, self.node(id).cells.iter().map(|(slot, cell)| (*slot, cell.used(Book::Settled))))
    }

    /// The same for one that is about to borrow, so that a weight of zero counts even while it has borrowed nothing.
    pub fn share_as_borrower(&self, id: NodeId) -> Share {
        match self.share(id) {
            Share::Weighted(nothing) if self.node(id).weight.0 == 0.0 => Share::Weightless(nothing),
            share => share,
        }
    }

    /// The share with some more of one slot.
    pub fn share_with(&self, id: NodeId, slot: Slot, more: Amount) -> Share {
        let usage = self.node(id).cells.iter().map(|(slot, cell)| (*slot, cell.used(Book::Settled)));
        self.share_of(id, usage.map(|(at, used)| (at, if at == slot { used + more } else { used })))
    }

    /// The share of what is held at this instant. `claimed` is what a queue has in that book without holding it.
    pub fn held_share(&self, id: NodeId, claimed: &impl Fn(NodeId) -> Tally<Slot>) -> Share {
        self.share_of(id, self.held(id, claimed).iter().map(|(slot, amount)| (*slot, amount)))
    }

    pub fn borrows_anything(&self, id: NodeId) -> bool {
        self.node(id).cells.values().any(|cell| cell.used(Book::Settled) > cell.pool)
    }

    fn held(&self, id: NodeId, claimed: &impl Fn(NodeId) -> Tally<Slot>) -> Tally<Slot> {
        let mut held = Tally::default();
        if self.children(id).is_empty() {
            held = self.node(id).cells.iter().map(|(slot, cell)| (*slot, cell.used(Book::Now))).collect();
            held.subtract(&claimed(id));
        }
        for child in self.children(id) {
            let below = self.held(*child, claimed);
            held.add(&below.map(|slot, amount| (amount - self.cell(*child, *slot).kept()).or_zero()));
        }
        held
    }

    fn share_of(&self, id: NodeId, usage: impl Iterator<Item = (Slot, Amount)>) -> Share {
        let Some(parent) = self.parent(id) else { return Share::Weighted(Score(0.0)) };
        let over = usage.map(|(slot, used)| (slot, used - self.cell(id, slot).pool));
        let borrowed = self.by_resource(over.filter(|(_, amount)| *amount > Amount::ZERO));
        let ratios = borrowed.iter().map(|(name, amount)| permille(amount, self.node(parent).lendable.get(name)));
        match (ratios.fold(0.0, f64::max), self.node(id).weight.0) {
            (0.0, _) => Share::Weighted(Score(0.0)),
            (ratio, 0.0) => Share::Weightless(Score(ratio)),
            (ratio, weight) => Share::Weighted(Score(ratio / weight)),
        }
    }

    /// Adds up the flavors of each resource.
    pub fn by_resource(&self, amounts: impl Iterator<Item = (Slot, Amount)>) -> Resources {
        amounts.map(|(slot, amount)| (self.resource(slot).clone(), amount)).collect()
    }

    /// The most of each resource that a queue could hold if nothing else ran.
    pub fn capacities(&self, queue: NodeId) -> Resources {
        self.by_resource(self.node(queue).cells.keys().map(|slot| (*slot, self.capacity(queue, *slot))))
    }

    /// The largest part that some usage is of any pool of its whole tree.
    pub fn dominant_part(&self, queue: NodeId, usage: &Tally<Slot>) -> f64 {
        let root = self.root(queue);
        usage.iter().map(|(slot, amount)| permille(amount, self.cell(root, *slot).pool)).fold(0.0, f64::max) / 1000.0
    }
}

/// Whole amounts are divided in units, where a float holds a count of bytes exactly, so that equal ratios tie.
fn permille(part: Amount, whole: Amount) -> f64 {
    let (part, whole) = (part.millis(), whole.millis());
    let unit = if part % 1000 == 0 && whole % 1000 == 0 { 1000 } else { 1 };
    if whole > 0 { (part / unit) as f64 * 1000.0 / (whole / unit) as f64 } else { 0.0 }
}
