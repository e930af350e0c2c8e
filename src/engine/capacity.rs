//! Quota that follows the nodes: the nominal quotas of a flavor are shares, of whatever its usable nodes have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::placement::{Bound, Flavor, NodeSpec, Nodes};
use super::policy::{Quota, ResourceGroup};
use super::units::{Amount, FlavorName, IdMap, NodeName, ResourceName, Resources, Time};

/// The first change is taken in at once. While nodes keep changing, the pause before the next doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// By flavor, what there is to share, or why its quotas stand as they are written.
pub type Supplies = BTreeMap<FlavorName, Result<Resources, String>>;

#[derive(Debug, Default)]
pub struct Capacity {
    pub supplies: Supplies,
    /// By node, what the pods of DaemonSets and the static ones request.
    residents: IdMap<NodeName, Resources>,
    is_stale: bool,
    measured_at: Time,
    changed_at: Time,
    pause: Duration,
}

impl Capacity {
    pub fn replace_resident(&mut self, before: Option<&Bound>, after: Option<&Bound>) {
        after.inspect(|pod| self.residents.entry(pod.node.clone()).or_default().add(&pod.occupant.requests));
        if let Some(pod) = before {
            self.residents.entry(pod.node.clone()).and_modify(|all| all.subtract(&pod.occupant.requests));
            if self.residents.get(&pod.node).is_some_and(Resources::is_empty) {
                self.residents.remove(&pod.node);
            }
        }
        self.doubt();
    }

    /// Notes that the nodes have changed.
    pub fn doubt(&mut self) {
        self.is_stale = !self.supplies.is_empty();
    }

    pub fn due_at(&self) -> Option<Time> {
        self.is_stale.then(|| (self.changed_at + self.pause).max(self.measured_at + FIRST_PAUSE))
    }

    /// Whether to measure again. A clock that has stepped back must not put that off.
    pub fn take_due(&mut self, now: Time) -> bool {
        let is_due = self.due_at().is_some_and(|at| at <= now || now < self.measured_at);
        self.measured_at = if is_due { now } else { self.measured_at };
        self.is_stale &= !is_due;
        is_due
    }

    pub fn note_change(&mut self, now: Time) {
        let has_rested = now.since(self.changed_at) > 2 * self.pause.max(LONGEST_PAUSE / 2);
        self.pause = if has_rested { FIRST_PAUSE } else { (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
        self.changed_at = now;
    }

    /// `groups` are those of all queues and cohorts.
    pub fn measure<'a>(
        &self,
        flavors: &IdMap<FlavorName, Flavor>,
        groups: impl Iterator<Item = &'a ResourceGroup>,
        nodes: &Nodes,
        now: Time,
    ) -> Supplies {
        if flavors.values().all(|flavor| flavor.follows.is_none()) {
            return Supplies::new();
        }
        let mut offered = BTreeSet::new();
        for group in groups {
            let named = group.flavors.iter().map(|(flavor, _)| flavor);
            offered.extend(named.flat_map(|flavor| group.resources.iter().map(move |resource| (flavor, resource))));
        }
        let each = flavors.iter().filter_map(|(name, flavor)| {
            let all = (0..nodes.count()).filter_map(|at| Some((&nodes.get(at).name, nodes.get(at).spec.as_ref()?)));
            let supply = flavor.follows.clone()?.and_then(|resources| {
                let own = Vec::from_iter(all.filter(|(_, node)| node.labels.include(&flavor.node_labels)));
                resources.iter().try_for_each(|resource| check(name, resource, flavors, &offered, &own))?;
                let is_closed = |node: &NodeSpec| {
                    flavor.topology.is_some() && node.maintenance.is_some_and(|window| window.start <= now)
                };
                let usable = own.iter().filter(|(_, node)| node.is_usable() && !is_closed(node));
                Ok(self.sum(&resources, usable.copied()))
            });
            Some((name.clone(), supply))
        });
        each.collect()
    }

    fn sum<'a>(
        &self,
        resources: &[ResourceName],
        nodes: impl Iterator<Item = (&'a NodeName, &'a NodeSpec)>,
    ) -> Resources {
        let mut sum = Resources::from_iter(resources.iter().map(|resource| (resource.clone(), Amount::ZERO)));
        for (name, node) in nodes {
            let taken = |resource| self.residents.get(name).map(|all| all.get(resource)).unwrap_or_default();
            resources.iter().for_each(|it| sum.add_to(it, (node.allocatable.get(it) - taken(it)).or_zero()));
        }
        sum
    }
}

fn check(
    name: &FlavorName,
    resource: &ResourceName,
    flavors: &IdMap<FlavorName, Flavor>,
    offered: &BTreeSet<(&FlavorName, &ResourceName)>,
    nodes: &[(&NodeName, &NodeSpec)],
) -> Result<(), String> {
    if !offered.contains(&(name, resource)) {
        return Err(format!("no queue has quota for {resource} in it"));
    }
    if !nodes.is_empty() && nodes.iter().all(|(_, node)| node.allocatable.stated(resource).is_none()) {
        return Err(format!("none of its nodes offers {resource}"));
    }
    let rivals = offered.iter().filter(|(other, covered)| *other != name && *covered == resource);
    let shared =
        rivals.filter_map(|(other, _)| Some((other, &flavors.get(*other)?.node_labels))).find_map(|(other, labels)| {
            Some((other, nodes.iter().filter(|(_, node)| node.labels.include(labels)).map(|(node, _)| node).min()?))
        });
    shared.map_or(Ok(()), |(other, node)| Err(format!("it shares the node {node} with the flavor {other}")))
}

/// Scales the quotas of all queues and cohorts, so that the nominal ones add up to each supply.
///
/// Only CPUs are split. What rounding down leaves goes to the largest remainders, and among equals to the first.
pub fn scale(supplies: &Supplies, all: &mut [Vec<ResourceGroup>]) {
    let supplied = supplies.iter().filter_map(|(flavor, supply)| Some((flavor, supply.as_ref().ok()?)));
    for (flavor, (resource, supply)) in supplied.flat_map(|(flavor, all)| all.iter().map(move |it| (flavor, it))) {
        let mut quotas = Vec::from_iter(all.iter_mut().flatten().filter_map(|group| {
            let at = group.resources.iter().position(|covered| covered == resource)?;
            group.flavors.iter_mut().find(|(name, _)| name == flavor)?.1.get_mut(at)
        }));
        let step = if resource.as_str() == "cpu" { 1 } else { 1000 };
        let (steps, shares) = (supply.millis() / step, quotas.iter().map(|it| it.nominal).sum::<Amount>().millis());
        if shares == 0 {
            continue;
        }
        let exact = |amount: Amount| amount.millis().saturating_mul(steps);
        let scaled =
            |amount: Amount| Amount::from_millis((exact(amount) / shares).saturating_mul(step)).min(Amount::MAX);
        let left = steps - quotas.iter().map(|it| exact(it.nominal) / shares).sum::<i128>();
        quotas.sort_by_key(|it| std::cmp::Reverse(exact(it.nominal) % shares));
        for (place, quota) in (0..).zip(quotas) {
            let nominal = scaled(quota.nominal) + Amount::from_millis(if place < left { step } else { 0 });
            let lent = |limit: Amount| if limit >= quota.nominal { nominal } else { scaled(limit) };
            let (borrowing_limit, lending_limit) = (quota.borrowing_limit.map(scaled), quota.lending_limit.map(lent));
            *quota = Quota { nominal, borrowing_limit, lending_limit };
        }
    }
}
