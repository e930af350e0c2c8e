//! A pod, reduced to its phase and its cost. Every pod of the cluster is kept in this form.

use std::sync::Arc;

use serde::Deserialize;

use crate::api::meta::Stamp;
use crate::api::pod_template::{PodSpec, Template, WireMeta, WireRequirements};
use crate::api::quantity::checked;
use crate::api::{keys, kind, shared};
use crate::engine::nodes::{Bound, Occupant};
use crate::engine::requests::Role;
use crate::engine::resource_quota::{Footprint, PodUsage};

/// Kueue puts this beside the admission gate of every pod, and lifts both at once unless the pod asks for a topology.
const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub phase: PodPhase,
    pub node: Option<Arc<str>>,
    pub occupant: Arc<Occupant>,
    /// While it has Muster's scheduling gate, the other gates that it has.
    pub gated: Option<Box<[String]>>,
    /// The same for the gate of a Job's replacement pod.
    pub awaits_room: Option<Box<[String]>>,
    /// Set while it is pending with no init container at work: when the last of them ended, or else the epoch.
    pub stalled_since: Option<Stamp>,
    /// Kept only for a pod that Muster gates, until it is on a node.
    pub template: Option<Template>,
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
    pub fn bound(&self) -> Option<Bound> {
        let node = self.node.as_deref().filter(|_| self.is_live())?;
        Some(Bound { node: node.into(), occupant: self.occupant.clone() })
    }

    /// A pod that is being deleted is live until it has ended or is gone.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, PodPhase::Pending | PodPhase::Running)
    }
}

#[derive(Deserialize)]
struct WirePod {
    #[serde(default)]
    metadata: WireMeta,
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
    conditions: Vec<PodCondition>,
}

#[derive(Deserialize)]
struct PodCondition {
    reason: Option<Reason>,
}

#[derive(PartialEq, Deserialize)]
enum Reason {
    /// The kubelet will never carry out the resize that the spec asks for.
    Infeasible,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct ContainerStatus {
    name: String,
    #[serde(default)]
    state: Activity,
    #[serde(default, rename = "restartCount")]
    restarts: i32,
    resources: Option<WireRequirements>,
}

#[derive(Default, Deserialize)]
struct Activity {
    running: Option<serde::de::IgnoredAny>,
    terminated: Option<Ended>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ended {
    finished_at: Option<Stamp>,
}

impl PodStatus {
    /// An init container that is restarted has started, and its failures are for the pod's owner to count.
    fn stalled_since(&self, is_sidecar: impl Fn(&str) -> bool) -> Option<Stamp> {
        let inits = || self.init_container_statuses.iter().filter(|init| !is_sidecar(&init.name));
        let is_at_work = |init: &ContainerStatus| {
            init.state.running.is_some() || (init.restarts > 0 && init.state.terminated.is_none())
        };
        let ends = inits().filter_map(|init| init.state.terminated.as_ref()?.finished_at);
        (self.phase == PodPhase::Pending && !inits().any(is_at_work)).then(|| ends.max().unwrap_or_default())
    }
}

/// No pod that the API server stores is unreadable, since it would then run without being counted.
impl From<WirePod> for Pod {
    fn from(WirePod { mut metadata, mut spec, status }: WirePod) -> Self {
        let gates = spec.scheduling_gates.take().into_iter().flatten().map(|gate| gate.name);
        let gates: Vec<String> = gates.filter(|name| name != TOPOLOGY_GATE).collect();
        let [gated, awaits_room] = [keys::GATE, keys::REPLACEMENT_GATE].map(|ours| {
            gates.iter().any(|name| name == ours).then(|| gates.iter().filter(|name| *name != ours).cloned().collect())
        });
        let namespace = metadata.namespace.take().unwrap_or_default();
        let (read, fault) = spec.read(metadata);
        let node = read.needs.node_name.clone();
        let managed = gated.is_some() || read.labels.contains_key(keys::MANAGED);
        let template =
            (managed && node.is_none()).then(|| Template(fault.map_or_else(|| Ok(Arc::new(read.clone())), Err)));
        let mut needs = read.needs;
        let refused = status.conditions.iter().any(|condition| condition.reason == Some(Reason::Infeasible));
        // A container that is being resized downwards holds its old size until the kubelet has acted.
        for actual in status.container_statuses.iter().chain(&status.init_container_statuses) {
            let container = needs.resources.containers.iter_mut().find(|container| container.name == actual.name);
            if let Some((container, held)) =
                container.zip(actual.resources.as_ref().and_then(|held| held.requests.as_ref()))
            {
                let requests = &mut container.resources.requests;
                if refused { *requests = checked(held) } else { requests.raise_to(&checked(held)) }
            }
        }
        let usage = PodUsage::new(&needs.resources, needs.class(&needs.resources));
        let occupant = shared::one(&needs.occupant(&namespace, read.labels, needs.resources.requests()));
        let containers = &needs.resources.containers;
        let stalled_since =
            status.stalled_since(|name| containers.iter().any(|it| it.name == name && it.role == Role::Sidecar));
        let (phase, footprint) = (status.phase, usage.after_end());
        let mut pod = Self { phase, node, occupant, gated, awaits_room, stalled_since, template, footprint };
        if pod.is_live() {
            pod.footprint = usage.footprint;
        }
        pod
    }
}
