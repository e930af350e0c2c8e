//! The next step for a group without an object.

use std::time::Duration;

use super::{AWAITS_REPLACEMENTS, Group, PODS_FAILED, is_name_taken};
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::EVICTED;
use crate::api::meta::{Key, Object};
use crate::cluster::agenda::Urgency;
use crate::cluster::patch::{Patch, Target};
use crate::controller::gathered::{
    BATCH, Pins, Vacancies, delete, evict, look_again_at, release, release_all, shut_out, started, template_of,
};
use crate::controller::owner;
use crate::controller::pods::{Link, PodRef, is_alive, is_stuck, stuck_at};
use crate::controller::step::{Action, Step, Task, Verdict};
use crate::controller::workload::Stranded;
use crate::controller::world::World;
use crate::engine::units::Time;

/// How long the Workload of an evicted group waits for the first new pod. One that is deactivated stays for good.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// The longest gap between two pods that are applied together.
const SETTLING: Duration = Duration::from_secs(4);

pub fn decide(world: &World, key: &Key) -> Verdict {
    let admitted: Vec<&PodRef> = world.cache.pod_index.get(&Link::Work(key.clone())).collect();
    let remove = |workload: &Object<Workload>| Step::urgent(Action::Delete(vec![Target::of(workload)]));
    let Some(group) = Group::of(world, key) else {
        // Pods come and go, so none of them owns the Workload, and the garbage collector would leave it.
        let left = world.cache.workloads.get(key).filter(|left| owner::is_batch(left) && !left.meta.is_deleting());
        return left.filter(|_| !admitted.iter().any(|pod| pod.body.is_live())).map(|left| remove(left)).into();
    };
    let expires_at = group.expires_at();
    // A new run gets a new Workload, which has no successes.
    let expired = group.workload.filter(|workload| {
        let is_over = group.is_new_run || expires_at.is_some_and(|at| at <= world.now);
        is_over && workload.body.spec.is_active() && !workload.meta.is_deleting()
    });
    let step = expired.map(remove).or_else(|| group.step(world, key, &admitted));
    let times = admitted.iter().map(|pod| stuck_at(world, pod));
    let times = times.chain([expires_at, group.settled_at(), look_again_at(world, admitted.iter().copied())]);
    times.fold(step.into(), |verdict: Verdict, at| verdict.or_at(at, world.now))
}

impl Group<'_> {
    fn expires_at(&self) -> Option<Time> {
        let Workload { spec, status } = &self.workload?.body;
        let why =
            status.conditions.holding(AWAITS_REPLACEMENTS).filter(|why| !why.reason.starts_with("Deactivated"))?;
        (self.pods.is_empty() && spec.is_active()).then(|| why.last_transition_time.time() + PATIENCE)
    }

    /// Until when pods that would complete the group may yet turn out to be the first of a new run.
    fn settled_at(&self) -> Option<Time> {
        let newest = self.pods.iter().map(|pod| pod.meta.creation_timestamp).max()?;
        self.awaits_restart().then(|| newest.time() + SETTLING)
    }

    fn step(&self, world: &World, key: &Key, admitted: &[&PodRef]) -> Option<Step> {
        // Pods that someone else's Workload admitted, such as a prebuilt one, are not Muster's to stop.
        if self.owner.outcome.is_some() || is_name_taken(world, key) || self.workload.is_some_and(owner::is_adopting) {
            return None;
        }
        if self.is_unaccounted {
            return owner::adopt(&world.cache, &self.owner);
        }
        // Released pods without a Workload are adopted once they have nodes.
        if self.workload.is_none() && admitted.iter().any(|pod| is_alive(pod)) {
            return None;
        }
        let may_run = self.workload.is_some_and(World::may_run);
        let unwelcome = admitted.iter().copied().filter(|pod| pod.body.is_live() && !may_run);
        let sync = || owner::sync(&world.cache, &self.owner, self.workload).filter(|_| !self.pods.is_empty());
        (evict(world, unwelcome, self.workload))
            .or_else(|| self.successes.record(self.workload?).map(Step::urgent))
            .or_else(sync)
            .or_else(|| self.report_missing(world).filter(|_| self.missing == 0).map(Step::urgent))
            .or_else(|| delete(shut_out(world, admitted.iter().copied())))
            .or_else(|| self.ungate(world, admitted))
            .or_else(|| self.report_missing(world).map(|patch| Step::new(Urgency::Status, patch)))
    }

    /// The condition is left out until it first holds.
    fn report_missing(&self, world: &World) -> Option<Patch> {
        let workload = self.workload.filter(|workload| !workload.meta.is_deleting())?;
        let (old, at) = (&workload.body.status, world.moment(&workload.meta));
        let awaited = old.conditions.holding(AWAITS_REPLACEMENTS);
        let mut status = old.clone();
        let mut set = |holds, reason: &str, message: &str| {
            status.conditions.set(at, AWAITS_REPLACEMENTS, holds, reason, message);
        };
        match old.conditions.holding(EVICTED).or(awaited) {
            _ if self.missing == 0 => awaited.map(|_| set(false, "PodsReady", "It has all its pods"))?,
            Some(why) => set(true, &why.reason, &why.message),
            None => set(true, PODS_FAILED, "Some of its pods have failed or were deleted"),
        }
        Patch::status(Target::of(workload), old, &status)
    }

    fn ungate(&self, world: &World, admitted: &[&PodRef]) -> Option<Step> {
        let may_start = |workload: &&Object<Workload>| world.may_start(workload) && self.owner.lacks.is_none();
        let workload = self.workload.filter(|_| !self.waiting.is_empty()).filter(may_start)?;
        if self.settled_at().is_some_and(|at| at > world.now) {
            return None;
        }
        let task = Task::Workload(workload.meta.key());
        let mut pins = Pins::of(world, &task, &self.owner);
        if !pins.is_empty() && admitted.iter().any(|pod| pod.body.is_live() && pod.body.node.is_none()) {
            return None;
        }
        // Where all pods were deleted, those that follow are a new start and go together.
        if self.missing > 0 && self.pods.iter().all(|pod| pod.body.gated.is_some() && is_alive(pod)) {
            return None;
        }
        let (record, stranded) = (world.records.get(&task)?, Stranded::of(workload));
        let admitted = admitted.iter().copied().filter(|pod| stranded.of_pod(pod).is_none());
        let (stuck, others): (Vec<&PodRef>, Vec<&PodRef>) = admitted.partition(|pod| is_stuck(world, pod));
        let mut vacancies = Vacancies::new(&workload.body, &self.owner, &others);
        let has_room = |pod: &&&PodRef| stuck.is_empty() || record.has_granted(&pod.meta.uid);
        let patches = self.waiting.iter().filter(has_room).filter_map(|pod| {
            let set = vacancies.take(pod)?;
            let mut marks = owner::placement(&world.cache, workload, set, &template_of(pod)?.steering)?;
            // Kueue finds a pod's pod set by this, and would stop a group in which it found none.
            marks.annotations.insert(keys::ROLE.into(), set.into());
            release(pod, pins.apply(set, marks))
        });
        let patches: Vec<Patch> = patches.take(BATCH).collect();
        let notices = patches.iter().filter_map(|patch| started(&patch.target, &workload.body)).collect();
        Some(Step { notices, ..release_all(patches)? })
    }
}
