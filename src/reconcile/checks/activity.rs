//! Whether an AdmissionCheck of the built-in controller has all that it needs.

use std::fmt;

use serde_json::json;

use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::kueue::{AdmissionCheck, ProvisioningConfigSpec, ProvisioningRequestConfig};
use crate::api::{Body, Key, Kind, keys};
use crate::cluster::watch::Absence;
use crate::reconcile::Step;
use crate::state::{Cache, State};

const CONFIG: &Kind = ProvisioningRequestConfig::KIND;
const NEEDED: [&Kind; 3] = [CONFIG, ProvisioningRequest::KIND, PodTemplate::KIND];

pub enum Fault<'a> {
    Absent(&'static Kind, Absence),
    NoReference,
    NoConfig(&'a str),
    Merges(&'a str),
}

impl Fault<'_> {
    fn reason(&self) -> &'static str {
        match self {
            Self::Absent(_, Absence::NotInstalled) => "CRDNotInstalled",
            Self::Absent(_, Absence::Forbidden) => "Forbidden",
            Self::NoReference | Self::NoConfig(_) | Self::Merges(_) => "BadParametersRef",
        }
    }
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(kind, Absence::NotInstalled) => {
                write!(f, "The CRD {}.{} ({}) is not installed", kind.plural, kind.group, kind.version)
            }
            Self::Absent(kind, Absence::Forbidden) => write!(f, "Muster may not list and watch {}", kind.plural),
            Self::NoReference => write!(f, "spec.parameters must name a {} of {}", CONFIG.name, CONFIG.group),
            Self::NoConfig(name) => write!(f, "{} {name} does not exist", CONFIG.name),
            Self::Merges(name) => {
                write!(f, "{} {name} sets podSetMergePolicy, which Muster does not support", CONFIG.name)
            }
        }
    }
}

/// Before this, a restart would take every config and request for missing.
pub fn is_read(cache: &Cache) -> bool {
    NEEDED.iter().all(|kind| cache.served.contains_key(kind))
}

pub fn config<'a>(cache: &'a Cache, check: &'a AdmissionCheck) -> Result<&'a ProvisioningConfigSpec, Fault<'a>> {
    let absent = |kind: &'static Kind| Some(Fault::Absent(kind, cache.served.get(kind)?.err()?));
    NEEDED.into_iter().find_map(absent).map_or(Ok(()), Err)?;
    let reference = check.spec.as_ref().and_then(|spec| spec.parameters.as_ref());
    let name =
        &reference.filter(|to| to.api_group == CONFIG.group && to.kind == CONFIG.name).ok_or(Fault::NoReference)?.name;
    let spec = &cache.provisioning_configs.named(name).ok_or(Fault::NoConfig(name))?.body.spec;
    // Our schema refuses it, but the cluster may have another's.
    if spec.pod_set_merge_policy.is_some() { Err(Fault::Merges(name)) } else { Ok(spec) }
}

pub fn activity(state: &State, key: &Key) -> Option<Step> {
    let cache = &state.cache;
    let check = cache.admission_checks.get(key).filter(|check| is_ours(&check.body) && is_read(cache))?;
    let (active, reason, message) = match config(cache, &check.body) {
        Ok(spec) => (true, "Active", format!("It asks for nodes with the class {}", spec.provisioning_class_name)),
        Err(fault) => (false, fault.reason(), fault.to_string()),
    };
    let old = &check.body.status.conditions;
    let mut new = old.clone();
    new.set(state.moment(&check.meta), "Active", active, reason, &message);
    Step::status(check, &json!({"conditions": old}), &json!({"conditions": new}))
}

pub fn is_ours(check: &AdmissionCheck) -> bool {
    check.spec.as_ref().is_some_and(|spec| spec.controller_name == keys::PROVISIONING_CONTROLLER)
}
