//! A plain group as its Workload sees it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::successes::Successes;
use crate::api::kueue::conditions::{AWAITS_REPLACEMENTS, FINISHED};
use crate::api::{Key, Object, Workload, keys};
use crate::engine::units::Time;
use crate::engine::workload::Start;
use crate::reconcile::checks::boot::SCHEDULE_TIMEOUT;
use crate::reconcile::owners::replicated::{group::Replicas, maker::Maker};
use crate::reconcile::owners::shared::gates::{
    admitted_set, adopted_sets, may_adopt, role_of, set_name, sets_of, waiting,
};
use crate::reconcile::owners::shared::owner::MAIN;
use crate::reconcile::owners::shared::{OwnedSet, Owner, Progress, Vacancies, prebuilt};
use crate::state::admission::{self, is_adopting};
use crate::state::naming::{is_plain_group, named_workload};
use crate::state::pod_index::admitted_by;
use crate::state::pods::{count, has_failed, is_alive};
use crate::state::{Cache, IndexKey, Parked, PodRef, State, Stranded};

/// The reason of `WaitingForReplacementPods`, unless the pods went in an eviction.
pub const PODS_FAILED: &str = "PodsFailed";

pub struct Group<'a> {
    pub owner: Owner<'a>,
    pub workload: Option<&'a Object<Workload>>,
    /// Without those that are being deleted.
    pub pods: Vec<&'a PodRef>,
    pub waiting: Vec<&'a PodRef>,
    pub successes: Successes,
    /// How many pods it needs that are neither released nor waiting.
    pub missing: u32,
    /// Whether it runs, and has no Workload.
    pub is_unaccounted: bool,
    /// Whether all its pods have been made again, those that had succeeded included.
    pub is_new_run: bool,
}

/// The size that all its pods agree on.
fn size(pods: &[&PodRef]) -> Result<u32, Parked> {
    let said = |key| {
        let mut values = pods.iter().map(|pod| pod.meta.label_or_annotation(key).unwrap_or_default());
        let first = values.next().unwrap_or_default();
        let Some(other) = values.find(|value| *value != first) else { return Ok(first) };
        Err(Parked::Invalid(format!("Its pods disagree on {key}: {first:?} and {other:?}")))
    };
    said(keys::QUEUE_NAME)?;
    let text = said(keys::POD_GROUP_TOTAL)?;
    let invalid = || Parked::Invalid(format!("{} is {text:?}, and must be a number above 0", keys::POD_GROUP_TOTAL));
    text.parse().ok().filter(|size| *size > 0).ok_or_else(invalid)
}

/// Names and orders pod sets as Kueue would, if their pods' roles allow it, so that either can take over from the other.
fn named_by_role<'a>(mut sets: Vec<OwnedSet<'a>>, pods: &[&'a PodRef]) -> Vec<OwnedSet<'a>> {
    let role = |set: &OwnedSet| {
        let pod: &'a PodRef = pods.iter().find(|pod| set.source["pod"] == *pod.meta.name)?;
        role_of(pod)
    };
    let roles: Vec<&str> = sets.iter().filter_map(role).collect();
    if BTreeSet::from_iter(&roles).len() == sets.len() {
        sets.iter_mut().zip(roles).for_each(|(set, role)| set.pods.name = role.into());
        sets.sort_by(|a, b| a.pods.name.cmp(&b.pods.name));
    }
    sets
}

pub fn is_name_taken(state: &State, key: &Key) -> bool {
    state.cache.workloads.get(key).is_some_and(|workload| !is_plain_group(workload))
}

/// Whether a Workload stays without any pod. It has the group's age, backoff and deactivation, which are for those that come next.
fn outlasts_its_pods(workload: &Object<Workload>) -> bool {
    let Workload { spec, status } = &workload.body;
    let was_evicted = status.conditions.if_true(AWAITS_REPLACEMENTS).is_some_and(|why| why.reason != PODS_FAILED);
    (status.is_evicted() || was_evicted || !spec.is_active()) && !status.is_finished() && !workload.meta.is_deleting()
}

/// `None` once nothing is left of the group.
pub fn owner<'a>(state: &'a State, key: &Key) -> Option<Owner<'a>> {
    match Maker::of(&state.cache, key) {
        Some(maker) => Some(Replicas::of(state, key, maker)?.owner),
        None => Some(Group::of(state, key)?.owner),
    }
}

