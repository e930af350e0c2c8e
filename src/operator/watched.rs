//! The kinds that the operator watches: where each is kept, and what follows from a change to it.

use super::changes::{budgets, checks, described, devices, pods, queues, work};
use super::model::Model;
use super::observe::Handler;
use super::runs;
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::budget::Budget;
use crate::api::builtin::{
    LimitRange, Namespace, Node, PodDisruptionBudget, PriorityClass, ResourceQuota, RuntimeClass,
};
use crate::api::coscheduling::PodGroup as CoschedulingGroup;
use crate::api::described::Described;
use crate::api::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use crate::api::history::RunBatch;
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ProvisioningRequestConfig, ResourceFlavor, Topology,
    WorkloadPriorityClass,
};
use crate::api::queue_policy::QueuePolicy;
use crate::api::replicated::{LeaderWorkerSet, StatefulSet};
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Body, Job, Kind, Pod, PodGroup, Workload};
use crate::cluster::watch::{Absence, Change};
use crate::state::Edit;

/// What a watch has shown, or why there can be none.
pub type Seen<T> = Result<Change<T>, Absence>;

pub trait Tracked: Body + Clone + Sync {
    const HANDLER: Handler<Self>;

    fn watched(seen: Seen<Self>) -> Watched;
}

/// Something that is done for each of several kinds.
pub trait EachKind {
    fn visit<T: Tracked>(&mut self);
}

macro_rules! kinds {
    (required: $($required:ident in $store:ident => $changed:path,)* ; optional: $($optional:ident in $optional_store:ident => $optional_changed:path,)*) => {
        /// The kinds that Muster cannot do without.
        pub const REQUIRED: &[&Kind] = &[$($required::KIND),*];

        pub fn each_required(visitor: &mut impl EachKind) {
            $(visitor.visit::<$required>();)*
        }

        kinds!($($required in $store => $changed,)* $($optional in $optional_store => |model, edit| $optional_changed(model, &edit),)*);
    };
    ($($kind:ident in $store:ident => $changed:expr,)*) => {
        #[derive(Debug)]
        pub enum Watched {
            $($kind(Seen<$kind>),)*
            Described(&'static Kind, Seen<Described>),
        }

        impl Watched {
            pub fn apply(self, model: &mut Model) {
                match self {
                    $(Self::$kind(seen) => $kind::HANDLER.observe(model, seen),)*
                    Self::Described(kind, seen) => described_handler(kind).observe(model, seen),
                }
            }
        }

        $(impl Tracked for $kind {
            const HANDLER: Handler<Self> = Handler { kind: Self::KIND, store: |cache, _| &mut cache.$store, changed: $changed };

            fn watched(seen: Seen<Self>) -> Watched {
                Watched::$kind(seen)
            }
        })*
    };
}

kinds! {
    required:
    ClusterQueue in cluster_queues => queues::cluster_queue_changed,
    LocalQueue in local_queues => queues::local_queue_changed,
    Cohort in cohorts => queues::cohort_changed,
    ResourceFlavor in flavors => queues::flavor_changed,
    AdmissionCheck in admission_checks => queues::admission_check_changed,
    WorkloadPriorityClass in workload_priorities => work::workload_priority_changed,
    Workload in workloads => work::workload_changed,
    PodGroup in pod_groups => work::pod_group_changed,
    Namespace in namespaces => namespace_changed,
    LimitRange in limit_ranges => work::pod_defaults_changed,
    PriorityClass in pod_priorities => work::pod_defaults_changed,
    RuntimeClass in runtime_classes => work::pod_defaults_changed,
    ResourceQuota in resource_quotas => work::resource_quota_changed,
    Node in nodes => pods::node_changed,
    Job in jobs => work::job_changed,
    Pod in pods => pods::pod_changed,
    ;
    optional:
    PodDisruptionBudget in disruption_budgets => queues::disruption_budget_changed,
    Topology in topologies => queues::topology_changed,
    QueuePolicy in queue_policies => queues::queue_policy_changed,
    Budget in budgets => budgets::budget_changed,
    RunBatch in run_batches => runs::batch_changed,
    ProvisioningRequestConfig in provisioning_configs => checks::provisioning_sees_config,
    ProvisioningRequest in provisioning_requests => checks::provisioning_sees_filed,
    PodTemplate in pod_templates => checks::provisioning_sees_filed,
    CoschedulingGroup in coscheduling_groups => work::coscheduling_sees,
    StatefulSet in stateful_sets => pods::stateful_set_changed,
    LeaderWorkerSet in leader_worker_sets => pods::maker_changed,
    DeviceClass in device_classes => devices::class_changed,
    ResourceSlice in resource_slices => devices::slice_changed,
    ResourceClaimTemplate in claim_templates => devices::template_changed,
    ResourceClaim in resource_claims => devices::claim_changed,
    Task in tasks => described::run_defaults_changed,
    Pipeline in pipelines => described::run_defaults_changed,
}

fn namespace_changed(model: &mut Model, edit: Edit<Namespace>) {
    let cache = &model.state.cache;
    if cache.managed_namespaces.is_some() {
        for kind in Vec::from_iter(cache.described.keys().copied()) {
            described_handler(kind).realign(model, &edit.key.name);
        }
        Job::HANDLER.realign(model, &edit.key.name);
        StatefulSet::HANDLER.realign(model, &edit.key.name);
        LeaderWorkerSet::HANDLER.realign(model, &edit.key.name);
    }
    work::namespace_changed(model, edit);
}

fn described_handler(kind: &'static Kind) -> Handler<Described> {
    let changed = |model: &mut Model, edit| described::described_changed(model, &edit);
    Handler { kind, store: |cache, kind| cache.described.entry(kind).or_default(), changed }
}
