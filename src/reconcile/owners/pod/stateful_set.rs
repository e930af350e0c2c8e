//! Moves the gated pods of a StatefulSet to the queue and priority class that it names now.
//!
//! A StatefulSet updates no pod while one is not ready, and a gated pod never is. So no correction would reach it.

use serde_json::{Value, json};

use crate::api::replicated::StatefulSet;
use crate::api::{Body, keys};
use crate::reconcile::Step;
use crate::reconcile::owners::shared::gates::template_of;
use crate::state::pods::is_alive;
use crate::state::{PodRef, State};

pub fn follow(state: &State, pod: &PodRef) -> Option<Step> {
    let owner = pod.meta.controller.as_ref().filter(|owner| owner.is(StatefulSet::KIND))?;
    let set = state.cache.stateful_sets.get(&pod.meta.key().sibling(&owner.name))?;
    let revision = template_of(pod)?.labels.get("controller-revision-hash")?;
    let is_outdated = set.meta.uid == owner.uid && !["", revision].contains(&set.body.revision.as_str());
    let corrected = [keys::QUEUE_NAME, keys::PRIORITY_CLASS].into_iter().filter_map(|key| {
        let value = set.body.pod_labels.get(key)?;
        (!value.is_empty() && pod.meta.labels.get(key) != Some(value)).then_some((key, value))
    });
    let labels: Value = corrected.collect();
    (is_outdated && pod.body.gated.is_some() && is_alive(pod) && labels != json!({}))
        .then(|| Step::merge(pod, json!({"metadata": {"labels": labels}})))
}
