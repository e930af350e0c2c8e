//! How many pods of each set of a gang every domain has room for, kept up to date while pods are tried on nodes.
//!
//! A domain's room is the sum over its children, rounded down to whole slices. For one set by itself that is exact.

use std::sync::Arc;

use super::effort::Effort;
use super::layout::{Class, Layout, ROOT, summable};
use super::node::PodsOnNode;
use super::nodes::Nodes;
use super::occupant::Occupant;
use super::unplaced::Unplaced;
use crate::engine::units::{Amount, Book, IdMap, ResourceName};

/// Thousandths beyond this count as this much room, and as a need that no node meets. It is four petabytes.
const MOST: i128 = 1 << 62;

/// What one pod does to a node, as far as the gang is concerned.
#[derive(Default, PartialEq)]
pub struct Effect {
    /// By resource.
    pub amounts: Vec<i64>,
    /// The sets that cannot share the node with it.
    clashes: Vec<usize>,
}

pub struct Set {
    pub occupant: Arc<Occupant>,
    pub effect: Arc<Effect>,
    pub class: Arc<Class>,
    /// By depth, what the number of its pods in a domain must be a multiple of.
    units: Vec<u64>,
    /// The place of its class's device among the resources.
    device: Option<usize>,
    /// By domain, the sum of its children's room, and what is left of its class's `whole`.
    sums: Vec<[u64; 2]>,
    /// By node, how many pods there keep it off.
    clashes: IdMap<usize, i64>,
}

impl Set {
    pub fn layout(&self) -> &Layout {
        &self.class.layout
    }

    pub fn unit(&self, domain: usize) -> u64 {
        self.units[self.layout().domains[domain].depth]
    }

    pub fn room(&self, domain: usize) -> u64 {
        round(self.sums[domain][0], self.unit(domain))
    }

    /// Whether nothing that runs there takes its devices, or without those any room from it.
    pub fn is_whole(&self, domain: usize) -> bool {
        self.sums[domain][1] == self.class.whole[domain]
    }

    /// The lowest is the fullest, and is filled first.
    pub fn emptiness(&self, domain: usize) -> (bool, u64, u64, u64, usize) {
        let parent = self.layout().domains[domain].parent;
        (self.is_whole(domain), self.room(domain), self.sums[domain][1], self.sums[parent][1], domain)
    }

    pub fn room_on(&self, node: usize) -> u64 {
        self.layout().leaf(node).map_or(0, |leaf| self.sums[leaf][0])
    }

    /// The room of the best of these domains if nothing else ran.
    pub fn room_when_empty(&self, domains: impl Iterator<Item = usize>) -> u64 {
        let sums = self.add_up(|leaf, _| [self.class.most[leaf], 0]);
        domains.map(|domain| round(sums[domain][0], self.unit(domain))).max().unwrap_or(0)
    }

    fn add_up(&self, of_leaf: impl Fn(usize, usize) -> [u64; 2]) -> Vec<[u64; 2]> {
        let domains = &self.layout().domains;
        let mut sums = vec![[0; 2]; domains.len()];
        for (at, domain) in domains.iter().enumerate().skip(1).rev() {
            if domain.children.is_empty() {
                sums[at] = of_leaf(at, domain.node);
            }
            let ([room, plain], above) = (sums[at], &mut sums[domain.parent]);
            *above = [above[0] + round(room, self.units[domain.depth]), above[1] + plain];
        }
        sums
    }

    fn of_leaf(&self, free: &[i64], leaf: usize, node: usize) -> [u64; 2] {
        let (fit, device) = (self.fit(free, leaf, node), self.device.filter(|_| self.class.most[leaf] > 0));
        [fit, device.map_or(fit, |at| summable(free[node * self.effect.amounts.len() + at].into()))]
    }

    fn fit(&self, free: &[i64], leaf: usize, node: usize) -> u64 {
        let mut fit = self.class.most[leaf];
        if !self.clashes.is_empty() && self.clashes.get(&node).is_some_and(|pods| *pods > 0) {
            return 0;
        }
        let amounts = &self.effect.amounts;
        for (need, free) in amounts.iter().zip(&free[node * amounts.len()..]).filter(|(need, _)| **need > 0) {
            // Most resources do not bind, and to divide is slow.
            if need.saturating_mul(fit.cast_signed()) > *free {
                fit = if free < need { return 0 } else { (free / need).cast_unsigned() };
            }
        }
        fit
    }

    fn refresh(&mut self, free: &[i64], node: usize) {
        let Some(mut at) = self.layout().leaf(node) else { return };
        let mut new = self.of_leaf(free, at, node);
        while new != self.sums[at] {
            let (old, unit) = (std::mem::replace(&mut self.sums[at], new), self.unit(at));
            if at == ROOT {
                break;
            }
            at = self.layout().domains[at].parent;
            new = [self.sums[at][0] + round(new[0], unit) - round(old[0], unit), self.sums[at][1] + new[1] - old[1]];
        }
    }
}

fn round(pods: u64, unit: u64) -> u64 {
    if unit == 1 { pods } else { pods - pods % unit }
}

pub struct Rooms {
    pub resources: Vec<ResourceName>,
    /// By node, and then by resource.
    free: Vec<i64>,
    pub sets: Vec<Set>,
    pub effort: Effort,
}

