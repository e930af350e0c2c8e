//! The faults of what an administrator writes: queues, cohorts, flavors and admission checks.

use super::checks::{Checked, require, tolerations};
use crate::api::kueue::{AdmissionCheck, ClusterQueue, Cohort, FairSharing, LocalQueue, ResourceFlavor, ResourceGroup};
use crate::api::meta::names;
use crate::api::scheduling::LabelSelector;

/// Clients round every finer quantity up to this one, so it may stand for any of them.
const FINEST_QUANTITY: f64 = 1e-9;

pub fn cluster_queue(ClusterQueue { spec, .. }: &ClusterQueue) -> Checked {
    resource_names(&spec.resource_groups)?;
    spec.fault().map_or(Ok(()), Err)?;
    spec.namespace_selector.iter().try_for_each(|namespaces| selector("spec.namespaceSelector", namespaces))?;
    let mut named = spec.checks().flat_map(|rule| rule.on_flavors.iter().chain([&rule.name]));
    named.try_for_each(|name| names::object_name("spec.admissionChecksStrategy", name))?;
    weight(spec.fair_sharing.as_ref())
}

pub fn cohort(Cohort { spec, .. }: &Cohort) -> Checked {
    resource_names(&spec.resource_groups)?;
    spec.to_engine().fault.map_or(Ok(()), Err)?;
    weight(spec.fair_sharing.as_ref())
}

pub fn local_queue(LocalQueue { spec, .. }: &LocalQueue) -> Checked {
    weight(spec.fair_sharing.as_ref())
}

pub fn flavor(ResourceFlavor { spec }: &ResourceFlavor) -> Checked {
    names::labels("spec.nodeLabels", &spec.node_labels)?;
    for taint in &spec.node_taints {
        names::key("spec.nodeTaints", &taint.key)?;
        names::value("spec.nodeTaints", taint.value.as_deref().unwrap_or_default())?;
    }
    tolerations("spec.tolerations", &spec.tolerations)
}

pub fn admission_check(check: &AdmissionCheck) -> Checked {
    let Some(parameters) = check.spec.as_ref().and_then(|spec| spec.parameters.as_ref()) else { return Ok(()) };
    names::object_name("spec.parameters.apiGroup", &parameters.api_group)?;
    names::object_name("spec.parameters.kind", &parameters.kind.to_lowercase())?;
    names::object_name("spec.parameters.name", &parameters.name)
}

fn resource_names(groups: &[ResourceGroup]) -> Checked {
    groups.iter().enumerate().try_for_each(|(index, group)| {
        let field = format!("spec.resourceGroups[{index}].coveredResources");
        group.covered_resources.iter().try_for_each(|name| names::key(&field, name))
    })
}

fn selector(field: &str, selector: &LabelSelector) -> Checked {
    selector.match_labels.iter().try_for_each(|labels| names::labels(field, labels))?;
    selector.match_expressions.iter().flatten().try_for_each(|test| {
        let values = test.values.as_deref().unwrap_or_default();
        names::key(field, &test.key)?;
        values.iter().try_for_each(|value| names::value(field, value))?;
        require(values.is_empty() || matches!(test.operator.as_str(), "In" | "NotIn"), || {
            format!("{field}: the test of {} has the operator {}, which takes no values", test.key, test.operator)
        })
    })
}

fn weight(sharing: Option<&FairSharing>) -> Checked {
    let weight = FairSharing::weight(sharing).0;
    require(weight == 0.0 || weight > FINEST_QUANTITY, || "spec.fairSharing.weight must be 0, or above 1n".into())
}
