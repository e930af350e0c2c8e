//! Finds nodes for all pods of a gang.
//!
//! Pods of one size need only counting. For several sizes, the scarcest are seated first, and a
//! bounded search takes back choices that leave no room for the rest.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Berth, Node, Nodes, Occupant};
use crate::engine::placement::{Flavor, Placement};
use crate::engine::quota::Book;
use crate::engine::units::{Amount, ResourceName};

/// How many looks at a node the search may take after its first try. Packing is NP-hard, and a pass must end.
const BUDGET: usize = 20_000;

/// The pods of one pod set, with the flavors that they got.
pub(in crate::engine) struct Party<'a> {
    pub set: usize,
    pub count: u32,
    pub occupant: &'a Arc<Occupant>,
    pub placement: &'a Placement,
    pub flavors: Vec<&'a Flavor>,
}

impl Party<'_> {
    fn may_use(&self, node: &Node) -> bool {
        node.spec.as_ref().is_some_and(|spec| spec.takes(self.placement, &self.flavors))
    }

    fn gets_on_with(&self, node: &Node, books: &[Book]) -> bool {
        (node.choosy == 0 && !self.occupant.is_choosy())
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
    /// One bit for each party that may come here.
    open: u64,
}

#[derive(Clone)]
struct Search {
    rows: Vec<Row>,
    /// By party and resource.
    needs: Vec<Vec<Amount>>,
    /// For each party, the bits of those that it cannot share a node with. That can include itself.
    clashes: Vec<u64>,
    left: Vec<u32>,
    /// Row, party and count.
    seated: Vec<(usize, usize, u32)>,
    budget: usize,
}

impl Nodes {
    /// Berths that are free in all of `books`, or the pod set that does not fit and the most of its pods that might.
    /// Those in `before` are kept if possible.
    pub(in crate::engine) fn pack(
        &self,
        books: &[Book],
        parties: &[Party],
        before: &[Berth],
    ) -> Result<Vec<Berth>, (usize, u32)> {
        let mut search = self.survey(books, parties, before.is_empty());
        if !before.is_empty() {
            let mut hinted = search.clone();
            for berth in before {
                let row = hinted.rows.binary_search_by_key(&berth.node, |row| row.node).ok();
                if let Some((row, party)) = row.zip(parties.iter().position(|party| party.set == berth.set)) {
                    hinted.seat(row, party, berth.count.min(hinted.room(row, party)).min(hinted.left[party]));
                }
            }
            if hinted.solve().is_ok() {
                return Ok(hinted.berths(parties));
            }
        }
        search
            .solve()
            .map(|()| search.berths(parties))
            .map_err(|party| (parties[party].set, search.total_room(party).try_into().unwrap_or(u32::MAX)))
    }

    /// Whether berths that are booked seat all pods, on nodes that still take them. The book of now would not
    /// tell, since a claim overdraws it for as long as its victims are there.
    pub(in crate::engine) fn still_seats(&self, parties: &[Party], berths: &[Berth]) -> bool {
        parties.iter().all(|party| {
            let own = || berths.iter().filter(|berth| berth.set == party.set);
            let takes = |node: &Node| {
                let mut asked = party.occupant.requests.iter().filter(|(_, need)| *need > Amount::ZERO);
                party.may_use(node)
                    && asked.all(|(name, _)| node.free(&[Book::Settled], self.column(name)) >= Amount::ZERO)
            };
            own().map(|berth| berth.count).sum::<u32>() == party.count
                && own().all(|berth| takes(&self.nodes[berth.node]))
        })
    }

    /// Berths for as many as there is room for. Pods that were released take what they can get.
    pub(in crate::engine) fn pack_some(&self, parties: &[Party], before: &[Berth]) -> Vec<Berth> {
        self.pack(&[Book::Now], parties, before).unwrap_or_else(|_| {
            let mut search = self.survey(&[Book::Now], parties, true);
            for party in 0..parties.len() {
                for row in 0..search.rows.len() {
                    search.seat(row, party, search.room(row, party).min(search.left[party]));
                }
            }
            search.berths(parties)
        })
    }

