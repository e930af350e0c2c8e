//! The forest of cohorts and queues, with the quota and usage of each, and the arithmetic of borrowing and lending.
//!
//! A member keeps to itself what its lending limit does not let go, and lends the rest to its parent.
//! Usage fills the kept part first, and only the excess counts in the parent.

use std::collections::BTreeMap;

use super::standings::Standings;
use super::units::{PoolId, Slot};
use crate::engine::policy::{Quota, ResourceGroup, Weight};
use crate::engine::units::{Amount, Book, CohortName, FlavorName, IdMap, QueueName, ResourceName, Resources, Tally};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Pool {
    #[strum(to_string = "cohort {0}")]
    Cohort(CohortName),
    #[strum(to_string = "ClusterQueue {0}")]
    Queue(QueueName),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub quota: Quota,
    /// The member's own quota and all that its children lend it.
    pub total: Amount,
    /// By book. For a cohort, only what its children take beyond what they keep to themselves.
    pub usage: [Amount; 2],
}

impl Cell {
    /// The part of the total that is never lent.
    pub fn kept(&self) -> Amount {
        self.quota.lending_limit.map_or(Amount::ZERO, |limit| (self.total - limit).or_zero())
    }

    pub fn used(&self, book: Book) -> Amount {
        self.usage[book as usize]
    }

    pub fn used_in_parent(&self, book: Book) -> Amount {
        (self.used(book) - self.kept()).or_zero()
    }
}

static UNTOUCHED: Cell = Cell {
    quota: Quota { nominal: Amount::ZERO, borrowing_limit: None, lending_limit: None },
    total: Amount::ZERO,
    usage: [Amount::ZERO; 2],
};

/// How far up the tree a request reaches for its quota.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// The height of the lowest subtree whose own quota covers it: zero without borrowing.
    pub height: u32,
    /// Whether that subtree is smaller than the whole tree, so that it may have lent what it lacks.
    pub may_reclaim: bool,
}

#[derive(Debug)]
pub struct Member {
    pub name: Pool,
    named_parent: Option<PoolId>,
    /// The named parent, unless following it leads into a cycle.
    pub parent: Option<PoolId>,
    cycle: Option<CohortName>,
    children: Vec<PoolId>,
    pub height: u32,
    pub cells: BTreeMap<Slot, Cell>,
    pub weight: Weight,
    /// For a cohort, what the shares of its children are parts of, by `kind`.
    pub lendable: Tally<Slot>,
}

#[derive(Debug, Default)]
pub struct QuotaTree {
    members: Vec<Member>,
    queues: IdMap<QueueName, PoolId>,
    cohorts: IdMap<CohortName, PoolId>,
    slots: IdMap<(FlavorName, ResourceName), Slot>,
    /// By slot.
    names: Vec<(FlavorName, ResourceName)>,
    kinds: Vec<Slot>,
    pub standings: Standings,
}

impl QuotaTree {
    pub fn queue(&mut self, name: &QueueName) -> PoolId {
        *self.queues.entry(name.clone()).or_insert_with(|| push(&mut self.members, Pool::Queue(name.clone())))
    }

    pub fn find_queue(&self, name: &QueueName) -> Option<PoolId> {
        self.queues.get(name).copied()
    }

    pub fn cohort(&mut self, name: &CohortName) -> PoolId {
        *self.cohorts.entry(name.clone()).or_insert_with(|| push(&mut self.members, Pool::Cohort(name.clone())))
    }

    pub fn slot(&mut self, flavor: &FlavorName, resource: &ResourceName) -> Slot {
        *self.slots.entry((flavor.clone(), resource.clone())).or_insert_with(|| {
            self.kinds.push(Slot(self.names.iter().take_while(|(_, other)| other != resource).count()));
            self.names.push((flavor.clone(), resource.clone()));
            Slot(self.names.len() - 1)
        })
    }

    pub fn find_slot(&self, flavor: &FlavorName, resource: &ResourceName) -> Option<Slot> {
        self.slots.get(&(flavor.clone(), resource.clone())).copied()
    }

    pub fn flavor(&self, slot: Slot) -> &FlavorName {
        &self.names[slot.0].0
    }

    pub fn resource(&self, slot: Slot) -> &ResourceName {
        &self.names[slot.0].1
    }

    /// The first slot of the same resource, which stands for all its flavors.
    pub(super) fn kind(&self, slot: Slot) -> Slot {
        self.kinds[slot.0]
    }