impl Rooms {
    /// What is free in all of `books`, beside some pods that are not booked. Unless it `may_grow`, no pod that is there
    /// already is ever taken off.
    pub fn new(nodes: &Nodes, books: &[Book], sets: &[Unplaced], beside: &[PodsOnNode], may_grow: bool) -> Self {
        let named = sets.iter().flat_map(|set| set.occupant.requests.iter()).map(|(name, _)| name.clone());
        let mut resources = Vec::from_iter(named);
        resources.sort();
        resources.dedup();
        let (mut free, [first, last]) =
            (vec![0; nodes.nodes.len() * resources.len()], [books[0], books[books.len() - 1]]);
        for (at, resource) in resources.iter().enumerate() {
            for (row, amounts) in free.chunks_exact_mut(resources.len()).zip(nodes.column(resource)) {
                row[at] = amounts[first as usize].min(amounts[last as usize]).millis().clamp(-MOST, MOST) as i64;
            }
        }

        let set = |set: &Unplaced| {
            let class = nodes.class(set);
            let slices = || set.site.iter().flat_map(|site| site.slices);
            let unit =
                |depth| slices().find(|it| class.layout.depth_of(Some(&it.level)) >= depth).map_or(1, |it| it.size);
            let units = (0..=class.layout.leaf_depth()).map(|depth| unit(depth).into()).collect();
            let (occupant, effect) = (set.occupant.clone(), Arc::default());
            let device = resources.iter().position(|name| Some(name) == class.device.as_ref());
            Set { occupant, effect, class, units, device, sums: Vec::new(), clashes: IdMap::default() }
        };
        let mut rooms = Self { sets: sets.iter().map(set).collect(), resources, free, effort: nodes.effort.clone() };
        rooms.effort.add(nodes.count() * sets.len());
        for (at, Unplaced { occupant, .. }) in sets.iter().enumerate() {
            rooms.sets[at].effect = rooms.effect(occupant).into();
            let set = &mut rooms.sets[at];
            set.sums = set.add_up(|leaf, node| set.of_leaf(&rooms.free, leaf, node));
            for node in nodes.might_clash_with(occupant) {
                let matters = may_grow || set.room_on(node) > 0;
                if let Some(pods @ 1..) = matters.then(|| nodes.get(node).clashes(books, &set.occupant)) {
                    set.clashes.insert(node, pods);
                    set.refresh(&rooms.free, node);
                }
            }
        }
        beside.iter().for_each(|pods| rooms.occupy(pods.node, &rooms.effect(&pods.occupant), pods.count.into()));
        rooms
    }

    pub fn effect(&self, pod: &Occupant) -> Effect {
        let narrow = |need: Amount| if need.millis() > MOST { i64::MAX } else { need.millis() as i64 };
        let clashes = (0..self.sets.len()).filter(|set| self.sets[*set].occupant.clashes_with(pod)).collect();
        Effect { amounts: self.resources.iter().map(|name| narrow(pod.requests.get(name))).collect(), clashes }
    }

    /// Puts so many pods on a node, or with a negative count takes them off.
    pub fn occupy(&mut self, node: usize, effect: &Effect, count: i64) {
        for (free, amount) in self.free[node * effect.amounts.len()..].iter_mut().zip(&effect.amounts) {
            *free = free.wrapping_sub(amount.wrapping_mul(count));
        }
        effect.clashes.iter().for_each(|set| *self.sets[*set].clashes.entry(node).or_default() += count);
        self.sets.iter_mut().for_each(|set| set.refresh(&self.free, node));
    }

    pub fn free_on(&self, node: usize) -> &[i64] {
        &self.free[node * self.resources.len()..][..self.resources.len()]
    }

    /// For each resource, what so many pods of each set need, and what is free on the nodes that pass a test.
    pub fn totals(&self, counts: &[u64], counts_in: impl Fn(usize) -> bool) -> Vec<[i128; 2]> {
        let mut totals = vec![[0; 2]; self.resources.len()];
        for (set, count) in self.sets.iter().zip(counts) {
            totals
                .iter_mut()
                .zip(&set.effect.amounts)
                .for_each(|(it, need)| it[0] += i128::from(*need) * i128::from(*count));
        }
        for node in (0..self.free.len() / self.resources.len().max(1)).filter(|node| counts_in(*node)) {
            totals.iter_mut().zip(self.free_on(node)).for_each(|(it, free)| it[1] += i128::from(*free.max(&0)));
        }
        totals
    }

    /// Whether some set could use a node if nothing else ran there.
    pub fn could_use(&self, node: usize) -> bool {
        self.sets.iter().any(|set| set.layout().leaf(node).is_some_and(|leaf| set.class.most[leaf] > 0))
    }

    pub fn has_room_on(&self, node: usize) -> bool {
        self.sets.iter().any(|set| set.room_on(node) > 0)
    }

    /// Whether it makes no difference to any set which of two nodes is used.
    pub fn are_alike(&self, a: usize, b: usize) -> bool {
        let seen =
            |set: &Set, node| (set.room_on(node), set.layout().leaf(node).map(|it| set.layout().domains[it].parent));
        self.free_on(a) == self.free_on(b) && self.sets.iter().all(|set| seen(set, a) == seen(set, b))
    }
}
