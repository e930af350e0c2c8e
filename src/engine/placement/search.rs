//! Finds nodes for all pods of a gang, with or without a topology.
//!
//! One set needs only counting. Of several, the scarcest goes first. A first pass fills domains as it likes best, and
//! takes back only its choice among them. If that fails, a second takes back any pod, which is exact on small cases.
//! Packing is NP-hard, so both are bounded in steps.

use std::cmp::Reverse;
use std::ops::Range;

use super::layout::ROOT;
use super::node::PodsOnNode;
use super::rooms::Rooms;
use super::unplaced::Unplaced;

/// How many looks at a domain each pass may take beyond those of its first try.
pub const STEPS: usize = 200_000;

/// The same for a question that is asked many times over.
pub const FEW_STEPS: usize = 5_000;

/// The second pass recurses for each node that it has used.
const DEEPEST: usize = 96;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// The scheduler will choose, so any nodes do.
    Any,
    /// In as few domains as possible.
    Together,
    /// In the fullest domains, so that others stay whole.
    Packed,
}

pub struct Goal {
    pod_set: usize,
    count: u32,
    /// In whole slices.
    pub left: u64,
    pub depth: usize,
    pub is_required: bool,
    order: Order,
    /// The first set of its group.
    pub group: usize,
    pub anchor: Option<usize>,
    chosen: Option<usize>,
}

pub struct Search {
    pub rooms: Rooms,
    pub goals: Vec<Goal>,
    /// Set, node and count.
    placed: Vec<(usize, usize, u64)>,
    steps: usize,
    /// By all searches so far.
    pub spent: usize,
    /// Whether the last `solve` failed for lack of steps.
    pub gave_up: bool,
}

type Then<'a> = &'a mut dyn FnMut(&mut Search) -> bool;

impl Drop for Search {
    fn drop(&mut self) {
        self.rooms.effort.add(self.spent);
    }
}

impl Search {
    pub fn new(rooms: Rooms, sets: &[Unplaced]) -> Self {
        let goal = |(at, set): (usize, &Unplaced)| {
            let level = set.site.and_then(|site| site.level);
            let is_partner =
                |other: &Unplaced| set.site.zip(other.site).is_some_and(|(own, other)| own.is_with(&other));
            Goal {
                pod_set: set.pod_set,
                count: set.count,
                left: u64::from(set.count).next_multiple_of(set.unit().into()),
                depth: rooms.sets[at].layout().depth_of(level),
                is_required: set.site.is_some_and(|site| site.is_required),
                order: set.site.map_or(Order::Any, |_| level.map_or(Order::Packed, |_| Order::Together)),
                group: sets.iter().position(is_partner).unwrap_or(at),
                anchor: set.site.and_then(|site| site.anchor),
                chosen: None,
            }
        };
        let goals = sets.iter().enumerate().map(goal).collect();
        Self { rooms, goals, placed: Vec::new(), steps: 0, spent: 0, gave_up: false }
    }

    /// Places all that are left, or names the set that is most to blame.
    pub fn solve(&mut self, steps: usize) -> Result<(), usize> {
        self.gave_up = false;
        let mut order = Vec::from_iter((0..self.goals.len()).filter(|set| self.goals[*set].left > 0));
        order.iter().try_for_each(|set| if self.could_fit(*set) { Ok(()) } else { Err(*set) })?;
        order.sort_by_key(|set| (self.rooms.sets[*set].room(ROOT), Reverse(self.goals[*set].left)));

        let domains: usize = self.rooms.sets.iter().map(|set| set.layout().domains.len()).sum();
        self.steps = steps + domains * (order.len() + 2);
        if self.place_sets(&order, false) {
            return Ok(());
        }
        let counts = Vec::from_iter(self.goals.iter().map(|goal| goal.left));
        let totals = || self.rooms.totals(&counts, |node| self.rooms.has_room_on(node));
        // To add up takes a look at every node.
        let may_fit = domains > steps || totals().iter().all(|[need, free]| need <= free);
        (self.steps, self.gave_up) = (steps, false);
        if may_fit && self.place_sets(&order, true) { Ok(()) } else { Err(order.into_iter().max().unwrap_or(0)) }
    }

    /// Places as many of each set as there is room for, in whole slices.
    pub fn take_what_fits(&mut self) {
        for set in 0..self.goals.len() {
            if let Some((room, domain)) = self.best(set) {
                self.pour(set, domain, room.min(self.goals[set].left));
            }
        }
    }

