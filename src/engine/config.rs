//! Takes in what administrators configure, and works out which queues are active.

use std::collections::BTreeSet;

use super::books::Ledger;
use super::capacity::{self, Capacity, Supplies};
use super::placement::{Flavor, Labels, Nodes, Windows};
use super::policy::{CohortSpec, Inactive, QueueSpec, Rules};
use super::quota::{PoolId, QuotaTree};
use super::units::{self, CohortName, FlavorName, IdMap, Namespace, QueueName, Time};
use super::waiting::{Queue, Waiting};

#[derive(Debug, Default)]
pub struct Config {
    pub rules: Rules,
    pub flavors: IdMap<FlavorName, Flavor>,
    /// The levels of each Topology, widest first.
    pub topologies: IdMap<String, Vec<String>>,
    pub namespaces: IdMap<Namespace, Labels>,
    cohorts: IdMap<PoolId, CohortSpec>,
    cohort_faults: IdMap<PoolId, String>,
    pub capacity: Capacity,
    pub windows: Windows,
    /// The queues whose work has a minimum runtime.
    pub protective: BTreeSet<PoolId>,
    /// The queues whose work may be moved.
    pub movable: BTreeSet<PoolId>,
    /// Whether any queue has backfill.
    pub backfills: bool,
    /// Nobody reads reasons, so no time is spent on them.
    pub unread: bool,
    /// Whether there are edits that `apply` has not taken in.
    pub is_edited: bool,
}

impl Config {
    pub fn levels(&self, flavor: &Flavor) -> Option<&[String]> {
        self.topologies.get(flavor.topology.as_ref()?).map(Vec::as_slice)
    }

    pub fn set_queue(&mut self, ledger: &mut Ledger, waiting: &mut Waiting, name: &QueueName, spec: Option<QueueSpec>) {
        let spec = spec.unwrap_or_else(|| Queue::new(Some(name.clone())).spec);
        let (id, tree) = (waiting.open(ledger, Some(name)), &mut ledger.tree);
        let Some(queue) = waiting.queues.get_mut(&id).filter(|queue| queue.spec != spec) else { return };
        tree.configure(id, spec.cohort.as_ref(), &spec.groups, spec.weight);
        queue.slots.clear();
        for group in &spec.groups {
            let slots = |(flavor, _): &_| group.resources.iter().map(|resource| tree.slot(flavor, resource)).collect();
            queue.slots.push(group.flavors.iter().map(slots).collect());
        }
        if (queue.spec.strategy, queue.spec.tuning) != (spec.strategy, spec.tuning) {
            queue.lines.retell();
        }
        self.protective.remove(&id);
        self.protective.extend((!spec.tuning.min_runtime.is_zero()).then_some(id));
        self.movable.remove(&id);
        self.movable.extend((spec.tuning.movable && !spec.tuning.terminate).then_some(id));
        queue.spec = spec;
        queue.regroup();
        queue.clocks.clear();
        if queue.shares_a_clock() {
            queue.clocks.extend(queue.lines.members().map(|rank| (waiting.waiters[&rank.id].past.since, rank.id)));
        }
        self.is_edited = true;
    }

    pub fn set_cohort(&mut self, tree: &mut QuotaTree, name: &CohortName, spec: &CohortSpec) {
        let id = tree.cohort(name);
        tree.configure(id, spec.parent.as_ref(), &spec.groups, spec.weight);
        let fault = spec.fault.as_ref().map(|fault| format!("in its Cohort {name}, {fault}"));
        units::replace(&mut self.cohort_faults, &id, fault);
        self.cohorts.insert(id, spec.clone());
        self.is_edited = true;
    }

    pub fn measure(&self, waiting: &Waiting, nodes: &Nodes, now: Time) -> Supplies {
        let of_queues = waiting.queues.values().flat_map(|queue| &queue.spec.groups);
        let groups = of_queues.chain(self.cohorts.values().flat_map(|spec| &spec.groups));
        self.capacity.measure(&self.flavors, groups, nodes, now)
    }

    /// Gives the tree the quotas that follow from what the nodes have now.
    fn rescale(&mut self, Ledger { tree, nodes, .. }: &mut Ledger, waiting: &Waiting) {
        let supplies = self.measure(waiting, nodes, self.windows.now);
        if std::mem::replace(&mut self.capacity.supplies, supplies).is_empty() && self.capacity.supplies.is_empty() {
            return;
        }
        let queues = waiting.queues.iter().map(|(id, it)| (*id, &it.spec.cohort, &it.spec.groups, it.spec.weight));
        let cohorts = self.cohorts.iter().map(|(id, it)| (*id, &it.parent, &it.groups, it.weight));
        let mut pools = Vec::from_iter(queues.chain(cohorts));
        pools.sort_unstable_by_key(|(id, ..)| &tree.member(*id).name);
        let mut scaled = Vec::from_iter(pools.iter().map(|(_, _, groups, _)| groups.to_vec()));
        capacity::scale(&self.capacity.supplies, &mut scaled);
        for ((id, parent, _, weight), groups) in pools.into_iter().zip(scaled) {
            tree.configure(id, parent.as_ref(), &groups, weight);
        }
    }

    /// Edits are taken in together, so that loading a thousand queues links the tree once. Returns whether there were any.
    pub fn apply(&mut self, ledger: &mut Ledger, waiting: &mut Waiting) -> bool {
        if !std::mem::take(&mut self.is_edited) {
            return false;
        }
        self.rescale(ledger, waiting);
        let tree = &mut ledger.tree;
        tree.relink();
        if self.rules.fair_sharing.is_some() {
            tree.count_lendable(|flavor| self.flavors.contains_key(flavor));
        }
        for (id, queue) in &mut waiting.queues {
            let named = || queue.spec.groups.iter().flat_map(|group| &group.flavors).map(|(name, _)| name);
            queue.has_topology = named().filter_map(|name| self.flavors.get(name)).any(|it| it.topology.is_some());
            let bad_flavor = named().find_map(|name| {
                let Some(flavor) = self.flavors.get(name) else { return Some(Inactive::FlavorNotFound(name.clone())) };
                if let Some(topology) = flavor.topology.as_ref().filter(|it| !self.topologies.contains_key(*it)) {
                    return Some(Inactive::TopologyNotFound(name.clone(), topology.clone()));
                }
                Some(Inactive::Misconfigured(format!("in its ResourceFlavor {name}, {}", flavor.fault.as_ref()?)))
            });
            let bad_cohort = tree.ancestors(*id).find_map(|cohort| self.cohort_faults.get(&cohort));
            queue.inactive = (queue.spec.closed.clone())
                .or_else(|| tree.cycle(*id).cloned().map(Inactive::CohortCycle))
                .or_else(|| bad_cohort.cloned().map(Inactive::Misconfigured))
                .or(bad_flavor);
            queue.lines.forget_crowding();
            queue.capacities = tree.capacities(*id);
        }
        self.backfills = waiting.queues.values().any(|queue| queue.spec.tuning.backfill);
        true
    }
}