impl<'a> Group<'a> {
    /// The oldest pod speaks for the group, or else its Workload.
    pub fn of(state: &'a State, key: &Key) -> Option<Self> {
        let workload = state.cache.workloads.get(key).map(|found| &**found).filter(|found| is_plain_group(found));
        let mut pods: Vec<&PodRef> = state.cache.pod_index.get(&IndexKey::PlainGroup(key.clone())).collect();
        let has_released = pods.iter().any(|pod| pod.body.gated.is_none());
        let has_stuck = pods.iter().any(|pod| state.is_stuck(pod));
        pods.retain(|pod| !pod.meta.is_deleting());
        let mut owner = match pods.iter().min_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival)) {
            Some(oldest) => Owner::new(oldest),
            None => {
                let left = workload.filter(|left| outlasts_its_pods(left))?;
                Owner { queue: Some(&left.body.spec.queue_name), ..Owner::new(left) }
            }
        };
        (owner.workload, owner.is_plain_group, owner.start, owner.rests_at) =
            (key.clone(), true, Start::Gang, Time::default());
        (owner.outruns_old_pods, owner.is_prebuilt) = (true, named_workload(owner.meta) == Some(&key.name));
        let serves = pods.iter().any(|pod| pod.meta.annotations.truth(keys::SERVING) == Some(true));
        let successes = if serves { Successes::default() } else { Successes::of(state, workload, &pods) };
        let released: Vec<&PodRef> =
            pods.iter().copied().filter(|pod| pod.body.gated.is_none() && is_alive(pod)).collect();
        let is_adoptable =
            |pod: &&PodRef| admitted_by(pod).is_some_and(|name| name == key.name) && may_adopt(state, pod, key);
        let is_unaccounted = state.cache.workloads.get(key).is_none() && released.iter().any(is_adoptable);
        let waiting = waiting(pods.iter().copied());
        let mut group =
            Self { owner, workload, pods, waiting, successes, missing: 0, is_unaccounted, is_new_run: false };

        // A newcomer that disagrees on the size does not upset those that run.
        let size = match workload.filter(|_| group.pods.is_empty()) {
            Some(left) => Ok(group.successes.total_with(&left.body)),
            None => size(if released.is_empty() { &group.pods } else { &released }),
        };
        let total = *size.as_ref().unwrap_or(&u32::MAX);
        group.is_new_run = group.awaits_restart() && count(&group.pods) >= total;
        let mut need = total.saturating_sub(group.successes.total());
        let begun = |workload: &&Object<Workload>| {
            let status = &workload.body.status;
            status.reservation().is_some()
                && (has_released || !group.successes.gone.is_empty() || status.conditions.is_true(AWAITS_REPLACEMENTS))
        };
        let begun = workload.filter(|workload| begun(workload) || is_adopting(workload) || group.owner.is_prebuilt);
        match begun {
            Some(workload) => group.take_admitted_sets(workload, total),
            None if is_unaccounted => group.take_running_sets(&released, need),
            None => {}
        }
        if group.pods.iter().any(|pod| has_another_maker(&state.cache, key, pod)) {
            // Their successors join that one's group.
            for set in &mut group.owner.sets {
                set.most = set.most.min(count(group.pods.iter().filter(|pod| set_name(pod) == set.pods.name)));
            }
        }
        let is_kept = |workload| group.owner.is_prebuilt || !released.is_empty() || !group.has_outgrown(workload, need);
        if is_unaccounted || begun.is_some_and(is_kept) {
            need = group.owner.sets.iter().map(|set| set.most).fold(0, u32::saturating_add);
        } else {
            group.take_waiting_sets(need);
            let have = count(&group.waiting).saturating_add(total - need);
            group.owner.lacks = size.err().or((have < total).then_some(Parked::Members { have, need: total }));
            // What a Workload calls reclaimable counts as having succeeded, so a pod that is only missing must not be.
            group.owner.sets.iter_mut().filter(|_| have < total).for_each(|set| set.most = u32::MAX);
        }

        let absent = need.saturating_sub(count(&released));
        group.missing = absent.saturating_sub(count(&group.waiting));
        group.owner.outcome = if released.is_empty() && !serves { group.outcome(need) } else { None };
        let running = count(released.iter().filter(|pod| state.is_up(pod)));
        let ready = running.saturating_add(total.saturating_sub(need));
        let bind_within = Some(Duration::from_secs(SCHEDULE_TIMEOUT.into()));
        group.owner.progress = Some(Progress { ready, of: total, absent, bind_within });
        if has_stuck {
            group.offer_replacements(state, key);
        }
        Some(group)
    }

    /// Whether it has successes on record, and none but gated pods. Those are either its rest or a new run.
    pub fn awaits_restart(&self) -> bool {
        !self.successes.gone.is_empty() && self.pods.iter().all(|pod| pod.body.gated.is_some())
    }

    fn take_admitted_sets(&mut self, workload: &'a Object<Workload>, total: u32) {
        // Pod sets that add up to less leave out earlier successes, or else the pods that were gone at an adoption.
        let is_adopted = workload.meta.annotations.get(keys::ADOPTED).is_some();
        let mut uncounted =
            if is_adopted { 0 } else { total.saturating_sub(self.successes.total_with(&workload.body)) };
        for set in &workload.body.spec.pod_sets {
            let done = self.successes.of_set(&set.name);
            let earlier = done.min(uncounted);
            uncounted -= earlier;
            self.owner.sets.push(admitted_set(set, set.count.saturating_sub(done - earlier), true));
        }
    }

    /// A pod that has failed keeps its place for a replacement. One that is gone may have succeeded, and is left out.
    fn take_running_sets(&mut self, released: &[&'a PodRef], need: u32) {
        let bound = || released.iter().copied().filter(|pod| pod.body.node.is_some());
        let mut spare = need.saturating_sub(count(bound()));
        self.owner.sets = adopted_sets(bound());
        for set in &mut self.owner.sets {
            let lost = |pods: &[&PodRef], test: fn(&PodRef) -> bool| {
                count(pods.iter().filter(|pod| test(pod) && set_name(pod) == set.pods.name))
            };
            let unbound = lost(released, |pod: &PodRef| pod.body.node.is_none());
            let more = (unbound + lost(&self.pods, has_failed).max(lost(&self.waiting, is_alive))).min(spare);
            spare -= more;
            set.most += more;
            set.pods.count = set.most.saturating_add(self.successes.of_set(&set.pods.name));
            set.pods.min_count = set.pods.count;
        }
    }

    /// Beside a pod that never stops, those that take the empty places need room for both.
    fn offer_replacements(&mut self, state: &'a State, key: &Key) {
        let Some(workload) = self.workload.filter(|workload| admission::may_run(workload)) else { return };
        let stranded = Stranded::of(workload);
        let admitted =
            state.cache.pod_index.get(&IndexKey::Work(key.clone())).filter(|pod| stranded.of_pod(pod).is_none());
        let (stuck, others): (Vec<&PodRef>, Vec<&PodRef>) = admitted.partition(|pod| state.is_stuck(pod));
        if !stuck.is_empty() {
            let mut vacancies = Vacancies::new(&workload.body, &self.owner, &others);
            self.owner.replacements =
                self.waiting.iter().copied().filter(|pod| self.seat(&mut vacancies, pod).is_some()).collect();
        }
    }

    /// The pod set that takes a waiting pod.
    pub fn seat<'v>(&self, vacancies: &mut Vacancies<'v>, pod: &PodRef) -> Option<&'v str> {
        match pod.body.template.as_ref().filter(|_| self.owner.is_prebuilt) {
            Some(template) => vacancies.take_where(|set| prebuilt::is_for(set, template, true)),
            None => vacancies.take(pod),
        }
    }

    /// How its pods differ from those of its prebuilt Workload.
    pub fn mismatch(&self) -> Option<String> {
        let is_open = |it: &&Object<Workload>| !it.body.status.is_finished() && !it.meta.is_deleting();
        let sets = &self.workload.filter(|_| self.owner.is_prebuilt).filter(is_open)?.body.spec.pod_sets;
        let room = sets.iter().map(|set| set.count).fold(0, u32::saturating_add);
        if let Some(size) = size(&self.waiting).ok().filter(|size| *size > room) {
            return Some(format!("Its group has {size} pods, and it is for {room}"));
        }
        let has_set = |own| sets.iter().any(|set| prebuilt::is_for(set, own, true));
        let odd = self.waiting.iter().find(|pod| !pod.body.template.as_ref().is_some_and(has_set))?;
        Some(format!("The pod {} has other requests or node selectors than any of its pod sets", odd.meta.name))
    }

    /// Whether a whole new set of pods waits that its reservation does not cover.
    fn has_outgrown(&self, workload: &Object<Workload>, need: u32) -> bool {
        let mut vacancies = Vacancies::new(&workload.body, &self.owner, &[]);
        count(&self.waiting) >= need
            && count(self.waiting.iter().filter_map(|pod| vacancies.take(pod))) < need
            && self.owner.sets.iter().any(|set| set.most > 0)
    }

    /// Pods that have succeeded stay in the count of their pod set, and are reclaimable.
    fn take_waiting_sets(&mut self, need: u32) {
        self.waiting.truncate(need as usize);
        self.owner.sets = named_by_role(sets_of(MAIN, &self.waiting), &self.waiting);
        for OwnedSet { pods, .. } in &mut self.owner.sets {
            pods.count = pods.count.saturating_add(self.successes.of_set(&pods.name));
            pods.min_count = pods.count;
        }
    }

    /// How it has ended, given that no pod runs.
    fn outcome(&self, need: u32) -> Option<(bool, &'a str)> {
        let ended = || self.pods.iter().filter(|pod| !pod.body.is_live());
        let is_final = |pod: &&PodRef| pod.meta.annotations.truth(keys::RETRIABLE_IN_GROUP) == Some(false);
        match self.workload.and_then(|workload| workload.body.status.conditions.if_true(FINISHED)) {
            Some(finished) => ended().next().map(|_| (finished.reason == "Succeeded", finished.message.as_str())),
            None if need == 0 => Some((true, "All its pods have succeeded")),
            None if ended().any(is_final) => Some((false, "A pod that is not retriable has ended, and no other runs")),
            None => None,
        }
    }
}

/// Whether a pod of a StatefulSet's group has been adopted by a later set of the same name.
fn has_another_maker(cache: &Cache, group: &Key, pod: &PodRef) -> bool {
    let maker = pod.meta.controller.as_ref().filter(|it| group.name.starts_with(&format!("statefulset-{}-", it.name)));
    let set =
        maker.and_then(|it| cache.stateful_sets.get(&group.sibling(&it.name)).filter(|set| set.meta.uid == it.uid));
    set.is_some_and(|set| !set.meta.is_deleting())
}
