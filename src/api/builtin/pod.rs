//! A pod, reduced to its phase and its cost. Every pod of the cluster is kept in this form.

use std::sync::Arc;

use serde::Deserialize;

use crate::api::kind;
use crate::api::pod_template::{PodSpec, WireRequirements};
use crate::api::quantity::checked;
use crate::engine::resource_quota::{Footprint, PodUsage};
use crate::engine::units::Resources;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WirePod")]
pub struct Pod {
    pub phase: PodPhase,
    pub node: Option<Arc<str>>,
    pub requests: Resources,
    /// What it counts for in ResourceQuotas, in its present phase.
    pub footprint: Footprint,
}

kind!(Pod, "", "v1", "pods");

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PodPhase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl Pod {
    /// A pod that is being deleted is live until it has ended or is gone.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, PodPhase::Pending | PodPhase::Running)
    }
}

#[derive(Deserialize)]
struct WirePod {
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: PodPhase,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize)]
struct ContainerStatus {
    name: String,
    resources: Option<WireRequirements>,
}

impl TryFrom<WirePod> for Pod {
    type Error = String;

    fn try_from(WirePod { spec, status }: WirePod) -> Result<Self, String> {
        let node = spec.node_name.clone();
        let mut needs = spec.read()?.needs;
        // A container that is being resized downwards holds its old size until the kubelet has acted.
        for actual in status.container_statuses.iter().chain(&status.init_container_statuses) {
            let container = needs.resources.containers.iter_mut().find(|container| container.name == actual.name);
            if let Some((container, held)) =
                container.zip(actual.resources.as_ref().and_then(|held| held.requests.as_ref()))
            {
                container.resources.requests.raise_to(&checked(held));
            }
        }
        let usage = PodUsage::new(&needs.resources, needs.class(&needs.resources));
        let mut pod =
            Self { phase: status.phase, node, requests: needs.resources.requests(), footprint: usage.after_end() };
        if pod.is_live() {
            pod.footprint = usage.footprint;
        }
        Ok(pod)
    }
}
