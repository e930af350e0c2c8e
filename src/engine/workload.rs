//! A workload as the engine sees it: waiting with a shape, or charged for room.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::placement::{Bound, Domains, Occupant, Placeable, Placement};
use super::resource_quota::{Footprint, PodUsage};
use super::units::{
    Amount, FlavorName, LocalQueueName, Namespace, NodeName, Priority, QueueName, ResourceName, Resources, Tally, Time,
    WorkloadId,
};

/// All that decides whether a workload fits. Waiting workloads of one shape are tried as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub namespace: Namespace,
    pub pod_sets: Vec<PodSet>,
    pub start: Start,
    /// What a gang needs all nodes together to have free, whatever its pods request.
    pub min_resources: Resources,
    /// Whether its pods only stand for a sum, so that it means nothing how many of them fit.
    pub is_pooled: bool,
    /// Whether it has been preempted before, which limits whom it may evict.
    pub was_preempted: bool,
    /// The rest splits lines, so each is set only where it has an effect. Under backfill, the longest that it takes
    /// room after its admission.
    pub limit: Option<Duration>,
    /// The same while any node is due for maintenance. Its owner may raise this one later.
    pub lasts: Option<Duration>,
    /// Under usage-based fair sharing, whose turn it takes.
    pub local_queue: Option<LocalQueueName>,
    /// Its LocalQueue, if that has a Budget.
    pub payer: Option<LocalQueueName>,
    /// Under a Budget, its time limit.
    pub funded_for: Option<Duration>,
    /// For pods that join running work: the flavor that a pod set, by name, must have for a resource.
    pub kept_flavors: Vec<(String, ResourceName, FlavorName)>,
    /// Whether pods may be added later, on the same flavors.
    pub is_elastic: bool,
}

/// How a workload's pods come to be, which decides the limits that apply beside its queue's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Start {
    /// Someone else runs it, so its pods cannot be told from others in a ResourceQuota.
    #[default]
    Elsewhere,
    /// It waits until it fits whole, but runs in waves if it never could.
    Waves,
    /// It starts whole or not at all.
    Gang,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub name: String,
    pub count: u32,
    /// The fewest pods that it can start with.
    pub min_count: u32,
    /// Of one pod.
    pub requests: Resources,
    /// What one pod takes from its node, where that is not what it is charged.
    pub on_node: Option<Resources>,
    /// What its pods take once together, however many they are. Each is stated in `requests` too, if only as zero.
    pub shared: Resources,
    pub usage: PodUsage,
    pub placement: Placement,
    /// Set if its pods must find room on nodes before they start.
    pub occupant: Option<Arc<Occupant>>,
    /// Set if it asks for a topology, or may get a flavor that has one.
    pub topology: Option<Arc<Placeable>>,
}

impl PodSet {
    pub fn is_marked(&self) -> bool {
        self.topology.as_ref().is_some_and(|it| it.is_marked)
    }

    pub fn group(&self) -> Option<&str> {
        self.topology.as_ref()?.request.group.as_deref()
    }

    /// What `count` pods take of a resource. A queue that covers `pods` counts the pods themselves.
    pub fn need(&self, resource: &ResourceName, count: u32) -> Option<Amount> {
        match resource.as_str() {
            "pods" => Some(Amount::units(count.into())),
            _ => self.requests.stated(resource).map(|each| each * count + self.shared.get(resource) * count.min(1)),
        }
    }

    /// Of one pod.
    pub fn node_requests(&self) -> &Resources {
        self.on_node.as_ref().unwrap_or(&self.requests)
    }
}

impl Shape {
    /// Whether a claim that was made for the other is one for this too.
    pub(super) fn has_the_pods_of(&self, other: &Self) -> bool {
        (&self.namespace, &self.pod_sets, self.start, self.is_pooled)
            == (&other.namespace, &other.pod_sets, other.start, other.is_pooled)
            && (&self.min_resources, &self.kept_flavors) == (&other.min_resources, &other.kept_flavors)
    }

    pub fn counts(&self) -> Vec<u32> {
        self.pod_sets.iter().map(|set| set.count).collect()
    }

    pub fn min_counts(&self) -> Vec<u32> {
        self.pod_sets.iter().map(|set| set.min_count).collect()
    }

    /// Whether the nodes may have a say in its start.
    pub(super) fn needs_nodes(&self) -> bool {
        self.pod_sets.iter().any(|set| set.occupant.is_some() || set.topology.is_some())
    }

    pub(super) fn least_need(&self) -> Resources {
        let mut need = Resources::default();
        for set in &self.pod_sets {
            need.add(&set.requests.times(set.min_count));
            need.add(&set.shared.times(set.min_count.min(1)));
        }
        need
    }

    /// What so many pods of each set would count for in ResourceQuotas.
    pub fn footprint(&self, counts: impl IntoIterator<Item = u32>) -> Footprint {
        let mut total = Footprint::default();
        if self.start != Start::Elsewhere {
            for (set, count) in self.pod_sets.iter().zip(counts).filter(|(_, count)| *count > 0) {
                total.add(&set.usage.footprint.times(count));
            }
        }
        total
    }
}

/// A place in line. The lowest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: Reverse<Priority>,
    pub since: Time,
    pub id: WorkloadId,
}

impl Rank {
    pub const FIRST: Self = Self::new(Priority(i32::MAX), Time(i64::MIN), WorkloadId(0));

    pub const fn new(priority: Priority, since: Time, id: WorkloadId) -> Self {
        Self { priority: Reverse(priority), since, id }
    }

