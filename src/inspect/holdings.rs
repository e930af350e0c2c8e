//! What the nodes of each flavor can really give, and the pods that take some of it outside any queue.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::answers::{Supply, Unqueued};
use super::view::View;
use crate::api::builtin::Node;
use crate::api::{Body, Pod, Uid, Workload, keys};
use crate::engine::units::{FlavorName, ResourceName, Resources};
use crate::reconcile::workload::facts::facts;
use crate::state::{PodRef, costs};

/// The live pods on nodes, each with whether a queue counts it.
pub struct Bound<'a>(Vec<(&'a PodRef, &'a str, bool)>);

pub fn is_device(resource: &ResourceName) -> bool {
    resource.as_str().contains('/')
}

impl<'a> Bound<'a> {
    pub fn of(view: &'a View) -> Self {
        let cache = &view.state.cache;
        let holders = cache.workloads.all().filter(|it| it.body.status.reservation().is_some());
        let charged: HashSet<&Uid> =
            holders.flat_map(|it| facts(&view.state, it).live).map(|pod| &pod.meta.uid).collect();
        // Pods of a Workload that someone else runs, and those of an earlier admission, name it.
        let is_queued = |pod: &PodRef| {
            let named = pod.meta.annotations.get(keys::WORKLOAD).map(|name| pod.meta.key().sibling(name));
            charged.contains(&pod.meta.uid) || named.is_some_and(|key| cache.workloads.get(&key).is_some())
        };
        let seen =
            cache.pods.all().filter(|pod| pod.body.is_live() && view.access.sees(Workload::KIND, &pod.meta.namespace));
        Self(seen.filter_map(|pod| Some((pod, pod.body.node.as_deref()?, is_queued(pod)))).collect())
    }

    /// By controller, the largest first.
    pub fn unqueued(&self, view: &View, is_wanted: impl Fn(&PodRef, &str, &Resources) -> bool) -> Vec<Unqueued> {
        let mut all: BTreeMap<(&str, String), Unqueued> = BTreeMap::new();
        for (pod, node, _) in self.0.iter().filter(|(.., is_queued)| !is_queued) {
            let cost = costs::of_pod(&view.state.cache, pod).filter(|name| name.as_str() != "pods");
            if !is_wanted(pod, node, &cost) {
                continue;
            }
            let (kind, name) = pod
                .meta
                .controller
                .as_ref()
                .map_or(("pod".into(), &pod.meta.name), |it| (it.kind.to_lowercase(), &it.name));
            let (namespace, name, since) =
                (&*pod.meta.namespace, format!("{kind}/{name}"), pod.meta.creation_timestamp);
            let blank = || Unqueued { namespace: namespace.into(), name: name.clone(), since, ..Unqueued::default() };
            let row = all.entry((namespace, name.clone())).or_insert_with(blank);
            (row.pods, row.since) = (row.pods + 1, row.since.min(since));
            row.holds.add(&cost);
            row.nodes.push((*node).into());
        }
        let mut all = Vec::from_iter(all.into_values());
        for row in &mut all {
            row.nodes.sort_unstable();
            row.nodes.dedup();
        }
        let devices = |row: &Unqueued| row.holds.iter().filter(|(name, _)| is_device(name)).map(|(_, it)| it).max();
        all.sort_by_key(|row| std::cmp::Reverse(devices(row)));
        all
    }

    /// One for each quota that nodes have to meet. There are none for whoever cannot see them and their pods.
    pub fn supplies(&self, view: &View) -> Vec<Supply> {
        let cache = &view.state.cache;
        if ![Node::KIND, Pod::KIND, Workload::KIND].iter().all(|kind| view.access.sees(kind, "")) {
            return Vec::new();
        }
        let mut taken: HashMap<&str, [Resources; 2]> = HashMap::new();
        for (pod, node, is_queued) in &self.0 {
            taken.entry(node).or_default()[usize::from(*is_queued)].add(&pod.body.occupant.requests);
        }
        let mut quotas: BTreeMap<&FlavorName, BTreeMap<&ResourceName, f64>> = BTreeMap::new();
        for gauge in view.branches.iter().flat_map(|root| &root.gauges) {
            *quotas.entry(&gauge.flavor).or_default().entry(&gauge.resource).or_default() += gauge.nominal;
        }
        let listed: HashSet<_> =
            cache.nodes.all().flat_map(|it| it.body.0.allocatable.iter().map(|(name, _)| name)).collect();
        let mut supplies = Vec::new();
        for (name, quotas) in quotas {
            let Some(flavor) = cache.flavors.named(name.as_str()).map(|it| it.body.spec.to_engine(&it.meta)) else {
                continue;
            };
            let nodes = Vec::from_iter(cache.nodes.all().filter(|it| it.body.0.labels.include(&flavor.node_labels)));
            let usable = Vec::from_iter(nodes.iter().filter(|it| it.body.0.is_usable()));
            // A quota may be for what no node has, such as licences.
            let is_gone = nodes.is_empty() && !flavor.node_labels.is_empty();
            for (resource, quota) in quotas.into_iter().filter(|(resource, _)| is_gone || listed.contains(resource)) {
                let [mut for_queues, mut unqueued, mut free] = [0.0; 3];
                for node in &usable {
                    let [outside, inside] =
                        [0, 1].map(|at| taken.get(&*node.meta.name).map_or(0.0, |it| it[at].get(resource).as_units()));
                    let left = (node.body.0.allocatable.get(resource).as_units() - outside).max(0.0);
                    (for_queues, unqueued, free) =
                        (for_queues + left, unqueued + outside, free + (left - inside).max(0.0));
                }
                let [quota, for_queues, unqueued, free] = [quota, for_queues, unqueued, free].map(rounded);
                let (flavor, resource, autoscaled) = (name.to_string(), resource.to_string(), flavor.autoscaled);
                let (nodes, usable_nodes) = (nodes.len(), usable.len());
                supplies.push(Supply {
                    flavor,
                    resource,
                    quota,
                    for_queues,
                    unqueued,
                    free,
                    nodes,
                    usable_nodes,
                    autoscaled,
                });
            }
        }
        supplies
    }
}

/// Sums of binary fractions are a little off, and no quantity is finer than this.
pub fn rounded(units: f64) -> f64 {
    (units * 1000.0).round() / 1000.0
}
