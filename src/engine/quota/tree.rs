//! The forest of cohorts and queues, with each node's quota and usage.

use std::collections::BTreeMap;

use super::Book;
use crate::engine::policy::{Quota, ResourceGroup, Weight};
use crate::engine::units::{Amount, CohortName, FlavorName, IdMap, QueueName, ResourceName, Resources};

/// A queue or a cohort. It stays valid for good, since work can outlive its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::engine) struct NodeId(usize);

/// One resource in one flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) struct Slot(usize);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cell {
    pub quota: Quota,
    /// The node's own quota and all that its children lend it.
    pub pool: Amount,
    /// By book. For a cohort, only what its children take beyond what they keep to themselves.
    pub usage: [Amount; 2],
}

impl Cell {
    /// The part of the pool that is never lent.
    pub fn kept(&self) -> Amount {
        self.quota.lending_limit.map_or(Amount::ZERO, |limit| (self.pool - limit).or_zero())
    }

    pub fn used(&self, book: Book) -> Amount {
        self.usage[book as usize]
    }

    pub fn used_in_parent(&self, book: Book) -> Amount {
        (self.used(book) - self.kept()).or_zero()
    }
}

#[derive(Debug, Default)]
pub(super) struct Node {
    /// `None` for a queue.
    cohort: Option<CohortName>,
    named_parent: Option<NodeId>,
    /// The named parent, unless following it leads into a cycle.
    pub parent: Option<NodeId>,
    cycle: Option<CohortName>,
    children: Vec<NodeId>,
    pub height: u32,
    pub cells: BTreeMap<Slot, Cell>,
    pub weight: Weight,
    /// For a cohort, what the shares of its children are parts of.
    pub lendable: Resources,
}

#[derive(Debug, Default)]
pub(in crate::engine) struct QuotaTree {
    nodes: Vec<Node>,
    queues: IdMap<QueueName, NodeId>,
    cohorts: IdMap<CohortName, NodeId>,
    slots: IdMap<(FlavorName, ResourceName), Slot>,
    /// By slot.
    names: Vec<(FlavorName, ResourceName)>,
}

impl QuotaTree {
    pub fn queue(&mut self, name: &QueueName) -> NodeId {
        *self.queues.entry(name.clone()).or_insert_with(|| push(&mut self.nodes, None))
    }

    pub fn find_queue(&self, name: &QueueName) -> Option<NodeId> {
        self.queues.get(name).copied()
    }

    pub fn cohort(&mut self, name: &CohortName) -> NodeId {
        *self.cohorts.entry(name.clone()).or_insert_with(|| push(&mut self.nodes, Some(name.clone())))
    }

    pub fn slot(&mut self, flavor: &FlavorName, resource: &ResourceName) -> Slot {
        *self.slots.entry((flavor.clone(), resource.clone())).or_insert_with(|| {
            self.names.push((flavor.clone(), resource.clone()));
            Slot(self.names.len() - 1)
        })
    }

    pub fn flavor(&self, slot: Slot) -> &FlavorName {
        &self.names[slot.0].0
    }

    pub fn resource(&self, slot: Slot) -> &ResourceName {
        &self.names[slot.0].1
    }

    pub fn find_cohort(&self, name: &CohortName) -> Option<NodeId> {
        self.cohorts.get(name).copied()
    }

    pub fn cohort_name(&self, id: NodeId) -> Option<&CohortName> {
        self.nodes[id.0].cohort.as_ref()
    }

    /// Replaces a node's parent and quota. Sums are wrong from here until `relink`.
    pub fn configure(&mut self, id: NodeId, parent: Option<&CohortName>, groups: &[ResourceGroup], weight: Weight) {
        self.nodes[id.0].weight = weight;
        self.nodes[id.0].named_parent = parent.map(|name| self.cohort(name));
        self.nodes[id.0].cells.values_mut().for_each(|cell| cell.quota = Quota::default());
        for group in groups {
            for (flavor, quotas) in &group.flavors {
                for (resource, quota) in group.resources.iter().zip(quotas) {
                    let slot = self.slot(flavor, resource);
                    self.cell_mut(id, slot).quota = *quota;
                }
            }
        }
    }

