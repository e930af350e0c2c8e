//! Workload: the unit of admission.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workload_status::WorkloadStatus;
use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::meta::{Key, Meta};
use crate::api::pod_template::Template;
use crate::api::schema::{Column, CustomResource, DNS_LABEL, Unsupported, clamped};
use crate::api::topology_request::TopologyRequest;

pub const MOST_POD_SETS: usize = 18;
const LONGEST_PREFIX: usize = 247;

/// A request to run some pods together. Muster makes one for each queued Job and PodGroup.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Workload {
    pub spec: WorkloadSpec,
    #[serde(default)]
    pub status: WorkloadStatus,
}

kind!(Workload, KUEUE_GROUP, "v1beta2", "workloads");

impl Workload {
    /// The name that Kueue would choose for an owner's Workload, so that either can adopt what the other admitted.
    pub fn key_for(group: &str, kind: &str, owner: &Key, uid: &str) -> Key {
        let prefix = format!("{}-{}", kind.to_lowercase(), owner.name);
        let digest = sha1_smol::Sha1::from([kind, group, &owner.name, uid].join("\n")).digest().to_string();
        // A dot may not come before a dash.
        let prefix = prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches('.');
        owner.sibling(&format!("{prefix}-{}", &digest[..5]))
    }

    /// As kubectl names what a Workload was made for.
    pub fn work_name(workload: &Meta) -> String {
        match &workload.controller {
            Some(owner) => format!("{}/{}", owner.kind.to_lowercase(), owner.name),
            None => format!("workload/{}", workload.name),
        }
    }
}

impl CustomResource for Workload {
    const NAMESPACED: bool = true;
    const SHORT_NAMES: &[&str] = &["kwl"];
    const COLUMNS: &[Column] = &[
        Column::text("Queue", ".spec.queueName"),
        Column::text("Reserved in", ".status.admission.clusterQueue"),
        Column::text("Admitted", ".status.conditions[?(@.type=='Admitted')].status"),
        Column::text("Finished", ".status.conditions[?(@.type=='Finished')].status"),
        Column::text("Reason", ".status.conditions[?(@.type=='QuotaReserved')].reason"),
        Column::number("Priority", ".spec.priority").wide(),
        Column::text("Message", ".status.conditions[?(@.type=='QuotaReserved')].message").wide(),
    ];
    const SELECTABLE: &[&str] = &[".status.admission.clusterQueue"];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [
    ["!has(self.priorityClassRef) || has(self.priority)", "priorityClassRef needs priority"],
    ["!has(self.preemptionGates) || size(self.preemptionGates) == 0", "preemptionGates: Muster does not support preemption gates"],
]))]
pub struct WorkloadSpec {
    /// Its pods, in sets that share a template.
    #[schemars(length(min = 1, max = 18), extend("x-list-key" = "name"))]
    #[serde(deserialize_with = "crate::api::shared::exact")]
    pub pod_sets: Vec<PodSet>,
    /// A LocalQueue in the same namespace.
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub queue_name: String,
    /// Higher goes first, and may preempt lower. Absent means 0.
    #[serde(default, deserialize_with = "clamped")]
    pub priority: Option<i32>,
    /// Where the priority came from.
    pub priority_class_ref: Option<PriorityClassRef>,
    /// False keeps it out of its queue, and evicts it if it runs.
    #[schemars(extend("x-default" = true))]
    pub active: Option<bool>,
    /// It is deactivated once it has been admitted for this long in all.
    #[schemars(range(min = 1))]
    pub maximum_execution_time_seconds: Option<u32>,
    /// Refused: Muster does not support preemption gates.
    #[serde(default)]
    pub preemption_gates: Vec<Unsupported>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [["!has(self.minCount) || self.minCount <= self.count", "minCount must not be above count"]]))]
pub struct PodSet {
    #[serde(default)]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL), extend("x-default" = "main"))]
    pub name: String,
    /// A pod template. A fault in it shows in the QuotaReserved condition.
    pub template: Template,
    /// How many pods it has.
    #[serde(default)]
    #[schemars(extend("x-default" = 1))]
    pub count: u32,
    /// The fewest pods that it can start with. Absent means all.
    #[schemars(range(min = 1))]
    pub min_count: Option<u32>,
    #[serde(default, deserialize_with = "crate::api::shared::optional_field")]
    pub topology_request: Option<Arc<TopologyRequest>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PriorityClassRef {
    #[schemars(extend("enum" = ["kueue.x-k8s.io", "scheduling.k8s.io"]))]
    pub group: String,
    #[schemars(extend("enum" = ["WorkloadPriorityClass", "PriorityClass"]))]
    pub kind: String,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

impl WorkloadSpec {
    pub fn is_active(&self) -> bool {
        self.active != Some(false)
    }

    /// Our schema refuses this field, but the cluster may have another's.
    pub fn unsupported(&self) -> Option<&'static str> {
        (!self.preemption_gates.is_empty()).then_some("spec.preemptionGates")
    }
}
