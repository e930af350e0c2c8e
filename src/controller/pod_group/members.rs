//! Sorts a group's pods into the places that it was started with, those beyond them, and those that wait.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::builtin::{Pod, PodPhase};
use crate::api::meta::{Meta, Object};
use crate::api::pod_group::{PodGroup, SubsetStatus};
use crate::api::{Body, indexes, keys};
use crate::controller::cache::Cache;
use crate::controller::pods::{Link, PodRef, count, has_succeeded, is_alive, is_gathered};
use crate::controller::{gathered, owner};

/// The attempt, subset and index that a pod was made or released for.
pub fn place_of(pod: &Meta) -> Option<(u32, &str, u32)> {
    let number = |key| pod.labels.get(key)?.parse().ok();
    Some((number(keys::ATTEMPT)?, pod.labels.get(keys::SUBSET)?, number(keys::INDEX)?))
}

/// The labels that tie a pod to a group's present attempt.
pub fn attempt_labels(group: &Object<PodGroup>) -> [(String, String); 2] {
    [
        (keys::POD_GROUP_UID.into(), group.meta.uid.to_string()),
        (keys::ATTEMPT.into(), group.body.status.attempts.to_string()),
    ]
}

pub struct Members<'a> {
    /// In the order of the spec.
    pub subsets: Vec<Places<'a>>,
    /// Pods that have no place: those of other attempts, and second ones for a place.
    pub strays: Vec<&'a PodRef>,
}

#[derive(Default)]
pub struct Places<'a> {
    pub size: u32,
    pods: BTreeMap<u32, &'a PodRef>,
    pub succeeded: BTreeSet<u32>,
    /// Gathered members that were admitted one by one.
    pub extras: Vec<&'a PodRef>,
    /// How many gathered members succeeded in earlier attempts.
    done_before: u32,
    /// Gathered members behind their gate, oldest first, less those that have quota of their own already.
    pub waiting: Vec<&'a PodRef>,
}

impl<'a> Members<'a> {
    pub fn of(cache: &'a Cache, group: &Object<PodGroup>) -> Self {
        let PodGroup { spec, status } = &group.body;
        let subsets = spec.subsets.iter().map(|subset| {
            let recorded = status.subsets.iter().find(|recorded| recorded.name == subset.name);
            let size = recorded.map_or(0, |recorded| recorded.size.min(subset.most()));
            let succeeded = recorded.into_iter().flat_map(|recorded| indexes::ranges(&recorded.succeeded_indexes));
            Places {
                size,
                succeeded: succeeded.flat_map(|range| range.take_while(|index| *index < size)).collect(),
                ..Places::default()
            }
        });
        let mut members = Self { subsets: subsets.collect(), strays: Vec::new() };
        for pod in cache.pod_index.get(&Link::Work(group.meta.key().sibling(&group.meta.uid))) {
            let place =
                place_of(&pod.meta).filter(|(attempt, ..)| *attempt == status.attempts).and_then(|(_, name, index)| {
                    let at = spec
                        .subsets
                        .iter()
                        .position(|subset| subset.name == name)
                        .or_else(|| spec.gatherer(Some(name)))?;
                    Some((at, index)).filter(|_| index < members.subsets[at].size)
                });
            match place {
                Some((at, index)) => members.strays.extend(members.subsets[at].seat(index, pod)),
                None => members.strays.push(pod),
            }
        }

        let named: Vec<&PodRef> = cache.pod_index.get(&Link::Group(group.meta.key())).collect();
        let subset_of = |pod: &PodRef| spec.gatherer(pod.meta.labels.get(keys::SUBSET));
        let is_extra = |pod: &&&PodRef| {
            pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&group.meta.uid) && place_of(&pod.meta).is_none()
        };
        for pod in named.iter().filter(is_extra) {
            match subset_of(pod).filter(|_| pod.meta.labels.get(keys::ATTEMPT) == Some(&status.attempts.to_string())) {
                Some(at) => members.subsets[at].extras.push(pod),
                None => members.strays.push(pod),
            }
        }
        for pod in members.strays.iter().filter(|pod| is_gathered(pod) && has_succeeded(pod)) {
            if let Some(at) = subset_of(pod) {
                members.subsets[at].done_before += 1;
            }
        }
        let has_quota = |pod: &PodRef| {
            let own =
                status.is_released().then(|| cache.workloads.get(&owner::workload_key(Pod::KIND, &pod.meta))).flatten();
            own.is_some_and(|workload| workload.body.status.reservation().is_some())
        };
        for pod in gathered::waiting(named.into_iter()).into_iter().filter(|pod| !has_quota(pod)) {
            if let Some(at) = subset_of(pod) {
                members.subsets[at].waiting.push(pod);
            }
        }
        members
    }

    /// All that were made or released.
    pub fn all(&self) -> impl Iterator<Item = &'a PodRef> {
        self.subsets.iter().flat_map(Places::pods).chain(self.strays.iter().copied())
    }

    pub fn waiting(&self) -> impl Iterator<Item = &'a PodRef> {
        self.subsets.iter().flat_map(|places| places.waiting.iter().copied())
    }

    /// For each subset, the members that have succeeded, or are alive and pass the test.
    pub fn done_or(&self, test: fn(&PodRef) -> bool) -> impl Iterator<Item = u32> + Clone {
        self.subsets
            .iter()
            .map(move |places| places.done() + count(places.pods().filter(|pod| is_alive(pod) && test(pod))))
    }
}

