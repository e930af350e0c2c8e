//! All nodes, the room on them, and what is worked out from their labels and kept until one of them changes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::constraints::Labels;
use super::effort::Effort;
use super::freed::Freed;
use super::layout::{Class, Layout};
use super::node::{Bound, NAME_LABEL, Node, NodeSpec, PodsOnNode};
use super::occupant::Occupant;
use super::topology::Domains;
use super::unplaced::Unplaced;
use crate::engine::units::{Amount, Book, NodeName, ResourceName, Resources, Sign};

/// Each takes memory by the number of nodes, and tenants choose how many there are.
const MOST_KEPT: usize = 128;

#[derive(Debug, Default)]
pub struct Nodes {
    pub(super) nodes: Vec<Node>,
    by_name: HashMap<NodeName, usize>,
    /// The indexes of nodes that may not exist, and of those that are forgotten and can be used again.
    missing: BTreeSet<usize>,
    vacant: BTreeSet<usize>,
    /// One for every resource that a node offers.
    columns: Vec<Column>,
    /// The nodes on which some pod has an anti-affinity.
    repelling: BTreeSet<usize>,
    /// In the book of now, which never has more room on a node than the settled one.
    pub freed: Freed,
    pub effort: Effort,
    layouts: Mutex<Vec<Arc<Layout>>>,
    classes: Mutex<Vec<Arc<Class>>>,
}

#[derive(Debug)]
struct Column {
    resource: ResourceName,
    /// By node and book. A search reads all of it.
    free: Vec<[Amount; 2]>,
    /// In the settled book, on the nodes that are not overdrawn.
    sum: Amount,
}

impl Column {
    fn refresh(&mut self, book: Book, index: usize, node: &Node) {
        let free = node.free(book, &self.resource);
        let before = std::mem::replace(&mut self.free[index][book as usize], free);
        if book == Book::Settled {
            self.sum = self.sum + free.or_zero() - before.or_zero();
        }
    }
}

