//! The next step in a PodGroup's life.

use std::time::Duration;

use super::members::{Members, is_alive};
use super::standing::{is_queued, owner};
use super::{PodOrder, Rollback};
use crate::api::Body;
use crate::api::builtin::PodPhase;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::EVICTED;
use crate::api::meta::{Object, Stamp};
use crate::api::pod_group::{OnMemberLoss, Phase, PodGroup, PodGroupStatus, SCHEDULED, SubsetStatus};
use crate::cluster::agenda::Urgency;
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::controller::owner::{self, Marks, Owner};
use crate::controller::pods::PodRef;
use crate::controller::records::{Record, Refusal};
use crate::controller::step::{Action, Step, Task, Verdict};
use crate::controller::workload::reserved_count;
use crate::controller::world::World;
use crate::engine::units::Time;

/// Pods are created and deleted in batches, so that an eviction or a timeout gets its turn in between.
const BATCH: usize = 250;

struct Case<'a> {
    world: &'a World,
    group: &'a Object<PodGroup>,
    owner: Owner<'a>,
    workload: Option<&'a Object<Workload>>,
    record: &'a Record,
    members: Members<'a>,
}

pub fn decide(world: &World, group: &Object<PodGroup>) -> Verdict {
    let Some(record) = world.records.get(&Task::PodGroup(group.meta.key())).filter(|_| !group.meta.is_deleting())
    else {
        return Verdict::default();
    };
    let workload = owner::workload_of(&world.cache, PodGroup::KIND, &group.meta).map(|workload| &**workload);
    let case =
        Case { world, group, owner: owner(world, group), workload, record, members: Members::of(&world.cache, group) };
    let status = &group.body.status;
    let (step, timeout) = match status.phase() {
        Phase::Pending => (case.pending(), case.queue_deadline()),
        Phase::Scheduling | Phase::Running => (case.released(), case.schedule_deadline()),
        Phase::Succeeded | Phase::Failed => (case.ended(), None),
    };
    let deadlines =
        [timeout, status.next_attempt_time.map(Stamp::time), record.refusal_hold(world.now).map(|(until, _)| until)];
    deadlines.into_iter().fold(step.into(), |verdict: Verdict, at| verdict.or_at(at, world.now))
}

fn delete<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Option<Step> {
    let targets: Vec<Target> =
        pods.filter(|pod| !pod.meta.is_deleting()).take(BATCH).map(|pod| Target::of(pod)).collect();
    (!targets.is_empty()).then(|| Step::urgent(Action::Delete(targets)))
}

