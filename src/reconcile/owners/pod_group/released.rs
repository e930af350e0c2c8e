//! A PodGroup that holds room: filling its places, and what happens when that fails.

use std::time::Duration;

use super::case::{Case, is_disposable};
use super::extras::tend_extras;
use super::losses::{handle_loss, report_refusal, retry_at};
use super::members::{is_in_the_way, round_of};
use super::rollback::Rollback;
use super::standing::is_queued;
use crate::api::pod_group::{OnMemberLoss, Phase, SCHEDULED};
use crate::api::{PodPhase, keys};
use crate::cluster::Urgency;
use crate::engine::units::Time;
use crate::reconcile::Step;
use crate::reconcile::checks::boot::nodes_due;
use crate::reconcile::orders::OrderedPod;
use crate::reconcile::owners::shared::Pins;
use crate::reconcile::owners::shared::adoption::adopt;
use crate::reconcile::owners::shared::gates::{self, BATCH, is_alike, release_all, template_of};
use crate::reconcile::owners::shared::pins::shut_out;
use crate::reconcile::owners::shared::stop::{delete, recall};
use crate::reconcile::owners::shared::sync::sync;
use crate::state::PodRef;
use crate::state::admission::{self, is_adopting, why_stopped};
use crate::state::pods::{count, is_alive, is_gathered};

pub fn released(case: &Case) -> Option<Step> {
    let (spec, members, old) = (&case.group.body.spec, &case.members, case.status());
    let starting = old.phase() == Phase::Scheduling && old.next_attempt_time.is_none();
    let unmade = starting && case.templated().any(|places| places.unmade(old.replacements).next().is_some());
    let busy = unmade || members.all().any(|pod| pod.body.is_live()) || members.waiting().next().is_some();
    if !busy && spec.is_met_by(members.done_or(|_| false)) {
        return case.succeed();
    }
    if is_queued(case.state, &case.owner) && !case.workload.is_some_and(admission::may_run) {
        let runs = members.admitted_by(&case.owner.workload).any(|pod| pod.body.node.is_some());
        let adoption = adopt(&case.state.cache, &case.owner).filter(|_| runs);
        return adoption.or_else(|| case.requeue("Evicted", why_stopped(case.workload), |_| {}));
    }
    if case.workload.is_some_and(is_adopting) {
        return None;
    }
    let whole = spec.is_met_by(members.done_or(|_| true));
    // The loss is written before it is made good, because that starts the clock for the new pods.
    if !whole && old.conditions.is_true(SCHEDULED) {
        return handle_loss(case);
    }
    if let Some(step) = time_out(case).or_else(|| remake_shut_out(case)) {
        return Some(step);
    }
    // Gates cannot be put back, so they are lifted only once all pods that could be refused exist.
    if unmade {
        return match retry_at(case) {
            Some(at) if at > case.state.now => report_refusal(case),
            Some(_) => create(case),
            None => case.after_refusal().or_else(|| create(case)),
        };
    }
    let lost = members.subsets.iter().any(|places| places.empty().any(|(_, ended)| ended.is_some())) || !starting;
    let with_waiting =
        members.done_or(|_| true).zip(&members.subsets).map(|(sound, places)| sound + count(&places.waiting));
    let mendable = spec.is_met_by(with_waiting) && (whole || !lost || spec.on_member_loss == OnMemberLoss::Replace);
    let filling = ungate(case).filter(|_| mendable).or_else(|| tend_extras(case));
    let tidying = || {
        delete(members.strays.iter().copied().filter(is_disposable))
            .or_else(|| sync(&case.state.cache, &case.owner, case.workload))
    };
    if let Some(step) = filling.or_else(tidying) {
        return Some(step);
    }
    let is_settled = || free_pins(case).is_some() && members.all().all(|pod| is_alive(pod) || !pod.body.is_live());
    if !whole && mendable && !case.has_work_to_lose() && is_settled() && successors(case).is_empty() {
        return case.requeue("Evicted", "Its new members do not match what it was admitted with", |_| {});
    }
    if !whole && (lost || members.waiting().next().is_none()) {
        return handle_loss(case);
    }
    let scheduled = spec.is_met_by(members.done_or(|pod| pod.body.node.is_some()));
    let mut status = if scheduled { case.scheduled() } else { case.counted() };
    status.next_attempt_time = None;
    if spec.is_met_by(members.done_or(|pod| pod.body.phase == PodPhase::Running)) {
        status.phase = Some(Phase::Running);
    }
    case.write(Urgency::Status, &status)
}

/// Members that run are not given up as soon as a start is.
fn schedule_timeout(case: &Case) -> Duration {
    let settings = &case.state.settings;
    let stated = Duration::from_secs(case.group.body.spec.schedule_timeout_seconds.into());
    let limit = stated.min(settings.max_schedule_timeout);
    if case.status().is_replacing() { limit.max(settings.pods_ready_timeout) } else { limit }
}

pub fn schedule_deadline(case: &Case) -> Option<Time> {
    let since = case.status().start_time.filter(|_| !case.status().conditions.is_true(SCHEDULED))?;
    let timeout = schedule_timeout(case);
    let booted = case.workload.map(|workload| nodes_due(&case.state.cache, &workload.body, Some(timeout)));
    let since = since.time().max(case.record.held_up_until).max(booted.unwrap_or_default());
    Some(since + timeout + Duration::from_secs(1))
}

