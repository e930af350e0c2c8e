//! Follows an object's controller owners, to learn whether it is part of work that has started.
//!
//! Tenants write owner references, so each is checked against a live read. Any doubt ends the chain,
//! and the object is then held as work of its own.

use serde::Deserialize;
use serde_json::Value;

use super::fields::{QUEUE, is_object_name};
use super::refusal::Refusal;
use crate::api::builtin::Job;
use crate::api::meta::{Meta, OwnerRef};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind};
use crate::cluster::client::{Client, Failure};

/// Owner references can form a cycle.
const LONGEST_CHAIN: usize = 8;
const DAEMON_SET: &Kind = &Kind { group: "apps", version: "v1", name: "DaemonSet", plural: "daemonsets" };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ancestry {
    /// A queued Job or PodGroup that Muster has let start.
    StartedWork,
    /// The object is a DaemonSet's own pod.
    DaemonSet,
    Other,
}

pub async fn trace(client: &Client, namespace: &str, object: &Value) -> Result<Ancestry, Refusal> {
    let mut child = object.clone();
    for _ in 0..LONGEST_CHAIN {
        let Some(reference) = controller_of(&child) else { break };
        let owner = match client.get_owner(namespace, &reference).await {
            Ok(Some(owner)) => owner,
            // Muster need not be allowed to read every kind that owns pods.
            Ok(None) | Err(Failure::Refused(_)) => break,
            Err(failure) => {
                let what = format!("the owner {} {}", reference.kind, reference.name);
                return Err(Refusal::Unreadable(what, failure.to_string()));
            }
        };
        match judge(&child, &reference, &owner) {
            Some(Ancestry::DaemonSet) if child != *object => break,
            Some(ancestry) => return Ok(ancestry),
            None => child = owner,
        }
    }
    Ok(Ancestry::Other)
}

/// Only a reference that is safe to put into a URL. The API server validates it after this webhook, if at all.
fn controller_of(object: &Value) -> Option<OwnerRef> {
    let references = serde_json::json!({"ownerReferences": object["metadata"]["ownerReferences"]});
    let owner = Meta::deserialize(references).ok()?.controller?;
    (owner.api_version.splitn(2, '/').all(is_object_name) && is_object_name(&owner.name)).then_some(owner)
}

/// What one link of the chain settles, or `None` if that depends on the owner's own owners.
fn judge(child: &Value, reference: &OwnerRef, owner: &Value) -> Option<Ancestry> {
    let when = |holds, ancestry| Some(if holds { ancestry } else { Ancestry::Other });
    if owner["metadata"]["uid"] != *reference.uid || !owner["metadata"]["deletionTimestamp"].is_null() {
        Some(Ancestry::Other)
    } else if reference.is(Job::KIND) && QUEUE.of(owner).is_some() {
        let runs = Job::deserialize(owner).is_ok_and(|job| !job.spec.suspend && job.outcome().is_none());
        when(runs && keeps(owner, child), Ancestry::StartedWork)
    } else if reference.is(PodGroup::KIND) && QUEUE.of(owner).is_some() {
        when(matches!(owner["status"]["phase"].as_str(), Some("Scheduling" | "Running")), Ancestry::StartedWork)
    } else if reference.is(DAEMON_SET) {
        when(child["kind"] == "Pod" && keeps(owner, child), Ancestry::DaemonSet)
    } else {
        None
    }
}

/// A controller disowns a pod that its selector does not match, which would then run charged to nobody.
fn keeps(owner: &Value, child: &Value) -> bool {
    let mut wanted = owner["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    child["kind"] != "Pod" || wanted.all(|(key, value)| child["metadata"]["labels"][key] == *value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::keys;

    fn pod_of(api_version: &str, kind: &str, name: &str) -> Value {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "u", "controller": true});
        json!({"kind": "Pod", "metadata": {"labels": {"app": "a"}, "ownerReferences": [owner]}})
    }

    fn judged(pod: &Value, change: Value) -> Option<Ancestry> {
        let mut owner = json!({
            "metadata": {"uid": "u", "labels": {keys::QUEUE_NAME: "main"}},
            "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": {"spec": {"containers": []}}},
        });
        json_patch::merge(&mut owner, &change);
        judge(pod, &controller_of(pod).unwrap(), &owner)
    }

    #[test]
    fn a_job_covers_a_pod_only_while_it_runs_and_selects_it() {
        let pod = pod_of("batch/v1", "Job", "train");
        assert_eq!(judged(&pod, json!({})), Some(Ancestry::StartedWork));
        assert_eq!(judged(&pod, json!({"metadata": {"labels": null}})), None);
        for change in [
            json!({"metadata": {"uid": "another"}}),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            json!({"spec": {"suspend": true}}),
            json!({"spec": {"selector": {"matchLabels": {"app": "b"}}}}),
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
        ] {
            assert_eq!(judged(&pod, change.clone()), Some(Ancestry::Other), "{change}");
        }
    }

    #[test]
    fn only_musters_own_pod_groups_cover_a_pod_and_only_once_started() {
        let ours = pod_of("muster.dev/v1alpha1", "PodGroup", "train");
        let phase = |phase| json!({"status": {"phase": phase}});
        assert_eq!(judged(&ours, phase("Running")), Some(Ancestry::StartedWork));
        assert_eq!(judged(&ours, phase("Pending")), Some(Ancestry::Other));
        assert_eq!(judged(&ours, json!({"metadata": {"labels": null}, "status": {"phase": "Running"}})), None);
        assert_eq!(judged(&pod_of("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train"), phase("Running")), None);
    }

    #[test]
    fn a_reference_that_is_not_a_plain_name_is_not_followed() {
        for (api_version, name) in [("batch/v1", "a/status"), ("batch/v1", ""), ("batch/v1/jobs", "a"), ("", "a")] {
            assert!(controller_of(&pod_of(api_version, "Job", name)).is_none(), "{api_version} {name}");
        }
    }
}
