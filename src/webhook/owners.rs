//! Follows an object's controller owners, to learn whether it is part of work that has started.
//!
//! Tenants write owner references, so each is checked against a live read. Any doubt ends the chain,
//! and the object is then held as work of its own.

use serde::Deserialize;
use serde_json::Value;

use super::denial::Denial;
use super::fields::{MetaKey, QUEUE};
use super::groups;
use super::reader::Reader;
use crate::api::builtin::kinds::DAEMON_SET;
use crate::api::described::{HoldState, Kinds, PodsFrom};
use crate::api::kueue::conditions::ADMITTED;
use crate::api::meta::OwnerRef;
use crate::api::meta::names::is_object_name;
use crate::api::{Body, Job, Meta, Object, Pod, PodGroup, Workload, keys};

/// Owner references can form a cycle.
const LONGEST_CHAIN: usize = 8;
const WORK_UID: MetaKey = MetaKey::Label(keys::WORK_UID);

#[derive(Clone, Debug, PartialEq)]
pub enum Ancestry {
    /// A queued Job or PodGroup that Muster has let start, or work that another controller runs on an admitted Workload.
    StartedWork,
    /// An object of a described kind that Muster has let start, with its annotation for pods that inherit their admission.
    Described(Option<String>),
    /// The object is a DaemonSet's own pod.
    DaemonSet,
    Other,
}

pub async fn trace(reader: &Reader<'_>, object: &Value) -> Result<Ancestry, Denial> {
    let (mut child, mut is_below_a_pod) = (object.clone(), false);
    for _ in 0..LONGEST_CHAIN {
        let Some(reference) = controller_of(&child) else { break };
        let Some(owner) = reader.owner(&reference).await? else { break };
        match judge(reader.kinds, &child, &reference, &owner) {
            // These count their own pods and no more, and no pod set counts what a pod makes.
            Some(Ancestry::DaemonSet | Ancestry::StartedWork) if child != *object || child["kind"] != "Pod" => break,
            // A Spark driver makes the executors, which its application's admission has marked.
            Some(_) if is_below_a_pod && !is_executor(reader.kinds, object, &reference) => break,
            Some(ancestry) => return Ok(ancestry),
            None if is_admitted(reader, &reference, &owner).await? => return Ok(Ancestry::StartedWork),
            None => (is_below_a_pod, child) = (is_below_a_pod || reference.is(Pod::KIND), owner),
        }
    }
    Ok(Ancestry::Other)
}

fn is_executor(kinds: &Kinds, pod: &Value, application: &OwnerRef) -> bool {
    let is_spark = kinds.of_owner(application).is_some_and(|it| it.rules.pods_from == Some(PodsFrom::SparkApplication));
    is_spark && pod["kind"] == "Pod" && WORK_UID.of(pod) == Some(&application.uid)
}

/// Whether an owner that Muster does not queue has a Workload of its controller's making, and that is admitted.
async fn is_admitted(reader: &Reader<'_>, reference: &OwnerRef, owner: &Value) -> Result<bool, Denial> {
    let is_musters = [DAEMON_SET.group, Pod::KIND.group].contains(&reference.group()) || WORK_UID.of(owner).is_some();
    if QUEUE.of(owner).is_none() || is_musters {
        return Ok(false);
    }
    Ok(reader.workload(reference.group(), &reference.kind, owner).await?.is_some_and(|stored| {
        let Object { meta, body: Workload { status, .. }, .. } = stored.object;
        let is_its_own = meta.controller.is_some_and(|runner| runner.uid == reference.uid);
        is_its_own && status.conditions.is_true(ADMITTED) && !status.is_finished()
    }))
}

/// Only a reference that is safe to put into a URL. The API server validates it after this webhook, if at all.
pub fn controller_of(object: &Value) -> Option<OwnerRef> {
    let references = serde_json::json!({"ownerReferences": object["metadata"]["ownerReferences"]});
    let owner = Meta::deserialize(references).ok()?.controller?;
    (owner.api_version.splitn(2, '/').all(is_object_name) && is_object_name(&owner.name)).then_some(owner)
}

/// What one link of the chain settles, or `None` if that depends on the owner's own owners.
fn judge(kinds: &Kinds, child: &Value, reference: &OwnerRef, owner: &Value) -> Option<Ancestry> {
    let when = |holds, ancestry| Some(if holds { ancestry } else { Ancestry::Other });
    if owner["metadata"]["uid"] != *reference.uid || !owner["metadata"]["deletionTimestamp"].is_null() {
        Some(Ancestry::Other)
    } else if reference.is(Job::KIND) && QUEUE.of(owner).is_some() {
        let runs = Job::deserialize(owner).is_ok_and(|job| !job.spec.suspend && job.outcome().is_none());
        when(runs && keeps(owner, child), Ancestry::StartedWork)
    } else if reference.is(PodGroup::KIND) && QUEUE.of(owner).is_some() {
        when(groups::is_released(owner), Ancestry::StartedWork)
    } else if let Some(described) = kinds.of_owner(reference).filter(|described| described.is_queued(owner)) {
        let runs = matches!(described.state(owner), HoldState::Released | HoldState::Stopping)
            && described.outcome(owner).is_none();
        when(runs, Ancestry::Described(MetaKey::Annotation(keys::PLACEMENT).of(owner).map(str::to_owned)))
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
        judge(Default::default(), pod, &controller_of(pod).unwrap(), &owner)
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
