//! The PodGroup of the coscheduling plugin, which training operators emit. Muster does not install its CRD.

use serde::{Deserialize, Serialize};

use super::kind;
use super::meta::Stamp;
use super::quantity::ResourceList;
use super::schema::{clamped, clamped_count};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodGroup {
    pub spec: Spec,
    pub status: Status,
}

kind!(PodGroup, "scheduling.x-k8s.io", "v1alpha1", "podgroups");

/// The numbers are signed, since not every release of the CRD bounds them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    #[serde(deserialize_with = "clamped")]
    pub min_member: i32,
    pub min_resources: ResourceList,
    #[serde(deserialize_with = "clamped")]
    pub schedule_timeout_seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub phase: Phase,
    #[serde(deserialize_with = "clamped_count")]
    pub running: u32,
    #[serde(deserialize_with = "clamped_count")]
    pub succeeded: u32,
    #[serde(deserialize_with = "clamped_count")]
    pub failed: u32,
    pub schedule_start_time: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    Scheduling,
    Running,
    Finished,
    Failed,
    /// None yet, or one that Muster never writes.
    #[default]
    #[serde(other)]
    Unknown,
}
