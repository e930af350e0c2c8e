//! A PodGroup that holds room: filling its places, and what happens when that fails.

use std::time::Duration;

use super::Rollback;
use super::create::OrderedPod;
use super::decide::{Case, is_disposable};
use super::members::{Places, is_in_the_way, round_of};
use super::standing::is_queued;
use crate::api::builtin::PodPhase;
use crate::api::keys;
use crate::api::pod_group::{OnMemberLoss, Phase, PodGroupStatus, SCHEDULED};
use crate::cluster::agenda::Urgency;
use crate::controller::gathered::{self, BATCH, Pins, Vacancies, delete, shut_out};
use crate::controller::pods::{PodRef, count, is_alive, is_gathered};
use crate::controller::step::Step;
use crate::controller::world::World;
use crate::controller::{owner, provisioning};
use crate::engine::units::Time;

impl<'a> Case<'a> {
    pub(super) fn released(&self) -> Option<Step> {
        let (spec, members, old) = (&self.group.body.spec, &self.members, self.status());
        let starting = old.phase() == Phase::Scheduling && old.next_attempt_time.is_none();
        let unmade = starting && self.templated().any(|places| places.unmade(old.replacements).next().is_some());
        let busy = unmade || members.all().any(|pod| pod.body.is_live()) || members.waiting().next().is_some();
        if !busy && spec.is_met_by(members.done_or(|_| false)) {
            return self.write(
                Urgency::Urgent,
                &PodGroupStatus { phase: Some(Phase::Succeeded), next_attempt_time: None, ..self.scheduled() },
            );
        }
        if is_queued(self.world, &self.owner) && !self.workload.is_some_and(World::may_run) {
            let runs = members.admitted_by(&self.owner.workload).any(|pod| pod.body.node.is_some());
            let adoption = owner::adopt(&self.world.cache, &self.owner).filter(|_| runs);
            return adoption.or_else(|| self.requeue("Evicted", owner::why_stopped(self.workload), |_| {}));
        }
        if self.workload.is_some_and(owner::is_adopting) {
            return None;
        }
        let whole = spec.is_met_by(members.done_or(|_| true));
        // The loss is written before it is made good, because that starts the clock for the new pods.
        if !whole && old.conditions.holds(SCHEDULED) {
            return self.handle_loss();
        }
        if let Some(step) = self.time_out().or_else(|| self.remake_shut_out()) {
            return Some(step);
        }
        // Gates cannot be put back, so they are lifted only once all pods that could be refused exist.
        if unmade {
            return match self.retry_at() {
                Some(at) if at > self.world.now => self.report_refusal(),
                Some(_) => self.create(),
                None => self.after_refusal().or_else(|| self.create()),
            };
        }
        let lost = members.subsets.iter().any(|places| places.empty().any(|(_, ended)| ended.is_some())) || !starting;
        let with_waiting =
            members.done_or(|_| true).zip(&members.subsets).map(|(sound, places)| sound + count(&places.waiting));
        let mendable = spec.is_met_by(with_waiting) && (whole || !lost || spec.on_member_loss == OnMemberLoss::Replace);
        let filling = self.ungate().filter(|_| mendable).or_else(|| self.tend_extras());
        let tidying = || {
            delete(members.strays.iter().copied().filter(is_disposable))
                .or_else(|| owner::sync(&self.world.cache, &self.owner, self.workload))
        };
        if let Some(step) = filling.or_else(tidying) {
            return Some(step);
        }
        let is_settled = || self.pins().is_some() && members.all().all(|pod| is_alive(pod) || !pod.body.is_live());
        if !whole && mendable && !self.has_work_to_lose() && is_settled() {
            return self.requeue("Evicted", "Its new members do not match what it was admitted with", |_| {});
        }
        if !whole && (lost || members.waiting().next().is_none()) {
            return self.handle_loss();
        }
        let scheduled = spec.is_met_by(members.done_or(|pod| pod.body.node.is_some()));
        let mut status = if scheduled { self.scheduled() } else { self.counted() };
        status.next_attempt_time = None;
        if spec.is_met_by(members.done_or(|pod| pod.body.phase == PodPhase::Running)) {
            status.phase = Some(Phase::Running);
        }
        self.write(Urgency::Status, &status)
    }