    /// The domains of which it must find one.
    pub fn widest(&self, set: usize) -> Range<usize> {
        self.domains(set, if self.goals[set].is_required { self.goals[set].depth } else { 0 })
    }

    /// The most room that it has by itself, and where.
    pub fn best(&self, set: usize) -> Option<(u64, usize)> {
        self.widest(set).rev().map(|domain| (self.rooms.sets[set].room(domain), domain)).max_by_key(|(room, _)| *room)
    }

    pub fn could_fit(&self, set: usize) -> bool {
        self.goals[set].left == 0 || self.widest(set).any(|it| self.rooms.sets[set].room(it) >= self.goals[set].left)
    }

    fn partners(&self, set: usize) -> impl Iterator<Item = usize> {
        (0..self.goals.len()).filter(move |other| self.goals[*other].group == self.goals[set].group)
    }

    fn domains(&self, set: usize, depth: usize) -> Range<usize> {
        let layout = self.rooms.sets[set].layout();
        let chosen = self.partners(set).find_map(|other| self.goals[other].chosen);
        let anchor = self.partners(set).find_map(|other| self.goals[other].anchor);
        chosen.or(anchor.map(|it| layout.ancestor(it, depth))).map_or(layout.at_depth(depth), |only| only..only + 1)
    }

    fn spend(&mut self, steps: usize) -> bool {
        (self.steps, self.spent) = (self.steps.saturating_sub(steps), self.spent + steps);
        self.gave_up |= self.steps == 0;
        self.steps > 0
    }

    fn place_sets(&mut self, order: &[usize], is_exact: bool) -> bool {
        let Some((&set, later)) = order.split_first() else { return true };
        let looks = later.iter().map(|other| self.widest(*other).len()).sum();
        if !self.spend(looks) || !later.iter().all(|other| self.could_fit(*other)) {
            return false;
        }
        let Goal { left, depth, is_required, .. } = self.goals[set];
        let has_choice = !is_required && self.partners(set).all(|other| self.goals[other].chosen.is_none());
        for depth in (if has_choice { 0 } else { depth }..=depth).rev() {
            let (all, partners) = (self.domains(set, depth), Vec::from_iter(self.partners(set)));
            self.spend(all.len());
            let suits = |at: &usize| partners.iter().all(|it| self.rooms.sets[*it].room(*at) >= self.goals[*it].left);
            let mut domains = Vec::from_iter(all.filter(suits).map(|at| self.rooms.sets[set].emptiness(at)));
            domains.sort_unstable();
            for (.., domain) in domains {
                let before = self.placed.len();
                self.goals[set].chosen = Some(domain);
                let is_done = if is_exact && !later.is_empty() {
                    self.fill(set, domain, left, &mut |search| search.place_sets(later, true))
                } else {
                    self.pour(set, domain, left);
                    self.place_sets(later, is_exact)
                };
                self.goals[set].chosen = None;
                if is_done {
                    return true;
                }
                self.take_back(before);
                if !self.spend(1) {
                    return false;
                }
            }
        }
        false
    }

    /// The children that have room, in the order in which so many pods would best go to them.
    fn children(&mut self, set: usize, domain: usize, count: u64) -> Vec<usize> {
        let all = self.rooms.sets[set].layout().domains[domain].children.clone();
        self.spend(all.len());
        let (own, order) = (&self.rooms.sets[set], self.goals[set].order);
        let mut children = Vec::from_iter(all.filter(|child| own.room(*child) > 0));
        let fullest = |children: &[usize], count: u64| {
            (0..children.len())
                .filter(|at| own.room(children[*at]) >= count)
                .min_by_key(|at| own.emptiness(children[*at]))
        };
        let (mut at, mut left) = (0, count);
        match (order, fullest(&children, count).filter(|_| order != Order::Any)) {
            (Order::Any, _) => return children,
            (Order::Together, Some(_)) => {}
            (Order::Together, None) => {
                children.sort_by_cached_key(|child| (Reverse(own.room(*child)), own.is_whole(*child)));
                while let Some(room) = children.get(at).map(|child| own.room(*child)).filter(|room| *room < left) {
                    (at, left) = (at + 1, left - room);
                }
            }
            (Order::Packed, only) => {
                let begun = children.iter().filter(|child| !own.is_whole(**child)).map(|child| own.room(*child));
                if only.is_none_or(|only| own.is_whole(children[only]) && begun.sum::<u64>() >= count) {
                    children.sort_by_cached_key(|child| own.emptiness(*child));
                    return children;
                }
            }
        }
        if let Some(last) = fullest(&children[at..], left) {
            children[at..=at + last].rotate_right(1);
        }
        children
    }

