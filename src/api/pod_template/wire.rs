//! A pod spec as the API spells it, and its reduction to a `PodTemplate`.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::limits::{self, Limits, MOST_HOST_PORTS};
use super::{ClaimSource, Needs, PodClaim, PodTemplate};
use crate::api::affinity::Affinity;
use crate::api::keys;
use crate::api::quantity::ResourceList;
use crate::api::scheduling::{Scheduling, Toleration};
use crate::api::topology_request::TopologyRequest;
use crate::engine::placement::HostPort;
use crate::engine::placement::Labels;
use crate::engine::requests::{Container, PodResources, Requirements, Role};

#[derive(Deserialize)]
struct WireTemplate {
    metadata: Option<WireMeta>,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::api) struct WireMeta {
    pub namespace: Option<String>,
    annotations: Option<Labels>,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::api) struct PodSpec {
    containers: Vec<WireContainer>,
    init_containers: Option<Vec<WireContainer>>,
    resources: Option<WireRequirements>,
    overhead: Option<ResourceList>,
    node_selector: Option<Labels>,
    tolerations: Option<Vec<Toleration>>,
    affinity: Option<Affinity>,
    priority_class_name: Option<Arc<str>>,
    runtime_class_name: Option<String>,
    active_deadline_seconds: Option<i64>,
    termination_grace_period_seconds: Option<i64>,
    resource_claims: Option<Vec<WireClaim>>,
    node_name: Option<Arc<str>>,
    host_network: Option<bool>,
    topology_spread_constraints: Option<Vec<IgnoredAny>>,
    volumes: Option<Vec<Volume>>,
    pub scheduling_gates: Option<Vec<SchedulingGate>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::api) struct WireClaim {
    #[serde(default)]
    pub name: String,
    pub resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

impl WireClaim {
    fn read(self, limits: &mut Limits) -> PodClaim {
        if self.resource_claim_name.is_some() == self.resource_claim_template_name.is_some() {
            limits.note(|| {
                format!("claim {} must have either resourceClaimName or resourceClaimTemplateName", self.name)
            });
        }
        let source = self.resource_claim_template_name.map_or(ClaimSource::Named, ClaimSource::Template);
        PodClaim { name: self.name, source, claim: self.resource_claim_name }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(in crate::api) struct SchedulingGate {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePort {
    container_port: Option<u16>,
    host_port: Option<u16>,
    #[serde(rename = "hostIP")]
    host_ip: Option<String>,
    protocol: Option<String>,
}

impl WirePort {
    /// On the host's network, every port of a container is one of the node.
    fn read(&self, host_network: bool) -> Option<HostPort> {
        Some(HostPort {
            port: self.host_port.filter(|port| *port > 0).or(self.container_port.filter(|_| host_network))?,
            protocol: self.protocol.clone().unwrap_or_else(|| "TCP".into()),
            address: self.host_ip.clone().filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireContainer {
    ports: Option<Vec<WirePort>>,
    name: Option<String>,
    resources: Option<WireRequirements>,
    restart_policy: Option<String>,
}

#[derive(Default, Deserialize)]
pub(in crate::api) struct WireRequirements {
    pub requests: Option<ResourceList>,
    limits: Option<ResourceList>,
}

impl WireRequirements {
    fn read(&self, limits: &mut Limits, place: impl Fn() -> String) -> Requirements {
        Requirements {
            requests: limits.resources(self.requests.as_ref(), || format!("{}.requests", place())),
            limits: limits.resources(self.limits.as_ref(), || format!("{}.limits", place())),
        }
    }
}

impl PodSpec {
    /// As much as can be read, and the first fault.
    pub(in crate::api) fn read(self, meta: WireMeta) -> (PodTemplate, Option<String>) {
        let (labels, mut ports, mut limits) = (meta.labels.unwrap_or_default(), Vec::new(), Limits::default());
        let annotations = meta.annotations.unwrap_or_default();
        let inits = self.init_containers.into_iter().flatten().map(|container| {
            let role = if container.restart_policy.as_deref() == Some("Always") { Role::Sidecar } else { Role::Init };
            (container, role)
        });
        let containers = inits.chain(self.containers.into_iter().map(|container| (container, Role::App))).map(
            |(container, role)| {
                let open = container.ports.iter().flatten().filter(|_| role != Role::Init);
                ports.extend(open.filter_map(|port| port.read(self.host_network == Some(true))));
                let name = container.name.unwrap_or_default();
                let resources = container
                    .resources
                    .unwrap_or_default()
                    .read(&mut limits, || format!("container {name}: resources"));
                Container { name, role, resources }
            },
        );
        let resources = PodResources {
            containers: containers.collect(),
            pod_level: self.resources.unwrap_or_default().read(&mut limits, || "resources".into()),
            overhead: limits.resources(self.overhead.as_ref(), || "overhead".into()),
        };
        limits.containers(resources.containers.len());
        let many_ports = ports.len() > MOST_HOST_PORTS;
        ports.truncate(MOST_HOST_PORTS);
        let affinity = self.affinity.unwrap_or_default();
        let claims: Box<[_]> = self.resource_claims.into_iter().flatten().map(|it| it.read(&mut limits)).collect();
        limits.claims(claims.len());
        let topology = TopologyRequest::of(&annotations);
        let needs = Needs {
            resources,
            claims,
            affinity: limits.or_default(affinity.node_terms()),
            ports,
            anti_affinity: limits.or_default(affinity.anti_affinity(&labels)),
            unmodelled: many_ports
                || affinity.is_unmodelled()
                || self.topology_spread_constraints.is_some_and(|rules| !rules.is_empty())
                || self
                    .volumes
                    .iter()
                    .flatten()
                    .any(|volume| volume.persistent_volume_claim.or(volume.ephemeral).is_some()),
            node_name: self.node_name.filter(|name| !name.is_empty()),
            priority_class: self.priority_class_name.filter(|name| !name.is_empty()),
            runtime_class: self.runtime_class_name.filter(|name| !name.is_empty()),
            has_deadline: self.active_deadline_seconds.is_some(),
            cross_namespace_affinity: affinity.crosses_namespaces(),
            grace: Duration::from_secs(self.termination_grace_period_seconds.unwrap_or(30).try_into().unwrap_or(0)),
            unsupported: keys::unsupported(|key| annotations.get(key).map(String::as_str))
                .or_else(|| topology.as_ref().err().map(|fault| limits::shorten(fault))),
        };
        let scheduling = Scheduling {
            node_selector: self.node_selector.unwrap_or_default(),
            tolerations: self.tolerations.unwrap_or_default(),
            gates: self.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect(),
        };
        let selectors = needs.affinity.iter().chain(needs.anti_affinity.iter().map(|rule| &rule.selector));
        limits.terms(scheduling.node_selector.len() + scheduling.tolerations.len(), selectors);
        let workload = annotations.get(keys::WORKLOAD).map(|name| name.as_str().into());
        let is_marked = workload.is_some() || labels.contains_key(keys::POD_SET);
        let topology = topology.unwrap_or_default().map(Box::new);
        (PodTemplate { needs, scheduling, labels, annotations, topology, bytes: 0, is_marked, workload }, limits.fault)
    }
}

pub(super) fn read(json: &str) -> Result<PodTemplate, String> {
    limits::check_depth(json)?;
    let wire: WireTemplate =
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            // The position is that in the server's copy, which nobody sees.
            let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
            limits::shorten(error.to_string().trim_end_matches(&position))
        })?;
    let (template, fault) = wire.spec.read(wire.metadata.unwrap_or_default());
    fault.map_or(Ok(PodTemplate { bytes: json.len(), ..template }), Err)
}