/// For pods that have their nodes and cannot start there.
pub fn start_deadline(case: &Case) -> Option<Time> {
    let status = case.status();
    let since =
        status.start_time.filter(|_| status.phase() == Phase::Scheduling && status.conditions.is_true(SCHEDULED))?;
    // The time of an init container that has ended does not count against the next container.
    let progress = case.members.all().filter_map(|pod| pod.body.stalled_since).max().unwrap_or_default();
    Some(since.max(progress).time() + case.state.settings.pods_ready_timeout + Duration::from_secs(1))
}

fn time_out(case: &Case) -> Option<Step> {
    let spec = &case.group.body.spec;
    let judge = |deadline, test: fn(&PodRef) -> bool, why, state: &str, limit: Duration| {
        let have = case.members.done_or(test);
        let is_late = case.has_come(deadline) && !spec.is_met_by(have.clone());
        let have = is_late.then(|| have.sum::<u32>())?;
        case.roll_back(why, &format!("{have} of {} pods {state} after {} s", spec.minimum(), limit.as_secs()))
    };
    let (bound, started) = (|pod: &PodRef| pod.body.node.is_some(), |pod: &PodRef| pod.body.stalled_since.is_none());
    let timeout = case.state.settings.pods_ready_timeout;
    judge(schedule_deadline(case), bound, Rollback::ScheduleTimeout, "were bound to nodes", schedule_timeout(case))
        .or_else(|| judge(start_deadline(case), started, Rollback::PodsReadyTimeout, "had started", timeout))
}

/// Deletes the pods that are pinned to a closed node, where that does not count as a loss that ends the group.
fn remake_shut_out(case: &Case) -> Option<Step> {
    let replaces = case.group.body.spec.on_member_loss == OnMemberLoss::Replace;
    recall(shut_out(case.state, case.members.all()).filter(|pod| replaces || !is_gathered(pod)))
}

/// The engine's berths cover all unbound pods, so more are pinned only once the last ones have their nodes.
fn free_pins<'a>(case: &'a Case) -> Option<Pins<'a>> {
    // Pins may be what a start timed out on, so every other try after a rollback goes without.
    let is_pinned = case.status().rollbacks.is_multiple_of(2);
    let pins = if is_pinned { Pins::of(case.state, &case.task(), &case.owner) } else { Pins::default() };
    let pins = pins.in_domains(case.state, case.workload, &Vec::from_iter(case.members.all()));
    let mut placed = case.members.subsets.iter().flat_map(|places| places.placed());
    (pins.is_empty() || !placed.any(|pod| pod.body.is_live() && pod.body.node.is_none())).then_some(pins)
}

fn create(case: &Case) -> Option<Step> {
    let failed = case.templated().flat_map(|places| places.empty()).filter_map(|(_, ended)| ended);
    let round = case.status().replacements;
    if let Some(step) = delete(failed.filter(|pod| round_of(&pod.meta) < round && is_in_the_way(case.state, pod))) {
        return Some(step);
    }
    let (mut pins, mut pods) = (free_pins(case)?, Vec::new());
    for (subset, (spec, places)) in case.group.body.spec.subsets.iter().zip(&case.members.subsets).enumerate() {
        let Some(Ok(template)) = spec.template.as_ref().map(|template| &template.0) else { continue };
        let is_here = |pod: &&PodRef| pod.meta.labels.get(keys::POD_SET) == Some(&spec.name);
        let awaits_room = case.members.stuck.iter().any(is_here);
        for index in places.unmade(round).take(BATCH - pods.len()) {
            let marks =
                pins.place(&spec.name, Some(index), case.marks(subset, index, &spec.name, &template.scheduling));
            pods.extend(marks.map(|marks| OrderedPod { subset, index, awaits_room, marks }));
        }
    }
    (!pods.is_empty()).then(|| case.order(pods, None))
}

/// For each empty place of a gathering subset, the oldest waiting member that its quota covers, and that one's pod set.
fn successors<'a>(case: &'a Case) -> Vec<(usize, u32, &'a PodRef, &'a str)> {
    let (mut vacancies, mut found) = (case.vacancies(), Vec::new());
    for (subset, places) in case.members.subsets.iter().enumerate() {
        let covered = places.waiting.iter().filter_map(|pod| {
            let own = || {
                case.owner.sets.iter().find(|set| pod.body.template.iter().any(|own| is_alike(set.pods.template, own)))
            };
            let pod_set = match &mut vacancies {
                Some(vacancies) => vacancies.take(pod)?,
                None => &own()?.pods.name,
            };
            Some((*pod, pod_set))
        });
        let pairs = places.empty().zip(covered).take(BATCH - found.len());
        found.extend(pairs.map(|((index, _), (pod, pod_set))| (subset, index, pod, pod_set)));
    }
    found
}

/// In a topology, a successor stays gated until its place has a domain.
fn ungate(case: &Case) -> Option<Step> {
    let (mut pins, mut patches) = (free_pins(case)?, Vec::new());
    for (subset, index, pod, pod_set) in successors(case) {
        let marks = case.marks(subset, index, pod_set, &template_of(pod)?.scheduling);
        patches.extend(pins.place(pod_set, Some(index), marks).and_then(|marks| gates::release(pod, marks)));
    }
    release_all(patches)
}
