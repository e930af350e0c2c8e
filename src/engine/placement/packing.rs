//! Finds nodes for all pods of a gang.
//!
//! Pods of one size need only counting. For several sizes, the scarcest are placed first, and a
//! bounded search takes back choices that leave no room for the rest.

use std::cmp::Reverse;
use std::sync::Arc;

use super::constraints::{Flavor, Placement};
use super::nodes::{Node, Nodes, PodsOnNode};
use super::occupant::Occupant;
use crate::engine::units::{Amount, Book, ResourceName};

/// How many looks at a node the search may take after its first try. Packing is NP-hard, and a pass must end.
const BUDGET: usize = 20_000;

/// The pods of one pod set, with the flavors that they got.
pub struct Unplaced<'a> {
    pub pod_set: usize,
    pub count: u32,
    pub occupant: &'a Arc<Occupant>,
    pub placement: &'a Placement,
    pub flavors: Vec<&'a Flavor>,
}

impl Unplaced<'_> {
    fn may_use(&self, node: &Node) -> bool {
        node.spec.as_ref().is_some_and(|spec| spec.takes(self.placement, &self.flavors))
    }

    fn gets_on_with(&self, node: &Node, books: &[Book]) -> bool {
        (node.minding == 0 && !self.occupant.minds_neighbours())
            || !node.occupants.iter().any(|(other, counts)| {
                books.iter().any(|book| counts[*book as usize] > 0) && self.occupant.clashes_with(other)
            })
    }
}

/// A node that has room for at least one pod of the gang.
#[derive(Clone)]
struct Row {
    node: usize,
    /// By resource, in the order of `Search::needs`.
    free: Vec<Amount>,
    /// One bit for each set that may come here.
    open: u64,
}

#[derive(Clone)]
struct Search {
    rows: Vec<Row>,
    /// By set and resource.
    needs: Vec<Vec<Amount>>,
    /// For each set, the bits of those that it cannot share a node with. That can include itself.
    clashes: Vec<u64>,
    left: Vec<u32>,
    /// Row, set and count.
    placed: Vec<(usize, usize, u32)>,
    budget: usize,
}

/// Placements that are free in all of `books`, or the pod set that does not fit and the most of its pods that might.
/// Those in `before` are kept if possible.
pub fn pack(
    nodes: &Nodes,
    books: &[Book],
    sets: &[Unplaced],
    before: &[PodsOnNode],
) -> Result<Vec<PodsOnNode>, (usize, u32)> {
    let mut search = survey(nodes, books, sets, before.is_empty());
    if !before.is_empty() {
        let mut hinted = search.clone();
        for pods in before {
            let row = hinted.rows.binary_search_by_key(&pods.node, |row| row.node).ok();
            if let Some((row, set)) = row.zip(sets.iter().position(|set| set.pod_set == pods.pod_set)) {
                hinted.place(row, set, pods.count.min(hinted.room(row, set)).min(hinted.left[set]));
            }
        }
        if hinted.solve().is_ok() {
            return Ok(hinted.on_nodes(sets));
        }
    }
    search
        .solve()
        .map(|()| search.on_nodes(sets))
        .map_err(|set| (sets[set].pod_set, search.total_room(set).try_into().unwrap_or(u32::MAX)))
}

/// Whether placements that are booked place all pods, on nodes that still take them. The book of now would not
/// tell, since a claim overdraws it for as long as its victims are there.
pub fn still_fits(nodes: &Nodes, sets: &[Unplaced], on_nodes: &[PodsOnNode]) -> bool {
    sets.iter().all(|set| {
        let own = || on_nodes.iter().filter(|pods| pods.pod_set == set.pod_set);
        let takes = |node: &Node| {
            let mut asked = set.occupant.requests.iter().filter(|(_, need)| *need > Amount::ZERO);
            set.may_use(node) && asked.all(|(name, _)| node.free(&[Book::Settled], nodes.column(name)) >= Amount::ZERO)
        };
        own().map(|pods| pods.count).sum::<u32>() == set.count && own().all(|pods| takes(&nodes.nodes[pods.node]))
    })
}

/// Placements for as many as there is room for. Pods that were released take what they can get.
pub fn pack_some(nodes: &Nodes, sets: &[Unplaced], before: &[PodsOnNode]) -> Vec<PodsOnNode> {
    pack(nodes, &[Book::Now], sets, before).unwrap_or_else(|_| {
        let mut search = survey(nodes, &[Book::Now], sets, true);
        for set in 0..sets.len() {
            for row in 0..search.rows.len() {
                search.place(row, set, search.room(row, set).min(search.left[set]));
            }
        }
        search.on_nodes(sets)
    })
}

