//! The heads of lines by rank, each with the quota that it was last seen to lack, and how far a pass has got.
//!
//! They stand in a treap whose every entry knows the least that any head below it lacks. So the next head that
//! freed quota could let in is found without a visit to those before it, however many shapes wait.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use crate::engine::quota::Slot;
use crate::engine::units::{Amount, Priority, Tally};
use crate::engine::workload::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(pub u64);

/// Work cannot start until it can have one of these amounts. `None` if no such thing is known.
pub type Threshold = Option<Tally<Slot>>;

type Subtree = Option<Box<Head>>;

#[derive(Debug)]
struct Head {
    rank: Rank,
    line: LineId,
    threshold: Threshold,
    /// The heaviest is on top.
    weight: u64,
    /// The heads before it and after it.
    sides: [Subtree; 2],
    /// The highest priority here and below, and a threshold that is met if any of theirs is.
    highest: Priority,
    lowest: Threshold,
}

impl Head {
    fn sum_up(&mut self) {
        self.highest = self.sides[0].as_ref().map_or(self.rank.priority(), |before| before.highest);
        self.lowest.clone_from(&self.threshold);
        for side in self.sides.iter().flatten() {
            match (&mut self.lowest, &side.lowest) {
                (Some(lowest), Some(other)) => lowest.lower_to(other),
                _ => self.lowest = None,
            }
        }
    }
}

/// Into the heads before `rank` and the rest.
fn split(subtree: Subtree, rank: Rank) -> [Subtree; 2] {
    let Some(mut entry) = subtree else { return [None, None] };
    let side = usize::from(entry.rank < rank);
    let mut parts = split(entry.sides[side].take(), rank);
    entry.sides[side] = parts[1 - side].take();
    entry.sum_up();
    parts[1 - side] = Some(entry);
    parts
}

fn join([before, after]: [Subtree; 2]) -> Subtree {
    let mut top = match (before, after) {
        (None, only) | (only, None) => return only,
        (Some(mut before), Some(after)) if before.weight > after.weight => {
            before.sides[1] = join([before.sides[1].take(), Some(after)]);
            before
        }
        (before, Some(mut after)) => {
            after.sides[0] = join([before, after.sides[0].take()]);
            after
        }
    };
    top.sum_up();
    Some(top)
}

fn insert(subtree: &mut Subtree, mut new: Box<Head>) {
    match subtree {
        Some(entry) if entry.weight > new.weight => {
            insert(&mut entry.sides[usize::from(entry.rank < new.rank)], new);
            entry.sum_up();
        }
        _ => {
            new.sides = split(subtree.take(), new.rank);
            new.sum_up();
            *subtree = Some(new);
        }
    }
}

/// Changes the subtree that leads to a head, and the sums above it.
fn edit<T>(subtree: &mut Subtree, rank: Rank, change: impl FnOnce(&mut Subtree) -> Option<T>) -> Option<T> {
    let entry = subtree.as_mut()?;
    let result = match rank.cmp(&entry.rank) {
        Ordering::Equal => return change(subtree),
        order => edit(&mut entry.sides[usize::from(order.is_gt())], rank, change),
    };
    entry.sum_up();
    result
}

fn first_met(subtree: &Subtree, from: Rank, is_unmet: &mut impl FnMut(&Tally<Slot>, Priority) -> bool) -> Option<Rank> {
    let entry = subtree.as_ref()?;
    if entry.rank < from {
        return first_met(&entry.sides[1], from, is_unmet);
    }
    if entry.lowest.as_ref().is_some_and(|threshold| is_unmet(threshold, entry.highest)) {
        return None;
    }
    let (own, priority) = (entry.threshold.as_ref(), entry.rank.priority());
    first_met(&entry.sides[0], from, is_unmet)
        .or_else(|| own.is_none_or(|threshold| !is_unmet(threshold, priority)).then_some(entry.rank))
        .or_else(|| first_met(&entry.sides[1], from, is_unmet))
}

#[derive(Debug, Default)]
pub struct Heads {
    root: Subtree,
    /// Every head from here on is to be tried.
    cursor: Option<Rank>,
    /// Further heads to try: those that are new since the last scan.
    fresh: BTreeSet<Rank>,
}

