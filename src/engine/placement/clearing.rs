//! Finds the cheapest work whose going would leave room for a gang.
//!
//! It takes one domain at a time, thinks all work there gone, and puts back what it can, the dearest nodes first. That
//! takes time by the number of pods. A branch and bound then looks for better, and is exact on small cases.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ordered_float::OrderedFloat;

use super::layout::ROOT;
use super::node::PodsOnNode;
use super::nodes::Nodes;
use super::rooms::{Effect, Rooms};
use super::search::{STEPS, Search};
use super::unplaced::Unplaced;
use crate::engine::units::Book;

/// For the branch and bound over all domains, and for each test of a gang of several sets within it.
const MOST_BRANCHES: usize = 20_000;
const TEST_STEPS: usize = 2_000;

/// For all those tests together, in one `propose`.
const MOST_STEPS: usize = 10_000_000;

/// How much work on the cheapest nodes the branch and bound weighs beside the first choice, and how much in all.
const MOST_OTHERS: usize = 64;
const MOST_WEIGHED: usize = 256;

/// How many choices the caller may turn down, and how many after it has taken one.
const MOST_REFUSALS: usize = 64;
const MOST_LATE_REFUSALS: usize = 8;

/// What any victim costs, in parts of the gang's need. It makes fewer victims the better choice.
const EACH: f64 = 1e-6;

/// Work that could go. Of two that cost the same, the earlier goes first.
pub struct Obstruction {
    pub pods: Vec<PodsOnNode>,
    /// Without one, it costs what it has of the resource that the gang lacks most.
    pub cost: Option<f64>,
    /// The caller has the same rules for all of one kind.
    pub kind: usize,
}

struct Item {
    /// Node, pod and count, on the nodes that the gang could use.
    loads: Vec<(usize, Effect, i64)>,
    cost: f64,
    kind: usize,
}

/// Is given some work and where the gang would be without it. If that will do, it says which work goes after all.
type Accept<'a> = &'a mut dyn FnMut(&[usize], &[PodsOnNode]) -> Option<Vec<usize>>;

/// Some work in the order in which it is put back, a domain for the gang, and what is left gone at the end.
struct Choice {
    order: Vec<usize>,
    anchor: Option<usize>,
    gone: Vec<usize>,
}

pub struct Clearing {
    search: Search,
    items: Vec<Item>,
    is_gone: Vec<bool>,
    /// The set whose domains are gone through.
    lead: usize,
    /// The cost of the best choice that was accepted.
    bound: f64,
    branches: usize,
    refusals: usize,
    /// What the search will have spent when its steps are used up.
    last_step: usize,
    /// Whether some choices were left untried.
    pub gave_up: bool,
}

impl Clearing {
    pub fn new(nodes: &Nodes, sets: &[Unplaced], beside: &[PodsOnNode], all: &[Obstruction]) -> Self {
        let search = Search::new(Rooms::new(nodes, &[Book::Settled], sets, beside, true), sets);
        nodes.effort.add(all.len());
        let (rooms, counts) = (&search.rooms, Vec::from_iter(search.goals.iter().map(|goal| goal.left)));
        let totals = rooms.resources.iter().zip(rooms.totals(&counts, |node| rooms.could_use(node)));
        let scarcest = totals.filter(|(_, [need, _])| *need > 0).max_by_key(|(name, [need, free])| {
            (OrderedFloat(*need as f64 / *free as f64), name.as_str().contains('/'))
        });
        let item = |(at, it): (usize, &Obstruction)| {
            let part = scarcest.map_or(0.0, |(name, [need, _])| {
                let amounts = it.pods.iter().map(|pods| pods.occupant.requests.get(name) * pods.count);
                amounts.map(|amount| amount.millis() as f64).sum::<f64>() / need as f64
            });
            let loads = it.pods.iter().filter(|pods| rooms.could_use(pods.node));
            let loads = loads.map(|pods| (pods.node, rooms.effect(&pods.occupant), pods.count.into())).collect();
            let lateness = at as f64 / all.len() as f64 * EACH / 1e4;
            Item { loads, cost: it.cost.unwrap_or(part) + EACH + lateness, kind: it.kind }
        };
        let items = all.iter().enumerate().map(item).collect();
        let scarcity =
            |set: &usize| (search.could_fit(*set), !search.goals[*set].is_required, rooms.sets[*set].room(ROOT));
        let lead = (0..sets.len()).min_by_key(scarcity).unwrap_or(0);
        let (is_gone, bound) = (vec![false; all.len()], f64::INFINITY);
        Self { search, items, is_gone, lead, bound, branches: 0, refusals: 0, last_step: 0, gave_up: false }
    }

    /// Whether the gang would fit if so many of the first were gone.
    pub fn is_enough(&mut self, first: usize) -> bool {
        (0..self.items.len()).for_each(|item| self.set_gone(item, item < first));
        self.fits(STEPS)
    }

