//! The request that one check needs for one reservation: its name, its pods and their placement.

use serde_json::json;

use super::FINGERPRINT;
use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::kueue::{CheckState, ProvisioningConfigSpec, Workload};
use crate::api::meta::{Meta, Object};
use crate::controller::cache::Cache;
use crate::controller::owner::{self, Marks};
use crate::engine::requests::{Container, LimitRange};

const LONGEST_PLAIN_NAME: usize = 247;

#[derive(Debug)]
pub struct Plan {
    pub request: String,
    /// A preempted Workload asks again under the same name, perhaps for other nodes. This tells the two apart.
    pub fingerprint: String,
    /// Empty if no request is needed.
    pub sets: Vec<PlannedSet>,
}

#[derive(Debug)]
pub struct PlannedSet {
    /// Its place in the Workload's spec.
    pub index: usize,
    pub name: String,
    pub template: String,
    pub count: u32,
    pub marks: Marks,
    /// With the defaults that pods get and a PodTemplate does not.
    pub containers: Vec<Container>,
}

pub fn attempt(check: &CheckState) -> u32 {
    check.retry_count.unwrap_or(0).saturating_add(1)
}

/// Names are those that Kueue would choose, so that either can adopt what the other filed.
pub fn request_name(workload: &Meta, check: &CheckState) -> String {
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

impl Plan {
    pub fn new(
        cache: &Cache,
        workload: &Object<Workload>,
        check: &CheckState,
        config: &ProvisioningConfigSpec,
    ) -> Result<Self, String> {
        let Workload { spec, status } = &workload.body;
        let request = request_name(&workload.meta, check);
        let ranges = cache.limit_ranges.within(&workload.meta.namespace);
        let ranges: Vec<LimitRange> = ranges.map(|range| range.body.to_engine(&range.meta.name)).collect();
        let mut sets = Vec::new();
        for (index, set) in spec.pod_sets.iter().enumerate() {
            let template =
                set.template.0.as_ref().map_err(|fault| format!("In the template of {}: {fault}", set.name))?;
            let Some(marks) = owner::placement(cache, workload, &set.name, &template.steering) else { continue };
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
        Ok(Self { request, fingerprint: digest(&basis.to_string()), sets })
    }

    /// Whether a request or template was made for this plan. One that Kueue made cannot say, and is trusted.
    pub fn made(&self, object: &Meta) -> bool {
        object.annotations.get(FINGERPRINT).is_none_or(|fingerprint| fingerprint == self.fingerprint)
    }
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
