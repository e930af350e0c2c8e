//! The most that the tasks of a graph can use at one time.
//!
//! Tasks can run together exactly if none comes after another, so this is the heaviest antichain. By Dilworth's theorem
//! it is the total less the most that tasks can hand on to later ones, which is a maximum flow.

use std::collections::VecDeque;

use super::units::Amount;

struct Edge {
    to: usize,
    room: Amount,
}

/// An edge and its reverse stand side by side.
struct Network {
    edges: Vec<Edge>,
    out: Vec<Vec<usize>>,
}

/// Each pair of `order` has a task and one that starts only after it has ended. They must form no cycle.
pub fn peak(needs: &[Amount], order: &[(usize, usize)]) -> Amount {
    let total: Amount = needs.iter().copied().sum();
    let (start, end) = (|task: usize| 2 * task, |task: usize| 2 * task + 1);
    let (source, sink) = (start(needs.len()), end(needs.len()));
    let mut network = Network { edges: Vec::new(), out: vec![Vec::new(); sink + 1] };
    for (task, need) in needs.iter().enumerate() {
        network.join(source, end(task), *need);
        network.join(start(task), sink, *need);
        // What a task does not need passes through it to those after it.
        network.join(start(task), end(task), total);
    }
    order.iter().for_each(|(earlier, later)| network.join(end(*earlier), start(*later), total));
    total - std::iter::from_fn(|| network.augment(source, sink)).sum()
}

impl Network {
    fn join(&mut self, from: usize, to: usize, room: Amount) {
        for (from, to, room) in [(from, to, room), (to, from, Amount::ZERO)] {
            self.out[from].push(self.edges.len());
            self.edges.push(Edge { to, room });
        }
    }

    /// Sends what it can along a shortest path that has room.
    fn augment(&mut self, source: usize, sink: usize) -> Option<Amount> {
        let mut reached_by: Vec<Option<usize>> = vec![None; self.out.len()];
        let mut frontier = VecDeque::from([source]);
        while reached_by[sink].is_none() {
            for edge in &self.out[frontier.pop_front()?] {
                let Edge { to, room } = self.edges[*edge];
                if room > Amount::ZERO && to != source && reached_by[to].is_none() {
                    reached_by[to] = Some(*edge);
                    frontier.push_back(to);
                }
            }
        }
        let path = Vec::from_iter(std::iter::successors(reached_by[sink], |edge| reached_by[self.edges[edge ^ 1].to]));
        let sent = path.iter().map(|edge| self.edges[*edge].room).min()?;
        for edge in path {
            self.edges[edge].room = self.edges[edge].room - sent;
            self.edges[edge ^ 1].room = self.edges[edge ^ 1].room + sent;
        }
        Some(sent)
    }
}
