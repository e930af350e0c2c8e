//! Releases the pods that a running Job makes while older ones still terminate, and those of elastic work.
//!
//! The webhook gates such a pod. It is released as soon as there is room for it: in its Workload's reservation, or
//! beside that in the queue, where it is charged on top until the old pod is gone. Nobody is evicted for it.

use std::time::Duration;

use serde_json::{Value, json};

use super::described::pins::awaits_pin;
use crate::reconcile::{Next, Step};
use crate::state::{IndexKey, PodRef, State};

/// Nothing tells a pod that its Workload has gone.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// Whether it stays gated without a Workload. The replacement of a Job that has none has nothing to wait for.
pub fn needs_grant(pod: &PodRef) -> bool {
    pod.body.awaits_place || (pod.body.awaits_room.is_some() && pod.meta.controller.is_none())
}

/// `None` unless the pod has the gate.
pub fn decide(state: &State, pod: &PodRef) -> Option<Next> {
    let others = pod.body.awaits_room.as_ref().filter(|_| !pod.meta.is_deleting())?;
    let record =
        IndexKey::all_of(pod).iter().find_map(|index_key| state.records.get(state.records.of_pods(index_key)?));
    if record.map_or(needs_grant(pod), |record| !record.has_granted(&pod.meta.uid)) || awaits_pin(state, pod) {
        return Some(Next::default().or_at(Some(state.now + LOOK_AGAIN), state.now));
    }
    let gates: Value = others.iter().map(|name| json!({"name": name})).collect();
    Some(Step::merge(pod, json!({"spec": {"schedulingGates": gates}})).into())
}
