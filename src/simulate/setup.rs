//! A cluster's configuration as the engine takes it, and the jobs that the rows of a trace make there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::manifests::Manifests;
use super::nodes::Nodes;
use super::spelling::hint;
use super::topologies::{self, Topologies};
use super::trace::Demand;
use super::{calendar, devices};
use crate::api::kueue::{ClusterQueueSpec, FairSharing, StopPolicy};
use crate::api::pod_template::Needs;
use crate::api::{Key, keys};
use crate::engine::Engine;
use crate::engine::budget::Terms;
use crate::engine::placement::{Flavor, Labels, NodeLabels, Placeable, Placement, Request, Toleration};
use crate::engine::policy::{Inactive, QueueSpec, ResourceGroup, Victims};
use crate::engine::reason::Reason;
use crate::engine::requests::{Container, PodResources, Requirements, Role};
use crate::engine::resource_quota::PodUsage;
use crate::engine::units::{Amount, FlavorName, LocalQueueName, QueueName, ResourceName, Resources, Time};
use crate::engine::workload::{PodSet, Shape, Start, Usage};
use crate::settings::Settings;
use crate::settings::choices::Choices;
use crate::state::devices::{Inventory, prices};

/// No object can have this name, so work in this queue waits for ever and disturbs nothing.
pub const NOWHERE: &str = "<held>";

pub struct Setup {
    manifests: Manifests,
    queues: BTreeMap<QueueName, QueueSpec>,
    flavors: BTreeMap<FlavorName, Flavor>,
    topologies: Topologies,
    inventory: Inventory,
    /// The resources that have quota or are transformed, by their names in lower case.
    pub resources: BTreeMap<String, ResourceName>,
    pub settings: Settings,
    /// Where the simulation departs from what the file says.
    pub notes: Vec<String>,
    /// The date at time zero.
    pub(super) origin: Time,
}

