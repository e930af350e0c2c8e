//! The labels, annotations and finalizers that Muster reads or sets.

pub const KUEUE_GROUP: &str = "kueue.x-k8s.io";
pub const MUSTER_GROUP: &str = "muster.dev";
/// The name of the Lease, and of both configurations of the webhook.
pub const MUSTER: &str = "muster";

pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
pub const MAX_EXEC_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";
pub const OWNER_UID: &str = "kueue.x-k8s.io/job-uid";
pub const IN_USE: &str = "kueue.x-k8s.io/resource-in-use";

pub const POD_SET: &str = "kueue.x-k8s.io/podset";
pub const LOCAL_QUEUE: &str = "kueue.x-k8s.io/local-queue-name";
pub const CLUSTER_QUEUE: &str = "kueue.x-k8s.io/cluster-queue-name";
pub const WORKLOAD: &str = "kueue.x-k8s.io/workload";

pub const MANAGED: &str = "kueue.x-k8s.io/managed";
pub const GATE: &str = "kueue.x-k8s.io/admission";
/// Holds a pod until it has its domain. Kueue also puts it beside the admission gate, and then both are lifted at once.
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";
/// On an owner whose pods may be added to while it runs, and on its Workloads.
pub const ELASTIC: &str = "kueue.x-k8s.io/elastic-job";
/// Holds a pod of such an owner until its Workload has a place for it.
pub const ELASTIC_GATE: &str = ELASTIC;
/// On a Workload for further pods: the namespace and name of the one that runs.
pub const GROWS: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
/// On the same: the name of the first Workload of its owner.
pub const FIRST_SLICE: &str = "kueue.x-k8s.io/workload-slice-name";
/// On the same: what that one held when this was made.
pub const GROWS_FROM: &str = "muster.dev/grows-from";
pub const POD_GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
pub const POD_GROUP_TOTAL: &str = "kueue.x-k8s.io/pod-group-total-count";
pub const ROLE: &str = "kueue.x-k8s.io/role-hash";
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
pub const IS_GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";
/// `"true"` on the pods of a group that never finishes, so that one which exits with 0 is replaced like any other.
pub const SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
/// In a template that Kueue has seen, in place of the queue label.
pub const HELD_BY_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
pub const RETRIABLE_IN_GROUP: &str = "kueue.x-k8s.io/retriable-in-group";
pub const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
pub const COMPLETIONS_FOLLOW: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";
pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";
/// What an annotation begins with that sets a parameter of a ProvisioningRequest.
pub const PROVISIONING_PARAMETER: &str = "provreq.kueue.x-k8s.io/";
pub const MULTI_CLUSTER_CONTROLLER: &str = "kueue.x-k8s.io/multikueue";
/// On an owner, as an annotation or else a label: the Workload that someone else has made for it.
pub const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";
pub use crate::engine::placement::HOSTNAME;

/// The scheduling gate of a Job's pod that is made while an older one still terminates.
pub const REPLACEMENT_GATE: &str = "muster.dev/replacement";
/// On a Workload: its owner was running before it had quota. The value is how often it had been evicted by then.
pub const ADOPTED: &str = "muster.dev/adopted";
/// On a Workload that Muster runs although its name does not show that: its owner's kind and group.
pub const TAKEN_FOR: &str = "muster.dev/taken-for";
/// On a Workload: the value of its WorkloadPriorityClass that its priority was last set from.
pub const CLASS_VALUE: &str = "muster.dev/priority-class-value";
/// On an owner. Tenants may not write Workloads, so this is their way to stop work and keep it out of its queue.
pub const PAUSED: &str = "muster.dev/paused";
/// On an owner: the present turns of those of its Workloads that are to queue again, with commas between them.
pub const REQUEUE: &str = "muster.dev/requeue";
/// On a Workload: what a later process must know, and its status has no field for.
pub const MEMO: &str = "muster.dev/memo";
pub const STRANDED_PODS: &str = "muster.dev/stranded-pods";
pub const ADMISSION_GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";

