//! Pins the pods that Muster makes or releases to the nodes or domains that the engine chose, and finds those whose node
//! has closed since.

use std::time::Duration;

use super::domains::OpenDomains;
use super::owner::Owner;
use crate::api::{Object, Workload, keys};
use crate::engine::placement::{Labels, NodeLabels};
use crate::engine::units::Time;
use crate::reconcile::Marks;
use crate::state::admission::reserved_count;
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
    labels: &'a NodeLabels,
}

/// Where the engine wants each pod of a gang that needs pinning.
#[derive(Default)]
pub struct Pins<'a> {
    nodes: Vec<Pin<'a>>,
    /// By pod set, for those that are in a topology.
    domains: Vec<(String, OpenDomains)>,
}

impl<'a> Pins<'a> {
    /// A gang with a rule that the engine does not model is left to the scheduler, since a pin could contradict it.
    pub fn of(state: &'a State, task: &Task, owner: &Owner) -> Self {
        if owner.sets.iter().any(|set| set.pods.template.get().is_some_and(|template| template.needs.unmodelled)) {
            return Self::default();
        }
        let pins = state.records.get(task).map(|record| state.engine.pins(record.id)).unwrap_or_default();
        let pins = pins.into_iter().filter(|(_, node)| is_open(state, node.as_str())).filter_map(|(pod_set, node)| {
            let labels = &state.cache.nodes.named(node.as_str())?.body.0.labels;
            Some(Pin { pod_set, node: node.as_str(), hostname: labels.get(keys::HOSTNAME)?, labels })
        });
        Self { nodes: pins.collect(), domains: Vec::new() }
    }

    /// Adds the domains of a Workload's admission, beside the pods that it has released.
    pub fn in_domains(mut self, state: &State, workload: Option<&Object<Workload>>, released: &[&PodRef]) -> Self {
        for (workload, set) in workload.iter().flat_map(|it| it.body.spec.pod_sets.iter().map(move |set| (it, set))) {
            let admitted = workload.body.status.reservation().and_then(|admission| admission.pod_set(&set.name));
            if let Some(stored) = admitted.and_then(|admitted| admitted.topology_assignment.as_ref()) {
                let own = released.iter().copied().filter(|pod| pod.meta.labels.get(keys::POD_SET) == Some(&set.name));
                let open = OpenDomains::new(state, workload, stored, reserved_count(&workload.body, set), own);
                self.domains.push((set.name.clone(), open));
            }
        }
        self
    }

    /// `None` if its pod set is in a topology, and has no domain for it now.
    pub fn place(&mut self, pod_set: &str, rank: Option<u32>, marks: Marks) -> Option<Marks> {
        let Some((_, open)) = self.domains.iter_mut().find(|(name, _)| name == pod_set) else {
            return Some(self.apply(pod_set, marks));
        };
        let (mut marks, domain) = (marks, open.take(rank)?);
        marks.scheduling.node_selector.extend(domain.clone());
        Some(self.pin_within(pod_set, &domain, marks))
    }

    /// For pods that get their domains at the topology gate, which a pin could contradict.
    pub fn outside_domains(mut self, workload: &Object<Workload>) -> Self {
        let admitted = |pod_set| workload.body.status.reservation()?.pod_set(pod_set);
        self.nodes.retain(|pin| !admitted(pin.pod_set).is_some_and(|set| set.is_placed()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn apply(&mut self, pod_set: &str, marks: Marks) -> Marks {
        self.pin_within(pod_set, &Labels::new(), marks)
    }

    /// A node selector is used because it can be added to a gated pod whatever affinity that has.
    fn pin_within(&mut self, pod_set: &str, domain: &Labels, mut marks: Marks) -> Marks {
        if let Some(at) = self.nodes.iter().rposition(|pin| pin.pod_set == pod_set && pin.labels.include(domain)) {
            let Pin { node, hostname, .. } = self.nodes.remove(at);
            marks.scheduling.node_selector.insert(keys::HOSTNAME.into(), hostname.into());
            marks.annotations.insert(PINNED_TO.into(), node.into());
        }
        marks
    }
}

/// Whether a node exists, is ready and is not cordoned.
fn is_open(state: &State, node: &str) -> bool {
    state.cache.nodes.named(node).is_some_and(|node| node.body.0.is_usable())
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
