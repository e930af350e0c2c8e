//! The request that one check needs for one reservation: its name, its pods and their placement.

use serde_json::json;

use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::kueue::{AdmissionCheckState, ProvisioningConfigSpec};
use crate::api::{Meta, Object, Workload};
use crate::reconcile::marks;
use crate::reconcile::orders::{PlannedSet, RequestPlan};
use crate::state::Cache;

const LONGEST_PLAIN_NAME: usize = 247;

pub fn attempt(check: &AdmissionCheckState) -> u32 {
    check.retry_count.unwrap_or(0).saturating_add(1)
}

/// Names are those that Kueue would choose, so that either can adopt what the other filed.
pub fn request_name(workload: &Meta, check: &AdmissionCheckState) -> String {
    shorten(format!("{}-{}-{}", workload.name, check.name, attempt(check)))
}

pub fn template_name(request: &str, pod_set: &str) -> String {
    shorten(format!("ppt-{request}-{pod_set}"))
}

fn shorten(name: String) -> String {
    if name.len() <= LONGEST_PLAIN_NAME {
        return name;
    }
    format!("{}-{}", &name[..name.floor_char_boundary(LONGEST_PLAIN_NAME)], &digest(&name)[..5])
}

fn digest(text: &str) -> String {
    sha1_smol::Sha1::from(text).digest().to_string()
}

pub fn of(
    cache: &Cache,
    workload: &Object<Workload>,
    check: &AdmissionCheckState,
    config: &ProvisioningConfigSpec,
) -> Result<RequestPlan, String> {
    let Workload { spec, status } = &workload.body;
    let request = request_name(&workload.meta, check);
    let ranges = cache.limit_ranges_in(&workload.meta.namespace);
    let mut sets = Vec::new();
    for (index, set) in spec.pod_sets.iter().enumerate() {
        let template = set.template.0.as_ref().map_err(|fault| format!("In the template of {}: {fault}", set.name))?;
        let Some(marks) = marks::of_admission(cache, workload, &set.name, &template.scheduling) else { continue };
        let count = status.reservation().and_then(|all| all.pod_set(&set.name)?.count).unwrap_or(set.count);
        let mut resources = template.needs.resources.clone();
        resources.apply_defaults(&ranges);
        let (requests, managed) = (resources.requests(), &config.managed_resources);
        let is_managed = managed.iter().any(|name| requests.stated(&name.as_str().into()).is_some());
        if count > 0 && (is_managed || managed.is_empty()) {
            let (name, template) = (set.name.clone(), template_name(&request, &set.name));
            sets.push(PlannedSet { index, name, template, count, marks, containers: resources.containers });
        }
    }
    let reserved_at = status.conditions.get(QUOTA_RESERVED).map(|reserved| reserved.last_transition_time);
    let names: Vec<&str> = sets.iter().map(|set| set.name.as_str()).collect();
    let basis = json!([reserved_at, status.admission, names, config.provisioning_class_name, config.parameters]);
    Ok(RequestPlan { request, fingerprint: digest(&basis.to_string()), sets })
}

#[cfg(test)]
mod tests {
    use super::template_name;

    #[test]
    fn long_names_are_cut_to_the_limit_and_stay_distinct() {
        assert_eq!(template_name("job-a-nodes-1", "main"), "ppt-job-a-nodes-1-main");
        let [first, second] = ["launcher", "worker"].map(|set| template_name(&"a".repeat(250), set));
        assert_eq!((first.len(), second.len()), (253, 253));
        assert_ne!(first, second);
    }
}
