//! Sorts a group's pods into the places that it was started with.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::builtin::PodPhase;
use crate::api::meta::{Meta, Object};
use crate::api::pod_group::{PodGroup, SubsetStatus};
use crate::api::{indexes, keys};
use crate::controller::cache::Cache;
use crate::controller::pods::PodRef;

/// The attempt, subset and index that a pod was made for.
pub fn place_of(pod: &Meta) -> Option<(u32, &str, u32)> {
    let number = |key| pod.labels.get(key)?.parse().ok();
    Some((number(keys::ATTEMPT)?, pod.labels.get(keys::SUBSET)?, number(keys::INDEX)?))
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
}

impl<'a> Members<'a> {
    pub fn of(cache: &'a Cache, group: &Object<PodGroup>) -> Self {
        let PodGroup { spec, status } = &group.body;
        let subsets = spec.subsets.iter().map(|subset| {
            let recorded = status.subsets.iter().find(|recorded| recorded.name == subset.name);
            let size = recorded.map_or(0, |recorded| recorded.size.min(subset.replicas));
            let succeeded = recorded.into_iter().flat_map(|recorded| indexes::ranges(&recorded.succeeded_indexes));
            Places {
                size,
                pods: BTreeMap::new(),
                succeeded: succeeded.flat_map(|range| range.take_while(|index| *index < size)).collect(),
            }
        });
        let mut members = Self { subsets: subsets.collect(), strays: Vec::new() };
        for pod in cache.pod_index.get(&group.meta.key().sibling(&group.meta.uid)) {
            let place =
                place_of(&pod.meta).filter(|(attempt, ..)| *attempt == status.attempts).and_then(|(_, name, index)| {
                    let places = &mut members.subsets[spec.subsets.iter().position(|subset| subset.name == name)?];
                    (index < places.size).then_some((places, index))
                });
            let Some((places, index)) = place else {
                members.strays.push(pod);
                continue;
            };
            // A replacement takes the place of a pod that is lost. Of two sound ones, the first stays.
            let merit =
                |pod: &PodRef| (has_succeeded(pod), is_alive(pod), pod.body.is_live(), std::cmp::Reverse(pod.arrival));
            let holder = places.pods.entry(index).or_insert(pod);
            if holder.meta.uid != pod.meta.uid {
                members.strays.push(if merit(pod) > merit(holder) { std::mem::replace(holder, pod) } else { pod });
            }
            if has_succeeded(pod) {
                places.succeeded.insert(index);
            }
        }
        members
    }

    pub fn all(&self) -> impl Iterator<Item = &'a PodRef> {
        self.subsets.iter().flat_map(|places| places.pods.values()).chain(&self.strays).copied()
    }

    /// For each subset, the places that have succeeded or whose pod passes the test.
    pub fn done_or(&self, test: fn(&PodRef) -> bool) -> impl Iterator<Item = u32> + Clone {
        self.subsets.iter().map(move |places| {
            count(places.pods.iter().filter(|(index, pod)| !places.succeeded.contains(index) && test(pod)))
                + count(&places.succeeded)
        })
    }
}

/// A pod that is told to stop may well exit with 0, but has not done its work.
fn has_succeeded(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Succeeded && !pod.meta.is_deleting()
}

pub fn is_alive(pod: &PodRef) -> bool {
    pod.body.is_live() && !pod.meta.is_deleting()
}

pub fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

impl Places<'_> {
    /// The places that have not succeeded, each with its pod if it has one.
    pub fn open(&self) -> impl Iterator<Item = (u32, Option<&PodRef>)> {
        (0..self.size)
            .filter(|index| !self.succeeded.contains(index))
            .map(|index| (index, self.pods.get(&index).copied()))
    }

    pub fn remaining(&self) -> u32 {
        self.size - count(&self.succeeded)
    }

    pub fn live(&self) -> u32 {
        count(self.pods.values().filter(|pod| pod.body.is_live()))
    }

    pub fn status(&self, name: &str) -> SubsetStatus {
        let in_phase = |phase| count(self.pods.values().filter(|pod| pod.body.phase == phase));
        SubsetStatus {
            name: name.into(),
            size: self.size,
            fits: self.size,
            total: count(&self.pods),
            scheduled: count(self.pods.values().filter(|pod| pod.body.node.is_some())),
            running: in_phase(PodPhase::Running),
            succeeded: count(&self.succeeded),
            failed: in_phase(PodPhase::Failed),
            succeeded_indexes: indexes::format(self.succeeded.iter().copied()),
        }
    }
}
