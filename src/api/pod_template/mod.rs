//! Reads the few parts of a pod template that decisions need, and drops the rest.

mod limits;
mod template;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use super::scheduling::Scheduling;
use super::topology_request::TopologyRequest;
use crate::engine::placement::{AntiAffinity, HostPort, NAME_LABEL, Occupant};
use crate::engine::placement::{Labels, Placement, Selector};
use crate::engine::requests::PodResources;
use crate::engine::resource_quota::PodClass;
use crate::engine::units::{Amount, Resources};
pub use template::Template;
pub(super) use wire::{PodSpec, WireClaim, WireMeta, WireRequirements};

/// The most that a Job, or the templates of a Workload together, may take as JSON. etcd stores 1.5 MiB, and without
/// room for a status, work could start and then not be evicted.
pub const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    pub needs: Needs,
    /// What admission adds to, and eviction puts back.
    pub scheduling: Scheduling,
    pub labels: Labels,
    pub annotations: Labels,
    /// What those ask for. An admission may add to it.
    pub topology: Option<Box<TopologyRequest>>,
    /// Of its JSON. 0 if it was read from a pod.
    pub bytes: usize,
    /// Whether it carries the marks of an admission.
    pub is_marked: bool,
    /// The Workload that those marks name. Kueue leaves that out unless its topology-aware scheduling is on.
    pub workload: Option<Arc<str>>,
}

/// What admission leaves as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub resources: PodResources,
    pub affinity: Vec<Selector>,
    pub claims: Box<[PodClaim]>,
    pub ports: Vec<HostPort>,
    pub anti_affinity: Vec<AntiAffinity>,
    /// Whether something that the node check leaves out also limits where it can run.
    pub unmodelled: bool,
    /// Set if the template bypasses the scheduler.
    pub node_name: Option<Arc<str>>,
    pub priority_class: Option<Arc<str>>,
    pub runtime_class: Option<String>,
    pub has_deadline: bool,
    pub cross_namespace_affinity: bool,
    pub grace: Duration,
    pub unsupported: Option<String>,
}

/// One of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq)]
pub struct PodClaim {
    pub name: String,
    pub source: ClaimSource,
    /// The ResourceClaim, once there is one.
    pub claim: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimSource {
    Template(String),
    /// Any number of pods may name it.
    Named,
    /// The scheduler has made it for the pod's extended resources.
    Extended,
}

impl PodTemplate {
    pub fn placement(&self) -> Placement {
        let named = self.needs.node_name.iter().map(|name| (NAME_LABEL.to_owned(), name.to_string()));
        Placement {
            node_selector: self.scheduling.node_selector.clone().into_iter().chain(named).collect(),
            affinity: self.needs.affinity.clone(),
            tolerations: self.scheduling.tolerations.iter().map(Into::into).collect(),
            ..Placement::default()
        }
    }
}

impl Needs {
    pub fn occupant(&self, namespace: &str, labels: Labels, mut requests: Resources) -> Occupant {
        requests.set(&"pods".into(), Amount::units(1));
        Occupant {
            requests,
            namespace: namespace.into(),
            labels,
            ports: self.ports.clone(),
            anti_affinity: self.anti_affinity.clone(),
        }
    }

    /// Takes the resources as they are after defaulting.
    pub fn class(&self, resources: &PodResources) -> PodClass {
        PodClass {
            has_deadline: self.has_deadline,
            best_effort: resources.is_best_effort(),
            cross_namespace_affinity: self.cross_namespace_affinity,
            priority_class: self.priority_class.clone(),
        }
    }
}
