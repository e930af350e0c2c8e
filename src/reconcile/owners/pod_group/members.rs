//! Sorts a group's pods into the places that it was started with, those beyond them, and those that wait.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::pod_group::SubsetStatus;
use crate::api::{Body, Key, Meta, Object, Pod, PodGroup, PodPhase, indexes, keys};
use crate::reconcile::owners::shared::gates;
use crate::state::naming::workload_key;
use crate::state::pods::{count, has_failed, has_succeeded, is_alive, is_gathered};
use crate::state::{IndexKey, PodRef, State, Task};

/// On a pod that replaces another, the group's count of replacements when it was made.
pub const ROUND: &str = "muster.dev/round";

pub fn round_of(pod: &Meta) -> u32 {
    pod.annotations.get(ROUND).and_then(|round| round.parse().ok()).unwrap_or(0)
}

/// Whether a pod counts against a ResourceQuota although it has ended, and so could keep out the next.
pub fn is_in_the_way(state: &State, pod: &PodRef) -> bool {
    state.cache.resource_quotas.within(&pod.meta.namespace).any(|quota| {
        let hard = quota.body.to_engine(&quota.meta.name).hard;
        pod.body.footprint.iter().any(|((_, meter), _)| hard.stated(meter).is_some())
    })
}

/// The attempt, subset and index that a pod was made or released for.
pub fn place_of(pod: &Meta) -> Option<(u32, &str, u32)> {
    let number = |key| pod.labels.get(key)?.parse().ok();
    Some((number(keys::ATTEMPT)?, pod.labels.get(keys::SUBSET)?, number(keys::INDEX)?))
}

/// The labels that tie a pod to a group's present attempt.
pub fn attempt_labels(group: &Object<PodGroup>) -> [(String, String); 2] {
    let (uid, attempt) = (group.meta.uid.to_string(), group.body.status.attempts.to_string());
    [(keys::POD_GROUP_UID.into(), uid), (keys::ATTEMPT.into(), attempt)]
}

pub struct Members<'a> {
    /// In the order of the spec.
    pub subsets: Vec<Places<'a>>,
    /// Pods that have no place: those of other attempts, and second ones for a place.
    /// The last that failed in each place is left out, so that it stays for its logs.
    pub strays: Vec<&'a PodRef>,
    /// The pods of this attempt that were deleted and do not end. They have lost their places, and are still charged.
    pub stuck: Vec<&'a PodRef>,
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
    pub fn of(state: &'a State, group: &Object<PodGroup>) -> Self {
        let (cache, PodGroup { spec, status }) = (&state.cache, &group.body);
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
        let mut members = Self { subsets: subsets.collect(), strays: Vec::new(), stuck: Vec::new() };
        let sizes: Vec<u32> = members.subsets.iter().map(|places| places.size).collect();
        let locate = |(attempt, name, index): (u32, &str, u32)| {
            let at =
                spec.subsets.iter().position(|subset| subset.name == name).or_else(|| spec.gatherer(Some(name)))?;
            (attempt == status.attempts && index < sizes[at]).then_some((at, index))
        };
        let record = state.records.get(&Task::PodGroup(group.meta.key()));
        let departed = record.iter().flat_map(|record| &record.departed.places);
        for (at, index) in departed.filter_map(|(attempt, name, index)| locate((*attempt, name, *index))) {
            members.subsets[at].succeeded.insert(index);
        }
        for pod in cache.pod_index.get(&IndexKey::Work(group.meta.key().sibling(&group.meta.uid))) {
            match place_of(&pod.meta).and_then(locate) {
                place if state.is_stuck(pod) => members.stuck.extend(place.map(|_| pod)),
                Some((at, index)) => members.strays.extend(members.subsets[at].seat(index, pod)),
                None => members.strays.push(pod),
            }
        }

        members.spare_last_failures(state);

        let named = cache.pod_index.get(&IndexKey::Group(group.meta.key()));
        let named: Vec<&PodRef> = named.filter(|pod| !state.is_stuck(pod)).collect();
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
            let own = status.is_released().then(|| cache.workloads.get(&workload_key(Pod::KIND, &pod.meta))).flatten();
            own.is_some_and(|workload| workload.body.status.reservation().is_some())
        };
        for pod in gates::waiting(named.into_iter()).into_iter().filter(|pod| !has_quota(pod)) {
            if let Some(at) = subset_of(pod) {
                members.subsets[at].waiting.push(pod);
            }
        }
        members
    }

    fn spare_last_failures(&mut self, state: &State) {
        let place = |pod: &'a PodRef| {
            let (_, subset, index) = place_of(&pod.meta).filter(|_| has_failed(pod) && !is_gathered(pod))?;
            Some((subset, index))
        };
        if !self.strays.iter().any(|pod| place(pod).is_some()) {
            return;
        }
        let mut failed: Vec<&PodRef> = self.all().filter(|pod| place(pod).is_some()).collect();
        failed.sort_by_key(|pod| (place_of(&pod.meta).map(|(attempt, ..)| attempt), round_of(&pod.meta)));
        let last: BTreeMap<_, _> = failed.into_iter().map(|pod| (place(pod), &pod.meta.uid)).collect();
        self.strays.retain(|pod| last.get(&place(pod)) != Some(&&pod.meta.uid) || is_in_the_way(state, pod));
    }

    /// All that were made or released, and are not stuck.
    pub fn all(&self) -> impl Iterator<Item = &'a PodRef> {
        self.subsets.iter().flat_map(Places::pods).chain(self.strays.iter().copied())
    }

    /// The living pods that were admitted by this Workload.
    pub fn admitted_by(&self, workload: &Key) -> impl Iterator<Item = &'a PodRef> {
        self.all().filter(|pod| is_alive(pod) && pod.meta.annotations.get(keys::WORKLOAD) == Some(&workload.name))
    }

    pub fn waiting(&self) -> impl Iterator<Item = &'a PodRef> {
        self.subsets.iter().flat_map(|places| places.waiting.iter().copied())
    }

    /// For each subset, the members that have succeeded, or are alive and pass the test.
    pub fn done_or(&self, test: fn(&PodRef) -> bool) -> impl Iterator<Item = u32> + Clone {
        let passes = move |pod: &&PodRef| is_alive(pod) && test(pod);
        self.subsets.iter().map(move |places| places.done() + count(places.pods().filter(passes)))
    }
}

impl<'a> Places<'a> {
    /// Returns the pod that loses the place. A replacement takes that of a lost pod, and of two sound ones the first stays.
    fn seat(&mut self, index: u32, pod: &'a PodRef) -> Option<&'a PodRef> {
        if has_succeeded(pod) {
            self.succeeded.insert(index);
        }
        let merit = |pod: &PodRef| {
            let last_round = (!pod.body.is_live()).then(|| round_of(&pod.meta));
            (has_succeeded(pod), is_alive(pod), pod.body.is_live(), last_round, std::cmp::Reverse(pod.arrival))
        };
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
        let open = (0..self.size).filter(|index| !self.succeeded.contains(index));
        open.map(|index| (index, self.pods.get(&index).copied()))
            .filter(|(_, pod)| pod.is_none_or(|pod| !pod.body.is_live()))
            .map(|(index, pod)| (index, pod.filter(|pod| !pod.meta.is_deleting())))
    }

    /// The places for which a pod is yet to be made. One whose pod failed in this round waits for the next.
    pub fn unmade(&self, round: u32) -> impl Iterator<Item = u32> {
        let due = self.empty().filter(move |(_, ended)| ended.is_none_or(|pod| round_of(&pod.meta) < round));
        due.map(|(index, _)| index)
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
