//! Tells a gated pod why it waits, where no Workload or PodGroup can say so.

use std::time::Duration;

use serde_json::json;

use crate::api::keys;
use crate::api::pod_group::Phase;
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::reconcile::owners::plain_group::group;
use crate::reconcile::owners::replicated::maker::Maker;
use crate::reconcile::owners::shared::prebuilt;
use crate::reconcile::{Next, Step};
use crate::state::naming::is_plain_group;
use crate::state::pods::is_alive;
use crate::state::{IndexKey, Parked, PodRef, State};

/// Pods normally arrive a moment before the rest of their group, which is not worth a write.
const DELAY: Duration = Duration::from_secs(5);
/// The same while more keep arriving.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// A cause can quote an annotation, and all of a pod's annotations share one limit.
const LONGEST_CAUSE: usize = 1024;

pub fn decide(state: &State, pod: &PodRef) -> Next {
    let due = pod.meta.creation_timestamp.time() + DELAY;
    if pod.body.gated.is_none() || !is_alive(pod) {
        return Next::default();
    }
    if due > state.now {
        return Next::default().or_at(IndexKey::group_of(pod).map(|_| due), state.now);
    }
    let (newest, why) = match IndexKey::group_of(pod) {
        Some(IndexKey::PlainGroup(key)) if pod.body.gated.iter().flatten().next().is_none() => {
            let pods = state.cache.pod_index.get(&IndexKey::PlainGroup(key.clone()));
            let work_out =
                || (pods.map(|pod| pod.meta.creation_timestamp).max().unwrap_or_default(), cause(state, pod));
            (*state.answers.causes.get_or(key, work_out)).clone()
        }
        _ => (pod.meta.creation_timestamp, cause(state, pod)),
    };
    let due = (newest.time() + DELAY).min(pod.meta.creation_timestamp.time() + LONGEST_DELAY);
    if due > state.now && why.is_some() {
        return Next::default().or_at(Some(due), state.now);
    }
    let why = why.map(|why| why[..why.floor_char_boundary(LONGEST_CAUSE)].to_owned());
    if why.as_deref() == pod.meta.annotations.get(keys::WAITING) {
        return Next::default();
    }
    let patch = Patch::merge(Target::of(pod), json!({"metadata": {"annotations": {keys::WAITING: why}}}));
    let is_taken =
        matches!(IndexKey::group_of(pod), Some(IndexKey::PlainGroup(key)) if group::is_name_taken(state, &key));
    let reason = if is_taken { "WorkloadNameConflict" } else { "Waiting" };
    Step::new(Urgency::Reason, patch).with_event(why.map(|why| Event::warning(Target::of(pod), reason, why))).into()
}

pub fn cause(state: &State, pod: &PodRef) -> Option<String> {
    let (gates, named) = (pod.body.gated.as_ref()?, IndexKey::group_of(pod)?);
    if let Some(gate) = gates.first() {
        return Some(format!("It joins its group once its scheduling gate {gate} is lifted"));
    }
    match named {
        IndexKey::Group(key) => {
            let Some(group) = state.cache.pod_groups.get(&key) else {
                return Some(format!("PodGroup {} does not exist", key.name));
            };
            let subset = pod.meta.labels.get(keys::SUBSET);
            if group.body.spec.gatherer(subset).is_none() {
                let subset = subset.unwrap_or_default();
                return Some(format!("PodGroup {} has no subset {subset:?} that gathers pods", key.name));
            }
            (group.body.status.phase() == Phase::Failed).then(|| format!("PodGroup {} has failed", key.name))
        }
        IndexKey::PlainGroup(key) => {
            // The Workload of a StatefulSet or a LeaderWorkerSet does not wait for its pods, and says why it waits.
            let owner = Maker::of(&state.cache, &key).is_none().then(|| group::owner(state, &key))??;
            let name = &key.name;
            Some(match owner.unready() {
                _ if owner.outcome.is_some() => {
                    format!("The pod group {name} has ended; delete its pods to use the name again")
                }
                _ if owner.is_prebuilt
                    && !matches!(state.cache.workloads.get(&key), Some(it) if is_plain_group(it)) =>
                {
                    prebuilt::obstacle(&state.cache, &owner)?
                }
                _ if group::is_name_taken(state, &key) => {
                    format!("The name of its pod group is that of another Workload, {name}")
                }
                Some(Parked::Members { need, .. }) => {
                    format!("The pod group {name} starts once {need} of its pods exist")
                }
                None if owner.progress.is_some_and(|progress| progress.absent == 0) => {
                    format!("The pod group {name} has all its pods, and this one waits to replace one")
                }
                other => other?.to_string(),
            })
        }
        IndexKey::Work(_) | IndexKey::Placed(_) => None,
    }
}
