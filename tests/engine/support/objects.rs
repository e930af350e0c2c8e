//! Short ways to write queues, cohorts, jobs and ResourceQuotas. A bare number is CPU.

use std::time::Duration;

use muster::engine::placement::{Labels, Placement, Taint};
use muster::engine::placement::{NodeSpec, Occupant};
use muster::engine::policy::{CohortSpec, QueueSpec, Quota, ResourceGroup, Strategy, Victims, Weight};
use muster::engine::requests::{Container, PodResources, Requirements, Role};
use muster::engine::resource_quota::{Meter, PodClass, PodUsage, ResourceQuota};
use muster::engine::units::{Amount, Priority, Resources};
use muster::engine::workload::{PodSet, Shape, Start};

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().map(|pair| pair.split_once('=').unwrap())
}

/// Reads `cpu=1 memory=1Gi`.
pub fn amounts(text: &str) -> Resources {
    pairs(text).map(|(name, amount)| (name.into(), amount.parse().unwrap())).collect()
}

pub fn labels(text: &str) -> Labels {
    pairs(text).map(|(key, value)| (key.into(), value.into())).collect()
}

/// Reads each flavor's nominal quota from `cpu=1 memory=1Gi`.
pub fn group(flavors: &[(&str, &str)]) -> ResourceGroup {
    let quotas = |text| amounts(text).iter().map(|(_, nominal)| Quota { nominal, ..Default::default() }).collect();
    ResourceGroup {
        resources: amounts(flavors[0].1).iter().map(|(name, _)| name.clone()).collect(),
        flavors: flavors.iter().map(|(flavor, text)| ((*flavor).into(), quotas(text))).collect(),
    }
}

pub fn resource_quota(hard: &str) -> ResourceQuota {
    let hard = pairs(hard).map(|(key, amount)| (Meter::parse(key).unwrap(), amount.parse().unwrap()));
    ResourceQuota { name: "limits".into(), hard: hard.collect(), ..Default::default() }
}

pub fn cohort(parent: Option<&str>, cpu: i64) -> CohortSpec {
    let groups = vec![group(&[("default", &format!("cpu={cpu}"))])];
    CohortSpec { parent: parent.map(Into::into), groups, ..Default::default() }
}

pub fn node(cpu: i64) -> NodeSpec {
    NodeSpec { allocatable: amounts(&format!("cpu={cpu} memory=1000 pods=110")), ..Default::default() }
}

pub fn cordoned(node: NodeSpec) -> NodeSpec {
    let taint =
        Taint { key: "node.kubernetes.io/unschedulable".into(), value: String::new(), effect: "NoSchedule".into() };
    NodeSpec { taints: vec![taint], ..node }
}

#[derive(Clone)]
pub struct Queue {
    pub name: String,
    pub spec: QueueSpec,
}

pub fn queue(name: &str, cpu: i64) -> Queue {
    queue_of(name, &[("default", &format!("cpu={cpu}"))])
}

pub fn queue_of(name: &str, flavors: &[(&str, &str)]) -> Queue {
    let spec = QueueSpec { groups: vec![group(flavors)], namespaces: Some(Default::default()), ..Default::default() };
    Queue { name: name.into(), spec }
}

impl Queue {
    pub fn with(mut self, edit: impl FnOnce(&mut QueueSpec)) -> Self {
        edit(&mut self.spec);
        self
    }

    pub fn under(self, cohort: &str) -> Self {
        self.with(|spec| spec.cohort = Some(cohort.into()))
    }

    pub fn strict(self) -> Self {
        self.with(|spec| spec.strategy = Strategy::Strict)
    }

    pub fn weighing(self, weight: f64) -> Self {
        self.with(|spec| spec.weight = Weight(weight))
    }

    pub fn borrows_at_most(self, cpu: i64) -> Self {
        self.with(|spec| spec.groups[0].flavors[0].1[0].borrowing_limit = Some(Amount::units(cpu)))
    }

    pub fn lends_at_most(self, cpu: i64) -> Self {
        self.with(|spec| spec.groups[0].flavors[0].1[0].lending_limit = Some(Amount::units(cpu)))
    }

    /// Higher priority evicts lower within the queue.
    pub fn preempting(self) -> Self {
        self.with(|spec| spec.preemption.within_queue = Victims::LowerPriority)
    }

