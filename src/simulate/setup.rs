//! A cluster's configuration as the engine takes it.

use std::collections::{BTreeMap, BTreeSet};

use super::manifests::Manifests;
use super::nodes::Nodes;
use super::topologies::Topologies;
use super::trace::Site;
use super::{calendar, devices};
use crate::api::kueue::FairSharing;
use crate::api::{Key, keys};
use crate::engine::Engine;
use crate::engine::placement::{Flavor, Labels, NodeLabels};
use crate::engine::policy::{QueueSpec, ResourceGroup};
use crate::engine::resource_quota::ResourceQuota;
use crate::engine::units::{Amount, FlavorName, QueueName, ResourceName, Time};
use crate::engine::workload::Usage;
use crate::settings::Settings;
use crate::settings::choices::Choices;
use crate::state::devices::Inventory;

pub struct Setup {
    pub(super) manifests: Manifests,
    pub(super) queues: BTreeMap<QueueName, QueueSpec>,
    pub(super) flavors: BTreeMap<FlavorName, Flavor>,
    pub(super) topologies: Topologies,
    pub(super) inventory: Inventory,
    /// The resources that have quota or are transformed, by their names in lower case.
    pub resources: BTreeMap<String, ResourceName>,
    pub settings: Settings,
    /// Where the simulation departs from what the file says.
    pub notes: Vec<String>,
    /// The date at time zero.
    pub(super) origin: Time,
}

/// Each nominal quota as it is written.
fn nominal(groups: &[ResourceGroup]) -> impl Iterator<Item = ((FlavorName, ResourceName), Amount)> {
    let offers = groups.iter().flat_map(|group| group.flavors.iter().map(move |offer| (group, offer)));
    offers.flat_map(|(group, (flavor, quotas))| {
        group.resources.iter().zip(quotas).map(|(name, quota)| ((flavor.clone(), name.clone()), quota.nominal))
    })
}

impl Setup {
    pub fn read(yaml: &str) -> Result<Self, String> {
        Self::read_with(yaml, Choices::default())
    }

    /// `given` wins over any PublishedSettings among the objects.
    pub fn read_with(yaml: &str, given: Choices) -> Result<Self, String> {
        let mut all = Manifests::read(yaml)?;
        let published = all.settings.get(&Key::cluster(keys::MUSTER)).map(|it| Choices::published(&it.body));
        let settings = published.transpose().and_then(|published| given.over(published.unwrap_or_default()).settings());
        let settings = settings.map_err(|fault| format!("PublishedSettings {}: {fault}", keys::MUSTER))?;
        let inventory = devices::inventory(&all, settings.charges)?;
        devices::add_to_nodes(&inventory, settings.charges, &mut all);
        calendar::fault(&all).map_or(Ok(()), Err)?;
        if all.cluster_queues.is_empty() {
            return Err("it defines no ClusterQueue".into());
        }
        let ignored = all.ignored.iter().map(|(kind, count)| format!("{count} object(s) of kind {kind} are ignored"));
        let mut notes: Vec<String> = ignored.collect();
        let idle = all.policies.keys().filter(|key| !all.cluster_queues.contains_key(key));
        notes.extend(idle.map(|key| format!("QueuePolicy {key} has no effect, as no ClusterQueue has its name")));
        let mut queues = BTreeMap::new();
        for (key, queue) in &all.cluster_queues {
            let mut spec = queue.body.spec.to_engine();
            spec.tuning = all.policies.get(key).map(|policy| policy.body.spec.to_engine()).unwrap_or_default();
            for rule in queue.body.spec.checks() {
                notes.push(format!("the admission check {} of ClusterQueue {key} is taken to pass at once", rule.name));
                let check = all.checks.get(&Key::cluster(&rule.name)).and_then(|check| check.body.spec.as_ref());
                if check.is_some_and(|check| check.controller_name == keys::PROVISIONING_CONTROLLER) {
                    spec.provisioned
                        .extend(all.flavors.keys().filter(|it| rule.covers(&it.name)).map(|it| (*it.name).into()));
                }
            }
            if spec.namespaces.is_none() {
                notes.push(format!("ClusterQueue {key} has no namespaceSelector, so in a cluster it admits nothing"));
            }
            queues.insert((*key.name).into(), spec);
        }
        let covered = queues.values().flat_map(|spec: &QueueSpec| &spec.groups).flat_map(|group| &group.resources);
        let covered = covered.chain(settings.charges.transformations.keys());
        let backed = all.device_classes.values().filter_map(|it| it.body.spec.extended_resource_name.as_deref());
        let named = covered.cloned().chain(backed.map(ResourceName::from));
        let resources = named.map(|name| (name.as_str().to_lowercase(), name)).collect();
        let flavors = all.flavors.iter().map(|(key, it)| ((*key.name).into(), it.body.spec.to_engine(&it.meta)));
        let mut flavors: BTreeMap<FlavorName, Flavor> = flavors.collect();
        for (name, flavor) in flavors.iter_mut().filter(|(_, it)| it.topology.is_some() && all.nodes.is_empty()) {
            notes.push(format!("the topology of ResourceFlavor {name} has no effect, as there are no Nodes"));
            flavor.topology = None;
        }
        for (name, flavor) in flavors.iter_mut().filter(|(_, it)| it.follows.is_some() && all.nodes.is_empty()) {
            notes.push(format!("the quotas of ResourceFlavor {name} are as written, as there are no Nodes to follow"));
            flavor.follows = None;
        }
        notes.extend(calendar::notes(&all));
        Ok(Self {
            origin: Time(0),
            topologies: Topologies::of(&all),
            manifests: all,
            inventory,
            queues,
            flavors,
            resources,
            settings,
            notes,
        })
    }

