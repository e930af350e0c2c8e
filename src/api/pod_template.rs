//! Reads the few parts of a pod template that decisions need, and drops the rest.
//!
//! Templates are opaque to our schemas, so anything can stand in one. A bad template is a value
//! here and not a decoding error: it must stall only the object that carries it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::affinity::Affinity;
use super::keys;
use super::meta::Marks;
use super::quantity::{self, ResourceList};
use super::scheduling::Toleration;
use crate::engine::nodes::{HostPort, NAME_LABEL, Occupant, Shun};
use crate::engine::placement::{Labels, Placement, Selector};
use crate::engine::requests::{Container, PodResources, Requirements, Role};
use crate::engine::resource_quota::PodClass;
use crate::engine::units::{Amount, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct Template(pub Result<Arc<PodTemplate>, String>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    pub needs: Needs,
    pub steering: Steering,
    pub labels: Labels,
    /// Whether it carries the marks of an admission.
    pub placed: bool,
}

/// What admission leaves as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub resources: PodResources,
    pub affinity: Vec<Selector>,
    pub ports: Vec<HostPort>,
    pub shuns: Vec<Shun>,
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

/// What admission adds to, and eviction puts back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

impl PodTemplate {
    pub fn placement(&self) -> Placement {
        let named = self.needs.node_name.iter().map(|name| (NAME_LABEL.to_owned(), name.to_string()));
        Placement {
            node_selector: self.steering.node_selector.clone().into_iter().chain(named).collect(),
            affinity: self.needs.affinity.clone(),
            tolerations: self.steering.tolerations.iter().map(Into::into).collect(),
        }
    }
}

impl Needs {
    pub fn occupant(&self, namespace: &str, labels: Labels, mut requests: Resources) -> Occupant {
        requests.set(&"pods".into(), Amount::units(1));
        Occupant { requests, namespace: namespace.into(), labels, ports: self.ports.clone(), shuns: self.shuns.clone() }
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

#[derive(Deserialize)]
struct WireTemplate {
    metadata: Option<WireMeta>,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireMeta {
    pub namespace: Option<String>,
    annotations: Marks,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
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
    resource_claims: Option<Vec<IgnoredAny>>,
    node_name: Option<Arc<str>>,
    host_network: Option<bool>,
    topology_spread_constraints: Option<Vec<IgnoredAny>>,
    volumes: Option<Vec<Volume>>,
    pub scheduling_gates: Option<Vec<Gate>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Gate {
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
pub(super) struct WireRequirements {
    pub requests: Option<ResourceList>,
    limits: Option<ResourceList>,
}

impl WireRequirements {
    fn read(&self) -> Result<Requirements, String> {
        let side = |name: &str, list: &Option<ResourceList>| {
            list.as_ref()
                .map_or(Ok(Default::default()), quantity::requests)
                .map_err(|error| format!("resources.{name}.{error}"))
        };
        Ok(Requirements { requests: side("requests", &self.requests)?, limits: side("limits", &self.limits)? })
    }
}

impl PodSpec {
    pub(super) fn read(self, meta: WireMeta) -> Result<PodTemplate, String> {
        let (labels, mut ports) = (meta.labels.unwrap_or_default(), Vec::new());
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
                    .read()
                    .map_err(|error| format!("container {name}: {error}"))?;
                Ok(Container { name, role, resources })
            },
        );
        let resources = PodResources {
            containers: containers.collect::<Result<_, String>>()?,
            pod_level: self.resources.unwrap_or_default().read()?,
            overhead: quantity::requests(&self.overhead.unwrap_or_default())
                .map_err(|error| format!("overhead.{error}"))?,
        };
        let affinity = self.affinity.unwrap_or_default();
        let claims_devices = self.resource_claims.is_some_and(|claims| !claims.is_empty());
        let needs = Needs {
            resources,
            affinity: affinity.node_terms()?,
            ports,
            shuns: affinity.shuns(&labels)?,
            unmodelled: affinity.is_unmodelled()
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
            unsupported: claims_devices
                .then(|| "resourceClaims asks for dynamic resource allocation, which Muster cannot count".into())
                .or_else(|| keys::unsupported(|key| meta.annotations.get(key))),
        };
        let steering = Steering {
            node_selector: self.node_selector.unwrap_or_default(),
            tolerations: self.tolerations.unwrap_or_default(),
        };
        Ok(PodTemplate { needs, steering, labels, placed: meta.annotations.get(keys::WORKLOAD).is_some() })
    }
}

impl Template {
    fn read(json: &str) -> Result<PodTemplate, String> {
        let wire: WireTemplate = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| {
                // The position is that in the server's copy, which nobody sees.
                let text = error.to_string();
                text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
            })?;
        wire.spec.read(wire.metadata.unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(from).map(|raw| Self(super::shared::share(raw.get(), || Self::read(raw.get()))))
    }
}

impl JsonSchema for Template {
    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    /// A full schema of pods would make every status write half as costly again for the API server.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
