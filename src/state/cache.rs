//! The watched objects, as last seen. Only watches write to it.

use std::collections::HashMap;
use std::sync::Arc;

use super::children::Children;
use super::devices::Devices;
use super::filed::Filed;
use super::pod_index::PodIndex;
use super::store::Store;
use super::suspension::Suspension;
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::budget::Budget;
use crate::api::builtin::{
    LimitRange, Namespace, Node, PodDisruptionBudget, PriorityClass, ResourceQuota, RuntimeClass,
};
use crate::api::described::{Blueprint, Described, Kinds, Set};
use crate::api::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use crate::api::history::RunBatch;
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ProvisioningRequestConfig, ResourceFlavor, Topology,
    WorkloadPriorityClass,
};
use crate::api::queue_policy::{QueuePolicy, QueuePolicySpec};
use crate::api::replicated::{LeaderWorkerSet, StatefulSet};
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Job, Key, Kind, Meta, Object, Pod, PodGroup, Uid, Workload, coscheduling};
use crate::cluster::watch::Absence;
use crate::engine::requests;
use crate::settings::charges::Charges;
use crate::settings::namespaces::ManagedNamespaces;

#[derive(Clone, Default)]
pub struct Cache {
    /// Those of the `Settings`, which say whose Workload is whose.
    pub kinds: &'static Kinds,
    pub charges: &'static Charges,
    pub managed_namespaces: Option<&'static ManagedNamespaces>,
    pub copied_labels: &'static [String],
    pub flavors: Store<ResourceFlavor>,
    pub topologies: Store<Topology>,
    pub cohorts: Store<Cohort>,
    pub cluster_queues: Store<ClusterQueue>,
    pub local_queues: Store<LocalQueue>,
    pub admission_checks: Store<AdmissionCheck>,
    pub workload_priorities: Store<WorkloadPriorityClass>,
    pub workloads: Store<Workload>,
    /// A victim names its preemptor by UID alone.
    pub workloads_by_uid: HashMap<Uid, Key>,
    pub pod_groups: Store<PodGroup>,
    pub namespaces: Store<Namespace>,
    pub limit_ranges: Store<LimitRange>,
    pub resource_quotas: Store<ResourceQuota>,
    pub disruption_budgets: Store<PodDisruptionBudget>,
    pub pod_priorities: Store<PriorityClass>,
    pub runtime_classes: Store<RuntimeClass>,
    /// All Jobs, so that one cannot slip out of sight by dropping its label.
    pub jobs: Store<Job>,
    pub nodes: Store<Node>,
    pub pods: Store<Pod>,
    pub pod_index: PodIndex,
    pub device_classes: Store<DeviceClass>,
    pub resource_slices: Store<ResourceSlice>,
    pub claim_templates: Store<ResourceClaimTemplate>,
    pub resource_claims: Store<ResourceClaim>,
    pub devices: Devices,
    /// Whether the API server gives a pod a toleration for each extended resource that it requests.
    pub tolerates_resource_taints: bool,
    pub provisioning_configs: Store<ProvisioningRequestConfig>,
    pub provisioning_requests: Store<ProvisioningRequest>,
    pub pod_templates: Store<PodTemplate>,
    pub filed: Filed,
    pub coscheduling_groups: Store<coscheduling::PodGroup>,
    pub queue_policies: Store<QueuePolicy>,
    pub budgets: Store<Budget>,
    pub run_batches: Store<RunBatch>,
    pub stateful_sets: Store<StatefulSet>,
    pub leader_worker_sets: Store<LeaderWorkerSet>,
    pub tasks: Store<Task>,
    pub pipelines: Store<Pipeline>,
    pub described: HashMap<&'static Kind, Store<Described>>,
    /// The pod sets of queued Tekton runs, which are worked out from more than their object.
    pub run_pod_sets: HashMap<Uid, Result<Vec<Set>, String>>,
    pub children: Children,
    /// A kind has no entry until the server has answered for it. Its empty store means nothing until then.
    pub served: HashMap<&'static Kind, Result<(), Absence>>,
    /// The Jobs and described objects that were seen going from running to held.
    pub suspensions: HashMap<Uid, Suspension>,
}

