//! Where each demand of a trace leads under one configuration: its queue, and the shape that the engine is given.

use std::sync::Arc;
use std::time::Duration;

use super::devices;
use super::flavors::{self, Usable};
use super::setup::Setup;
use super::spelling::hint;
use super::trace::{Demand, Pods};
use crate::api::Key;
use crate::api::kueue::StopPolicy;
use crate::api::pod_template::Needs;
use crate::engine::Engine;
use crate::engine::budget::Terms;
use crate::engine::placement::{Labels, Placeable, Request, Slice};
use crate::engine::policy::ResourceGroup;
use crate::engine::reason::Reason;
use crate::engine::requests::{Container, PodResources, Requirements, Role};
use crate::engine::resource_quota::PodUsage;
use crate::engine::units::{LocalQueueName, QueueName, ResourceName, Resources};
use crate::engine::workload::{PodSet, Shape, Start};
use crate::state::devices::prices;

/// No object can have this name, so work in this queue waits for ever and disturbs nothing.
pub const NOWHERE: &str = "<held>";

pub struct Route {
    pub queue: QueueName,
    pub shape: Arc<Shape>,
    /// What keeps it from ever reaching that queue: the reason of its condition, and the message.
    pub barred: Option<(&'static str, String)>,
    /// For each pod set, the levels that name the domain which it asks to stay in, whether or not that is heeded.
    pub wishes: Vec<Vec<String>>,
    /// That of its Budgets, for a job that has none.
    pub default_limit: Option<Duration>,
}

pub struct Router<'a> {
    setup: &'a Setup,
    idle: &'a Engine,
    usable: Usable,
}

impl<'a> Router<'a> {
    pub fn new(setup: &'a Setup, idle: &'a Engine) -> Self {
        let nodes = Vec::from_iter(setup.manifests.nodes.values().map(|node| &node.body.0));
        Self { setup, idle, usable: Usable::new(setup.flavors.clone(), &nodes) }
    }

    /// Fails if there is no such queue, which is more likely a slip than a job that is meant to wait for ever.
    /// An error has the column first.
    pub fn route(&self, demand: &Demand) -> Result<Route, (&'static str, String)> {
        let (setup, all) = (self.setup, &self.setup.manifests);
        let key =
            demand.queue.split_once('/').map_or(Key::cluster(&demand.queue), |(space, name)| Key::new(space, name));
        let local_queue = all.local_queues.get(&key).map(|local_queue| &local_queue.body.spec);
        if local_queue.is_none() && !all.cluster_queues.contains_key(&key) {
            let known = Vec::from_iter(setup.queue_names());
            let unqualified =
                all.local_queues.keys().find(|local_queue| local_queue.name == key.name).map(Key::to_string);
            let hint = hint(unqualified.as_ref().unwrap_or(&demand.queue), known.iter().map(String::as_str));
            let kind = if key.namespace.is_empty() { "ClusterQueue" } else { "LocalQueue" };
            return Err(("queue", format!("there is no {kind} {}{hint}", demand.queue)));
        }
        let queue: QueueName = local_queue.map_or(&*key.name, |local_queue| &local_queue.cluster_queue).into();
        let (wishes, requests) = self.requests(demand).map_err(|fault| ("topology", fault))?;
        // Without a topology the job runs all the same, so that the two can be compared.
        let is_placed = setup.has_topology(&queue);
        let has_quota = setup.resource_quotas(&key.namespace).next().is_some();
        let sets = demand.sets.iter().zip(requests);
        let sets =
            sets.map(|(pods, it)| self.pod_set(pods, &queue, &key.namespace, is_placed.then_some(it), has_quota));
        let pod_sets = Vec::from_iter(sets);
        let barred = match local_queue {
            Some(local_queue) if local_queue.stop_policy != StopPolicy::None => {
                Some(("Suspended", format!("LocalQueue {key} is stopped by its stopPolicy")))
            }
            Some(_) => self.unselected(&queue, &key.namespace).map(|reason| (reason.code(), reason.to_string())),
            None => None,
        };
        let shut_out = |(pods, set): (&Pods, _)| flavors::shut_out(&queue, self.groups(&queue), &pods.flavors, set);
        let barred =
            barred.or_else(|| Some(("NoMatchingFlavor", demand.sets.iter().zip(&pod_sets).find_map(shut_out)?)));
        let own = LocalQueueName::from(demand.queue.as_str());
        let Terms { has_payer, default_limit, .. } = self.idle.terms(&queue, &own);
        let shape = Shape {
            namespace: (*key.namespace).into(),
            pod_sets,
            // Its pods start and end together, so it is a gang wherever nodes or a ResourceQuota have a say.
            start: if !all.nodes.is_empty() || has_quota { Start::Gang } else { Start::Elsewhere },
            local_queue: setup.is_usage_based(queue.as_str()).then(|| own.clone()),
            payer: has_payer.then_some(own),
            ..Shape::default()
        };
        Ok(Route { queue, shape: shape.into(), barred, wishes, default_limit })
    }