fn survey(nodes: &Nodes, books: &[Book], sets: &[Unplaced], may_stop_early: bool) -> Search {
    let mut resources: Vec<&ResourceName> =
        sets.iter().flat_map(|set| set.occupant.requests.iter().map(|(name, _)| name)).collect();
    resources.sort();
    resources.dedup();
    let bits = |test: &dyn Fn(usize, &Unplaced) -> bool| {
        sets.iter().enumerate().filter(|(at, set)| test(*at, set)).fold(0, |bits, (at, _)| bits | 1 << at)
    };
    let mut search = Search {
        rows: Vec::new(),
        needs: sets.iter().map(|set| resources.iter().map(|name| set.occupant.requests.get(name)).collect()).collect(),
        clashes: sets.iter().map(|set| bits(&|_, other| set.occupant.clashes_with(other.occupant))).collect(),
        left: sets.iter().map(|set| set.count).collect(),
        placed: Vec::new(),
        budget: BUDGET,
    };
    let columns: Vec<Option<usize>> = resources.iter().map(|name| nodes.column(name)).collect();
    let mut found = 0_u32;
    for (index, node) in nodes.nodes.iter().enumerate().filter(|(_, node)| node.spec.is_some()) {
        let free: Vec<Amount> = columns.iter().map(|column| node.free(books, *column)).collect();
        let open =
            bits(&|at, set| times(&free, &search.needs[at]) > 0 && set.may_use(node) && set.gets_on_with(node, books));
        if open != 0 {
            search.rows.push(Row { node: index, free, open });
            found = found.saturating_add(search.room(search.rows.len() - 1, 0));
        }
        if may_stop_early && sets.len() == 1 && found >= sets[0].count {
            break;
        }
    }
    search
}

/// How many pods with these needs go into what is free.
fn times(free: &[Amount], needs: &[Amount]) -> u32 {
    let each = free
        .iter()
        .zip(needs)
        .filter(|(_, need)| **need > Amount::ZERO)
        .map(|(free, need)| free.or_zero().millis() / need.millis());
    each.min().and_then(|least| least.try_into().ok()).unwrap_or(u32::MAX)
}

impl Search {
    fn room(&self, row: usize, set: usize) -> u32 {
        let Row { free, open, .. } = &self.rows[row];
        let most = if self.clashes[set] & 1 << set == 0 { u32::MAX } else { 1 };
        if open & 1 << set == 0 { 0 } else { times(free, &self.needs[set]).min(most) }
    }

    fn total_room(&self, set: usize) -> u64 {
        (0..self.rows.len()).map(|row| u64::from(self.room(row, set))).sum()
    }

    /// Returns the row as it was.
    fn place(&mut self, at: usize, set: usize, count: u32) -> Row {
        let before = self.rows[at].clone();
        if count > 0 {
            let row = &mut self.rows[at];
            row.free.iter_mut().zip(&self.needs[set]).for_each(|(free, need)| *free = *free - *need * count);
            row.open &= !self.clashes[set];
            self.left[set] -= count;
            self.placed.push((at, set, count));
        }
        before
    }

    /// Places all that are left, or names the set that is most to blame.
    fn solve(&mut self) -> Result<(), usize> {
        let mut order: Vec<(usize, u64)> =
            (0..self.left.len()).filter(|set| self.left[*set] > 0).map(|set| (set, self.total_room(set))).collect();
        if let Some((set, _)) = order.iter().find(|(set, room)| *room < self.left[*set].into()) {
            return Err(*set);
        }
        order.sort_by_key(|(set, room)| (*room, Reverse(self.left[*set])));
        let order: Vec<usize> = order.into_iter().map(|(set, _)| set).collect();
        self.budget = BUDGET + self.rows.len() * (order.len() + 1).pow(2);
        if self.place_sets(&order) { Ok(()) } else { Err(order.into_iter().max().unwrap_or(0)) }
    }

    fn place_sets(&mut self, order: &[usize]) -> bool {
        let Some(set) = order.first() else { return true };
        self.budget = self.budget.saturating_sub(self.rows.len() * order.len());
        order[1..].iter().all(|later| self.total_room(*later) >= self.left[*later].into())
            && self.place_from(order, 0, self.total_room(*set))
    }

    /// Places the rest of the first set in rows from `first` on, which have `room` for it in all, and then the others.
    fn place_from(&mut self, order: &[usize], first: usize, mut room: u64) -> bool {
        let set = order[0];
        if self.left[set] == 0 {
            return self.place_sets(&order[1..]);
        }
        for row in first..self.rows.len() {
            let here = self.room(row, set);
            room -= u64::from(here);
            for count in (1..=here.min(self.left[set])).rev() {
                if self.budget == 0 || room < u64::from(self.left[set] - count) {
                    return false;
                }
                self.budget -= 1;
                let before = self.place(row, set, count);
                if self.place_from(order, row + 1, room) {
                    return true;
                }
                self.rows[row] = before;
                self.left[set] += count;
                self.placed.pop();
            }
        }
        false
    }

    fn on_nodes(&self, sets: &[Unplaced]) -> Vec<PodsOnNode> {
        let pods = |(row, set, count): &(usize, usize, u32)| PodsOnNode {
            node: self.rows[*row].node,
            pod_set: sets[*set].pod_set,
            count: *count,
            occupant: sets[*set].occupant.clone(),
        };
        self.placed.iter().map(pods).collect()
    }
}