    pub fn reclaiming(self, victims: Victims) -> Self {
        self.with(|spec| spec.preemption.reclaim = victims)
    }
}

pub fn container(name: &str, role: Role, requests: &str, limits: &str) -> Container {
    let resources = Requirements { requests: amounts(requests), limits: amounts(limits) };
    Container { name: name.into(), role, resources }
}

pub fn pod(containers: impl Into<Vec<Container>>) -> PodResources {
    PodResources { containers: containers.into(), ..Default::default() }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub queue: Option<String>,
    pub priority: Priority,
    pub shape: Shape,
    /// How many seconds its pods take to stop. `None` is for ever.
    pub stops_in: Option<u64>,
    /// Of its pods.
    pub labels: Labels,
}

/// One pod in the namespace `team`, which takes 10 s to stop.
pub fn job(name: &str, queue: &str, cpu: i64) -> Job {
    let shape = Shape { namespace: "team".into(), start: Start::Waves, ..Default::default() };
    let (name, queue) = (name.into(), Some(queue.into()));
    Job { name, queue, priority: Priority(0), shape, stops_in: Some(10), labels: Labels::new() }.and(cpu)
}

/// So many one-CPU pods that start together, in no queue.
pub fn gang(name: &str, pods: u32) -> Job {
    Job { queue: None, ..job(name, "", 1).pods(pods).starting(Start::Gang) }
}

impl Job {
    /// Adds a pod set of one pod. What follows applies to this set.
    pub fn and(mut self, cpu: i64) -> Self {
        let name = format!("set{}", self.shape.pod_sets.len());
        self.shape.pod_sets.push(PodSet { name, ..Default::default() });
        self.pods(1).asking(&format!("cpu={cpu}"))
    }

    fn edit_set(mut self, edit: impl FnOnce(&mut PodSet)) -> Self {
        edit(self.shape.pod_sets.last_mut().unwrap());
        self
    }

    pub fn pods(self, count: u32) -> Self {
        self.edit_set(|set| (set.count, set.min_count) = (count, count))
    }

    pub fn at_least(self, count: u32) -> Self {
        self.edit_set(|set| set.min_count = count)
    }

    pub fn asking(self, requests: &str) -> Self {
        self.made_of(&pod([container("main", Role::App, requests, "")]), PodClass::default())
    }

    pub fn made_of(self, pod: &PodResources, class: PodClass) -> Self {
        self.edit_set(|set| (set.requests, set.usage) = (pod.requests(), PodUsage::new(pod, class)))
    }

    pub fn placed(self, placement: Placement) -> Self {
        self.edit_set(|set| set.placement = placement)
    }

    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Priority(priority), ..self }
    }

    pub fn queued_in(self, queue: &str) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.shape.namespace = namespace.into();
        self
    }

    pub fn starting(mut self, start: Start) -> Self {
        self.shape.start = start;
        self
    }

    pub fn stops_in(self, seconds: u64) -> Self {
        Self { stops_in: Some(seconds), ..self }
    }

    /// It declares that it holds its room for at most so many seconds.
    pub fn within(mut self, seconds: u64) -> Self {
        self.shape.limit = Some(Duration::from_secs(seconds));
        self
    }

    /// It takes the turn of this LocalQueue.
    pub fn through(mut self, local_queue: &str) -> Self {
        self.shape.local_queue = Some(local_queue.into());
        self
    }

    pub fn labelled(self, text: &str) -> Self {
        Self { labels: labels(text), ..self }
    }

    pub fn occupant(&self, set: &PodSet) -> Occupant {
        let (namespace, labels) = (self.shape.namespace.clone(), self.labels.clone());
        let mut requests = amounts("pods=1");
        requests.add(&set.requests);
        Occupant { requests, namespace, labels, ..Default::default() }
    }

    /// All its pods so far must find room on nodes before it starts.
    pub fn on_nodes(mut self) -> Self {
        for at in 0..self.shape.pod_sets.len() {
            self.shape.pod_sets[at].occupant = Some(self.occupant(&self.shape.pod_sets[at]).into());
        }
        self
    }

    pub fn never_stops(self) -> Self {
        Self { stops_in: None, ..self }
    }
}