    pub(super) fn templated(&self) -> impl Iterator<Item = &Places<'a>> {
        let subsets = self.group.body.spec.subsets.iter().zip(&self.members.subsets);
        subsets.filter(|(subset, _)| subset.template.is_some()).map(|(_, places)| places)
    }

    pub(super) fn has_work_to_lose(&self) -> bool {
        self.status().has_been_whole() && self.members.all().any(is_alive)
    }

    fn scheduled(&self) -> PodGroupStatus {
        let mut status = self.counted();
        self.say(&mut status, true, "Scheduled", "Its minimum of pods was bound to nodes");
        status
    }

    /// Members that run are not given up as soon as a start is.
    fn schedule_timeout(&self) -> Duration {
        let settings = &self.world.settings;
        let stated = Duration::from_secs(self.group.body.spec.schedule_timeout_seconds.into());
        let limit = stated.min(settings.max_schedule_timeout);
        if self.status().is_replacing() { limit.max(settings.pods_ready_timeout) } else { limit }
    }

    pub(super) fn schedule_deadline(&self) -> Option<Time> {
        let since = self.status().start_time.filter(|_| !self.status().conditions.holds(SCHEDULED))?;
        let timeout = self.schedule_timeout();
        let booted =
            self.workload.map(|workload| provisioning::nodes_due(&self.world.cache, &workload.body, Some(timeout)));
        let since = since.time().max(self.record.held_up_until).max(booted.unwrap_or_default());
        Some(since + timeout + Duration::from_secs(1))
    }

    /// For pods that have their nodes and cannot start there.
    pub(super) fn start_deadline(&self) -> Option<Time> {
        let status = self.status();
        let since =
            status.start_time.filter(|_| status.phase() == Phase::Scheduling && status.conditions.holds(SCHEDULED))?;
        // The time of an init container that has ended does not count against the next container.
        let progress = self.members.all().filter_map(|pod| pod.body.stalled_since).max().unwrap_or_default();
        Some(since.max(progress).time() + self.world.settings.pods_ready_timeout + Duration::from_secs(1))
    }

    fn time_out(&self) -> Option<Step> {
        let spec = &self.group.body.spec;
        let judge = |deadline, test: fn(&PodRef) -> bool, why, state: &str, limit: Duration| {
            let have = self.members.done_or(test);
            let is_late = self.has_come(deadline) && !spec.is_met_by(have.clone());
            let have = is_late.then(|| have.sum::<u32>())?;
            self.roll_back(why, &format!("{have} of {} pods {state} after {} s", spec.minimum(), limit.as_secs()))
        };
        let (bound, started) =
            (|pod: &PodRef| pod.body.node.is_some(), |pod: &PodRef| pod.body.stalled_since.is_none());
        let patience = self.world.settings.pods_ready_timeout;
        judge(
            self.schedule_deadline(),
            bound,
            Rollback::ScheduleTimeout,
            "were bound to nodes",
            self.schedule_timeout(),
        )
        .or_else(|| judge(self.start_deadline(), started, Rollback::PodsReadyTimeout, "had started", patience))
    }

    /// Deletes the pods that are pinned to a closed node, where that does not count as a loss that ends the group.
    fn remake_shut_out(&self) -> Option<Step> {
        let replaces = self.group.body.spec.on_member_loss == OnMemberLoss::Replace;
        delete(shut_out(self.world, self.members.all()).filter(|pod| replaces || !is_gathered(pod)))
    }

    pub(super) fn vacancies(&self) -> Option<Vacancies<'a>> {
        let placed = self.members.subsets.iter().flat_map(|places| places.placed());
        let charged: Vec<&PodRef> = placed.chain(self.members.stuck.iter().copied()).collect();
        Some(Vacancies::new(&self.workload?.body, &self.owner, &charged))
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
        let failed = self.templated().flat_map(|places| places.empty()).filter_map(|(_, ended)| ended);
        let round = self.status().replacements;
        if let Some(step) = delete(failed.filter(|pod| round_of(&pod.meta) < round && is_in_the_way(self.world, pod))) {
            return Some(step);
        }
        let (mut pins, mut pods) = (self.pins()?, Vec::new());
        for (subset, (spec, places)) in self.group.body.spec.subsets.iter().zip(&self.members.subsets).enumerate() {
            let Some(Ok(template)) = spec.template.as_ref().map(|template| &template.0) else { continue };
            let is_here = |pod: &&PodRef| pod.meta.labels.get(keys::POD_SET) == Some(&spec.name);
            let awaits_room = self.members.stuck.iter().any(is_here);
            for index in places.unmade(round).take(BATCH - pods.len()) {
                pods.push(OrderedPod {
                    subset,
                    index,
                    awaits_room,
                    marks: pins.apply(&spec.name, self.marks(subset, index, &spec.name, &template.steering)),
                });
            }
        }
        Some(self.order(pods, None))
    }

    /// Gives each empty place of a gathering subset to the oldest waiting member that its quota covers.
    fn ungate(&self) -> Option<Step> {
        let mut pins = self.pins()?;
        let mut vacancies = self.vacancies();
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
