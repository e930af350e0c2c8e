//! Which flavors a pod set can use. A trace names them, in place of the selectors and tolerations that decide it.

use std::collections::{BTreeMap, BTreeSet};

use super::spelling::{listed, quoted};
use crate::engine::placement::{Flavor, NodeSpec, Placement, Taint, Toleration};
use crate::engine::policy::ResourceGroup;
use crate::engine::units::{FlavorName, QueueName, Resources};
use crate::engine::workload::PodSet;

/// Kubernetes sets these for a node's troubles.
const TROUBLES: &str = "node.kubernetes.io/";

#[derive(Default)]
pub struct Usable {
    flavors: BTreeMap<FlavorName, Flavor>,
    /// What a pod must tolerate to use each: its own taints, and those that all its nodes have.
    taints: BTreeMap<FlavorName, Vec<Taint>>,
}

/// Nodes with a device are mostly tainted with its name, and work that asks for it tolerates that.
fn of_devices(requests: &Resources) -> impl Iterator<Item = Toleration> {
    let names = requests.iter().map(|(name, _)| name.to_string()).filter(|name| name.contains('/'));
    names.map(|key| Toleration { key, value: None, effect: String::new() })
}

impl Usable {
    pub fn new(flavors: BTreeMap<FlavorName, Flavor>, nodes: &[&NodeSpec]) -> Self {
        let taints = flavors.iter().map(|(name, flavor)| {
            let own = || nodes.iter().filter(|node| node.labels.include(&flavor.node_labels));
            let is_common =
                |taint: &&Taint| !taint.key.starts_with(TROUBLES) && own().all(|it| it.taints.contains(taint));
            let common = own().take(1).flat_map(|node| &node.taints).filter(is_common);
            (name.clone(), flavor.taints.iter().chain(common).cloned().collect())
        });
        Self { taints: taints.collect(), flavors }
    }

    /// For pods in a queue with these groups. A group with none of the flavors is left free, unless the queue lacks
    /// one that is named: that one may have been taken out of this very group.
    pub fn placement(&self, named: &[String], requests: &Resources, groups: &[ResourceGroup]) -> Placement {
        let named = BTreeSet::from_iter(named.iter().map(String::as_str));
        let is_named = |name: &&FlavorName| named.contains(name.as_str());
        let offered = |group: &ResourceGroup| Vec::from_iter(group.flavors.iter().map(|(name, _)| name.clone()));
        let offered = Vec::from_iter(groups.iter().map(offered));
        let taken = Vec::from_iter(offered.iter().flatten().filter(is_named));
        let limited = offered.iter().filter(|all| taken.len() < named.len() || all.iter().any(|name| is_named(&name)));
        let taints = taken.iter().filter_map(|name| self.taints.get(*name)).flatten();
        let tolerated = taints.map(|it| Toleration {
            key: it.key.clone(),
            value: Some(it.value.clone()),
            effect: it.effect.clone(),
        });
        Placement {
            tolerations: of_devices(requests).chain(tolerated).collect(),
            barred: limited.flatten().filter(|name| !is_named(name)).cloned().collect(),
            ..Placement::default()
        }
    }

    /// What a trace must name for real pods. That is nothing if they are as free as a row without names, so that
    /// they would take a flavor that is added. `used` has those that they did run on.
    pub fn names(&self, mut placement: Placement, requests: &Resources, used: &BTreeSet<&str>) -> Vec<String> {
        let plain = Placement { tolerations: of_devices(requests).collect(), ..Placement::default() };
        placement.tolerations.extend(plain.tolerations.clone());
        let suited = |pods: &Placement| {
            let each = self.flavors.iter().filter(|(name, flavor)| {
                let passes = |taint: &Taint| !taint.repels(pods.tolerations.iter().chain(&flavor.tolerations));
                flavor.is_selectable_by(pods) && self.taints[*name].iter().all(passes)
            });
            BTreeSet::from_iter(each.map(|(name, _)| name.as_str()))
        };
        let tested = placement.affinity.iter().flat_map(|term| &term.0).map(|rule| &rule.key);
        let mut keys = placement.node_selector.keys().chain(tested);
        let is_choosy = keys.any(|key| self.flavors.values().any(|flavor| flavor.node_labels.contains_key(key)));
        let mut own = suited(&placement);
        own.extend(used.iter().filter(|name| self.flavors.contains_key(&(**name).into())));
        if is_choosy || own != suited(&plain) { own.into_iter().map(String::from).collect() } else { Vec::new() }
    }
}

/// Why a pod set can have none of the flavors of a group that it needs.
pub fn shut_out(queue: &QueueName, groups: &[ResourceGroup], named: &[String], set: &PodSet) -> Option<String> {
    let is_closed = |group: &&ResourceGroup| group.flavors.iter().all(|(name, _)| set.placement.barred.contains(name));
    let mut resources = groups.iter().filter(|_| !named.is_empty()).filter(is_closed).flat_map(|it| &it.resources);
    let resource = resources.find(|name| set.need(name, 1).is_some())?;
    let named = listed(&named.iter().map(|name| quoted(name)).collect());
    Some(format!("It can use only {named}, and ClusterQueue {queue} has no such flavor for {resource}"))
}