    /// Works out links, pools and the cohorts' usage afresh. A node that leads into a cycle stands alone.
    pub fn relink(&mut self) {
        let ids = (0..self.nodes.len()).map(NodeId);
        for id in ids.clone() {
            let cycle = self.find_cycle(id);
            let node = &mut self.nodes[id.0];
            node.parent = node.named_parent.filter(|_| cycle.is_none());
            node.cycle = cycle;
            node.children.clear();
            node.height = 0;
            for cell in node.cells.values_mut() {
                cell.pool = cell.quota.nominal;
                if node.cohort.is_some() {
                    cell.usage = Default::default();
                }
            }
        }
        let mut links: Vec<(NodeId, NodeId)> = ids.filter_map(|id| Some((id, self.parent(id)?))).collect();
        links.sort_by_cached_key(|(child, _)| std::cmp::Reverse(self.ancestors(*child).count()));
        for (child, parent) in links {
            self.nodes[parent.0].children.push(child);
            self.nodes[parent.0].height = self.nodes[parent.0].height.max(self.nodes[child.0].height + 1);
            for (slot, below) in self.nodes[child.0].cells.clone() {
                let cell = self.cell_mut(parent, slot);
                cell.pool = cell.pool + below.pool - below.kept();
                cell.usage = Book::BOTH.map(|book| cell.used(book) + below.used_in_parent(book));
            }
        }
    }

    /// To follow `relink`. Quota in a flavor that does not exist is lent to nobody, and must not dilute shares.
    pub fn count_lendable(&mut self, exists: impl Fn(&FlavorName) -> bool) {
        for id in self.cohorts.values() {
            let slots = self.node(self.root(*id)).cells.keys().filter(|slot| exists(&self.names[slot.0].0));
            self.nodes[id.0].lendable = self.by_resource(slots.map(|slot| (*slot, self.capacity(*id, *slot))));
        }
    }

    /// A walk with more steps than there are cohorts is inside a cycle, which goes by its first name.
    fn find_cycle(&self, id: NodeId) -> Option<CohortName> {
        let walk = std::iter::successors(Some(id), |id| self.nodes[id.0].named_parent);
        let lap = walk.skip(self.cohorts.len() + 1).take(self.cohorts.len());
        lap.filter_map(|id| self.nodes[id.0].cohort.as_ref()).min().cloned()
    }

    pub fn cycle(&self, id: NodeId) -> Option<&CohortName> {
        self.nodes[id.0].cycle.as_ref()
    }

    pub fn parent(&self, id: NodeId) -> Option<NodeId> {
        self.nodes[id.0].parent
    }

    /// From the parent up to the root.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.parent(id), |id| self.parent(*id))
    }

    pub fn root(&self, id: NodeId) -> NodeId {
        self.ancestors(id).last().unwrap_or(id)
    }

    /// The child of `cohort` that a queue is, or is under.
    pub fn side(&self, queue: NodeId, cohort: NodeId) -> NodeId {
        self.ancestors(queue).take_while(|id| *id != cohort).last().unwrap_or(queue)
    }

    pub fn height(&self, id: NodeId) -> u32 {
        self.nodes[id.0].height
    }

    /// Lets `play` use the quota under `root` as if none were taken, and then puts the usage back.
    pub fn while_empty<T>(&mut self, root: NodeId, play: impl FnOnce(&mut Self) -> T) -> T {
        let (mut open, mut saved) = (vec![root], Vec::new());
        while let Some(id) = open.pop() {
            let node = &mut self.nodes[id.0];
            open.extend(&node.children);
            saved.push((id, node.cells.clone()));
            node.cells.values_mut().for_each(|cell| cell.usage = Default::default());
        }
        let result = play(self);
        saved.into_iter().for_each(|(id, cells)| self.nodes[id.0].cells = cells);
        result
    }

    pub fn children(&self, id: NodeId) -> &[NodeId] {
        &self.nodes[id.0].children
    }

    /// The queues at or below `top`, going only through the nodes that `enter` accepts.
    pub fn queues_under(&self, top: NodeId, enter: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut open, mut queues) = (vec![top], Vec::new());
        while let Some(id) = open.pop() {
            match &self.nodes[id.0] {
                _ if !enter(id) => {}
                Node { cohort: None, .. } => queues.push(id),
                cohort => open.extend(&cohort.children),
            }
        }
        queues
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub(super) fn cell_mut(&mut self, id: NodeId, slot: Slot) -> &mut Cell {
        self.nodes[id.0].cells.entry(slot).or_default()
    }
}

fn push(nodes: &mut Vec<Node>, cohort: Option<CohortName>) -> NodeId {
    nodes.push(Node { cohort, ..Node::default() });
    NodeId(nodes.len() - 1)
}
