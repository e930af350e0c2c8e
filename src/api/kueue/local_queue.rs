//! LocalQueue: a namespace's name for a ClusterQueue.

use schemars::JsonSchema;
use serde::Deserialize;

use super::FairSharing;
use super::quota::{QueueStatus, StopPolicy};
use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource, DNS_SUBDOMAIN};

/// The name under which work in one namespace reaches a ClusterQueue.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LocalQueue {
    pub spec: LocalQueueSpec,
    pub status: QueueStatus,
}

kind!(LocalQueue, KUEUE_GROUP, "v1beta2", "localqueues");

impl CustomResource for LocalQueue {
    const NAMESPACED: bool = true;
    const SHORT_NAMES: &[&str] = &["lq", "queue", "queues"];
    const COLUMNS: &[Column] = &[
        Column::text("ClusterQueue", ".spec.clusterQueue"),
        Column::number("Pending Workloads", ".status.pendingWorkloads"),
        Column::number("Admitted Workloads", ".status.admittedWorkloads"),
        Column::text("State", ".status.conditions[?(@.type=='Active')].reason"),
    ];
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LocalQueueSpec {
    /// The ClusterQueue whose quota the work uses.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    #[schemars(extend("x-rules" = [["self == oldSelf", "clusterQueue cannot be changed"]]))]
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
    pub fair_sharing: Option<FairSharing>,
}
