//! Pods that others create, and that the webhook holds back with a scheduling gate.
//!
//! A pod is admitted alone (`single`), with the group that it names in Kueue's way (`batch`), or as
//! a member of a PodGroup. This module has what all three need. A gate cannot be put back, so the
//! only way to stop such a pod is to delete it. Muster puts no finalizer on it.

pub mod batch;
pub mod single;
pub mod unexplained;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::demand::Pods;
use super::owner::{Marks, OwnedSet, Owner};
use super::pods::{PodRef, count, is_alive};
use super::step::{Action, Step, Task};
use super::world::World;
use crate::api::builtin::Pod;
use crate::api::keys;
use crate::api::kueue::{PodSet, Workload};
use crate::api::meta::Object;
use crate::api::pod_template::{PodTemplate, Template};
use crate::cluster::patch::{Patch, Target};

/// Pods are created, released and deleted in batches, so that an eviction or a timeout gets its turn in between.
pub const BATCH: usize = 250;
/// Each pod is compared with every sort, so sorting stops at the first one that no Workload has room for.
const MOST_SORTS: usize = 19;

pub fn template_of(pod: &Object<Pod>) -> Option<&PodTemplate> {
    pod.body.template.as_ref()?.0.as_deref().ok()
}

/// The pods that wait behind our gate alone, oldest first. One with a further gate could not start with the others.
pub fn waiting<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Vec<&'a PodRef> {
    let mut waiting: Vec<&PodRef> =
        pods.filter(|pod| pod.body.gated.as_ref().is_some_and(|others| others.is_empty()) && is_alive(pod)).collect();
    waiting.sort_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival));
    waiting
}

/// Whether one pod set can stand for both.
pub fn is_alike(a: &Template, b: &Template) -> bool {
    let same = |(a, b): (&PodTemplate, &PodTemplate)| {
        a.needs == b.needs && a.steering == b.steering && a.labels.get(keys::SUBSET) == b.labels.get(keys::SUBSET)
    };
    a.0.as_deref().ok().zip(b.0.as_deref().ok()).map_or_else(|| a == b, same)
}

/// The pod set of a pod that exists. Its template is read from the pod when the Workload is written.
pub fn set_of<'a>(name: Cow<'a, str>, pod: &'a Object<Pod>, count: u32) -> Option<OwnedSet<'a>> {
    let pods = Pods { name, template: pod.body.template.as_ref()?, count, min_count: count, exist: true };
    Some(OwnedSet { pods, least: count, most: count, source: json!({"pod": pod.meta.name}) })
}

/// One pod set for each sort of pod among these, in the order in which they first appear.
pub fn sets_of<'a>(name: &'a str, pods: &[&'a PodRef]) -> Vec<OwnedSet<'a>> {
    let mut sorts: Vec<(&PodRef, &Template, u32)> = Vec::new();
    for (pod, template) in pods.iter().filter_map(|pod| Some((*pod, pod.body.template.as_ref()?))) {
        match sorts.iter_mut().find(|(_, known, _)| is_alike(known, template)) {
            Some((.., count)) => *count += 1,
            None => sorts.push((pod, template, 1)),
        }
        if sorts.len() == MOST_SORTS {
            break;
        }
    }
    let named = |index: usize| match index {
        0 => Cow::Borrowed(name),
        _ => Cow::Owned(format!("{}--{index}", &name[..name.floor_char_boundary(50)])),
    };
    sorts.into_iter().enumerate().filter_map(|(index, (pod, _, count))| set_of(named(index), pod, count)).collect()
}

/// A pod set as it was admitted. Its pods have changed since, so only the Workload still knows it.
pub fn admitted_set(set: &PodSet, most: u32, exist: bool) -> OwnedSet<'_> {
    let pods =
        Pods { name: Cow::Borrowed(&set.name), template: &set.template, count: set.count, min_count: set.count, exist };
    OwnedSet { pods, least: 0, most, source: Value::Null }
}

/// How many more pods each pod set of a Workload has quota for.
pub struct Vacancies<'a>(Vec<(&'a PodSet, u32)>);

impl<'a> Vacancies<'a> {
    pub fn new(workload: &'a Workload, admitted: &[&PodRef]) -> Self {
        let left = |set: &'a PodSet| {
            let live = admitted
                .iter()
                .filter(|pod| pod.body.is_live() && pod.meta.labels.get(keys::POD_SET) == Some(&set.name));
            (set, super::workload::reserved_count(workload, set).saturating_sub(count(live)))
        };
        Self(workload.spec.pod_sets.iter().map(left).collect())
    }

    /// The pod set that takes this pod.
    pub fn take(&mut self, pod: &Object<Pod>) -> Option<&'a str> {
        let template = pod.body.template.as_ref()?;
        let (set, left) = self.0.iter_mut().find(|(set, left)| *left > 0 && is_alike(&set.template, template))?;
        *left -= 1;
        Some(&set.name)
    }
}

/// Where the engine wants each pod of a gang that needs steering.
#[derive(Default)]
pub struct Pins<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Pins<'a> {
    /// A gang with a rule that the engine does not model is left to the scheduler, since a pin could contradict it.
    pub fn of(world: &'a World, task: &Task, owner: &Owner) -> Self {
        if owner.sets.iter().any(|set| set.pods.template.0.as_ref().is_ok_and(|template| template.needs.unmodelled)) {
            return Self::default();
        }
        let pins = world.records.get(task).map(|record| world.engine.pins(record.id)).unwrap_or_default();
        let hostname = |node: &str| world.cache.nodes.named(node)?.body.0.labels.get(keys::HOSTNAME);
        Self(pins.into_iter().filter_map(|(set, node)| Some((set, hostname(node.as_str())?.as_str()))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A node selector is used because it can be added to a gated pod whatever affinity that has.
    pub fn apply(&mut self, pod_set: &str, mut marks: Marks) -> Marks {
        if let Some(at) = self.0.iter().rposition(|(set, _)| *set == pod_set) {
            marks.steering.node_selector.insert(keys::HOSTNAME.into(), self.0.remove(at).1.into());
        }
        marks
    }
}

/// Lifts the gate and adds the marks in one write, so that no pod is ever scheduled without them.
pub fn release(pod: &Object<Pod>, mut marks: Marks) -> Option<Patch> {
    marks.labels.insert(keys::MANAGED.into(), "true".into());
    let mut change = Marks::only(template_of(pod)?.steering.clone()).change_to(&marks);
    change["spec"]["schedulingGates"] = pod.body.gated.iter().flatten().map(|name| json!({"name": name})).collect();
    change["metadata"]["annotations"][keys::WAITING] = Value::Null;
    Some(Patch::merge(Target::of(pod), change))
}

pub fn release_all(patches: Vec<Patch>) -> Option<Step> {
    (!patches.is_empty()).then(|| Step::urgent(Action::PatchAll(patches)))
}

pub fn delete<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Option<Step> {
    let targets: Vec<Target> =
        pods.filter(|pod| !pod.meta.is_deleting()).take(BATCH).map(|pod| Target::of(pod)).collect();
    (!targets.is_empty()).then(|| Step::urgent(Action::Delete(targets)))
}
