//! Pins the pods of a gang of mixed sizes to the nodes where the engine found room for them.
//!
//! A template is the same for all its pods, so they are made behind a gate, which is lifted with the pin.

use serde_json::json;

use crate::api::described::{Described, HoldState, PodMarks};
use crate::api::{Object, Typed, Workload, keys};
use crate::cluster::{Patch, Target};
use crate::reconcile::owners::shared::gates::{BATCH, release_all};
use crate::reconcile::owners::shared::{Owner, Pins};
use crate::reconcile::{Marks, Step};
use crate::state::family::{self, owned_by};
use crate::state::pods::is_alive;
use crate::state::{PodRef, State, Task, admission, slices};

/// Pins may be what a start timed out on, so every other try after a rollback goes without.
pub fn of<'a>(state: &'a State, owner: &Owner, workload: &Object<Workload>) -> Pins<'a> {
    let rollbacks = workload.body.status.requeue_count();
    match owner.is_seated && !owner.is_pooled && rollbacks.is_multiple_of(2) {
        true => Pins::of(state, &Task::Workload(workload.meta.key()), owner).outside_domains(workload),
        false => Pins::default(),
    }
}

fn runs(object: &Object<Described>, workload: &Object<Workload>) -> bool {
    let Described { described, state: hold, outcome, .. } = &object.body;
    let is_running = *hold == HoldState::Released && outcome.is_none() && !object.meta.is_deleting();
    is_running && described.rules.pod_marks == PodMarks::Templates && admission::may_run(workload)
}

/// Whether the gate of a pod is lifted here, and not by itself.
pub fn awaits_pin(state: &State, pod: &PodRef) -> bool {
    let cache = &state.cache;
    pod.meta.labels.get(keys::POD_BY_POD).is_some()
        && family::ancestors(cache, &pod.meta).any(|above| {
            let workload = cache.workloads.get(&slices::current(cache, above.body.kind(), &above.meta));
            workload.is_some_and(|workload| runs(above, workload)) && !cache.is_forbidden(above.body.kind())
        })
}

/// The engine's berths cover all unbound pods, so more are pinned only once the last ones have their nodes.
pub fn release(state: &State, object: &Object<Described>, owner: &Owner, workload: &Object<Workload>) -> Option<Step> {
    let record = state.records.of_workload(&workload.meta);
    let record = record.filter(|record| record.replacements.is_some() && runs(object, workload))?;
    let (pods, mut pins) = (owned_by(&state.cache, &object.meta), of(state, owner, workload));
    let is_on_its_way = |pod: &&PodRef| is_alive(pod) && pod.body.awaits_room.is_none() && pod.body.node.is_none();
    if !pins.is_empty() && pods.iter().any(is_on_its_way) {
        return None;
    }
    let is_ours = |pod: &PodRef| pod.meta.labels.get(keys::POD_BY_POD).is_some();
    let ready = pods.iter().filter(|pod| is_ours(pod) && is_alive(pod) && record.has_granted(&pod.meta.uid));
    let patches = ready.filter_map(|pod| {
        let gates = Vec::from_iter(pod.body.awaits_room.as_ref()?.iter().map(|name| json!({"name": name})));
        let marks = pins.apply(pod.meta.labels.get(keys::POD_SET).unwrap_or_default(), Marks::default());
        let mut spec = json!({"schedulingGates": gates});
        if !marks.scheduling.node_selector.is_empty() {
            spec["nodeSelector"] = json!(marks.scheduling.node_selector);
        }
        Some(Patch::merge(Target::of(pod), json!({"spec": spec})))
    });
    release_all(patches.take(BATCH).collect())
}
