//! Room on nodes: what each offers, and who is on it or is expected there. `packing` seats a gang in it.

mod occupant;
mod packing;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use occupant::{AntiAffinity, HostPort, Namespaces, Occupant};
pub(super) use packing::Party;

use super::books::Sign;
use super::placement::{Flavor, Labels, Placement, Taint};
use super::quota::Book;
use super::units::{Amount, NodeName, ResourceName, Resources};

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
    pub(super) fn takes(&self, placement: &Placement, flavors: &[&Flavor]) -> bool {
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
pub(super) struct Berth {
    pub node: usize,
    pub set: usize,
    pub count: u32,
    pub occupant: Arc<Occupant>,
}

#[derive(Debug, Default)]
struct Node {
    name: NodeName,
    /// `None` while there is no such node, which pods can be bound to all the same.
    spec: Option<NodeSpec>,
    /// By book.
    used: [Resources; 2],
    /// By column and book. Seating a gang reads this for every node, so it takes no look-up by name.
    free: Vec<[Amount; 2]>,
    /// How many of each there are, by book.
    occupants: Vec<(Arc<Occupant>, [i64; 2])>,
    /// How many of `occupants` mind their neighbours. Mostly none does, and then they need not be looked at.
    choosy: usize,
}

impl Node {
    /// A resource that no node offers has no column.
    fn free(&self, books: &[Book], column: Option<usize>) -> Amount {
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
pub(super) struct Nodes {
    nodes: Vec<Node>,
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

    /// Forgets the nodes that do not exist and have no pods. A berth that is not booked may then name another node.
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

    pub fn name(&self, berth: &Berth) -> &NodeName {
        &self.nodes[berth.node].name
    }

    pub fn spec(&self, berth: &Berth) -> Option<&NodeSpec> {
        self.nodes[berth.node].spec.as_ref()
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

    fn column(&self, resource: &ResourceName) -> Option<usize> {
        self.columns.iter().position(|known| known == resource)
    }

    pub fn berth(&mut self, pod: &Bound) -> Berth {
        Berth { node: self.index(&pod.node), set: 0, count: 1, occupant: pod.occupant.clone() }
    }

    pub fn post(&mut self, book: Book, sign: Sign, berths: &[Berth]) {
        for Berth { node, count, occupant, .. } in berths {
            let node = &mut self.nodes[*node];
            sign.apply(&mut node.used[book as usize], &occupant.requests.times(*count));
            node.recount(&self.columns);
            let at = node.occupants.iter().position(|(known, _)| known == occupant).unwrap_or_else(|| {
                node.choosy += usize::from(occupant.is_choosy());
                node.occupants.push((occupant.clone(), [0; 2]));
                node.occupants.len() - 1
            });
            node.occupants[at].1[book as usize] +=
                if sign == Sign::Add { i64::from(*count) } else { -i64::from(*count) };
            if node.occupants[at].1 == [0; 2] {
                node.choosy -= usize::from(occupant.is_choosy());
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
    use crate::engine::Engine;
    use crate::engine::units::Time;

    #[test]
    fn a_deleted_node_is_forgotten_once_its_pods_are_gone() {
        let mut engine = Engine::default();
        for round in 0..100 {
            let name = NodeName::from(format!("n{round}").as_str());
            let pod = Bound { node: name.clone(), occupant: Arc::default() };
            engine.set_node(&name, Some(NodeSpec::default()));
            engine.replace_bound(None, Some(&pod));
            engine.set_node(&name, None);
            engine.decide(Time(round));
            assert!(engine.books.ledger.nodes.by_name.contains_key(&name));
            engine.replace_bound(Some(&pod), None);
            engine.decide(Time(round));
        }
        let nodes = &engine.books.ledger.nodes;
        assert_eq!((nodes.by_name.len(), nodes.nodes.len()), (0, 1));
    }
}