impl Cache {
    pub fn workload_with(&self, uid: &str) -> Option<&Arc<Object<Workload>>> {
        self.workloads.get(self.workloads_by_uid.get(uid)?)
    }

    /// The class that the API server gives to a pod that names none: the lowest of the defaults.
    pub fn default_pod_priority(&self) -> Option<&Arc<Object<PriorityClass>>> {
        self.pod_priorities.all().filter(|class| class.body.global_default).min_by_key(|class| class.body.value)
    }

    /// Whether objects of a kind may exist, or have changed, without the cache showing it.
    pub fn is_forbidden(&self, kind: &Kind) -> bool {
        self.served.get(kind) == Some(&Err(Absence::Forbidden))
    }

    pub fn local_queue_of(&self, workload: &Object<Workload>) -> Option<&Arc<Object<LocalQueue>>> {
        self.local_queues.get(&workload.meta.key().sibling(&workload.body.spec.queue_name))
    }

    /// The one that it holds quota of or waits for, which need not exist.
    pub fn cluster_queue_of<'a>(&'a self, workload: &'a Object<Workload>) -> Option<&'a str> {
        match &workload.body.status.admission {
            Some(admission) => Some(&admission.cluster_queue),
            None => Some(&self.local_queue_of(workload)?.body.spec.cluster_queue),
        }
    }

    pub fn described(&self, kind: &Kind, key: &Key) -> Option<&Object<Described>> {
        self.described.get(kind)?.get(key).map(|object| &**object)
    }

    /// The described object that its controller has made to run its pods.
    pub fn rendered_from(&self, whole: &Meta) -> Option<&Object<Described>> {
        self.children.below(&whole.key().sibling(&whole.uid)).into_iter().find_map(|(_, child)| match child {
            super::task::Task::Described(kind, key) => self.described(kind, key).filter(|it| !it.meta.is_deleting()),
            _ => None,
        })
    }

    pub fn pod_sets_of<'a>(&'a self, object: &'a Object<Described>) -> Result<&'a [Set], &'a str> {
        let sets = match &*object.body.blueprint {
            Blueprint::Sets(sets) => sets,
            Blueprint::Rendered(_) => {
                let part =
                    self.rendered_from(&object.meta).filter(|part| matches!(*part.body.blueprint, Blueprint::Sets(_)));
                return self.pod_sets_of(
                    part.ok_or("Its controller has yet to make its JobSet, or Muster does not queue JobSets")?,
                );
            }
            _ => self.run_pod_sets.get(&object.meta.uid).ok_or("It is not queued")?,
        };
        sets.as_deref().map_err(String::as_str)
    }

    pub fn policy(&self, cluster_queue: &str) -> QueuePolicySpec {
        let policies = Some(&self.queue_policies).filter(|policies| policies.len() > 0);
        policies.and_then(|all| all.named(cluster_queue)).map(|policy| policy.body.spec).unwrap_or_default()
    }

    pub fn policy_behind(&self, namespace: &str, local_queue: Option<&str>) -> QueuePolicySpec {
        let named = local_queue.filter(|_| self.queue_policies.len() > 0);
        let local = named.and_then(|name| self.local_queues.get(&Key::new(namespace, name)));
        local.map(|local| self.policy(&local.body.spec.cluster_queue)).unwrap_or_default()
    }

    /// Whether any flavor of a ClusterQueue has a topology.
    pub fn has_topology(&self, cluster_queue: &str) -> bool {
        let queue = (self.topologies.len() > 0).then(|| self.cluster_queues.named(cluster_queue)).flatten();
        let mut flavors = queue.into_iter().flat_map(|queue| queue.body.spec.flavors());
        flavors.any(|named| self.flavors.named(&named.name).is_some_and(|it| it.body.spec.topology_name.is_some()))
    }

    pub fn is_usage_based(&self, cluster_queue: &str) -> bool {
        self.cluster_queues.named(cluster_queue).is_some_and(|queue| queue.body.spec.is_usage_based())
    }

    pub fn limit_ranges_in(&self, namespace: &str) -> Vec<requests::LimitRange> {
        self.limit_ranges.within(namespace).map(|range| range.body.to_engine(&range.meta.name)).collect()
    }
}