impl Case<'_> {
    fn status(&self) -> &PodGroupStatus {
        &self.group.body.status
    }

    fn write(&self, urgency: Urgency, status: &PodGroupStatus) -> Option<Step> {
        Patch::status(Target::of(self.group), self.status(), status).map(|patch| Step::new(urgency, patch))
    }

    fn say(&self, status: &mut PodGroupStatus, scheduled: bool, reason: &str, message: &str) {
        status.conditions.set(self.world.moment(&self.group.meta), SCHEDULED, scheduled, reason, message);
    }

    /// The status with the counts as they are now.
    fn counted(&self) -> PodGroupStatus {
        let subsets = self.group.body.spec.subsets.iter().zip(&self.members.subsets);
        PodGroupStatus {
            subsets: subsets.map(|(subset, places)| places.status(&subset.name)).collect(),
            ..self.status().clone()
        }
    }

    /// Subsets without pods, of which so many fit.
    fn blank(&self, fits: &[u32], started: bool) -> Vec<SubsetStatus> {
        let subsets = self.group.body.spec.subsets.iter().enumerate().map(|(index, subset)| {
            let fits = fits.get(index).copied().unwrap_or(0);
            SubsetStatus { name: subset.name.clone(), fits, size: if started { fits } else { 0 }, ..Default::default() }
        });
        subsets.collect()
    }

    fn after_pause(&self, nth: u32) -> Option<Stamp> {
        Some((self.world.now + self.group.body.spec.backoff.pause(nth, &self.group.meta.uid)).ceil_second().into())
    }

    fn is_due(&self, at: Option<Stamp>) -> bool {
        at.is_none_or(|at| at.time() <= self.world.now)
    }

    fn queue_deadline(&self) -> Option<Time> {
        let since = self.status().waiting_since.unwrap_or(self.group.meta.creation_timestamp);
        Some(since.time() + Duration::from_secs(u64::from(self.group.body.spec.queue_timeout_seconds?) + 1))
    }

    fn schedule_timeout(&self) -> Duration {
        Duration::from_secs(self.group.body.spec.schedule_timeout_seconds.into())
            .min(self.world.settings.max_schedule_timeout)
    }

    fn schedule_deadline(&self) -> Option<Time> {
        let since = self.status().start_time.filter(|_| !self.status().conditions.holds(SCHEDULED))?;
        Some(since.time() + self.schedule_timeout() + Duration::from_secs(1))
    }

    fn pending(&self) -> Option<Step> {
        if let Some(step) =
            delete(self.members.all()).or_else(|| owner::sync(&self.world.cache, &self.owner, self.workload))
        {
            return Some(step);
        }
        if let Some(sizes) = self.granted() {
            return self.release(&sizes);
        }
        if self.queue_deadline().is_some_and(|at| at <= self.world.now) {
            let why = self.status().conditions.get(SCHEDULED).map_or("", |why| &why.message);
            return self.fail("QueueTimeout", &format!("It waited for longer than queueTimeoutSeconds. {why}"));
        }
        if self.owner.backoff.is_some() {
            return None;
        }
        let why = self.world.explain(
            &self
                .workload
                .map_or(Task::PodGroup(self.group.meta.key()), |workload| Task::Workload(workload.meta.key())),
        )?;
        let mut status = self.status().clone();
        if self.is_due(status.next_attempt_time) {
            status.attempts = status.attempts.saturating_add(1);
            status.next_attempt_time = self.after_pause(status.attempts);
        }
        status.phase = Some(Phase::Pending);
        status.subsets = self.blank(&why.fits.unwrap_or_default(), false);
        self.say(&mut status, false, why.code, &why.message);
        let same_reason = self.status().conditions.get(SCHEDULED).is_some_and(|old| old.reason == why.code);
        self.write(if same_reason { Urgency::Refresh } else { Urgency::Reason }, &status)
    }

    /// How many pods of each subset it may start with now.
    fn granted(&self) -> Option<Vec<u32>> {
        if self.owner.backoff.is_some() || self.members.all().any(|pod| pod.body.is_live()) {
            return None;
        }
        let Some(workload) = self.workload else {
            return Some(self.record.admit.as_ref()?.assignment.counts().collect());
        };
        let sizes = workload.body.spec.pod_sets.iter().map(|set| reserved_count(&workload.body, set));
        self.world.may_start(workload).then(|| sizes.collect())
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

    fn released(&self) -> Option<Step> {
        let (spec, members) = (&self.group.body.spec, &self.members);
        let starting = self.status().phase() == Phase::Scheduling;
        let unmade = starting && members.subsets.iter().any(|places| places.open().any(|(_, pod)| pod.is_none()));
        if !unmade && !members.all().any(|pod| pod.body.is_live()) && spec.is_met_by(members.done_or(|_| false)) {
            let mut status =
                PodGroupStatus { phase: Some(Phase::Succeeded), next_attempt_time: None, ..self.counted() };
            self.say(&mut status, true, "Scheduled", "Its minimum of pods was bound to nodes");
            return self.write(Urgency::Urgent, &status);
        }
        if is_queued(self.world, &self.owner) && !self.workload.is_some_and(World::may_run) {
            let eviction = self.workload.and_then(|workload| workload.body.status.conditions.holding(EVICTED));
            let message = eviction.map_or("It has lost its admission", |eviction| &eviction.message);
            let notice = Notice::normal(Target::of(self.group), "Stopped", message);
            return Some(self.write(Urgency::Urgent, &self.requeued("Evicted", message))?.noting(notice));
        }
        if let Some(Refusal::Pods { attempt, why }) = &self.record.refusal
            && *attempt == self.status().attempts
            && unmade
        {
            return self.roll_back(Rollback::CreateRefused, &format!("The API server refused one of its pods: {why}"));
        }
        let bound = members.done_or(|pod| pod.body.node.is_some());
        let scheduled = spec.is_met_by(bound.clone());
        if !scheduled && self.schedule_deadline().is_some_and(|at| at <= self.world.now) {
            let (bound, needed): (u32, u32) = (bound.sum(), spec.floors().iter().sum());
            let message =
                format!("{bound} of {needed} pods were bound to nodes after {} s", self.schedule_timeout().as_secs());
            return self.roll_back(Rollback::ScheduleTimeout, &message);
        }
        if unmade {
            return self.create(true);
        }
        if let Some(step) = delete(members.strays.iter().copied())
            .or_else(|| owner::sync(&self.world.cache, &self.owner, self.workload))
        {
            return Some(step);
        }
        let mut status = self.counted();
        if scheduled {
            self.say(&mut status, true, "Scheduled", "Its minimum of pods was bound to nodes");
        }
        if spec.is_met_by(members.done_or(|pod| pod.body.phase != PodPhase::Pending)) {
            status.phase = Some(Phase::Running);
        }
        if !spec.is_met_by(members.done_or(is_alive)) {
            return self.handle_loss(status);
        }
        if status.next_attempt_time.take().is_some() {
            status.replacements = status.replacements.saturating_add(1);
        }
        self.write(Urgency::Status, &status)
    }

    fn handle_loss(&self, mut status: PodGroupStatus) -> Option<Step> {
        let spec = &self.group.body.spec;
        let left: u32 = self.members.done_or(is_alive).sum();
        let message = format!("Only {left} pods are alive or have succeeded, which does not meet its minimums");
        match spec.on_member_loss {
            OnMemberLoss::Fail => self.fail(Rollback::MemberLost.reason(), &message),
            OnMemberLoss::Requeue => self.roll_back(Rollback::MemberLost, &message),
            OnMemberLoss::Replace if status.next_attempt_time.is_none() => {
                status.next_attempt_time = self.after_pause(status.replacements.saturating_add(1));
                self.write(Urgency::Urgent, &status)
            }
            OnMemberLoss::Replace => {
                let due = self.is_due(status.next_attempt_time);
                // A replacement that failed before it was ever seen alive still counts as a round.
                let replaced = self
                    .members
                    .all()
                    .any(|pod| !pod.body.is_live() && Some(pod.meta.creation_timestamp) >= status.next_attempt_time);
                if replaced {
                    (status.replacements, status.next_attempt_time) = (status.replacements.saturating_add(1), None);
                    return self.write(Urgency::Urgent, &status);
                }
                due.then(|| self.create(false)).flatten().or_else(|| self.write(Urgency::Status, &status))
            }
        }
    }

    /// A place whose pod is still terminating stays empty, because its quota covers one pod.
    fn create(&self, is_start: bool) -> Option<Step> {
        let mut budget = BATCH;
        let mut subsets = Vec::new();
        for (subset, places) in self.group.body.spec.subsets.iter().zip(&self.members.subsets) {
            let own = &subset.template.0.as_ref().ok()?.steering;
            let marks = match self.workload {
                Some(workload) => owner::placement(&self.world.cache, workload, &subset.name, own)?,
                None => Marks::only(own.clone()),
            };
            let empty = places.open().filter(|(_, pod)| pod.is_none_or(|pod| !is_start && !pod.body.is_live()));
            let indexes: Vec<u32> = empty.map(|(index, _)| index).take(budget).collect();
            budget -= indexes.len();
            subsets.push((marks, indexes));
        }
        let lost = self.members.all().filter(|pod| !pod.body.is_live()).map(|pod| pod.meta.uid.clone()).collect();
        let (group, generation, attempt) = (Target::of(self.group), self.group.meta.generation, self.status().attempts);
        (budget < BATCH)
            .then(|| Step::urgent(Action::CreatePods(PodOrder { group, generation, attempt, is_start, subsets, lost })))
    }

    fn requeued(&self, reason: &str, message: &str) -> PodGroupStatus {
        let mut status = PodGroupStatus {
            phase: Some(Phase::Pending),
            next_attempt_time: None,
            start_time: None,
            waiting_since: Some(self.world.now.into()),
            subsets: self.blank(&[], false),
            ..self.status().clone()
        };
        self.say(&mut status, false, reason, message);
        status
    }

    fn roll_back(&self, why: Rollback, message: &str) -> Option<Step> {
        let rollbacks = self.status().rollbacks.saturating_add(1);
        if self.group.body.spec.backoff.limit.is_some_and(|limit| rollbacks > limit) {
            return self.fail("BackoffLimitExceeded", &format!("Its start failed {rollbacks} times. {message}"));
        }
        let status = PodGroupStatus {
            rollbacks,
            next_attempt_time: self.after_pause(rollbacks),
            ..self.requeued(why.reason(), message)
        };
        Some(self.write(Urgency::Urgent, &status)?.noting(Notice::warning(
            Target::of(self.group),
            why.reason(),
            message,
        )))
    }

    fn fail(&self, reason: &str, message: &str) -> Option<Step> {
        let mut status = PodGroupStatus { phase: Some(Phase::Failed), next_attempt_time: None, ..self.counted() };
        self.say(&mut status, false, reason, message);
        Some(self.write(Urgency::Urgent, &status)?.noting(Notice::warning(Target::of(self.group), reason, message)))
    }

    /// Pods that have ended stay, for their logs.
    fn ended(&self) -> Option<Step> {
        delete(self.members.all().filter(|pod| pod.body.is_live()))
            .or_else(|| self.write(Urgency::Status, &self.counted()))
    }
}