    pub fn find_cohort(&self, name: &CohortName) -> Option<PoolId> {
        self.cohorts.get(name).copied()
    }

    pub fn cohort_name(&self, id: PoolId) -> Option<&CohortName> {
        if let Pool::Cohort(name) = &self.members[id.0].name { Some(name) } else { None }
    }

    /// Replaces a member's parent and quota. Sums are wrong from here until `relink`.
    pub fn configure(&mut self, id: PoolId, parent: Option<&CohortName>, groups: &[ResourceGroup], weight: Weight) {
        self.members[id.0].weight = weight;
        self.members[id.0].named_parent = parent.map(|name| self.cohort(name));
        self.members[id.0].cells.values_mut().for_each(|cell| cell.quota = Quota::default());
        for group in groups {
            for (flavor, quotas) in &group.flavors {
                for (resource, quota) in group.resources.iter().zip(quotas) {
                    let slot = self.slot(flavor, resource);
                    self.cell_mut(id, slot).quota = *quota;
                }
            }
        }
    }

    /// Works out links, totals and the cohorts' usage afresh. A member that leads into a cycle stands alone.
    pub fn relink(&mut self) {
        let ids = (0..self.members.len()).map(PoolId);
        self.standings.reset(ids.clone());
        for id in ids.clone() {
            let cycle = self.find_cycle(id);
            let member = &mut self.members[id.0];
            member.parent = member.named_parent.filter(|_| cycle.is_none());
            member.cycle = cycle;
            member.children.clear();
            member.height = 0;
            for cell in member.cells.values_mut() {
                cell.total = cell.quota.nominal;
                if let Pool::Cohort(_) = member.name {
                    cell.usage = Default::default();
                }
            }
        }
        let mut links: Vec<(PoolId, PoolId)> = ids.filter_map(|id| Some((id, self.parent(id)?))).collect();
        links.sort_by_cached_key(|(child, _)| std::cmp::Reverse(self.ancestors(*child).count()));
        for (child, parent) in links {
            self.members[parent.0].children.push(child);
            self.members[parent.0].height = self.members[parent.0].height.max(self.members[child.0].height + 1);
            for (slot, below) in self.members[child.0].cells.clone() {
                let cell = self.cell_mut(parent, slot);
                cell.total = cell.total + below.total - below.kept();
                cell.usage = Book::BOTH.map(|book| cell.used(book) + below.used_in_parent(book));
            }
        }
    }

    /// To follow `relink`. Quota in a flavor that does not exist is lent to nobody, and must not dilute shares.
    pub fn count_lendable(&mut self, exists: impl Fn(&FlavorName) -> bool) {
        for id in self.cohorts.values() {
            let slots = self.member(self.root(*id)).cells.keys().filter(|slot| exists(&self.names[slot.0].0));
            self.members[id.0].lendable = slots.map(|slot| (self.kind(*slot), self.capacity(*id, *slot))).collect();
        }
    }

    /// A walk with more steps than there are cohorts is inside a cycle, which goes by its first name.
    fn find_cycle(&self, id: PoolId) -> Option<CohortName> {
        let walk = std::iter::successors(Some(id), |id| self.members[id.0].named_parent);
        let lap = walk.skip(self.cohorts.len() + 1).take(self.cohorts.len());
        lap.filter_map(|id| self.cohort_name(id)).min().cloned()
    }

    pub fn cycle(&self, id: PoolId) -> Option<&CohortName> {
        self.members[id.0].cycle.as_ref()
    }

    pub fn parent(&self, id: PoolId) -> Option<PoolId> {
        self.members[id.0].parent
    }

    /// From itself upwards by the latest edits, which need no `relink`. A cycle is left after a bounded number of steps.
    pub fn named_path(&self, id: PoolId) -> impl Iterator<Item = PoolId> {
        std::iter::successors(Some(id), |id| self.members[id.0].named_parent).take(self.cohorts.len() + 1)
    }

    /// From itself up to the root.
    pub fn path(&self, id: PoolId) -> impl Iterator<Item = PoolId> {
        std::iter::successors(Some(id), |id| self.parent(*id))
    }

    /// From the parent up to the root.
    pub fn ancestors(&self, id: PoolId) -> impl Iterator<Item = PoolId> {
        std::iter::successors(self.parent(id), |id| self.parent(*id))
    }

