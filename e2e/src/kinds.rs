//! The kinds of object that the harness, the demo and the tests handle.

use kube::core::{ApiResource, GroupVersionKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub namespaced: bool,
}

impl Kind {
    const fn namespaced(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name, namespaced: true }
    }

    const fn global(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name, namespaced: false }
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        let kind = GroupVersionKind::gvk(group, version, self.name);
        match self.name.ends_with("Settings") {
            true => ApiResource::from_gvk_with_plural(&kind, &self.name.to_lowercase()),
            false => ApiResource::from_gvk(&kind),
        }
    }
}

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

pub const ADMISSION_CHECK: Kind = Kind::global(KUEUE, "AdmissionCheck");
pub const CLUSTER_QUEUE: Kind = Kind::global(KUEUE, "ClusterQueue");
pub const COHORT: Kind = Kind::global(KUEUE, "Cohort");
pub const LOCAL_QUEUE: Kind = Kind::namespaced(KUEUE, "LocalQueue");
pub const TOPOLOGY: Kind = Kind::global(KUEUE, "Topology");
pub const RESOURCE_FLAVOR: Kind = Kind::global(KUEUE, "ResourceFlavor");
pub const WORKLOAD: Kind = Kind::namespaced(KUEUE, "Workload");
pub const WORKLOAD_PRIORITY_CLASS: Kind = Kind::global(KUEUE, "WorkloadPriorityClass");
pub const POD_GROUP: Kind = Kind::namespaced("muster.dev/v1alpha1", "PodGroup");
pub const BUDGET: Kind = Kind::global("muster.dev/v1alpha1", "Budget");
pub const RUN_BATCH: Kind = Kind::global("muster.dev/v1alpha1", "RunBatch");

const DEVICES: &str = "resource.k8s.io/v1";

pub const DEVICE_CLASS: Kind = Kind::global(DEVICES, "DeviceClass");
pub const RESOURCE_CLAIM: Kind = Kind::namespaced(DEVICES, "ResourceClaim");
pub const RESOURCE_CLAIM_TEMPLATE: Kind = Kind::namespaced(DEVICES, "ResourceClaimTemplate");
pub const RESOURCE_SLICE: Kind = Kind::global(DEVICES, "ResourceSlice");

pub const CONFIG_MAP: Kind = Kind::namespaced("v1", "ConfigMap");
pub const CRD: Kind = Kind::global("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const CRON_JOB: Kind = Kind::namespaced("batch/v1", "CronJob");
pub const DEPLOYMENT: Kind = Kind::namespaced("apps/v1", "Deployment");
pub const DISRUPTION_BUDGET: Kind = Kind::namespaced("policy/v1", "PodDisruptionBudget");
pub const EVENT: Kind = Kind::namespaced("v1", "Event");
pub const JOB: Kind = Kind::namespaced("batch/v1", "Job");
pub const LEASE: Kind = Kind::namespaced("coordination.k8s.io/v1", "Lease");
pub const LIMIT_RANGE: Kind = Kind::namespaced("v1", "LimitRange");
pub const MUTATING_WEBHOOK: Kind = Kind::global("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
pub const NAMESPACE: Kind = Kind::global("v1", "Namespace");
pub const NODE: Kind = Kind::global("v1", "Node");
pub const POD: Kind = Kind::namespaced("v1", "Pod");
pub const POD_TEMPLATE: Kind = Kind::namespaced("v1", "PodTemplate");
pub const PRIORITY_CLASS: Kind = Kind::global("scheduling.k8s.io/v1", "PriorityClass");
pub const RESOURCE_QUOTA: Kind = Kind::namespaced("v1", "ResourceQuota");
pub const RUNTIME_CLASS: Kind = Kind::global("node.k8s.io/v1", "RuntimeClass");
pub const SERVICE: Kind = Kind::namespaced("v1", "Service");
pub const SERVICE_ACCOUNT: Kind = Kind::namespaced("v1", "ServiceAccount");
pub const STATEFUL_SET: Kind = Kind::namespaced("apps/v1", "StatefulSet");
pub const VALIDATING_WEBHOOK: Kind = Kind::global("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
