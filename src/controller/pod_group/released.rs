//! A PodGroup that holds room: filling its places, and what happens when that fails or members are lost.

use std::time::Duration;

use super::Rollback;
use super::create::OrderedPod;
use super::decide::{Case, is_disposable};
use super::standing::is_queued;
use crate::api::builtin::PodPhase;
use crate::api::meta::Stamp;
use crate::api::pod_group::{OnMemberLoss, Phase, PodGroupStatus, SCHEDULED};
use crate::cluster::agenda::Urgency;
use crate::controller::gathered::{self, BATCH, Pins, Vacancies, delete};
use crate::controller::owner;
use crate::controller::pods::{PodRef, count, is_alive, is_gathered};
use crate::controller::step::Step;
use crate::controller::world::World;
use crate::engine::units::Time;

impl Case<'_> {
    pub(super) fn released(&self) -> Option<Step> {
        let (spec, members) = (&self.group.body.spec, &self.members);
        let starting = self.status().phase() == Phase::Scheduling;
        let templated = spec.subsets.iter().zip(&members.subsets).filter(|(subset, _)| subset.template.is_some());
        let unmade = starting && templated.into_iter().any(|(_, places)| places.unmade().next().is_some());
        let busy = unmade || members.all().any(|pod| pod.body.is_live()) || members.waiting().next().is_some();
        if !busy && spec.is_met_by(members.done_or(|_| false)) {
            return self.write(
                Urgency::Urgent,
                &PodGroupStatus { phase: Some(Phase::Succeeded), next_attempt_time: None, ..self.scheduled() },
            );
        }
        if is_queued(self.world, &self.owner) && !self.workload.is_some_and(World::may_run) {
            return self.requeue("Evicted", owner::why_stopped(self.workload), |_| {});
        }
        let bound = members.done_or(|pod| pod.body.node.is_some());
        let scheduled = spec.is_met_by(bound.clone());
        if !scheduled && self.has_come(self.schedule_deadline()) {
            let (bound, seconds) = (bound.sum::<u32>(), self.schedule_timeout().as_secs());
            return self.roll_back(
                Rollback::ScheduleTimeout,
                &format!("{bound} of {} pods were bound to nodes after {seconds} s", spec.minimum()),
            );
        }
        // Gates cannot be put back, so they are lifted only once all pods that could be refused exist.
        if unmade {
            return self.after_refusal().or_else(|| self.create());
        }
        let whole = spec.is_met_by(members.done_or(|_| true));
        let lost = members.subsets.iter().any(|places| places.empty().any(|(_, ended)| ended.is_some())) || !starting;
        let with_waiting =
            members.done_or(|_| true).zip(&members.subsets).map(|(sound, places)| sound + count(&places.waiting));
        let mendable = spec.is_met_by(with_waiting) && (whole || !lost || spec.on_member_loss == OnMemberLoss::Replace);
        let filling = self.ungate().filter(|_| mendable);
        let tidying = || {
            delete(members.strays.iter().copied().filter(is_disposable))
                .or_else(|| owner::sync(&self.world.cache, &self.owner, self.workload))
        };
        if let Some(step) = filling.or_else(tidying) {
            return Some(step);
        }
        if !whole && mendable && self.pins().is_some() && members.all().all(|pod| is_alive(pod) || !pod.body.is_live())
        {
            return self.requeue("Evicted", "Its new members do not match what it was admitted with", |_| {});
        }
        if !whole && (lost || members.waiting().next().is_none()) {
            return self.handle_loss();
        }
        let mut status = if scheduled { self.scheduled() } else { self.counted() };
        status.next_attempt_time = None;
        if spec.is_met_by(members.done_or(|pod| pod.body.phase == PodPhase::Running)) {
            status.phase = Some(Phase::Running);
        }
        self.write(Urgency::Status, &status)
    }

    fn scheduled(&self) -> PodGroupStatus {
        let mut status = self.counted();
        self.say(&mut status, true, "Scheduled", "Its minimum of pods was bound to nodes");
        status
    }

    fn schedule_timeout(&self) -> Duration {
        Duration::from_secs(self.group.body.spec.schedule_timeout_seconds.into())
            .min(self.world.settings.max_schedule_timeout)
    }

    pub(super) fn schedule_deadline(&self) -> Option<Time> {
        let since = self.status().start_time.filter(|_| !self.status().conditions.holds(SCHEDULED))?;
        Some(since.time() + self.schedule_timeout() + Duration::from_secs(1))
    }

    /// Replacing is a small start of its own, after a pause: it is rolled back if it is refused or times out.
    fn handle_loss(&self) -> Option<Step> {
        let left: u32 = self.members.done_or(|_| true).sum();
        let message = format!("Only {left} pods are alive or have succeeded, which does not meet its minimums");
        let mut status = self.counted();
        match (self.group.body.spec.on_member_loss, status.next_attempt_time.map(Stamp::time)) {
            (OnMemberLoss::Fail, _) => return self.fail(Rollback::MemberLost.reason(), &message),
            (OnMemberLoss::Requeue, _) => return self.roll_back(Rollback::MemberLost, &message),
            (OnMemberLoss::Replace, None) => {
                status.replacements = status.replacements.saturating_add(1);
                status.next_attempt_time = self.after_pause(status.replacements);
                status.start_time =
                    status.next_attempt_time.filter(|_| status.conditions.holds(SCHEDULED)).or(status.start_time);
            }
            (OnMemberLoss::Replace, due) if self.has_come(due) => {
                let failed =
                    self.members.subsets.iter().flat_map(|places| places.empty()).filter_map(|(_, ended)| ended);
                if let Some(step) = delete(failed.filter(|pod| !is_gathered(pod))) {
                    return Some(step);
                }
                (status.phase, status.next_attempt_time) = (Some(Phase::Scheduling), None);
            }
            (OnMemberLoss::Replace, Some(_)) => {}
        }
        self.say(&mut status, false, "Replacing", &message);
        self.write(Urgency::Urgent, &status)
    }

    /// The engine's berths cover all unbound pods, so more are pinned only once the last ones have their nodes.
    fn pins(&self) -> Option<Pins<'_>> {
        // Pins may be what a start timed out on, so every other try after a rollback goes without.
        let steered = self.status().rollbacks.is_multiple_of(2);
        let pins = if steered { Pins::of(self.world, &self.task(), &self.owner) } else { Pins::default() };
        let mut placed = self.members.subsets.iter().flat_map(|places| places.placed());
        (pins.is_empty() || !placed.any(|pod| pod.body.is_live() && pod.body.node.is_none())).then_some(pins)
    }

    fn create(&self) -> Option<Step> {
        let mut pins = self.pins()?;
        let mut pods = Vec::new();
        for (subset, (spec, places)) in self.group.body.spec.subsets.iter().zip(&self.members.subsets).enumerate() {
            let Some(Ok(template)) = spec.template.as_ref().map(|template| &template.0) else { continue };
            for index in places.unmade().take(BATCH - pods.len()) {
                pods.push(OrderedPod {
                    subset,
                    index,
                    marks: pins.apply(&spec.name, self.marks(subset, index, &spec.name, &template.steering)),
                });
            }
        }
        Some(self.order(pods, None))
    }

    /// Gives each empty place of a gathering subset to the oldest waiting member that its quota covers.
    fn ungate(&self) -> Option<Step> {
        let mut pins = self.pins()?;
        let placed: Vec<&PodRef> = self.members.subsets.iter().flat_map(|places| places.placed()).collect();
        let mut vacancies = self.workload.map(|workload| Vacancies::new(&workload.body, &placed));
        let mut patches = Vec::new();
        for (subset, places) in self.members.subsets.iter().enumerate() {
            let covered = places.waiting.iter().filter_map(|pod| {
                let own = || {
                    self.owner
                        .sets
                        .iter()
                        .find(|set| pod.body.template.iter().any(|own| gathered::is_alike(set.pods.template, own)))
                };
                let pod_set = match &mut vacancies {
                    Some(vacancies) => vacancies.take(pod)?,
                    None => &own()?.pods.name,
                };
                Some((pod, pod_set))
            });
            for ((index, _), (pod, pod_set)) in places.empty().zip(covered).take(BATCH - patches.len()) {
                let marks = self.marks(subset, index, pod_set, &gathered::template_of(pod)?.steering);
                patches.extend(gathered::release(pod, pins.apply(pod_set, marks)));
            }
        }
        gathered::release_all(patches)
    }
}
