//! Whether an AdmissionCheck of the built-in controller has all that it needs, and that one for several clusters never has.

use serde_json::json;

use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::kueue::{AdmissionCheck, ProvisioningConfigSpec, ProvisioningRequestConfig};
use crate::api::{Body, Key, Kind, keys};
use crate::cluster::watch::Absence;
use crate::reconcile::Step;
use crate::state::{Cache, State};

const CONFIG: &Kind = ProvisioningRequestConfig::KIND;
const NEEDED: [&Kind; 3] = [CONFIG, ProvisioningRequest::KIND, PodTemplate::KIND];

const NO_MANAGER: &str =
    "Muster does not send work to other clusters. Its cluster can be a MultiKueue worker, but not the manager";

#[derive(Debug, thiserror::Error)]
pub enum Fault<'a> {
    #[error("The CRD {}.{} ({}) is not installed", .0.plural, .0.group, .0.version)]
    NotInstalled(&'static Kind),
    #[error("Muster may not list and watch {}", .0.plural)]
    Forbidden(&'static Kind),
    #[error("spec.parameters must name a {} of {}", CONFIG.name, CONFIG.group)]
    NoReference,
    #[error("ProvisioningRequestConfig {0} does not exist")]
    NoConfig(&'a str),
    #[error("ProvisioningRequestConfig {0} sets podSetMergePolicy, which Muster does not support")]
    Merges(&'a str),
}

/// Before this, a restart would take every config and request for missing.
pub fn is_read(cache: &Cache) -> bool {
    NEEDED.iter().all(|kind| cache.served.contains_key(kind))
}

pub fn config<'a>(cache: &'a Cache, check: &'a AdmissionCheck) -> Result<&'a ProvisioningConfigSpec, Fault<'a>> {
    for kind in NEEDED {
        match cache.served.get(kind) {
            Some(Err(Absence::NotInstalled)) => return Err(Fault::NotInstalled(kind)),
            Some(Err(Absence::Forbidden)) => return Err(Fault::Forbidden(kind)),
            _ => {}
        }
    }
    let reference = check.spec.as_ref().and_then(|spec| spec.parameters.as_ref());
    let name =
        &reference.filter(|to| to.api_group == CONFIG.group && to.kind == CONFIG.name).ok_or(Fault::NoReference)?.name;
    let spec = &cache.provisioning_configs.named(name).ok_or(Fault::NoConfig(name))?.body.spec;
    // Our schema refuses it, but the cluster may have another's.
    if spec.pod_set_merge_policy.is_some() { Err(Fault::Merges(name)) } else { Ok(spec) }
}

pub fn activity(state: &State, key: &Key) -> Option<Step> {
    let cache = &state.cache;
    let check = cache.admission_checks.get(key)?;
    let (active, reason, message) = match config(cache, &check.body) {
        _ if asks_for_a_manager(&check.body) => (false, "Unsupported", NO_MANAGER.into()),
        _ if !is_ours(&check.body) || !is_read(cache) => return None,
        Ok(spec) => (true, "Active", format!("It asks for nodes with the class {}", spec.provisioning_class_name)),
        Err(fault @ Fault::NotInstalled(_)) => (false, "CRDNotInstalled", fault.to_string()),
        Err(fault @ Fault::Forbidden(_)) => (false, "Forbidden", fault.to_string()),
        Err(fault) => (false, "BadParametersRef", fault.to_string()),
    };
    let old = &check.body.status.conditions;
    let mut new = old.clone();
    new.set(state.moment(&check.meta), "Active", active, reason, &message);
    Step::status(check, &json!({"conditions": old}), &json!({"conditions": new}))
}

pub fn is_ours(check: &AdmissionCheck) -> bool {
    check.spec.as_ref().is_some_and(|spec| spec.controller_name == keys::PROVISIONING_CONTROLLER)
}

pub fn asks_for_a_manager(check: &AdmissionCheck) -> bool {
    check.spec.as_ref().is_some_and(|spec| spec.controller_name == keys::MULTI_CLUSTER_CONTROLLER)
}
