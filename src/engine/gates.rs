//! The heads of lines by rank, each with the quota that it was last seen to lack.
//!
//! They stand in a treap whose every node knows the least that any head below it lacks. So the next head that
//! freed quota could let in is found without a visit to those before it, however many shapes wait.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use super::lines::LineId;
use super::quota::Slot;
use super::units::{Priority, Tally};
use super::workload::Rank;

/// Work cannot start until it can have one of these amounts. `None` if no such thing is known.
pub(super) type Gate = Option<Tally<Slot>>;

type Link = Option<Box<Node>>;

#[derive(Debug, Default)]
pub(super) struct Gates(Link);

#[derive(Debug)]
struct Node {
    rank: Rank,
    line: LineId,
    gate: Gate,
    /// The heaviest is on top.
    weight: u64,
    /// The heads before it and after it.
    sides: [Link; 2],
    /// The highest priority here and below, and a gate that is open if any of theirs is.
    highest: Priority,
    widest: Gate,
}

impl Node {
    fn sum_up(&mut self) {
        self.highest = self.sides[0].as_ref().map_or(self.rank.priority(), |before| before.highest);
        self.widest.clone_from(&self.gate);
        for side in self.sides.iter().flatten() {
            match (&mut self.widest, &side.widest) {
                (Some(widest), Some(other)) => widest.lower_to(other),
                _ => self.widest = None,
            }
        }
    }
}

/// Into the heads before `rank` and the rest.
fn split(link: Link, rank: Rank) -> [Link; 2] {
    let Some(mut node) = link else { return [None, None] };
    let side = usize::from(node.rank < rank);
    let mut parts = split(node.sides[side].take(), rank);
    node.sides[side] = parts[1 - side].take();
    node.sum_up();
    parts[1 - side] = Some(node);
    parts
}

fn join([before, after]: [Link; 2]) -> Link {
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

fn insert(link: &mut Link, mut new: Box<Node>) {
    match link {
        Some(node) if node.weight > new.weight => {
            insert(&mut node.sides[usize::from(node.rank < new.rank)], new);
            node.sum_up();
        }
        _ => {
            new.sides = split(link.take(), new.rank);
            new.sum_up();
            *link = Some(new);
        }
    }
}

/// Changes the link that leads to a head, and the sums above it.
fn edit<T>(link: &mut Link, rank: Rank, change: impl FnOnce(&mut Link) -> Option<T>) -> Option<T> {
    let node = link.as_mut()?;
    let result = match rank.cmp(&node.rank) {
        Ordering::Equal => return change(link),
        order => edit(&mut node.sides[usize::from(order.is_gt())], rank, change),
    };
    node.sum_up();
    result
}

fn first_open(link: &Link, from: Rank, is_shut: &mut impl FnMut(&Tally<Slot>, Priority) -> bool) -> Option<Rank> {
    let node = link.as_ref()?;
    if node.rank < from {
        return first_open(&node.sides[1], from, is_shut);
    }
    if node.widest.as_ref().is_some_and(|gate| is_shut(gate, node.highest)) {
        return None;
    }
    first_open(&node.sides[0], from, is_shut)
        .or_else(|| node.gate.as_ref().is_none_or(|gate| !is_shut(gate, node.rank.priority())).then_some(node.rank))
        .or_else(|| first_open(&node.sides[1], from, is_shut))
}

impl Gates {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// A line keeps its gate when another workload becomes its head.
    pub fn replace(&mut self, line: LineId, before: Option<Rank>, after: Option<Rank>) {
        let take = |link: &mut Link| {
            let mut node = link.take()?;
            *link = join(std::mem::take(&mut node.sides));
            Some(node)
        };
        let known = before.and_then(|rank| edit(&mut self.0, rank, take));
        let Some(rank) = after else { return };
        let mut node = known.unwrap_or_else(|| {
            let (weight, highest) = (foldhash::quality::FixedState::default().hash_one(line), rank.priority());
            Box::new(Node { rank, line, gate: None, weight, sides: [None, None], highest, widest: None })
        });
        node.rank = rank;
        insert(&mut self.0, node);
    }

    pub fn set(&mut self, rank: Rank, gate: Gate) {
        let nodes = std::iter::successors(self.0.as_ref(), |node| node.sides[usize::from(node.rank < rank)].as_ref());
        if nodes.into_iter().find(|node| node.rank == rank).is_some_and(|node| node.gate != gate) {
            edit(&mut self.0, rank, |link| {
                let node = link.as_mut()?;
                node.gate = gate;
                node.sum_up();
                Some(())
            });
        }
    }

    /// The first head whose rank is `late` enough.
    pub fn first(&self, late: impl Fn(Rank) -> bool) -> Option<(Rank, LineId)> {
        let path = std::iter::successors(self.0.as_ref(), |node| node.sides[usize::from(!late(node.rank))].as_ref());
        path.filter(|node| late(node.rank)).last().map(|node| (node.rank, node.line))
    }

    /// The first head from here on whose gate is not shut. What is shut must also be so for more quota or a lower priority.
    pub fn first_open(&self, from: Rank, mut is_shut: impl FnMut(&Tally<Slot>, Priority) -> bool) -> Option<Rank> {
        first_open(&self.0, from, &mut is_shut)
    }
}
