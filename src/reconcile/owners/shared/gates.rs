//! Pods that others create, and that the webhook holds back with a scheduling gate.
//!
//! Such a pod is admitted alone, with the plain group that it names, or as a member of a PodGroup. A gate cannot be put
//! back, so the only way to stop it is to delete it. Muster puts no finalizer on it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::owner::{MAIN, OwnedSet, Pods};
use crate::api::kueue::PodSet;
use crate::api::{Key, Object, Pod, PodTemplate, Template, Workload, keys};
use crate::cluster::{Event, Patch, Target};
use crate::reconcile::{Action, Marks, Step};
use crate::state::pods::is_alive;
use crate::state::{PodRef, State};

/// Pods are created, released and deleted in batches, so that an eviction or a timeout gets its turn in between.
pub const BATCH: usize = 250;
/// Each pod is compared with every sort, so sorting stops at the first one that no Workload has room for.
const MOST_SORTS: usize = 19;

pub fn template_of(pod: &Object<Pod>) -> Option<&PodTemplate> {
    pod.body.template.as_ref()?.get()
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
        a.needs == b.needs
            && a.scheduling == b.scheduling
            && a.topology == b.topology
            && a.labels.get(keys::SUBSET) == b.labels.get(keys::SUBSET)
    };
    a.get().zip(b.get()).map_or_else(|| a == b, same)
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

/// A pod's role, if a pod set can be named after it.
pub fn role_of(pod: &PodRef) -> Option<&str> {
    let is_name =
        |role: &&str| (1..=63).contains(&role.len()) && role.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'));
    pod.meta.annotations.get(keys::ROLE).filter(is_name)
}

/// The pod set that a released pod counts in. Neither Kueue nor `muster release` always labels it.
pub fn set_name(pod: &PodRef) -> &str {
    pod.meta.labels.get(keys::POD_SET).or_else(|| role_of(pod)).unwrap_or(MAIN)
}

/// Whether a pod may be charged past quota. Anyone can make one that looks released, and that no node could take.
pub fn may_adopt(state: &State, pod: &PodRef, workload: &Key) -> bool {
    let names_it = pod.meta.annotations.get(keys::WORKLOAD) == Some(&workload.name);
    pod.body.node.is_some() && (names_it || pod.meta.creation_timestamp <= state.began)
}

/// The pod sets that released pods were admitted in, for a Workload that adopts them.
pub fn adopted_sets<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Vec<OwnedSet<'a>> {
    let mut sets = BTreeMap::new();
    pods.for_each(|pod| sets.entry(set_name(pod)).or_insert((pod, 0)).1 += 1);
    sets.into_iter().filter_map(|(name, (pod, count))| set_of(name.into(), pod, count)).collect()
}

/// Lifts the gate and adds the marks in one write, so that no pod is ever scheduled without them.
pub fn release(pod: &Object<Pod>, mut marks: Marks) -> Option<Patch> {
    marks.labels.insert(keys::MANAGED.into(), "true".into());
    let mut change = Marks::only(template_of(pod)?.scheduling.clone()).change_to(&marks);
    change["spec"]["schedulingGates"] = pod.body.gated.iter().flatten().map(|name| json!({"name": name})).collect();
    change["metadata"]["annotations"][keys::WAITING] = Value::Null;
    Some(Patch::merge(Target::of(pod), change))
}

pub fn release_all(patches: Vec<Patch>) -> Option<Step> {
    (!patches.is_empty()).then(|| Step::urgent(Action::PatchAll(patches)))
}

/// The Event of a pod whose gate is lifted.
pub fn started(pod: &Target, workload: &Workload) -> Option<Event> {
    let queue = &workload.status.reservation()?.cluster_queue;
    Some(Event::normal(pod.clone(), "Started", format!("Admitted by ClusterQueue {queue}")))
}