    /// Puts so many pods into a domain that has room for them.
    fn pour(&mut self, set: usize, domain: usize, mut count: u64) {
        if let Some(node) = self.node_of(set, domain) {
            return self.take(set, node, count);
        }
        for child in self.children(set, domain, count) {
            let here = self.rooms.sets[set].room(child).min(count);
            if here == 0 {
                break;
            }
            self.pour(set, child, here);
            count -= here;
        }
    }

    /// The same in every way there is, until `then` succeeds.
    fn fill(&mut self, set: usize, domain: usize, count: u64, then: Then) -> bool {
        let Some(node) = self.node_of(set, domain) else {
            let children = self.children(set, domain, count);
            let room = children.iter().map(|child| self.rooms.sets[set].room(*child)).sum();
            return self.spread(set, &children, count, room, then);
        };
        self.take(set, node, count);
        self.gave_up |= self.placed.len() > DEEPEST;
        // Its own room is counted in whole slices, and it may be in the middle of one.
        let mut others = (0..self.goals.len()).filter(|other| *other != set);
        let is_hopeful = others.all(|other| self.rooms.sets[other].room(ROOT) >= self.goals[other].left);
        is_hopeful && self.placed.len() <= DEEPEST && then(self) || {
            self.take_back(self.placed.len() - 1);
            false
        }
    }

    /// `room` is that of all these children together.
    fn spread(&mut self, set: usize, children: &[usize], count: u64, mut room: u64, then: Then) -> bool {
        if count == 0 {
            return then(self);
        }
        let mut tried: Vec<usize> = Vec::new();
        for (at, &child) in children.iter().enumerate() {
            if room < count || !self.spend(1 + tried.len() / 8) {
                break;
            }
            let (here, unit) = (self.rooms.sets[set].room(child), self.rooms.sets[set].unit(child));
            room -= here;
            if let Some(node) = self.node_of(set, child).filter(|node| !self.is_singled_out(*node)) {
                if tried.iter().any(|other| self.rooms.are_alike(*other, node)) {
                    continue;
                }
                tried.push(node);
            }
            let counts = (1..=here.min(count) / unit).rev().map(|slices| slices * unit);
            for some in counts.take_while(|some| count - some <= room) {
                let mut rest = |search: &mut Self| search.spread(set, &children[at + 1..], count - some, room, then);
                if !self.spend(self.goals.len()) {
                    return false;
                } else if self.fill(set, child, some, &mut rest) {
                    return true;
                }
            }
        }
        false
    }

    /// Whether some set is tied to this very node, so that no other is like it.
    fn is_singled_out(&self, node: usize) -> bool {
        let is_it = |set, domain: Option<usize>| domain.and_then(|it| self.node_of(set, it)) == Some(node);
        self.goals.iter().enumerate().any(|(set, goal)| is_it(set, goal.chosen) || is_it(set, goal.anchor))
    }

    fn node_of(&self, set: usize, domain: usize) -> Option<usize> {
        let layout = self.rooms.sets[set].layout();
        Some(&layout.domains[domain]).filter(|it| it.depth == layout.leaf_depth()).map(|leaf| leaf.node)
    }

    pub fn take(&mut self, set: usize, node: usize, count: u64) {
        if count > 0 {
            self.rooms.occupy(node, &self.rooms.sets[set].effect.clone(), count.cast_signed());
            self.goals[set].left -= count;
            self.placed.push((set, node, count));
        }
    }

    /// Keeps only so many of the first placements.
    pub fn take_back(&mut self, kept: usize) {
        for (set, node, count) in self.placed.split_off(kept) {
            self.rooms.occupy(node, &self.rooms.sets[set].effect.clone(), -count.cast_signed());
            self.goals[set].left += count;
        }
    }

    /// By set, and then in the order of ranks. A last slice that is not full gives back what it does not need.
    pub fn on_nodes(&self) -> Vec<PodsOnNode> {
        let (mut placed, mut left) = (self.placed.clone(), Vec::from_iter(self.goals.iter().map(|goal| goal.count)));
        placed.sort_by_key(|(set, node, _)| (*set, self.rooms.sets[*set].layout().leaf(*node)));
        let pods = placed.into_iter().map(|(set, node, count)| {
            let count = left[set].min(count.try_into().unwrap_or(u32::MAX));
            left[set] -= count;
            PodsOnNode {
                node,
                pod_set: self.goals[set].pod_set,
                count,
                occupant: self.rooms.sets[set].occupant.clone(),
            }
        });
        pods.filter(|pods| pods.count > 0).collect()
    }
}
