//! The status of a Workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::topology_assignment::TopologyAssignment;
use crate::api::condition::{Conditions, Truth};
use crate::api::meta::Stamp;
use crate::api::quantity::ResourceList;
use crate::api::scheduling::Toleration;
use crate::api::schema::clamped_count;
use crate::api::shared;
use crate::engine::placement::Labels;
use crate::engine::units::Time;

/// The types of a Workload's conditions.
pub mod conditions {
    pub const QUOTA_RESERVED: &str = "QuotaReserved";
    pub const ADMITTED: &str = "Admitted";
    /// The reason of `Admitted=False` while quota is reserved.
    pub const UNSATISFIED_CHECKS: &str = "UnsatisfiedAdmissionChecks";
    /// The same once they have passed, while it has no domains yet.
    pub const PENDING_DOMAINS: &str = "PendingDelayedTopologyRequests";
    /// The reason of `Evicted` for work that keeps its quota, and starts again on other nodes.
    pub const MOVED: &str = "Moved";
    pub const BUDGET_SPENT: &str = "BudgetSpent";
    pub const NODE_MAINTENANCE: &str = "NodeMaintenance";
    pub const EVICTED: &str = "Evicted";
    pub const PREEMPTED: &str = "Preempted";
    pub const REQUEUED: &str = "Requeued";
    pub const FINISHED: &str = "Finished";
    pub const PODS_READY: &str = "PodsReady";
    pub const AWAITS_REPLACEMENTS: &str = "WaitingForReplacementPods";
    pub const QUOTA_CLAIMED: &str = "muster.dev/QuotaClaimed";
    pub const DRAIN_OVERDUE: &str = "muster.dev/DrainOverdue";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadStatus {
    pub conditions: Conditions,
    /// The quota that it holds. After an eviction this stays until its pods are gone.
    #[serde(deserialize_with = "shared::optional_field")]
    pub admission: Option<Arc<Admission>>,
    /// Its backoff after a start that failed.
    pub requeue_state: Option<RequeueState>,
    /// Pods that it no longer needs, and whose quota is free again.
    #[schemars(length(max = 18), extend("x-list-key" = "name"))]
    pub reclaimable_pods: Vec<PodCount>,
    /// The state of each admission check.
    #[schemars(length(max = 8), extend("x-list-key" = "name"))]
    pub admission_checks: Vec<AdmissionCheckState>,
    /// What each pod set needs in all, as counted while it waited.
    #[schemars(length(max = 18), extend("x-list-key" = "name"))]
    #[serde(deserialize_with = "shared::field")]
    pub resource_requests: Arc<Vec<PodSetRequest>>,
    /// How long it ran in earlier admissions.
    #[serde(deserialize_with = "clamped_count")]
    pub accumulated_past_execution_time_seconds: Option<u32>,
    pub scheduling_stats: Option<SchedulingStats>,
    /// Nodes of its topology assignment that have failed, and for whose pods no others have been found.
    #[schemars(length(max = 8), extend("x-list-key" = "name"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unhealthy_nodes: Vec<UnhealthyNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyNode {
    /// Its hostname label.
    #[schemars(length(max = 63))]
    pub name: String,
}

/// Pending while its domains wait for the nodes that an admission check provides.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Delay {
    Pending,
    Ready,
}

impl WorkloadStatus {
    /// The admission, unless whoever runs the workload has given it up.
    pub fn reservation(&self) -> Option<&Admission> {
        let given_up =
            self.conditions.get(conditions::QUOTA_RESERVED).is_some_and(|reserved| reserved.status == Truth::False);
        self.admission.as_deref().filter(|_| !given_up)
    }

    pub fn is_finished(&self) -> bool {
        self.conditions.is_true(conditions::FINISHED)
    }

    pub fn is_evicted(&self) -> bool {
        self.conditions.is_true(conditions::EVICTED)
    }

