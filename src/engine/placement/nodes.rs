//! Room on nodes: what each offers, and who is on it or is expected there.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::constraints::{Flavor, Labels, Placement, Taint};
use super::occupant::Occupant;
use crate::engine::units::{Amount, Book, NodeName, ResourceName, Resources, Sign};

/// The label under which a node's name is matched. No real label can have this key.
pub const NAME_LABEL: &str = "<name>";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSpec {
    pub labels: Labels,
    /// A cordon or a lack of readiness counts as the taint that stands for it.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
}

impl NodeSpec {
    /// Whether such pods may come here, if there is room.
    pub fn takes(&self, placement: &Placement, flavors: &[&Flavor]) -> bool {
        let Placement { node_selector, affinity, tolerations } = placement;
        let mut wanted = node_selector.iter().chain(flavors.iter().flat_map(|flavor| &flavor.node_labels));
        let tolerations = || tolerations.iter().chain(flavors.iter().flat_map(|flavor| &flavor.tolerations));
        wanted.all(|(key, value)| self.labels.get(key) == Some(value))
            && (affinity.is_empty() || affinity.iter().any(|term| term.matches(&self.labels)))
            && !self.taints.iter().any(|taint| taint.repels(tolerations()))
    }
}

/// A live pod that is bound to a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub node: NodeName,
    pub occupant: Arc<Occupant>,
}

/// Some pods of one pod set on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct PodsOnNode {
    pub node: usize,
    pub pod_set: usize,
    pub count: u32,
    pub occupant: Arc<Occupant>,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    name: NodeName,
    /// `None` while there is no such node, which pods can be bound to all the same.
    pub spec: Option<NodeSpec>,
    /// By book.
    used: [Resources; 2],
    /// By column and book. Placeing a gang reads this for every node, so it takes no look-up by name.
    free: Vec<[Amount; 2]>,
    /// How many of each there are, by book.
    pub occupants: Vec<(Arc<Occupant>, [i64; 2])>,
    /// How many of `occupants` mind their neighbours. Mostly none does, and then they need not be looked at.
    pub minding: usize,
}

impl Node {
    /// A resource that no node offers has no column.
    pub fn free(&self, books: &[Book], column: Option<usize>) -> Amount {
        let free = column.and_then(|column| self.free.get(column));
        free.and_then(|free| books.iter().map(|book| free[*book as usize]).min()).unwrap_or_default()
    }

    fn recount(&mut self, columns: &[ResourceName]) {
        let offered = |name| self.spec.as_ref().map_or(Amount::ZERO, |spec| spec.allocatable.get(name));
        self.free =
            columns.iter().map(|name| self.used.each_ref().map(|used| offered(name) - used.get(name))).collect();
    }
}

#[derive(Debug, Default)]
pub struct Nodes {
    pub(super) nodes: Vec<Node>,
    by_name: HashMap<NodeName, usize>,
    /// The indexes of nodes that may not exist, and of those that are forgotten and can be used again.
    missing: BTreeSet<usize>,
    vacant: BTreeSet<usize>,
    /// Every resource that a node has ever offered.
    columns: Vec<ResourceName>,
}

impl Nodes {
    fn index(&mut self, name: &NodeName) -> usize {
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            let index = self.vacant.pop_first().unwrap_or_else(|| {
                self.nodes.push(Node::default());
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

    pub fn name(&self, pods: &PodsOnNode) -> &NodeName {
        &self.nodes[pods.node].name
    }

    pub fn spec(&self, pods: &PodsOnNode) -> Option<&NodeSpec> {
        self.nodes[pods.node].spec.as_ref()
    }

    /// Returns whether anything changed.
    pub fn set(&mut self, name: &NodeName, mut spec: Option<NodeSpec>) -> bool {
        if let Some(spec) = &mut spec {
            spec.labels.insert(NAME_LABEL.into(), name.to_string());
            for (resource, _) in spec.allocatable.iter() {
                if self.column(resource).is_none() {
                    self.columns.push(resource.clone());
                }
            }
        }
        let index = self.index(name);
        self.missing.extend(spec.is_none().then_some(index));
        let node = &mut self.nodes[index];
        let before = std::mem::replace(&mut node.spec, spec);
        node.recount(&self.columns);
        before != node.spec
    }

    pub(super) fn column(&self, resource: &ResourceName) -> Option<usize> {
        self.columns.iter().position(|known| known == resource)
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
        for PodsOnNode { node, count, occupant, .. } in on_nodes {
            let node = &mut self.nodes[*node];
            sign.apply(&mut node.used[book as usize], &occupant.requests.times(*count));
            node.recount(&self.columns);
            let at = node.occupants.iter().position(|(known, _)| known == occupant).unwrap_or_else(|| {
                node.minding += usize::from(occupant.minds_neighbours());
                node.occupants.push((occupant.clone(), [0; 2]));
                node.occupants.len() - 1
            });
            node.occupants[at].1[book as usize] += sign.of(i64::from(*count));
            if node.occupants[at].1 == [0; 2] {
                node.minding -= usize::from(occupant.minds_neighbours());
                node.occupants.swap_remove(at);
            }
        }
    }

    /// What the nodes that `counts` accepts have free together.
    pub fn total_free(&self, books: &[Book], resource: &ResourceName, counts: impl Fn(&NodeSpec) -> bool) -> Amount {
        let column = self.column(resource);
        let counted = self.nodes.iter().filter(|node| node.spec.as_ref().is_some_and(&counts));
        counted.map(|node| node.free(books, column).or_zero()).sum()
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