impl Heads {
    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    /// A line keeps its threshold when another workload becomes its head.
    pub fn replace(&mut self, line: LineId, before: Option<Rank>, after: Option<Rank>) {
        let take = |subtree: &mut Subtree| {
            let mut entry = subtree.take()?;
            *subtree = join(std::mem::take(&mut entry.sides));
            Some(entry)
        };
        let known = before.and_then(|rank| edit(&mut self.root, rank, take));
        before.inspect(|head| _ = self.fresh.remove(head));
        let Some(rank) = after else { return };
        self.fresh.insert(rank);
        let mut entry = known.unwrap_or_else(|| {
            let (weight, highest) = (foldhash::quality::FixedState::default().hash_one(line), rank.priority());
            Box::new(Head { rank, line, threshold: None, weight, sides: [None, None], highest, lowest: None })
        });
        entry.rank = rank;
        insert(&mut self.root, entry);
    }

    pub fn set_threshold(&mut self, rank: Rank, threshold: Threshold) {
        let entries =
            std::iter::successors(self.root.as_ref(), |entry| entry.sides[usize::from(entry.rank < rank)].as_ref());
        if entries.into_iter().find(|entry| entry.rank == rank).is_some_and(|entry| entry.threshold != threshold) {
            edit(&mut self.root, rank, |subtree| {
                let entry = subtree.as_mut()?;
                entry.threshold = threshold;
                entry.sum_up();
                Some(())
            });
        }
    }

    /// The first head whose rank is `late` enough.
    fn first(&self, late: impl Fn(Rank) -> bool) -> Option<(Rank, LineId)> {
        let path =
            std::iter::successors(self.root.as_ref(), |entry| entry.sides[usize::from(!late(entry.rank))].as_ref());
        path.filter(|entry| late(entry.rank)).last().map(|entry| (entry.rank, entry.line))
    }

    pub fn wake(&mut self) {
        self.cursor = Some(Rank::FIRST);
    }

    /// As if a scan had passed over all before this one.
    pub fn wake_from(&mut self, rank: Rank) {
        self.cursor = Some(rank);
    }

    pub fn has_fresh(&self) -> bool {
        !self.fresh.is_empty()
    }

    /// The highest priority, and the one slot that every head is known to lack, if there is such.
    pub fn common_lack(&self) -> Option<(Priority, Slot)> {
        let root = self.root.as_ref()?;
        let mut slots = root.lowest.as_ref()?.iter();
        slots.next().filter(|_| slots.next().is_none()).map(|(slot, _)| (root.highest, *slot))
    }

    /// The first head that is not known to need at least so much of a slot.
    pub fn first_below(&self, slot: Slot, amount: Option<Amount>) -> Option<Rank> {
        first_met(&self.root, Rank::FIRST, &mut |threshold, _| amount.is_some_and(|most| threshold.get(&slot) >= most))
    }

    pub fn rest(&mut self) {
        self.cursor = None;
        self.fresh.clear();
    }

    pub fn peek(&self) -> Option<(Rank, LineId)> {
        let from = self.cursor.into_iter().chain(self.fresh.first().copied()).min()?;
        self.first(|rank| rank >= from)
    }

    pub fn pass_over(&mut self, rank: Rank) {
        self.fresh.remove(&rank);
        if self.cursor.is_some_and(|from| from <= rank) {
            self.cursor = self.first(|next| next > rank).map(|(next, _)| next);
        }
    }

    /// Passes over all the next heads whose thresholds are unmet. Returns whether there were any.
    /// What is unmet must also be so for more quota or a lower priority.
    pub fn skip(&mut self, mut is_unmet: impl FnMut(&Tally<Slot>, Priority) -> bool) -> bool {
        let Some(from) = self.cursor.filter(|from| self.fresh.first().is_none_or(|fresh| from <= fresh)) else {
            return false;
        };
        self.cursor = first_met(&self.root, from, &mut is_unmet);
        while self.fresh.first().is_some_and(|fresh| self.cursor.is_none_or(|next| *fresh < next)) {
            self.fresh.pop_first();
        }
        self.first(|rank| rank >= from).map(|(first, _)| first) != self.cursor
    }
}