/// On the published settings: the namespace of the Lease, unless there is no election.
pub const LEASE_NAMESPACE: &str = "muster.dev/lease-namespace";
pub const WAITING: &str = "muster.dev/waiting";
pub const AUTOSCALED: &str = "muster.dev/autoscaled";
/// On a ResourceFlavor: the resources whose quotas are shares of what its nodes have.
pub const FOLLOW_NODES: &str = "muster.dev/follow-nodes";
/// On a Node: from when, and perhaps until when, it is to be empty.
pub const MAINTENANCE: &str = "muster.dev/maintenance";
/// On a Node of a simulation: from when, and perhaps until when, it has failed.
pub const SIMULATED_OUTAGE: &str = "muster.dev/simulated-outage";
pub const SCHEDULE_TIMEOUT: &str = "muster.dev/schedule-timeout-seconds";
pub const LAST_CHECKPOINT: &str = "muster.dev/last-checkpoint";
pub const MIN_RESOURCES: &str = "muster.dev/min-resources";

/// On the pods of a described object, its UID.
pub const WORK_UID: &str = "muster.dev/work-uid";
/// On the Workload of a described object.
pub const DESCRIBED: &str = "muster.dev/described";
/// On pods that are to be made behind the gate of replacements, so that Muster checks or pins each.
pub const POD_BY_POD: &str = "muster.dev/pod-by-pod";
pub const HELD: &str = "muster.dev/held";
pub const PLACEMENT: &str = "muster.dev/placement";
pub const STOPPED: &str = "muster.dev/stopped";
pub const REQUESTS: &str = "muster.dev/requests";

pub const GANG: &str = "muster.dev/gang";
pub const POD_GROUP: &str = "muster.dev/pod-group";
pub const POD_GROUP_UID: &str = "muster.dev/pod-group-uid";
pub const SUBSET: &str = "muster.dev/subset";
pub const INDEX: &str = "muster.dev/index";
pub const ATTEMPT: &str = "muster.dev/attempt";
/// Holds the UID of the group whose Service publishes the pod.
pub const RENDEZVOUS: &str = "muster.dev/rendezvous";

/// Set on pods by the Job controller. It outlasts the owner reference when a Job orphans them.
pub const JOB_UID: &str = "batch.kubernetes.io/controller-uid";
/// The Job controller takes this finalizer off a pod once it has counted the pod's end.
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// The annotations of a pod template that ask for a place in a topology, and the keys that tell a pod's rank.
pub mod topology {
    pub const PREFIX: &str = "kueue.x-k8s.io/podset-";
    pub const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
    pub const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
    pub const UNCONSTRAINED: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
    pub const GROUP: &str = "kueue.x-k8s.io/podset-group-name";
    pub const SLICE_LEVEL: &str = "kueue.x-k8s.io/podset-slice-required-topology";
    pub const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
    pub const SLICE_LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
    pub const REQUESTS: [&str; 5] = [REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_LAYERS];

    pub const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";
    pub const GROUP_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
    /// Names the label that a pod of a plain group has its index in.
    pub const GROUP_INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
    /// The index of the first pod of a set.
    pub const INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
}

/// Keys that ask for something that Muster does not do. Work that carries one waits, and says so.
const UNSUPPORTED: [(&str, &str); 3] = [
    (ADMISSION_GATED_BY, "admission gates"),
    ("kueue.x-k8s.io/priority-boost", "a priority boost"),
    ("kueue.x-k8s.io/pod-group-fast-admission", "admitting a pod group before all its pods exist"),
];

/// A yes or no as people type it in an annotation.
pub fn truth(value: &str) -> Option<bool> {
    value.trim().to_ascii_lowercase().parse().ok()
}

/// The first key with a value other than `false` that asks for a missing feature, in words.
pub fn unsupported<'a>(value_of: impl Fn(&'static str) -> Option<&'a str>) -> Option<String> {
    let (key, feature) =
        UNSUPPORTED.iter().find(|(key, _)| value_of(key).is_some_and(|value| truth(value) != Some(false)))?;
    Some(format!("{key} asks for {feature}, which Muster does not support"))
}

/// Whether a key is worth keeping in memory.
pub fn is_relevant(key: &str) -> bool {
    key == JOB_UID
        || key == COSCHEDULING_GROUP
        || key.split_once('/').is_some_and(|(prefix, _)| prefix == KUEUE_GROUP || prefix == MUSTER_GROUP)
}