    /// Whether it holds quota that it has not been told to give back.
    pub fn keeps_reservation(&self) -> bool {
        self.reservation().is_some() && !self.is_evicted()
    }

    pub fn is_moving(&self) -> bool {
        self.conditions.if_true(conditions::EVICTED).is_some_and(|evicted| evicted.reason == conditions::MOVED)
    }

    pub fn reclaimable(&self, pod_set: &str) -> u32 {
        self.reclaimable_pods.iter().find(|pods| pods.name == pod_set).map_or(0, |pods| pods.count)
    }

    /// How often it has backed off.
    pub fn requeue_count(&self) -> u32 {
        self.requeue_state.as_ref().and_then(|state| state.count).unwrap_or(0)
    }

    pub fn requeue_at(&self) -> Option<Time> {
        Some(self.requeue_state.as_ref()?.requeue_at?.time())
    }

    pub fn times_evicted(&self) -> u32 {
        self.evictions().map(|it| it.count).fold(0, u32::saturating_add)
    }

    pub fn evictions(&self) -> impl Iterator<Item = &EvictionCount> {
        self.scheduling_stats.iter().flat_map(|stats| &stats.evictions)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Admission {
    #[schemars(length(max = 253))]
    pub cluster_queue: String,
    #[schemars(length(max = 18), extend("x-list-key" = "name"))]
    pub pod_set_assignments: Vec<PodSetAssignment>,
}

impl PodSetAssignment {
    /// Whether it has domains in a topology, or is to get them.
    pub fn is_placed(&self) -> bool {
        self.topology_assignment.is_some() || self.delayed_topology_request.is_some()
    }

    pub fn awaits_domains(&self) -> bool {
        self.topology_assignment.is_none() && self.delayed_topology_request == Some(Delay::Pending)
    }
}

impl Admission {
    pub fn is_placed(&self) -> bool {
        self.pod_set_assignments.iter().any(PodSetAssignment::is_placed)
    }

    pub fn pod_set(&self, name: &str) -> Option<&PodSetAssignment> {
        self.pod_set_assignments.iter().find(|assignment| assignment.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSetAssignment {
    #[schemars(length(max = 63), extend("x-default" = "main"))]
    pub name: String,
    /// The flavor of each resource.
    pub flavors: BTreeMap<String, String>,
    /// What all its pods need together.
    pub resource_usage: ResourceList,
    /// How many pods were admitted.
    pub count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_assignment: Option<TopologyAssignment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed_topology_request: Option<Delay>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequeueState {
    /// How often it has backed off.
    pub count: Option<u32>,
    /// It is not admitted before this time.
    pub requeue_at: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodCount {
    /// The pod set.
    #[schemars(length(max = 63))]
    pub name: String,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodSetRequest {
    #[schemars(length(max = 63))]
    pub name: String,
    #[serde(default)]
    pub resources: ResourceList,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckState {
    /// The AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    pub state: CheckState,
    #[schemars(length(max = 32768))]
    pub message: String,
    pub last_transition_time: Stamp,
    /// With Retry, how long to wait before queueing again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_after_seconds: Option<u32>,
    /// How often the check has asked for a retry.
    pub retry_count: Option<u32>,
    /// What to add to the pods when they start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 18))]
    pub pod_set_updates: Vec<PodSetUpdate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    Pending,
    Ready,
    Retry,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetUpdate {
    /// The pod set.
    #[schemars(length(max = 63))]
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub annotations: Labels,
    #[serde(default)]
    pub node_selector: Labels,
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SchedulingStats {
    /// How often it was evicted, by cause.
    #[schemars(length(max = 256), extend("x-list-key" = ["reason", "underlyingCause"]))]
    pub evictions: Vec<EvictionCount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionCount {
    #[schemars(length(max = 316))]
    pub reason: String,
    #[schemars(length(max = 316))]
    pub underlying_cause: String,
    pub count: u32,
}
