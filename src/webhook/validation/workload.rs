//! The faults of a Workload that another controller or a person writes.

use super::checks::{Checked, require, tolerations};
use crate::api::Workload;
use crate::api::keys::KUEUE_GROUP;
use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::kueue::{Admission, AdmissionCheckState, CheckState, PodSet, WorkloadSpec};
use crate::api::meta::names;
use crate::api::quantity::checked;

pub fn spec(Workload { spec, .. }: &Workload) -> Checked {
    if !spec.queue_name.is_empty() {
        names::object_name("spec.queueName", &spec.queue_name)?;
    }
    if let Some(class) = &spec.priority_class_ref {
        names::object_name("spec.priorityClassRef.name", &class.name)?;
        require((class.group == KUEUE_GROUP) == (class.kind == "WorkloadPriorityClass"), || {
            format!("spec.priorityClassRef: the group {} has no kind {}", class.group, class.kind)
        })?;
    }
    spec.pod_sets.iter().try_for_each(|set| {
        let request = set.topology_request.as_ref().map(|request| request.to_engine()).transpose();
        request.map_err(|fault| format!("spec.podSets[{}].topologyRequest: {fault}", set.name))?;
        let field = format!("spec.podSets[{}].template", set.name);
        let template = set.template.0.as_ref().map_err(|fault| format!("{field}: {fault}"))?;
        let resources = &template.needs.resources;
        let stated = resources.containers.iter().map(|container| &container.resources).chain([&resources.pod_level]);
        let mut amounts = stated.flat_map(|stated| stated.requests.iter().chain(stated.limits.iter()));
        require(amounts.all(|(resource, _)| resource.as_str() != "pods"), || {
            format!("{field} asks for the resource pods, which is kept for counting the pods themselves")
        })
    })
}

pub fn status(Workload { spec, status }: &Workload) -> Checked {
    status.admission.iter().try_for_each(|given| admission(spec, given))?;
    for pods in &status.reclaimable_pods {
        let set = pod_set(spec, "status.reclaimablePods", &pods.name)?;
        require(pods.count <= set.count, || {
            format!("status.reclaimablePods counts {} pods of {}, which has {}", pods.count, set.name, set.count)
        })?;
    }
    status.admission_checks.iter().try_for_each(|check| updates(spec, check))
}

/// What no single update of the status may do.
pub fn step(Workload { status: old, .. }: &Workload, Workload { status: new, .. }: &Workload) -> Checked {
    let is_reserving = new.conditions.is_true(QUOTA_RESERVED) && !old.conditions.is_true(QUOTA_RESERVED);
    require(!is_reserving || new.admission.is_some(), || format!("{QUOTA_RESERVED}=True needs status.admission"))?;
    let is_ready = |check: &&AdmissionCheckState| check.state == CheckState::Ready;
    new.admission_checks.iter().filter(is_ready).try_for_each(|is| {
        let was = old.admission_checks.iter().filter(is_ready).find(|was| was.name == is.name);
        require(was.is_none_or(|was| was.pod_set_updates == is.pod_set_updates), || {
            format!("status.admissionChecks[{}].podSetUpdates cannot be changed while the check is Ready", is.name)
        })
    })
}

fn admission(spec: &WorkloadSpec, admission: &Admission) -> Checked {
    const FIELD: &str = "status.admission.podSetAssignments";
    names::object_name("status.admission.clusterQueue", &admission.cluster_queue)?;
    for given in &admission.pod_set_assignments {
        let set = pod_set(spec, FIELD, &given.name)?;
        let domains = given.topology_assignment.as_ref().map(|stored| stored.to_engine()).transpose();
        domains.map_err(|fault| format!("{FIELD}[{}].topologyAssignment: {fault}", given.name))?;
        let count = i128::from(given.count.unwrap_or(set.count).max(1));
        for (resource, amount) in checked(&given.resource_usage).iter() {
            require(amount.millis() % count == 0, || {
                format!(
                    "{FIELD}[{}].resourceUsage has an amount of {resource} that {count} pods cannot share",
                    given.name
                )
            })?;
        }
    }
    let missing = spec.pod_sets.iter().find(|set| admission.pod_set(&set.name).is_none());
    missing.map_or(Ok(()), |set| Err(format!("{FIELD} lacks the pod set {}", set.name)))
}

fn updates(spec: &WorkloadSpec, check: &AdmissionCheckState) -> Checked {
    let field = &format!("status.admissionChecks[{}].podSetUpdates", check.name);
    check.pod_set_updates.iter().try_for_each(|update| {
        pod_set(spec, field, &update.name)?;
        names::labels(field, &update.labels)?;
        names::labels(field, &update.node_selector)?;
        update.annotations.keys().try_for_each(|key| names::key(field, &key.to_lowercase()))?;
        tolerations(field, &update.tolerations)
    })
}

fn pod_set<'a>(spec: &'a WorkloadSpec, field: &str, name: &str) -> Result<&'a PodSet, String> {
    let set = spec.pod_sets.iter().find(|set| set.name == name);
    set.ok_or_else(|| format!("{field} names the pod set {name:?}, which is not in spec.podSets"))
}