/// The one that passes a test, which is made if there is none. The longest unused makes way.
fn kept<T>(all: &Mutex<Vec<Arc<T>>>, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> Arc<T> {
    let mut all = all.lock().expect("no holder panics");
    let found = all.iter().rposition(|it| is_it(it)).map_or_else(|| make().into(), |at| all.remove(at));
    if all.len() >= MOST_KEPT {
        all.remove(0);
    }
    all.push(found.clone());
    found
}

impl Nodes {
    fn index(&mut self, name: &NodeName) -> usize {
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            let index = self.vacant.pop_first().unwrap_or_else(|| {
                self.nodes.push(Node::default());
                self.columns.iter_mut().for_each(|column| column.free.push(Default::default()));
                self.nodes.len() - 1
            });
            self.nodes[index].name = name.clone();
            self.missing.insert(index);
            index
        })
    }

    /// Forgets the nodes that do not exist and have no pods. Pods that are not booked may then name another node.
    pub fn forget_missing(&mut self) {
        self.missing.retain(|index| {
            let node = &mut self.nodes[*index];
            let is_in_use = !node.occupants.is_empty();
            if node.spec.is_none() && !is_in_use {
                self.by_name.remove(&std::mem::take(node).name);
                self.vacant.insert(*index);
            }
            node.spec.is_none() && is_in_use
        });
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn get(&self, index: usize) -> &Node {
        &self.nodes[index]
    }

    pub fn name(&self, pods: &PodsOnNode) -> &NodeName {
        &self.nodes[pods.node].name
    }

    pub fn spec(&self, pods: &PodsOnNode) -> Option<&NodeSpec> {
        self.nodes[pods.node].spec.as_ref()
    }

    /// Returns its index if anything changed.
    pub fn set(&mut self, name: &NodeName, mut spec: Option<NodeSpec>) -> Option<usize> {
        spec.iter_mut().for_each(|spec| spec.labels.insert(NAME_LABEL.into(), name.to_string()));
        let index = self.index(name);
        self.missing.extend(spec.is_none().then_some(index));
        let before = std::mem::replace(&mut self.nodes[index].spec, spec);
        let node = &self.nodes[index];
        if before == node.spec {
            return None;
        }
        for (resource, _) in node.spec.iter().flat_map(|spec| spec.allocatable.iter()) {
            if self.column(resource).is_empty() {
                let free = vec![Default::default(); self.nodes.len()];
                self.columns.push(Column { resource: resource.clone(), free, sum: Amount::ZERO });
            }
        }
        // Selections of devices come and go, and each is a resource.
        let offers =
            |spec: &Option<NodeSpec>, name| spec.as_ref().is_some_and(|it| it.allocatable.stated(name).is_some());
        for (name, _) in before.iter().flat_map(|spec| spec.allocatable.iter()) {
            if !self.nodes[index..].iter().chain(&self.nodes[..index]).any(|node| offers(&node.spec, name)) {
                self.columns.retain(|column| column.resource != *name);
            }
        }
        for book in Book::BOTH {
            self.columns.iter_mut().for_each(|column| column.refresh(book, index, node));
        }
        if before.as_ref().map(|spec| &spec.labels) != node.spec.as_ref().map(|spec| &spec.labels) {
            self.layouts = Mutex::default();
        }
        self.classes = Mutex::default();
        self.freed.forget();
        Some(index)
    }

    /// Empty for a resource that no node offers.
    pub(super) fn column(&self, resource: &ResourceName) -> &[[Amount; 2]] {
        self.columns.iter().find(|it| it.resource == *resource).map_or(&[], |it| &it.free)
    }

    /// What all nodes have free together once draining work is gone.
    pub fn all_free(&self, resource: &ResourceName) -> Amount {
        self.columns.iter().find(|it| it.resource == *resource).map_or(Amount::ZERO, |it| it.sum)
    }

    /// The nodes that have these labels, in the domains of these levels.
    pub fn layout(&self, labels: &Labels, levels: &[String]) -> Arc<Layout> {
        kept(
            &self.layouts,
            |it| it.labels == *labels && it.levels == levels,
            || Layout::new(&self.nodes, labels, levels),
        )
    }

    pub fn layout_of(&self, set: &Unplaced) -> Arc<Layout> {
        set.site.as_ref().map_or_else(|| self.layout(&Labels::new(), &[]), |site| self.layout(site.labels, site.levels))
    }

    /// The layout in which its assignment is looked up. A level that its nodes have no label for yet takes none away.
    pub fn layout_as_assigned(&self, set: &Unplaced, domains: &Domains) -> Arc<Layout> {
        self.layout(set.site.map_or(&Labels::new(), |site| site.labels), &domains.levels)
    }

    pub(super) fn class(&self, set: &Unplaced) -> Arc<Class> {
        let layout = self.layout_of(set);
        kept(&self.classes, |it| it.is_for(set, &layout), || Class::new(&self.nodes, set, layout.clone()))
    }

    /// The most pods of a set that any one node could take.
    pub fn most_on_a_node(&self, set: &Unplaced) -> u64 {
        let class = self.class(set);
        class.layout.at_depth(class.layout.leaf_depth()).map(|leaf| class.most[leaf]).max().unwrap_or(0)
    }

    /// A node's labels for these levels.
    pub fn values(&self, node: usize, levels: &[String]) -> Vec<String> {
        let value = |level| self.nodes[node].spec.as_ref()?.labels.get(level).cloned();
        levels.iter().map(|level| value(level).unwrap_or_default()).collect()
    }

    pub fn locate(&mut self, pod: &Bound) -> PodsOnNode {
        PodsOnNode { node: self.index(&pod.node), pod_set: 0, count: 1, occupant: pod.occupant.clone() }
    }

    pub fn find(&self, name: &NodeName) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn replace(&mut self, before: Option<&Bound>, after: Option<&Bound>) {
        for (pod, sign) in [(after, Sign::Add), (before, Sign::Remove)] {
            let pod = pod.map(|pod| self.locate(pod));
            Book::BOTH.into_iter().for_each(|book| self.post(book, sign, pod.as_slice()));
        }
    }

    pub fn post(&mut self, book: Book, sign: Sign, on_nodes: &[PodsOnNode]) {
        for PodsOnNode { node: index, count, occupant, .. } in on_nodes {
            if (book, sign) == (Book::Now, Sign::Remove) {
                self.freed.push(*index);
            }
            let node = &mut self.nodes[*index];
            sign.apply(&mut node.used[book as usize], &occupant.requests.times(*count));
            for column in self.columns.iter_mut().filter(|it| occupant.requests.stated(&it.resource).is_some()) {
                column.refresh(book, *index, node);
            }
            let at = node.occupants.iter().position(|(known, _)| known == occupant).unwrap_or_else(|| {
                self.repelling.extend((!occupant.anti_affinity.is_empty()).then_some(*index));
                node.occupants.push((occupant.clone(), [0; 2]));
                node.occupants.len() - 1
            });
            node.occupants[at].1[book as usize] += sign.of(i64::from(*count));
            if node.occupants[at].1 == [0; 2] {
                node.occupants.swap_remove(at);
                if !occupant.anti_affinity.is_empty()
                    && node.occupants.iter().all(|(it, _)| it.anti_affinity.is_empty())
                {
                    self.repelling.remove(index);
                }
            }
        }
    }

    /// Mostly few, which spares a look at every pod there is.
    pub(super) fn might_clash_with(&self, pod: &Occupant) -> Vec<usize> {
        if pod.minds_neighbours() { (0..self.nodes.len()).collect() } else { self.repelling.iter().copied().collect() }
    }

    /// Whether pods that are not booked fit on the very nodes that they name.
    pub fn have_room(&self, books: &[Book], on_nodes: &[PodsOnNode]) -> bool {
        let mut taken: BTreeMap<usize, Resources> = BTreeMap::new();
        on_nodes.iter().all(|PodsOnNode { node, count, occupant, .. }| {
            let beside = taken.entry(*node).or_default();
            let room = self.nodes[*node].room(books, occupant, beside);
            beside.add(&occupant.requests.times(*count));
            room >= *count
        })
    }

    /// Keeps those of them that do.
    pub fn cut_to_room(&self, books: &[Book], on_nodes: &mut Vec<PodsOnNode>) {
        let mut taken: BTreeMap<usize, Resources> = BTreeMap::new();
        on_nodes.retain_mut(|PodsOnNode { node, count, occupant, .. }| {
            let beside = taken.entry(*node).or_default();
            *count = self.nodes[*node].room(books, occupant, beside).min(*count);
            beside.add(&occupant.requests.times(*count));
            *count > 0
        });
    }

    /// What the nodes that `counts` accepts have free together.
    pub fn total_free(&self, books: &[Book], resource: &ResourceName, counts: impl Fn(&NodeSpec) -> bool) -> Amount {
        let counted =
            self.nodes.iter().zip(self.column(resource)).filter(|(it, _)| it.spec.as_ref().is_some_and(&counts));
        counted.filter_map(|(_, free)| books.iter().map(|book| free[*book as usize].or_zero()).min()).sum()
    }

    /// How many of each pod there will be once draining work is gone.
    pub fn staying(&self) -> impl Iterator<Item = (&Occupant, i64)> {
        let all = self.nodes.iter().flat_map(|node| &node.occupants);
        all.map(|(pod, counts)| (&**pod, counts[Book::Now as usize].min(counts[Book::Settled as usize])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_node_is_forgotten_once_its_pods_are_gone() {
        let mut nodes = Nodes::default();
        for round in 0..100 {
            let pod = Bound { node: format!("n{round}").as_str().into(), occupant: Arc::default() };
            nodes.set(&pod.node, Some(NodeSpec::default()));
            nodes.replace(None, Some(&pod));
            nodes.set(&pod.node, None);
            nodes.forget_missing();
            assert!(nodes.by_name.contains_key(&pod.node));
            nodes.replace(Some(&pod), None);
            nodes.forget_missing();
        }
        assert_eq!((nodes.by_name.len(), nodes.nodes.len()), (0, 1));
    }
}