    /// The wishes of its pod sets, and their requests with each level named in full.
    fn requests(&self, demand: &Demand) -> Result<(Vec<Vec<String>>, Vec<Request>), String> {
        let path = |level: &String| self.setup.topologies.path_to(level);
        let each = demand.sets.iter().map(|Pods { topology, .. }| {
            let wish = topology.level.as_ref().map(path).transpose()?.unwrap_or_default();
            let slice = |it: &Slice| Ok(Slice { level: path(&it.level)?.pop().unwrap_or_default(), size: it.size });
            let slices = topology.slices.iter().map(slice).collect::<Result<_, String>>()?;
            let request = Request { level: wish.last().cloned(), slices, ..topology.clone() };
            Ok((wish, request))
        });
        let (wishes, requests): (_, Vec<Request>) = each.collect::<Result<_, String>>()?;
        let differ =
            |a: &Request, b: &Request| a.group == b.group && (&a.level, a.is_required) != (&b.level, b.is_required);
        match requests.iter().find_map(|a| a.group.as_ref().filter(|_| requests.iter().any(|b| differ(a, b)))) {
            Some(group) => Err(format!("the pod sets of the group {group} ask for different levels")),
            None => Ok((wishes, requests)),
        }
    }

    fn unselected(&self, queue: &QueueName, namespace: &str) -> Option<Reason> {
        let stated = self.setup.manifests.namespaces.get(&Key::cluster(namespace));
        let mut labels = stated.map(|it| it.body.metadata.labels.clone()).unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        let selector = self.setup.queues.get(queue)?.namespaces.as_ref();
        let selected = selector.is_some_and(|selector| selector.matches(&labels));
        (!selected).then(|| Reason::NamespaceNotSelected { queue: queue.clone(), namespace: namespace.into() })
    }

    fn groups(&self, queue: &QueueName) -> &[ResourceGroup] {
        self.setup.queues.get(queue).map_or(&[], |spec| &spec.groups)
    }

    fn pod_set(
        &self,
        pods: &Pods,
        queue: &QueueName,
        namespace: &str,
        request: Option<Request>,
        has_quota: bool,
    ) -> PodSet {
        let Setup { resources, inventory, manifests, settings, .. } = self.setup;
        let spelled = |name: &ResourceName| resources.get(name.as_str()).unwrap_or(name).clone();
        let requests: Resources = pods.requests.iter().map(|(name, amount)| (spelled(name), amount)).collect();
        let resources = Requirements { limits: requests.clone(), requests };
        let containers = vec![Container { name: "main".into(), role: Role::App, resources }];
        let (pod, needs) = (PodResources { containers, ..PodResources::default() }, Needs::default());
        let (requests, groups) = (pod.requests(), self.groups(queue));
        let is_covered = |name: &ResourceName| groups.iter().any(|group| group.resources.contains(name));
        let on_node = devices::by_quota(inventory, &requests);
        let occupant =
            (!manifests.nodes.is_empty()).then(|| Arc::new(needs.occupant(namespace, Labels::new(), on_node.clone())));
        PodSet {
            topology: request
                .zip(occupant.clone())
                .map(|(request, occupant)| Placeable { request, occupant, is_marked: false }.into()),
            name: if pods.name.is_empty() { "main".into() } else { pods.name.clone() },
            count: pods.count,
            min_count: pods.count,
            usage: if has_quota { PodUsage::new(&pod, needs.class(&pod)) } else { PodUsage::default() },
            placement: self.usable.placement(&pods.flavors, &requests, groups),
            occupant,
            requests: prices::of_requests(inventory, &requests)
                .filter(|name| !settings.charges.ignores_undeclared || is_covered(name)),
            on_node: Some(on_node),
            ..PodSet::default()
        }
    }
}
