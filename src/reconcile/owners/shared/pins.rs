//! Pins the pods of a gang to the nodes that the engine chose, and finds those whose node has closed since.

use std::time::Duration;

use super::owner::Owner;
use crate::api::keys;
use crate::engine::units::Time;
use crate::reconcile::Marks;
use crate::state::pods::is_alive;
use crate::state::{PodRef, State, Task};

/// On a pinned pod, the name of its node.
pub const PINNED_TO: &str = "muster.dev/pinned-to";
/// No owner is told of a change to a node.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

struct Pin<'a> {
    pod_set: &'a str,
    node: &'a str,
    hostname: &'a str,
}

/// Where the engine wants each pod of a gang that needs pinning.
#[derive(Default)]
pub struct Pins<'a>(Vec<Pin<'a>>);

impl<'a> Pins<'a> {
    /// A gang with a rule that the engine does not model is left to the scheduler, since a pin could contradict it.
    pub fn of(state: &'a State, task: &Task, owner: &Owner) -> Self {
        if owner.sets.iter().any(|set| set.pods.template.get().is_some_and(|template| template.needs.unmodelled)) {
            return Self::default();
        }
        let pins = state.records.get(task).map(|record| state.engine.pins(record.id)).unwrap_or_default();
        let pins = pins.into_iter().filter(|(_, node)| is_open(state, node.as_str())).filter_map(|(pod_set, node)| {
            let hostname = state.cache.nodes.named(node.as_str())?.body.0.labels.get(keys::HOSTNAME)?;
            Some(Pin { pod_set, node: node.as_str(), hostname })
        });
        Self(pins.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A node selector is used because it can be added to a gated pod whatever affinity that has.
    pub fn apply(&mut self, pod_set: &str, mut marks: Marks) -> Marks {
        if let Some(at) = self.0.iter().rposition(|pin| pin.pod_set == pod_set) {
            let Pin { node, hostname, .. } = self.0.remove(at);
            marks.scheduling.node_selector.insert(keys::HOSTNAME.into(), hostname.into());
            marks.annotations.insert(PINNED_TO.into(), node.into());
        }
        marks
    }
}

/// Whether a node exists, is ready and is not cordoned.
fn is_open(state: &State, node: &str) -> bool {
    let closes = |key: &str| matches!(key, "node.kubernetes.io/unschedulable" | "node.kubernetes.io/not-ready");
    state.cache.nodes.named(node).is_some_and(|node| !node.body.0.taints.iter().any(|taint| closes(&taint.key)))
}

fn awaited_node(pod: &PodRef) -> Option<&str> {
    pod.meta.annotations.get(PINNED_TO).filter(|_| is_alive(pod) && pod.body.node.is_none())
}

/// The pods that wait for a node that has closed, and that someone would make again. A selector cannot be taken off.
pub fn shut_out<'a>(state: &State, pods: impl Iterator<Item = &'a PodRef>) -> impl Iterator<Item = &'a PodRef> {
    pods.filter(|pod| pod.meta.controller.is_some() && awaited_node(pod).is_some_and(|node| !is_open(state, node)))
}

/// When to look again whether any of these is shut out.
pub fn look_again_at<'a>(state: &State, mut pods: impl Iterator<Item = &'a PodRef>) -> Option<Time> {
    pods.any(|pod| awaited_node(pod).is_some()).then(|| state.now + LOOK_AGAIN)
}
