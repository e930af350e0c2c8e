//! Joins gangs to nodes: which pods need a berth, and where released pods are expected.

use super::Engine;
use super::books::Sign;
use super::nodes::{Berth, Bound, NodeSpec, Nodes, Party};
use super::placement::Flavor;
use super::policy::QueueSpec;
use super::quota::Book;
use super::reason::Reason;
use super::units::{FlavorName, IdMap, NodeName, WorkloadId};
use super::workload::{Assignment, Shape};

/// The pods of a gang that must find room on today's nodes.
pub(super) struct Gang<'a> {
    shape: &'a Shape,
    assignment: &'a Assignment,
    parties: Vec<Party<'a>>,
}

impl<'a> Gang<'a> {
    /// Pods on a flavor that an autoscaler answers for are left out.
    pub fn new(
        flavors: &'a IdMap<FlavorName, Flavor>,
        queue: Option<&QueueSpec>,
        shape: &'a Shape,
        assignment: &'a Assignment,
    ) -> Self {
        let parties = shape.pod_sets.iter().zip(&assignment.0).enumerate().filter_map(|(index, (set, grant))| {
            let occupant = set.occupant.as_ref()?;
            let named = || grant.flavors.iter().map(|(_, name)| name);
            let flavors: Vec<&Flavor> = named().filter_map(|name| flavors.get(name)).collect();
            let provisioned = queue.is_some_and(|queue| named().any(|name| queue.provisioned.contains(name)));
            let checked = grant.count > 0 && !provisioned && !flavors.iter().any(|flavor| flavor.autoscaled);
            checked.then_some(Party { set: index, count: grant.count, occupant, placement: &set.placement, flavors })
        });
        Self { shape, assignment, parties: parties.take(u64::BITS as usize).collect() }
    }

    pub fn seat(&self, nodes: &Nodes, books: &[Book], before: &[Berth]) -> Result<Vec<Berth>, Reason> {
        if self.parties.is_empty() {
            return Ok(Vec::new());
        }
        for (resource, need) in self.shape.min_resources.iter() {
            let free = nodes.total_free(books, resource);
            if need > free {
                return Err(Reason::MinResources { resource: resource.clone(), need, free });
            }
        }
        nodes.pack(books, &self.parties, before).map_err(|(index, at_most)| {
            let (set, grant) = (&self.shape.pod_sets[index], &self.assignment.0[index]);
            let mut flavors: Vec<FlavorName> = grant.flavors.iter().map(|(_, flavor)| flavor.clone()).collect();
            flavors.dedup();
            Reason::Nodes {
                pod_set: set.name.clone(),
                count: grant.count,
                at_most,
                each: set.requests.clone(),
                flavors,
            }
        })
    }

    pub fn seat_some(&self, nodes: &Nodes, before: &[Berth]) -> Vec<Berth> {
        if self.parties.is_empty() { Vec::new() } else { nodes.pack_some(&self.parties, before) }
    }

    /// Whether the scheduler could go wrong if left to itself. With pods that are all alike, any order succeeds.
    fn needs_steering(&self) -> bool {
        self.parties.windows(2).any(|pair| {
            let [a, b] = [&pair[0], &pair[1]].map(|party| (&party.occupant.requests, party.placement, &party.flavors));
            a != b || pair.iter().any(|party| party.occupant.is_choosy())
        })
    }
}

impl Engine {
    pub fn set_node(&mut self, name: &NodeName, spec: Option<NodeSpec>) {
        if self.books.ledger.nodes.set(name, spec) {
            self.wakes.nodes_freed();
        }
    }

    /// Reports that a live pod came to a node, changed there or left, whoever made it.
    pub fn replace_bound(&mut self, before: Option<&Bound>, after: Option<&Bound>) {
        if before == after {
            return;
        }
        let nodes = &mut self.books.ledger.nodes;
        for (pod, sign) in [(after, Sign::Add), (before, Sign::Remove)] {
            let berths = pod.map(|pod| nodes.berth(pod));
            Book::BOTH.into_iter().for_each(|book| nodes.post(book, sign, berths.as_slice()));
        }
        if before.is_some() { self.wakes.nodes_freed() } else { self.wakes.nodes_taken() }
    }

    /// The node for each unbound pod of an admitted gang, by pod set. Empty if the scheduler needs no steering.
    pub fn pins(&self, id: WorkloadId) -> Vec<(&str, &NodeName)> {
        let Some((held, (shape, assignment))) =
            self.books.get(id).and_then(|held| Some((held, held.unbound.as_ref()?)))
        else {
            return Vec::new();
        };
        let steered = Gang::new(&self.flavors, None, shape, assignment).needs_steering();
        let each = held.charge.berths.iter().filter(|_| steered).flat_map(|berth| {
            std::iter::repeat_n(
                (shape.pod_sets[berth.set].name.as_str(), self.books.ledger.nodes.name(berth)),
                berth.count as usize,
            )
        });
        each.collect()
    }
}
