//! What asks for devices: claims, their templates, and the classes that they name.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::GROUP;
use crate::api::{kind, scheduling, shared};
use crate::engine::placement::Toleration;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClass {
    pub spec: ClassSpec,
}

kind!(DeviceClass, GROUP, "v1", "deviceclasses");

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClassSpec {
    #[serde(deserialize_with = "expressions")]
    pub selectors: Vec<String>,
    pub extended_resource_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ResourceClaimTemplate {
    pub spec: TemplateSpec,
}

kind!(ResourceClaimTemplate, GROUP, "v1", "resourceclaimtemplates");

#[derive(Clone, Debug, Deserialize)]
pub struct TemplateSpec {
    #[serde(deserialize_with = "shared::field")]
    pub spec: Arc<ClaimSpec>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ResourceClaim {
    #[serde(deserialize_with = "shared::field")]
    pub spec: Arc<ClaimSpec>,
    #[serde(default)]
    status: Status,
}

kind!(ResourceClaim, GROUP, "v1", "resourceclaims");

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Status {
    allocation: Option<Allocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: Results,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Results {
    results: Box<[Allocated]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Allocated {
    request: Box<str>,
    pub driver: Arc<str>,
    pub pool: Arc<str>,
    pub device: Arc<str>,
}

impl ResourceClaim {
    /// Each device that it has to itself, with the request that it is for. `None` until it is allocated.
    pub fn allocated(&self) -> Option<impl Iterator<Item = (&Request, &Allocated)>> {
        let results = self.status.allocation.as_ref()?.devices.results.iter();
        Some(results.filter_map(|it| Some((self.spec.requests.iter().find(|own| *own.name == *it.request)?, it))))
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireSpec")]
pub struct ClaimSpec {
    /// Without those for admin access, which take nothing. Each alternative of a `firstAvailable` is one.
    pub requests: Vec<Request>,
    /// The field that leaves open what it will be given.
    #[serde(skip)]
    pub open_ended: Option<&'static str>,
    /// Whether its devices must also suit each other.
    pub has_constraints: bool,
}

#[derive(Debug, PartialEq)]
pub struct Request {
    name: String,
    pub want: Arc<Want>,
    pub count: u32,
}

/// Which devices will do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Want {
    pub class: Arc<str>,
    pub selectors: Vec<String>,
    pub tolerations: Vec<Toleration>,
}

impl Want {
    pub fn any_of(class: &str) -> Self {
        Self { class: class.into(), ..Self::default() }
    }

    pub fn is_whole_class(&self) -> bool {
        self.selectors.is_empty() && self.tolerations.is_empty()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    devices: WireDevices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireDevices {
    requests: Vec<WireRequest>,
    constraints: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireRequest {
    name: String,
    exactly: Option<Exact>,
    first_available: Vec<Exact>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Exact {
    name: String,
    device_class_name: Arc<str>,
    #[serde(deserialize_with = "expressions")]
    selectors: Vec<String>,
    tolerations: Vec<scheduling::Toleration>,
    allocation_mode: Option<String>,
    count: Option<u64>,
    admin_access: bool,
}

fn expressions<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    struct Selector {
        cel: Option<Cel>,
    }
    #[derive(Deserialize)]
    struct Cel {
        expression: String,
    }
    Ok(Vec::<Selector>::deserialize(from)?.into_iter().filter_map(|it| Some(it.cel?.expression)).collect())
}

impl From<WireSpec> for ClaimSpec {
    fn from(WireSpec { devices }: WireSpec) -> Self {
        let mut spec = Self { has_constraints: !devices.constraints.is_empty(), ..Self::default() };
        for WireRequest { name, exactly, first_available } in devices.requests {
            if exactly.is_none() {
                spec.open_ended = Some("firstAvailable");
            }
            let alternatives = first_available.into_iter().map(|it| (format!("{name}/{}", it.name), it));
            for (name, exact) in exactly.map(|it| (name.clone(), it)).into_iter().chain(alternatives) {
                if exact.admin_access {
                    continue;
                }
                if exact.allocation_mode.is_some_and(|mode| mode != "ExactCount") {
                    spec.open_ended = Some("allocationMode: All");
                }
                let tolerations = exact.tolerations.iter().map(Into::into).collect();
                let want = Want { class: exact.device_class_name, selectors: exact.selectors, tolerations };
                let count = exact.count.unwrap_or(1).clamp(1, u32::MAX.into()) as u32;
                spec.requests.push(Request { name, want: shared::one(&want), count });
            }
        }
        spec
    }
}