    /// Offers ever cheaper choices among so many of the first.
    pub fn propose(&mut self, first: usize, accept: Accept) {
        (0..self.items.len()).for_each(|item| self.set_gone(item, false));
        (self.branches, self.refusals, self.last_step) = (MOST_BRANCHES, MOST_REFUSALS, self.search.spent + MOST_STEPS);
        let own = self.search.goals[self.lead].anchor;
        let mut choices = Vec::new();
        for (anchor, items) in self.scopes(first) {
            self.search.goals[self.lead].anchor = anchor.or(own);
            for shares_cost in [true, false] {
                let choice = self.thin_out(&items, shares_cost);
                choices.extend(choice.map(|(order, gone)| Choice { order, anchor: anchor.or(own), gone }));
                if items.iter().all(|item| self.items[*item].loads.len() == 1) {
                    break;
                }
            }
        }
        choices.dedup_by(|a, b| (a.anchor, &a.gone) == (b.anchor, &b.gone));
        choices.sort_by_cached_key(|choice| OrderedFloat(self.cost(&choice.gone)));
        for choice in &choices {
            if self.cost(&choice.gone) < self.bound && self.refusals > 0 {
                self.with_gone(choice.anchor, &choice.gone, |clearing| clearing.offer(&choice.gone, accept));
            }
        }
        for Choice { order, anchor, gone } in &choices {
            let is_weighed = |(at, item): &(usize, &usize)| at + MOST_OTHERS >= order.len() || gone.contains(item);
            let some =
                (gone.len() <= MOST_WEIGHED && self.may_go_on()).then(|| order.iter().enumerate().filter(is_weighed));
            let some = Vec::from_iter(some.into_iter().flatten().map(|(_, item)| *item));
            self.gave_up |= some.len() < order.len();
            if !some.is_empty() {
                self.with_gone(*anchor, &some, |clearing| clearing.branch(&some, 0, 0.0, accept));
            }
        }
        self.search.goals[self.lead].anchor = own;
    }

    /// The work in each domain that the leading set could have, and all work if other sets may go elsewhere.
    fn scopes(&self, first: usize) -> BTreeMap<Option<usize>, Vec<usize>> {
        let (goals, layout) = (&self.search.goals, self.search.rooms.sets[self.lead].layout());
        let has_choice = goals[self.lead].is_required && goals[self.lead].anchor.is_none();
        let goes_anywhere = !has_choice || goals.iter().any(|goal| goal.group != goals[self.lead].group);
        let mut scopes: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
        for (at, item) in self.items[..first].iter().enumerate().filter(|(_, item)| !item.loads.is_empty()) {
            let leaves = item.loads.iter().filter_map(|(node, ..)| layout.leaf(*node)).filter(|_| has_choice);
            let domains = leaves.map(|leaf| Some(layout.ancestor(leaf, goals[self.lead].depth)));
            BTreeSet::from_iter(domains.chain(goes_anywhere.then_some(None)))
                .into_iter()
                .for_each(|scope| scopes.entry(scope).or_default().push(at));
        }
        scopes
    }

    /// Returns the order in which they were put back, and those that could not be. Work on several nodes costs each of
    /// them all or a share, and neither is always right.
    fn thin_out(&mut self, items: &[usize], shares_cost: bool) -> Option<(Vec<usize>, Vec<usize>)> {
        let mut by_node: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for item in items {
            let nodes = BTreeSet::from_iter(self.items[*item].loads.iter().map(|(node, ..)| *node));
            nodes.into_iter().for_each(|node| by_node.entry(node).or_default().push(*item));
        }
        let room = |clearing: &Self, node| clearing.search.rooms.sets[clearing.lead].room_on(node);
        let mut nodes = Vec::from_iter(by_node.into_iter().map(|(node, items)| (room(self, node), node, items)));
        self.with_gone(self.search.goals[self.lead].anchor, items, |clearing| {
            (clearing.has_steps() && clearing.fits(TEST_STEPS * 4)).then_some(())?;
            nodes.sort_by_cached_key(|(before, node, items)| {
                let cost = |it: &Item| it.cost / if shares_cost { it.loads.len() as f64 } else { 1.0 };
                let all: f64 = items.iter().map(|item| cost(&clearing.items[*item])).sum();
                Reverse(OrderedFloat(all / room(clearing, *node).saturating_sub(*before) as f64))
            });
            let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
            for (.., items) in &mut nodes {
                items.sort_by_key(|item| Reverse(OrderedFloat(clearing.items[*item].cost)));
                order.extend(items.iter().filter(|item| seen.insert(**item)));
            }
            // Most nodes can be put back, so ever more are tried at once.
            let (mut at, mut stride) = (0, 1);
            while at < nodes.len() && clearing.has_steps() {
                let some = nodes[at..].iter().take(stride).flat_map(|(.., items)| items.iter().copied());
                (at, stride) = match clearing.put_back(&Vec::from_iter(some)) {
                    true => (at + stride, stride * 2),
                    false if stride == 1 => (at + 1, 1),
                    false => (at, stride / 2),
                };
            }
            let mut gone = Vec::from_iter(items.iter().copied().filter(|item| clearing.is_gone[*item]));
            gone.sort_by_key(|item| Reverse(OrderedFloat(clearing.items[*item].cost)));
            gone.retain(|item| !(clearing.has_steps() && clearing.put_back(&[*item])));
            gone.sort_unstable();
            Some((order, gone))
        })
    }

