//! The kinds of `kueue.x-k8s.io/v1beta2`. No field is added to them, so objects can move between products.

mod admission_check;
mod cluster_queue;
mod cohort;
mod fair_sharing;
mod local_queue;
mod priority_class;
mod provisioning_config;
mod quota;
mod resource_flavor;
mod topology;
mod topology_assignment;
mod workload;
mod workload_status;

pub use admission_check::AdmissionCheck;
pub use cluster_queue::{ClusterQueue, ClusterQueueSpec, PreemptionPolicy};
pub use cohort::{Cohort, CohortSpec, CohortStatus};
pub use fair_sharing::{DecayedUsage, FairSharing, FairSharingStatus};
pub use local_queue::{LocalQueue, LocalQueueSpec};
pub use priority_class::WorkloadPriorityClass;
pub use provisioning_config::{ProvisioningConfigSpec, ProvisioningRequestConfig, RetryStrategy};
pub use quota::{FlavorUsage, QueueStatus, ResourceGroup, ResourceUsage, StopPolicy};
pub use resource_flavor::ResourceFlavor;
pub use topology::Topology;
pub use topology_assignment::TopologyAssignment;
pub use workload::{MOST_POD_SETS, PodSet, PriorityClassRef, Workload, WorkloadSpec};
pub use workload_status::{
    Admission, AdmissionCheckState, CheckState, Delay, EvictionCount, PodCount, PodSetAssignment, PodSetRequest,
    PodSetUpdate, UnhealthyNode, WorkloadStatus, conditions,
};