    pub fn priority(self) -> Priority {
        self.priority.0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiter {
    pub rank: Rank,
    /// `None` for a gang that only its namespace limits.
    pub queue: Option<QueueName>,
    pub shape: Arc<Shape>,
}

/// How a workload came to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Past {
    /// When this wait began.
    pub since: Time,
    /// Whom it was last preempted for.
    pub evicted_for: Option<WorkloadId>,
}

/// Quota, by flavor and resource.
pub type Usage = Tally<(FlavorName, ResourceName)>;

/// A workload that is charged for room.
#[derive(Clone, Debug, PartialEq)]
pub struct Charged {
    pub rank: Rank,
    pub queue: Option<QueueName>,
    pub namespace: Namespace,
    pub reserved_at: Time,
    /// The larger of its reservation and its live pods.
    pub usage: Usage,
    /// Its live pods.
    pub pods: Footprint,
    /// The pods that it may still create.
    pub promised: Footprint,
    /// Its live pods that are on nodes.
    pub bound: Vec<Bound>,
    /// For a gang and for work in a topology, the pods that are not on nodes yet, with their flavors and domains.
    pub unbound: Option<(Arc<Shape>, Assignment)>,
    pub stage: Stage,
    pub evicted_for: Option<WorkloadId>,
    /// Where it starts again, if it is stopping only to move.
    pub moves_to: Option<Assignment>,
    pub run: Run,
}

impl Charged {
    /// Running work with no pods.
    pub fn new(rank: Rank, queue: Option<QueueName>, namespace: Namespace, reserved_at: Time, usage: Usage) -> Self {
        let (pods, promised, bound, unbound, evicted_for, moves_to, run) = Default::default();
        Self {
            rank,
            queue,
            namespace,
            reserved_at,
            usage,
            pods,
            promised,
            bound,
            unbound,
            stage: Stage::Running,
            evicted_for,
            moves_to,
            run,
        }
    }
}

/// What policies ask about running work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// `None` while it waits for admission checks.
    pub started: Option<Time>,
    /// When its declared limit has it gone at the latest.
    pub ends_by: Option<Time>,
    /// The same by a limit that may still be raised, while any node is due for maintenance.
    pub leaves_by: Option<Time>,
    /// As its owner states it. Only a time between the start and now is believed.
    pub checkpoint: Option<Time>,
    /// How long after the plan of its eviction it is overdue, should that not be stored.
    pub longest_drain: Option<Duration>,
    pub nearly_done: bool,
    pub was_preempted: bool,
    /// Whose usage it counts for.
    pub local_queue: Option<LocalQueueName>,
    /// Its LocalQueue, if that has a Budget.
    pub payer: Option<LocalQueueName>,
    pub funding: Option<Funding>,
    /// Its admission is not stored yet, so it spends no hours.
    pub is_unconfirmed: bool,
    pub reassigns: Reassigns,
    /// Whether no pod of its own waits for a node yet. After a loss it may fail instead, so nobody is evicted for it.
    pub awaits_successors: bool,
    /// Whether it starts again as the same workload after an eviction, and so can be moved.
    pub survives_eviction: bool,
    pub moved_at: Option<Time>,
}

/// The time that Budgets keep hours for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Funding {
    /// From a start that is still to come.
    For(Duration),
    Until(Time),
}

/// When pods that are not on nodes may be given other domains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reassigns {
    #[default]
    Never,
    /// For pods that are lost if they have to be made again.
    OffFailedNodes,
    /// Also when others have filled their nodes.
    Freely,
}

impl Run {
    pub fn beginning(shape: &Shape, now: Time) -> Self {
        let ends_by = shape.limit.map(|limit| now + limit);
        let (local_queue, was_preempted) = (shape.local_queue.clone(), shape.was_preempted);
        let (payer, funding) = (shape.payer.clone(), shape.funded_for.map(|span| Funding::Until(now + span)));
        let leaves_by = shape.lasts.map(|lasts| now + lasts);
        Self { started: Some(now), ends_by, leaves_by, local_queue, was_preempted, payer, funding, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Running,
    /// It is stopping. Others count on its room until the given time.
    Draining {
        overdue_at: Time,
    },
    /// It should have stopped and has not. It stays charged, and nobody counts on its room.
    Overdue,
}

/// How many pods of each pod set start, and on which flavors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment(pub Vec<Grant>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub count: u32,
    pub flavors: Vec<(ResourceName, FlavorName)>,
    /// If the engine has placed its pods, how many are expected on which node. A node may be named more than once.
    pub nodes: Vec<(NodeName, u32)>,
    /// Set on a flavor with a topology.
    pub domains: Option<Domains>,
}

impl Grant {
    pub fn has_any(&self, flavors: &[FlavorName]) -> bool {
        self.flavors.iter().any(|(_, flavor)| flavors.contains(flavor))
    }
}

impl Assignment {
    pub fn counts(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|grant| grant.count)
    }

    pub fn usage(&self, shape: &Shape) -> Usage {
        let per_set = shape.pod_sets.iter().zip(&self.0).flat_map(|(set, grant)| {
            grant.flavors.iter().map(|(resource, flavor)| {
                ((flavor.clone(), resource.clone()), set.need(resource, grant.count).unwrap_or_default())
            })
        });
        per_set.collect()
    }
}

/// What a workload declares about its own end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
    /// If it has room, when its pods are gone at the latest.
    pub ends_by: Option<Time>,
    /// If it waits, how long it keeps room once it is admitted.
    pub lasts: Option<Duration>,
    /// How long it takes to stop.
    pub grace: Duration,
}
