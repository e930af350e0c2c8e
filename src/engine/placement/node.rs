//! One node: what it offers, and who is on it or is expected there.

use std::sync::Arc;

use super::constraints::{Flavor, Placement, Taint};
use super::node_labels::NodeLabels;
use super::occupant::Occupant;
use super::windows::Window;
use crate::engine::units::{Amount, Book, NodeName, ResourceName, Resources};

/// The label under which a node's name is matched. No real label can have this key.
pub const NAME_LABEL: &str = "<name>";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSpec {
    pub labels: NodeLabels,
    /// A cordon or a lack of readiness counts as the taint that stands for it.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub maintenance: Option<Window>,
}

impl NodeSpec {
    /// Whether it is ready and not cordoned.
    pub fn is_usable(&self) -> bool {
        let closes = |key: &str| {
            matches!(key.strip_prefix("node.kubernetes.io/"), Some("unschedulable" | "not-ready" | "unreachable"))
        };
        !self.taints.iter().any(|taint| closes(&taint.key))
    }

    /// Whether such pods may come here, if there is room.
    pub fn takes(&self, placement: &Placement, flavors: &[&Flavor]) -> bool {
        let Placement { node_selector, affinity, tolerations, .. } = placement;
        let mut wanted = node_selector.iter().chain(flavors.iter().flat_map(|flavor| &flavor.node_labels));
        let tolerations = || tolerations.iter().chain(flavors.iter().flat_map(|flavor| &flavor.tolerations));
        wanted.all(|(key, value)| self.labels.get(key) == Some(value))
            && (affinity.is_empty() || affinity.iter().any(|term| term.is_met(|key| self.labels.get(key))))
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
pub struct Node {
    pub name: NodeName,
    /// `None` while there is no such node, which pods can be bound to all the same.
    pub spec: Option<NodeSpec>,
    /// By book.
    pub used: [Resources; 2],
    /// How many of each there are, by book.
    pub occupants: Vec<(Arc<Occupant>, [i64; 2])>,
}

impl Node {
    pub fn free(&self, book: Book, resource: &ResourceName) -> Amount {
        let offered = self.spec.as_ref().map_or(Amount::ZERO, |spec| spec.allocatable.get(resource));
        offered - self.used[book as usize].get(resource)
    }

    /// How many of its pods cannot share it with this one.
    pub fn clashes(&self, books: &[Book], pod: &Occupant) -> i64 {
        let clashing = self.occupants.iter().filter(|(other, _)| pod.clashes_with(other));
        clashing.filter_map(|(_, counts)| books.iter().map(|book| counts[*book as usize]).max()).sum()
    }

    /// How many such pods it has room for, beside others that are not booked.
    pub fn room(&self, books: &[Book], pod: &Occupant, beside: &Resources) -> u32 {
        let least = |name| books.iter().map(|book| self.free(*book, name)).min().unwrap_or_default();
        let most = if pod.clashes_with(pod) { 1 } else { u32::MAX };
        if self.clashes(books, pod) > 0 {
            0
        } else {
            times(&pod.requests, |name| least(name) - beside.get(name)).min(most)
        }
    }
}

/// How often these requests go into what is free.
pub fn times<'a>(requests: &'a Resources, free: impl Fn(&'a ResourceName) -> Amount) -> u32 {
    let needs = requests.iter().filter(|(_, need)| *need > Amount::ZERO);
    let least = needs.map(|(name, need)| free(name).or_zero().millis() / need.millis()).min();
    least.and_then(|least| least.try_into().ok()).unwrap_or(u32::MAX)
}