    pub fn root(&self, id: PoolId) -> PoolId {
        self.ancestors(id).last().unwrap_or(id)
    }

    /// The child of `cohort` that a queue is, or is under.
    pub fn side(&self, queue: PoolId, cohort: PoolId) -> PoolId {
        self.ancestors(queue).take_while(|id| *id != cohort).last().unwrap_or(queue)
    }

    pub fn height(&self, id: PoolId) -> u32 {
        self.members[id.0].height
    }

    /// Lets `play` use the quota of these children of `root` as if none were taken, and then puts the usage back.
    pub fn while_empty<T>(&mut self, root: PoolId, sides: &[PoolId], play: impl FnOnce(&mut Self) -> T) -> T {
        let (mut open, mut saved) = ([&[root], sides].concat(), Vec::new());
        while let Some(id) = open.pop() {
            let member = &mut self.members[id.0];
            open.extend(member.children.iter().take_while(|_| id != root));
            saved.extend(member.cells.iter_mut().map(|(slot, cell)| (id, *slot, std::mem::take(&mut cell.usage))));
        }
        let result = play(self);
        saved.into_iter().for_each(|(id, slot, usage)| self.cell_mut(id, slot).usage = usage);
        result
    }

    pub fn children(&self, id: PoolId) -> &[PoolId] {
        &self.members[id.0].children
    }

    /// All queues of the tree that this is in.
    pub fn queues_near(&self, id: PoolId) -> Vec<PoolId> {
        self.queues_under(self.root(id), |_| true)
    }

    /// The queues at or below `top`, going only through the members that `enter` accepts.
    pub fn queues_under(&self, top: PoolId, enter: impl Fn(PoolId) -> bool) -> Vec<PoolId> {
        let (mut open, mut queues) = (vec![top], Vec::new());
        while let Some(id) = open.pop() {
            match &self.members[id.0] {
                _ if !enter(id) => {}
                Member { name: Pool::Queue(_), .. } => queues.push(id),
                cohort => open.extend(&cohort.children),
            }
        }
        queues
    }

    pub fn member(&self, id: PoolId) -> &Member {
        &self.members[id.0]
    }

    pub fn cell_mut(&mut self, id: PoolId, slot: Slot) -> &mut Cell {
        self.members[id.0].cells.entry(slot).or_default()
    }
}

/// Borrowing and lending.
impl QuotaTree {
    pub fn cell(&self, id: PoolId, slot: Slot) -> &Cell {
        self.member(id).cells.get(&slot).unwrap_or(&UNTOUCHED)
    }

    /// Adds usage to a queue, or with a negative amount takes it away.
    pub fn charge(&mut self, book: Book, queue: PoolId, slot: Slot, mut amount: Amount) {
        let mut next = Some(queue);
        while let Some(id) = next.filter(|_| amount != Amount::ZERO) {
            self.standings.outdate(id);
            let cell = self.cell_mut(id, slot);
            let before = cell.used_in_parent(book);
            cell.usage[book as usize] = cell.used(book) + amount;
            amount = cell.used_in_parent(book) - before;
            next = self.parent(id);
        }
    }

    /// Adds to a queue's nominal quota, with the sums above it. What shares are measured against stays.
    pub fn endow(&mut self, queue: PoolId, slot: Slot, amount: Amount) {
        let quota = &mut self.cell_mut(queue, slot).quota;
        quota.nominal = quota.nominal + amount;
        let (mut total, mut usage) = (amount, [Amount::ZERO; 2]);
        for id in Vec::from_iter(self.path(queue)) {
            self.standings.outdate(id);
            let cell = self.cell_mut(id, slot);
            let before = *cell;
            (cell.total, cell.usage) =
                (cell.total + total, Book::BOTH.map(|book| cell.used(book) + usage[book as usize]));
            total = total - (cell.kept() - before.kept());
            usage = Book::BOTH.map(|book| cell.used_in_parent(book) - before.used_in_parent(book));
        }
    }

    pub fn quota(&self, id: PoolId, slot: Slot) -> Quota {
        self.cell(id, slot).quota
    }

    /// What a queue can take without evicting anything, borrowing included.
    pub fn available(&self, book: Book, queue: PoolId, slot: Slot) -> Amount {
        self.balance(book, queue, slot).or_zero()
    }

    /// The same, but negative where the queue is in debt.
    pub fn balance(&self, book: Book, queue: PoolId, slot: Slot) -> Amount {
        self.room(queue, slot, &|cell| cell.used(book))
    }