    fn survey(&self, books: &[Book], parties: &[Party], may_stop_early: bool) -> Search {
        let mut resources: Vec<&ResourceName> =
            parties.iter().flat_map(|party| party.occupant.requests.iter().map(|(name, _)| name)).collect();
        resources.sort();
        resources.dedup();
        let bits = |test: &dyn Fn(usize, &Party) -> bool| {
            parties.iter().enumerate().filter(|(at, party)| test(*at, party)).fold(0, |bits, (at, _)| bits | 1 << at)
        };
        let mut search = Search {
            rows: Vec::new(),
            needs: parties
                .iter()
                .map(|party| resources.iter().map(|name| party.occupant.requests.get(name)).collect())
                .collect(),
            clashes: parties
                .iter()
                .map(|party| bits(&|_, other| party.occupant.clashes_with(other.occupant)))
                .collect(),
            left: parties.iter().map(|party| party.count).collect(),
            seated: Vec::new(),
            budget: BUDGET,
        };
        let columns: Vec<Option<usize>> = resources.iter().map(|name| self.column(name)).collect();
        let mut found = 0_u32;
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.spec.is_some()) {
            let free: Vec<Amount> = columns.iter().map(|column| node.free(books, *column)).collect();
            let open = bits(&|at, party| {
                times(&free, &search.needs[at]) > 0 && party.may_use(node) && party.gets_on_with(node, books)
            });
            if open != 0 {
                search.rows.push(Row { node: index, free, open });
                found = found.saturating_add(search.room(search.rows.len() - 1, 0));
            }
            if may_stop_early && parties.len() == 1 && found >= parties[0].count {
                break;
            }
        }
        search
    }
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
    fn room(&self, row: usize, party: usize) -> u32 {
        let Row { free, open, .. } = &self.rows[row];
        let most = if self.clashes[party] & 1 << party == 0 { u32::MAX } else { 1 };
        if open & 1 << party == 0 { 0 } else { times(free, &self.needs[party]).min(most) }
    }

    fn total_room(&self, party: usize) -> u64 {
        (0..self.rows.len()).map(|row| u64::from(self.room(row, party))).sum()
    }

    /// Returns the row as it was.
    fn seat(&mut self, at: usize, party: usize, count: u32) -> Row {
        let before = self.rows[at].clone();
        if count > 0 {
            let row = &mut self.rows[at];
            row.free.iter_mut().zip(&self.needs[party]).for_each(|(free, need)| *free = *free - *need * count);
            row.open &= !self.clashes[party];
            self.left[party] -= count;
            self.seated.push((at, party, count));
        }
        before
    }

    /// Seats all that are left, or names the party that is most to blame.
    fn solve(&mut self) -> Result<(), usize> {
        let mut order: Vec<(usize, u64)> = (0..self.left.len())
            .filter(|party| self.left[*party] > 0)
            .map(|party| (party, self.total_room(party)))
            .collect();
        if let Some((party, _)) = order.iter().find(|(party, room)| *room < self.left[*party].into()) {
            return Err(*party);
        }
        order.sort_by_key(|(party, room)| (*room, Reverse(self.left[*party])));
        let order: Vec<usize> = order.into_iter().map(|(party, _)| party).collect();
        self.budget = BUDGET + self.rows.len() * (order.len() + 1).pow(2);
        if self.seat_parties(&order) { Ok(()) } else { Err(order.into_iter().max().unwrap_or(0)) }
    }

    fn seat_parties(&mut self, order: &[usize]) -> bool {
        let Some(party) = order.first() else { return true };
        self.budget = self.budget.saturating_sub(self.rows.len() * order.len());
        order[1..].iter().all(|later| self.total_room(*later) >= self.left[*later].into())
            && self.seat_from(order, 0, self.total_room(*party))
    }

    /// Seats the rest of the first party in rows from `first` on, which have `room` for it in all, and then the others.
    fn seat_from(&mut self, order: &[usize], first: usize, mut room: u64) -> bool {
        let party = order[0];
        if self.left[party] == 0 {
            return self.seat_parties(&order[1..]);
        }
        for row in first..self.rows.len() {
            let here = self.room(row, party);
            room -= u64::from(here);
            for count in (1..=here.min(self.left[party])).rev() {
                if self.budget == 0 || room < u64::from(self.left[party] - count) {
                    return false;
                }
                self.budget -= 1;
                let before = self.seat(row, party, count);
                if self.seat_from(order, row + 1, room) {
                    return true;
                }
                self.rows[row] = before;
                self.left[party] += count;
                self.seated.pop();
            }
        }
        false
    }

    fn berths(&self, parties: &[Party]) -> Vec<Berth> {
        let berth = |(row, party, count): &(usize, usize, u32)| Berth {
            node: self.rows[*row].node,
            set: parties[*party].set,
            count: *count,
            occupant: parties[*party].occupant.clone(),
        };
        self.seated.iter().map(berth).collect()
    }
}
