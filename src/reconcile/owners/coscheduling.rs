//! Mirrors each PodGroup of `scheduling.x-k8s.io` into one of ours, and our status back.
//!
//! The mirror has the same name and no subsets, so it gathers whatever pods name the group. Nothing
//! here starts a gang: that is the work of the PodGroup reconciler, as for any other group.

use serde_json::{Value, json};

use crate::api::keys::{KUEUE_GROUP, MIN_RESOURCES};
use crate::api::pod_group::{Phase, PodGroupStatus, SubsetStatus};
use crate::api::{Body, Key, Meta, PodGroup, coscheduling as foreign};
use crate::cluster::Target;
use crate::cluster::patch::difference;
use crate::reconcile::{Action, Step};
use crate::state::Cache;

pub fn decide(cache: &Cache, key: &Key) -> Option<Step> {
    let original = cache.coscheduling_groups.get(key).filter(|original| !original.meta.is_deleting())?;
    let foreign::PodGroup { spec, status } = &original.body;
    let min_member = spec.min_member.max(1).unsigned_abs();
    let timeout = u32::try_from(spec.schedule_timeout_seconds).ok().filter(|seconds| *seconds > 0);
    let min_resources = (!spec.min_resources.is_empty()).then(|| json!(spec.min_resources).to_string());
    let mut wanted = editable(&original.meta, min_resources.as_deref(), timeout);
    let Some(ours) = cache.pod_groups.get(key) else {
        let target = Target::of(original);
        wanted["apiVersion"] = json!(PodGroup::KIND.api_version());
        wanted["kind"] = json!(PodGroup::KIND.name);
        wanted["metadata"]["name"] = json!(target.key.name);
        wanted["metadata"]["ownerReferences"] = json!([target.owner_reference()]);
        wanted["spec"]["minMember"] = json!(min_member);
        // A new mirror would take a group that has ended back to Pending.
        let has_ended = matches!(status.phase, foreign::Phase::Finished | foreign::Phase::Failed);
        return (!has_ended).then(|| Step::urgent(Action::CreateMirror(target, wanted)));
    };
    if ours.meta.is_deleting() || ours.meta.controller.as_ref().is_none_or(|owner| owner.uid != original.meta.uid) {
        return None;
    }
    if ours.body.spec.min_member != Some(min_member) && ours.body.status.phase() == Phase::Pending {
        return Some(Step::delete(ours));
    }
    // Without a timeout of its own, the mirror has the server's default, and that is no difference.
    let present_timeout = timeout.and(Some(ours.body.spec.schedule_timeout_seconds));
    let present = editable(&ours.meta, ours.meta.annotations.get(MIN_RESOURCES), present_timeout);
    if present != wanted {
        return Some(Step::merge(ours, difference(&present, &wanted)));
    }
    Step::status(original, status, &reflect(&ours.body.status, status))
}

/// The part of a mirror that follows its original without being replaced.
fn editable(meta: &Meta, min_resources: Option<&str>, timeout: Option<u32>) -> Value {
    let labels = meta.labels.iter().filter(|(key, _)| key.split_once('/').is_some_and(|(of, _)| of == KUEUE_GROUP));
    let labels: Value = labels.collect();
    let annotations: Value = min_resources.map(|json| (MIN_RESOURCES, json)).into_iter().collect();
    let spec: Value = timeout.map(|seconds| ("scheduleTimeoutSeconds", seconds)).into_iter().collect();
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

fn reflect(ours: &PodGroupStatus, old: &foreign::Status) -> foreign::Status {
    let sum = |count: fn(&SubsetStatus) -> u32| ours.subsets.iter().map(count).sum();
    foreign::Status {
        phase: match ours.phase() {
            Phase::Pending => foreign::Phase::Pending,
            Phase::Scheduling => foreign::Phase::Scheduling,
            Phase::Running => foreign::Phase::Running,
            Phase::Succeeded => foreign::Phase::Finished,
            Phase::Failed => foreign::Phase::Failed,
        },
        running: sum(|subset| subset.running),
        succeeded: sum(|subset| subset.succeeded),
        failed: sum(|subset| subset.failed),
        schedule_start_time: ours.start_time.or(old.schedule_start_time),
    }
}
