//! The objects that Muster writes, as its reconcilers and its work queue name them.

use crate::api::{Key, Kind};

/// An object that Muster writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Workload(Key),
    Job(Key),
    /// An object of a kind that has a description.
    Described(&'static Kind, Key),
    PodGroup(Key),
    /// A gated pod, as far as it is admitted by itself.
    Pod(Key),
    /// A group of gated pods that has no object but its Workload.
    PlainGroup(Key),
    ClusterQueue(Key),
    LocalQueue(Key),
    Cohort(Key),
    Flavor(Key),
    Topology(Key),
    AdmissionCheck(Key),
    /// Whether an AdmissionCheck of the built-in controller is active.
    ProvisioningCheck(Key),
    /// The ProvisioningRequests of a Workload, and the state of their checks.
    Provisioning(Key),
    /// A coscheduling PodGroup and its mirror.
    Mirror(Key),
    Budget(Key),
    QueuePolicy(Key),
    /// The record of runs as a whole. Its key is empty.
    History(Key),
}

impl Task {
    pub fn key(&self) -> &Key {
        match self {
            Self::Workload(key)
            | Self::Job(key)
            | Self::Described(_, key)
            | Self::PodGroup(key)
            | Self::Pod(key)
            | Self::PlainGroup(key)
            | Self::ClusterQueue(key)
            | Self::LocalQueue(key)
            | Self::Cohort(key)
            | Self::Flavor(key)
            | Self::Topology(key)
            | Self::AdmissionCheck(key)
            | Self::ProvisioningCheck(key)
            | Self::Provisioning(key)
            | Self::Budget(key)
            | Self::QueuePolicy(key)
            | Self::History(key)
            | Self::Mirror(key) => key,
        }
    }
}
