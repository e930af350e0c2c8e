//! Admission checks: which ones a Workload must pass once it has quota, and what their states call for.

use super::transitions::{StatusEdit, pending_check};
use crate::api::keys;
use crate::api::kueue::conditions::{ADMITTED, PENDING_DOMAINS, UNSATISFIED_CHECKS};
use crate::api::kueue::{AdmissionCheckState, CheckState, ClusterQueueSpec, PodSetAssignment, WorkloadStatus};
use crate::engine::policy::{Inactive, QueueSpec};
use crate::state::Cache;

/// Closes a queue whose checks cannot answer, and marks the flavors on which one of them finds nodes.
pub fn apply_to_queue(cache: &Cache, queue: &ClusterQueueSpec, spec: &mut QueueSpec) {
    for rule in queue.checks() {
        let check = cache.admission_checks.named(&rule.name).map(|check| &check.body);
        let fault = match check {
            None => Some(Inactive::CheckNotFound(rule.name.clone())),
            Some(check) => {
                (!check.status.conditions.is_true("Active")).then(|| Inactive::CheckInactive(rule.name.clone()))
            }
        };
        spec.closed = spec.closed.take().or(fault);
        if check
            .and_then(|check| check.spec.as_ref())
            .is_some_and(|check| check.controller_name == keys::PROVISIONING_CONTROLLER)
        {
            let flavors = spec.groups.iter().flat_map(|group| &group.flavors).map(|(name, _)| name);
            spec.provisioned.extend(flavors.filter(|name| rule.covers(name.as_str())).cloned());
        }
    }
}

pub fn in_state(status: &WorkloadStatus, state: CheckState) -> Option<&AdmissionCheckState> {
    status.admission_checks.iter().find(|check| check.state == state)
}

pub fn describe(check: &AdmissionCheckState) -> String {
    let colon = if check.message.is_empty() { "" } else { ": " };
    format!("The admission check {} is {:?}{colon}{}", check.name, check.state, check.message)
}

/// Lists the checks that waiting work will have to pass on any flavor.
pub fn foresee_checks(edit: &mut StatusEdit, queue: &ClusterQueueSpec) {
    let required = queue.checks().filter(|rule| queue.flavors().all(|flavor| rule.covers(&flavor.name)));
    list_checks(edit, required.map(|rule| rule.name.as_str()));
}

fn list_checks<'a>(edit: &mut StatusEdit, names: impl Iterator<Item = &'a str>) {
    let states = names.map(|name| {
        let known = edit.status.admission_checks.iter().find(|check| check.name == name);
        known.cloned().unwrap_or_else(|| pending_check(name, None, edit.at.now))
    });
    edit.status.admission_checks = states.collect();
}

/// Lists the checks that its queue asks for on its flavors, and admits it once all are ready, if it may.
pub fn follow_checks(edit: &mut StatusEdit, cache: &Cache, may_admit: bool) {
    let Some(admission) = edit.status.admission.clone().filter(|_| !edit.status.conditions.is_true(ADMITTED)) else {
        return;
    };
    let flavors = || admission.pod_set_assignments.iter().flat_map(|set| set.flavors.values());
    let rules =
        cache.cluster_queues.named(&admission.cluster_queue).into_iter().flat_map(|queue| queue.body.spec.checks());
    let required = rules.filter(|rule| rule.on_flavors.is_empty() || flavors().any(|flavor| rule.covers(flavor)));
    list_checks(edit, required.map(|rule| rule.name.as_str()));
    let open: Vec<&str> = edit
        .status
        .admission_checks
        .iter()
        .filter(|check| check.state != CheckState::Ready)
        .map(|check| &*check.name)
        .collect();
    match open.join(", ") {
        open if open.is_empty() && !may_admit => edit.set(ADMITTED, false, UNSATISFIED_CHECKS, "Its checks are ready"),
        open if open.is_empty() && admission.pod_set_assignments.iter().any(PodSetAssignment::awaits_domains) => {
            edit.set(ADMITTED, false, PENDING_DOMAINS, "Its checks are ready, and it waits for room on the nodes");
        }
        open if open.is_empty() => edit.set(ADMITTED, true, ADMITTED, "Its pods may run"),
        open => edit.set(ADMITTED, false, UNSATISFIED_CHECKS, &format!("It waits for the admission checks {open}")),
    }
}