impl<'a> Places<'a> {
    /// Returns the pod that loses the place. A replacement takes that of a lost pod, and of two sound ones the first stays.
    fn seat(&mut self, index: u32, pod: &'a PodRef) -> Option<&'a PodRef> {
        if has_succeeded(pod) {
            self.succeeded.insert(index);
        }
        let merit =
            |pod: &PodRef| (has_succeeded(pod), is_alive(pod), pod.body.is_live(), std::cmp::Reverse(pod.arrival));
        let other = self.pods.insert(index, pod)?;
        if merit(other) > merit(pod) { self.pods.insert(index, other) } else { Some(other) }
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a PodRef> {
        self.pods.values().chain(&self.extras).copied()
    }

    pub fn placed(&self) -> impl Iterator<Item = &'a PodRef> {
        self.pods.values().copied()
    }

    pub fn done(&self) -> u32 {
        self.done_before + count(&self.succeeded) + count(self.extras.iter().filter(|pod| has_succeeded(pod)))
    }

    /// The places that have not succeeded and have no live pod, each with the pod that ended in it if that is still there.
    pub fn empty(&self) -> impl Iterator<Item = (u32, Option<&'a PodRef>)> {
        let open = (0..self.size)
            .filter(|index| !self.succeeded.contains(index))
            .map(|index| (index, self.pods.get(&index).copied()));
        open.filter(|(_, pod)| pod.is_none_or(|pod| !pod.body.is_live()))
            .map(|(index, pod)| (index, pod.filter(|pod| !pod.meta.is_deleting())))
    }

    /// The places for which a pod is yet to be made. One whose pod has failed waits until that pod is deleted.
    pub fn unmade(&self) -> impl Iterator<Item = u32> {
        self.empty().filter(|(_, ended)| ended.is_none()).map(|(index, _)| index)
    }

    pub fn remaining(&self) -> u32 {
        self.size - count(&self.succeeded)
    }

    pub fn status(&self, name: &str) -> SubsetStatus {
        let in_phase = |phase| count(self.pods().filter(|pod| pod.body.phase == phase));
        SubsetStatus {
            name: name.into(),
            size: self.size,
            fits: self.size,
            total: count(self.pods()) + count(&self.waiting),
            scheduled: count(self.pods().filter(|pod| pod.body.node.is_some())),
            running: in_phase(PodPhase::Running),
            succeeded: self.done(),
            failed: in_phase(PodPhase::Failed),
            succeeded_indexes: indexes::format(self.succeeded.iter().copied()),
        }
    }
}