    /// Does so if the gang fits beside them.
    fn put_back(&mut self, items: &[usize]) -> bool {
        let gone = Vec::from_iter(items.iter().copied().filter(|item| self.is_gone[*item]));
        gone.iter().for_each(|item| self.set_gone(*item, false));
        let fits = gone.is_empty() || self.fits(TEST_STEPS);
        gone.iter().for_each(|item| self.set_gone(*item, !fits));
        fits
    }

    /// All from `at` on are gone, and the gang fits.
    fn branch(&mut self, items: &[usize], at: usize, cost: f64, accept: Accept) {
        if cost > self.bound - EACH / 2.0 || !self.may_go_on() {
            return;
        }
        self.branches -= 1;
        let Some(&item) = items.get(at) else {
            let mut gone = Vec::from_iter(items.iter().copied().filter(|item| self.is_gone[*item]));
            gone.sort_unstable();
            if !gone.iter().any(|item| self.fits_beside(*item, |_| {})) {
                self.offer(&gone, accept);
            }
            return;
        };
        let own = &self.items[item];
        let is_harmless = own.loads.iter().all(|(node, ..)| !self.search.rooms.has_room_on(*node));
        // Of equal work, the first stays before the second does.
        let follows = at.checked_sub(1).map(|before| items[before]).is_some_and(|before| {
            let other = &self.items[before];
            self.is_gone[before] && (own.kind, &own.loads) == (other.kind, &other.loads) && other.cost - own.cost < EACH
        });
        if is_harmless || !follows {
            self.fits_beside(item, |clearing| clearing.branch(items, at + 1, cost, accept));
        }
        if !is_harmless {
            self.branch(items, at + 1, cost + self.items[item].cost, accept);
        }
    }

    fn fits_beside(&mut self, item: usize, then: impl FnOnce(&mut Self)) -> bool {
        self.set_gone(item, false);
        let fits = self.fits(TEST_STEPS);
        if fits {
            then(self);
        }
        self.set_gone(item, true);
        fits
    }

    fn offer(&mut self, gone: &[usize], accept: Accept) {
        let on_nodes = self.search.solve(STEPS).ok().map(|()| self.search.on_nodes());
        self.search.take_back(0);
        let taken = on_nodes.and_then(|on_nodes| accept(gone, &on_nodes));
        match taken.map(|taken| self.cost(&taken)).filter(|cost| *cost < self.bound) {
            Some(cost) => (self.bound, self.refusals) = (cost, MOST_LATE_REFUSALS),
            None => self.refusals -= 1,
        }
    }

    fn may_go_on(&mut self) -> bool {
        let may = self.branches > 0 && self.refusals > 0;
        self.gave_up |= !may;
        may && self.has_steps()
    }

    fn has_steps(&mut self) -> bool {
        self.gave_up |= self.search.spent >= self.last_step;
        self.search.spent < self.last_step
    }

    pub fn cost(&self, items: &[usize]) -> f64 {
        items.iter().map(|item| self.items[*item].cost).sum()
    }

    pub fn costs(&self) -> Vec<f64> {
        self.items.iter().map(|item| item.cost).collect()
    }

    fn fits(&mut self, steps: usize) -> bool {
        if self.search.goals.len() == 1 {
            return self.search.could_fit(0);
        }
        let fits = self.search.solve(steps).is_ok();
        self.search.take_back(0);
        self.gave_up |= !fits && self.search.gave_up;
        fits
    }

    fn with_gone<T>(&mut self, anchor: Option<usize>, items: &[usize], then: impl FnOnce(&mut Self) -> T) -> T {
        self.search.goals[self.lead].anchor = anchor;
        items.iter().for_each(|item| self.set_gone(*item, true));
        let result = then(self);
        items.iter().for_each(|item| self.set_gone(*item, false));
        result
    }

    fn set_gone(&mut self, item: usize, is_gone: bool) {
        if std::mem::replace(&mut self.is_gone[item], is_gone) != is_gone {
            for (node, effect, count) in &self.items[item].loads {
                self.search.rooms.occupy(*node, effect, if is_gone { -count } else { *count });
            }
        }
    }
}
