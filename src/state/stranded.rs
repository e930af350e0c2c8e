//! The list, on a Workload, of its pods that stay terminating long after an eviction, as on a node that has died.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pods::PodRef;
use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::{Object, Stamp, Uid, Workload, keys};

/// The reason of `DrainOverdue` while it has such pods.
pub const REASON: &str = "PodsStranded";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stranded(pub Vec<Leftover>);

/// What one pod set of one admission left behind.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    pub cluster_queue: String,
    pub reserved_at: Stamp,
    /// By resource.
    pub flavors: BTreeMap<String, String>,
    pub pods: BTreeSet<Uid>,
}

impl Stranded {
    pub fn of(workload: &Object<Workload>) -> Self {
        let stored = workload.meta.annotations.get(keys::STRANDED_PODS);
        stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn of_pod(&self, pod: &PodRef) -> Option<&Leftover> {
        self.0.iter().find(|leftover| leftover.pods.contains(&pod.meta.uid))
    }

    /// Whether a pod is listed, and the reservation that it ran on has been given up.
    pub fn is_apart(&self, pod: &PodRef, workload: &Workload) -> bool {
        let draining = reserved_at(workload).filter(|_| workload.status.is_evicted());
        self.of_pod(pod).is_some_and(|leftover| Some(leftover.reserved_at) != draining)
    }

    pub fn uids(&self) -> Vec<Uid> {
        self.0.iter().flat_map(|leftover| &leftover.pods).cloned().collect()
    }
}

pub fn reserved_at(workload: &Workload) -> Option<Stamp> {
    Some(workload.status.conditions.if_true(QUOTA_RESERVED)?.last_transition_time)
}