    /// Has each of two configurations know the levels of the other.
    pub fn share_levels(&mut self, other: &mut Self) {
        self.topologies.borrow(&other.topologies);
        other.topologies.borrow(&self.topologies);
    }

    /// Of ClusterQueues, and of LocalQueues with their namespace.
    pub(super) fn queue_names(&self) -> impl Iterator<Item = String> {
        self.manifests.cluster_queues.keys().chain(self.manifests.local_queues.keys()).map(Key::to_string)
    }

    pub fn add_names_to(&self, site: &mut Site) {
        site.queues.extend(self.queue_names());
        site.resources.extend(self.resources.keys().cloned());
        site.flavors.extend(self.flavors.keys().map(FlavorName::to_string));
    }

    /// `None` if only quota counts.
    pub(super) fn nodes<'a>(&self, wishes: impl Iterator<Item = &'a [Vec<String>]>) -> Option<Nodes<'a>> {
        let nodes = Some(&self.manifests.nodes).filter(|nodes| !nodes.is_empty())?;
        let named = self.queues.values().flat_map(|spec| &spec.groups).flat_map(|group| &group.flavors);
        let measured = BTreeSet::from_iter(named.map(|(name, _)| name)).into_iter().filter_map(|name| {
            let flavor = self.flavors.get(name).filter(|flavor| !flavor.autoscaled || flavor.topology.is_some())?;
            let has_labels = |node: &&NodeLabels| node.include(&flavor.node_labels);
            let own = Vec::from_iter(nodes.values().map(|node| &node.body.0.labels).filter(has_labels));
            Some((name.clone(), self.topologies.measure(&Key::cluster(name.as_str()), &own)))
        });
        let specs = nodes.iter().map(|(key, node)| ((*key.name).into(), calendar::node(node, self.origin)));
        let mut all = Nodes::new(specs.collect(), self.flavors.clone(), &measured.collect(), wishes.collect());
        nodes.values().for_each(|node| all.plan_outage(&(*node.meta.name).into(), calendar::outage(node, self.origin)));
        Some(all)
    }

    pub(super) fn has_topology(&self, queue: &QueueName) -> bool {
        let mut named = self.queues.get(queue).into_iter().flat_map(|spec| &spec.groups).flat_map(|it| &it.flavors);
        named.any(|(name, _)| self.flavors.get(name).is_some_and(|flavor| flavor.topology.is_some()))
    }

    /// The nominal quota of one queue, or of all queues and cohorts. Where it follows the nodes, it is that of an engine.
    pub fn quota(&self, engine: &Engine, only: Option<&QueueName>) -> Usage {
        if let Some(name) = only {
            let own = self.queues.get(name).into_iter().flat_map(|spec| nominal(&spec.groups));
            return own
                .map(|(slot, _)| (slot.clone(), engine.quota(name, &slot).unwrap_or_default().nominal))
                .collect();
        }
        let cohorts = Vec::from_iter(self.manifests.cohorts.values().map(|it| it.body.spec.to_engine().groups));
        let all =
            Usage::from_iter(self.queues.values().map(|spec| &spec.groups).chain(&cohorts).flat_map(|it| nominal(it)));
        let supplied =
            |(flavor, resource): &(FlavorName, ResourceName)| engine.supply(flavor)?.as_ref().ok()?.stated(resource);
        all.iter().map(|(slot, written)| (slot.clone(), supplied(slot).unwrap_or(written))).collect()
    }

    /// One that has taken in its configuration, and has no work.
    pub(super) fn idle_engine(&self) -> Engine {
        let mut engine = self.engine();
        engine.decide(Time(0));
        engine
    }

    /// Why flavors that are to follow their nodes do not.
    pub(super) fn refusals(&self, engine: &Engine) -> Vec<String> {
        let each = self.flavors.keys().filter_map(|name| Some((name, engine.supply(name)?.as_ref().err()?)));
        each.map(|(name, why)| format!("{} of ResourceFlavor {name} is refused: {why}", keys::FOLLOW_NODES)).collect()
    }

    pub fn engine(&self) -> Engine {
        let (all, mut engine) = (&self.manifests, Engine::new(self.settings.rules));
        all.topologies.iter().for_each(|(key, it)| engine.set_topology(&key.name, Some(it.body.spec.to_engine())));
        self.flavors.iter().for_each(|(name, flavor)| engine.set_flavor(name, Some(flavor.clone())));
        all.cohorts.iter().for_each(|(key, it)| engine.set_cohort(&(*key.name).into(), &it.body.spec.to_engine()));
        all.nodes
            .iter()
            .for_each(|(key, node)| _ = engine.set_node(&(*key.name).into(), Some(calendar::node(node, self.origin))));
        // `route` asks the selectors, because a row that names a ClusterQueue has no namespace to be judged by.
        for (name, spec) in &self.queues {
            engine.set_queue(name, Some(QueueSpec { namespaces: Some(Default::default()), ..spec.clone() }));
        }
        for namespace in all.local_queues.keys().map(|key| &*key.namespace).chain([""]).collect::<BTreeSet<_>>() {
            engine.set_namespace(&namespace.into(), Some(Labels::new()));
            engine.set_resource_quotas(&namespace.into(), self.resource_quotas(namespace).collect());
        }
        for (key, local_queue) in
            all.local_queues.iter().filter(|(_, it)| self.is_usage_based(&it.body.spec.cluster_queue))
        {
            let weight = FairSharing::weight(local_queue.body.spec.fair_sharing.as_ref());
            engine.open_account(&key.to_string().as_str().into(), weight, None);
        }
        calendar::set_budgets(&mut engine, all, self.origin);
        engine
    }

    pub(super) fn resource_quotas(&self, namespace: &str) -> impl Iterator<Item = ResourceQuota> {
        let onward = self.manifests.resource_quotas.range(Key::new(namespace, "")..);
        onward.take_while(move |(key, _)| *key.namespace == *namespace).map(|(key, it)| it.body.to_engine(&key.name))
    }

    pub(super) fn is_usage_based(&self, queue: &str) -> bool {
        self.manifests.cluster_queues.get(&Key::cluster(queue)).is_some_and(|it| it.body.spec.is_usage_based())
    }
}