/// Where one demand of a trace leads.
pub struct Route {
    pub queue: QueueName,
    pub shape: Arc<Shape>,
    /// What keeps it from ever reaching that queue: the reason of its condition, and the message.
    pub barred: Option<(&'static str, String)>,
    /// The levels that name the domain which it asks to stay in, whether or not that is heeded.
    pub wish: Vec<String>,
    /// That of its Budgets, for a job that has none.
    pub default_limit: Option<Duration>,
}

/// Each nominal quota as it is written.
fn nominal(groups: &[ResourceGroup]) -> impl Iterator<Item = ((FlavorName, ResourceName), Amount)> {
    let offers = groups.iter().flat_map(|group| group.flavors.iter().map(move |offer| (group, offer)));
    offers.flat_map(|(group, (flavor, quotas))| {
        group.resources.iter().zip(quotas).map(|(name, quota)| ((flavor.clone(), name.clone()), quota.nominal))
    })
}

/// The rules of the CRD that the conversion takes for granted.
fn fault(written: &ClusterQueueSpec) -> Option<String> {
    let spec = ClusterQueueSpec { stop_policy: StopPolicy::None, ..written.clone() }.to_engine();
    let uncovered = written.resource_groups.iter().enumerate().find_map(|(index, group)| {
        let mut offered = group.flavors.iter().flat_map(|flavor| &flavor.resources);
        let name = &offered.find(|quota| !group.covered_resources.contains(&quota.name))?.name;
        Some(format!("spec.resourceGroups[{index}] has quota for {name}, which is not among its coveredResources"))
    });
    let stops = spec.fungibility.stop_at_borrowing || spec.fungibility.stop_at_preempting;
    match spec.closed {
        Some(Inactive::Misconfigured(fault)) => Some(fault),
        _ if spec.preemption.while_borrowing.is_some() && spec.preemption.reclaim == Victims::None => {
            Some("spec.preemption.borrowWithinCohort needs a reclaimWithinCohort other than Never".into())
        }
        _ if stops && written.flavor_fungibility.preference.is_some() => {
            Some("spec.flavorFungibility.preference needs whenCanBorrow and whenCanPreempt to be TryNextFlavor".into())
        }
        _ => uncovered,
    }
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
        let faults = (all.cluster_queues.iter().map(|(key, it)| ("ClusterQueue", key, fault(&it.body.spec))))
            .chain(all.cohorts.iter().map(|(key, it)| ("Cohort", key, it.body.spec.to_engine().fault)))
            .chain(all.flavors.iter().map(|(key, it)| ("ResourceFlavor", key, it.body.spec.to_engine(&it.meta).fault)));
        if let Some(fault) = faults.into_iter().find_map(|(kind, key, it)| Some(format!("{kind} {key}: {}", it?))) {
            return Err(fault);
        }
        topologies::fault(&all).map_or(Ok(()), Err)?;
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

    /// `None` if only quota counts.
    pub(super) fn nodes<'a>(&self, wishes: impl Iterator<Item = &'a [String]>) -> Option<Nodes<'a>> {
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
    pub fn quota(&self, engine: &Engine, only: Option<&QueueName>) -> Resources {
        if let Some(name) = only {
            let own = self.queues.get(name).into_iter().flat_map(|spec| nominal(&spec.groups));
            return own
                .map(|(slot, _)| (slot.1.clone(), engine.quota(name, &slot).unwrap_or_default().nominal))
                .collect();
        }
        let cohorts = Vec::from_iter(self.manifests.cohorts.values().map(|it| it.body.spec.to_engine().groups));
        let all =
            Usage::from_iter(self.queues.values().map(|spec| &spec.groups).chain(&cohorts).flat_map(|it| nominal(it)));
        let supplied =
            |(flavor, resource): &(FlavorName, ResourceName)| engine.supply(flavor)?.as_ref().ok()?.stated(resource);
        all.iter().map(|(slot, written)| (slot.1.clone(), supplied(slot).unwrap_or(written))).collect()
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

    fn resource_quotas(&self, namespace: &str) -> impl Iterator<Item = crate::engine::resource_quota::ResourceQuota> {
        let onward = self.manifests.resource_quotas.range(Key::new(namespace, "")..);
        onward.take_while(move |(key, _)| *key.namespace == *namespace).map(|(key, it)| it.body.to_engine(&key.name))
    }

    fn is_usage_based(&self, queue: &str) -> bool {
        self.manifests.cluster_queues.get(&Key::cluster(queue)).is_some_and(|it| it.body.spec.is_usage_based())
    }

    /// Fails if there is no such queue, which is more likely a slip than a job that is meant to wait for ever.
    /// An error has the column first.
    pub fn route(&self, engine: &Engine, demand: &Demand) -> Result<Route, (&'static str, String)> {
        let all = &self.manifests;
        let key =
            demand.queue.split_once('/').map_or(Key::cluster(&demand.queue), |(space, name)| Key::new(space, name));
        let local_queue = all.local_queues.get(&key).map(|local_queue| &local_queue.body.spec);
        if local_queue.is_none() && !all.cluster_queues.contains_key(&key) {
            let known: Vec<String> =
                all.cluster_queues.keys().chain(all.local_queues.keys()).map(Key::to_string).collect();
            let unqualified =
                all.local_queues.keys().find(|local_queue| local_queue.name == key.name).map(Key::to_string);
            let hint = hint(unqualified.as_ref().unwrap_or(&demand.queue), known.iter().map(String::as_str));
            let kind = if key.namespace.is_empty() { "ClusterQueue" } else { "LocalQueue" };
            return Err(("queue", format!("there is no {kind} {}{hint}", demand.queue)));
        }
        let queue: QueueName = local_queue.map_or(&*key.name, |local_queue| &local_queue.cluster_queue).into();
        let barred = match local_queue {
            Some(local_queue) if local_queue.stop_policy != StopPolicy::None => {
                Some(("Suspended", format!("LocalQueue {key} is stopped by its stopPolicy")))
            }
            Some(_) => self.unselected(&queue, &key.namespace).map(|reason| (reason.code(), reason.to_string())),
            None => None,
        };
        let own = LocalQueueName::from(demand.queue.as_str());
        let Terms { has_payer, default_limit, .. } = engine.terms(&queue, &own);
        let local_queue = self.is_usage_based(queue.as_str()).then(|| demand.queue.as_str().into());
        let wish = demand.topology.level.as_ref().map(|level| self.topologies.path_to(level)).transpose();
        let wish = wish.map_err(|fault| ("topology", fault))?.unwrap_or_default();
        // Without a topology the job runs all the same, so that the two can be compared.
        let request =
            self.has_topology(&queue).then(|| Request { level: wish.last().cloned(), ..demand.topology.clone() });
        Ok(Route {
            default_limit,
            shape: Shape {
                local_queue,
                payer: has_payer.then_some(own),
                ..self.shape(demand, &queue, &key.namespace, request)
            }
            .into(),
            queue,
            barred,
            wish,
        })
    }

    fn unselected(&self, queue: &QueueName, namespace: &str) -> Option<Reason> {
        let stated = self.manifests.namespaces.get(&Key::cluster(namespace));
        let mut labels = stated.map(|it| it.body.metadata.labels.clone()).unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        let selected = self.queues.get(queue)?.namespaces.as_ref().is_some_and(|selector| selector.matches(&labels));
        (!selected).then(|| Reason::NamespaceNotSelected { queue: queue.clone(), namespace: namespace.into() })
    }

    fn charge(&self, queue: &QueueName, requests: &Resources) -> Resources {
        let (charges, groups) = (self.settings.charges, self.queues.get(queue).map(|spec| &spec.groups));
        let is_covered = |name: &ResourceName| groups.into_iter().flatten().any(|group| group.resources.contains(name));
        prices::of_requests(&self.inventory, requests).filter(|name| !charges.ignores_undeclared || is_covered(name))
    }

    /// The pods of a row start and end together, so it is a gang wherever nodes or a ResourceQuota have a say.
    fn shape(&self, demand: &Demand, queue: &QueueName, namespace: &str, request: Option<Request>) -> Shape {
        let spelled = |name: &ResourceName| self.resources.get(name.as_str()).unwrap_or(name).clone();
        let requests: Resources = demand.requests.iter().map(|(name, amount)| (spelled(name), amount)).collect();
        let resources = Requirements { limits: requests.clone(), requests };
        let containers = vec![Container { name: "main".into(), role: Role::App, resources }];
        let (pod, needs) = (PodResources { containers, ..PodResources::default() }, Needs::default());
        let (requests, has_nodes) = (pod.requests(), !self.manifests.nodes.is_empty());
        let has_quota = self.resource_quotas(namespace).next().is_some();
        // Nodes with a device are mostly tainted with its name, and work that asks for it tolerates that.
        let tainted = requests.iter().map(|(name, _)| name.to_string()).filter(|name| name.contains('/'));
        let on_node = devices::by_quota(&self.inventory, &requests);
        let tolerations = tainted.map(|key| Toleration { key, value: None, effect: String::new() }).collect();
        let occupant = has_nodes.then(|| Arc::new(needs.occupant(namespace, Labels::new(), on_node.clone())));
        let pods = PodSet {
            topology: request
                .zip(occupant.clone())
                .map(|(request, occupant)| Placeable { request, occupant, is_marked: false }.into()),
            name: "main".into(),
            count: demand.pods,
            min_count: demand.pods,
            usage: if has_quota { PodUsage::new(&pod, needs.class(&pod)) } else { PodUsage::default() },
            placement: Placement { tolerations, ..Placement::default() },
            occupant,
            requests: self.charge(queue, &requests),
            on_node: Some(on_node),
            ..PodSet::default()
        };
        let start = if has_nodes || has_quota { Start::Gang } else { Start::Elsewhere };
        Shape { namespace: namespace.into(), pod_sets: vec![pods], start, ..Shape::default() }
    }
}
