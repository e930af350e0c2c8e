//! The objects that are no part of any work, as far as the rules read them, with their past states.

use std::collections::BTreeMap;

use muster_e2e::{Change, View, kinds::*, quantity::millis};

use super::{
    Step,
    known::{Known, Progress},
    quota::{Member, Tree},
};
use crate::stage::{CARDS, GPU, MAINTENANCE, POOL, RACK};

pub const RESOURCES: [&str; 3] = ["cpu", GPU, CARDS];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

impl Stop {
    pub fn of(queue: &Change) -> Self {
        match queue.text("/spec/stopPolicy") {
            "HoldAndDrain" => Self::HoldAndDrain,
            "Hold" => Self::Hold,
            _ => Self::None,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct LocalQueue {
    pub cluster_queue: String,
    pub stop: Stop,
}

/// One that is ready, and neither cordoned, tainted by Kubernetes nor in maintenance.
#[derive(Clone, PartialEq)]
pub struct Node {
    pub flavor: String,
    pub allocatable: [i128; 3],
}

#[derive(Default)]
pub struct Settings {
    objects: BTreeMap<(&'static str, String, String), Change>,
    pub queues: Known<Member>,
    pub cohorts: Known<Member>,
    /// By namespace, since each has one.
    pub local_queues: Known<LocalQueue>,
    pub classes: Known<i64>,
    pub nodes: Known<Node>,
    /// The rack of each node that ever was.
    pub racks: BTreeMap<String, String>,
    /// Whether each flavor and check that ever was can be used.
    pub parts: Known<bool>,
    /// By queue.
    pub has_hours: Known<bool>,
    pub pod_watch: Progress,
    /// The last revision at which some queue or cohort was over its limits, and whether one still is.
    pub debt: (u64, bool),
}

impl Settings {
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Change> {
        self.objects.get(&(kind.name, namespace.into(), name.into()))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Change> {
        self.objects.values().filter(move |object| object.kind == kind)
    }

    pub fn follow(&mut self, change: &Change) {
        let (revision, name, namespace) = (change.revision(), change.name(), change.text("/metadata/namespace"));
        let (key, present) = ((change.kind.name, namespace.into(), name.into()), Some(change).filter(|it| !it.removed));
        match present {
            Some(object) => self.objects.insert(key, object.clone()),
            None => self.objects.remove(&key),
        };
        let observed = &change.condition("Active")["observedGeneration"];
        let is_acknowledged = !change.removed && !observed.is_null() && observed == change.at("/metadata/generation");
        match change.kind {
            CLUSTER_QUEUE => {
                self.queues.set(revision, name, present.map(Member::of));
                if is_acknowledged {
                    self.queues.acknowledge(revision, name);
                }
            }
            LOCAL_QUEUE => {
                let read = |it: &Change| LocalQueue {
                    cluster_queue: it.text("/spec/clusterQueue").into(),
                    stop: Stop::of(it),
                };
                self.local_queues.set(revision, namespace, present.map(read));
                if is_acknowledged {
                    self.local_queues.acknowledge(revision, namespace);
                }
            }
            COHORT => self.cohorts.set(revision, name, present.map(Member::of)),
            WORKLOAD_PRIORITY_CLASS => self.classes.set(revision, name, present.map(|class| class.number("/value"))),
            NODE => {
                let is_tainted =
                    change.items("/spec/taints").iter().any(|it| it.text("/key").starts_with("node.kubernetes.io/"));
                let is_closed = is_tainted || change.at("/metadata/annotations")[MAINTENANCE].is_string();
                let usable =
                    present.filter(|it| it.shows("Ready=True") && it.at("/spec/unschedulable") != true && !is_closed);
                self.racks.insert(name.into(), change.label(RACK).into());
                let offered = |resource: &str| millis(&change.at("/status/allocatable")[resource]);
                let allocatable = [offered("cpu"), offered(GPU), change.label(CARDS).parse().unwrap_or(0) * 1000];
                self.nodes.set(revision, name, usable.map(|it| Node { flavor: it.label(POOL).into(), allocatable }));
            }
            BUDGET => self.has_hours.set(revision, name, Some(change.text("/spec/limits/0/hours") != "0")),
            RESOURCE_FLAVOR | ADMISSION_CHECK => {
                let answers = change.kind == RESOURCE_FLAVOR || change.shows("Active=True");
                self.parts.set(revision, name, Some(answers && !change.removed && !change.is_terminating()));
            }
            _ => {}
        }
    }

    /// A new leader lists every kind before it decides.
    pub fn list_all(&mut self, revision: u64) {
        for progress in [
            &mut self.queues.progress,
            &mut self.cohorts.progress,
            &mut self.local_queues.progress,
            &mut self.classes.progress,
            &mut self.nodes.progress,
            &mut self.parts.progress,
            &mut self.has_hours.progress,
            &mut self.pod_watch,
        ] {
            progress.prove(revision, revision);
        }
    }

    /// Muster lifts a gate only from the version of the pod that it knows, and says that a gang is scheduled only once
    /// it has seen all its pods bound.
    pub fn follow_pod_watch(&mut self, Step { change, before, after }: &Step) {
        let was_scheduled = before.owner.iter().any(|group| group.shows("PodGroupScheduled=True"));
        let seen = match change.kind {
            POD if !change.is_gated() => before.pod(change).filter(|pod| pod.is_gated()).map(View::revision),
            POD_GROUP if after.has_templates() && !was_scheduled && change.shows("PodGroupScheduled=True") => {
                after.bound().map(|(_, at)| at).max()
            }
            _ => None,
        };
        self.pod_watch.prove(change.revision(), seen.unwrap_or_default());
    }

    /// Every forest of queues and cohorts in which a decision after this revision could have been made, newest first.
    pub fn trees(&self, decided_after: u64) -> impl Iterator<Item = Tree<'_>> {
        let with = move |queues| self.cohorts.knowable(decided_after).map(move |cohorts| Tree { queues, cohorts });
        self.queues.knowable(decided_after).flat_map(with)
    }

    pub fn tree(&self) -> Tree<'_> {
        Tree { queues: self.queues.now(), cohorts: self.cohorts.now() }
    }

    /// Whether Muster could have taken a node to be unusable since then.
    pub fn may_have_failed(&self, node: &str, since: u64) -> bool {
        self.nodes.knowable(since).any(|nodes| !nodes.contains_key(node))
    }

    pub fn may_lack_hours(&self, queue: &str, since: u64) -> bool {
        self.has_hours.knowable(since).any(|state| state.get(queue) == Some(&false))
    }

    /// Whether all that a queue offers is in a topology.
    pub fn places_all_of(&self, queue: &str) -> bool {
        let mut states = self.queues.stored_since(0).filter_map(|state| state.get(queue));
        states.next().is_some_and(|it| it.quotas.keys().all(|(flavor, _)| self.has_topology(flavor)))
    }

    pub fn has_topology(&self, flavor: &str) -> bool {
        self.get(RESOURCE_FLAVOR, "", flavor).is_some_and(|flavor| flavor.at("/spec/topologyName").is_string())
    }

    /// Whether Muster could have known more than one state of a queue's tree since then.
    pub fn tree_has_changed(&self, queue: &str, since: u64) -> bool {
        let now = self.tree().kin(queue);
        self.trees(since).skip(1).any(|tree| tree.kin(queue) != now)
    }

    /// Whether Muster could have seen a change that bears on a queue's work since then, or sees that queue closed.
    pub fn have_shifted(&self, namespace: &str, queue: &str, since: u64) -> bool {
        let open = Some(LocalQueue { cluster_queue: queue.into(), stop: Stop::None });
        let Some(now) = self.queues.now().get(queue).filter(|queue| queue.is_open()) else { return true };
        let parts = || now.quotas.keys().map(|(flavor, _)| flavor).chain(now.checks.iter().map(|(check, _)| check));
        self.tree_has_changed(queue, since)
            || self.may_lack_hours(queue, since)
            || self.local_queues.knowable(since).any(|state| state.get(namespace) != open.as_ref())
            || self.parts.knowable(since).any(|state| parts().any(|part| state.get(part) == Some(&false)))
    }
}
