//! Weighted dominant-resource shares: how much a queue or cohort borrows, as a part of what its parent can lend.

use super::tree::{QuotaTree, permille};
use super::units::{PoolId, Score, Share, Slot};
use crate::engine::units::{Amount, Book, Tally};

/// The share once draining work is gone.
pub fn share(tree: &QuotaTree, id: PoolId) -> Share {
    share_with(tree, id, |_| Amount::ZERO)
}

/// The same for one that is about to borrow, so that a weight of zero counts even while it has borrowed nothing.
pub fn share_as_borrower(tree: &QuotaTree, id: PoolId) -> Share {
    match share(tree, id) {
        Share::Weighted(nothing) if tree.member(id).weight.0 == 0.0 => Share::Weightless(nothing),
        share => share,
    }
}

/// The share with so much more of each slot.
pub fn share_with(tree: &QuotaTree, id: PoolId, more: impl Fn(Slot) -> Amount) -> Share {
    let cells = tree.member(id).cells.iter();
    share_of(tree, id, cells.map(|(slot, cell)| (*slot, cell.used(Book::Settled) + more(*slot) - cell.total)))
}

/// The share of what is in use at this instant. `claimed` is what a queue has in that book without using it.
pub fn current_share(tree: &QuotaTree, id: PoolId, claimed: &impl Fn(PoolId) -> Tally<Slot>) -> Share {
    let used = in_use(tree, id, claimed);
    let over = Vec::from_iter(used.iter().map(|(slot, used)| (*slot, used - tree.cell(id, *slot).total)));
    share_of(tree, id, over.into_iter())
}

fn in_use(tree: &QuotaTree, id: PoolId, claimed: &impl Fn(PoolId) -> Tally<Slot>) -> Tally<Slot> {
    let mut used = Tally::default();
    if tree.children(id).is_empty() {
        used = tree.member(id).cells.iter().map(|(slot, cell)| (*slot, cell.used(Book::Now))).collect();
        used.subtract(&claimed(id));
    }
    for child in tree.children(id) {
        let below = in_use(tree, *child, claimed);
        used.add(&below.map(|slot, amount| (amount - tree.cell(*child, *slot).kept()).or_zero()));
    }
    used
}

/// From what it uses beyond its total.
fn share_of(tree: &QuotaTree, id: PoolId, over: impl Iterator<Item = (Slot, Amount)> + Clone) -> Share {
    let Some(parent) = tree.parent(id) else { return Share::IDLE };
    let mut borrowed = over.filter(|(_, amount)| *amount > Amount::ZERO).map(|(slot, it)| (tree.kind(slot), it));
    // The first flavor of a resource comes to the whole sum, and no later one to more.
    let ratios = std::iter::from_fn(|| {
        let (kind, first) = borrowed.next()?;
        let others: Amount = borrowed.clone().filter(|(other, _)| *other == kind).map(|(_, amount)| amount).sum();
        Some(permille(first + others, tree.member(parent).lendable.get(&kind)))
    });
    match (ratios.fold(0.0, f64::max), tree.member(id).weight.0) {
        (0.0, _) => Share::IDLE,
        (ratio, 0.0) => Share::Weightless(Score::from(ratio)),
        (ratio, weight) => Share::Weighted(Score::from(ratio / weight)),
    }
}

/// The shares of the sides of two queues of one tree, just below where they meet.
pub fn shares_between(tree: &QuotaTree, home: PoolId, other: PoolId) -> [Share; 2] {
    let junction = tree.ancestors(home).find(|above| tree.ancestors(other).any(|it| it == *above)).unwrap_or(home);
    [home, other].map(|queue| share(tree, tree.side(queue, junction)))
}

/// Brings the standings of the tree up to date.
pub fn rank(tree: &mut QuotaTree) {
    while let Some(id) = tree.standings.take_outdated() {
        let Some(parent) = tree.parent(id) else { continue };
        let share = tree.borrows_anything(id).then(|| share(tree, id));
        let is_even = share.is_some_and(|it| it.value() > 0.0) && uses_together(tree, id, None);
        tree.standings.set_share(id, parent, share.map(|share| (share, is_even)));
    }
}

/// Whether it is plain that a borrower's share falls with the eviction of any work that states this slot.
pub fn share_falls_with(tree: &QuotaTree, id: PoolId, slot: Slot) -> bool {
    tree.standings
        .share(id)
        .is_some_and(|(share, is_even)| is_even || (share.value() > 0.0 && uses_together(tree, id, Some(slot))))
}

/// The same for all children of a cohort that have at least this share.
pub fn all_fall_with(tree: &QuotaTree, cohort: PoolId, least: Share, slot: Slot) -> bool {
    let mut uneven = tree.standings.uneven(cohort).take_while(|(share, _)| *share >= least);
    uneven.all(|(_, id)| share_falls_with(tree, id, slot))
}

/// Whether it is a queue whose running work all has some of each slot that it borrows, or that part which states one.
fn uses_together(tree: &QuotaTree, id: PoolId, slot: Option<Slot>) -> bool {
    let borrowed = tree.member(id).cells.iter().filter(|(_, cell)| cell.used(Book::Settled) > cell.total);
    tree.children(id).is_empty() && tree.standings.uses_together(id, slot, borrowed.map(|(slot, _)| *slot))
}