    /// The most that a queue could use if nothing else ran.
    pub fn capacity(&self, queue: PoolId, slot: Slot) -> Amount {
        self.room(queue, slot, &|_| Amount::ZERO)
    }

    /// Negative where a lowered quota left the member in debt.
    fn room(&self, id: PoolId, slot: Slot, used: &impl Fn(&Cell) -> Amount) -> Amount {
        let cell = self.cell(id, slot);
        let unused = cell.total - used(cell);
        let Some(parent) = self.parent(id) else { return unused };
        let reachable = (cell.kept() - used(cell)).or_zero() + self.room(parent, slot, used);
        cell.quota.borrowing_limit.map_or(reachable, |limit| reachable.min(unused + limit))
    }

    /// What is left of the member's own total once draining work is gone. Negative while it borrows.
    pub fn unused(&self, id: PoolId, slot: Slot) -> Amount {
        let cell = self.cell(id, slot);
        cell.total - cell.used(Book::Settled)
    }

    /// The part of a further `amount` that would count in the member's parent.
    pub fn overflow(&self, id: PoolId, slot: Slot, amount: Amount) -> Amount {
        let cell = self.cell(id, slot);
        (amount - (cell.kept() - cell.used(Book::Settled)).or_zero()).or_zero()
    }

    /// What a change in a queue's usage comes to in a member at or above it.
    pub fn passed_up(&self, queue: PoolId, top: PoolId, slot: Slot, change: Amount) -> Amount {
        self.path(queue).take_while(|id| *id != top).fold(change, |change, id| {
            let cell = self.cell(id, slot);
            (cell.used(Book::Settled) + change - cell.kept()).or_zero() - cell.used_in_parent(Book::Settled)
        })
    }

    pub fn reach(&self, queue: PoolId, slot: Slot, mut amount: Amount) -> Reach {
        let mut id = queue;
        loop {
            let height = self.member(id).height;
            match self.parent(id) {
                None => return Reach { height, may_reclaim: false },
                Some(_) if amount <= self.unused(id, slot) => return Reach { height, may_reclaim: true },
                Some(parent) => (amount, id) = (self.overflow(id, slot, amount), parent),
            }
        }
    }

    pub fn borrows_anything(&self, id: PoolId) -> bool {
        self.member(id).cells.values().any(|cell| cell.used(Book::Settled) > cell.total)
    }

    /// Adds up the flavors of each resource.
    pub fn by_resource(&self, amounts: impl Iterator<Item = (Slot, Amount)>) -> Resources {
        amounts.map(|(slot, amount)| (self.resource(slot).clone(), amount)).collect()
    }

    /// The most of each resource that a queue could use if nothing else ran.
    pub fn capacities(&self, queue: PoolId) -> Resources {
        self.by_resource(self.member(queue).cells.keys().map(|slot| (*slot, self.capacity(queue, *slot))))
    }

    /// The largest part that some usage is of any total of its whole tree.
    pub fn dominant_part(&self, queue: PoolId, usage: &Tally<Slot>) -> f64 {
        let root = self.root(queue);
        usage.iter().map(|(slot, amount)| permille(amount, self.cell(root, *slot).total)).fold(0.0, f64::max) / 1000.0
    }
}

/// Whole amounts are divided in units, where a float has a count of bytes exactly, so that equal ratios tie.
pub fn permille(part: Amount, whole: Amount) -> f64 {
    let (part, whole) = (part.millis(), whole.millis());
    let (part, whole) = match (i64::try_from(part), i64::try_from(whole)) {
        // Wider division takes ten times as long.
        (Ok(part), Ok(whole)) if part % 1000 == 0 && whole % 1000 == 0 => ((part / 1000) as f64, (whole / 1000) as f64),
        _ if part % 1000 == 0 && whole % 1000 == 0 => ((part / 1000) as f64, (whole / 1000) as f64),
        _ => (part as f64, whole as f64),
    };
    if whole > 0.0 { part * 1000.0 / whole } else { 0.0 }
}

fn push(members: &mut Vec<Member>, name: Pool) -> PoolId {
    let (named_parent, parent, cycle, children, height, cells, weight, lendable) = Default::default();
    members.push(Member { name, named_parent, parent, cycle, children, height, cells, weight, lendable });
    PoolId(members.len() - 1)
}
