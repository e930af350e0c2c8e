//! Joins workloads to nodes: which of their pods must be placed, and where they are expected.

use super::books::{Booked, Books};
use super::config::Config;
use super::placement::{self, Flavor, NodeSpec, Nodes, PodsOnNode, Unplaced};
use super::reason::Reason;
use super::units::{Book, FlavorName, IdMap, NodeName, ResourceName, WorkloadId};
use super::waiting::Waiting;
use super::workload::{Assignment, Shape};

/// The pods of a gang that must find room on today's nodes.
pub struct Gang<'a> {
    shape: &'a Shape,
    assignment: &'a Assignment,
    flavors: &'a IdMap<FlavorName, Flavor>,
    sets: Vec<Unplaced<'a>>,
}

impl<'a> Gang<'a> {
    /// Pods on a flavor that an autoscaler answers for are left out.
    pub fn new(config: &'a Config, provisioned: &[FlavorName], shape: &'a Shape, assignment: &'a Assignment) -> Self {
        let flavors = &config.flavors;
        let sets = shape.pod_sets.iter().zip(&assignment.0).enumerate().filter_map(|(index, (set, grant))| {
            let occupant = set.occupant.as_ref()?;
            let named = || grant.flavors.iter().map(|(_, name)| name);
            let flavors: Vec<&Flavor> = named().filter_map(|name| flavors.get(name)).collect();
            let provisioned = named().any(|name| provisioned.contains(name));
            let checked = grant.count > 0 && !provisioned && !flavors.iter().any(|flavor| flavor.autoscaled);
            checked.then_some(Unplaced {
                pod_set: index,
                count: grant.count,
                occupant,
                placement: &set.placement,
                flavors,
            })
        });
        Self { shape, assignment, flavors, sets: sets.take(u64::BITS as usize).collect() }
    }

    /// The pods of released work that are not bound yet.
    pub fn of(config: &'a Config, waiting: &Waiting, work: &'a Booked) -> Option<Self> {
        let (shape, assignment) = work.unbound.as_ref()?;
        Some(Self::new(config, &waiting.queues[&work.charge.queue].spec.provisioned, shape, assignment))
    }

    pub fn still_fits(&self, nodes: &Nodes, on_nodes: &[PodsOnNode]) -> bool {
        placement::still_fits(nodes, &self.sets, on_nodes)
    }

    pub fn place(&self, nodes: &Nodes, books: &[Book], before: &[PodsOnNode]) -> Result<Vec<PodsOnNode>, Reason> {
        if self.sets.is_empty() {
            return Ok(Vec::new());
        }
        for (resource, need) in self.shape.min_resources.iter() {
            let free = nodes.total_free(books, resource, |node| self.could_draw_on(node, resource));
            if need > free {
                return Err(Reason::MinResources { resource: resource.clone(), need, free });
            }
        }
        placement::pack(nodes, books, &self.sets, before).map_err(|(index, at_most)| {
            let (set, grant) = (&self.shape.pod_sets[index], &self.assignment.0[index]);
            let mut flavors: Vec<FlavorName> = grant.flavors.iter().map(|(_, flavor)| flavor.clone()).collect();
            flavors.dedup();
            let (pod_set, each) = (set.name.clone(), set.requests.clone());
            Reason::Nodes { pod_set, count: grant.count, at_most, each, flavors }
        })
    }

    /// Whether a node counts towards `min_resources`. That stands for pods which do not exist yet, so their selectors and
    /// tolerations are unknown, and only the flavor and the state of the node are judged.
    fn could_draw_on(&self, node: &NodeSpec, resource: &ResourceName) -> bool {
        let granted = self.assignment.0.iter().flat_map(|grant| &grant.flavors).filter(|(name, _)| name == resource);
        let mut flavors = granted.filter_map(|(_, flavor)| self.flavors.get(flavor)).peekable();
        let has_labels = |flavor: &Flavor| flavor.node_labels.iter().all(|(key, it)| node.labels.get(key) == Some(it));
        let tolerations = || self.sets.iter().flat_map(|set| &set.placement.tolerations);
        let mut states = node.taints.iter().filter(|taint| taint.key.starts_with("node.kubernetes.io/"));
        (flavors.peek().is_none() || flavors.any(has_labels)) && !states.any(|taint| taint.repels(tolerations()))
    }

    pub fn place_some(&self, nodes: &Nodes, before: &[PodsOnNode]) -> Vec<PodsOnNode> {
        if self.sets.is_empty() { Vec::new() } else { placement::pack_some(nodes, &self.sets, before) }
    }

    /// Whether the scheduler could go wrong if left to itself. With pods that are all alike, any order succeeds.
    fn needs_steering(&self) -> bool {
        self.sets.windows(2).any(|pair| {
            let [a, b] = [&pair[0], &pair[1]].map(|set| (&set.occupant.requests, set.placement, &set.flavors));
            a != b || pair.iter().any(|set| set.occupant.minds_neighbours())
        })
    }
}

/// Writes into each grant where its pods are expected.
pub fn name_nodes(nodes: &Nodes, on_nodes: &[PodsOnNode], assignment: &mut Assignment) {
    assignment.0.iter_mut().for_each(|grant| grant.nodes.clear());
    on_nodes.iter().for_each(|pods| assignment.0[pods.pod_set].nodes.push((nodes.name(pods).clone(), pods.count)));
}

/// The way back, for the nodes that are known.
pub fn on_named_nodes(nodes: &Nodes, shape: &Shape, assignment: &Assignment) -> Vec<PodsOnNode> {
    let each = shape.pod_sets.iter().zip(&assignment.0).enumerate().flat_map(|(pod_set, (set, grant))| {
        grant.nodes.iter().filter_map(move |(name, count)| {
            Some(PodsOnNode { node: nodes.find(name)?, pod_set, count: *count, occupant: set.occupant.clone()? })
        })
    });
    each.collect()
}

pub fn pins<'a>(
    config: &Config,
    waiting: &Waiting,
    books: &'a Books,
    id: WorkloadId,
) -> Option<Vec<(&'a str, &'a NodeName)>> {
    let (work, tree) = (books.get(id)?, &books.ledger.tree);
    let (shape, assignment) = work.unbound.as_ref()?;
    // Left to itself, the scheduler could put a victim back on the nodes that it was evicted from.
    let mut placed = waiting.claims.values().map(|claim| &claim.charge).filter(|claim| !claim.on_nodes.is_empty());
    let is_pinned = Gang::new(config, &[], shape, assignment).needs_steering()
        || (work.run.was_preempted && placed.any(|claim| tree.root(claim.queue) == tree.root(work.charge.queue)));
    let each = work.charge.on_nodes.iter().flat_map(|pods| {
        let pin = (shape.pod_sets[pods.pod_set].name.as_str(), books.ledger.nodes.name(pods));
        std::iter::repeat_n(pin, pods.count as usize)
    });
    is_pinned.then(|| each.collect())
}
