//! A PodGroup that waits: for its members, for room, or for its backoff to end.

use std::time::Duration;

use super::Rollback;
use super::create::{OrderedPod, PodOrder};
use super::decide::{Case, is_disposable};
use super::members::Members;
use super::standing::{self, rolled_back, subset_of};
use crate::api::meta::{Object, Stamp};
use crate::api::pod_group::{Phase, PodGroup, PodGroupStatus, SCHEDULED};
use crate::cluster::agenda::Urgency;
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::controller::gathered::{delete, evict};
use crate::controller::hold::Hold;
use crate::controller::owner;
use crate::controller::pods::PodRef;
use crate::controller::step::{Action, Step};
use crate::controller::workload::{Stranded, reserved_count};
use crate::controller::world::{Explanation, World};
use crate::engine::units::Time;

impl Case<'_> {
    pub(super) fn pending(&self) -> Option<Step> {
        let backoff = rolled_back(self.group).map(|(why, until)| (why, until > self.world.now));
        // Its owners make new members at once, which would take back the room that it has just given up.
        let unwelcome =
            self.members.waiting().filter(is_replaceable).filter(|_| backoff == Some((Rollback::GatherTimeout, true)));
        let paced = || delete(unwelcome).map(|step| Step { urgency: Urgency::Status, ..step });
        if let Some(step) = evict(self.world, self.members.all().filter(is_disposable), self.workload).or_else(paced) {
            return Some(step);
        }
        let refused = self.record.refusal_hold(self.world.now).filter(|_| self.workload.is_none());
        let sync = || owner::sync(&self.world.cache, &self.owner, self.workload).filter(|_| refused.is_none());
        if let Some(step) = sync().or_else(|| self.release(&self.granted()?)) {
            return Some(step);
        }
        let unborn = self.owner.unready().filter(|_| self.workload.is_none());
        let why = unborn
            .or(refused.map(|(_, hold)| hold))
            .map_or_else(|| self.world.explain(&self.task()), |hold| Explanation::of(&hold));
        if self.has_come(self.queue_deadline()) {
            let cause = why.map(|why| why.message).unwrap_or_default();
            return self.fail("QueueTimeout", &format!("It waited for longer than queueTimeoutSeconds. {cause}"));
        }
        match backoff {
            Some((_, true)) => None,
            Some((Rollback::CreateRefused, false)) => self.after_refusal().or_else(|| self.dry_run()),
            _ => self.give_way().or_else(|| self.wait(why?)),
        }
    }

    pub(super) fn queue_deadline(&self) -> Option<Time> {
        let since = self.status().waiting_since.unwrap_or(self.group.meta.creation_timestamp);
        Some(since.time() + Duration::from_secs(u64::from(self.group.body.spec.queue_timeout_seconds?) + 1))
    }

    pub(super) fn gather_deadline(&self) -> Option<Time> {
        let since = self
            .members
            .waiting()
            .map(|pod| pod.meta.creation_timestamp)
            .min()
            .filter(|_| self.owner.lacks.is_some())?;
        Some(since.time() + Duration::from_secs(u64::from(self.group.body.spec.gather_timeout_seconds) + 1))
    }

    /// Gated pods count against ResourceQuotas, so two half-gathered groups can block each other for good.
    /// The youngest of those that have pods to give up does so.
    fn give_way(&self) -> Option<Step> {
        self.gather_deadline().filter(|at| *at <= self.world.now)?;
        let (quota, _) = starved(self.world, self.group).filter(|(_, can_give_way)| *can_give_way)?;
        let age = |group: &Object<PodGroup>| (group.meta.creation_timestamp, group.arrival);
        let others = self
            .world
            .cache
            .pod_groups
            .within(&self.group.meta.namespace)
            .filter(|other| other.meta.uid != self.group.meta.uid);
        let rivals = others.filter_map(|other| Some(((starved(self.world, other)?.1, age(other)), other)));
        let (turn, rival) = rivals.max_by_key(|(turn, _)| *turn)?;
        let message =
            format!("It and PodGroup {} could not gather their members under ResourceQuota {quota}", rival.meta.name);
        self.roll_back(Rollback::GatherTimeout, &message).filter(|_| turn < (true, age(self.group)))
    }

    fn wait(&self, why: Explanation) -> Option<Step> {
        let mut status = self.status().clone();
        if why.code == "Suspended" {
            status.next_attempt_time = None;
        } else if status.next_attempt_time.is_none() || self.has_come(status.next_attempt_time.map(Stamp::time)) {
            status.attempts = status.attempts.saturating_add(1);
            status.next_attempt_time = self.after_pause(status.attempts);
        }
        status.phase = Some(Phase::Pending);
        status.subsets = self.blank(&self.by_subset(why.fits.unwrap_or_default()), false);
        self.say(&mut status, false, why.code, &why.message);
        let same_reason = self.status().conditions.get(SCHEDULED).is_some_and(|old| old.reason == why.code);
        self.write(if same_reason { Urgency::Refresh } else { Urgency::Reason }, &status)
    }

    /// Tries one pod of each template without making it.
    fn dry_run(&self) -> Option<Step> {
        let pods = self.group.body.spec.subsets.iter().enumerate().filter_map(|(subset, spec)| {
            let own = &spec.template.as_ref()?.0.as_ref().ok()?.steering;
            Some(OrderedPod { subset, index: 0, marks: self.marks(subset, 0, &spec.name, own), awaits_room: false })
        });
        let mut status = self.status().clone();
        self.say(&mut status, false, "PendingEvaluation", "Its backoff is over");
        Some(self.order(pods.collect(), self.patch(&status)))
    }

    pub(super) fn order(&self, pods: Vec<OrderedPod>, after_dry_run: Option<Patch>) -> Step {
        let (group, generation, attempt) = (Target::of(self.group), self.group.meta.generation, self.status().attempts);
        Step::urgent(Action::CreatePods(PodOrder {
            group,
            generation,
            attempt,
            rollbacks: self.status().rollbacks,
            replacements: self.status().replacements,
            pods,
            stuck: self.members.stuck.iter().map(|pod| pod.meta.uid.clone()).collect(),
            after_dry_run,
        }))
    }

    /// Adds up counts by pod set into counts by subset.
    fn by_subset(&self, counts: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut sums = vec![0; self.group.body.spec.subsets.len()];
        for (set, count) in self.owner.sets.iter().zip(counts) {
            if let Some(index) = subset_of(&self.group.body.spec, &set.pods.name, set.pods.template) {
                sums[index] += count;
            }
        }
        sums
    }

    /// How many pods of each subset it may start with now.
    fn granted(&self) -> Option<Vec<u32>> {
        let stranded = self.workload.map(Stranded::of).unwrap_or_default();
        if self.owner.backoff.is_some()
            || self.owner.lacks.is_some()
            || self.members.all().any(|pod| pod.body.is_live() && stranded.of_pod(pod).is_none())
        {
            return None;
        }
        let Some(workload) = self.workload else {
            return Some(self.by_subset(self.record.admit.as_ref()?.assignment.counts()));
        };
        let sizes = workload.body.spec.pod_sets.iter().map(|set| reserved_count(&workload.body, set));
        self.world.may_start(workload).then(|| self.by_subset(sizes))
    }

    fn release(&self, sizes: &[u32]) -> Option<Step> {
        let mut status = PodGroupStatus {
            phase: Some(Phase::Scheduling),
            attempts: self.status().attempts.saturating_add(1),
            replacements: 0,
            next_attempt_time: None,
            start_time: Some(self.world.now.into()),
            waiting_since: None,
            subsets: self.blank(sizes, true),
            ..self.status().clone()
        };
        let message = format!("It starts with {} pods", sizes.iter().sum::<u32>());
        self.say(&mut status, false, "Scheduling", &message);
        Some(self.write(Urgency::Urgent, &status)?.noting(Notice::normal(Target::of(self.group), "Started", message)))
    }
}

/// Whether a controller would make it again.
fn is_replaceable(pod: &&PodRef) -> bool {
    pod.meta.controller.is_some()
}

/// The ResourceQuota that has no room for one more member of a half-gathered group, and whether the group can make room.
fn starved(world: &World, group: &Object<PodGroup>) -> Option<(String, bool)> {
    let members = (group.body.status.phase() == Phase::Pending).then(|| Members::of(world, group))?;
    let gathering = matches!(standing::owner_with(world, group, &members).lacks, Some(Hold::Members { .. }));
    let mut waiting = members.waiting().filter(|_| gathering);
    let quota =
        waiting.find_map(|pod| world.engine.full_quota(&(*group.meta.namespace).into(), &pod.body.footprint))?;
    Some((quota, members.waiting().any(|pod| is_replaceable(&pod))))
}
