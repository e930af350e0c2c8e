//! Takes in what workloads do not decide: queues, cohorts, flavors, namespaces and other people's pods.

use super::Engine;
use super::books::Sign;
use super::placement::{Flavor, Labels};
use super::policy::{CohortSpec, Inactive, QueueSpec};
use super::queue::Queue;
use super::quota::{Book, NodeId};
use super::reason::Reason;
use super::resource_quota::{Footprint, ResourceQuota};
use super::units::{CohortName, FlavorName, Namespace, QueueName};
use super::workload::Shape;

impl Engine {
    /// `None` deletes the queue. Its work stays, and waits for a queue of that name.
    pub fn set_queue(&mut self, name: &QueueName, spec: Option<QueueSpec>) {
        let spec = spec.unwrap_or_else(|| Queue::new(Some(name.clone())).spec);
        let node = self.queue_node(Some(name));
        let (Some(queue), tree) = (self.queues.get_mut(&node), &mut self.books.ledger.tree) else { return };
        if queue.spec == spec {
            return;
        }
        tree.configure(node, spec.cohort.as_ref(), &spec.groups, spec.weight);
        queue.slots.clear();
        for group in &spec.groups {
            let slots = |(flavor, _): &_| group.resources.iter().map(|resource| tree.slot(flavor, resource)).collect();
            queue.slots.push(group.flavors.iter().map(slots).collect());
        }
        if (queue.spec.strategy, queue.spec.tuning) != (spec.strategy, spec.tuning) {
            queue.lines.retell();
        }
        if spec.tuning.min_runtime.is_zero() {
            self.protective.remove(&node)
        } else {
            self.protective.insert(node)
        };
        queue.spec = spec;
        queue.lines.forget_gates();
        queue.clocks.clear();
        if queue.shares_a_clock() {
            queue.clocks.extend(queue.lines.members().map(|rank| (self.waiters[&rank.id].past.since, rank.id)));
        }
        self.wakes.config = true;
    }

    /// A cohort without an object of its own has the default spec.
    pub fn set_cohort(&mut self, name: &CohortName, spec: &CohortSpec) {
        let tree = &mut self.books.ledger.tree;
        let node = tree.cohort(name);
        tree.configure(node, spec.parent.as_ref(), &spec.groups, spec.weight);
        match &spec.fault {
            Some(fault) => self.cohort_faults.insert(node, format!("in its Cohort {name}, {fault}")),
            None => self.cohort_faults.remove(&node),
        };
        self.wakes.config = true;
    }

    pub fn set_flavor(&mut self, name: &FlavorName, flavor: Option<Flavor>) {
        let before = match flavor.clone() {
            Some(flavor) => self.flavors.insert(name.clone(), flavor),
            None => self.flavors.remove(name),
        };
        self.wakes.config |= before != flavor;
    }

    pub fn set_namespace(&mut self, name: &Namespace, labels: Option<Labels>) {
        let before = match labels.clone() {
            Some(labels) => self.namespaces.insert(name.clone(), labels),
            None => self.namespaces.remove(name),
        };
        if before != labels {
            self.wake_all();
        }
    }

    pub fn set_resource_quotas(&mut self, namespace: &Namespace, quotas: Vec<ResourceQuota>) {
        let limits = self.books.ledger.namespaces.entry(namespace.clone()).or_default();
        let before = std::mem::replace(&mut limits.quotas, quotas);
        // Nobody listens to a namespace without quotas, yet a first one can break a claim there.
        if before.is_empty() && !limits.quotas.is_empty() {
            self.wake_all();
        }
        self.wakes.namespace(namespace);
    }

    /// Reports a change in the pods that exist in a namespace, whoever made them.
    pub fn replace_pods(&mut self, namespace: &Namespace, before: &Footprint, after: &Footprint) {
        if before == after {
            return;
        }
        let limits = self.books.ledger.namespaces.entry(namespace.clone()).or_default();
        Sign::Add.apply(&mut limits.pods, after);
        Sign::Remove.apply(&mut limits.pods, before);
        if limits.quotas.is_empty() && limits.pods.is_empty() && limits.promised.iter().all(Footprint::is_empty) {
            self.books.ledger.namespaces.remove(namespace);
        }
        self.wakes.namespace(namespace);
    }

    /// The name of a ResourceQuota that has no room for these pods now.
    pub fn full_quota(&self, namespace: &Namespace, pods: &Footprint) -> Option<String> {
        match self.books.ledger.namespaces.get(namespace)?.shortage(Book::Now, pods, false)? {
            Reason::ResourceQuota { quota, .. } => Some(quota),
            _ => None,
        }
    }

    /// Whether a ResourceQuota could never hold all its pods at once.
    pub fn runs_in_waves(&self, shape: &Shape) -> bool {
        let limits = self.books.ledger.namespaces.get(&shape.namespace);
        limits.is_some_and(|limits| limits.could_never_hold(&shape.footprint(shape.counts())).is_some())
    }

    /// Why a queue admits nothing, as of the last `decide`.
    pub fn inactive(&self, name: &QueueName) -> Option<&Inactive> {
        match self.books.ledger.tree.find_queue(name).and_then(|node| self.queues.get(&node)) {
            Some(queue) => queue.inactive.as_ref(),
            None => Some(&Inactive::Missing),
        }
    }

    pub(super) fn queue_node(&mut self, name: Option<&QueueName>) -> NodeId {
        let node = self.books.ledger.node(name);
        self.queues.entry(node).or_insert_with(|| Queue::new(name.cloned()));
        node
    }

    /// Edits are taken in together, so that loading a thousand queues links the tree once.
    pub(super) fn apply_config(&mut self) {
        if !std::mem::take(&mut self.wakes.config) {
            return;
        }
        let tree = &mut self.books.ledger.tree;
        tree.relink();
        if self.rules.fair_sharing.is_some() {
            tree.count_lendable(|flavor| self.flavors.contains_key(flavor));
        }
        for (node, queue) in &mut self.queues {
            let mut named = queue.spec.groups.iter().flat_map(|group| &group.flavors).map(|(name, _)| name);
            let bad_flavor = named.find_map(|name| match self.flavors.get(name) {
                Some(flavor) => {
                    Some(Inactive::Misconfigured(format!("in its ResourceFlavor {name}, {}", flavor.fault.as_ref()?)))
                }
                None => Some(Inactive::FlavorNotFound(name.clone())),
            });
            let bad_cohort = tree.ancestors(*node).find_map(|cohort| self.cohort_faults.get(&cohort));
            queue.inactive = (queue.spec.closed.clone())
                .or_else(|| tree.cycle(*node).cloned().map(Inactive::CohortCycle))
                .or_else(|| bad_cohort.cloned().map(Inactive::Misconfigured))
                .or(bad_flavor);
            queue.capacities = tree.capacities(*node);
        }
        self.backfills = self.queues.values().any(|queue| queue.spec.tuning.backfill);
        self.wake_all();
    }

    fn wake_all(&mut self) {
        let waiting = self.queues.iter().filter(|(_, queue)| !queue.lines.is_empty() || !queue.claimants.is_empty());
        self.wakes.trees.extend(waiting.map(|(node, _)| *node));
    }
}
