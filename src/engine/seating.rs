//! Joins gangs to nodes: which pods need a berth, and where released pods are expected.

use std::time::Duration;

use super::books::{Held, Ledger, Sign};
use super::nodes::{Berth, Bound, NodeSpec, Nodes, Party};
use super::placement::Flavor;
use super::plan::{Plan, Planner};
use super::policy::QueueSpec;
use super::quota::Book;
use super::reason::Reason;
use super::units::{FlavorName, IdMap, NodeName, ResourceName, WorkloadId};
use super::workload::{Assignment, Shape};
use super::{Engine, least_need};

/// For how long after its start the pods of some work are expected to come to nodes any moment.
const LANDING: Duration = Duration::from_secs(10);

/// The pods of a gang that must find room on today's nodes.
pub(super) struct Gang<'a> {
    shape: &'a Shape,
    assignment: &'a Assignment,
    flavors: &'a IdMap<FlavorName, Flavor>,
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
        Self { shape, assignment, flavors, parties: parties.take(u64::BITS as usize).collect() }
    }

    pub fn seat(&self, nodes: &Nodes, books: &[Book], before: &[Berth]) -> Result<Vec<Berth>, Reason> {
        if self.parties.is_empty() {
            return Ok(Vec::new());
        }
        for (resource, need) in self.shape.min_resources.iter() {
            let free = nodes.total_free(books, resource, |node| self.could_draw_on(node, resource));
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

    /// Whether a node counts towards `min_resources`. That stands for pods which do not exist yet, so their selectors and
    /// tolerations are unknown, and only the flavor and the state of the node are judged.
    fn could_draw_on(&self, node: &NodeSpec, resource: &ResourceName) -> bool {
        let granted = self.assignment.0.iter().flat_map(|grant| &grant.flavors).filter(|(name, _)| name == resource);
        let mut flavors = granted.filter_map(|(_, flavor)| self.flavors.get(flavor)).peekable();
        let has_labels = |flavor: &Flavor| flavor.node_labels.iter().all(|(key, it)| node.labels.get(key) == Some(it));
        let tolerations = || self.parties.iter().flat_map(|party| &party.placement.tolerations);
        let mut states = node.taints.iter().filter(|taint| taint.key.starts_with("node.kubernetes.io/"));
        (flavors.peek().is_none() || flavors.any(has_labels)) && !states.any(|taint| taint.repels(tolerations()))
    }

    fn seat_some(&self, nodes: &Nodes, before: &[Berth]) -> Vec<Berth> {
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

impl Planner<'_> {
    /// Puts off evictions for a gang while work of its tree that was preempted has just started again. Those pods could
    /// land on the nodes that it clears, and would do so anew each time that the gang's victims have evicted them.
    pub(super) fn unless_pods_land(&self, plan: Plan) -> Plan {
        if !matches!(&plan, Plan::Preempt(room, _) if !room.charge.berths.is_empty()) {
            return plan;
        }
        let tree = &self.books.ledger.tree;
        let running =
            tree.queues_under(tree.root(self.node), |_| true).into_iter().flat_map(|it| self.books.running(it));
        let landing = running.filter(|held| held.run.was_preempted && held.has_pods_to_land());
        match landing.filter_map(|held| held.run.started).max().map(|started| started + LANDING) {
            Some(until) if until > self.setting.now => {
                Plan::Blocked(Reason::PodsLanding { need: least_need(self.shape), until }.into(), None)
            }
            _ => plan,
        }
    }

    /// Whether work that was preempted has pods without berths, which the scheduler could put where a claim of its tree
    /// has its own. The gang would lose its nodes to its victim, and evict it again.
    pub(super) fn could_take_claimed_nodes(&self, assignment: &Assignment) -> bool {
        if !self.setting.was_preempted {
            return false;
        }
        let Ledger { tree, nodes, .. } = &self.books.ledger;
        let claims =
            self.setting.claims.values().filter(|claim| claim.held.is_some() && !claim.charge.berths.is_empty());
        let near = claims.filter(|claim| tree.root(claim.charge.queue) == tree.root(self.node));
        near.flat_map(|claim| &claim.charge.berths).filter_map(|berth| nodes.spec(berth)).any(|node| {
            self.shape.pod_sets.iter().zip(&assignment.0).any(|(set, grant)| {
                let flavors: Vec<&Flavor> =
                    grant.flavors.iter().filter_map(|(_, name)| self.flavors.get(name)).collect();
                set.occupant.is_none() && grant.count > 0 && node.takes(&set.placement, &flavors)
            })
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

    fn gang_of<'a>(&'a self, held: &'a Held) -> Option<Gang<'a>> {
        let queue = self.queues.get(&held.charge.queue).map(|queue| &queue.spec);
        held.unbound.as_ref().map(|(shape, assignment)| Gang::new(&self.flavors, queue, shape, assignment))
    }

    /// Finds berths for a holder that is off the books, and keeps those that it had as far as they are free.
    pub(super) fn seat(&mut self, held: &mut Held) {
        let berths = self.gang_of(held).map(|gang| gang.seat_some(&self.books.ledger.nodes, &held.charge.berths));
        if std::mem::replace(&mut held.charge.berths, berths.unwrap_or_default()) != held.charge.berths {
            self.wakes.nodes_freed();
        }
    }

    /// Released gangs that lack berths, or whose nodes have been filled, cordoned or deleted, choose before all that waits.
    pub(super) fn review_nodes(&mut self) {
        if !std::mem::take(&mut self.wakes.nodes) && !self.wakes.config {
            return;
        }
        for id in Vec::from_iter(self.books.arriving().map(|held| held.rank.id)) {
            let is_seated = |held: &Held| {
                self.gang_of(held)
                    .is_none_or(|gang| self.books.ledger.nodes.still_seats(&gang.parties, &held.charge.berths))
            };
            if !self.books.get(id).is_none_or(is_seated)
                && let Some(mut held) = self.books.remove(id)
            {
                self.seat(&mut held);
                self.books.insert(held);
            }
        }
        self.books.ledger.nodes.forget_missing();
    }

    /// The node for each unbound pod of an admitted gang, by pod set. Empty if the scheduler needs no steering.
    pub fn pins(&self, id: WorkloadId) -> Vec<(&str, &NodeName)> {
        let Some((held, (shape, assignment))) =
            self.books.get(id).and_then(|held| Some((held, held.unbound.as_ref()?)))
        else {
            return Vec::new();
        };
        // Left to itself, the scheduler could put a victim back on the nodes that it was evicted from.
        let tree = &self.books.ledger.tree;
        let mut seated = self.claims.values().map(|claim| &claim.charge).filter(|claim| !claim.berths.is_empty());
        let steered = Gang::new(&self.flavors, None, shape, assignment).needs_steering()
            || (held.run.was_preempted && seated.any(|claim| tree.root(claim.queue) == tree.root(held.charge.queue)));
        let each = held.charge.berths.iter().filter(|_| steered).flat_map(|berth| {
            std::iter::repeat_n(
                (shape.pod_sets[berth.set].name.as_str(), self.books.ledger.nodes.name(berth)),
                berth.count as usize,
            )
        });
        each.collect()
    }
}
